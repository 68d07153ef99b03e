//! A batch's registers, and which of its threads are running.

use super::simd::{CHUNK, Chunk};

/// The most threads in a batch.
pub const MOST_LANES: usize = 1024;

/// Arithmetic goes a block at a time, which is one word of a [`Mask`].
pub const BLOCK: usize = 64;
pub const CHUNKS_PER_BLOCK: usize = BLOCK / CHUNK;

/// A place in the worker's scratch memory that holds one value for each thread, with `stride` bytes
/// from block to block. A value that is the same for all has one block and no stride, and so reads
/// like any other.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Register {
    pub offset: usize,
    pub stride: usize,
}

impl Register {
    pub fn is_uniform(self) -> bool {
        self.stride == 0
    }

    /// The register from its block number `block` on.
    #[inline(always)]
    pub fn skip(self, block: usize) -> Self {
        Self { offset: self.offset + block * self.stride, ..self }
    }
}

/// A worker's scratch memory, which is large enough for every register of the plan that it runs.
#[derive(Clone, Copy)]
pub struct Scratch(*mut u8);

impl Scratch {
    /// # Safety
    /// `start` is aligned to 64 bytes, initialised, and used by this thread alone. It is used only
    /// with one plan's registers, at their own sizes, and has the bytes that the plan asks for.
    pub unsafe fn new(start: *mut u8) -> Self {
        Self(start)
    }

    pub fn at(self, offset: usize) -> *mut u8 {
        self.0.wrapping_add(offset)
    }

    /// `T` is a plain number.
    #[inline(always)]
    pub fn get<T: Copy>(self, register: Register, chunk: usize) -> Chunk<T> {
        // SAFETY: by the terms of `new`.
        unsafe { self.lane::<T>(register, chunk * CHUNK).cast::<Chunk<T>>().read() }
    }

    #[inline(always)]
    pub fn set<T: Copy>(self, register: Register, chunk: usize, values: Chunk<T>) {
        // SAFETY: by the terms of `new`.
        unsafe { self.lane::<T>(register, chunk * CHUNK).cast::<Chunk<T>>().write(values) }
    }

    #[inline(always)]
    pub fn lane<T: Copy>(self, register: Register, lane: usize) -> *mut T {
        self.at(register.offset + lane / BLOCK * register.stride).cast::<T>().wrapping_add(lane % BLOCK)
    }

    #[inline(always)]
    pub fn get_lane<T: Copy>(self, register: Register, lane: usize) -> T {
        // SAFETY: by the terms of `new`.
        unsafe { self.lane::<T>(register, lane).read() }
    }

    pub fn set_lane<T: Copy>(self, register: Register, lane: usize, value: T) {
        // SAFETY: by the terms of `new`.
        unsafe { self.lane::<T>(register, lane).write(value) }
    }
}

/// One bit for each block of a batch. It iterates over their numbers.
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

    pub fn first(count: usize) -> Self {
        Self(std::array::from_fn(|word| {
            u64::MAX.unbounded_shr((64 * (word + 1)).saturating_sub(count) as u32)
        }))
    }

    pub fn any(&self) -> bool {
        self.0.iter().fold(0, |all, word| all | word) != 0
    }

    pub fn with(self, other: Self, combine: impl Fn(u64, u64) -> u64) -> Self {
        Self(std::array::from_fn(|word| combine(self.0[word], other.0[word])))
    }

    /// The blocks in which some thread is running.
    pub fn span(&self) -> Blocks {
        Blocks((0..W).fold(0, |busy, word| busy | u32::from(self.0[word] != 0) << word))
    }

    /// The bits of each chunk. All targets with a CPU device are little-endian.
    pub fn chunks(&self) -> &[u16] {
        bytemuck::cast_slice(&self.0)
    }
}

/// The numbers of the bits that are set, in order.
pub fn lanes(chunks: &[u16]) -> impl Iterator<Item = usize> {
    chunks.iter().enumerate().flat_map(|(chunk, &bits)| {
        let rests = std::iter::successors(Some(bits), |rest| Some(rest & rest.wrapping_sub(1)));
        rests.take_while(|&rest| rest != 0).map(move |rest| chunk * CHUNK + rest.trailing_zeros() as usize)
    })
}

/// Runs `$body` with `$k` as each chunk of each block in `$span`, and the registers moved on to it.
macro_rules! each_chunk {
    ($block:ident in $span:expr, $k:ident, [$($register:ident),*], $body:block) => {
        for $block in $span {
            $(let $register = $register.skip($block);)*
            for $k in 0..$crate::backend::cpu::registers::CHUNKS_PER_BLOCK {
                $body
            }
        }
    };
}

pub(super) use each_chunk;
