//! Inputs for each float function, and how far results are from the truth.
//!
//! It knows functions only by name, so that it serves the host and every device.

use std::cmp::Reverse;
use std::f64::consts::{FRAC_PI_2, LN_2};
use std::fmt;

use astro_float_num::{BigFloat, Consts, RoundingMode};

/// A function, and the most units in the last place that it may err by. Zero means the bits of std.
#[derive(Clone, Copy, Debug)]
pub struct Function {
    /// The name of its method.
    pub name: &'static str,
    /// How many it has, with `self`.
    pub parameters: usize,
    /// In units in the last place.
    pub bound: f64,
}

macro_rules! functions {
    ($($bound:literal, $parameters:literal: $($name:ident)*;)*) => {
        /// Every float function of the kernel language.
        pub const FUNCTIONS: &[Function] =
            &[$($(Function { name: stringify!($name), parameters: $parameters, bound: $bound },)*)*];
    };
}

functions! {
    0.0, 1: signum round fract to_radians to_degrees;
    0.0, 2: rem rem_euclid div_euclid copysign;
    2.0, 1: exp ln sin cos tanh;
    4.0, 1: exp2 exp_m1 erf ln_1p log2 log10 cbrt tan asin acos atan sinh cosh asinh acosh atanh;
    4.0, 2: log powf powi hypot atan2;
}

/// The arguments of one call: `powi` takes `x` and `n`, the others `x` and perhaps `y`.
#[derive(Clone, Copy, Debug)]
pub struct Input<T> {
    /// The first.
    pub x: T,
    /// The second, if that is a float.
    pub y: T,
    /// The second, if that is an integer.
    pub n: i32,
}

#[derive(Clone, Copy, Debug)]
/// How far one result is from the truth.
pub struct Measured<T> {
    /// Infinite for a wrong sign or NaN, a wrong special value, or any difference in an exact function.
    pub ulp: f64,
    /// The arguments.
    pub input: Input<T>,
    /// What the function gave.
    pub result: T,
    /// What it should have given.
    pub expected: T,
}

/// `f32` or `f64`.
pub trait Real: Copy + fmt::Debug + Into<f64> {
    /// The bits of the significand.
    const DIGITS: i32;
    /// As `f32::MAX_EXP`.
    const MAX_EXP: i32;

    /// `x`, rounded.
    fn nearest(x: f64) -> Self;

    /// The value this many places further from zero.
    fn step(self, places: i64) -> Self;

    /// The value with as many of these bits as it takes.
    fn with_bits(bits: u64) -> Self;

    /// std's result, for a function that must match it to the bit.
    fn exact(name: &str, x: Self, y: Self) -> Self;
}

macro_rules! reals {
    ($($ty:ident),*) => {$(
        impl Real for $ty {
            const DIGITS: i32 = $ty::MANTISSA_DIGITS as i32;
            const MAX_EXP: i32 = $ty::MAX_EXP;

            fn nearest(x: f64) -> Self {
                x as Self
            }

            fn step(self, places: i64) -> Self {
                Self::with_bits(u64::from(self.to_bits()).wrapping_add_signed(places))
            }

            // Libraries disagree about signalling NaNs.
            fn with_bits(bits: u64) -> Self {
                let x = Self::from_bits(bits as _);
                if x.is_nan() { Self::NAN.copysign(x) } else { x }
            }

            fn exact(name: &str, x: Self, y: Self) -> Self {
                match name {
                    "signum" => x.signum(),
                    "round" => x.round(),
                    "fract" => x.fract(),
                    "to_radians" => x.to_radians(),
                    "to_degrees" => x.to_degrees(),
                    "rem" => x % y,
                    "rem_euclid" => x.rem_euclid(y),
                    "div_euclid" => x.div_euclid(y),
                    "copysign" => x.copysign(y),
                    _ => panic!("`{name}` is not exact"),
                }
            }
        }
    )*};
}

reals!(f32, f64);

