//! Bluestein's algorithm, for lengths with a large prime factor.
//!
//! A transform of any length is a convolution with the *chirp* `exp(-πi k²/n)`, between two multiplications
//! by it. That convolution is done by transforms of a longer length, which is a fast one.

use super::axis::{self, FftAxis, FftDirection, Scaling};
use super::roots::{conjugate, root, scaled, times};
use super::{Real, next_fast_len};
use crate::support::memory;
use crate::{Complex, Float, Result, Slice, kernel, thread};

/// Multiplies each line by `weights`, and pads it with zeros or cuts it short. A line has `x_len` points in
/// `x` and `out_len` in `out`, which are `stride` apart in both.
#[kernel]
fn fft_weigh<T: Float>(
    x: &[Complex<T>],
    weights: &[Complex<T>],
    [x_len, out_len, stride]: [usize; 3],
    scaling: Scaling<T>,
    out: &mut [Complex<T>],
) {
    let i = thread::index();
    let outer = i / stride / out_len;
    let point = i / stride % out_len;
    out[i] = match weights.get(point) {
        Some(&weight) => {
            let loaded = scaled(x[(outer * x_len + point) * stride + i % stride], T::ONE, scaling.load_im);
            scaled(times(loaded, weight), scaling.store_re, scaling.store_im)
        }
        None => Complex { re: T::ZERO, im: T::ZERO },
    };
}

pub fn transform<T: Real>(
    x: &Slice<Complex<T>>,
    FftAxis { len, stride }: FftAxis,
    direction: FftDirection,
    out: &mut Slice<Complex<T>>,
) -> Result<()> {
    let device = x.device();
    let padded_len = next_fast_len(2 * len - 1);
    let padded_axis = FftAxis { len: padded_len, stride };
    let total = (x.len() / len).saturating_mul(padded_len);
    let mut first = device.allocate(total)?;
    let mut second = device.allocate(total)?;

    let chirp_at = |k: usize| root::<T>((k as u64).pow(2), 2 * len as u64);
    let chirp =
        device.table("fft chirp", &[len], || device.upload(&memory::collected((0..len).map(chirp_at))?))?;
    // The filter is the conjugate chirp, wrapped around so that it is symmetric about zero.
    let filter_spectrum = device.table("fft filter", &[len], || {
        let tap = |k: usize| match k.min(padded_len - k) {
            distance if distance < len => conjugate(chirp_at(distance)),
            _ => Complex::new(T::ZERO, T::ZERO),
        };
        let mut spectrum = device.allocate(padded_len)?;
        let taps = device.upload(&memory::collected((0..padded_len).map(tap))?)?;
        axis::transform(&taps, FftAxis::contiguous(padded_len), FftDirection::Forward, &mut spectrum)?;
        Ok(spectrum)
    })?;

    let scaling = |is_first, is_last| direction.scaling(len, is_first, is_last);
    fft_weigh(x, &chirp, [len, padded_len, stride], scaling(true, false), &mut first).launch_each()?;
    axis::transform(&first, padded_axis, FftDirection::Forward, &mut second)?;
    fft_weigh(&second, &filter_spectrum, [padded_len, padded_len, stride], scaling(false, false), &mut first)
        .launch_each()?;
    axis::transform(&first, padded_axis, FftDirection::Inverse, &mut second)?;
    fft_weigh(&second, &chirp, [padded_len, len, stride], scaling(false, true), out).launch_each()
}
