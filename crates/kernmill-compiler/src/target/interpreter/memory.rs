//! A batch's loads and stores.
//!
//! Every address that a running thread uses is in range, since the IR guards each access. Memory
//! that other batches may touch is reached only through relaxed atomics, so that a kernel's race is
//! never undefined behaviour here.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU8, AtomicU16, AtomicU32, AtomicU64};

use super::chunks::{self, CHUNK, Chunk};
use super::mask::Blocks;
use super::registers::{BLOCK, BatchScratch, CHUNKS_PER_BLOCK, Register};
use super::sharing::Sharing;
use crate::ir::Position;
use crate::target::simd::Simd;

/// An [`Access`](crate::ir::Access) of the IR, with registers for its values.
pub struct BatchAccess {
    pub memory: usize,
    pub sharing: Sharing,
    pub size: u8,
    pub at: Register,
    /// The indices have 64 bits.
    pub wide: bool,
    /// `None` if it is always true.
    pub guard: Option<Register>,
    /// What is loaded or stored.
    pub data: Register,
    pub position: &'static Position,
}

/// Where an access happens, and for which threads.
#[derive(Clone, Copy)]
pub struct AccessSite<'a> {
    pub scratch: BatchScratch,
    /// The start of the memory.
    pub base: *mut u8,
    /// One bit for each thread that is running and whose guard is true.
    pub running: &'a [u64],
    pub span: Blocks,
}

/// A scalar in memory, and the number that holds it in a register.
trait StoredScalar: Copy {
    type Held: Copy + Default;

    fn widen(self) -> Self::Held;
    fn narrow(held: Self::Held) -> Self;
    unsafe fn load(address: *mut Self) -> Self;
    unsafe fn store(address: *mut Self, value: Self);
}

