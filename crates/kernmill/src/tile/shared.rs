//! A tile in shared memory.
//!
//! It is stored as *lines*, which are its rows unless it is column-major. For plain code those simply follow each other,
//! already widened to the accumulator's type. For cooperative matrices each is padded by 16 bytes. For PTX they are cut into *panels* 128 bytes wide, in which
//! the *chunks* of 16 bytes are swizzled as TMA writes them and `wgmma` reads them:
//!
//! ```text
//! line 0:  chunk 0 1 2 3 4 5 6 7
//! line 1:  chunk 1 0 3 2 5 4 7 6        a chunk's place is its number XOR (line % 8),
//! line 2:  chunk 2 3 0 1 6 7 4 5        so the same chunk of eight lines falls in eight banks
//! ```

use kernmill_lang::tile::{
    Known, Registers, alias, known, leak, register, registers, shared_memory, together, unrolled, value_of,
};

use super::layout::{
    Coordinate, column, cooperative_side, has_quads, own_columns, own_rows, owns_row, row, threads, uses_mma,
};
use super::{Multiplicand, Tile, instructions};
use crate::{Number, device, workgroup};

pub const PANEL_BYTES: usize = 128;
pub const CHUNK_BYTES: usize = 16;

/// A matrix of `M` rows and `N` columns in shared memory, which is where a product's right operand must be.
///
/// `M` and `N` are multiples of 8. One comes from a [`pipeline`](super::pipeline()), from
/// [`Region::load_shared`](super::Region::load_shared), or from [`zeros`](Self::zeros).
pub struct Shared<T: Multiplicand, const M: usize, const N: usize> {
    /// For the matrix units, and otherwise empty. In a pipeline it has every stage.
    pub(super) narrow: &'static mut [T],
    /// The same for plain code.
    wide: &'static mut [T::Accumulator],
    /// The cell at which this tile starts.
    start: usize,
    is_column_major: Known,
    pub(super) arrival: Arrival,
}

/// Whether tiles of `T` are laid out for cooperative matrices.
#[device]
#[inline(always)]
pub fn is_padded<T: Multiplicand>() -> bool {
    cooperative_side() > 0 && T::IS_F16
}

#[device]
#[inline(always)]
fn is_narrow<T: Multiplicand>() -> bool {
    uses_mma() || is_padded::<T>()
}

/// How many neighbours in a line one thread writes when a tile is filled. WGSL cannot write less than a word.
#[device]
#[inline(always)]
pub fn run_len<T: Multiplicand>() -> usize {
    if is_padded::<T>() { CHUNK_BYTES / T::BYTES } else { 1 }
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
        let tile = tile.settled();
        let run = if has_quads() && is_narrow::<T>() { 2 } else { 1 };
        workgroup::barrier();
        unrolled(0..own_rows(M), |i| {
            if owns_row(M, i) {
                unrolled(0..own_columns(N) / run, |k| {
                    let values = registers(run, |j| tile.own(i, k * run + j));
                    self.set_run(row(M, i), column(k * run), run, values);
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
                narrow: shared_memory(if is_narrow::<T>() { cells } else { 0 }),
                wide: shared_memory(if is_narrow::<T>() { 0 } else { cells }),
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
        lines
            * if uses_mma() {
                line_len.next_multiple_of(PANEL_BYTES / T::BYTES)
            } else {
                line_len + Self::padding()
            }
    }

    /// The unused cells after each line. They keep the lines of a cooperative matrix in different banks.
    #[inline(always)]
    pub(super) fn padding() -> usize {
        if is_padded::<T>() { CHUNK_BYTES / T::BYTES } else { 0 }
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
            line.whole() * (self.line_len() + Self::padding()) + along.whole()
        }
    }

    #[inline(always)]
    pub(super) fn element(&self, row: Coordinate, column: Coordinate) -> T {
        let cell = self.start + self.cell(row, column);
        if is_narrow::<T>() { self.narrow[cell] } else { self.wide[cell].cast() }
    }

    #[inline(always)]
    pub(super) fn widened(&self, row: Coordinate, column: Coordinate) -> T::Accumulator {
        let cell = self.start + self.cell(row, column);
        if is_narrow::<T>() { self.narrow[cell].cast() } else { self.wide[cell] }
    }

    /// Writes so many neighbours in a line, from a multiple of that `len` on.
    #[inline(always)]
    fn set_run(&mut self, row: Coordinate, column: Coordinate, len: usize, values: Registers<T>) {
        // This form shows the compiler that the run is one aligned vector.
        let first = (self.start + self.cell(row, column)) / len * len;
        // SAFETY: the run is within the tile.
        unrolled(0..len, |k| unsafe {
            if is_narrow::<T>() {
                *self.narrow.get_unchecked_mut(first + k) = register(values, k);
            } else {
                *self.wide.get_unchecked_mut(first + k) = register(values, k).cast();
            }
        });
    }

    /// The row and the column at which this thread's run of this number starts, and whether there is such a run.
    /// Neighbouring threads take neighbouring runs of a line.
    #[inline(always)]
    pub(super) fn own_run(&self, round: usize) -> ([usize; 2], bool) {
        let runs = M * N / run_len::<T>();
        let runs_in_line = self.line_len() / run_len::<T>();
        let thread = workgroup::thread_index();
        let number = round * threads() + thread;
        let [line, run] = if threads().is_multiple_of(runs_in_line) {
            [round * (threads() / runs_in_line) + thread / runs_in_line, thread % runs_in_line]
        } else {
            [number / runs_in_line, number % runs_in_line]
        };
        let along = run * run_len::<T>();
        let place = if self.is_column_major() { [along, line] } else { [line, along] };
        (place, runs.is_multiple_of(threads()) || number < runs)
    }

    /// The most runs that one thread has.
    #[inline(always)]
    pub(super) fn rounds() -> usize {
        (M * N / run_len::<T>()).div_ceil(threads())
    }

    #[inline(always)]
    pub(super) fn set_own_run(&mut self, round: usize, values: Registers<T>) {
        let ([row, column], exists) = self.own_run(round);
        if exists {
            self.set_run(Coordinate::of(row), Coordinate::of(column), run_len::<T>(), values);
        }
    }

    /// Writes `element([row, column])` in each place.
    #[track_caller]
    pub(super) fn fill(&mut self, element: impl Fn([usize; 2]) -> T) {
        self.fill_from_row(0, element);
    }

    /// The same, in the runs that start in the rows from `first` on.
    #[track_caller]
    pub(super) fn fill_from_row(&mut self, first: usize, element: impl Fn([usize; 2]) -> T) {
        let is_column_major = self.is_column_major();
        #[unroll(4)]
        for round in 0..Self::rounds() {
            let ([row, column], exists) = self.own_run(round);
            if exists && row >= first {
                let place = |k: usize| if is_column_major { [row + k, column] } else { [row, column + k] };
                self.set_own_run(round, registers(run_len::<T>(), |k| element(place(k))));
            }
        }
    }
}
