//! Elementwise methods. A name that Rust has means what it means in Rust, and one that only NumPy has
//! means what it means there.

use super::map::Operand;
use crate::array::graph::rule::Marks;
use crate::ops::numbers::{Class, class, is_integer, maximum, minimum};
use crate::ops::overflow::is_minus_one;
use crate::{Array, Element, Float, Integer, Number, Numeric, device, device_fn};

macro_rules! of_one {
    ($($(#[$doc:meta])* $name:ident -> $result:ty = |$x:ident: $ty:ty| $body:expr;)*) => {$(
        $(#[$doc])*
        #[track_caller]
        pub fn $name(&self) -> Array<$result> {
            self.mapped(stringify!($name), device_fn!(|$x: $ty| $body))
        }
    )*};
    ($($name:ident)*) => {
        of_one! {$(
            #[doc = concat!("[`Float::", stringify!($name), "`] of each element.")]
            $name -> T = |x: T| x.$name();
        )*}
    };
}

macro_rules! of_two {
    ($($(#[$doc:meta])* $name:ident -> $result:ty = |$a:ident, $b:ident| $body:expr;)*) => {$(
        $(#[$doc])*
        #[track_caller]
        pub fn $name(&self, other: impl Operand<T>) -> Array<$result> {
            self.zip(stringify!($name), other, device_fn!(|$a: T, $b: T| $body), false)
        }
    )*};
    ($($name:ident)*) => {
        of_two! {$(
            #[doc = concat!("[`Float::", stringify!($name), "`] of each pair of elements.")]
            $name -> T = |a, b| a.$name(b);
        )*}
    };
}

pub(super) use of_one;

/// Whether Rust's remainder lacks the divisor's sign, which Python's has.
#[device]
fn overshoots<T: Number>(remainder: T, divisor: T) -> bool {
    remainder != T::ZERO && (remainder < T::ZERO) != (divisor < T::ZERO)
}

#[device]
fn remainder<T: Number>(a: T, b: T) -> T {
    let remainder = a % b;
    if overshoots(remainder, b) {
        remainder + b
    } else if remainder == T::ZERO {
        // A zero with the divisor's sign. A constant would have no derivative.
        (remainder + 1f32.copysign(b.cast()).cast::<T>()) % T::ONE
    } else {
        remainder
    }
}

#[device]
fn integer_remainder<T: Number>(a: T, b: T) -> T {
    // Rust's `MIN % -1` is a fault, though only the quotient overflows.
    let remainder = a % if is_minus_one(b) { T::ONE } else { b };
    if overshoots(remainder, b) { remainder + b } else { remainder }
}

/// `(a / b).floor()` would be one too high where the quotient rounds up to a whole number.
#[device]
fn floor_divide<T: Float>(a: T, b: T) -> T {
    let remainder = a % b;
    let quotient = a / b;
    let whole = ((a - remainder) / b).round();
    let floor = if overshoots(remainder, b) { whole - T::ONE } else { whole };
    if b == T::ZERO {
        quotient
    } else if floor == T::ZERO {
        floor.copysign(quotient)
    } else {
        floor
    }
}

/// By Horner's rule, with the highest power's coefficient first.
#[device]
#[allow(clippy::needless_range_loop, reason = "a range unrolls")]
pub(super) fn polynomial<T: Float, const N: usize>(x: T, coefficients: [T; N]) -> T {
    let mut value = coefficients[0];
    #[unroll]
    for k in 1..N {
        value = value.mul_add(x, coefficients[k]);
    }
    value
}

impl<T: Numeric> Array<T> {
    /// Where the elements are equal.
    #[track_caller]
    pub fn equal(&self, other: impl Operand<T>) -> Array<bool> {
        self.zip("equal", other, T::equality(), false)
    }

    /// Where they are not.
    #[track_caller]
    pub fn not_equal(&self, other: impl Operand<T>) -> Array<bool> {
        !self.zip("not_equal", other, T::equality(), false)
    }
}

impl<T: Number> Array<T> {
    of_two! {
        /// Where this one's element is less.
        less -> bool = |a, b| a < b;
        /// Where it is less or equal.
        less_equal -> bool = |a, b| a <= b;
        /// Where it is greater.
        greater -> bool = |a, b| a > b;
        /// Where it is greater or equal.
        greater_equal -> bool = |a, b| a >= b;
        /// The greater of each pair, or NaN if either is, as in NumPy.
        maximum -> T = |a, b| if a == b { a.max(b) } else { self::maximum(a, b) };
        /// The lesser of each pair, or NaN if either is, as in NumPy.
        minimum -> T = |a, b| if a == b { a.min(b) } else { self::minimum(a, b) };
        /// The greater of each pair. A NaN gives way to the other, as in Rust's `max`.
        fmax -> T = |a, b| a.max(b);
        /// The lesser of each pair. A NaN gives way to the other, as in Rust's `min`.
        fmin -> T = |a, b| a.min(b);
    }

    /// The remainder with the divisor's sign, as NumPy's `%`. Rust's `%` has the dividend's.
    #[track_caller]
    pub fn remainder(&self, other: impl Operand<T>) -> Self {
        let function = match const { is_integer::<T>() } {
            true => device_fn!(self::integer_remainder),
            false => device_fn!(self::remainder),
        };
        self.zip("remainder", other, function, is_integer::<T>())
    }

    /// The quotient rounded down, as NumPy's `//`. Between integers, Rust's `/` rounds toward zero.
    #[track_caller]
    pub fn floor_divide(&self, other: impl Operand<T>) -> Self {
        let function = match const { class::<T>() } {
            Class::Float => {
                device_fn!(|a: T, b: T| self::floor_divide(a.cast::<f32>(), b.cast::<f32>()).cast::<T>())
            }
            Class::WideFloat => {
                device_fn!(|a: T, b: T| self::floor_divide(a.cast::<f64>(), b.cast::<f64>()).cast::<T>())
            }
            _ => device_fn!(|a: T, b: T| {
                let quotient = a / b;
                if overshoots(a % b, b) { quotient - T::ONE } else { quotient }
            }),
        };
        self.zip("floor_divide", other, function, is_integer::<T>())
    }

    /// The magnitude.
    #[track_caller]
    pub fn abs(&self) -> Self {
        let function = match const { class::<T>() } {
            Class::Float => device_fn!(|x: T| x.cast::<f32>().abs().cast::<T>()),
            Class::WideFloat => device_fn!(|x: T| x.cast::<f64>().abs().cast::<T>()),
            _ => device_fn!(|x: T| if x < T::ZERO { T::ZERO - x } else { x }),
        };
        self.arithmetic("abs", function)
    }

    /// -1, 0 or 1, as each element is negative, zero or positive. A NaN stays.
    #[track_caller]
    pub fn sign(&self) -> Self {
        let sign = device_fn!(|x: T| match x {
            _ if x > T::ZERO => T::ONE,
            _ if x < T::ZERO => (-1i32).cast::<T>(),
            _ if x == T::ZERO => T::ZERO,
            _ => f32::NAN.cast::<T>(),
        });
        self.mapped("sign", sign)
    }

    /// Each element less the one before it along `axis`, and that again until it has been done `order` times.
    #[track_caller]
    pub fn diff(&self, order: usize, axis: isize) -> Self {
        self.then("diff", || {
            let len = self.shape()[self.axis(axis)?];
            if order >= len {
                return Ok(self.slice_axis(axis, ..0));
            }
            Ok((1..=order)
                .fold(self.clone(), |x, done| x.slice_axis(axis, 1..) - x.slice_axis(axis, ..len - done)))
        })
    }

    /// Each element times itself.
    #[track_caller]
    pub fn square(&self) -> Self {
        self.arithmetic("square", device_fn!(|x: T| x * x))
    }

    /// Zero in place of each negative element. A NaN stays.
    #[track_caller]
    pub fn relu(&self) -> Self {
        self.in_source_order("relu", |x| {
            // The derivative is told from the result, so that the input need never be stored.
            x.map(device_fn!(|x: T| self::maximum(x, T::ZERO))).with_cotangents(&[&x.node], |y, seed, _| {
                Ok(Some(seed.only_where(&y.map(device_fn!(|y: T| y != T::ZERO)), Marks::Scattered)))
            })
        })
    }

    /// Each element within `min..=max`, as NumPy's `clip`: a NaN stays, and `max` wins if they cross.
    #[track_caller]
    pub fn clamp(&self, min: impl Operand<T>, max: impl Operand<T>) -> Self {
        self.zip_two(
            "clamp",
            min,
            max,
            device_fn!(|x: T, min: T, max: T| self::minimum(self::maximum(x, min), max)),
        )
    }
}

impl<T: Integer> Array<T> {
    /// Each element to the power of `exponent`. It wraps as `*` does, and a negative exponent is a fault.
    #[track_caller]
    pub fn pow(&self, exponent: impl Operand<T>) -> Self {
        self.zip("pow", exponent, device_fn!(self::integer_power), true)
    }
}

/// By squaring, from the exponent's last bit.
#[device]
fn integer_power<T: Integer>(mut base: T, mut exponent: T) -> T {
    assert!(exponent >= T::ZERO, "an integer has no power of {exponent}: `cast` it to a float");
    let mut power = T::ONE;
    while exponent > T::ZERO {
        power *= if exponent & T::ONE == T::ONE { base } else { T::ONE };
        exponent = exponent >> 1;
        base *= if exponent > T::ZERO { base } else { T::ONE };
    }
    power
}

/// The greater's power is taken out, so that neither overflows.
#[device]
fn log_of_two_powers<T: Float>(a: T, b: T) -> T {
    let (greater, lesser) = if a > b { (a, b) } else { (b, a) };
    // The difference of two equal infinities would be NaN.
    if a == b && a.is_infinite() {
        (a + b) * 0.5f32.cast::<T>()
    } else {
        greater + (lesser - greater).exp().ln_1p()
    }
}

impl<T: Float> Array<T> {
    of_two! {
        /// `ln(exp(a) + exp(b))` of each pair, with no overflow on the way.
        logaddexp -> T = |a, b| self::log_of_two_powers(a.cast::<T::Working>(), b.cast::<T::Working>()).cast::<T>();
    }

    of_one!(signum sqrt recip floor ceil trunc round round_ties_even fract to_radians to_degrees);
    of_one!(exp exp2 exp_m1 ln log2 log10 ln_1p);
    of_one!(cbrt sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh erf);
    of_two!(copysign rem_euclid div_euclid log powf hypot atan2);

    of_one! {
        /// Where it is NaN.
        is_nan -> bool = |x: T| x.is_nan();
        /// Where it is neither infinite nor NaN.
        is_finite -> bool = |x: T| x.is_finite();
        /// Where it is an infinity.
        is_infinite -> bool = |x: T| x.is_infinite();
    }

    /// Each element to an integer power.
    #[track_caller]
    pub fn powi(&self, n: i32) -> Self {
        self.mapped("powi", device_fn!(|x: T| x.powi(n)))
    }

    /// `self * a + b`, rounded once.
    #[track_caller]
    pub fn mul_add(&self, a: impl Operand<T>, b: impl Operand<T>) -> Self {
        self.zip_two("mul_add", a, b, device_fn!(|x: T, a: T, b: T| x.mul_add(a, b)))
    }
}

impl Array<bool> {
    /// `then` where this is true, and `otherwise` elsewhere, as NumPy's `where`. Both are computed.
    #[track_caller]
    pub fn select<T: Element>(&self, then: impl Operand<T>, otherwise: impl Operand<T>) -> Array<T> {
        self.zip_two("select", then, otherwise, device_fn!(|mask: bool, a: T, b: T| if mask { a } else { b }))
    }
}
