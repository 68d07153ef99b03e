//! A batch's registers, which lie in the scratch memory of the thread that runs it.

use super::chunks::{CHUNK, Chunk};

/// The most threads in a batch.
pub const MOST_LANES: usize = 1024;

/// Arithmetic goes a block at a time, which is one word of a [`Mask`](super::mask::Mask).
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
}

/// A worker's scratch memory, which is large enough for every register of the plan that it runs.
#[derive(Clone, Copy)]
pub struct BatchScratch(*mut u8);

impl BatchScratch {
    /// # Safety
    /// `start` is aligned to 64 bytes, initialised, and used by this thread alone. It is used only
    /// with one plan's registers, at their own sizes, and has the bytes that the plan asks for.
    pub unsafe fn new(start: *mut u8) -> Self {
        Self(start)
    }

    pub fn at(self, offset: usize) -> *mut u8 {
        self.0.wrapping_add(offset)
    }

    #[inline(always)]
    pub fn open(self, register: Register) -> Column {
        Column { start: self.at(register.offset), stride: register.stride }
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
        // SAFETY: by the terms of `BatchScratch::new`.
        unsafe { self.start.cast::<Chunk<T>>().add(chunk % CHUNKS_PER_BLOCK).read() }
    }

    #[inline(always)]
    pub fn set<T: Copy>(self, chunk: usize, values: Chunk<T>) {
        // SAFETY: by the terms of `BatchScratch::new`.
        unsafe { self.start.cast::<Chunk<T>>().add(chunk % CHUNKS_PER_BLOCK).write(values) }
    }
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
