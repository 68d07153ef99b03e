//! Bluestein's algorithm, which turns a transform of any length into a convolution with a chirp.

use super::axis::{self, Direction, Factors};
use super::roots::{root, scaled, times};
use super::{Real, quick_len};
use crate::runtime::memory;
use crate::{Complex, Float, Result, Slice, kernel, thread};

/// Multiplies along an axis whose points are `stride` apart, of which `x` has `from` and `out` has `to`. Beyond the
/// weights it gives zeros.
#[kernel]
fn fft_weigh<T: Float>(
    x: &[Complex<T>],
    weights: &[Complex<T>],
    [from, to, stride]: [usize; 3],
    [sign, re, im]: Factors<T>,
    out: &mut [Complex<T>],
) {
    let i = thread::index();
    let (line, point) = (i / stride / to, i / stride % to);
    out[i] = match weights.get(point) {
        Some(&weight) => scaled(
            times(scaled(x[(line * from + point) * stride + i % stride], T::ONE, sign), weight),
            re,
            im,
        ),
        None => Complex { re: T::ZERO, im: T::ZERO },
    };
}

pub fn transform<T: Real>(
    x: &Slice<Complex<T>>,
    [len, stride]: [usize; 2],
    direction: Direction,
    out: &mut Slice<Complex<T>>,
) -> Result<()> {
    let (device, long) = (x.device(), quick_len(2 * len - 1));
    let total = (x.len() / len).saturating_mul(long);
    let (mut padded, mut spectra) = (device.allocate(total)?, device.allocate(total)?);
    let chirp = |k: usize| root::<T>((k as u64).pow(2), 2 * len as u64);
    let weights =
        device.table("fft chirp", &[len], || device.upload(&memory::collected((0..len).map(chirp))?))?;
    let filter = device.table("fft filter", &[len], || {
        let tap = |k: usize| Some(k.min(long - k)).filter(|&k| k < len).map(chirp);
        let taps =
            (0..long).map(|k| tap(k).map_or(Complex::new(T::ZERO, T::ZERO), |z| Complex::new(z.re, -z.im)));
        let mut filter = device.allocate(long)?;
        axis::transform(
            &device.upload(&memory::collected(taps)?)?,
            [long, 1],
            Direction::Forward,
            &mut filter,
        )
        .map(|()| filter)
    })?;
    fft_weigh(x, &weights, [len, long, stride], direction.factors(len, true, false), &mut padded)
        .launch_each()?;
    axis::transform(&padded, [long, stride], Direction::Forward, &mut spectra)?;
    fft_weigh(&spectra, &filter, [long, long, stride], [T::ONE; 3], &mut padded).launch_each()?;
    axis::transform(&padded, [long, stride], Direction::Inverse, &mut spectra)?;
    fft_weigh(&spectra, &weights, [long, len, stride], direction.factors(len, false, true), out).launch_each()
}
