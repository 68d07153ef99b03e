//! Searching sorted arrays, and counting by bins.

use kernmill_lang::device_fn::Erased;

use super::map::apply;
use crate::ops::{Side, bins};
use crate::{Array, Integer, Number, device_fn};

/// `shape`, with `len` along its last axis.
fn with_last(shape: &[usize], len: usize) -> Vec<usize> {
    [&shape[..shape.len() - 1], &[len]].concat()
}

/// How many rows lie along the last axis. An array with none counts as one empty row, since kernels divide by
/// this.
fn row_count(shape: &[usize]) -> usize {
    shape[..shape.len() - 1].iter().product::<usize>().max(1)
}

impl<T: Number> Array<T> {
    /// For each of `values`, the index at which inserting it would keep this array, which has one axis, in
    /// ascending order.
    #[track_caller]
    pub fn searchsorted(&self, values: &Self, side: Side) -> Array<u32> {
        let fits = self.validate("searchsorted", &[&values.node], || match self.rank() {
            1 => Ok(()),
            _ => Err("it must have one axis: use `searchsorted_axis`".into()),
        });
        carry!(self, fits);
        self.searchsorted_axis(0, &values.flatten(), side).reshape(values.shape())
    }

    /// As [`searchsorted`](Self::searchsorted), for each line along `axis` and the same line of `values`.
    #[track_caller]
    pub fn searchsorted_axis(&self, axis: isize, values: &Self, side: Side) -> Array<u32> {
        let axis = self.validate("searchsorted", &[&values.node], || {
            let axis = self.axis(axis)?;
            let agrees = |own: usize| own == axis || self.shape()[own] == values.shape()[own];
            match values.rank() == self.rank() && (0..self.rank()).all(agrees) {
                true => Ok(axis),
                false => Err(format!("their shapes must match, except along axis {axis}")),
            }
        });
        let axis = carry!(self, axis);
        let sorted = self.swapped_last(axis);
        let values = values.swapped_last(axis);
        let rows = row_count(values.shape());
        let places = Array::filled(
            "searchsorted",
            (&sorted, &values),
            values.shape(),
            move |(sorted, values), out| bins::search(sorted, values, rows, side, out),
        );
        places.swapped_last(axis)
    }

    /// How many of its elements lie between each two neighbouring `edges`, as
    /// [`histogram`](crate::ops::histogram) counts them.
    #[track_caller]
    pub fn histogram(&self, edges: &Self) -> Array<u32> {
        self.flatten().histogram_axis(0, edges)
    }

    /// As [`histogram`](Self::histogram), for each line along `axis`, whose place the bins take.
    #[track_caller]
    pub fn histogram_axis(&self, axis: isize, edges: &Self) -> Array<u32> {
        let axis = self.validate("histogram", &[&edges.node], || match edges.shape() {
            &[len] if len > 0 => self.axis(axis),
            _ => Err("the edges must have one axis, and at least one element".into()),
        });
        let axis = carry!(self, axis);
        let x = self.swapped_last(axis);
        let rows = row_count(x.shape());
        let shape = with_last(x.shape(), edges.len() - 1);
        let counts = Array::filled("histogram", (&x, edges), &shape, move |(x, edges), counts| {
            bins::count(x, Some(edges), rows, counts)
        });
        counts.swapped_last(axis)
    }
}

impl<T: Integer> Array<T> {
    /// How many of its elements are each of `0..bins`. Any other is a fault. For weights, use
    /// [`scatter_add`](Self::scatter_add).
    #[track_caller]
    pub fn bincount(&self, bins: usize) -> Array<u32> {
        self.flatten().bincount_axis(0, bins)
    }

    /// As [`bincount`](Self::bincount), for each line along `axis`, whose place the bins take.
    #[track_caller]
    pub fn bincount_axis(&self, axis: isize, bins: usize) -> Array<u32> {
        let axis = carry!(self, self.validate("bincount", &[], || self.axis(axis)));
        let last = (bins as f64 - 1.0).cast::<T>();
        let count = (bins as u64).cast::<u32>();
        // This puts a fault on the caller's line.
        let checked = device_fn!(|value: T| {
            let has_bin = count > 0 && T::ZERO <= value && value <= last;
            assert!(has_bin, "bincount: there are {count} bins, and none for {value}");
            if has_bin { value.cast::<u32>() } else { 0 }
        });
        let x = apply::<u32>("bincount", &[&self.swapped_last(axis).node], Erased::new(&checked), true);
        let rows = row_count(x.shape());
        let shape = with_last(x.shape(), bins);
        Array::filled("bincount", &x, &shape, move |x, counts| bins::count(x, None, rows, counts))
            .swapped_last(axis)
    }
}
