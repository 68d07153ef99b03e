//! Hyperbolic functions and their inverses.

use kernmill_macros::device;

use super::exponential::{exp_parts, exp_scaled};
use super::logarithm::ln_1p;
use super::parts::{INFINITE, ONE, TINY, flip, magnitude, polynomial, power_of_two};
use super::{Real, SINH, TANH, consts, multiply_add, reciprocal};

/// From here on, adding one makes no difference.
const HUGE: Real = 4.0 / Real::EPSILON;

/// The odd function whose value at `|x|` is `result`, and whose derivative at zero is one.
#[device]
#[inline(always)]
fn odd(x: Real, result: Real) -> Real {
    if magnitude(x) < TINY || x.is_nan() { x } else { flip(result, x.to_bits()) }
}

#[device]
#[inline(always)]
pub fn sinh(x: Real) -> Real {
    let a = x.abs();
    let z = x * x;
    let near = multiply_add(a * z, polynomial(z, SINH), a);
    let half = exp_scaled(a, -1);
    let far = half - 0.25 / half.min(HUGE);
    odd(x, if a < 1.0 { near } else { far })
}

#[device]
#[inline(always)]
pub fn cosh(x: Real) -> Real {
    let half = exp_scaled(x.abs(), -1);
    let result = half + 0.25 / half.min(HUGE);
    if x.is_nan() { x } else { result }
}

#[device]
#[inline(always)]
pub fn tanh(x: Real) -> Real {
    let a = x.abs().min(20.0);
    let z = a * a;
    let near = multiply_add(a, z * polynomial(z, TANH), a);
    let (q, k) = exp_parts(2.0 * a);
    let power = power_of_two(k);
    let far = multiply_add(-2.0, reciprocal(multiply_add(power, q, power + 1.0)), 1.0);
    let result = flip(if a < 0.625 { near } else { far }, x.to_bits());
    if x.is_nan() { x } else { result }
}

/// `ln_1p(t + root)`, where `root` tends to `t` but cannot be computed for a huge one.
#[device]
#[inline(always)]
fn ln_1p_sum(t: Real, root: Real) -> Real {
    let huge = magnitude(t) >= HUGE.to_bits();
    ln_1p(if huge { t } else { t + root }) + if huge { consts::LN_2 } else { 0.0 }
}

#[device]
#[inline(always)]
pub fn asinh(x: Real) -> Real {
    let z = x * x;
    odd(x, ln_1p_sum(x.abs(), z / (1.0 + (1.0 + z).sqrt())))
}

#[device]
#[inline(always)]
pub fn acosh(x: Real) -> Real {
    let t = x - 1.0;
    let result = ln_1p_sum(t, multiply_add(t, t, 2.0 * t).sqrt());
    if x.to_bits().wrapping_sub(ONE) <= INFINITE - ONE { result } else { Real::NAN }
}

#[device]
#[inline(always)]
pub fn atanh(x: Real) -> Real {
    let a = x.abs();
    let result = 0.5 * ln_1p(2.0 * a / (1.0 - a));
    let outside = if magnitude(x) == ONE { Real::INFINITY } else { Real::NAN };
    odd(x, if magnitude(x) < ONE { result } else { outside })
}
