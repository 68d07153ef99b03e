//! Fourier transforms.
//!
//! `axis` transforms along one axis of complex numbers, in the passes of `plan`, each of which is one launch of
//! `pass`. A length with a large prime factor goes by way of `chirp`, and `real` halves the work for real numbers.

mod axis;
mod chirp;
mod pass;
mod plan;
mod real;
mod roots;
mod signal;

pub use axis::Direction;
pub use plan::quick_len;
pub use roots::times;
pub use signal::{Real, Signal};
use smallvec::SmallVec;

use super::rules::{attempt, rows};
use crate::{Complex, Element, Error, Result, Slice};

/// The discrete Fourier transform of some shape, along all of its axes, for each of a batch that lies in a slice.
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
        attempt("fft", || self.complex(x, out, Direction::Forward))
    }

    /// The inverse of [`forward`](Self::forward).
    #[track_caller]
    pub fn inverse<T: Real>(&self, x: &Slice<Complex<T>>, out: &mut Slice<Complex<T>>) -> Result<()> {
        attempt("ifft", || self.complex(x, out, Direction::Inverse))
    }

    /// Of real numbers. Along a last axis of `n`, `out` has only the first `n / 2 + 1` frequencies.
    #[track_caller]
    pub fn forward_real<T: Real>(&self, x: &Slice<T>, out: &mut Slice<Complex<T>>) -> Result<()> {
        attempt("rfft", || self.of_real(x, out))
    }

    /// The inverse of [`forward_real`](Self::forward_real). It ignores the imaginary parts that no real signal has.
    #[track_caller]
    pub fn inverse_real<T: Real>(&self, x: &Slice<Complex<T>>, out: &mut Slice<T>) -> Result<()> {
        attempt("irfft", || self.to_real(x, out))
    }

    /// The last axis's length, and how many such rows there are in `x`.
    fn rows<X: Element>(&self, x: &Slice<X>) -> Result<(usize, usize)> {
        let &len = self.shape.last().ok_or_else(|| Error::invalid("the shape must have an axis"))?;
        let each = self.shape.iter().fold(1usize, |each, &len| each.saturating_mul(len));
        rows(x.checked_len()?, each)
            .map(|_| (len, x.len() / len.max(1)))
            .map_err(|_| Error::invalid(format!("{} elements are not a batch of {:?}", x.len(), self.shape)))
    }

    /// Each but the last, with the stride that it has if the last is `width` long.
    fn outer_axes(&self, width: usize) -> Vec<[usize; 2]> {
        let outer = &self.shape[..self.shape.len() - 1];
        Vec::from_iter((0..outer.len()).map(|k| [outer[k], outer[k + 1..].iter().product::<usize>() * width]))
    }

    pub(crate) fn complex<T: Real>(
        &self,
        x: &Slice<Complex<T>>,
        out: &mut Slice<Complex<T>>,
        direction: Direction,
    ) -> Result<()> {
        let (len, _) = self.rows(x)?;
        out.admit("out", x.device(), x.len())?;
        if x.is_empty() {
            Ok(())
        } else {
            along(x, &[self.outer_axes(len), vec![[len, 1]]].concat(), direction, out)
        }
    }

    pub(crate) fn of_real<T: Real>(&self, x: &Slice<T>, out: &mut Slice<Complex<T>>) -> Result<()> {
        let (len, rows) = self.rows(x)?;
        out.admit("out", x.device(), rows * (len / 2 + 1))?;
        if x.is_empty() {
            return Ok(());
        } else if self.shape.len() == 1 {
            return real::forward(x, len, out);
        }
        let mut halves = x.device().allocate(out.len())?;
        real::forward(x, len, &mut halves)?;
        along(&halves, &self.outer_axes(len / 2 + 1), Direction::Forward, out)
    }

    pub(crate) fn to_real<T: Real>(&self, x: &Slice<Complex<T>>, out: &mut Slice<T>) -> Result<()> {
        let (len, rows) = self.rows(out)?;
        x.admit("x", out.device(), rows * (len / 2 + 1))?;
        if x.is_empty() {
            return Ok(());
        } else if self.shape.len() == 1 {
            return real::inverse(x, len, out);
        }
        let mut halves = x.device().allocate(x.len())?;
        along(x, &self.outer_axes(len / 2 + 1), Direction::Inverse, &mut halves)?;
        real::inverse(&halves, len, out)
    }
}

/// Along each of `axes`, which have a length and a stride. There is at least one, and `x` is not empty.
pub fn along<T: Real>(
    x: &Slice<Complex<T>>,
    axes: &[[usize; 2]],
    direction: Direction,
    out: &mut Slice<Complex<T>>,
) -> Result<()> {
    axis::in_turns(x, out, axes.len(), |k, from, to| axis::transform(from, axes[k], direction, to))
}
