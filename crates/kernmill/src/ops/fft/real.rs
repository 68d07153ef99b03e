//! Transforms of real rows. One of an even length is taken as a complex row of half that.

use super::Real;
use super::axis::{Direction, transform};
use super::roots::{Circle, circle, minus, plus, quartered, scaled, times, turn};
use crate::ops::rules::countable;
use crate::{Complex, Float, Number, Result, Slice, device, kernel, thread};

pub fn forward<T: Real>(x: &Slice<T>, len: usize, out: &mut Slice<Complex<T>>) -> Result<()> {
    let device = x.device();
    if countable(len)?.is_multiple_of(2) {
        let mut halved = device.allocate(x.len() / 2)?;
        transform(&x.reinterpret(), [len / 2, 1], Direction::Forward, &mut halved)?;
        return rfft_unfold(&halved, len / 2, circle(len), out).launch_each();
    }
    let (mut complex, mut whole) = (device.allocate(x.len())?, device.allocate(x.len())?);
    rfft_widen(x, &mut complex).launch_each()?;
    transform(&complex, [len, 1], Direction::Forward, &mut whole)?;
    rfft_mirror(&whole, [len, len / 2 + 1], out).launch_each()
}

pub fn inverse<T: Real>(x: &Slice<Complex<T>>, len: usize, out: &mut Slice<T>) -> Result<()> {
    let device = x.device();
    if countable(len)?.is_multiple_of(2) {
        let mut halved = device.allocate(out.len() / 2)?;
        rfft_fold(x, len / 2, circle(len), &mut halved).launch_each()?;
        return transform(
            &halved,
            [len / 2, 1],
            Direction::Inverse,
            &mut out.reinterpret_mut::<Complex<T>>(),
        );
    }
    let (mut whole, mut complex) = (device.allocate(out.len())?, device.allocate(out.len())?);
    rfft_mirror(x, [len / 2 + 1, len], &mut whole).launch_each()?;
    transform(&whole, [len, 1], Direction::Inverse, &mut complex)?;
    rfft_narrow(&complex, out).launch_each()
}

#[device]
fn conjugate<T: Float>(x: Complex<T>) -> Complex<T> {
    Complex { re: x.re, im: -x.im }
}

/// Parts the spectra of the even and the odd points, and joins them with `twist`.
#[device]
fn recombined<T: Float>(own: Complex<T>, opposite: Complex<T>, twist: Complex<T>) -> Complex<T> {
    let (even, odd) = (plus(own, conjugate(opposite)), minus(own, conjugate(opposite)));
    scaled(plus(even, times(odd, twist)), 0.5f32.cast(), 0.5f32.cast())
}

#[kernel]
fn rfft_unfold<T: Float>(halved: &[Complex<T>], half: usize, whole: Circle<T>, out: &mut [Complex<T>]) {
    let i = thread::index();
    let (row, k) = (&halved[i / (half + 1) * half..], i % (half + 1));
    out[i] = recombined(row[k % half], row[(half - k) % half], quartered(turn(k as u32, whole), 1));
}

#[kernel]
fn rfft_fold<T: Float>(x: &[Complex<T>], half: usize, whole: Circle<T>, halved: &mut [Complex<T>]) {
    let i = thread::index();
    let (row, k) = (&x[i / half * (half + 1)..], i % half);
    let [own, opposite] =
        [row[k], row[half - k]].map(|z| Complex { re: z.re, im: if k == 0 { T::ZERO } else { z.im } });
    halved[i] = recombined(own, opposite, quartered(conjugate(turn(k as u32, whole)), 3));
}

/// Rows of `from` frequencies as rows of `to`. Those that are missing mirror the others.
#[kernel]
fn rfft_mirror<T: Float>(x: &[Complex<T>], [from, to]: [usize; 2], out: &mut [Complex<T>]) {
    let i = thread::index();
    let (row, k) = (&x[i / to * from..], i % to);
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