macro_rules! cells {
    ($($ty:ty: $held:ty, $atomic:ty;)*) => {$(
        impl StoredScalar for $ty {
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

/// The type of an index: `u32` or `u64`.
trait LaneIndex: Copy {
    fn get(self) -> usize;

    /// The first of `chunks` chunks of indices, if each is `step` more than the one before.
    ///
    /// # Safety
    /// `at` points to that many.
    unsafe fn start_of_run(at: *const Self, chunks: usize, step: usize) -> Option<Self>;
}

macro_rules! indices {
    ($($ty:ty),*) => {$(
        impl LaneIndex for $ty {
            fn get(self) -> usize {
                self as usize
            }

            #[inline(always)]
            unsafe fn start_of_run(at: *const Self, chunks: usize, step: usize) -> Option<Self> {
                // SAFETY: by the caller. The volatile read keeps the compiler from taking the chunk apart.
                let first = unsafe { at.read_volatile() };
                let mut all = true;
                for k in 0..chunks {
                    let mut expected = [first; CHUNK];
                    for lane in 0..CHUNK {
                        expected[lane] = first.wrapping_add(((k * CHUNK + lane) * step) as $ty);
                    }
                    // SAFETY: by the caller.
                    all &= chunks::equal(unsafe { at.cast::<Chunk<Self>>().add(k).read() }, expected);
                }
                all.then_some(first)
            }
        }
    )*};
}

indices!(u32, u64);

impl BatchAccess {
    pub fn index(&self, scratch: BatchScratch, lane: usize) -> usize {
        if self.wide {
            scratch.get_lane::<u64>(self.at, lane).get()
        } else {
            scratch.get_lane::<u32>(self.at, lane).get()
        }
    }

    /// Threads that are not running get zero.
    pub fn load(&self, simd: Simd, site: AccessSite) {
        self.dispatch::<false>(simd, site);
    }

    pub fn store(&self, simd: Simd, site: AccessSite) {
        self.dispatch::<true>(simd, site);
    }

    fn dispatch<const STORES: bool>(&self, simd: Simd, site: AccessSite) {
        match (self.size, self.wide) {
            (1, false) => self.transfer::<u8, u32, STORES>(simd, site),
            (2, false) => self.transfer::<u16, u32, STORES>(simd, site),
            (4, false) => self.transfer::<u32, u32, STORES>(simd, site),
            (_, false) => self.transfer::<u64, u32, STORES>(simd, site),
            (1, true) => self.transfer::<u8, u64, STORES>(simd, site),
            (2, true) => self.transfer::<u16, u64, STORES>(simd, site),
            (4, true) => self.transfer::<u32, u64, STORES>(simd, site),
            (_, true) => self.transfer::<u64, u64, STORES>(simd, site),
        }
    }

    fn transfer<C: StoredScalar, I: LaneIndex, const STORES: bool>(&self, simd: Simd, site: AccessSite) {
        let AccessSite { scratch, base, running, span } = site;
        let &Self { sharing, at, data, .. } = self;
        let base = base.cast::<C>();
        if !STORES && data.is_uniform() {
            let address = base.wrapping_add(scratch.get_lane::<I>(at, 0).get());
            // SAFETY: some thread is running, so the address is in range.
            let value = running.iter().any(|&bits| bits != 0).then(|| unsafe { C::load(address).widen() });
            return simd.run(
                #[inline(always)]
                move || {
                    (0..CHUNKS_PER_BLOCK)
                        .for_each(|k| scratch.open(data).set(k, [value.unwrap_or_default(); CHUNK]))
                },
            );
        }
        simd.run(
            #[inline(always)]
            move || {
                // Copied out of the closure, these stay in registers across the stores below.
                let (scratch, base, at, data, running) = (scratch, base, at, data, running);
                for block in span {
                    let first = block * BLOCK;
                    let lanes = LaneAccess::<C, I> {
                        base,
                        at: scratch.lane(at, first),
                        data: scratch.lane(data, first),
                        first,
                        sharing,
                    };
                    let running = running[block];
                    // SAFETY: the registers have a block here, and the IR guards each running thread's index.
                    unsafe {
                        if running != u64::MAX || !lanes.as_run::<STORES>(CHUNKS_PER_BLOCK) {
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
struct LaneAccess<C: StoredScalar, I> {
    base: *mut C,
    at: *const I,
    data: *mut C::Held,
    /// The first one's place in the batch.
    first: usize,
    sharing: Sharing,
}

impl<C: StoredScalar, I: LaneIndex> LaneAccess<C, I> {
    #[inline(always)]
    fn address(&self, at: I, lane: usize) -> *mut C {
        self.base.wrapping_add(match self.sharing {
            Sharing::Private { lanes } => at.get() * lanes + self.first + lane,
            Sharing::Alone | Sharing::Racing => at.get(),
        })
    }

    /// Moves whole chunks at once, if their scalars lie side by side where no other thread can be.
    #[inline(always)]
    unsafe fn as_run<const STORES: bool>(&self, chunks: usize) -> bool {
        // SAFETY: by the caller, for whom all of these threads are running.
        unsafe {
            let start = match self.sharing {
                Sharing::Alone => I::start_of_run(self.at, chunks, 1),
                Sharing::Private { .. } => I::start_of_run(self.at, chunks, 0),
                Sharing::Racing => None,
            };
            let Some(start) = start else { return false };
            let cells = self.address(start, 0).cast::<Chunk<C>>();
            let data = self.data.cast::<Chunk<C::Held>>();
            for k in 0..chunks {
                if STORES {
                    cells.add(k).write(data.add(k).read().map(C::narrow));
                } else {
                    data.add(k).write(cells.add(k).read().map(C::widen));
                }
            }
        }
        true
    }

    /// It is out of line so that its scalar code does not shape the vector code around it.
    #[inline(never)]
    unsafe fn by_chunks<const STORES: bool>(self, simd: Simd, running: u64) {
        simd.run(
            #[inline(always)]
            move || {
                for lane in (0..BLOCK).step_by(CHUNK) {
                    let at = self.at.wrapping_add(lane);
                    let data = self.data.wrapping_add(lane);
                    let chunk = Self { at, data, first: self.first + lane, ..self };
                    // SAFETY: by the caller.
                    unsafe { chunk.one_chunk::<STORES>((running >> lane) as u16) }
                }
            },
        );
    }

    /// Tries a run, then a load of one scalar by all the lanes, and last takes the lanes one by one.
    #[inline(always)]
    unsafe fn one_chunk<const STORES: bool>(self, mut running: u16) {
        let all_are_running = running == u16::MAX;
        // SAFETY: by the caller. Memory that another thread may touch is reached by atomics.
        unsafe {
            if all_are_running && self.as_run::<STORES>(1) {
                return;
            }
            if !STORES {
                let may_broadcast = all_are_running && self.sharing == Sharing::Alone;
                let same_index = if may_broadcast { I::start_of_run(self.at, 1, 0) } else { None };
                let value = same_index.map_or(C::Held::default(), |at| self.address(at, 0).read().widen());
                self.data.cast::<Chunk<C::Held>>().write([value; CHUNK]);
                running = if same_index.is_some() { 0 } else { running };
            }
            while running != 0 {
                let lane = running.trailing_zeros() as usize;
                let address = self.address(self.at.add(lane).read(), lane);
                if STORES {
                    C::store(address, C::narrow(self.data.add(lane).read()));
                } else {
                    self.data.add(lane).write(C::load(address).widen());
                }
                running &= running - 1;
            }
        }
    }
}