impl Function {
    /// All special values, or pairs of them, and then `count` samples. They are the same on every run.
    pub fn inputs<T: Real>(&self, count: usize) -> Vec<Input<T>> {
        let special = special_values::<T>();
        let mut inputs = vec![];
        for &x in &special {
            let alone = Input { x, y: x, n: 0 };
            if self.name == "powi" {
                let large = [i32::MIN, -i32::MAX, -1074, -149, 127, 1023, (1 << 24) + 1, i32::MAX];
                inputs.extend((-6..=6).chain(large).map(|n| Input { n, ..alone }));
            } else if self.parameters == 2 {
                inputs.extend(special.iter().map(|&y| Input { y, ..alone }));
            } else {
                inputs.push(alone);
            }
        }
        let mut random = Random(0);
        inputs.extend((0..count).map(|_| self.sample(&mut random)));
        inputs
    }

    fn sample<T: Real>(&self, random: &mut Random) -> Input<T> {
        let (mut x, mut y, mut n) = (random.value::<T>(), random.value::<T>(), random.below(41) as i32 - 20);
        // The logarithm of a result anywhere in range, or just outside it.
        let ln_result = random.signed() * f64::from(T::MAX_EXP + T::DIGITS) * LN_2;
        match self.name {
            _ if random.below(2) == 0 => {}
            "sin" | "cos" | "tan" => {
                let quarters = (random.signed().abs() * f64::from(T::DIGITS / 2 + 2)).exp2().floor();
                let beside = if random.below(2) == 0 { 0.0 } else { random.signed() };
                x = T::nearest((quarters + beside) * FRAC_PI_2);
            }
            "powf" | "powi" => {
                let power = ln_result / x.into().abs().ln();
                (y, n) = (T::nearest(if x.into() < 0.0 { power.round() } else { power }), power as i32);
            }
            "rem" | "rem_euclid" | "div_euclid" | "hypot" | "atan2" => {
                y = T::nearest(x.into() * random.signed() * 4.0);
            }
            "acosh" | "ln" | "log2" | "log10" | "log" => x = T::nearest(x.into().abs()),
            _ => {}
        }
        Input { x, y, n }
    }

    /// The worst of `results`, which go with `inputs`.
    ///
    /// All are compared with a libm in `f64`, which is the truth for `f32`. For `f64` it errs by about
    /// one place itself, so it only picks the suspects, which are measured with 256 bits.
    pub fn worst<T: Real>(&self, inputs: &[Input<T>], results: &[T]) -> Measured<T> {
        const SUSPECTS: usize = if cfg!(debug_assertions) { 60 } else { 2000 };
        assert_eq!(inputs.len(), results.len());
        let mut all: Vec<_> =
            inputs.iter().zip(results).map(|(&input, &result)| self.screen(input, result)).collect();
        if T::DIGITS == f64::MANTISSA_DIGITS as i32 && self.bound > 0.0 && all.len() > SUSPECTS {
            // Most suspects tie at one place. Scrambling their order spreads the choice over the domain.
            let scrambled = |suspect: &Measured<T>| Random(suspect.input.x.into().to_bits()).next();
            all.select_nth_unstable_by_key(SUSPECTS, |suspect| {
                (Reverse(suspect.ulp.to_bits()), scrambled(suspect))
            });
            all.truncate(SUSPECTS);
            let mut constants = Consts::new().expect("there is memory");
            for suspect in &mut all {
                let (result, expected): (f64, f64) = (suspect.result.into(), suspect.expected.into());
                if suspect.ulp > 0.0 && [suspect.ulp, result, expected].iter().all(|x| x.is_finite()) {
                    let error =
                        precise(self.name, suspect.input, &mut constants).sub(&big(result), BITS, NEAREST);
                    let ulp = error.div(&big(last_place::<T>(expected)), 64, NEAREST).abs();
                    suspect.ulp = ulp.to_string().parse().expect("it prints as a number");
                }
            }
        }
        all.into_iter().max_by(|a, b| a.ulp.total_cmp(&b.ulp)).expect("there are inputs")
    }

