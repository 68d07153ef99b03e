//! A batch's loads, stores and atomics.
//!
//! Every address that a running thread uses is in range, since the IR guards each access. Memory
//! that other batches may touch is reached only through relaxed atomics, so that a kernel's race is
//! never undefined behaviour here.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU8, AtomicU16, AtomicU32, AtomicU64};

use crate::ir::{AtomicOp, Position, Ty};

use super::registers::{BLOCK, Blocks, CHUNKS_PER_BLOCK, Register, Scratch, lanes};
use super::simd::{CHUNK, Chunk, Simd, prefetch_after};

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
#[derive(Clone, Copy)]
pub struct Target<'a> {
    pub scratch: Scratch,
    pub base: *mut u8,
    pub running: &'a [u64],
    pub span: Blocks,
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

    /// The first of `chunks` chunks of indices, if each is `step` more than the one before.
    ///
    /// # Safety
    /// `at` points to that many.
    unsafe fn start_of_run(simd: Simd, at: *const Self, chunks: usize, step: usize) -> Option<Self>;
}

macro_rules! indices {
    ($($ty:ty),*) => {$(
        impl Index for $ty {
            fn get(self) -> usize {
                self as usize
            }

            #[inline(always)]
            unsafe fn start_of_run(simd: Simd, at: *const Self, chunks: usize, step: usize) -> Option<Self> {
                // SAFETY: by the caller. The volatile read keeps the compiler from taking the chunk apart.
                let (first, mut all) = (unsafe { at.read_volatile() }, true);
                for k in 0..chunks {
                    let mut expected = [first; CHUNK];
                    for lane in 0..CHUNK {
                        expected[lane] = first.wrapping_add(((k * CHUNK + lane) * step) as $ty);
                    }
                    // SAFETY: by the caller.
                    all &= simd.equal(unsafe { at.cast::<Chunk<Self>>().add(k).read() }, expected);
                }
                all.then_some(first)
            }
        }
    )*};
}

indices!(u32, u64);

