//! Arrays of complex numbers.

use std::any::TypeId;

use super::map::Operand;
use super::math::of_one;
use super::renamed;
use crate::ops::numbers::BinaryFn;
use crate::{Array, Complex, Element, Float, Number, device, device_fn};

impl<T: Float> Array<Complex<T>> {
    /// Complex numbers from their two parts.
    #[track_caller]
    pub fn from_parts(re: &Array<T>, im: impl Operand<T>) -> Self {
        re.zip("from_parts", im, device_fn!(|re: T, im: T| Complex { re, im }), false)
    }

    of_one! {
        /// The real parts.
        re -> T = |z: Complex<T>| z.re;
        /// The imaginary parts.
        im -> T = |z: Complex<T>| z.im;
        /// The conjugates.
        conj -> Complex<T> = |z: Complex<T>| Complex { re: z.re, im: -z.im };
        /// The magnitudes.
        norm -> T = |z: Complex<T>| z.re.hypot(z.im);
        /// The squares of the magnitudes.
        norm_sqr -> T = |z: Complex<T>| z.re * z.re + z.im * z.im;
        /// The angles.
        arg -> T = |z: Complex<T>| z.im.atan2(z.re);
    }
}

/// What `/` does, if `T` is a complex number.
pub(super) fn complex_division<T: Element>() -> Option<BinaryFn<T>> {
    // The constant tests keep the division from being built for most other types.
    if const { size_of::<T>() == 8 } && TypeId::of::<T>() == TypeId::of::<Complex<f32>>() {
        Some(renamed::<BinaryFn<Complex<f32>>, _>(device_fn!(self::divide)))
    } else if const { size_of::<T>() == 16 } && TypeId::of::<T>() == TypeId::of::<Complex<f64>>() {
        Some(renamed::<BinaryFn<Complex<f64>>, _>(device_fn!(self::divide)))
    } else {
        None
    }
}

/// Smith's method, as in NumPy. `num_complex` squares the divisor, which leaves the range long before the
/// quotient does.
#[device]
fn divide<T: Float>(dividend: Complex<T>, divisor: Complex<T>) -> Complex<T> {
    let dividend_scale = moderating(dividend);
    let divisor_scale = moderating(divisor);
    let mut a = Complex { re: dividend.re * dividend_scale, im: dividend.im * dividend_scale };
    let mut b = Complex { re: divisor.re * divisor_scale, im: divisor.im * divisor_scale };
    // Turning both by a right angle makes the divisor's real part its greater.
    if b.re.abs() < b.im.abs() {
        a = Complex { re: a.im, im: -a.re };
        b = Complex { re: b.im, im: -b.re };
    }
    let is_by_zero = b.re == T::ZERO && b.im == T::ZERO;
    let ratio = b.im / b.re;
    let denominator = if is_by_zero { b.re.abs() } else { ratio.mul_add(b.im, b.re) };
    let re = if is_by_zero { a.re } else { ratio.mul_add(a.im, a.re) };
    let im = if is_by_zero { a.im } else { ratio.mul_add(-a.re, a.im) };
    let scale = divisor_scale / dividend_scale;
    Complex { re: re / denominator * scale, im: im / denominator * scale }
}

/// A power of two that takes `z` away from either end of the range.
#[device]
fn moderating<T: Float>(z: Complex<T>) -> T {
    let size = z.re.abs().max(z.im.abs());
    let sixteenth = 0.0625f32.cast::<T>();
    if size > T::MAX * sixteenth {
        sixteenth
    } else if size < T::MIN_POSITIVE / T::EPSILON {
        (T::EPSILON * T::EPSILON).recip()
    } else {
        T::ONE
    }
}
