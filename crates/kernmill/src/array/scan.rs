//! Running totals along an axis.

use super::Array;
use crate::ops::Scan;
use crate::ops::scan::unchanged;
use crate::{DeviceFn, Element, Number, Numeric, device_fn};

/// Along an axis that is not the last, a thread takes each line if there are so many, or they are so short.
const MANY_LINES: usize = 1 << 14;
const SHORT_LINE: usize = 64;

impl<T: Element> Array<T> {
    /// `scan` along `axis`, in place of any rows that it has.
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
        let axis = carry!(self, self.vet(name, &[], || self.axis(axis)));
        let (len, inner) = (self.shape()[axis], self.shape()[axis + 1..].iter().product::<usize>());
        if inner > 1 && len > 0 && (len <= SHORT_LINE || self.len() / len >= MANY_LINES) {
            let shape = [self.len() / len / inner, len, inner];
            return Array::filled(name, self, self.shape(), move |x, out| {
                scan.run_down(x, widen.clone(), shape, out)
            });
        }
        let (rows, scan) = (self.swapped_last(axis), scan.rows(len));
        Array::filled(name, &rows, rows.shape(), move |x, out| scan.run((Some(x), widen.clone()), out))
            .swapped_last(axis)
    }
}

impl<T: Numeric> Array<T> {
    /// The running sum along `axis`. Narrow types accumulate as in [`sum`](Self::sum).
    #[track_caller]
    pub fn cumsum(&self, axis: isize) -> Array<T::Total> {
        let scan = Scan::new(T::UNITS.1[0], device_fn!(|a: T::Wide, b: T::Wide| a + b));
        self.scanned("cumsum", axis, T::widening(), scan).converted(T::totalling())
    }

    /// The running product along `axis`, likewise.
    #[track_caller]
    pub fn cumprod(&self, axis: isize) -> Array<T::Total> {
        let scan = Scan::new(T::UNITS.1[1], device_fn!(|a: T::Wide, b: T::Wide| a * b));
        self.scanned("cumprod", axis, T::widening(), scan).converted(T::totalling())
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
