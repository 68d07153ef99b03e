//! A tile in shared memory.
//!
//! It is stored as *lines*, which are its rows unless it is column-major. For plain code those simply follow each other,
//! already widened to the accumulator's type. For the tensor cores they are cut into *panels* 128 bytes wide, in which
//! the *chunks* of 16 bytes are swizzled as TMA writes them and `wgmma` reads them:
//!
//! ```text
//! line 0:  chunk 0 1 2 3 4 5 6 7
//! line 1:  chunk 1 0 3 2 5 4 7 6        a chunk's place is its number XOR (line % 8),
//! line 2:  chunk 2 3 0 1 6 7 4 5        so the same chunk of eight lines falls in eight banks
//! ```

use kernmill_lang::fragment::together;
use kernmill_lang::tile::{Known, alias, known, leak, shared_memory, unrolled, value_of};

use super::layout::{Coordinate, column, own_columns, own_rows, owns_row, row, threads, uses_mma};
use super::{Multiplicand, Tile, instructions};
use crate::{Number, device, workgroup};

pub const PANEL_BYTES: usize = 128;
pub const CHUNK_BYTES: usize = 16;

/// A matrix of `M` rows and `N` columns in shared memory, which is where a product's right operand must be.
///
/// `M` and `N` are multiples of 8. One comes from a [`pipeline`](super::pipeline()), from
/// [`Region::load_shared`](super::Region::load_shared), or from [`zeros`](Self::zeros).
pub struct Shared<T: Multiplicand, const M: usize, const N: usize> {
    /// For the tensor cores, and otherwise empty. In a pipeline it has every stage.
    narrow: &'static mut [T],
    /// The same for plain code.
    wide: &'static mut [T::Accumulator],
    /// The cell at which this tile starts.
    start: usize,
    is_column_major: Known,
    pub(super) arrival: Arrival,
}

/// How to tell that TMA has filled a tile.
#[derive(Clone, Copy)]
pub struct Arrival {
    pub is_awaited: Known,
    pub barrier: u32,
    pub parity: u32,
}

#[device]
impl Arrival {
    /// For a tile that is already there.
    pub fn past() -> Self {
        Self { is_awaited: flag(false), barrier: 0, parity: 0 }
    }
}

#[device]
#[inline(always)]
pub fn flag(value: bool) -> Known {
    known("the layout of a tile", value as usize)
}

#[device]
#[inline(always)]
pub fn is_set(flag: Known) -> bool {
    value_of(flag) != 0
}

#[device]
impl<T: Multiplicand, const M: usize, const N: usize> Shared<T, M, N> {
    /// A new tile of zeros. As with any shared memory, make it outside loops and branches.
    #[track_caller]
    pub fn zeros() -> Self {
        let mut tile = Self::declare(false);
        tile.fill(|_| T::ZERO);
        instructions::publish_writes();
        tile
    }

    /// Its transpose, which takes no copy.
    pub fn transposed(&self) -> &Shared<T, N, M> {
        // SAFETY: the alias is only read, and it borrows `self`.
        let transpose = unsafe {
            Shared {
                narrow: alias(self.narrow),
                wide: alias(self.wide),
                start: self.start,
                is_column_major: flag(!self.is_column_major()),
                arrival: self.arrival,
            }
        };
        leak(&transpose)
    }

    /// A copy in registers.
    #[track_caller]
    pub fn read(&self) -> Tile<T, M, N> {
        self.wait();
        Tile::from_own(|i, j| self.element(row(M, i), column(j)))
    }

    /// Replaces its elements with those of `tile`. It is a barrier.
    #[track_caller]
    pub fn write(&mut self, tile: &Tile<T, M, N>) {
        tile.elements.assert_agreed();
        workgroup::barrier();
        unrolled(0..own_rows(M), |i| {
            if owns_row(M, i) {
                unrolled(0..own_columns(N), |j| {
                    self.set(row(M, i), column(j), tile.own(i, j));
                });
            }
        });
        instructions::publish_writes();
    }

    /// A tile that the kernel may keep. The caller fills it.
    #[track_caller]
    pub(super) fn declare(is_column_major: bool) -> Self {
        // This refuses a loop or a branch, where a second tile would share the memory of the first.
        workgroup::shared_slice::<u32>(0);
        // SAFETY: it is reached only once.
        unsafe { Self::allocate(1, is_column_major) }
    }

