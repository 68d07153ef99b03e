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
    /// What `offset` counts from: 0 for the scratch, and otherwise a window onto a buffer.
    pub base: usize,
    pub offset: usize,
    pub stride: usize,
}

impl Register {
    pub fn is_uniform(self) -> bool {
        self.stride == 0
    }
}

/// A worker's scratch memory, which is large enough for every register of the plan that it runs. It
/// begins with the address of each base.
#[derive(Clone, Copy)]
pub struct Scratch(*mut u8);

impl Scratch {
    /// # Safety
    /// `start` is aligned to 64 bytes, initialised, and used by this thread alone. It is used only
    /// with one plan's registers, at their own sizes, and has the bytes that the plan asks for.
    /// Each window is [pointed](Self::point) at a whole batch's elements before it is used.
    pub unsafe fn new(start: *mut u8) -> Self {
        Self(start).point(0, start);
        Self(start)
    }

    pub fn point(self, base: usize, address: *mut u8) {
        // SAFETY: by the terms of `new`.
        unsafe { self.0.cast::<*mut u8>().add(base).write(address) }
    }

    pub fn at(self, offset: usize) -> *mut u8 {
        self.0.wrapping_add(offset)
    }

    #[inline(always)]
    pub fn open(self, register: Register) -> Column {
        // SAFETY: by the terms of `new`.
        let base = unsafe { self.0.cast::<*mut u8>().add(register.base).read() };
        Column { start: base.wrapping_add(register.offset), stride: register.stride }
    }

    #[inline(always)]
    pub fn lane<T: Copy>(self, register: Register, lane: usize) -> *mut T {
        self.open(register).skip(lane / BLOCK).start.cast::<T>().wrapping_add(lane % BLOCK)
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

/// A register whose address has been looked up. `T` is always a plain number.
#[derive(Clone, Copy)]
pub struct Column {
    start: *mut u8,
    stride: usize,
}

impl Column {
    /// The register from its block number `block` on.
    #[inline(always)]
    pub fn skip(self, block: usize) -> Self {
        Self { start: self.start.wrapping_add(block * self.stride), ..self }
    }

    /// A chunk of the first block.
    #[inline(always)]
    pub fn get<T: Copy>(self, chunk: usize) -> Chunk<T> {
        // SAFETY: by the terms of `Scratch::new`.
        unsafe { self.start.cast::<Chunk<T>>().add(chunk % CHUNKS_PER_BLOCK).read() }
    }

    #[inline(always)]
    pub fn set<T: Copy>(self, chunk: usize, values: Chunk<T>) {
        // SAFETY: by the terms of `Scratch::new`.
        unsafe { self.start.cast::<Chunk<T>>().add(chunk % CHUNKS_PER_BLOCK).write(values) }
    }
}

/// One bit for each block of a batch. It iterates over their numbers.
#[derive(Clone, Copy)]
pub struct Blocks(u32);

impl Blocks {
    pub const FIRST: Self = Self(1);

    /// `count` blocks from `first`, which is below 32 less that.
    pub fn run(first: usize, count: usize) -> Self {
        Self(((1 << count) - 1) << first)
    }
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

/// Runs `$body` with `$k` as each chunk of each block in `$span`, and each register as that block's column.
macro_rules! each_chunk {
    ($block:ident in $span:expr, $k:ident, $scratch:ident[$($register:ident),*], $body:block) => {
        let span = $span;
        $(let $register = $scratch.open($register);)*
        for $block in span {
            $(let $register = $register.skip($block);)*
            for $k in 0..$crate::target::interpreter::registers::CHUNKS_PER_BLOCK {
                $body
            }
        }
    };
}

pub(super) use each_chunk;
