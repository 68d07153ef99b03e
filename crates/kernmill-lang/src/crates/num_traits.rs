//! num-traits' `Float`, as the bound of generic code.
//!
//! The macros add [`NumFloat`] wherever they see that bound. It is never in scope, so its twins are found only on a type
//! parameter, and they compete with no others on `f32` itself.

use kernmill_macros::twins;

use crate::abi::operators::{self as twin, Primitive};
use crate::abi::resolution::{Concrete, ConcreteStdFloat};
use crate::data::Data;
use crate::float::{Float, FloatBits};
use crate::foreign::relabel;
use crate::number::{Arithmetic, HasExtremes};

/// It brings no method of the host's with it, which could be confused with those of num-traits.
#[diagnostic::on_unimplemented(
    message = "in a kernel, a `num_traits::Float` must be `f32` or `f64`, and this is `{Self}`"
)]
pub trait NumFloat:
    NumFloatTwins
    + Data
    + Primitive
    + FloatBits
    + HasExtremes
    + Concrete
    + ConcreteStdFloat
    + twin::Add<Output = Self>
    + twin::Sub<Output = Self>
    + twin::Mul<Output = Self>
    + twin::Div<Output = Self>
    + twin::Rem<Output = Self>
    + twin::Neg<Output = Self>
{
}

impl NumFloat for f32 {}
impl NumFloat for f64 {}

pub trait HasNative: Copy {
    /// The type itself, under a name that has kernmill's methods.
    type Native: Float;
}

impl<T: Float> HasNative for T {
    type Native = T;
}

macro_rules! float_twins {
    (
        constants: $($constant:ident $value:expr),*;
        functions: $($function:ident($($argument:ident),*)),*;
        tests: $($test:ident),*;
    ) => {
        /// Each twin demands the real trait, so a user's own `num_traits::Float` gets none.
        #[twins(Self)]
        #[found_on(f32)]
        pub trait NumFloatTwins: HasNative {
            $(fn $constant() -> Self where Self: ::num_traits::Float {
                relabel::<Self, Self::Native>($value)
            })*

            $(fn $function(self, $($argument: Self),*) -> Self where Self: ::num_traits::Float {
                relabel(relabel::<Self::Native, Self>(self).$function($(relabel($argument)),*))
            })*

            $(fn $test(self) -> bool where Self: ::num_traits::Float {
                relabel::<Self::Native, Self>(self).$test()
            })*

            fn powi(self, n: i32) -> Self where Self: ::num_traits::Float {
                relabel(relabel::<Self::Native, Self>(self).powi(n))
            }

            fn sin_cos(self) -> (Self, Self) where Self: ::num_traits::Float {
                (self.sin(), self.cos())
            }

            fn from<N: Arithmetic>(number: N) -> Option<Self> where Self: ::num_traits::Float {
                Some(relabel(number.cast::<Self::Native>()))
            }
        }
    };
}

float_twins! {
    constants: zero <Self::Native>::ZERO, neg_zero -<Self::Native>::ZERO, one <Self::Native>::ONE,
        nan <Self::Native>::NAN, infinity <Self::Native>::INFINITY, neg_infinity <Self::Native>::NEG_INFINITY,
        epsilon <Self::Native>::EPSILON, min_value <Self::Native>::MIN, max_value <Self::Native>::MAX,
        min_positive_value <Self::Native>::MIN_POSITIVE;
    functions: abs(), signum(), copysign(sign), min(other), max(other), clamp(min, max), recip(), sqrt(), mul_add(a, b),
        floor(), ceil(), trunc(), round(), fract(), to_radians(), to_degrees(), exp(), exp2(), exp_m1(), ln(), log2(),
        log10(), log(base), ln_1p(), powf(n), cbrt(), hypot(other), sin(), cos(), tan(), asin(), acos(), atan(), atan2(x),
        sinh(), cosh(), tanh(), asinh(), acosh(), atanh();
    tests: is_nan, is_finite, is_infinite, is_normal, is_sign_negative, is_sign_positive;
}

impl NumFloatTwins for f64 {}
