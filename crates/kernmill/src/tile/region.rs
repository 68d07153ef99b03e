//! A tile's worth of a tensor, which has not been loaded yet.

use kernmill_lang::tile::Known;

use super::layout::{Coordinate, column, column_of_lane, has_quads, row, uses_mma};
use super::share::assert_uniform;
use super::shared::{flag, is_set};
use super::{Multiplicand, Resident, Shared, Tile, instructions};
use crate::ptx::TensorMap;
use crate::{Number, device};

/// `M` rows and `N` columns of a [`Tensor`](super::Tensor). Load it, or hand it to a [`pipeline`](super::pipeline()).
#[derive(Clone, Copy)]
pub struct Region<'a, T, const M: usize, const N: usize> {
    pub(super) elements: &'a [T],
    pub(super) placement: Placement,
    pub(super) tma: TmaSource,
}

/// Where a tile lies in its buffer.
#[derive(Clone, Copy)]
pub struct Placement {
    pub start: usize,
    /// How many rows there are to read from the start on, which may be more or fewer than the tile has.
    pub rows: usize,
    pub columns: usize,
    pub row_stride: usize,
    pub column_stride: usize,
    pub is_column_major: Known,
    /// The tensor's lines are contiguous, and each starts on a chunk.
    pub has_aligned_lines: Known,
    /// If so: whether the tile's own lines do too.
    pub starts_on_chunk: bool,
    /// What there is to read of each line ends on a chunk too, and the buffer is not empty.
    pub ends_on_chunk: Known,
}

/// The same in TMA's terms.
#[derive(Clone, Copy)]
pub struct TmaSource {
    pub exists: Known,
    pub map: TensorMap,
    pub along: u32,
    pub line: u32,
    /// The indices of the other axes, from the last to the first.
    pub matrix: (u32, u32, u32),
    /// How many rows it would read from the start on. It knows nothing of [`Region::first_rows`].
    pub rows: usize,
    /// That has been called.
    pub is_clipped: bool,
}

#[device]
impl Placement {
    #[inline(always)]
    pub fn offset(&self, row: usize, column: Coordinate) -> usize {
        self.start
            + row * self.row_stride
            + column.within * self.column_stride
            + column.corner * self.column_stride
    }

    /// Whether so many `columns` are all there, and each row of them is contiguous and starts on a chunk.
    pub fn has_whole_rows(&self, columns: usize) -> bool {
        is_set(self.has_aligned_lines)
            && !is_set(self.is_column_major)
            && (self.starts_on_chunk & (self.columns >= columns))
    }

    /// The offset of the thread's column `j` in such a row. It shows the compiler which neighbours are one aligned vector.
    #[inline(always)]
    pub fn offset_in_whole_row<T: Number>(&self, row: usize, j: usize) -> usize {
        let vector_len = if has_quads() || size_of::<T>() == 8 { 2 } else { 4 };
        let first = self.offset(row, column(0));
        first / vector_len * vector_len + column_of_lane(0, j).whole()
    }

    /// `elements` is the tensor's buffer.
    #[track_caller]
    #[inline(always)]
    pub fn element<T: Number>(&self, elements: &[T], row: usize, column: Coordinate) -> T {
        if (row < self.rows) & (column.whole() < self.columns) {
            // SAFETY: it is within the tensor.
            unsafe { *elements.get_unchecked(self.offset(row, column)) }
        } else {
            T::ZERO
        }
    }

    #[track_caller]
    pub fn load<T: Number, const M: usize, const N: usize>(&self, elements: &[T]) -> Tile<T, M, N> {
        if self.has_whole_rows(N) && self.rows >= M {
            // SAFETY: it is within the tensor.
            Tile::from_own(|i, j| unsafe {
                *elements.get_unchecked(self.offset_in_whole_row::<T>(row(M, i).whole(), j))
            })
        } else {
            Tile::from_own(|i, j| self.element(elements, row(M, i).whole(), column(j)))
        }
    }
}

#[device]
impl<T: Number, const M: usize, const N: usize> Region<'_, T, M, N> {
    /// The same, with zeros in place of all but so many rows. What the tensor has there does not matter, even if it
    /// is NaN.
    #[track_caller]
    pub fn first_rows(self, rows: usize) -> Self {
        assert_uniform(rows);
        let ends_on_chunk =
            flag(is_set(self.placement.ends_on_chunk) && !is_set(self.placement.is_column_major));
        let placement = Placement { rows: self.placement.rows.min(rows), ends_on_chunk, ..self.placement };
        Self { placement, tma: TmaSource { is_clipped: true, ..self.tma }, ..self }
    }

    /// Loads it into registers.
    #[track_caller]
    pub fn load(&self) -> Tile<T, M, N> {
        self.placement.load(self.elements)
    }
}

#[device]
impl<T: Multiplicand, const M: usize, const N: usize> Region<'_, T, M, N> {
    /// Loads it into new shared memory, so call it outside loops and branches. It is a barrier.
    #[track_caller]
    pub fn load_shared(&self) -> Shared<T, M, N> {
        let mut tile = Shared::declare(is_set(self.placement.is_column_major));
        self.start_copy(&mut tile);
        if uses_mma() {
            instructions::commit_copies();
            instructions::wait_for_copies(0);
        }
        instructions::publish_writes();
        tile
    }

    /// Loads it to be the left operand of many products. Call it outside loops and branches. It may be a barrier.
    #[track_caller]
    pub fn load_resident(&self) -> Resident<T, M, N> {
        Resident::load(self)
    }
}
