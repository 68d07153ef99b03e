//! Taking floats apart and putting them together.

use kernmill_macros::device;

use super::{Bits, Real, consts, from_bits, multiply_add};

pub const WIDTH: u32 = Bits::BITS;
/// How many bits lie below the exponent.
pub const FRACTION: u32 = Real::MANTISSA_DIGITS - 1;
pub const BIAS: i32 = Real::MAX_EXP - 1;
/// Scaling by two to this power, up or down, takes a number near one out of range.
pub const OUT_OF_RANGE: i32 = BIAS + FRACTION as i32 + 3;

pub const SIGN: Bits = 1 << (WIDTH - 1);
pub const LEAST_NORMAL: Bits = 1 << FRACTION;
pub const ONE: Bits = Real::to_bits(1.0);
pub const INFINITE: Bits = Real::INFINITY.to_bits();
/// Below this magnitude, `x + x * x` rounds to `x`.
pub const TINY: Bits = (Real::EPSILON / 4.0).to_bits();

/// The bits without the sign. They are ordered as the numbers are, with NaN above infinity.
#[device]
#[inline(always)]
pub fn magnitude(x: Real) -> Bits {
    x.to_bits() & !SIGN
}

/// Whether `bits` are those of a finite number above zero.
#[device]
#[inline(always)]
pub fn is_regular(bits: Bits) -> bool {
    bits.wrapping_sub(1) < INFINITE - 1
}

/// Negates `x` if the top bit of `sign` is set.
#[device]
#[inline(always)]
pub fn flip(x: Real, sign: Bits) -> Real {
    from_bits(x.to_bits() ^ (sign & SIGN))
}

/// Like `clamp`, but cheaper, and NaN gives `least`, so that exponents made from it stay in range.
#[device]
#[inline(always)]
pub fn confine(x: Real, least: Real, most: Real) -> Real {
    x.max(least).min(most)
}

/// `whole as i32` for a small whole number, without the saturation that stops a loop from vectorising.
#[device]
#[inline(always)]
pub fn to_integer(whole: Real) -> i32 {
    const UNITS_LAST: Real = 1.5 / Real::EPSILON;
    (whole + UNITS_LAST).to_bits().wrapping_sub(UNITS_LAST.to_bits()) as i32
}

/// The result must be normal.
#[device]
#[inline(always)]
pub fn power_of_two(exponent: i32) -> Real {
    from_bits(((exponent + BIAS) as Bits) << FRACTION)
}

/// `x` times two to the power `exponent`, rounded once, for `x` near one and up to [`OUT_OF_RANGE`].
#[device]
#[inline(always)]
pub fn scale(x: Real, exponent: i32) -> Real {
    const WHOLE: Bits = !(LEAST_NORMAL - 1);
    // Half the exponent, rounded down, is added to that of `x`. Rounded up, it makes the factor.
    let half = (exponent as Bits) << (FRACTION - 1);
    let factor = half.wrapping_add(ONE + LEAST_NORMAL / 2) & WHOLE;
    from_bits(x.to_bits().wrapping_add(half & WHOLE)) * from_bits(factor)
}

/// The factor from √½ up to √2, and the power of two, that make up the positive number with these bits.
#[device]
#[inline(always)]
pub fn split(bits: Bits) -> (Real, i32) {
    const LOWEST: Bits = consts::FRAC_1_SQRT_2.to_bits();
    // No float operation sees a subnormal, which a driver may flush.
    let subnormal = bits < LEAST_NORMAL;
    let normal = if subnormal { (from_bits(bits | ONE) - 1.0).to_bits() } else { bits };
    let bias = if subnormal { 2 * BIAS - 1 } else { BIAS };
    let shifted = normal.wrapping_add(ONE - LOWEST);
    (from_bits((shifted & (LEAST_NORMAL - 1)) + LOWEST), (shifted >> FRACTION) as i32 - bias)
}

#[device]
#[inline(always)]
pub fn polynomial<const N: usize>(x: Real, coefficients: [Real; N]) -> Real {
    let mut sum = coefficients[N - 1];
    #[unroll]
    for i in 1..N {
        sum = multiply_add(sum, x, coefficients[N - 1 - i]);
    }
    sum
}
