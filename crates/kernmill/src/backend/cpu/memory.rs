//! A batch's loads, stores and atomics.
//!
//! Every address that a running thread uses is in range, since the IR guards each access. Memory
//! that other batches may touch is reached only through relaxed atomics, so that a kernel's race is
//! never undefined behaviour here.

use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU8, AtomicU16, AtomicU32, AtomicU64};

use kernmill_compiler::ir::{AtomicOp, Position, Ty};

use super::registers::{BLOCK, CHUNKS_PER_BLOCK, Register, Scratch, each_chunk, lanes};
use super::simd::{CHUNK, Chunk, Simd, prefetch};

/// How far ahead of a contiguous access memory is asked for.
const PREFETCH: usize = 4096;

#[derive(Clone, Copy, PartialEq)]
pub enum Sharing {
    /// No other batch writes what this one touches, or touches what it writes.
    Alone,
    Racing,
    /// A thread's own array, whose element `k` is at `k * lanes + lane`.
    Private {
        lanes: usize,
    },
}

pub struct Access {
    pub memory: usize,
    pub sharing: Sharing,
    pub size: u8,
    pub at: Register,
    pub wide: bool,
    pub guard: Option<Register>,
    /// What is loaded or stored.
    pub data: Register,
    pub position: &'static Position,
}

/// Where an access happens, and for which threads.
pub struct Target<'a> {
    pub scratch: Scratch,
    pub base: *mut u8,
    pub running: &'a [u16],
    pub span: Range<usize>,
}

/// A scalar in memory, and the number that holds it in a register.
trait Cell: Copy {
    type Held: Copy + Default;

    fn widen(self) -> Self::Held;
    fn narrow(held: Self::Held) -> Self;
    unsafe fn load(address: *mut Self) -> Self;
    unsafe fn store(address: *mut Self, value: Self);
}

macro_rules! cells {
    ($($ty:ty: $held:ty, $atomic:ty;)*) => {$(
        impl Cell for $ty {
            type Held = $held;

            fn widen(self) -> $held {
                self.into()
            }

            fn narrow(held: $held) -> Self {
                held as $ty
            }

            unsafe fn load(address: *mut Self) -> Self {
                // SAFETY: the caller gives an aligned address that is in range.
                unsafe { <$atomic>::from_ptr(address).load(Relaxed) }
            }

            unsafe fn store(address: *mut Self, value: Self) {
                // SAFETY: as above.
                unsafe { <$atomic>::from_ptr(address).store(value, Relaxed) }
            }
        }
    )*};
}

cells!(u8: u32, AtomicU8; u16: u32, AtomicU16; u32: u32, AtomicU32; u64: u64, AtomicU64;);

trait Index: Copy {
    fn get(self) -> usize;
    /// Whether each thread's index is `step` more than its neighbour's.
    fn steps_by(simd: Simd, at: &Chunk<Self>, step: usize) -> bool;
}

macro_rules! indices {
    ($($ty:ty),*) => {$(
        impl Index for $ty {
            fn get(self) -> usize {
                self as usize
            }

            #[inline(always)]
            fn steps_by(simd: Simd, at: &Chunk<Self>, step: usize) -> bool {
                let mut expected = [at[0]; CHUNK];
                for lane in 0..CHUNK {
                    expected[lane] = expected[lane].wrapping_add((lane * step) as $ty);
                }
                simd.equal(*at, expected)
            }
        }
    )*};
}

indices!(u32, u64);

macro_rules! dispatch {
    ($access:ident.$method:ident($simd:ident, $target:ident)) => {
        match ($access.size, $access.wide) {
            (1, false) => $access.$method::<u8, u32>($simd, $target),
            (2, false) => $access.$method::<u16, u32>($simd, $target),
            (4, false) => $access.$method::<u32, u32>($simd, $target),
            (_, false) => $access.$method::<u64, u32>($simd, $target),
            (1, true) => $access.$method::<u8, u64>($simd, $target),
            (2, true) => $access.$method::<u16, u64>($simd, $target),
            (4, true) => $access.$method::<u32, u64>($simd, $target),
            (_, true) => $access.$method::<u64, u64>($simd, $target),
        }
    };
}

