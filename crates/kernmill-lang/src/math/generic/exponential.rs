//! Exponentials, and the error function. None has a branch or a table, so that loops over them vectorise.

use kernmill_macros::device;

use super::parts::{
    BIAS, OUT_OF_RANGE, TINY, confine, flip, magnitude, polynomial, power_of_two, scale, to_integer,
};
use super::wide::WideFloat;
use super::{ERF, ERF_LIMIT, EXP, LN_2_PARTS, LN_ERFC, Real, consts, multiply_add};

/// Beyond this, either way, the exponential is out of range.
const LIMIT: Real = OUT_OF_RANGE as Real * consts::LN_2;

/// The `q` and `k` for which `exp(x)` is `(1 + q) * 2^k`, with `1 + q` from √½ to √2.
#[device]
#[inline(always)]
pub fn exp_parts(x: Real) -> (Real, i32) {
    let k = (x * consts::LOG2_E).round_ties_even();
    let r = multiply_add(k, -LN_2_PARTS[1], multiply_add(k, -LN_2_PARTS[0], x));
    (exp_m1_reduced(r), to_integer(k))
}

#[device]
#[inline(always)]
fn exp_m1_reduced(r: Real) -> Real {
    multiply_add(r * r, polynomial(r, EXP), r)
}

/// `exp(x) * 2^exponent`, which is finite for some `x` whose exponential is not. NaN gives any value.
#[device]
#[inline(always)]
pub fn exp_scaled(x: Real, exponent: i32) -> Real {
    let (q, k) = exp_parts(confine(x, -LIMIT, LIMIT));
    scale(1.0 + q, k + exponent)
}

#[device]
#[inline(always)]
pub fn exp(x: Real) -> Real {
    let result = exp_scaled(x, 0);
    if x.is_nan() { x } else { result }
}

#[device]
#[inline(always)]
pub fn exp2(x: Real) -> Real {
    const MOST: Real = OUT_OF_RANGE as Real;
    let clamped = confine(x, -MOST, MOST);
    let k = clamped.round_ties_even();
    let result = scale(1.0 + exp_m1_reduced((clamped - k) * consts::LN_2), to_integer(k));
    if x.is_nan() { x } else { result }
}

#[device]
#[inline(always)]
pub fn exp_m1(x: Real) -> Real {
    const OVERFLOWS: Real = (BIAS as Real + 1.25) * consts::LN_2;
    let (q, k) = exp_parts(confine(x, -40.0, OVERFLOWS));
    // 2^k itself may overflow where the result does not.
    let half = power_of_two(k - 1);
    let result = 2.0 * multiply_add(half, q, half - 0.5);
    if magnitude(x) < TINY || x.is_nan() { x } else { result }
}

/// Errs by so little before its last rounding that a result which is a float comes out exactly.
#[device]
#[inline(always)]
pub fn exp_wide(x: WideFloat) -> Real {
    let high = confine(x.high, -LIMIT, LIMIT);
    let low = if x.high.abs() < LIMIT { x.low } else { 0.0 };
    let k = (high * consts::LOG2_E).round_ties_even();
    let r = WideFloat::sum(multiply_add(k, -LN_2_PARTS[0], high), multiply_add(k, -LN_2_PARTS[1], low));
    let linear = WideFloat::sum(1.0, r.high);
    let rest =
        multiply_add(r.high * r.high, polynomial(r.high, EXP), multiply_add(r.low, linear.high, linear.low));
    scale(linear.high + rest, to_integer(k))
}

#[device]
#[inline(always)]
pub fn erf(x: Real) -> Real {
    let a = x.abs().min(ERF_LIMIT);
    // A driver may flush the second term of the sum while the first is still normal.
    let near = if magnitude(x) < TINY {
        a * consts::FRAC_2_SQRT_PI
    } else {
        multiply_add(a, polynomial(a * a, ERF), a)
    };
    let (q, k) = exp_parts(polynomial((a - 1.0).max(0.0), LN_ERFC));
    let far = multiply_add(-(1.0 + q), power_of_two(k), 1.0);
    let result = flip(if a < 1.0 { near } else { far }, x.to_bits());
    if x.is_nan() { x } else { result }
}
