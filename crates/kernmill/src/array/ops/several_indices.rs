//! Indexing by an array for each of the first axes, as NumPy's `x[i, j]`.
//!
//! Those axes are seen as one, and the indices become numbers of its rows.

use super::indexing::IndexOperation;
use super::map::Operand;
use super::scatter::{Add, Assign, Combine};
use crate::array::build::handle::Made;
use crate::{Array, Element, Integer, Number};

impl<T: Element> Array<T> {
    /// NumPy's `x[i, j]`. The `indices` are broadcast together, and their shape takes the place of as many of the first axes.
    /// A negative index counts from the end, and one out of range is a fault.
    ///
    /// ```
    /// # use kernmill::prelude::*;
    /// let device = Device::best()?;
    /// let x = Array::arange(&device, 0, 6, 1).reshape([2, 3]);
    /// let (rows, columns) = (device.array(&[0, 1], [2]), device.array(&[2, -3], [2]));
    /// assert_eq!(x.index([&rows, &columns]).to_vec()?, [2, 3]);
    /// assert_eq!(x.index_put([&rows, &columns], 9).to_vec()?, [0, 1, 9, 9, 4, 5]);
    /// # Ok::<(), kernmill::Error>(())
    /// ```
    #[track_caller]
    pub fn index<I: Integer, const N: usize>(&self, indices: [&Array<I>; N]) -> Self {
        self.by_rows("index", indices, |table, rows| Ok(table.take(rows, 0)))
    }

    /// A copy with `values` in the places that [`index`](Self::index) would read. They are broadcast to the shape of that. Of those
    /// that reach one place, the last stays.
    #[track_caller]
    pub fn index_put<I: Integer, const N: usize>(
        &self,
        indices: [&Array<I>; N],
        values: impl Operand<T>,
    ) -> Self {
        self.combined_at::<Assign, I, N>("index_put", indices, values)
    }

    #[track_caller]
    fn combined_at<C: Combine<T>, I: Integer, const N: usize>(
        &self,
        name: &'static str,
        indices: [&Array<I>; N],
        values: impl Operand<T>,
    ) -> Self {
        let values = values.into_array(self.device(), &[]);
        self.by_rows(name, indices, |table, rows| {
            values.check()?;
            let of_row = &self.shape()[N..];
            let row_len = of_row.iter().product();
            let values = values.stretched(&[rows.shape(), of_row].concat())?.reshaped(&[rows.len(), row_len]);
            let table = table.reshaped(&[table.shape()[0], row_len]);
            Ok(table.scattered::<C, u32>(&rows.reshaped(&[rows.len(), 1]), values, 0).reshape(self.shape()))
        })
    }

    /// `make` gets this array with its first `N` axes as one, and each index along that.
    #[track_caller]
    fn by_rows<I: Integer, const N: usize>(
        &self,
        name: &'static str,
        indices: [&Array<I>; N],
        make: impl FnOnce(&Self, &Array<u32>) -> Made<T>,
    ) -> Self {
        const { assert!(N > 0, "there must be an array of indices") };
        Self::attempt(
            name,
            self.device(),
            &[&[&self.node], &indices.map(|own| &own.node)[..]].concat(),
            || {
                let Some((indexed, rest)) = self.shape().split_at_checked(N) else {
                    return Err(format!("there are indices for {N} axes, and it has {}", self.rank()).into());
                };
                let count: usize = indexed.iter().product();
                if count > u32::MAX as usize {
                    return Err("the indexed axes are beyond the limit of 2^32 places".into());
                }
                let mut rows = self.positions::<I, u32>(IndexOperation::Index, 0, indices[0])?;
                for axis in 1..N {
                    rows = rows * indexed[axis] as u32
                        + self.positions(IndexOperation::Index, axis, indices[axis])?;
                }
                rows.check()?;
                make(&self.reshaped(&[&[count], rest].concat()), &rows)
            },
        )
    }
}

impl<T: Number> Array<T> {
    /// As [`index_put`](Self::index_put), but each value is added to its place, as by [`scatter_add`](Self::scatter_add): NumPy's `add.at`.
    #[track_caller]
    pub fn add_at<I: Integer, const N: usize>(
        &self,
        indices: [&Array<I>; N],
        values: impl Operand<T>,
    ) -> Self {
        self.combined_at::<Add, I, N>("add_at", indices, values)
    }
}
