//! The methods that all numbers have, and those of floats and `bool`.

use std::cmp::Ordering;

use half::{bf16, f16};
use kernmill_macros::twins;

use crate::abi::probe::InKernel;
use crate::abi::resolution::{Concrete, ConcreteStdFloat};
use crate::float::{Float, FloatBits};
use crate::number::{Arithmetic, HasExtremes};

/// These are not inherent methods on the host, so they do not go before a user's trait.
#[twins(T)]
#[built_in(Conversion)]
pub trait OwnMethods<T: Arithmetic> {
    #[typed]
    fn cast<U: Arithmetic>(self) -> U;
    #[on_host(T: Float)]
    #[built_in(Math)]
    fn erf(self) -> T;
}

#[twins(T)]
#[library_only]
#[built_in(Number)]
pub trait LibraryMethods<T: Arithmetic> {
    /// `is_nan`, for integers too.
    fn is_unordered(self) -> bool;
    /// The high half of the unsigned product.
    fn mul_high(self, other: T) -> T;
    /// `T::BITS`, which for `usize` only the compiler knows.
    fn type_bits(self) -> u32;
}

#[twins(T)]
#[built_in(Number)]
#[decoys_for(T: HasExtremes)]
pub trait NumberMethods<T: Arithmetic> {
    fn min(self, other: T) -> T;
    fn max(self, other: T) -> T;

    fn clamp(self, min: T, max: T) -> T {
        assert!(min <= max, "`clamp` needs min <= max, but min is {min:?} and max is {max:?}");
        if self.is_unordered() {
            self
        } else if self < min {
            min
        } else if self > max {
            max
        } else {
            self
        }
    }
}

impl<T: Arithmetic> NumberMethods<T> for InKernel<T> {}

#[twins(T)]
#[on_host(T: Concrete)]
#[decoys_for(T: FloatBits)]
#[built_in(Conversion)]
pub trait FloatMethods<T: Float> {
    #[typed]
    fn to_bits(self) -> <T as FloatBits>::Bits;
    #[typed]
    fn from_bits(bits: <T as FloatBits>::Bits) -> T;

    #[on_host()]
    fn recip(self) -> T {
        T::ONE / self
    }

    #[on_host()]
    fn is_finite(self) -> bool {
        self.to_bits() & !T::SIGN < T::INFINITY.to_bits()
    }

    #[on_host()]
    fn is_infinite(self) -> bool {
        self.to_bits() & !T::SIGN == T::INFINITY.to_bits()
    }

    fn is_normal(self) -> bool {
        self.is_finite() && self.to_bits() & !T::SIGN >= T::MIN_POSITIVE.to_bits()
    }

    #[on_host(T: ConcreteStdFloat)]
    fn is_subnormal(self) -> bool {
        let magnitude = self.to_bits() & !T::SIGN;
        magnitude != T::Bits::ZERO && magnitude < T::MIN_POSITIVE.to_bits()
    }

    fn is_sign_negative(self) -> bool {
        self.to_bits() >= T::SIGN
    }

    fn is_sign_positive(self) -> bool {
        self.to_bits() < T::SIGN
    }

    #[on_host(T: ConcreteStdFloat)]
    fn sin_cos(self) -> (T, T) {
        (self.sin(), self.cos())
    }

    fn total_cmp(&self, other: &T) -> Ordering {
        let key = |x: T| if x.is_sign_negative() { !x.to_bits() } else { x.to_bits() | T::SIGN };
        key(*self).partial_cmp(&key(*other)).unwrap_or(Ordering::Equal)
    }
}

impl<T: Float> FloatMethods<T> for InKernel<T> {}

pub trait Half: Float {
    /// The bits of an `f64` that `from_f64` looks at. For a `bf16`, `half` drops the low word before it rounds.
    const ROUNDED_BITS: u64;
}

impl Half for f16 {
    const ROUNDED_BITS: u64 = u64::MAX;
}

impl Half for bf16 {
    const ROUNDED_BITS: u64 = u64::MAX << 32;
}

#[twins(T)]
pub trait HalfMethods<T: Half> {
    fn from_f32(value: f32) -> T {
        value.cast()
    }

    fn from_f64(value: f64) -> T {
        let kept = crate::derivative::with_derivative(
            value,
            |x| f64::from_bits(x.to_bits() & T::ROUNDED_BITS),
            |_, seed| seed,
        );
        if value.is_nan() { value } else { kept }.cast()
    }

    fn to_f32(self) -> f32 {
        self.cast()
    }

    fn to_f64(self) -> f64 {
        self.cast()
    }
}

#[twins(bool)]
pub trait BoolMethods {
    fn then<T>(self, value: impl FnOnce() -> T) -> Option<T> {
        if self { Some(value()) } else { None }
    }

    fn then_some<T>(self, value: T) -> Option<T> {
        if self { Some(value) } else { None }
    }
}
