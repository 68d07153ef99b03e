//! Fast Fourier transforms.
//!
//! A transform of several axes is one along each, which `axis` does. `plan` factors the length into passes,
//! and each is one launch of the Stockham kernel in `pass`, with the butterflies in `roots`. A length with a
//! large prime factor goes through `bluestein`, and `real` halves the work for real numbers.

mod axis;
mod bluestein;
mod pass;
mod plan;
mod real;
mod roots;
mod signal;

pub use axis::{FftAxis, FftDirection};
pub use plan::next_fast_len;
pub use roots::times;
pub use signal::{Real, Signal};
use smallvec::SmallVec;

use super::validation::rows;
use crate::support::caller::attempt;
use crate::{Complex, Element, Error, Result, Slice};

/// The discrete Fourier transform of some shape, along all of its axes, for each of a batch that lies in a
/// slice.
///
/// As in NumPy, the forward transform has `exp(-2πi jk/n)` and no factor, and the inverse divides by `n`. The
/// device keeps what it has worked out for a length, so this holds nothing.
///
/// ```
/// # use kernmill::prelude::*;
/// use kernmill::ops::Fft;
///
/// let device = Device::best()?;
/// let (x, mut spectrum) = (device.upload(&[1.0f32, 2.0, 1.0, 0.0])?, device.zeros(3)?);
/// Fft::new([4]).forward_real(&x, &mut spectrum)?;
/// assert_eq!(spectrum.read()?, [Complex::new(4.0, 0.0), Complex::new(0.0, -2.0), Complex::new(0.0, 0.0)]);
/// # Ok::<(), kernmill::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Fft {
    shape: SmallVec<[usize; 2]>,
}

impl Fft {
    /// `[len]`, `[rows, columns]` and so on, with the last axis fastest. Any lengths will do.
    pub fn new(shape: impl AsRef<[usize]>) -> Self {
        Self { shape: shape.as_ref().into() }
    }

    /// Enqueues it. `out` has as many elements as `x`.
    #[track_caller]
    pub fn forward<T: Real>(&self, x: &Slice<Complex<T>>, out: &mut Slice<Complex<T>>) -> Result<()> {
        attempt("fft", || self.complex(x, out, FftDirection::Forward))
    }

    /// The inverse of [`forward`](Self::forward).
    #[track_caller]
    pub fn inverse<T: Real>(&self, x: &Slice<Complex<T>>, out: &mut Slice<Complex<T>>) -> Result<()> {
        attempt("ifft", || self.complex(x, out, FftDirection::Inverse))
    }

    /// Of real numbers. Along a last axis of `n`, `out` has only the first `n / 2 + 1` frequencies.
    #[track_caller]
    pub fn forward_real<T: Real>(&self, x: &Slice<T>, out: &mut Slice<Complex<T>>) -> Result<()> {
        attempt("rfft", || self.of_real(x, out))
    }

    /// The inverse of [`forward_real`](Self::forward_real). It ignores the imaginary parts that no real
    /// signal has.
    #[track_caller]
    pub fn inverse_real<T: Real>(&self, x: &Slice<Complex<T>>, out: &mut Slice<T>) -> Result<()> {
        attempt("irfft", || self.to_real(x, out))
    }

    /// The last axis's length, and how many such rows there are in `x`, which must be a whole batch.
    fn rows<X: Element>(&self, x: &Slice<X>) -> Result<(usize, usize)> {
        let &len = self.shape.last().ok_or_else(|| Error::invalid("the shape must have an axis"))?;
        let each = self.shape.iter().fold(1usize, |each, &len| each.saturating_mul(len));
        rows(x.checked_len()?, each)
            .map(|_| (len, x.len() / len.max(1)))
            .map_err(|_| Error::invalid(format!("{} elements are not a batch of {:?}", x.len(), self.shape)))
    }

    /// Every axis but the last, in an array whose rows have `row_len` elements.
    fn outer_axes(&self, row_len: usize) -> Vec<FftAxis> {
        let lens = &self.shape[..self.shape.len() - 1];
        let axis =
            |k: usize| FftAxis { len: lens[k], stride: lens[k + 1..].iter().product::<usize>() * row_len };
        (0..lens.len()).map(axis).collect()
    }

    pub(crate) fn complex<T: Real>(
        &self,
        x: &Slice<Complex<T>>,
        out: &mut Slice<Complex<T>>,
        direction: FftDirection,
    ) -> Result<()> {
        let (len, _) = self.rows(x)?;
        out.validate("out", x.device(), x.len())?;
        if x.is_empty() {
            Ok(())
        } else {
            along(x, &[self.outer_axes(len), vec![FftAxis::contiguous(len)]].concat(), direction, out)
        }
    }

    pub(crate) fn of_real<T: Real>(&self, x: &Slice<T>, out: &mut Slice<Complex<T>>) -> Result<()> {
        let (len, rows) = self.rows(x)?;
        out.validate("out", x.device(), rows * (len / 2 + 1))?;
        if x.is_empty() {
            return Ok(());
        } else if self.shape.len() == 1 {
            return real::forward(x, len, out);
        }
        let mut halves = x.device().allocate(out.len())?;
        real::forward(x, len, &mut halves)?;
        along(&halves, &self.outer_axes(len / 2 + 1), FftDirection::Forward, out)
    }

    pub(crate) fn to_real<T: Real>(&self, x: &Slice<Complex<T>>, out: &mut Slice<T>) -> Result<()> {
        let (len, rows) = self.rows(out)?;
        x.validate("x", out.device(), rows * (len / 2 + 1))?;
        if x.is_empty() {
            return Ok(());
        } else if self.shape.len() == 1 {
            return real::inverse(x, len, out);
        }
        let mut halves = x.device().allocate(x.len())?;
        along(x, &self.outer_axes(len / 2 + 1), FftDirection::Inverse, &mut halves)?;
        real::inverse(&halves, len, out)
    }
}

/// Transforms along each of `axes`. There is at least one, and `x` is not empty.
pub fn along<T: Real>(
    x: &Slice<Complex<T>>,
    axes: &[FftAxis],
    direction: FftDirection,
    out: &mut Slice<Complex<T>>,
) -> Result<()> {
    axis::ping_pong(x, out, axes.len(), |k, from, to| axis::transform(from, axes[k], direction, to))
}
