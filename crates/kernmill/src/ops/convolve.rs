//! Convolution and correlation.

use super::fft::{Direction, Fft, Signal, quick_len};
use super::rules::{attempt, rows};
use crate::{Complex, Element, Error, Float, Result, Slice, kernel, thread};

/// Transforms take about as long as so many multiply-adds for each padded element, and so many in all to launch.
const TRANSFORM_COST: [f64; 2] = [100.0, 2e7];
/// A longer chain of sums would be less accurate than the transforms.
const MOST_TAPS: usize = 4096;

/// How much of a convolution is kept along an axis on which the two sides have `m` and `n` elements, as in NumPy.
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
    /// By Fourier transforms. The error is then relative to the greatest results, and a NaN or an infinity spreads
    /// to the whole of its signal.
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
        let area = |[rows, columns]: Plane| rows.saturating_mul(columns);
        let (device, [signal, taps, result]) =
            (x.device(), [self.signal, self.filter, self.shape()].map(plane));
        let batch = rows(x.checked_len()?, area(signal)).map_err(|_| {
            Error::invalid(format!("{} elements are not a batch of {:?}", x.len(), self.signal))
        })?;
        filter.admit("filter", device, area(taps))?;
        out.admit("out", device, batch.saturating_mul(area(result)))?;
        if out.is_empty() {
            return Ok(());
        }
        let start = self.start();
        let start = [if N == 2 { start[0] } else { 0 }, start[N - 1]];
        let mut reversed = device.allocate(if self.correlates { filter.len() } else { 0 })?;
        correlate_reverse(filter, T::conjugate(), &mut reversed).launch_each()?;
        let (filter, zero) = (if self.correlates { &*reversed } else { filter }, T::UNITS.0[0]);

        let padded =
            [0, 1].map(|axis| if axis + N < 2 { 1 } else { quick_len(signal[axis] + taps[axis] - 1) });
        let terms = area([0, 1].map(|axis| signal[axis].min(taps[axis])));
        let by_transforms = TRANSFORM_COST[0] * batch as f64 * area(padded) as f64 + TRANSFORM_COST[1];
        let is_short = terms <= MOST_TAPS && out.len() as f64 * terms as f64 <= by_transforms;
        if self.method.map_or(is_short, |method| method == Method::Direct) {
            return convolve_directly(x, filter, [signal, taps, result, start], T::multiply_add(), zero, out)
                .launch_each();
        }
        let (fft, is_real) = (Fft::new(&padded[2 - N..]), size_of::<T>() == size_of::<T::Real>());
        let spectrum = |x: &Slice<T>, shape: Plane, batch: usize| -> Result<_> {
            let mut whole = device.allocate::<T>(batch.saturating_mul(area(padded)))?;
            let mut spectrum = device.allocate::<Complex<T::Real>>(if is_real {
                batch * padded[0] * (padded[1] / 2 + 1)
            } else {
                whole.len()
            })?;
            convolve_window(x, [shape, padded, [0; 2]], zero, &mut whole).launch_each()?;
            match is_real {
                true => fft.of_real(&whole.reinterpret(), &mut spectrum),
                false => fft.complex(&whole.reinterpret(), &mut spectrum, Direction::Forward),
            }?;
            Ok((whole, spectrum))
        };
        let ((_, response), (mut whole, mut spectra)) =
            (spectrum(filter, taps, 1)?, spectrum(x, signal, batch)?);
        convolve_spectra(&response, &mut spectra).launch_each()?;
        match is_real {
            true => fft.to_real(&spectra, &mut whole.reinterpret_mut()),
            false => fft.complex(&spectra, &mut whole.reinterpret_mut(), Direction::Inverse),
        }?;
        convolve_window(&whole, [padded, result, start], zero, out).launch_each()
    }
}

#[kernel]
fn correlate_reverse<T: Element>(filter: &[T], conjugate: impl Fn(T) -> T, out: &mut [T]) {
    out[thread::index()] = conjugate(filter[filter.len() - 1 - thread::index()]);
}

/// The result is the part of the full convolution from `start` on.
#[kernel]
fn convolve_directly<T: Element>(
    x: &[T],
    filter: &[T],
    [signal, taps, result, start]: [Plane; 4],
    multiply_add: impl Fn(T, T, T) -> T,
    zero: T,
    out: &mut [T],
) {
    let (i, mut sum) = (thread::index(), zero);
    let (batch, at) =
        (i / result[1] / result[0], [i / result[1] % result[0] + start[0], i % result[1] + start[1]]);
    let overlap = |axis: usize| (at[axis] + 1).saturating_sub(signal[axis])..taps[axis].min(at[axis] + 1);
    for row in overlap(0) {
        let (line, weights) = ((batch * signal[0] + at[0] - row) * signal[1] + at[1], row * taps[1]);
        for column in overlap(1) {
            // SAFETY: the overlap is within both, whose lengths the host has checked.
            sum = unsafe {
                multiply_add(*x.get_unchecked(line - column), *filter.get_unchecked(weights + column), sum)
            };
        }
    }
    out[i] = sum;
}

/// The part of each plane of `x` from `start` on, with zeros beyond it.
#[kernel]
fn convolve_window<T: Element>(x: &[T], [from, to, start]: [Plane; 3], zero: T, out: &mut [T]) {
    let i = thread::index();
    let (batch, row, column) = (i / to[1] / to[0], i / to[1] % to[0] + start[0], i % to[1] + start[1]);
    out[i] =
        if row < from[0] && column < from[1] { x[(batch * from[0] + row) * from[1] + column] } else { zero };
}

#[kernel]
fn convolve_spectra<T: Float>(response: &[Complex<T>], spectra: &mut [Complex<T>]) {
    let i = thread::index();
    spectra[i] = super::fft::times(spectra[i], response[i % response.len()]);
}
