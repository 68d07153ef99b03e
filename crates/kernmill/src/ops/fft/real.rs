//! Transforms of real rows.
//!
//! A row of an even length is read as a complex row of half that length, whose real parts are the even points
//! and whose imaginary parts are the odd ones. The spectra of those two are then separated by their symmetry,
//! and joined by one radix-2 step. A row of an odd length is simply widened to complex numbers.

use super::Real;
use super::axis::{FftAxis, FftDirection, transform};
use super::roots::{Circle, conjugate, minus, plus, rotated, scaled, times, twiddle};
use crate::ops::validation::countable;
use crate::{Complex, Float, Number, Result, Slice, device, kernel, thread};

pub fn forward<T: Real>(x: &Slice<T>, len: usize, out: &mut Slice<Complex<T>>) -> Result<()> {
    let device = x.device();
    if countable(len)?.is_multiple_of(2) {
        let mut halved = device.allocate(x.len() / 2)?;
        transform(&x.reinterpret(), FftAxis::contiguous(len / 2), FftDirection::Forward, &mut halved)?;
        return rfft_unfold(&halved, len / 2, Circle::new(len), out).launch_each();
    }
    let mut complex = device.allocate(x.len())?;
    let mut whole = device.allocate(x.len())?;
    rfft_widen(x, &mut complex).launch_each()?;
    transform(&complex, FftAxis::contiguous(len), FftDirection::Forward, &mut whole)?;
    rfft_mirror(&whole, [len, len / 2 + 1], out).launch_each()
}

pub fn inverse<T: Real>(x: &Slice<Complex<T>>, len: usize, out: &mut Slice<T>) -> Result<()> {
    let device = x.device();
    if countable(len)?.is_multiple_of(2) {
        let mut halved = device.allocate(out.len() / 2)?;
        rfft_fold(x, len / 2, Circle::new(len), &mut halved).launch_each()?;
        return transform(
            &halved,
            FftAxis::contiguous(len / 2),
            FftDirection::Inverse,
            &mut out.reinterpret_mut::<Complex<T>>(),
        );
    }
    let mut whole = device.allocate(out.len())?;
    let mut complex = device.allocate(out.len())?;
    rfft_mirror(x, [len / 2 + 1, len], &mut whole).launch_each()?;
    transform(&whole, FftAxis::contiguous(len), FftDirection::Inverse, &mut complex)?;
    rfft_narrow(&complex, out).launch_each()
}

/// Separates the spectra of the even and the odd points, and joins them with `factor`.
#[device]
fn recombined<T: Float>(own: Complex<T>, opposite: Complex<T>, factor: Complex<T>) -> Complex<T> {
    let even = plus(own, conjugate(opposite));
    let odd = minus(own, conjugate(opposite));
    scaled(plus(even, times(odd, factor)), 0.5f32.cast(), 0.5f32.cast())
}

/// From the spectra of the complex rows of length `half` to the `half + 1` frequencies of the real ones.
#[kernel]
fn rfft_unfold<T: Float>(halved: &[Complex<T>], half: usize, circle: Circle<T>, out: &mut [Complex<T>]) {
    let i = thread::index();
    let row = &halved[i / (half + 1) * half..];
    let k = i % (half + 1);
    out[i] = recombined(row[k % half], row[(half - k) % half], rotated(twiddle(k as u32, circle), 1));
}

/// The inverse of [`rfft_unfold`].
#[kernel]
fn rfft_fold<T: Float>(x: &[Complex<T>], half: usize, circle: Circle<T>, halved: &mut [Complex<T>]) {
    let i = thread::index();
    let row = &x[i / half * (half + 1)..];
    let k = i % half;
    let [own, opposite] =
        [row[k], row[half - k]].map(|z| Complex { re: z.re, im: if k == 0 { T::ZERO } else { z.im } });
    halved[i] = recombined(own, opposite, rotated(conjugate(twiddle(k as u32, circle)), 3));
}

/// Rows of `from` frequencies as rows of `to`. Those that are missing mirror the others.
#[kernel]
fn rfft_mirror<T: Float>(x: &[Complex<T>], [from, to]: [usize; 2], out: &mut [Complex<T>]) {
    let i = thread::index();
    let row = &x[i / to * from..];
    let k = i % to;
    out[i] = match k {
        0 => Complex { re: row[0].re, im: T::ZERO },
        _ if k < from => row[k],
        _ => conjugate(row[to - k]),
    };
}

#[kernel]
fn rfft_widen<T: Float>(x: &[T], out: &mut [Complex<T>]) {
    out[thread::index()] = Complex { re: x[thread::index()], im: T::ZERO };
}

#[kernel]
fn rfft_narrow<T: Float>(x: &[Complex<T>], out: &mut [T]) {
    out[thread::index()] = x[thread::index()].re;
}
