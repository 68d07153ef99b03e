//! Circular functions and their inverses.

use kernmill_macros::device;

use super::parts::{
    BIAS, FRACTION, INFINITE, LEAST_NORMAL, ONE, OUT_OF_RANGE, SIGN, TINY, WIDTH, flip, magnitude,
    polynomial, power_of_two, scale, split, to_integer,
};
use super::wide::WideFloat;
use super::{
    ASIN, ATAN, Bits, COS, FAR, HALF_PI, HALF_PI_PARTS, Real, SIN, TWO_OVER_PI, consts, multiply_add,
};

const HALF_WIDTH: u32 = WIDTH / 2;
const LOW_HALF: Bits = Bits::MAX >> HALF_WIDTH;

/// Some quarter turns, of which only the lowest two bits count, and a rest of at most about π/4.
#[derive(Clone, Copy)]
struct Angle {
    quarters: Bits,
    rest: WideFloat,
}

#[device]
impl Angle {
    /// The angle `|x|`, if `x` is finite.
    #[inline(always)]
    fn new(x: Real) -> Angle {
        if magnitude(x) < FAR.to_bits() { Angle::near(x.abs()) } else { Angle::far(magnitude(x)) }
    }

    /// Cody and Waite's reduction. Only the last product is rounded.
    #[inline(always)]
    fn near(a: Real) -> Angle {
        let k = (a * consts::FRAC_2_PI).round_ties_even();
        let exact = multiply_add(k, -HALF_PI_PARTS[1], multiply_add(k, -HALF_PI_PARTS[0], a));
        let rest = WideFloat::sum(exact, k * -HALF_PI_PARTS[2]);
        let low = multiply_add(k, -HALF_PI_PARTS[3], rest.low);
        Angle { quarters: to_integer(k) as Bits, rest: WideFloat { high: rest.high, low } }
    }

    /// Payne and Hanek's reduction: higher bits of 2/π than these three words give only whole turns.
    #[inline(always)]
    fn far(bits: Bits) -> Angle {
        const SKIPPED: u32 = BIAS as u32 + FRACTION + 2 - WIDTH;
        const HALF_UNIT: Real = 1.0 / (LOW_HALF + 1) as Real;
        let significand = (bits & (LEAST_NORMAL - 1)) | LEAST_NORMAL;
        let start = (bits >> FRACTION) as u32 - SKIPPED;
        let words = [two_over_pi(start), two_over_pi(start + WIDTH), two_over_pi(start + 2 * WIDTH)];
        let (low, carry) =
            significand.wrapping_mul(words[1]).overflowing_add(mul_high(significand, words[2]));
        let high =
            significand.wrapping_mul(words[0]).wrapping_add(mul_high(significand, words[1]) + carry as Bits);

        // The top two bits count quarters. A fraction over a half is measured back from the next one.
        let back = (high >> (WIDTH - 3)) & 1;
        let invert = back.wrapping_neg();
        let upper = fraction((high << 2 | low >> (WIDTH - 2)) ^ invert, HALF_UNIT);
        let lower = fraction((low << 2) ^ invert, HALF_UNIT * HALF_UNIT * HALF_UNIT);
        let rest = upper.plus(lower).times(WideFloat::of(HALF_PI));
        let rest = WideFloat { high: flip(rest.high, invert), low: flip(rest.low, invert) };
        Angle { quarters: (high >> (WIDTH - 2)) + back, rest }
    }

    /// What the sine of the rest exceeds `rest.high` by, and what its cosine exceeds one by.
    #[inline(always)]
    fn excesses(self) -> (Real, Real) {
        let r = self.rest.high;
        let low = self.rest.low;
        let z = r * r;
        let sine = multiply_add(z, multiply_add(r, polynomial(z, SIN), -0.5 * low), low);
        let cosine = multiply_add(-0.5, z, multiply_add(z * z, polynomial(z, COS), -r * low));
        (sine, cosine)
    }

    /// The sine after some more quarter turns.
    #[inline(always)]
    fn sine(self, more: Bits) -> Real {
        let quarters = self.quarters.wrapping_add(more);
        let (sine, cosine) = self.excesses();
        let result = if quarters & 1 == 0 { self.rest.high + sine } else { 1.0 + cosine };
        flip(result, quarters << (WIDTH - 2))
    }

    #[inline(always)]
    fn tangent(self) -> Real {
        let (sine, cosine) = self.excesses();
        let sine = WideFloat::sum(self.rest.high, sine);
        let cosine = WideFloat::sum(1.0, cosine);
        let (over, under) = if self.quarters & 1 == 0 { (sine, cosine) } else { (cosine, sine) };
        flip(over.over(under).rounded(), self.quarters << (WIDTH - 1))
    }
}

/// The word of the table that starts at this bit.
#[device]
#[inline(always)]
fn two_over_pi(start: u32) -> Bits {
    let word = start / WIDTH;
    let shift = start % WIDTH;
    TWO_OVER_PI[word as usize] << shift | TWO_OVER_PI[(word + 1) as usize] >> 1 >> (WIDTH - 1 - shift)
}

