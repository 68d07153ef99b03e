//! The bound of kernels that are generic over floats.

use half::{bf16, f16};
use kernmill_macros::twins;

use crate::abi::operators as twin;
use crate::abi::probe::InKernel;
use crate::number::{Integer, Number};

/// A float's bits, for the library's own generic code.
pub trait FloatBits {
    #[doc(hidden)]
    type Bits: Integer;
    /// The bits of the sign.
    #[doc(hidden)]
    const SIGN: Self::Bits;
    #[doc(hidden)]
    const MIN_POSITIVE: Self;
}

/// Declares each function once: as a method of `Float`, for the four types, and as the intrinsic of that name
/// in the family that its row gives.
macro_rules! float {
    ($($(#[$doc:meta])* $family:ident::$name:ident($($argument:ident),*);)*) => {
        /// `f16`, `bf16`, `f32` or `f64`.
        ///
        /// Its methods are those of `f32`, and `erf`. The two 16-bit types compute in `f32` and round.
        ///
        /// ```
        /// # use kernmill::prelude::*;
        /// #[kernel]
        /// fn round_down<T: Float>(x: &mut [T]) {
        ///     let i = thread::index();
        ///     x[i] = if x[i].is_finite() { x[i].floor() } else { T::ZERO };
        /// }
        ///
        /// let mut x = Device::best()?.upload(&[2.5f32, -0.5])?;
        /// round_down(&mut x).launch_each()?;
        /// assert_eq!(x.read()?, [2.0, -1.0]);
        /// # Ok::<(), kernmill::Error>(())
        /// ```
        pub trait Float: Number<Total = Self> + twin::Neg<Output = Self> + FloatBits {
            /// `f32` for the 16-bit types, and otherwise the type itself.
            #[doc(hidden)]
            type Working: Float;

            /// Infinity.
            const INFINITY: Self;
            /// Negative infinity.
            const NEG_INFINITY: Self;
            /// Not a number.
            const NAN: Self;
            /// The distance from one to the next greater value.
            const EPSILON: Self;

            $($(#[$doc])* fn $name(self, $($argument: Self),*) -> Self;)*

            /// The error function.
            fn erf(self) -> Self;

            /// `self` to an integer power.
            fn powi(self, n: i32) -> Self;

            /// One over `self`.
            fn recip(self) -> Self {
                Self::ONE / self
            }

            /// Whether it is NaN.
            fn is_nan(self) -> bool {
                self.partial_cmp(&self).is_none()
            }

            /// Whether it is neither infinite nor NaN.
            fn is_finite(self) -> bool {
                self.abs() < Self::INFINITY
            }

            /// Whether it is an infinity.
            fn is_infinite(self) -> bool {
                self.abs() == Self::INFINITY
            }

            /// Where this cannot be called, the host's `erf` is some other trait's.
            #[doc(hidden)]
            fn kernels_need_float_in_scope(self) {}
        }

        float!(@for f32 in f32, u32, libm::erff; $($name($($argument),*))*);
        float!(@for f64 in f64, u64, libm::erf; $($name($($argument),*))*);
        float!(@for f16 in f32, u16, libm::erff; $($name($($argument),*))*);
        float!(@for bf16 in f32, u16, libm::erff; $($name($($argument),*))*);

        #[twins(T)]
        #[decoys_for(T: FloatBits)]
        pub trait FloatFunctions<T: Float> {
            $(#[built_in($family)] fn $name(self, $($argument: T),*) -> T;)*
            #[built_in(Math)]
            fn powi(self, n: i32) -> T;
            #[built_in(Number)]
            fn is_nan(self) -> bool;
        }
    };
    (@for $ty:ident in $wide:ident, $bits:ty, $erf:path; $($name:ident($($argument:ident),*))*) => {
        impl FloatBits for $ty {
            type Bits = $bits;
            const SIGN: $bits = 1 << (<$bits>::BITS - 1);
            const MIN_POSITIVE: Self = $ty::MIN_POSITIVE;
        }

        impl Float for $ty {
            type Working = $wide;
            const INFINITY: Self = $ty::INFINITY;
            const NEG_INFINITY: Self = $ty::NEG_INFINITY;
            const NAN: Self = $ty::NAN;
            const EPSILON: Self = $ty::EPSILON;

            $(fn $name(self, $($argument: Self),*) -> Self {
                $wide::$name(self.cast(), $($argument.cast()),*).cast()
            })*

            fn erf(self) -> Self {
                $erf(self.cast()).cast()
            }

            fn powi(self, n: i32) -> Self {
                $wide::powi(self.cast(), n).cast()
            }
        }
    };
}

float! {
    /// The magnitude.
    Number::abs();
    /// One with the sign of `self`, or NaN.
    Math::signum();
    /// The magnitude of `self` with the sign of `sign`.
    Math::copysign(sign);
    /// The square root.
    Number::sqrt();
    /// `self * a + b`, rounded once.
    Number::mul_add(a, b);
    /// Rounds down.
    Number::floor();
    /// Rounds up.
    Number::ceil();
    /// Rounds toward zero.
    Number::trunc();
    /// Rounds to the nearest integer, and halves away from zero.
    Math::round();
    /// Rounds to the nearest integer, and halves to the even one.
    Number::round_ties_even();
    /// What `trunc` removes.
    Math::fract();
    /// The remainder that is never negative.
    Math::rem_euclid(divisor);
    /// The quotient that goes with `rem_euclid`.
    Math::div_euclid(divisor);
    /// From degrees.
    Math::to_radians();
    /// From radians.
    Math::to_degrees();
    /// e to the power `self`.
    Math::exp();
    /// Two to the power `self`.
    Math::exp2();
    /// `exp() - 1`, accurate near zero.
    Math::exp_m1();
    /// The natural logarithm.
    Math::ln();
    /// The logarithm to base two.
    Math::log2();
    /// The logarithm to base ten.
    Math::log10();
    /// The logarithm to any base.
    Math::log(base);
    /// `(1 + self).ln()`, accurate near zero.
    Math::ln_1p();
    /// `self` to the power `n`.
    Math::powf(n);
    /// The cube root.
    Math::cbrt();
    /// The length of a vector with these two sides.
    Math::hypot(other);
    /// The sine.
    Math::sin();
    /// The cosine.
    Math::cos();
    /// The tangent.
    Math::tan();
    /// The inverse sine.
    Math::asin();
    /// The inverse cosine.
    Math::acos();
    /// The inverse tangent.
    Math::atan();
    /// The angle of the point (`x`, `self`).
    Math::atan2(x);
    /// The hyperbolic sine.
    Math::sinh();
    /// The hyperbolic cosine.
    Math::cosh();
    /// The hyperbolic tangent.
    Math::tanh();
    /// The inverse hyperbolic sine.
    Math::asinh();
    /// The inverse hyperbolic cosine.
    Math::acosh();
    /// The inverse hyperbolic tangent.
    Math::atanh();
}

impl<T: Float> FloatFunctions<T> for InKernel<T> {}
