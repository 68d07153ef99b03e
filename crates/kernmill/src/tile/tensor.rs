//! Strided views of buffers, as a kernel sees them.

use std::ops::{Index, IndexMut};

use kernmill_lang::tile::{Known, check_axis, together, unrolled, value_of};

use super::argument::LONGEST_TMA_AXIS;
use super::layout::{column, own_columns, own_rows, owns_row, row};
use super::region::{Placement, TmaSource};
use super::share::assert_uniform;
use super::shared::flag;
use super::{Region, Runs, Tile};
use crate::ptx::TensorMap;
use crate::{Number, device, workgroup};

/// A kernel's parameter: a read-only buffer with `N` axes and any strides. Tiles lie along the last two axes.
///
/// The host passes [`Slice::tensor`](crate::Slice::tensor). One thread reads one element as `x[[i, j]]`.
#[derive(Clone, Copy)]
pub struct Tensor<'a, T, const N: usize> {
    elements: &'a [T],
    axes: Axes<N>,
    has_map: Known,
    map: TensorMap,
}

/// As [`Tensor`], for writing. The host passes [`Slice::tensor_mut`](crate::Slice::tensor_mut).
pub struct TensorMut<'a, T, const N: usize> {
    elements: &'a mut [T],
    axes: Axes<N>,
}

/// The host has made sure that every element is within the buffer.
#[derive(Clone, Copy)]
struct Axes<const N: usize> {
    shape: [usize; N],
    /// In units.
    strides: [usize; N],
    /// Which of the last two axes has a stride of one element, or `N` if neither has.
    fast_axis: Known,
    /// A chunk's elements if the buffer's start and the other strides are whole chunks, and otherwise one.
    unit: Known,
    /// Its lines are whole chunks, and there are some. Only cooperative matrices gain by that, so only they are told.
    ends_on_chunk: Known,
}

#[device]
impl<const N: usize> Axes<N> {
    #[inline(always)]
    fn stride(&self, axis: usize) -> usize {
        if axis == value_of(self.fast_axis) { 1 } else { self.strides[axis] * value_of(self.unit) }
    }

    /// Checks the first so many `axes` of `index`, and says whether they are in bounds.
    #[track_caller]
    fn check(&self, index: [usize; N], axes: usize) -> bool {
        let mut is_within = true;
        unrolled(0..axes, |axis| is_within &= check_axis(axis, self.shape[axis], index[axis]));
        is_within
    }

    /// The offset of one element, which is beyond any buffer after a fault.
    #[track_caller]
    fn checked_offset(&self, index: [usize; N]) -> usize {
        if self.check(index, N) { self.offset(index) } else { usize::MAX }
    }

    fn offset(&self, index: [usize; N]) -> usize {
        let mut offset = 0;
        unrolled(0..N, |axis| offset = index[axis].wrapping_mul(self.stride(axis)).wrapping_add(offset));
        offset
    }

    #[track_caller]
    fn place(&self, origin: [usize; N]) -> Placement {
        together();
        #[unroll]
        for at in origin {
            assert_uniform(at);
        }
        let is_within = self.check(origin, N - 2);
        let left = |axis: usize| if is_within { self.shape[axis].saturating_sub(origin[axis]) } else { 0 };
        let is_column_major = value_of(self.fast_axis) == N - 2;
        let along = if is_column_major { origin[N - 2] } else { origin[N - 1] };
        Placement {
            start: self.offset(origin),
            rows: left(N - 2),
            columns: left(N - 1),
            row_stride: self.stride(N - 2),
            column_stride: self.stride(N - 1),
            is_column_major: flag(is_column_major),
            has_aligned_lines: flag(value_of(self.unit) > 1),
            starts_on_chunk: along.is_multiple_of(value_of(self.unit)),
            ends_on_chunk: self.ends_on_chunk,
        }
    }

    /// `origin` as TMA takes it: with the fastest axis first, and small enough for an `i32`.
    fn tma_coordinates(&self, origin: [usize; N]) -> [u32; 5] {
        std::array::from_fn(|k| {
            let is_swapped = k < 2 && value_of(self.fast_axis) == N - 2;
            if k < N {
                let axis = N - 1 - if is_swapped { 1 - k } else { k };
                origin[axis].min(LONGEST_TMA_AXIS) as u32
            } else {
                0
            }
        })
    }
}

#[device]
impl<'a, T: Number, const N: usize> Tensor<'a, T, N> {
    /// The length of each axis.
    pub fn shape(&self) -> [usize; N] {
        self.axes.shape
    }

