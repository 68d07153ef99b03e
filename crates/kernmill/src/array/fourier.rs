//! Fourier transforms, convolution and correlation.

use super::{Array, Axes};
use crate::Complex;
use crate::ops::fft::{self, Direction};
use crate::ops::{Convolution, Fft, Mode, Real, Signal};

impl<T: Signal> Array<T> {
    /// The discrete Fourier transform along one axis or several, as NumPy's: `fft(-1)`, or `fft([-2, -1])` for its
    /// `fft2`. Any length will do.
    #[track_caller]
    pub fn fft(&self, axes: impl Axes) -> Array<Complex<T::Real>> {
        self.transformed("fft", axes, Direction::Forward)
    }

    /// The inverse of [`fft`](Self::fft), which divides by the lengths.
    #[track_caller]
    pub fn ifft(&self, axes: impl Axes) -> Array<Complex<T::Real>> {
        self.transformed("ifft", axes, Direction::Inverse)
    }

    #[track_caller]
    fn transformed(
        &self,
        name: &'static str,
        axes: impl Axes,
        direction: Direction,
    ) -> Array<Complex<T::Real>> {
        let (chosen, shape) = (carry!(self, self.vet(name, &[], || axes.among(self.rank()))), self.shape());
        let axes = (0..self.rank()).filter(|&axis| chosen.has(axis));
        let (axes, x) =
            (Vec::from_iter(axes.map(|axis| [shape[axis], shape[axis + 1..].iter().product()])), self.cast());
        if axes.is_empty() || self.is_empty() {
            return x;
        }
        Array::filled(name, &x, shape, move |x, out| fft::along(x, &axes, direction, out))
    }

    /// The convolution of each line along `axis` with `filter`, which has one axis, as NumPy's. It goes by
    /// whichever [`Method`](crate::ops::Method) suits the sizes.
    #[track_caller]
    pub fn convolve(&self, filter: &Self, axis: isize, mode: Mode) -> Self {
        self.filtered("convolve", filter, [axis], mode, false)
    }

    /// As [`convolve`](Self::convolve), with the filter conjugated and not reversed.
    #[track_caller]
    pub fn correlate(&self, filter: &Self, axis: isize, mode: Mode) -> Self {
        self.filtered("correlate", filter, [axis], mode, true)
    }

    /// As [`convolve`](Self::convolve), along two axes with a filter of two.
    #[track_caller]
    pub fn convolve2(&self, filter: &Self, axes: [isize; 2], mode: Mode) -> Self {
        self.filtered("convolve2", filter, axes, mode, false)
    }

    /// As [`correlate`](Self::correlate), along two axes with a filter of two.
    #[track_caller]
    pub fn correlate2(&self, filter: &Self, axes: [isize; 2], mode: Mode) -> Self {
        self.filtered("correlate2", filter, axes, mode, true)
    }

    #[track_caller]
    fn filtered<const N: usize>(
        &self,
        name: &'static str,
        filter: &Self,
        axes: [isize; N],
        mode: Mode,
        correlates: bool,
    ) -> Self {
        let found = self.vet(name, &[&filter.node], || {
            let taps: [usize; N] = filter
                .shape()
                .try_into()
                .map_err(|_| format!("the filter must have {}", ["one axis", "two axes"][N - 1]))?;
            Ok((taps, self.with_last_axes(axes)?))
        });
        let (taps, (x, back)) = carry!(self, found);
        let (batch, signal) = x.shape().split_at(x.rank() - N);
        let job = Convolution::new(std::array::from_fn(|axis| signal[axis]), taps, mode);
        let (job, shape) =
            (if correlates { job.correlating() } else { job }, [batch, &job.shape()[..]].concat());
        Self::filled(name, (&x, filter), &shape, move |(x, filter), out| job.run(x, filter, out))
            .restored(&back)
    }
}

impl<T: Real> Array<T> {
    /// As [`fft`](Array::fft) along an axis of length `n`, with only the first `n / 2 + 1` frequencies. The rest
    /// mirror those.
    #[track_caller]
    pub fn rfft(&self, axis: isize) -> Array<Complex<T>> {
        self.half_spectrum("rfft", [axis])
    }

    /// The same along two axes, of which the second is halved.
    #[track_caller]
    pub fn rfft2(&self, axes: [isize; 2]) -> Array<Complex<T>> {
        self.half_spectrum("rfft2", axes)
    }

    #[track_caller]
    fn half_spectrum<const N: usize>(&self, name: &'static str, axes: [isize; N]) -> Array<Complex<T>> {
        let (x, back) = carry!(self, self.vet(name, &[], || self.with_last_axes(axes)));
        let (fft, mut shape) = (Fft::new(&x.shape()[x.rank() - N..]), x.shape().to_vec());
        shape[x.rank() - 1] = shape[x.rank() - 1] / 2 + 1;
        let halves =
            Array::filled(
                name,
                &x,
                &shape,
                move |x, out| if x.is_empty() { out.clear() } else { fft.of_real(x, out) },
            );
        halves.restored(&back)
    }
}

impl<T: Real> Array<Complex<T>> {
    /// The inverse of [`rfft`](Array::rfft), with `len` elements along `axis`, where this has `len / 2 + 1`.
    #[track_caller]
    pub fn irfft(&self, len: usize, axis: isize) -> Array<T> {
        self.real_signal("irfft", len, [axis])
    }

    /// The inverse of [`rfft2`](Array::rfft2), with `len` elements along the second of the axes.
    #[track_caller]
    pub fn irfft2(&self, len: usize, axes: [isize; 2]) -> Array<T> {
        self.real_signal("irfft2", len, axes)
    }

    #[track_caller]
    fn real_signal<const N: usize>(&self, name: &'static str, len: usize, axes: [isize; N]) -> Array<T> {
        let found = self.vet(name, &[], || match self.with_last_axes(axes)? {
            (x, back) if x.shape()[x.rank() - 1] == len / 2 + 1 => Ok((x, back)),
            _ => Err(format!(
                "for a length of {len}, axis {} must have {} frequencies",
                axes[N - 1],
                len / 2 + 1
            )),
        });
        let (x, back) = carry!(self, found);
        let shape = [&x.shape()[..x.rank() - 1], &[len]].concat();
        let fft = Fft::new(&shape[x.rank() - N..]);
        Array::filled(
            name,
            &x,
            &shape,
            move |x, out| if out.is_empty() { Ok(()) } else { fft.to_real(x, out) },
        )
        .restored(&back)
    }
}
