//! Convolution and correlation.
//!
//! A short filter is applied directly, with a thread for each result. A long one goes through Fourier
//! `transforms`. Both see one dimension as a plane of one row, and a correlation as a convolution with the
//! reversed filter.

mod transforms;

use std::ops::Range;

use transforms::Transforms;

use super::fft::{Fft, Signal, next_fast_len};
use super::validation::rows;
use crate::support::caller::attempt;
use crate::{Element, Error, Result, Slice, device, kernel, thread};

/// Transforms take about as long as so many multiply-adds for each padded element, and so many more to
/// launch.
const TRANSFORM_COST_PER_ELEMENT: f64 = 200.0;
const TRANSFORM_LAUNCH_COST: f64 = 4e7;
/// A longer chain of sums would be less accurate than the transforms.
const MOST_TAPS: usize = 4096;

/// How much of a convolution is kept along an axis on which the two sides have `m` and `n` elements, as in
/// NumPy.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Mode {
    /// Wherever they overlap: `m + n - 1`.
    Full,
    /// The middle, as long as the longer.
    Same,
    /// Where one covers the other: `m.abs_diff(n) + 1`.
    Valid,
}

/// How a convolution is computed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Method {
    /// By adding products.
    Direct,
    /// By Fourier transforms. A result that they cannot give accurately, since a NaN or an infinity reaches
    /// it or its terms are tiny beside its signal's greatest, is still added from its products.
    Fft,
}

/// The convolution of each of a batch of signals with one filter, in one dimension or two.
///
/// ```
/// # use kernmill::prelude::*;
/// use kernmill::ops::{Convolution, Mode};
///
/// let device = Device::best()?;
/// let (x, filter) = (device.upload(&[1.0f32, 2.0, 3.0])?, device.upload(&[0.0, 1.0, 0.5])?);
/// let mut out = device.zeros(3)?;
/// Convolution::new([3], [3], Mode::Same).launch(&x, &filter, &mut out)?;
/// assert_eq!(out.read()?, [1.0, 2.5, 4.0]);
/// # Ok::<(), kernmill::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
#[must_use = "a convolution is computed only when it is launched"]
pub struct Convolution<const N: usize> {
    signal: [usize; N],
    filter: [usize; N],
    mode: Mode,
    correlates: bool,
    method: Option<Method>,
}

/// Rows and columns.
type Plane = [usize; 2];

fn area([rows, columns]: Plane) -> usize {
    rows.saturating_mul(columns)
}

/// The fields of a [`ConvolutionShape`], as a kernel takes them.
type ShapeArgument = [Plane; 4];

#[derive(Clone, Copy)]
struct ConvolutionShape {
    signal: Plane,
    filter: Plane,
    result: Plane,
    /// Where the result starts within the full convolution.
    start: Plane,
}

impl ConvolutionShape {
    fn argument(self) -> ShapeArgument {
        [self.signal, self.filter, self.result, self.start]
    }
}

/// One element of a batch's full convolutions.
#[derive(Clone, Copy)]
struct OutputPoint {
    batch: usize,
    at: Plane,
}

/// The products that one row of the filter gives to a result: `len` taps, each times an element of the
/// signal, with the first tap meeting the last element.
struct Terms {
    x_start: usize,
    filter_start: usize,
    len: usize,
}

#[device]
impl ConvolutionShape {
    fn new([signal, filter, result, start]: ShapeArgument) -> Self {
        Self { signal, filter, result, start }
    }

    /// The point of the result with this flat index.
    fn point(self, index: usize) -> OutputPoint {
        let [rows, columns] = self.result;
        let line = index / columns;
        OutputPoint { batch: line / rows, at: [line % rows + self.start[0], index % columns + self.start[1]] }
    }

    /// The taps along `axis` that meet the signal.
    fn overlap(self, point: OutputPoint, axis: usize) -> Range<usize> {
        let end = point.at[axis] + 1;
        end.saturating_sub(self.signal[axis])..self.filter[axis].min(end)
    }

    fn terms(self, point: OutputPoint, filter_row: usize) -> Terms {
        let columns = self.overlap(point, 1);
        let signal_row = point.batch * self.signal[0] + point.at[0] - filter_row;
        Terms {
            x_start: signal_row * self.signal[1] + point.at[1] + 1 - columns.end,
            filter_start: filter_row * self.filter[1] + columns.start,
            len: columns.end - columns.start,
        }
    }
}

impl<const N: usize> Convolution<N> {
    /// For a signal and a filter of these shapes, with the last axis fastest.
    pub fn new(signal: [usize; N], filter: [usize; N], mode: Mode) -> Self {
        const { assert!(N == 1 || N == 2, "a convolution has one axis or two") };
        Self { signal, filter, mode, correlates: false, method: None }
    }