impl Access {
    pub fn index(&self, scratch: Scratch, lane: usize) -> usize {
        if self.wide {
            scratch.get_lane::<u64>(self.at, lane).get()
        } else {
            scratch.get_lane::<u32>(self.at, lane).get()
        }
    }

    /// Threads that are not running get zero.
    pub fn load(&self, simd: Simd, target: Target) {
        dispatch!(self.load_as(simd, target));
    }

    pub fn store(&self, simd: Simd, target: Target) {
        dispatch!(self.store_as(simd, target));
    }

    #[inline(always)]
    fn address<C, I: Index>(sharing: Sharing, base: *mut u8, at: I, lane: usize) -> *mut C {
        base.cast::<C>().wrapping_add(if let Sharing::Private { lanes } = sharing {
            at.get() * lanes + lane
        } else {
            at.get()
        })
    }

    /// Whether a whole chunk's scalars lie side by side, where no other thread can be.
    #[inline(always)]
    fn is_contiguous<I: Index>(simd: Simd, sharing: Sharing, at: &Chunk<I>) -> bool {
        match sharing {
            Sharing::Alone => I::steps_by(simd, at, 1),
            Sharing::Private { .. } => I::steps_by(simd, at, 0),
            Sharing::Racing => false,
        }
    }

    fn load_as<C: Cell, I: Index>(&self, simd: Simd, Target { scratch, base, running, span }: Target) {
        let &Self { sharing, at, data, .. } = self;
        if data.is_uniform() {
            let address = Self::address::<C, I>(sharing, base, scratch.get_lane(at, 0), 0);
            // SAFETY: some thread is running, so the address is in range.
            let value = running.iter().any(|&bits| bits != 0).then(|| unsafe { C::load(address).widen() });
            return simd.run(
                #[inline(always)]
                move |_| {
                    (0..CHUNKS_PER_BLOCK)
                        .for_each(|k| scratch.set(data, k, [value.unwrap_or_default(); CHUNK]))
                },
            );
        }
        simd.run(
            #[inline(always)]
            move |simd| {
                each_chunk!(block in span, k, [at, data], {
                    let (indices, first, running) = (scratch.get::<I>(at, k), block * BLOCK + k * CHUNK, running[block * CHUNKS_PER_BLOCK + k]);
                    let start = Self::address::<C, I>(sharing, base, indices[0], first);
                    // SAFETY: each address that is read belongs to a running thread, and is read
                    // plainly only where no other thread writes.
                    unsafe {
                        if running == u16::MAX && Self::is_contiguous(simd, sharing, &indices) {
                            prefetch(start.wrapping_byte_add(PREFETCH).cast());
                            scratch.set(data, k, start.cast::<Chunk<C>>().read().map(C::widen));
                        } else if running == u16::MAX && sharing == Sharing::Alone && I::steps_by(simd, &indices, 0) {
                            scratch.set(data, k, [start.read().widen(); CHUNK]);
                        } else {
                            scratch.set(data, k, [C::Held::default(); CHUNK]);
                            Self::scattered::<C, I>(sharing, base, scratch.lane(at, k * CHUNK), first, running, |lane, address| {
                                scratch.set_lane(data, k * CHUNK + lane, C::load(address).widen());
                            });
                        }
                    }
                });
            },
        );
    }

    fn store_as<C: Cell, I: Index>(&self, simd: Simd, Target { scratch, base, running, span }: Target) {
        let &Self { sharing, at, data, .. } = self;
        simd.run(
            #[inline(always)]
            move |simd| {
                each_chunk!(block in span, k, [at, data], {
                    let (indices, first, running) = (scratch.get::<I>(at, k), block * BLOCK + k * CHUNK, running[block * CHUNKS_PER_BLOCK + k]);
                    // SAFETY: each address that is written belongs to a running thread, and is written
                    // plainly only where no other thread reads or writes.
                    unsafe {
                        if running == u16::MAX && Self::is_contiguous(simd, sharing, &indices) {
                            let start = Self::address::<C, I>(sharing, base, indices[0], first);
                            prefetch(start.wrapping_byte_add(PREFETCH).cast());
                            start.cast::<Chunk<C>>().write(scratch.get::<C::Held>(data, k).map(C::narrow));
                        } else {
                            Self::scattered::<C, I>(sharing, base, scratch.lane(at, k * CHUNK), first, running, |lane, address| {
                                C::store(address, C::narrow(scratch.get_lane(data, k * CHUNK + lane)));
                            });
                        }
                    }
                });
            },
        );
    }

