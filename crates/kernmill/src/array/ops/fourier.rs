//! Fourier transforms, convolution and correlation.

use std::sync::Arc;

use super::reduce::Axes;
use crate::array::build::reduce::AxisSet;
use crate::array::graph::node::Node;
use crate::ops::fft::{self, FftAxis, FftDirection};
use crate::ops::{Convolution, Fft, Mode, Real, Signal};
use crate::{Array, Complex, Number, device_fn};

impl<T: Signal> Array<T> {
    /// The discrete Fourier transform along one axis or several, as NumPy's: `fft(-1)`, or `fft([-2, -1])`
    /// for its `fft2`. Any length will do.
    #[track_caller]
    pub fn fft(&self, axes: impl Axes) -> Array<Complex<T::Real>> {
        self.transformed("fft", axes, FftDirection::Forward)
    }

    /// The inverse of [`fft`](Self::fft), which divides by the lengths.
    #[track_caller]
    pub fn ifft(&self, axes: impl Axes) -> Array<Complex<T::Real>> {
        self.transformed("ifft", axes, FftDirection::Inverse)
    }

    #[track_caller]
    fn transformed(
        &self,
        name: &'static str,
        axes: impl Axes,
        direction: FftDirection,
    ) -> Array<Complex<T::Real>> {
        let chosen = carry!(self, self.validate(name, &[], || axes.unkept_among(self.rank())));
        self.cast().along(name, chosen, direction)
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
        let found = self.validate(name, &[&filter.node], || {
            let taps: [usize; N] = filter
                .shape()
                .try_into()
                .map_err(|_| format!("the filter must have {}", ["one axis", "two axes"][N - 1]))?;
            Ok((taps, self.with_last_axes(axes)?))
        });
        let (taps, (x, back)) = carry!(self, found);
        let (batch, signal) = x.shape().split_at(x.rank() - N);
        let convolution = Convolution::new(std::array::from_fn(|axis| signal[axis]), taps, mode);
        let convolution = if correlates { convolution.correlating() } else { convolution };
        let shape = [batch, &convolution.shape()[..]].concat();
        let result =
            Self::filled(name, (&x, filter), &shape, move |(x, filter), out| convolution.run(x, filter, out));
        let x = x.clone();
        let filter = filter.clone();
        let inputs = [&x.node.clone(), &filter.node.clone()];
        result
            .with_gradients(inputs, move |_, seed| {
                seed.filter_gradients(&x, &filter, convolution.start(), correlates)
            })
            .restored(&back)
    }

    /// The gradients of `x` and `filter`. This array is the gradient of the part of their full convolution
    /// that begins at `start`.
    fn filter_gradients<const N: usize>(
        &self,
        x: &Self,
        filter: &Self,
        start: [usize; N],
        correlates: bool,
    ) -> [Arc<Node>; 2] {
        let first = x.rank() - N;
        let taps = filter.shape();
        let zero = T::UNITS.0[0];
        let signal = &x.shape()[first..];
        let axes = std::array::from_fn::<_, N, _>(|k| k as isize - N as isize);
        let full: [usize; N] = std::array::from_fn(|k| signal[k] + taps[k] - 1);
        // With the batch as one axis, so that there is room to pad.
        let padded = |own: &Self, widths: &dyn Fn(usize, usize) -> (usize, usize)| {
            let lens = &own.shape()[first..];
            let widths = [(0, 0)].into_iter().chain((0..N).map(|k| widths(k, lens[k])));
            own.reshape([&[x.shape()[..first].iter().product()], lens].concat())
                .pad(Vec::from_iter(widths), zero)
        };
        let as_convolved =
            |own: &Self| if correlates { own.flip(..).map(T::conjugate()) } else { own.clone() };
        let whole = padded(self, &|k, len| (start[k], full[k] - start[k] - len));
        let of_x =
            whole.filtered("correlate", &as_convolved(filter), axes, Mode::Valid, true).reshape(x.shape());
        // The signals lie end to end, far enough apart that one correlation adds up all of theirs.
        let joined = |own: Self| own.reshape([&[own.shape()[0] * full[0]], &own.shape()[2..]].concat());
        let signals = joined(padded(x, &|k, len| (0, if k == 0 { full[0] - len } else { 0 })));
        let signals = signals.slice(..signals.shape()[0] + 1 - taps[0]);
        [
            of_x.node,
            as_convolved(&joined(whole).filtered("correlate", &signals, axes, Mode::Valid, true)).node,
        ]
    }
}

