//! What a pipeline can load: regions, gathers, and tuples of those.

use std::marker::PhantomData;

use kernmill_lang::tile::{Registers, shared_memory};

use super::shared::{Arrival, flag, is_set};
use super::trial::{any_place, trial};
use super::{Multiplicand, Region, Runs, Shared, instructions};
use crate::device;

/// The bytes of an `mbarrier`.
const BARRIER_BYTES: u32 = 8;

/// A stage of the ring, and the parity of the lap that fills it.
#[derive(Clone, Copy)]
pub struct Slot {
    pub stage: usize,
    pub parity: u32,
}

/// What a pipeline does with each tile of a stage.
#[derive(Clone, Copy)]
pub enum Transfer {
    StartCopy,
    InitialiseBarrier,
    StartTma,
    CorrectTma,
    Wait,
    InvalidateBarrier,
}

/// What a [`pipeline`](super::pipeline()) loads in one iteration: a [`Region`], a [`Gather`], [`Runs`], or a tuple of two or three.
#[device]
pub trait Source: sealed::Sealed {
    /// A [`Shared`] tile for each, in a tuple of the same form.
    type Tiles;

    /// A thread's part of those, in registers.
    #[doc(hidden)]
    type Prefetched;

    #[doc(hidden)]
    fn suits_tma(&self) -> bool;

    #[doc(hidden)]
    fn suits_prefetch(&self) -> bool;

    /// Starts to load what `store_prefetched` will write to such `tiles`.
    #[doc(hidden)]
    fn prefetch(&self, tiles: &Self::Tiles) -> Self::Prefetched;

    #[doc(hidden)]
    fn store_prefetched(&self, prefetched: Self::Prefetched, tiles: &mut Self::Tiles);

    /// The first of so many stages.
    ///
    /// # Safety
    /// As for `Shared::allocate`.
    #[doc(hidden)]
    unsafe fn ring(&self, stages: usize, by_tma: bool) -> Self::Tiles;

    /// # Safety
    /// As for `Shared::stage`.
    #[doc(hidden)]
    unsafe fn in_slot(ring: &Self::Tiles, slot: Slot) -> Self::Tiles;

    /// # Safety
    /// The pipeline's protocol allows it now.
    #[doc(hidden)]
    unsafe fn transfer(&self, transfer: Transfer, tiles: &mut Self::Tiles);
}

pub(super) mod sealed {
    pub trait Sealed {}
}

impl<T, const M: usize, const N: usize> sealed::Sealed for Region<'_, T, M, N> {}

#[device]
impl<T: Multiplicand, const M: usize, const N: usize> Source for Region<'_, T, M, N> {
    type Tiles = Shared<T, M, N>;
    type Prefetched = Registers<Registers<T>>;

    fn suits_tma(&self) -> bool {
        self.fits_tma()
    }

    fn suits_prefetch(&self) -> bool {
        self.has_whole_runs()
    }

    fn prefetch(&self, tile: &Shared<T, M, N>) -> Registers<Registers<T>> {
        self.load_runs(tile)
    }

    #[track_caller]
    fn store_prefetched(&self, runs: Registers<Registers<T>>, tile: &mut Shared<T, M, N>) {
        self.store_runs(runs, tile);
    }

    #[track_caller]
    unsafe fn ring(&self, stages: usize, by_tma: bool) -> Shared<T, M, N> {
        // SAFETY: the caller has promised it, and the pipeline initialises the barriers.
        unsafe {
            let tiles = Shared::allocate(stages, is_set(self.placement.is_column_major));
            if by_tma {
                let barrier = instructions::shared_address(&*shared_memory::<u64>(stages));
                tiles.stage(0, Arrival { is_awaited: flag(true), barrier, parity: 0 })
            } else {
                tiles
            }
        }
    }

    unsafe fn in_slot(ring: &Shared<T, M, N>, slot: Slot) -> Shared<T, M, N> {
        let barrier = ring.arrival.barrier + BARRIER_BYTES * slot.stage as u32;
        // SAFETY: the caller has promised it.
        unsafe { ring.stage(slot.stage, Arrival { barrier, parity: slot.parity, ..ring.arrival }) }
    }

    #[track_caller]
    unsafe fn transfer(&self, transfer: Transfer, tile: &mut Shared<T, M, N>) {
        // SAFETY: the caller has promised it.
        unsafe {
            match transfer {
                Transfer::StartCopy => self.start_copy(tile),
                Transfer::InitialiseBarrier => instructions::mbarrier_init(tile.arrival.barrier, 1),
                Transfer::StartTma => self.start_tma(tile),
                Transfer::CorrectTma => self.correct_tma(tile),
                Transfer::Wait => tile.wait(),
                Transfer::InvalidateBarrier => instructions::mbarrier_invalidate(tile.arrival.barrier),
            }
        }
    }
}

