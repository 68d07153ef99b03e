//! A batch's registers, and which of its threads are running.

use std::ops::Range;

use super::simd::{CHUNK, Chunk};

/// The most threads in a batch.
pub const MOST_LANES: usize = 1024;

/// A place in the worker's scratch memory that holds one value for each thread. A value that is the
/// same for all has one chunk and no stride, and so reads like any other.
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
        unsafe { self.at(register.offset + chunk * register.stride).cast::<Chunk<T>>().read() }
    }

    #[inline(always)]
    pub fn set<T: Copy>(self, register: Register, chunk: usize, values: Chunk<T>) {
        // SAFETY: by the terms of `new`.
        unsafe { self.at(register.offset + chunk * register.stride).cast::<Chunk<T>>().write(values) }
    }

    #[inline(always)]
    pub fn lane<T: Copy>(self, register: Register, lane: usize) -> *mut T {
        self.at(register.offset + lane / CHUNK * register.stride).cast::<T>().wrapping_add(lane % CHUNK)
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

/// One bit for each of `64 * W` threads.
#[derive(Clone, Copy, PartialEq)]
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

    /// The chunks from the first running thread's to the last's.
    pub fn span(&self) -> Range<usize> {
        let Some(first) = self.0.iter().position(|&word| word != 0) else { return 0..0 };
        let last = self.0.iter().rposition(|&word| word != 0).unwrap_or(first);
        let (start, end) = (
            64 * first + self.0[first].trailing_zeros() as usize,
            64 * (last + 1) - self.0[last].leading_zeros() as usize,
        );
        start / CHUNK..end.div_ceil(CHUNK)
    }

    /// The bits of each chunk. All targets with a CPU device are little-endian.
    pub fn chunks(&self) -> &[u16] {
        bytemuck::cast_slice(&self.0)
    }

    pub fn chunks_mut(&mut self) -> &mut [u16] {
        bytemuck::cast_slice_mut(&mut self.0)
    }
}

/// The numbers of the bits that are set, in order.
pub fn lanes(chunks: &[u16]) -> impl Iterator<Item = usize> {
    chunks.iter().enumerate().flat_map(|(chunk, &bits)| {
        let rests = std::iter::successors(Some(bits), |rest| Some(rest & rest.wrapping_sub(1)));
        rests.take_while(|&rest| rest != 0).map(move |rest| chunk * CHUNK + rest.trailing_zeros() as usize)
    })
}
