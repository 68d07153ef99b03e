//! Float functions, written once in the kernel language.
//!
//! PTX has no libm, and WGSL's built-ins are loose or wrong at the edges. So the pass `expand_math` inlines the [`body`] of each of these.
//! The interpreter runs the same Rust [`on_host`], as one instruction over a whole batch.
//!
//! | Where | What |
//! |---|---|
//! | `generic/` | The algorithms, for either precision |
//! | `single.rs`, `double.rs` | The constants and polynomials of `f32` and `f64` |
//! | `half.rs` | Conversions of the 16-bit floats |
//! | `derivatives.rs` | The derivative of each function |
//!
//! Some things in the code follow from where it must run:
//!
//! - The `f32` functions use no 64-bit integers, which a wgpu adapter may lack.
//! - Special cases are found by their bits, since a driver may assume that no float is NaN or infinite.
//! - The error bounds hold whether or not `multiply_add` is fused.
//! - Two results are often both computed before one is chosen, so that the CPU's loops vectorise.

pub mod derivatives;
#[allow(clippy::duplicate_mod, reason = "`generic` is compiled once for each precision")]
mod double;
pub mod half;
#[allow(clippy::unnecessary_cast, reason = "`double` needs them")]
mod single;

use crate::abi::built_in::intrinsics;
use crate::abi::description::{Callee, Describe, Describer, TwinOf};
use crate::abi::intrinsic::Math;
use crate::abi::types::Scalar;

intrinsics! {
    /// `a * b + c`. It is fused, except in wasm, which has no instruction for that.
    Number::MulAdd:
    fn math::multiply_add[T: crate::float::Float](a: T, b: T, c: T) -> T =
        if cfg!(target_family = "wasm") { a * b + c } else { a.mul_add(b, c) };
}

/// Takes a function of the table by its own type and not as a pointer, so that it can be inlined into a loop.
pub trait Visitor {
    type Output;

    fn visit<A: Copy, B: Copy, R: Copy>(
        self,
        function: impl Fn(A, B) -> R + Copy + Send + Sync + 'static,
    ) -> Self::Output;
}

/// Each row gives a function's name, its number of parameters, and its code for each type that the first may have.
macro_rules! table {
    (
        for one type { $($name:ident $arity:tt: $ty:ident $($function:ident)::+;)* }
        for both precisions { $($both:ident $both_arity:tt: $module:ident::$code:ident;)* }
    ) => {
        table! {
            $($name $arity: $ty $($function)::+;)*
            $($both $both_arity: F32 single::generic::$module::$code, F64 double::generic::$module::$code;)*
        }
    };
    ($($name:ident $arity:tt: $($ty:ident $($function:ident)::+),+;)*) => {
        /// Each function, with each type that its first parameter may have.
        pub const ROWS: &[(Math, Scalar)] = &[$($((Math::$name, Scalar::$ty),)+)*];

        fn find_body<const WITH_F64: bool>(function: Math, ty: Scalar) -> Option<Describer> {
            // The outer `match` has no catch-all, so a function with no row is an error from rustc.
            match function {
                $(Math::$name => match ty {
                    $(Scalar::$ty if WITH_F64 || !matches!(Scalar::$ty, Scalar::F64) => {
                        describer_of($($function)::+, $($function)::+::twin)
                    })+
                    _ => None,
                },)*
            }
        }

        /// Hands `visitor` the same code as [`body`] describes, as rustc compiles it.
        pub fn on_host<V: Visitor>(function: Math, ty: Scalar, visitor: V) -> Option<V::Output> {
            Some(match (function, ty) {
                $($((Math::$name, Scalar::$ty) => visitor.visit(table!(@binary $arity $($function)::+)),)+)*
                _ => return None,
            })
        }
    };
    (@binary 1 $function:path) => { #[inline(always)] |x, ()| $function(x) };
    (@binary 2 $function:path) => { $function };
}

table! {
    for one type {
        FromF16 1: U32 half::from_f16;
        ToF16 1: F32 half::to_f16;
        ToBf16 1: F32 half::to_bf16;

        FastExp2 1: F32 single::generic::exponential::exp2;
        FastLog2 1: F32 single::generic::logarithm::log2;
        FastSin 1: F32 single::generic::trigonometric::sin;
        FastCos 1: F32 single::generic::trigonometric::cos;
        FastRecip 1: F32 single::generic::power::recip;
        FastRecipSqrt 1: F32 single::generic::power::recip_sqrt;
    }

    for both precisions {
        UnsignedZero 1: exact::unsigned_zero;
        StopGradient 1: exact::unchanged;
        Linear 2: exact::negative_zero;
        Rem 2: exact::rem;
        RemEuclid 2: exact::rem_euclid;
        DivEuclid 2: exact::div_euclid;
        Copysign 2: exact::copysign;
        Signum 1: exact::signum;
        Round 1: exact::round;
        Fract 1: exact::fract;
        ToRadians 1: exact::to_radians;
        ToDegrees 1: exact::to_degrees;

        Exp 1: exponential::exp;
        Exp2 1: exponential::exp2;
        ExpM1 1: exponential::exp_m1;
        Erf 1: exponential::erf;

        Ln 1: logarithm::ln;
        Ln1p 1: logarithm::ln_1p;
        Log2 1: logarithm::log2;
        Log10 1: logarithm::log10;
        Log 2: logarithm::log;

        Powf 2: power::powf;
        Powi 2: power::powi;
        Cbrt 1: power::cbrt;
        Hypot 2: power::hypot;

        Sin 1: trigonometric::sin;
        Cos 1: trigonometric::cos;
        Tan 1: trigonometric::tan;
        NearSin 1: trigonometric::near_sin;
        NearCos 1: trigonometric::near_cos;
        NearTan 1: trigonometric::near_tan;
        Asin 1: trigonometric::asin;
        Acos 1: trigonometric::acos;
        Atan 1: trigonometric::atan;
        Atan2 2: trigonometric::atan2;

        Sinh 1: hyperbolic::sinh;
        Cosh 1: hyperbolic::cosh;
        Tanh 1: hyperbolic::tanh;
        Asinh 1: hyperbolic::asinh;
        Acosh 1: hyperbolic::acosh;
        Atanh 1: hyperbolic::atanh;
    }
}

/// The code of `function` whose first parameter is a `ty`.
pub fn body(function: Math, ty: Scalar) -> Option<Describer> {
    find_body::<true>(function, ty)
}

/// As [`body`], but with nothing for `f64`. A program that calls only this does not link the code of those functions.
pub fn body_without_f64(function: Math, ty: Scalar) -> Option<Describer> {
    find_body::<false>(function, ty)
}

/// What describes a device function to the compiler. Only the types of the function and its twin matter.
fn describer_of<F, A, R, D: Describe>(_: F, _: impl TwinOf<F, A, R, D>) -> Option<Describer> {
    if let Callee::Function(describer) = D::callee() { Some(describer) } else { None }
}

/// Another row, and the magnitude below which it gives the same bits as `function`.
///
/// The branch for huge angles keeps a loop from vectorising, so the CPU should take it once for a batch.
pub fn without_branch(function: Math, ty: Scalar) -> Option<(Math, f64)> {
    let row = match function {
        Math::Sin | Math::FastSin => Math::NearSin,
        Math::Cos | Math::FastCos => Math::NearCos,
        Math::Tan => Math::NearTan,
        _ => return None,
    };
    Some((row, if ty == Scalar::F32 { single::FAR.into() } else { double::FAR }))
}