    fn screen<T: Real>(&self, input: Input<T>, result: T) -> Measured<T> {
        let truth = if self.bound == 0.0 {
            T::exact(self.name, input.x, input.y).into()
        } else {
            quick(self.name, input)
        };
        let (expected, got): (T, f64) = (T::nearest(truth), result.into());
        let is_special = |x: f64| x == 0.0 || x.is_infinite();
        // A result may round to zero or infinity on one side and not the other, but a limit is no rounding.
        let is_limit = is_special(truth)
            && (is_special(input.x.into())
                || input.x.into().abs() == 1.0
                || is_special(input.y.into()) && self.name != "powi" && self.parameters == 2);
        let ulp = if truth.is_nan() || got.is_nan() {
            if truth.is_nan() == got.is_nan() { 0.0 } else { f64::INFINITY }
        } else if truth.is_sign_negative() != got.is_sign_negative() {
            f64::INFINITY
        } else if got == truth || (got.is_infinite() && got == Into::<f64>::into(expected)) {
            0.0
        } else if self.bound == 0.0 || is_limit {
            f64::INFINITY
        } else {
            let greatest: f64 = T::nearest(f64::INFINITY).step(-1).into();
            let places = |x: f64| {
                let unit = last_place::<T>(truth.abs().min(greatest));
                if x.is_infinite() { greatest / unit + 1.0 } else { x.abs() / unit }
            };
            (places(got) - places(truth)).abs()
        };
        Measured { ulp, input, result, expected }
    }
}

fn last_place<T: Real>(x: f64) -> f64 {
    let exponent = if x == 0.0 { i32::MIN } else { libm::frexp(x).1 };
    libm::ldexp(1.0, exponent.max(3 - T::MAX_EXP) - T::DIGITS)
}

/// Each with both signs and both neighbours.
fn special_values<T: Real>() -> Vec<T> {
    let powers =
        [T::DIGITS - 1, T::DIGITS, T::MAX_EXP - 1, 2 - T::MAX_EXP].map(|power| libm::ldexp(1.0, power));
    let (top, bottom) = (f64::from(T::MAX_EXP), f64::from(T::MAX_EXP + T::DIGITS - 2));
    let edges = [top, top * LN_2, (top + 1.0) * LN_2, bottom, bottom * LN_2];
    // These come closest to a multiple of π/2.
    let hardest = [libm::ldexp(16_367_173.0, 72), libm::ldexp(6_381_956_970_095_103.0, 797)];
    let plain = [0.0, 0.5, 1.0, 2.0, 2.5, 3.0, 8.0, 10.0, 44.0, 1e6, FRAC_PI_2, f64::INFINITY];
    let values = plain.into_iter().chain(powers).chain(edges).chain(hardest);
    values.flat_map(|x| [x, -x]).flat_map(|x| [-1, 0, 1].map(|places| T::nearest(x).step(places))).collect()
}

/// SplitMix64.
struct Random(u64);

impl Random {
    fn next(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(0x9E37_79B9_7F4A_7C15);
        let z = (self.0 ^ (self.0 >> 30)).wrapping_mul(0xBF58_476D_1CE4_E5B9);
        let z = (z ^ (z >> 27)).wrapping_mul(0x94D0_49BB_1331_11EB);
        z ^ (z >> 31)
    }

    fn below(&mut self, end: u64) -> u64 {
        self.next() % end
    }

    /// From -1 to 1.
    fn signed(&mut self) -> f64 {
        self.next() as i64 as f64 / i64::MAX as f64
    }

    fn value<T: Real>(&mut self) -> T {
        let unit = self.signed();
        let small = libm::ldexp(self.signed(), -(self.below(T::DIGITS as u64 + 4) as i32));
        T::nearest(match self.below(10) {
            0 | 1 => return T::with_bits(self.next()),
            2 => libm::ldexp(small, 4 - T::MAX_EXP),
            3 => small,
            4 => unit.signum() + small,
            5 => unit,
            6 => unit * 2.0,
            7 => unit * 8.0,
            8 => (unit * 64.0).round() / 2.0,
            _ => unit * f64::from(T::MAX_EXP + T::DIGITS),
        })
    }
}