impl<T: Real> Array<T> {
    /// As [`fft`](Array::fft) along an axis of length `n`, with only the first `n / 2 + 1` frequencies. The
    /// rest mirror those.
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
        let (x, back) = carry!(self, self.validate(name, &[], || self.with_last_axes(axes)));
        let fft = Fft::new(&x.shape()[x.rank() - N..]);
        let mut shape = x.shape().to_vec();
        shape[x.rank() - 1] = shape[x.rank() - 1] / 2 + 1;
        let halves = Array::filled(name, &x, &shape, move |x, out| match x.is_empty() {
            true => out.clear(),
            false => fft.of_real(x, out),
        });
        let halves = halves.with_gradient(&x, move |x, _, seed| {
            let axes = AxisSet::those(x.rank(), |axis| axis + N >= x.rank());
            let widths = x.shape().iter().zip(seed.shape()).map(|(whole, half)| (0, whole - half));
            let whole = seed.pad(Vec::from_iter(widths), Complex::new(T::ZERO, T::ZERO));
            whole.adjoint(name, axes, FftDirection::Forward).re()
        });
        halves.restored(&back)
    }
}

impl<T: Real> Array<Complex<T>> {
    #[track_caller]
    fn along(&self, name: &'static str, chosen: AxisSet, direction: FftDirection) -> Self {
        let shape = self.shape();
        let axes = (0..self.rank()).filter(|&axis| chosen.has(axis));
        let axes = Vec::from_iter(
            axes.map(|axis| FftAxis { len: shape[axis], stride: shape[axis + 1..].iter().product() }),
        );
        if axes.is_empty() || self.is_empty() {
            return self.clone();
        }
        Self::filled(name, self, shape, move |x, out| fft::along(x, &axes, direction, out))
            .with_gradient(self, move |_, _, seed| seed.adjoint(name, chosen, direction))
    }

    /// The conjugate transpose of a transform, which is its gradient.
    fn adjoint(&self, name: &'static str, chosen: AxisSet, direction: FftDirection) -> Self {
        let count = chosen.count(self.shape()) as f64;
        let (back, scale) = match direction {
            FftDirection::Forward => (FftDirection::Inverse, count),
            FftDirection::Inverse => (FftDirection::Forward, count.recip()),
        };
        self.along(name, chosen, back).scaled(&self.device().scalar(scale.cast()))
    }

    fn scaled(&self, by: &Array<T>) -> Self {
        self.zip(
            "fft",
            by,
            device_fn!(|z: Complex<T>, by: T| Complex { re: z.re * by, im: z.im * by }),
            false,
        )
    }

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
        let found = self.validate(name, &[], || match self.with_last_axes(axes)? {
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
        .with_gradient(&x, move |_, signal, seed| {
            // Each frequency stands for its mirror image too, unless it is its own.
            let count: usize = signal.shape()[signal.rank() - N..].iter().product();
            let [once, twice]: [T; 2] = [1.0, 2.0].map(|times| (times / count as f64).cast());
            let weight = device_fn!(|k: u32| if k == 0 || 2 * k as usize == len { once } else { twice });
            let spectrum =
                seed.half_spectrum(name, std::array::from_fn::<_, N, _>(|k| k as isize - N as isize));
            spectrum.scaled(&Array::places(seed.device(), &[len / 2 + 1]).map(weight))
        })
        .restored(&back)
    }
}
