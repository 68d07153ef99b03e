//! Convolution by Fourier transforms, with the results that adding products would give.
//!
//! A transform mixes every element of a signal into every result. So one NaN would spoil them all, and each
//! would err in proportion to the greatest. Four steps prevent that, and none waits for the device:
//!
//! 1. The transforms take zeros in place of NaNs and infinities.
//! 2. The magnitudes are convolved too, which tells how large each result's own terms are.
//! 3. A result whose terms are too small beside the signal's greatest is discarded.
//! 4. The discarded results, and those that a NaN or an infinity reaches, are computed from their terms.

use super::{ConvolutionShape, Plane, ShapeArgument, area};
use crate::ops::Scan;
use crate::ops::fft::{Fft, FftDirection, Signal, times};
use crate::ops::numbers::maximum;
use crate::ops::scan::unchanged;
use crate::{
    Buffer, Complex, DeviceFn, Element, Float, Number, Result, Slice, device, device_fn, kernel, thread,
};

/// A long sum is added in runs of so many terms, which keeps it accurate.
const RUN: usize = 256;

pub(super) struct Transforms {
    pub shape: ConvolutionShape,
    /// A shape with room for the full convolution.
    pub padded: Plane,
    pub fft: Fft,
    pub batch: usize,
}

impl Transforms {
    pub fn run<T: Signal>(&self, x: &Slice<T>, filter: &Slice<T>, out: &mut Slice<T>) -> Result<()> {
        self.estimate(x, filter, out)?;
        let x_counts = running_counts(x)?;
        let filter_counts = running_counts(filter)?;
        convolve_repair(
            x,
            filter,
            &x_counts,
            &filter_counts,
            self.shape.argument(),
            T::conversion(),
            T::multiply_add(),
            T::UNITS.0,
            out,
        )
        .launch_each()
    }

    /// The first three steps. A discarded result is NaN.
    fn estimate<T: Signal>(&self, x: &Slice<T>, filter: &Slice<T>, out: &mut Slice<T>) -> Result<()> {
        let values = self.convolved(x, filter, device_fn!(|x: T, _: T::Real| x))?;
        let masses = self.convolved(x, filter, device_fn!(|_: T, size: T::Real| size))?;
        let mut peaks = x.device().allocate(masses.len())?;
        Scan::max().row_len(area(self.padded)).run(Some(&*masses), unchanged(), &mut peaks)?;
        // What is kept has lost at most this many bits more than a sum of its terms would.
        let lost_bits = if size_of::<T::Real>() == 8 { 20 } else { 10 };
        let least_share: T::Real = 0.5f64.powi(lost_bits).cast();
        convolve_keep(
            &values,
            &masses,
            &peaks,
            self.shape.argument(),
            self.padded,
            least_share,
            T::NOT_A_NUMBER,
            out,
        )
        .launch_each()
    }

    /// The full convolution, in the padded shape, of what `term` makes of each finite element and its
    /// magnitude.
    fn convolved<T: Signal, U: Signal<Real = T::Real>>(
        &self,
        x: &Slice<T>,
        filter: &Slice<T>,
        term: DeviceFn<fn(T, T::Real) -> U>,
    ) -> Result<Buffer<U>> {
        let device = x.device();
        let is_real = size_of::<U>() == size_of::<U::Real>();
        let [rows, columns] = self.padded;
        let frequencies = rows * if is_real { columns / 2 + 1 } else { columns };
        let spectrum = |x: &Slice<T>, shape: Plane, batch: usize| -> Result<_> {
            let mut whole = device.allocate::<U>(batch.saturating_mul(area(self.padded)))?;
            let mut spectrum = device.allocate::<Complex<U::Real>>(batch * frequencies)?;
            convolve_pad(x, [shape, self.padded], T::conversion(), term.clone(), U::UNITS.0[0], &mut whole)
                .launch_each()?;
            match is_real {
                true => self.fft.of_real(&whole.reinterpret(), &mut spectrum),
                false => self.fft.complex(&whole.reinterpret(), &mut spectrum, FftDirection::Forward),
            }?;
            Ok((whole, spectrum))
        };
        let (_, response) = spectrum(filter, self.shape.filter, 1)?;
        let (mut whole, mut spectra) = spectrum(x, self.shape.signal, self.batch)?;
        convolve_spectra(&response, &mut spectra).launch_each()?;
        match is_real {
            true => self.fft.to_real(&spectra, &mut whole.reinterpret_mut()),
            false => self.fft.complex(&spectra, &mut whole.reinterpret_mut(), FftDirection::Inverse),
        }?;
        Ok(whole)
    }
}

/// The greater of the two parts' magnitudes, or NaN if either part is.
#[device]
fn magnitude<R: Float>(z: Complex<R>) -> R {
    maximum(z.re.abs(), z.im.abs())
}

/// Pads each plane of `x` with zeros, and puts zeros in place of what is not finite too.
#[kernel]
fn convolve_pad<T: Element, R: Float, U: Element>(
    x: &[T],
    [[rows, columns], [padded_rows, padded_columns]]: [Plane; 2],
    to_complex: impl Fn(T) -> Complex<R>,
    term: impl Fn(T, R) -> U,
    zero: U,
    out: &mut [U],
) {
    let i = thread::index();
    let batch = i / padded_columns / padded_rows;
    let row = i / padded_columns % padded_rows;
    let column = i % padded_columns;
    let mut result = zero;
    if row < rows && column < columns {
        let element = x[(batch * rows + row) * columns + column];
        let size = magnitude(to_complex(element));
        if size.is_finite() {
            result = term(element, size);
        }
    }
    out[i] = result;
}