    /// The first of so many `stages`.
    ///
    /// # Safety
    /// Each is filled before it is read, and none is used once this call is reached again.
    #[track_caller]
    pub(super) unsafe fn allocate(stages: usize, is_column_major: bool) -> Self {
        const {
            assert!(
                M > 0 && N > 0 && M.is_multiple_of(8) && N.is_multiple_of(8),
                "a shared tile's rows and columns must be multiples of 8"
            );
        };
        together();
        let cells = stages * Self::cells(is_column_major);
        // SAFETY: the caller has promised it.
        unsafe {
            Self {
                narrow: shared_memory(if uses_mma() { cells } else { 0 }),
                wide: shared_memory(if uses_mma() { 0 } else { cells }),
                start: 0,
                is_column_major: flag(is_column_major),
                arrival: Arrival::past(),
            }
        }
    }

    /// One of the stages that [`allocate`](Self::allocate) made.
    ///
    /// # Safety
    /// It is not written while it is read through another alias.
    pub(super) unsafe fn stage(&self, stage: usize, arrival: Arrival) -> Self {
        let start = stage * Self::cells(self.is_column_major());
        // SAFETY: the caller has promised it.
        unsafe {
            let (narrow, wide) = (alias(self.narrow), alias(self.wide));
            Self { narrow, wide, start, is_column_major: self.is_column_major, arrival }
        }
    }

    /// How many elements it has room for, with its padding.
    fn cells(is_column_major: bool) -> usize {
        let [lines, line_len] = if is_column_major { [N, M] } else { [M, N] };
        if uses_mma() { lines * line_len.next_multiple_of(PANEL_BYTES / T::BYTES) } else { M * N }
    }

    #[inline(always)]
    pub(super) fn is_column_major(&self) -> bool {
        is_set(self.is_column_major)
    }

    #[inline(always)]
    pub(super) fn lines(&self) -> usize {
        if self.is_column_major() { N } else { M }
    }

    #[inline(always)]
    pub(super) fn line_len(&self) -> usize {
        if self.is_column_major() { M } else { N }
    }

    /// Waits for any TMA that is filling it.
    pub(super) fn wait(&self) {
        if is_set(self.arrival.is_awaited) {
            // SAFETY: the pipeline has initialised the barrier, and keeps this phase until each warp has seen it.
            unsafe { instructions::mbarrier_wait(self.arrival.barrier, self.arrival.parity) };
        }
    }

    pub(super) fn address(&self) -> u32 {
        instructions::shared_address(&*self.narrow) + (self.start * T::BYTES) as u32
    }

    /// Where an element is, counted from the tile's start. A corner must have no bit in common with what is within it.
    #[inline(always)]
    pub(super) fn cell(&self, row: Coordinate, column: Coordinate) -> usize {
        let (line, along) = if self.is_column_major() { (column, row) } else { (row, column) };
        if uses_mma() {
            let width = PANEL_BYTES / T::BYTES;
            let swizzled = along.within ^ (line.within % 8 * (CHUNK_BYTES / T::BYTES));
            let of_thread = line.within * width + (swizzled ^ (along.corner % width));
            of_thread + (along.corner / width * self.lines() + line.corner) * width
        } else {
            line.whole() * self.line_len() + along.whole()
        }
    }

    #[inline(always)]
    pub(super) fn element(&self, row: Coordinate, column: Coordinate) -> T {
        let cell = self.start + self.cell(row, column);
        if uses_mma() { self.narrow[cell] } else { self.wide[cell].cast() }
    }

    #[inline(always)]
    pub(super) fn widened(&self, row: Coordinate, column: Coordinate) -> T::Accumulator {
        let cell = self.start + self.cell(row, column);
        if uses_mma() { self.narrow[cell].cast() } else { self.wide[cell] }
    }

    #[inline(always)]
    fn set(&mut self, row: Coordinate, column: Coordinate, value: T) {
        let cell = self.start + self.cell(row, column);
        if uses_mma() {
            self.narrow[cell] = value;
        } else {
            self.wide[cell] = value.cast();
        }
    }

    /// Writes `element([row, column])` in each place. Neighbouring threads take neighbours in a line.
    #[track_caller]
    pub(super) fn fill(&mut self, element: impl Fn([usize; 2]) -> T) {
        self.fill_from_row(0, element);
    }

    /// The same, in the rows from `first` on.
    #[track_caller]
    pub(super) fn fill_from_row(&mut self, first: usize, element: impl Fn([usize; 2]) -> T) {
        for round in 0..(M * N).div_ceil(threads()) {
            let place = round * threads() + workgroup::thread_index();
            let line = place / self.line_len();
            let along = place % self.line_len();
            let (row, column) = if self.is_column_major() { (along, line) } else { (line, along) };
            if ((M * N).is_multiple_of(threads()) || place < M * N) && row >= first {
                self.set(Coordinate::of(row), Coordinate::of(column), element([row, column]));
            }
        }
    }
}
