//! A batch's loads, stores and atomics.
//!
//! Every address that a running thread uses is in range, since the IR guards each access. Memory
//! that other batches may touch is reached only through relaxed atomics, so that a kernel's race is
//! never undefined behaviour here.

use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU8, AtomicU16, AtomicU32, AtomicU64};

use kernmill_compiler::ir::{AtomicOp, Position, Ty};

use super::registers::{Register, Scratch, lanes};
use super::simd::{CHUNK, Chunk, Simd, prefetch};

/// How far ahead of a contiguous access memory is asked for.
const PREFETCH: usize = 2048;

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

trait Index: Copy + PartialEq {
    fn get(self) -> usize;
    fn plus(self, lanes: usize) -> Self;
}

macro_rules! indices {
    ($($ty:ty),*) => {$(
        impl Index for $ty {
            fn get(self) -> usize {
                self as usize
            }

            fn plus(self, lanes: usize) -> Self {
                self.wrapping_add(lanes as $ty)
            }
        }
    )*};
}

indices!(u32, u64);

/// Whether each thread's index is `step` more than its neighbour's.
#[inline(always)]
fn steps_by<I: Index>(at: &Chunk<I>, step: usize) -> bool {
    let mut all = true;
    for lane in 0..CHUNK {
        all &= at[lane] == at[0].plus(lane * step);
    }
    all
}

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
    fn is_contiguous<I: Index>(sharing: Sharing, running: u16, at: &Chunk<I>) -> bool {
        running == u16::MAX
            && match sharing {
                Sharing::Alone => steps_by(at, 1),
                Sharing::Private { .. } => steps_by(at, 0),
                Sharing::Racing => false,
            }
    }

    fn load_as<C: Cell, I: Index>(&self, simd: Simd, Target { scratch, base, running, span }: Target) {
        let &Self { sharing, at, data, .. } = self;
        if data.is_uniform() {
            let address = Self::address::<C, I>(sharing, base, scratch.get_lane(at, 0), 0);
            // SAFETY: some thread is running, so the address is in range.
            let value = running.iter().any(|&bits| bits != 0).then(|| unsafe { C::load(address).widen() });
            return scratch.set(data, 0, [value.unwrap_or_default(); CHUNK]);
        }
        simd.run(
            #[inline(always)]
            move |_| {
                for chunk in span {
                    let (at, running) = (scratch.get::<I>(at, chunk), running[chunk]);
                    let address =
                        |lane: usize| Self::address::<C, I>(sharing, base, at[lane], chunk * CHUNK + lane);
                    let mut values = [C::Held::default(); CHUNK];
                    // SAFETY: each address that is read belongs to a running thread, and is read
                    // plainly only where no other thread writes.
                    unsafe {
                        if Self::is_contiguous(sharing, running, &at) {
                            prefetch(address(0).wrapping_byte_add(PREFETCH).cast());
                            let cells = address(0).cast::<Chunk<C>>().read();
                            (0..CHUNK).for_each(|lane| values[lane] = cells[lane].widen());
                        } else if running != u16::MAX {
                            lanes(&[running]).for_each(|lane| {
                                values[lane % CHUNK] = C::load(address(lane % CHUNK)).widen()
                            });
                        } else if sharing == Sharing::Alone && steps_by(&at, 0) {
                            values = [address(0).read().widen(); CHUNK];
                        } else {
                            (0..CHUNK).for_each(|lane| values[lane] = C::load(address(lane)).widen());
                        }
                    }
                    scratch.set(data, chunk, values);
                }
            },
        );
    }

    fn store_as<C: Cell, I: Index>(&self, simd: Simd, Target { scratch, base, running, span }: Target) {
        let &Self { sharing, at, data, .. } = self;
        simd.run(
            #[inline(always)]
            move |_| {
                for chunk in span {
                    let (at, running, values) =
                        (scratch.get::<I>(at, chunk), running[chunk], scratch.get::<C::Held>(data, chunk));
                    let address =
                        |lane: usize| Self::address::<C, I>(sharing, base, at[lane], chunk * CHUNK + lane);
                    // SAFETY: each address that is written belongs to a running thread, and is written
                    // plainly only where no other thread reads or writes.
                    unsafe {
                        if Self::is_contiguous(sharing, running, &at) {
                            prefetch(address(0).wrapping_byte_add(PREFETCH).cast());
                            let mut cells = [C::narrow(values[0]); CHUNK];
                            (0..CHUNK).for_each(|lane| cells[lane] = C::narrow(values[lane]));
                            address(0).cast::<Chunk<C>>().write(cells);
                        } else if running == u16::MAX {
                            (0..CHUNK).for_each(|lane| C::store(address(lane), C::narrow(values[lane])));
                        } else {
                            lanes(&[running]).for_each(|lane| {
                                C::store(address(lane % CHUNK), C::narrow(values[lane % CHUNK]))
                            });
                        }
                    }
                }
            },
        );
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
                span.for_each(|chunk| scratch.set::<$unsigned>(self.previous, chunk, [0; CHUNK]));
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