/// A tile whose elements a closure fetches or computes. [`gather`] makes one.
pub struct Gather<T, const M: usize, const N: usize, F> {
    element: F,
    of: PhantomData<T>,
}

/// For a [`pipeline`](super::pipeline()) to load: the tile that has `element([row, column])` in each place.
///
/// It serves where no strides describe a tile, as for a convolution's patches or a paged cache.
#[device]
pub fn gather<T: Multiplicand, const M: usize, const N: usize, F: Fn([usize; 2]) -> T>(
    element: F,
) -> Gather<T, M, N, F> {
    Gather { element, of: PhantomData }
}

#[device]
impl<T: Multiplicand, const M: usize, const N: usize, F: Fn([usize; 2]) -> T> Gather<T, M, N, F> {
    #[track_caller]
    fn check_closure(&self) {
        trial(|| (self.element)(any_place()));
    }

    #[track_caller]
    fn copy_to(&self, tile: &mut Shared<T, M, N>) {
        tile.fill(|place| (self.element)(place));
    }
}

/// Implements [`Source`] for a tile that a closure describes, which the threads themselves must copy.
macro_rules! copied_by_threads {
    ($($source:ty, $result:ty;)*) => {$(
        impl<T, const M: usize, const N: usize, F> sealed::Sealed for $source {}

        #[device]
        impl<T: Multiplicand, const M: usize, const N: usize, F: Fn([usize; 2]) -> $result> Source for $source {
            type Tiles = Shared<T, M, N>;
            /// It is loaded only when it is stored.
            type Prefetched = ();

            fn suits_tma(&self) -> bool {
                false
            }

            fn suits_prefetch(&self) -> bool {
                false
            }

            fn prefetch(&self, _: &Shared<T, M, N>) {}

            #[track_caller]
            fn store_prefetched(&self, _: (), tile: &mut Shared<T, M, N>) {
                self.copy_to(tile);
            }

            #[track_caller]
            unsafe fn ring(&self, stages: usize, _: bool) -> Shared<T, M, N> {
                self.check_closure();
                // SAFETY: the caller has promised it.
                unsafe { Shared::allocate(stages, false) }
            }

            unsafe fn in_slot(ring: &Shared<T, M, N>, slot: Slot) -> Shared<T, M, N> {
                // SAFETY: the caller has promised it.
                unsafe { ring.stage(slot.stage, ring.arrival) }
            }

            /// Without TMA, a copy is all that is asked for.
            #[track_caller]
            unsafe fn transfer(&self, _: Transfer, tile: &mut Shared<T, M, N>) {
                self.copy_to(tile);
            }
        }
    )*};
}

copied_by_threads! {
    Gather<T, M, N, F>, T;
    Runs<'_, T, M, N, F>, Option<[usize; 2]>;
}

macro_rules! tuples {
    ($(($($part:ident $number:tt),*))*) => {$(
        impl<$($part),*> sealed::Sealed for ($($part,)*) {}

        #[device]
        impl<$($part: Source),*> Source for ($($part,)*) {
            type Tiles = ($($part::Tiles,)*);
            type Prefetched = ($($part::Prefetched,)*);

            fn suits_tma(&self) -> bool {
                $(self.$number.suits_tma())&&*
            }

            fn suits_prefetch(&self) -> bool {
                $(self.$number.suits_prefetch())&&*
            }

            fn prefetch(&self, tiles: &Self::Tiles) -> Self::Prefetched {
                ($(self.$number.prefetch(&tiles.$number),)*)
            }

            #[track_caller]
            fn store_prefetched(&self, prefetched: Self::Prefetched, tiles: &mut Self::Tiles) {
                $(self.$number.store_prefetched(prefetched.$number, &mut tiles.$number);)*
            }

            #[track_caller]
            unsafe fn ring(&self, stages: usize, by_tma: bool) -> Self::Tiles {
                // SAFETY: the caller has promised it.
                unsafe { ($(self.$number.ring(stages, by_tma),)*) }
            }

            unsafe fn in_slot(ring: &Self::Tiles, slot: Slot) -> Self::Tiles {
                // SAFETY: the caller has promised it.
                unsafe { ($($part::in_slot(&ring.$number, slot),)*) }
            }

            #[track_caller]
            unsafe fn transfer(&self, transfer: Transfer, tiles: &mut Self::Tiles) {
                // SAFETY: the caller has promised it.
                unsafe {
                    $(self.$number.transfer(transfer, &mut tiles.$number);)*
                }
            }
        }
    )*};
}

tuples!((A 0, B 1)(A 0, B 1, C 2));