/// The high word of the product.
#[device]
#[inline(always)]
fn mul_high(a: Bits, b: Bits) -> Bits {
    let a_high = a >> HALF_WIDTH;
    let a_low = a & LOW_HALF;
    let b_high = b >> HALF_WIDTH;
    let b_low = b & LOW_HALF;
    let first = a_high * b_low + ((a_low * b_low) >> HALF_WIDTH);
    let second = a_low * b_high + (first & LOW_HALF);
    a_high * b_high + (first >> HALF_WIDTH) + (second >> HALF_WIDTH)
}

/// The exact value of a word whose upper half counts in `unit`s.
#[device]
#[inline(always)]
fn fraction(word: Bits, unit: Real) -> WideFloat {
    let upper = (word >> HALF_WIDTH) as Real;
    let lower = (word & LOW_HALF) as Real;
    WideFloat::sum(upper * unit, lower * (unit * power_of_two(-(HALF_WIDTH as i32))))
}

/// The odd function whose value at a finite `|x|` is `result`, and whose derivative at zero is one.
#[device]
#[inline(always)]
fn odd(x: Real, result: Real) -> Real {
    let result = if magnitude(x) < TINY { x } else { flip(result, x.to_bits()) };
    if magnitude(x) < INFINITE { result } else { Real::NAN }
}

#[device]
#[inline(always)]
pub fn sin(x: Real) -> Real {
    odd(x, Angle::new(x).sine(0))
}

#[device]
#[inline(always)]
pub fn cos(x: Real) -> Real {
    let result = Angle::new(x).sine(1);
    if magnitude(x) < INFINITE { result } else { Real::NAN }
}

#[device]
#[inline(always)]
pub fn tan(x: Real) -> Real {
    odd(x, Angle::new(x).tangent())
}

/// [`sin()`] without its branch, for `|x|` below [`FAR`].
#[device]
#[inline(always)]
pub fn near_sin(x: Real) -> Real {
    odd(x, Angle::near(x.abs()).sine(0))
}

#[device]
#[inline(always)]
pub fn near_cos(x: Real) -> Real {
    Angle::near(x.abs()).sine(1)
}

#[device]
#[inline(always)]
pub fn near_tan(x: Real) -> Real {
    odd(x, Angle::near(x.abs()).tangent())
}

/// `quarters * π/2 - angle`, for one or two quarters.
#[device]
#[inline(always)]
fn short_of(quarters: Real, angle: Real) -> Real {
    quarters * HALF_PI[0] + (quarters * HALF_PI[1] - angle)
}

/// `(asin(|x|), false)` up to a half. Beyond, where that grows steep, `(acos(|x|), true)`.
#[device]
#[inline(always)]
fn asin_or_acos(x: Real) -> (Real, bool) {
    let a = x.abs();
    let steep = a > 0.5;
    let z = if steep { multiply_add(-0.5, a, 0.5) } else { a * a };
    let sine = if steep { 2.0 * z.sqrt() } else { a };
    (multiply_add(sine, z * polynomial(z, ASIN), sine), steep)
}

#[device]
#[inline(always)]
pub fn asin(x: Real) -> Real {
    let (angle, steep) = asin_or_acos(x);
    let result = flip(if steep { short_of(1.0, angle) } else { angle }, x.to_bits());
    if magnitude(x) <= ONE { result } else { Real::NAN }
}

#[device]
#[inline(always)]
pub fn acos(x: Real) -> Real {
    let (angle, steep) = asin_or_acos(x);
    let from_end = if x.is_sign_negative() { short_of(2.0, angle) } else { angle };
    let result = if steep { from_end } else { short_of(1.0, flip(angle, x.to_bits())) };
    if magnitude(x) <= ONE { result } else { Real::NAN }
}

/// The angle whose tangent is `t`, from zero to one, or if `steep` whose cotangent is.
#[device]
#[inline(always)]
fn first_quadrant(t: Real, steep: bool) -> Real {
    let z = t * t;
    let angle = multiply_add(t, z * polynomial(z, ATAN), t);
    if steep { short_of(1.0, angle) } else { angle }
}

#[device]
#[inline(always)]
pub fn atan(x: Real) -> Real {
    const AS_INFINITE: Real = 16.0 / (Real::EPSILON * Real::EPSILON);
    let a = x.abs();
    let steep = magnitude(x) > ONE;
    let result = flip(first_quadrant(if steep { 1.0 / a.min(AS_INFINITE) } else { a }, steep), x.to_bits());
    if x.is_nan() { x } else { result }
}

#[device]
#[inline(always)]
pub fn atan2(y: Real, x: Real) -> Real {
    let larger = magnitude(x).max(magnitude(y));
    let smaller = magnitude(x).min(magnitude(y));
    // A device's division need not work near the ends of the range. Two infinities split alike, giving one.
    let (long, long_exponent) = split(larger);
    let (short, short_exponent) = split(smaller);
    let ratio = scale(short / long, (short_exponent - long_exponent).max(-OUT_OF_RANGE));
    let on_axis = smaller == 0 || (larger == INFINITE && smaller < INFINITE);
    let angle = first_quadrant(if on_axis { 0.0 } else { ratio }, magnitude(y) > magnitude(x));
    let result = flip(if x.to_bits() >= SIGN { short_of(2.0, angle) } else { angle }, y.to_bits());
    if larger > INFINITE { Real::NAN } else { result }
}