    /// Visits each running thread of the chunk that starts at lane `first`, with its address. It is
    /// out of line so that its scalar code does not shape the vector code around it.
    ///
    /// # Safety
    /// `indices` points to a chunk.
    #[inline(never)]
    unsafe fn scattered<C, I: Index>(
        sharing: Sharing,
        base: *mut u8,
        indices: *const I,
        first: usize,
        mut running: u16,
        visit: impl Fn(usize, *mut C),
    ) {
        // SAFETY: each lane is within the chunk.
        let visit = |lane: usize| {
            visit(lane, Self::address(sharing, base, unsafe { indices.add(lane).read() }, first + lane))
        };
        if running == u16::MAX {
            return (0..CHUNK).for_each(visit);
        }
        while running != 0 {
            visit(running.trailing_zeros() as usize);
            running &= running - 1;
        }
    }
}

/// An atomic operation, whose operand is the access's `data`.
pub struct Atomic {
    pub access: Access,
    pub op: AtomicOp,
    pub ty: Ty,
    pub expected: Register,
    pub previous: Register,
}

impl Atomic {
    pub fn run(&self, Target { scratch, base, running, span }: Target) {
        macro_rules! run {
            ($unsigned:ty, $signed:ty, $atomic:ty) => {{
                (span.start * CHUNKS_PER_BLOCK..span.end * CHUNKS_PER_BLOCK)
                    .for_each(|chunk| scratch.set::<$unsigned>(self.previous, chunk, [0; CHUNK]));
                for lane in lanes(running) {
                    // SAFETY: the thread is running, so the address is in range, and it is aligned.
                    let cell = unsafe {
                        <$atomic>::from_ptr(base.cast::<$unsigned>().add(self.access.index(scratch, lane)))
                    };
                    let x: $unsigned = scratch.get_lane(self.access.data, lane);
                    let update =
                        |change: &dyn Fn($unsigned) -> $unsigned| cell.update(Relaxed, Relaxed, change);
                    let previous = match self.op {
                        AtomicOp::Load => cell.load(Relaxed),
                        AtomicOp::Store | AtomicOp::Swap => cell.swap(x, Relaxed),
                        AtomicOp::CompareSwap(_) => {
                            let (Ok(found) | Err(found)) = cell.compare_exchange(
                                scratch.get_lane(self.expected, lane),
                                x,
                                Relaxed,
                                Relaxed,
                            );
                            found
                        }
                        AtomicOp::Add if self.ty == Ty::F32 => update(&|old| {
                            (f32::from_bits(old as u32) + f32::from_bits(x as u32)).to_bits().into()
                        }),
                        AtomicOp::Add => cell.fetch_add(x, Relaxed),
                        AtomicOp::Min if self.ty.is_signed() => {
                            update(&|old| (old as $signed).min(x as $signed) as $unsigned)
                        }
                        AtomicOp::Max if self.ty.is_signed() => {
                            update(&|old| (old as $signed).max(x as $signed) as $unsigned)
                        }
                        AtomicOp::Min => cell.fetch_min(x, Relaxed),
                        AtomicOp::Max => cell.fetch_max(x, Relaxed),
                        AtomicOp::And => cell.fetch_and(x, Relaxed),
                        AtomicOp::Or => cell.fetch_or(x, Relaxed),
                        AtomicOp::Xor => cell.fetch_xor(x, Relaxed),
                    };
                    scratch.set_lane(self.previous, lane, previous);
                }
            }};
        }
        if self.access.size == 8 { run!(u64, i64, AtomicU64) } else { run!(u32, i32, AtomicU32) }
    }
}