    /// The `ROWS` by `COLUMNS` elements from `origin` on. Those beyond the last two axes' ends read as zero. An index
    /// beyond any other axis is a fault.
    #[track_caller]
    pub fn region<const ROWS: usize, const COLUMNS: usize>(
        &self,
        origin: [usize; N],
    ) -> Region<'a, T, ROWS, COLUMNS> {
        let placement = self.axes.place(origin);
        let [along, line, first, second, third] = self.axes.tma_coordinates(origin);
        let tma = TmaSource {
            exists: self.has_map,
            map: self.map,
            along,
            line,
            matrix: (first, second, third),
            rows: placement.rows,
            is_clipped: false,
        };
        Region { elements: self.elements, placement, tma }
    }
}

#[device]
impl<'a, T: Number> Tensor<'a, T, 2> {
    /// For a [`pipeline`](super::pipeline()) to load: a tile whose rows are made of *runs* of this matrix's rows, as a
    /// convolution's patches or a paged cache are. A run is [`RUN_LEN`](super::RUN_LEN) elements, from a multiple of that on.
    ///
    /// `locate` takes a `[row, run]` of the tile, and gives one of the matrix. `None`, and what is beyond the matrix, reads
    /// as zeros. Unlike a [`gather`](super::gather()), this is copied in the background where the device can do that.
    #[track_caller]
    pub fn runs<const ROWS: usize, const COLUMNS: usize, F: Fn([usize; 2]) -> Option<[usize; 2]>>(
        &self,
        locate: F,
    ) -> Runs<'a, T, ROWS, COLUMNS, F> {
        Runs { elements: self.elements, matrix: self.axes.place([0, 0]), locate }
    }
}

#[device]
impl<T: Number, const N: usize> TensorMut<'_, T, N> {
    /// The length of each axis.
    pub fn shape(&self) -> [usize; N] {
        self.axes.shape
    }

    /// The tile at `origin`, on the terms of [`Tensor::region`]. It is a barrier, before and after.
    #[track_caller]
    pub fn load<const ROWS: usize, const COLUMNS: usize>(
        &self,
        origin: [usize; N],
    ) -> Tile<T, ROWS, COLUMNS> {
        workgroup::barrier();
        let tile = self.axes.place(origin).load(&*self.elements);
        workgroup::barrier();
        tile
    }

    /// Writes `tile` at `origin`, without what lies beyond the last two axes' ends. It is a barrier, before and after.
    #[track_caller]
    pub fn store<const ROWS: usize, const COLUMNS: usize>(
        &mut self,
        origin: [usize; N],
        tile: &Tile<T, ROWS, COLUMNS>,
    ) {
        let placement = self.axes.place(origin);
        let tile = &tile.settled();
        workgroup::barrier();
        // Without a test for each column, neighbours can share one instruction.
        if placement.has_whole_rows(COLUMNS) {
            self.store_columns(placement, tile, true);
        } else {
            self.store_columns(placement, tile, false);
        }
        workgroup::barrier();
    }

    #[track_caller]
    fn store_columns<const ROWS: usize, const COLUMNS: usize>(
        &mut self,
        placement: Placement,
        tile: &Tile<T, ROWS, COLUMNS>,
        is_whole: bool,
    ) {
        unrolled(0..own_rows(ROWS), |i| {
            let row = row(ROWS, i).whole();
            if owns_row(ROWS, i) && row < placement.rows {
                unrolled(0..own_columns(COLUMNS), |j| {
                    if is_whole || column(j).whole() < placement.columns {
                        let offset = if is_whole {
                            placement.offset_in_whole_row::<T>(row, j)
                        } else {
                            placement.offset(row, column(j))
                        };
                        // SAFETY: it is within the tensor.
                        unsafe { *self.elements.get_unchecked_mut(offset) = tile.own(i, j) };
                    }
                });
            }
        });
    }
}

#[device]
impl<T: Number, const N: usize> Index<[usize; N]> for Tensor<'_, T, N> {
    type Output = T;

    #[track_caller]
    fn index(&self, index: [usize; N]) -> &T {
        &self.elements[self.axes.checked_offset(index)]
    }
}

#[device]
impl<T: Number, const N: usize> Index<[usize; N]> for TensorMut<'_, T, N> {
    type Output = T;

    #[track_caller]
    fn index(&self, index: [usize; N]) -> &T {
        &self.elements[self.axes.checked_offset(index)]
    }
}

#[device]
impl<T: Number, const N: usize> IndexMut<[usize; N]> for TensorMut<'_, T, N> {
    #[track_caller]
    fn index_mut(&mut self, index: [usize; N]) -> &mut T {
        &mut self.elements[self.axes.checked_offset(index)]
    }
}
