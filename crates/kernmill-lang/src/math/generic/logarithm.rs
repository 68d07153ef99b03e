//! Logarithms, without branches or tables.

use kernmill_macros::device;

use super::parts::{TINY, is_regular, magnitude, polynomial, split};
use super::wide::WideFloat;
use super::{LN_2_PARTS, LN_WIDE, LOG10_E, Real, THIRD, consts, ln_excess, multiply_add};

/// `result` if `x` is finite and above zero, and otherwise what every logarithm of `x` is.
#[device]
#[inline(always)]
fn or_special(x: Real, result: Real) -> Real {
    let infinite_or_nan = if x.is_sign_negative() { Real::NAN } else { x };
    let special = if magnitude(x) == 0 { Real::NEG_INFINITY } else { infinite_or_nan };
    if is_regular(x.to_bits()) { result } else { special }
}

/// The `f` and `k` for which `x` is `(1 + f) * 2^k`.
#[device]
#[inline(always)]
fn reduce(x: Real) -> (Real, Real) {
    let (factor, exponent) = split(x.to_bits());
    (factor - 1.0, exponent as Real)
}

/// `ln(x) + small`, with `small` added before the last rounding.
#[device]
#[inline(always)]
fn ln_plus(x: Real, small: Real) -> Real {
    let (f, k) = reduce(x);
    or_special(x, multiply_add(k, LN_2_PARTS[0], f) + multiply_add(k, LN_2_PARTS[1], small + ln_excess(f)))
}

#[device]
#[inline(always)]
pub fn ln(x: Real) -> Real {
    // Adding this zero changes nothing, so it can be folded away; the other would change -0.
    ln_plus(x, -0.0)
}

#[device]
#[inline(always)]
pub fn ln_1p(x: Real) -> Real {
    let sum = WideFloat::sum(x.max(1.0), x.min(1.0));
    let result = ln_plus(sum.high, sum.low / sum.high);
    if magnitude(x) < TINY || x.is_nan() { x } else { result }
}

#[device]
#[inline(always)]
pub fn log2(x: Real) -> Real {
    let (f, k) = reduce(x);
    or_special(x, multiply_add(f + ln_excess(f), consts::LOG2_E, k))
}

/// Exact at the powers of ten, so that its floor counts digits.
#[device]
#[inline(always)]
pub fn log10(x: Real) -> Real {
    or_special(x, ln_wide(x).times(WideFloat::of(LOG10_E)).rounded())
}

#[device]
#[inline(always)]
pub fn log(x: Real, base: Real) -> Real {
    or_special(x, ln_wide(x).high) / or_special(base, ln_wide(base).high)
}

/// The logarithm of a finite `|x|` other than zero, with the ten or so further bits that a power needs.
#[device]
#[inline(always)]
pub fn ln_wide(x: Real) -> WideFloat {
    let (f, k) = reduce(x.abs());
    // With this `s`, ln(1 + f) is 2 (s + s³/3 + s⁵/5 + ...).
    let s = WideFloat::new(f).over(WideFloat::sum(2.0, f));
    let z = s.times(s);
    let square = z.rounded();
    let series = WideFloat::of(THIRD).plus(WideFloat::new(0.5 * square * polynomial(square, LN_WIDE)));
    let half = s.plus(s.times(z).times(series));
    let whole = WideFloat { high: k * LN_2_PARTS[0], low: k * LN_2_PARTS[1] };
    whole.plus(WideFloat { high: 2.0 * half.high, low: 2.0 * half.low })
}
