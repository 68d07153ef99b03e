//! Seeded choices, for the fuzzers' generators and inputs.

/// SplitMix64. It is written out so that a seed names the same function for good.
pub struct Random(pub u64);

impl Random {
    /// The next 64 bits.
    pub fn bits(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let z = (self.0 ^ (self.0 >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let z = (z ^ (z >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        z ^ (z >> 31)
    }

    /// A number in `0..end`.
    pub fn below(&mut self, end: usize) -> usize {
        (self.bits() % end as u64) as usize
    }

    /// True with this chance in a hundred.
    pub fn percent(&mut self, chance: usize) -> bool {
        self.below(100) < chance
    }

    /// One of `choices`.
    pub fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())].clone()
    }

    /// A number of `width` bits that is often small, or next to where some narrower type ends.
    pub fn edgy(&mut self, width: u32) -> u64 {
        let power = match self.below(8) {
            0 | 1 => return self.below(10) as u64,
            2 | 3 => return self.bits() >> (64 - width),
            4 => 1 << self.below(width as usize),
            5 => 0,
            _ => 1u64 << self.pick(&[7, 8, 15, 16, 24, 31, 32, 63]).min(width - 1),
        };
        let near = power.wrapping_add(self.pick(&[0, 0, 1, u64::MAX, u64::MAX]));
        (if self.percent(25) { near.wrapping_neg() } else { near }) & (u64::MAX >> (64 - width))
    }
}
