//! Functions that give the same bits as std's.

use kernmill_macros::device;

use super::parts::{FRACTION, INFINITE, LEAST_NORMAL, SIGN, WIDTH, flip, magnitude};
use super::{Bits, Real, from_bits};

/// How far a significand can be shifted up within its word.
const SPARE: u32 = WIDTH - FRACTION - 1;

/// Rust's `%`, by long division of the significands.
#[device]
#[inline(always)]
pub fn rem(x: Real, y: Real) -> Real {
    if magnitude(x) >= INFINITE || magnitude(y) == 0 || y.is_nan() {
        return Real::NAN;
    }
    if magnitude(x) < magnitude(y) {
        return x;
    }
    let (mut remainder, x_exponent) = unpack(x);
    let (divisor, exponent) = unpack(y);
    let gap = x_exponent - exponent;
    remainder = (remainder << (gap % SPARE)) % divisor;
    for _ in 0..gap / SPARE {
        remainder = (remainder << SPARE) % divisor;
    }
    let shift = (remainder.leading_zeros() - SPARE).min(exponent);
    let bits = (remainder << shift) + (((exponent - shift) as Bits) << FRACTION);
    from_bits((x.to_bits() & SIGN) | if remainder == 0 { 0 } else { bits })
}

/// The magnitude as an integer, and how often that is doubled, in units of the least subnormal.
#[device]
#[inline(always)]
fn unpack(x: Real) -> (Bits, u32) {
    let exponent = (magnitude(x).max(LEAST_NORMAL) >> FRACTION) - 1;
    (magnitude(x) - (exponent << FRACTION), exponent as u32)
}

#[device]
#[inline(always)]
pub fn rem_euclid(x: Real, y: Real) -> Real {
    let remainder = rem(x, y);
    if remainder.to_bits() > SIGN { remainder + y.abs() } else { remainder }
}

#[device]
#[inline(always)]
pub fn div_euclid(x: Real, y: Real) -> Real {
    let quotient = x / y;
    let remainder = rem(x, y);
    // A loose division may leave a whole quotient just short.
    let quotient = if magnitude(remainder) == 0 { quotient.round_ties_even() } else { quotient.trunc() };
    if remainder.to_bits() > SIGN { quotient - signum(y) } else { quotient }
}

#[device]
#[inline(always)]
pub fn copysign(x: Real, sign: Real) -> Real {
    from_bits(magnitude(x) | (sign.to_bits() & SIGN))
}

#[device]
#[inline(always)]
pub fn signum(x: Real) -> Real {
    if x.is_nan() { Real::NAN } else { flip(1.0, x.to_bits()) }
}

#[device]
#[inline(always)]
pub fn round(x: Real) -> Real {
    let whole = x.trunc();
    if (x - whole).abs() >= 0.5 { whole + flip(1.0, x.to_bits()) } else { whole }
}

#[device]
#[inline(always)]
pub fn fract(x: Real) -> Real {
    if magnitude(x) >= INFINITE { Real::NAN } else { x - x.trunc() }
}

#[device]
#[inline(always)]
pub fn to_radians(x: Real) -> Real {
    const DEGREE: Real = Real::to_radians(1.0);
    x * DEGREE
}

#[device]
#[inline(always)]
pub fn to_degrees(x: Real) -> Real {
    const RADIAN: Real = Real::to_degrees(1.0);
    x * RADIAN
}

/// `x + 0.0`, which turns -0 into 0, in a form that no driver drops.
#[device]
#[inline(always)]
pub fn unsigned_zero(x: Real) -> Real {
    from_bits(if x.to_bits() == SIGN { 0 } else { x.to_bits() })
}

#[device]
#[inline(always)]
pub fn unchanged(x: Real) -> Real {
    x
}

/// Adding it changes no float.
#[device]
#[inline(always)]
pub fn negative_zero(_: Real, _: Real) -> Real {
    -0.0
}