    /// Makes it a correlation, in which the filter is not reversed but is conjugated.
    pub fn correlating(self) -> Self {
        Self { correlates: true, ..self }
    }

    /// Forces a method, where it would choose by size.
    pub fn method(self, method: Method) -> Self {
        Self { method: Some(method), ..self }
    }

    /// The shape of each result. It is empty along an axis where either side is.
    pub fn shape(&self) -> [usize; N] {
        std::array::from_fn(|axis| match (self.signal[axis], self.filter[axis], self.mode) {
            (0, ..) | (_, 0, _) => 0,
            (m, n, Mode::Full) => m.saturating_add(n - 1),
            (m, n, Mode::Same) => m.max(n),
            (m, n, Mode::Valid) => m.abs_diff(n) + 1,
        })
    }

    /// Where a result that is not empty begins within the full convolution.
    pub(crate) fn start(&self) -> [usize; N] {
        std::array::from_fn(|axis| match (self.signal[axis].min(self.filter[axis]), self.mode) {
            (_, Mode::Full) => 0,
            // NumPy correlates with a longer filter by swapping the sides and reversing the result.
            (shorter, Mode::Same) if self.correlates && self.filter[axis] > self.signal[axis] => shorter / 2,
            (shorter, Mode::Same) => (shorter - 1) / 2,
            (shorter, Mode::Valid) => shorter - 1,
        })
    }

    /// Enqueues it. `out` has a result for each signal in `x`.
    #[track_caller]
    pub fn launch<T: Signal>(&self, x: &Slice<T>, filter: &Slice<T>, out: &mut Slice<T>) -> Result<()> {
        attempt(if self.correlates { "correlate" } else { "convolve" }, || self.run(x, filter, out))
    }

    pub(crate) fn run<T: Signal>(&self, x: &Slice<T>, filter: &Slice<T>, out: &mut Slice<T>) -> Result<()> {
        let plane = |shape: [usize; N]| [if N == 2 { shape[0] } else { 1 }, shape[N - 1]];
        let device = x.device();
        let [signal, taps, result] = [self.signal, self.filter, self.shape()].map(plane);
        let batch = rows(x.checked_len()?, area(signal)).map_err(|_| {
            Error::invalid(format!("{} elements are not a batch of {:?}", x.len(), self.signal))
        })?;
        filter.validate("filter", device, area(taps))?;
        out.validate("out", device, batch.saturating_mul(area(result)))?;
        if out.is_empty() {
            return Ok(());
        }
        let start = self.start();
        let start = [if N == 2 { start[0] } else { 0 }, start[N - 1]];
        let shape = ConvolutionShape { signal, filter: taps, result, start };
        let mut reversed = device.allocate(if self.correlates { filter.len() } else { 0 })?;
        correlate_reverse(filter, T::conjugate(), &mut reversed).launch_each()?;
        let filter = if self.correlates { &*reversed } else { filter };

        let padded =
            [0, 1].map(|axis| if axis + N < 2 { 1 } else { next_fast_len(signal[axis] + taps[axis] - 1) });
        let terms = area([0, 1].map(|axis| signal[axis].min(taps[axis])));
        let transform_cost =
            TRANSFORM_COST_PER_ELEMENT * batch as f64 * area(padded) as f64 + TRANSFORM_LAUNCH_COST;
        let is_short = terms <= MOST_TAPS && out.len() as f64 * terms as f64 <= transform_cost;
        if self.method.map_or(is_short, |method| method == Method::Direct) {
            let zero = T::UNITS.0[0];
            return convolve_directly(x, filter, shape.argument(), T::multiply_add(), zero, out)
                .launch_each();
        }
        Transforms { shape, padded, fft: Fft::new(&padded[2 - N..]), batch }.run(x, filter, out)
    }
}

#[kernel]
fn correlate_reverse<T: Element>(filter: &[T], conjugate: impl Fn(T) -> T, out: &mut [T]) {
    out[thread::index()] = conjugate(filter[filter.len() - 1 - thread::index()]);
}

#[kernel]
fn convolve_directly<T: Element>(
    x: &[T],
    filter: &[T],
    shape: ShapeArgument,
    multiply_add: impl Fn(T, T, T) -> T,
    zero: T,
    out: &mut [T],
) {
    let shape = ConvolutionShape::new(shape);
    let point = shape.point(thread::index());
    let mut sum = zero;
    for row in shape.overlap(point, 0) {
        let Terms { x_start, filter_start, len } = shape.terms(point, row);
        for k in 0..len {
            // SAFETY: the overlap is within both, whose lengths the host has checked.
            sum = unsafe {
                multiply_add(
                    *x.get_unchecked(x_start + len - 1 - k),
                    *filter.get_unchecked(filter_start + k),
                    sum,
                )
            };
        }
    }
    out[thread::index()] = sum;
}