#[kernel]
fn convolve_spectra<T: Float>(response: &[Complex<T>], spectra: &mut [Complex<T>]) {
    let i = thread::index();
    spectra[i] = times(spectra[i], response[i % response.len()]);
}

/// A result's mass is the sum of its terms' magnitudes, and `peaks` is the running maximum of each signal's
/// masses.
#[kernel]
fn convolve_keep<T: Element, R: Float>(
    values: &[T],
    masses: &[R],
    peaks: &[R],
    shape: ShapeArgument,
    padded: Plane,
    least_share: R,
    discarded: T,
    out: &mut [T],
) {
    let shape = ConvolutionShape::new(shape);
    let point = shape.point(thread::index());
    let len = padded[0] * padded[1];
    let at = point.batch * len + point.at[0] * padded[1] + point.at[1];
    let peak = peaks[point.batch * len + len - 1];
    let is_accurate = peak.is_finite() && masses[at] > peak * least_share;
    out[thread::index()] = if is_accurate { values[at] } else { discarded };
}

/// Running counts of two kinds of element. They may wrap, since only their differences are used.
#[derive(Clone, Copy, Element)]
#[repr(C)]
struct Counts {
    nonzero: u32,
    non_finite: u32,
}

#[device]
fn counts_of<R: Float>(z: Complex<R>) -> Counts {
    let size = magnitude(z);
    Counts { nonzero: u32::from(size != R::ZERO), non_finite: u32::from(!size.is_finite()) }
}

fn running_counts<T: Signal>(x: &Slice<T>) -> Result<Buffer<Counts>> {
    let add = device_fn!(|a: Counts, b: Counts| Counts {
        nonzero: a.nonzero.wrapping_add(b.nonzero),
        non_finite: a.non_finite.wrapping_add(b.non_finite),
    });
    let mut counts = x.device().allocate(x.len())?;
    convolve_classify(x, T::conversion(), &mut counts).launch_each()?;
    Scan::new(Counts { nonzero: 0, non_finite: 0 }, add).run::<Counts>(None, unchanged(), &mut counts)?;
    Ok(counts)
}

#[kernel]
fn convolve_classify<T: Element, R: Float>(
    x: &[T],
    to_complex: impl Fn(T) -> Complex<R>,
    counts: &mut [Counts],
) {
    counts[thread::index()] = counts_of(to_complex(x[thread::index()]));
}

/// The counts of the elements in `start..end`, which is not empty.
#[device]
fn within(counts: &[Counts], start: usize, end: usize) -> Counts {
    let before = if start == 0 { Counts { nonzero: 0, non_finite: 0 } } else { counts[start - 1] };
    let last = counts[end - 1];
    Counts {
        nonzero: last.nonzero.wrapping_sub(before.nonzero),
        non_finite: last.non_finite.wrapping_sub(before.non_finite),
    }
}

/// How far from `start` the non-finite element of this `number` is, among those in `start..end`.
#[device]
fn non_finite_offset(counts: &[Counts], start: usize, end: usize, number: u32) -> usize {
    let before = if start == 0 { 0 } else { counts[start - 1].non_finite };
    counts[start..end].partition_point(|own| own.non_finite.wrapping_sub(before) <= number)
}

/// The fourth step: computes from their terms the results that were discarded, or that something non-finite
/// reaches.
#[kernel]
fn convolve_repair<T: Element, R: Float>(
    x: &[T],
    filter: &[T],
    x_counts: &[Counts],
    filter_counts: &[Counts],
    shape: ShapeArgument,
    to_complex: impl Fn(T) -> Complex<R>,
    multiply_add: impl Fn(T, T, T) -> T,
    [zero, one]: [T; 2],
    out: &mut [T],
) {
    let i = thread::index();
    let shape = ConvolutionShape::new(shape);
    let point = shape.point(i);
    let is_kept = magnitude(to_complex(out[i])).is_finite();
    let is_all_finite = within(x_counts, 0, x.len()).non_finite == 0
        && within(filter_counts, 0, filter.len()).non_finite == 0;
    if is_kept && is_all_finite {
        return;
    }

    // Beside a term that is not finite, the finite ones do not matter. After a NaN, none does.
    let mut sum = zero;
    for row in shape.overlap(point, 0) {
        let terms = shape.terms(point, row);
        let x_end = terms.x_start + terms.len;
        let filter_end = terms.filter_start + terms.len;
        let in_x = within(x_counts, terms.x_start, x_end).non_finite;
        let in_filter = within(filter_counts, terms.filter_start, filter_end).non_finite;
        let mut number = 0;
        while number < in_x + in_filter && !magnitude(to_complex(sum)).is_nan() {
            let k = if number < in_x {
                terms.len - 1 - non_finite_offset(x_counts, terms.x_start, x_end, number)
            } else {
                non_finite_offset(filter_counts, terms.filter_start, filter_end, number - in_x)
            };
            sum = multiply_add(x[x_end - 1 - k], filter[terms.filter_start + k], sum);
            number += 1;
        }
    }
    if !magnitude(to_complex(sum)).is_finite() {
        out[i] = sum;
    } else if !is_kept {
        for row in shape.overlap(point, 0) {
            let terms = shape.terms(point, row);
            let x_end = terms.x_start + terms.len;
            // Silence is common, and costs nothing.
            let len = if within(x_counts, terms.x_start, x_end).nonzero == 0 { 0 } else { terms.len };
            for first in (0..len).step_by(RUN) {
                let mut run = zero;
                for k in first..len.min(first + RUN) {
                    run = multiply_add(x[x_end - 1 - k], filter[terms.filter_start + k], run);
                }
                sum = multiply_add(run, one, sum);
            }
        }
        out[i] = sum;
    }
}
