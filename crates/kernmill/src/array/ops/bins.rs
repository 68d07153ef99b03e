//! Searching sorted arrays, and counting by bins.

use kernmill_lang::device_fn::Erased;

use super::map::{apply, map};
use super::padding::Padding;
use super::quantiles::interpolate;
use crate::ops::{Side, bins};
use crate::{Array, Float, Integer, Number, Numeric, device, device_fn};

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

    /// Where its element equals any of `others`. A NaN equals none.
    #[track_caller]
    pub fn isin(&self, others: &Self) -> Array<bool> {
        Array::attempt("isin", self.device(), &[&self.node, &others.node], || {
            if others.is_empty() {
                return Ok(Array::constant(self.device(), self.shape(), false));
            }
            let sorted = others.stop_gradient().flatten().sort(0);
            let nearest = sorted.searchsorted(self, Side::Left).fmin((others.len() - 1) as u32);
            Ok(self.equal(sorted.fetched(&nearest)))
        })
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

impl<T: Float> Array<T> {
    /// The function that goes through the points `(xs[k], ys[k])` in straight lines, at each element. Beyond its ends it is level.
    ///
    /// It is a fault if `xs` falls anywhere, or has a NaN.
    #[track_caller]
    pub fn interp(&self, xs: &Self, ys: &Self) -> Self {
        Self::attempt("interp", self.device(), &[&self.node, &xs.node, &ys.node], || {
            if xs.rank() != 1 || xs.shape() != ys.shape() || xs.is_empty() {
                return Err(
                    "the points' two arrays must have one axis, and the same length of 1 or more".into()
                );
            }
            let rising = device_fn!(|x: T, next: T| {
                assert!(x <= next, "interp: the points must be in ascending order, but {next} follows {x}");
                x
            });
            let following = xs.pad_with([(0, 1)], Padding::Edge).slice(1..);
            let xs = apply::<T>("interp", &[&xs.node, &following.node], Erased::new(&rising), true);
            let after = xs.searchsorted(self, Side::Right);
            let ends = [after.fmax(1) - 1, after.fmin((xs.len() - 1) as u32)];
            let [[x0, x1], [y0, y1]] = [&xs, ys].map(|all| ends.each_ref().map(|end| all.fetched(end)));
            let on_line = device_fn!(|x: T, x0: T, x1: T, y0: T, y1: T| {
                let [x, x0, x1, y0, y1] = [x, x0, x1, y0, y1].map(|own| own.cast::<T::Working>());
                let y =
                    if x0 == x1 { y0 } else { self::interpolate(y0, y1, self::fraction_of_way(x, x0, x1)) };
                if x.is_nan() { T::NAN } else { y.cast::<T>() }
            });
            Ok(map((self, &x0, &x1, &y0, &y1), on_line))
        })
    }
}

/// How far `x` is along the way from `start` to `end`, whose distance may be too great for `T`.
#[device]
fn fraction_of_way<T: Float>(x: T, start: T, end: T) -> T {
    if start.is_infinite() {
        return if x == start { T::ZERO } else { T::ONE };
    }
    let scale = if (end - start).is_finite() { T::ONE } else { 0.25f32.cast() };
    (scale * x - scale * start) / (scale * end - scale * start)
}

impl<T: Integer> Array<T> {
    /// With a new last axis of so many `classes`, which has one at each element's own index, and otherwise zero. An element
    /// outside `0..classes` is a fault.
    #[track_caller]
    pub fn one_hot<U: Numeric>(&self, classes: usize) -> Array<U> {
        self.then("one_hot", || {
            let count = u32::try_from(classes).map_err(|_| "the classes do not fit a `u32`")?;
            if count == 0 && !self.is_empty() {
                return Err("there must be at least one class".into());
            }
            let last = (classes as f64 - 1.0).cast::<T>();
            let checked = device_fn!(|value: T| {
                let exists = T::ZERO <= value && value <= last;
                assert!(exists, "one_hot: there are {count} classes, and none is {value}");
                value.cast::<u32>()
            });
            let own = apply::<u32>("one_hot", &[&self.expanded(-1)?.node], Erased::new(&checked), true);
            let [zero, one] = U::UNITS.0;
            Ok(own.equal(Array::places(self.device(), &[classes])).select(one, zero))
        })
    }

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
