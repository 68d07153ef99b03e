//! Which of a batch's threads are running.

use std::ops::{BitAnd, BitOr};

use super::chunks::CHUNK;

/// A set of a batch's blocks, with one bit for each. It iterates over their numbers.
#[derive(Clone, Copy)]
pub struct Blocks(u32);

impl Blocks {
    pub const FIRST: Self = Self(1);
}

impl Iterator for Blocks {
    type Item = usize;

    #[inline(always)]
    fn next(&mut self) -> Option<usize> {
        let first = std::num::NonZero::new(self.0)?.trailing_zeros();
        self.0 &= self.0 - 1;
        Some(first as usize)
    }
}

/// One bit for each of `64 * W` threads.
#[derive(Clone, Copy)]
pub struct Mask<const W: usize>(pub [u64; W]);

impl<const W: usize> Mask<W> {
    pub const NONE: Self = Self([0; W]);

    /// The first `count` threads.
    pub fn first(count: usize) -> Self {
        Self(std::array::from_fn(|word| {
            u64::MAX.unbounded_shr((64 * (word + 1)).saturating_sub(count) as u32)
        }))
    }

    #[inline]
    pub fn any(&self) -> bool {
        self.0.iter().fold(0, |all, word| all | word) != 0
    }

    /// These threads, less those of `other`.
    #[inline]
    pub fn without(self, other: Self) -> Self {
        self.zip(other, |own, other| own & !other)
    }

    /// Quicker than `!=`, which may become a call of `memcmp`.
    #[inline]
    pub fn differs_from(self, other: Self) -> bool {
        self.zip(other, |own, other| own ^ other).any()
    }

    #[inline]
    fn zip(self, other: Self, combine: impl Fn(u64, u64) -> u64) -> Self {
        Self(std::array::from_fn(|word| combine(self.0[word], other.0[word])))
    }

    /// The blocks in which some thread is running.
    #[inline]
    pub fn span(&self) -> Blocks {
        Blocks((0..W).fold(0, |busy, word| busy | u32::from(self.0[word] != 0) << word))
    }

    /// The bits of each chunk. All targets with a CPU device are little-endian.
    #[inline]
    pub fn chunks(&self) -> &[u16] {
        bytemuck::cast_slice(&self.0)
    }
}

impl<const W: usize> BitAnd for Mask<W> {
    type Output = Self;

    #[inline]
    fn bitand(self, other: Self) -> Self {
        self.zip(other, u64::bitand)
    }
}

impl<const W: usize> BitOr for Mask<W> {
    type Output = Self;

    #[inline]
    fn bitor(self, other: Self) -> Self {
        self.zip(other, u64::bitor)
    }
}

/// The lanes whose bits are set, in order.
pub fn lanes(chunks: &[u16]) -> impl Iterator<Item = usize> {
    let mut next_chunk = 0;
    // The bits that are left of the chunk before that.
    let mut rest = 0u16;
    std::iter::from_fn(move || {
        while rest == 0 {
            rest = *chunks.get(next_chunk)?;
            next_chunk += 1;
        }
        let lane = (next_chunk - 1) * CHUNK + rest.trailing_zeros() as usize;
        rest &= rest - 1;
        Some(lane)
    })
}
