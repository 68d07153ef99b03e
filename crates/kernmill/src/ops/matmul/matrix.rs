//! A slice seen as matrices.

use std::fmt;
use std::ops::Deref;

use crate::tile::argument::{lies_within, may_overlap};
use crate::{Element, Slice};

/// A slice seen as one matrix, or as a batch of them. One that leaves its slice is an error when it is used.
#[derive(Clone, Copy)]
pub struct Matrix<S> {
    pub(super) slice: S,
    /// This and `strides` are along the batch, the rows and the columns.
    pub(super) shape: [usize; 3],
    pub(super) strides: [usize; 3],
}

impl<'a, T> Matrix<&'a Slice<T>> {
    /// The start of `slice` as `[rows, columns]`, in row-major order.
    pub fn new(slice: &'a Slice<T>, shape: [usize; 2]) -> Self {
        Self::over(slice, shape)
    }
}

impl<'a, T> Matrix<&'a mut Slice<T>> {
    /// As [`new`](Matrix::new), for an output.
    pub fn new_mut(slice: &'a mut Slice<T>, shape: [usize; 2]) -> Self {
        Self::over(slice, shape)
    }
}

impl<S> Matrix<S> {
    fn over(slice: S, [rows, columns]: [usize; 2]) -> Self {
        Self { slice, shape: [1, rows, columns], strides: [0, columns, 1] }
    }

    /// How many elements lie from one row to the next, and from one column to the next.
    #[must_use]
    pub fn strides(self, [rows, columns]: [usize; 2]) -> Self {
        Self { strides: [self.strides[0], rows, columns], ..self }
    }

    /// Its rows as columns.
    #[must_use]
    pub fn transposed(mut self) -> Self {
        self.shape.swap(1, 2);
        self.strides.swap(1, 2);
        self
    }

    /// `count` such matrices, each `stride` elements after the last.
    #[must_use]
    pub fn batch(mut self, count: usize, stride: usize) -> Self {
        self.shape[0] = count;
        self.strides[0] = stride;
        self
    }

    /// The same layout in another slice.
    pub(super) fn with_slice<O>(&self, slice: O) -> Matrix<O> {
        Matrix { slice, shape: self.shape, strides: self.strides }
    }

    /// Its strides, with zero for an axis of length one, so that such an axis broadcasts.
    pub(super) fn broadcast_strides(&self) -> [usize; 3] {
        [0, 1, 2].map(|axis| if self.shape[axis] == 1 { 0 } else { self.strides[axis] })
    }

    /// Whether `axis`, which is 1 or 2, is contiguous and made of whole, aligned vec4s.
    pub(super) fn is_vec4_along(&self, axis: usize) -> bool {
        let strides = self.broadcast_strides();
        let other_axis = 3 - axis;
        strides[axis] == 1
            && [self.shape[axis], strides[0], strides[other_axis]].iter().all(|len| len.is_multiple_of(4))
    }

    /// Whether two elements may share a place. They cannot if each stride is beyond all that the shorter ones
    /// reach.
    pub(super) fn may_overlap(&self) -> bool {
        may_overlap(&self.shape, &self.strides)
    }
}

impl<T: Element, S: Deref<Target = Slice<T>>> Matrix<S> {
    /// Checks that it stays within its slice.
    pub(super) fn validate(&self, name: &str) -> Result<(), String> {
        self.slice.span().map_err(|error| format!("`{name}`: {error}"))?;
        match lies_within(&self.shape, &self.strides, self.slice.len()) {
            true => Ok(()),
            false => Err(format!(
                "with the strides {:?}, `{name}` leaves its slice of {} elements",
                &self.strides[usize::from(self.shape[0] == 1)..],
                self.slice.len()
            )),
        }
    }
}

/// Its shape.
impl<S> fmt::Debug for Matrix<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}", &self.shape[usize::from(self.shape[0] == 1)..])
    }
}