fn quick<T: Real>(name: &str, input: Input<T>) -> f64 {
    let (x, y) = (input.x.into(), input.y.into());
    match name {
        "exp" => libm::exp(x),
        "exp2" => libm::exp2(x),
        "exp_m1" => libm::expm1(x),
        "erf" => libm::erf(x),
        "ln" => libm::log(x),
        "ln_1p" => libm::log1p(x),
        "log2" => libm::log2(x),
        "log10" => libm::log10(x),
        "log" => libm::log(x) / libm::log(y),
        "powf" => x.powf(y),
        "powi" => x.powf(input.n.into()),
        "cbrt" => libm::cbrt(x),
        "hypot" => libm::hypot(x, y),
        "sin" => libm::sin(x),
        "cos" => libm::cos(x),
        "tan" => libm::tan(x),
        "asin" => libm::asin(x),
        "acos" => libm::acos(x),
        "atan" => libm::atan(x),
        "atan2" => libm::atan2(x, y),
        "sinh" => libm::sinh(x),
        "cosh" => libm::cosh(x),
        "tanh" => libm::tanh(x),
        "asinh" => libm::asinh(x),
        // libm's gives numbers for some negative arguments.
        "acosh" if x < 1.0 => f64::NAN,
        "acosh" => libm::acosh(x),
        "atanh" => libm::atanh(x),
        _ => panic!("no reference for `{name}`"),
    }
}

const BITS: usize = 256;
const NEAREST: RoundingMode = RoundingMode::ToEven;

/// The exponent is set apart, so that nothing rests on how subnormals convert.
fn big(x: f64) -> BigFloat {
    let (factor, exponent) = libm::frexp(x);
    let mut big = BigFloat::from_f64(factor, BITS);
    big.set_exponent(exponent);
    big
}

/// The result must be finite.
fn precise<T: Real>(name: &str, input: Input<T>, constants: &mut Consts) -> BigFloat {
    let (p, r, c) = (BITS, NEAREST, constants);
    let second = if name == "powi" { input.n.into() } else { input.y.into() };
    let (x, y, one) = (big(input.x.into()), big(second), big(1.0));
    // `exp_m1` and `ln_1p` cancel this many bits.
    let more = p + libm::frexp(input.x.into()).1.min(0).unsigned_abs() as usize;
    let signed = |value: BigFloat, negative| if negative { value.neg() } else { value };
    match name {
        "exp" => x.exp(p, r, c),
        "exp2" => x.mul(&c.ln_2(p, r), p, r).exp(p, r, c),
        "exp_m1" => x.exp(more, r, c).sub(&one, p, r),
        "erf" => {
            // The series whose terms are all positive: (2x²)ⁿ x / (2n + 1)!!.
            let square = x.mul(&x, p, r);
            let (mut term, mut sum) = (x.clone(), x);
            for n in 1..200 {
                term = term.mul(&square, p, r).div(&big(f64::from(n) + 0.5), p, r);
                sum = sum.add(&term, p, r);
            }
            sum.add(&sum, p, r).div(&square.exp(p, r, c).mul(&c.pi(p, r).sqrt(p, r), p, r), p, r)
        }
        "ln" => x.ln(p, r, c),
        "ln_1p" => x.add(&one, more, r).ln(p, r, c),
        "log2" => x.ln(p, r, c).div(&c.ln_2(p, r), p, r),
        "log10" => x.ln(p, r, c).div(&c.ln_10(p, r), p, r),
        "log" => x.ln(p, r, c).div(&y.ln(p, r, c), p, r),
        "powf" | "powi" => {
            signed(x.abs().ln(p, r, c).mul(&y, p, r).exp(p, r, c), x.is_negative() && second % 2.0 != 0.0)
        }
        "cbrt" => x.cbrt(p, r),
        "hypot" => x.mul(&x, p, r).add(&y.mul(&y, p, r), p, r).sqrt(p, r),
        "sin" => x.sin(p, r, c),
        "cos" => x.cos(p, r, c),
        "tan" => x.tan(p, r, c),
        "asin" => x.asin(p, r, c),
        "acos" => x.acos(p, r, c),
        "atan" => x.atan(p, r, c),
        "atan2" => {
            let angle = x.div(&y, p, r).abs().atan(p, r, c);
            signed(if y.is_negative() { c.pi(p, r).sub(&angle, p, r) } else { angle }, x.is_negative())
        }
        "sinh" => x.sinh(p, r, c),
        "cosh" => x.cosh(p, r, c),
        "tanh" => x.tanh(p, r, c),
        "asinh" => x.asinh(p, r, c),
        "acosh" => x.acosh(p, r, c),
        "atanh" => x.atanh(p, r, c),
        _ => panic!("no reference for `{name}`"),
    }
}
