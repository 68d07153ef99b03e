//! Running totals along an axis.

use super::renamed;
use super::selection::Step;
use super::selection::sealed::Selection as _;
use super::totals::sum_may_overflow;
use crate::array::graph::node::NodeOp;
use crate::ops::Scan;
use crate::ops::scan::unchanged;
use crate::{Array, DeviceFn, Element, Number, Numeric, device_fn};

/// Along an axis that is not the last, a thread takes each line if there are so many, or they are so short.
const MANY_LINES: usize = 1 << 14;
const SHORT_LINE: usize = 64;

impl<T: Element> Array<T> {
    /// The running results of `scan` along `axis`. Its row length is ignored.
    #[track_caller]
    pub fn scan(&self, axis: isize, scan: Scan<T>) -> Self {
        self.scanned("scan", axis, unchanged(), scan)
    }

    #[track_caller]
    fn scanned<U: Element>(
        &self,
        name: &'static str,
        axis: isize,
        widen: DeviceFn<fn(T) -> U>,
        scan: Scan<U>,
    ) -> Array<U> {
        let axis = carry!(self, self.validate(name, &[], || self.axis(axis)));
        if self.node.is_tracked() && !self.is_empty() && !scan.is_sum {
            let lines = self.converted(widen).swap_axes(0, axis as isize);
            let start = Array::constant(self.device(), &[&[1], &lines.shape()[1..]].concat(), scan.identity);
            let end = lines.slice(..lines.shape()[0] - 1);
            let lines =
                if scan.exclusive { Array::concatenate(self.device(), [start, end], 0) } else { lines };
            return lines.scanned_by_pairs(&scan.operator).swap_axes(0, axis as isize);
        }
        if self.node.is_tracked() && scan.is_sum {
            return self.converted(widen).summed_along(name, axis, scan);
        }
        let len = self.shape()[axis];
        let inner = self.shape()[axis + 1..].iter().product::<usize>();
        if inner > 1 && len > 0 && (len <= SHORT_LINE || self.len() / len >= MANY_LINES) {
            return Array::filled(name, self, self.shape(), move |x, out| {
                scan.run_strided(x, widen.clone(), len, inner, out)
            });
        }
        let rows = self.swapped_last(axis);
        let scan = scan.row_len(len);
        Array::filled(name, &rows, rows.shape(), move |x, out| scan.run(Some(x), widen.clone(), out))
            .swapped_last(axis)
    }

    /// A running sum, whose gradient is the running sum from the other end.
    #[track_caller]
    fn summed_along(&self, name: &'static str, axis: usize, scan: Scan<T>) -> Self {
        let axis = axis as isize;
        let sums = self.stop_gradient().scanned(name, axis, unchanged(), scan.clone());
        sums.with_gradient(self, move |_, _, seed| {
            seed.flip(axis).scanned(name, axis, unchanged(), scan.clone()).flip(axis)
        })
    }

    /// A scan along the first axis as a tree of elementwise steps, which have gradients whatever the operator
    /// is. A scan of the pairs gives the odd results, and each even one takes one more step.
    fn scanned_by_pairs(&self, operator: &DeviceFn<fn(T, T) -> T>) -> Self {
        let &[len @ (2..), ..] = self.shape() else { return self.clone() };
        let combine = |left: Self, right: Self| left.zip("scan", right, operator.clone(), false);
        let odd =
            combine(self.slice(Step(..len - 1, 2)), self.slice(Step(1.., 2))).scanned_by_pairs(operator);
        let even = combine(odd.slice(..(len - 1) / 2), self.slice(Step(2.., 2)));
        Self::attempt("scan", self.device(), &[&odd.node, &even.node], || {
            let places =
                [0..1, 1..len, 2..len].map(|range| Step(range, 2).locate(self.shape(), 0).map(|own| own.1));
            let op = NodeOp::Assemble(places.into_iter().collect::<Result<_, _>>()?);
            Ok(Self::lazy(
                self.device(),
                self.shape(),
                op,
                [self.slice(..1).node, odd.node.clone(), even.node.clone()],
            ))
        })
    }
}

impl<T: Numeric> Array<T> {
    /// The running sum along `axis`. Narrow types accumulate as in [`sum`](Self::sum), and an integer result
    /// that does not fit its type is a fault.
    #[track_caller]
    pub fn cumsum(&self, axis: isize) -> Array<T::Total> {
        let len = carry!(self, self.validate("cumsum", &[], || Ok(self.shape()[self.axis(axis)?])));
        if sum_may_overflow::<T>(len) {
            if_integer!(T::Wide, |W| self.totalled("cumsum", axis, renamed(Scan::<W>::sum())));
        }
        let scan =
            Scan { is_sum: true, ..Scan::new(T::UNITS.1[0], device_fn!(|a: T::Wide, b: T::Wide| a + b)) };
        self.totalled("cumsum", axis, scan)
    }

    /// The running product along `axis`, likewise.
    #[track_caller]
    pub fn cumprod(&self, axis: isize) -> Array<T::Total> {
        if_integer!(T::Wide, |W| self.totalled("cumprod", axis, renamed(Scan::<W>::product())));
        let scan = Scan::new(T::UNITS.1[1], device_fn!(|a: T::Wide, b: T::Wide| a * b));
        self.totalled("cumprod", axis, scan)
    }

    #[track_caller]
    fn totalled(&self, name: &'static str, axis: isize, scan: Scan<T::Wide>) -> Array<T::Total> {
        self.scanned(name, axis, T::widening(), scan).converted(T::totalling())
    }
}

impl<T: Number> Array<T> {
    /// The least so far along `axis`, or NaN from the first on.
    #[track_caller]
    pub fn cummin(&self, axis: isize) -> Self {
        self.scanned("cummin", axis, unchanged(), Scan::min())
    }

    /// The greatest so far along `axis`, or NaN from the first on.
    #[track_caller]
    pub fn cummax(&self, axis: isize) -> Self {
        self.scanned("cummax", axis, unchanged(), Scan::max())
    }
}