macro_rules! dispatch {
    ($access:ident.$method:ident::<$stores:literal>($simd:ident, $target:ident)) => {
        match ($access.size, $access.wide) {
            (1, false) => $access.$method::<u8, u32, $stores>($simd, $target),
            (2, false) => $access.$method::<u16, u32, $stores>($simd, $target),
            (4, false) => $access.$method::<u32, u32, $stores>($simd, $target),
            (_, false) => $access.$method::<u64, u32, $stores>($simd, $target),
            (1, true) => $access.$method::<u8, u64, $stores>($simd, $target),
            (2, true) => $access.$method::<u16, u64, $stores>($simd, $target),
            (4, true) => $access.$method::<u32, u64, $stores>($simd, $target),
            (_, true) => $access.$method::<u64, u64, $stores>($simd, $target),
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
        dispatch!(self.transfer::<false>(simd, target));
    }

    pub fn store(&self, simd: Simd, target: Target) {
        dispatch!(self.transfer::<true>(simd, target));
    }

    fn transfer<C: Cell, I: Index, const STORES: bool>(&self, simd: Simd, target: Target) {
        let (Target { scratch, base, running, span }, &Self { sharing, at, data, .. }) = (target, self);
        let base = base.cast::<C>();
        if !STORES && data.is_uniform() {
            let address = base.wrapping_add(scratch.get_lane::<I>(at, 0).get());
            // SAFETY: some thread is running, so the address is in range.
            let value = running.iter().any(|&bits| bits != 0).then(|| unsafe { C::load(address).widen() });
            return simd.run(
                #[inline(always)]
                move |_| {
                    (0..CHUNKS_PER_BLOCK)
                        .for_each(|k| scratch.open(data).set(k, [value.unwrap_or_default(); CHUNK]))
                },
            );
        }
        simd.run(
            #[inline(always)]
            move |simd| {
                let (scratch, base, at, data, running) = (scratch, base, at, data, running);
                for block in span {
                    let (at, data, running) = (
                        scratch.lane::<I>(at, block * BLOCK),
                        scratch.lane(data, block * BLOCK),
                        running[block],
                    );
                    let lanes = Lanes::<C, I> { base, at, data, first: block * BLOCK, sharing };
                    // SAFETY: the registers have a block here, and the IR guards each running thread's index.
                    unsafe {
                        if running != u64::MAX || !lanes.as_run::<STORES>(simd, CHUNKS_PER_BLOCK) {
                            lanes.by_chunks::<STORES>(simd, running);
                        }
                    }
                }
            },
        );
    }
}

/// Some threads' part in an access. Its methods are safe to call if `at` and `data` point into
/// registers with room for the threads that they cover, and each running thread's index is in range.
#[derive(Clone, Copy)]
struct Lanes<C: Cell, I> {
    base: *mut C,
    at: *const I,
    data: *mut C::Held,
    /// The first one's place in the batch.
    first: usize,
    sharing: Sharing,
}

impl<C: Cell, I: Index> Lanes<C, I> {
    #[inline(always)]
    fn address(&self, at: I, lane: usize) -> *mut C {
        self.base.wrapping_add(if let Sharing::Private { lanes } = self.sharing {
            at.get() * lanes + self.first + lane
        } else {
            at.get()
        })
    }

    /// Moves whole chunks at once, if their scalars lie side by side where no other thread can be.
    #[inline(always)]
    unsafe fn as_run<const STORES: bool>(&self, simd: Simd, chunks: usize) -> bool {
        // SAFETY: by the caller, for whom all of these threads are running.
        unsafe {
            let start = match self.sharing {
                Sharing::Alone => I::start_of_run(simd, self.at, chunks, 1),
                Sharing::Private { .. } => I::start_of_run(simd, self.at, chunks, 0),
                Sharing::Racing => None,
            };
            let Some(start) = start else { return false };
            let (cells, data) =
                (self.address(start, 0).cast::<Chunk<C>>(), self.data.cast::<Chunk<C::Held>>());
            for k in 0..chunks {
                if STORES {
                    cells.add(k).write(data.add(k).read().map(C::narrow));
                } else {
                    data.add(k).write(cells.add(k).read().map(C::widen));
                }
                prefetch_after(cells.wrapping_add(k).cast());
            }
        }
        true
    }

    /// It is out of line so that its scalar code does not shape the vector code around it.
    #[inline(never)]
    unsafe fn by_chunks<const STORES: bool>(self, simd: Simd, running: u64) {
        simd.run(
            #[inline(always)]
            move |simd| {
                for lane in (0..BLOCK).step_by(CHUNK) {
                    let (mut running, (at, data)) = (
                        (running >> lane) as u16,
                        (self.at.wrapping_add(lane), self.data.wrapping_add(lane)),
                    );
                    let (chunk, whole) =
                        (Self { at, data, first: self.first + lane, ..self }, running == u16::MAX);
                    // SAFETY: by the caller. Memory that another thread may touch is reached by atomics.
                    unsafe {
                        if whole && chunk.as_run::<STORES>(simd, 1) {
                            continue;
                        }
                        if !STORES {
                            let same = if whole && self.sharing == Sharing::Alone {
                                I::start_of_run(simd, at, 1, 0)
                            } else {
                                None
                            };
                            let value =
                                same.map_or(C::Held::default(), |at| chunk.address(at, 0).read().widen());
                            data.cast::<Chunk<C::Held>>().write([value; CHUNK]);
                            running = if same.is_some() { 0 } else { running };
                        }
                        while running != 0 {
                            let lane = running.trailing_zeros() as usize;
                            let address = chunk.address(at.add(lane).read(), lane);
                            if STORES {
                                C::store(address, C::narrow(data.add(lane).read()))
                            } else {
                                data.add(lane).write(C::load(address).widen())
                            }
                            running &= running - 1;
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
                span.flat_map(|block| block * BLOCK..(block + 1) * BLOCK)
                    .for_each(|lane| scratch.set_lane::<$unsigned>(self.previous, lane, 0));
                for lane in lanes(bytemuck::cast_slice(running)) {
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
