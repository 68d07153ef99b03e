//! Random numbers that are the same on the host and on every device.

use kernmill_macros::device;

/// A counter-based generator: Philox4x32 with ten rounds, from Salmon, Moraes, Dror and Shaw,
/// "Parallel random numbers: as easy as 1, 2, 3" (2011).
///
/// Each seed and stream gives an independent sequence, so give each thread its own stream. The
/// integers and uniform floats are the same everywhere, the host included. It is not for cryptography.
///
/// ```
/// # use kernmill::prelude::*;
/// #[kernel]
/// fn draw(seed: u64, out: &mut [u32]) {
///     let i = thread::index();
///     let mut rng = Rng::new(seed, i as u64);
///     out[i] = rng.next_u32();
/// }
///
/// let mut out = Device::best()?.zeros::<u32>(4)?;
/// draw(7, &mut out).launch_each()?;
/// assert_eq!(out.read()?[3], Rng::new(7, 3).next_u32());
/// # Ok::<(), kernmill::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Rng {
    key: [u32; 2],
    /// The block's number, then the stream, low words first.
    counter: [u32; 4],
    /// What is left of the last block, next first. As a tuple it is never indexed, and so stays in registers.
    block: (u32, u32, u32, u32),
    /// How many words of that are left.
    unused: u32,
}

#[device]
impl Rng {
    /// The start of a stream. It needs no 64-bit integers of the device if `seed` and `stream` are
    /// arguments, constants or casts of unsigned numbers.
    pub fn new(seed: u64, stream: u64) -> Self {
        started([seed as u32, (seed >> 32) as u32], [stream as u32, (stream >> 32) as u32])
    }

    /// 32 random bits.
    pub fn next_u32(&mut self) -> u32 {
        if self.unused == 0 {
            let [a, b, c, d] = philox(self.counter, self.key);
            self.block = (a, b, c, d);
            self.unused = 4;
            self.counter[0] = self.counter[0].wrapping_add(1);
            self.counter[1] = self.counter[1].wrapping_add((self.counter[0] == 0) as u32);
        }
        let (next, b, c, d) = self.block;
        self.block = (b, c, d, 0);
        self.unused -= 1;
        next
    }

    /// 64 random bits: two of [`next_u32`](Self::next_u32), the low one first.
    pub fn next_u64(&mut self) -> u64 {
        self.next_u32() as u64 | (self.next_u32() as u64) << 32
    }

    /// Uniform in `0.0..1.0`, with 24 random bits.
    pub fn next_f32(&mut self) -> f32 {
        (self.next_u32() >> 8) as f32 * (1.0 / 16_777_216.0)
    }

    /// Uniform in `0.0..1.0`, with 53 random bits.
    pub fn next_f64(&mut self) -> f64 {
        let low = self.next_u32() >> 11;
        let high = self.next_u32();
        (high as f64 * 2_097_152.0 + low as f64) * (1.0 / 9_007_199_254_740_992.0)
    }

    /// Normal, with mean 0 and variance 1. Devices agree to within the accuracy of `ln` and `cos`.
    pub fn normal_f32(&mut self) -> f32 {
        (-2.0 * (1.0 - self.next_f32()).ln()).sqrt() * (std::f32::consts::TAU * self.next_f32()).cos()
    }

    /// As [`normal_f32`](Self::normal_f32), in `f64`.
    pub fn normal_f64(&mut self) -> f64 {
        (-2.0 * (1.0 - self.next_f64()).ln()).sqrt() * (std::f64::consts::TAU * self.next_f64()).cos()
    }
}

/// As [`Rng::new`], from words with the low one first.
#[device]
pub fn started(seed: [u32; 2], stream: [u32; 2]) -> Rng {
    Rng { key: seed, counter: [0, 0, stream[0], stream[1]], block: (0, 0, 0, 0), unused: 0 }
}

/// One block of four random words.
#[device]
pub fn philox(mut counter: [u32; 4], mut key: [u32; 2]) -> [u32; 4] {
    const MULTIPLIERS: [u32; 2] = [0xD251_1F53, 0xCD9E_8D57];
    #[unroll]
    for _ in 0..10 {
        let [a, b, c, d] = counter;
        counter = [
            c.mul_high(MULTIPLIERS[1]) ^ b ^ key[0],
            c.wrapping_mul(MULTIPLIERS[1]),
            a.mul_high(MULTIPLIERS[0]) ^ d ^ key[1],
            a.wrapping_mul(MULTIPLIERS[0]),
        ];
        key = [key[0].wrapping_add(0x9E37_79B9), key[1].wrapping_add(0xBB67_AE85)];
    }
    counter
}

/// The host's side of the built-in of this name.
#[kernmill_macros::built_in]
trait MulHigh {
    fn mul_high(self, other: Self) -> Self;
}

impl MulHigh for u32 {
    fn mul_high(self, other: u32) -> u32 {
        ((u64::from(self) * u64::from(other)) >> 32) as u32
    }
}
