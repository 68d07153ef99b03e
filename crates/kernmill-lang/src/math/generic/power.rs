//! Powers and roots.

use kernmill_macros::device;

use super::exact::copysign;
use super::exponential::exp_wide;
use super::logarithm::ln_wide;
use super::parts::{
    FRACTION, INFINITE, ONE, SIGN, confine, flip, is_regular, magnitude, power_of_two, scale, split,
};
use super::wide::WideFloat;
use super::{Real, THIRD, from_bits, multiply_add};

/// `|x|` to a power other than zero, with the sign of `x` if the power is `odd`.
#[device]
#[inline(always)]
fn raise(x: Real, y: WideFloat, odd: bool) -> Real {
    let regular = exp_wide(ln_wide(x).times(y));
    let extreme = if (magnitude(x) == 0) == y.high.is_sign_negative() { Real::INFINITY } else { 0.0 };
    let result = if is_regular(magnitude(x)) { regular } else { extreme };
    if x.is_nan() { x } else { flip(result, if odd { x.to_bits() } else { 0 }) }
}

#[device]
#[inline(always)]
pub fn powf(x: Real, y: Real) -> Real {
    // An even power that takes even the neighbours of one out of range.
    const HUGE: Real = 4096.0 / Real::EPSILON;
    let clamped = confine(y, -HUGE, HUGE);
    let whole = y.trunc().to_bits() == y.to_bits();
    let odd = whole && (0.5 * clamped).trunc() != 0.5 * clamped;
    let result = raise(x, WideFloat::new(copysign(clamped, y)), odd);
    if x.to_bits() == ONE || magnitude(y) == 0 {
        1.0
    } else if y.is_nan() || (!whole && is_regular(x.to_bits() ^ SIGN)) {
        Real::NAN
    } else {
        result
    }
}

#[device]
#[inline(always)]
pub fn powi(x: Real, n: i32) -> Real {
    // `n` is mostly a small constant, and then only its arm is left. Longer products would err too much.
    match n {
        -1 => 1.0 / x,
        0 => 1.0,
        1 => x,
        2 => x * x,
        3 => x * x * x,
        4 => (x * x) * (x * x),
        // An `f32` cannot hold every `n`.
        _ => raise(x, WideFloat::sum((n & !0xFF) as Real, (n & 0xFF) as Real), n & 1 == 1),
    }
}

#[device]
#[inline(always)]
pub fn cbrt(x: Real) -> Real {
    let result = flip(exp_wide(ln_wide(x).times(WideFloat::of(THIRD))), x.to_bits());
    if is_regular(magnitude(x)) { result } else { x }
}

#[device]
#[inline(always)]
pub fn hypot(x: Real, y: Real) -> Real {
    const NEGLIGIBLE: i32 = -(FRACTION as i32);
    let larger = magnitude(x).max(magnitude(y));
    let smaller = magnitude(x).min(magnitude(y));
    let (long, exponent) = split(larger);
    let (short, short_exponent) = split(smaller);
    let short = short * power_of_two((short_exponent - exponent).max(NEGLIGIBLE));
    let result = scale(multiply_add(long, long, short * short).sqrt(), exponent);
    if smaller == INFINITE {
        Real::INFINITY
    } else if smaller == 0 || larger >= INFINITE {
        from_bits(larger)
    } else {
        result
    }
}

#[device]
#[inline(always)]
pub fn recip(x: Real) -> Real {
    1.0 / x
}

#[device]
#[inline(always)]
pub fn recip_sqrt(x: Real) -> Real {
    1.0 / x.sqrt()
}
