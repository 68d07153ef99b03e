//! Float functions, written once in the kernel language.
//!
//! PTX has no libm, and WGSL's built-ins are loose or wrong at the edges, so the pass `expand_math` inlines
//! these for GPUs. The CPU executor runs the same Rust over whole batches, as one instruction, but for
//! `exp` and `tanh` of `f32` on AVX-512.
//!
//! Those for `f32` use no 64-bit integers, which a wgpu adapter may lack, and find special cases by
//! bits, since its driver may assume that there are none. They keep their bounds whether or not
//! [`multiply_add`] is fused. Where two results are both computed and one is chosen, that is so that
//! the CPU's loops vectorise.

/// The files that are written once over `Real` and `Bits`, and compiled in both `single` and `double`.
macro_rules! families {
    () => {
        #[path = "exact.rs"]
        pub mod exact;
        #[path = "exponential.rs"]
        pub mod exponential;
        #[path = "hyperbolic.rs"]
        pub mod hyperbolic;
        #[path = "logarithm.rs"]
        pub mod logarithm;
        #[path = "parts.rs"]
        pub mod parts;
        #[path = "power.rs"]
        pub mod power;
        #[path = "trigonometric.rs"]
        pub mod trigonometric;
        #[path = "wide.rs"]
        pub mod wide;
    };
}

pub mod derivatives;
#[allow(clippy::duplicate_mod, reason = "the families are compiled once for each type")]
mod double;
pub mod half;
#[allow(clippy::unnecessary_cast, reason = "`double` needs them")]
mod single;

pub use single::{EXP as EXP_COEFFICIENTS, LN_2_PARTS, TANH as TANH_COEFFICIENTS};

use std::ops::{Add, Mul};

use crate::abi::built_in::intrinsics;
use crate::abi::description::{Callee, Describe, Describer, TwinOf};
use crate::abi::intrinsic::Math;
use crate::abi::types::Scalar;

intrinsics! {
    /// `a * b + c`. It is one instruction on a GPU, and two on the CPU, where not every processor can fuse them.
    Number::MulAdd:
    fn math::multiply_add[T: Mul<Output = T> + Add<Output = T>](a: T, b: T, c: T) -> T = a * b + c;
}

/// Takes a function of the table, so that it can be inlined into a loop.
pub trait Visitor {
    type Output;

    fn visit<A: Copy, B: Copy, R: Copy>(
        self,
        function: impl Fn(A, B) -> R + Copy + Send + Sync + 'static,
    ) -> Self::Output;
}

/// Each row gives a function's name, its number of parameters, and its code for each type of the first.
macro_rules! table {
    ($($name:ident $arity:tt: $($ty:ident $($function:ident)::+),+;)*) => {
        pub const ROWS: &[(Math, Scalar)] = &[$($((Math::$name, Scalar::$ty),)+)*];

        /// The code of `function` whose first parameter is a `ty`, as a twin.
        pub fn body(function: Math, ty: Scalar) -> Option<Describer> {
            fn of<F, A, R, D: Describe>(_: F, _: impl TwinOf<F, A, R, D>) -> Option<Describer> {
                if let Callee::Function(describer) = D::callee() { Some(describer) } else { None }
            }
            match function {
                $(Math::$name => match ty {
                    $(Scalar::$ty => of($($function)::+, $($function)::+::twin),)+
                    _ => None,
                },)*
            }
        }

        /// Hands `visitor` the same code, as rustc compiles it.
        pub fn on_host<V: Visitor>(function: Math, ty: Scalar, visitor: V) -> Option<V::Output> {
            match (function, ty) {
                $($((Math::$name, Scalar::$ty) => Some(visitor.visit(table!(@binary $arity $($function)::+))),)+)*
                _ => None,
            }
        }
    };
    (@binary 1 $function:path) => { #[inline(always)] |x, ()| $function(x) };
    (@binary 2 $function:path) => { $function };
}

table! {
    FromF16 1: U32 half::from_f16;
    ToF16 1: F32 half::to_f16;
    ToBf16 1: F32 half::to_bf16;

    UnsignedZero 1: F32 single::exact::unsigned_zero, F64 double::exact::unsigned_zero;
    Rem 2: F32 single::exact::rem, F64 double::exact::rem;
    RemEuclid 2: F32 single::exact::rem_euclid, F64 double::exact::rem_euclid;
    DivEuclid 2: F32 single::exact::div_euclid, F64 double::exact::div_euclid;
    Copysign 2: F32 single::exact::copysign, F64 double::exact::copysign;
    Signum 1: F32 single::exact::signum, F64 double::exact::signum;
    Round 1: F32 single::exact::round, F64 double::exact::round;
    Fract 1: F32 single::exact::fract, F64 double::exact::fract;
    ToRadians 1: F32 single::exact::to_radians, F64 double::exact::to_radians;
    ToDegrees 1: F32 single::exact::to_degrees, F64 double::exact::to_degrees;

    Exp 1: F32 single::exponential::exp, F64 double::exponential::exp;
    Exp2 1: F32 single::exponential::exp2, F64 double::exponential::exp2;
    ExpM1 1: F32 single::exponential::exp_m1, F64 double::exponential::exp_m1;
    Erf 1: F32 single::exponential::erf, F64 double::exponential::erf;

    Ln 1: F32 single::logarithm::ln, F64 double::logarithm::ln;
    Ln1p 1: F32 single::logarithm::ln_1p, F64 double::logarithm::ln_1p;
    Log2 1: F32 single::logarithm::log2, F64 double::logarithm::log2;
    Log10 1: F32 single::logarithm::log10, F64 double::logarithm::log10;
    Log 2: F32 single::logarithm::log, F64 double::logarithm::log;

    Powf 2: F32 single::power::powf, F64 double::power::powf;
    Powi 2: F32 single::power::powi, F64 double::power::powi;
    Cbrt 1: F32 single::power::cbrt, F64 double::power::cbrt;
    Hypot 2: F32 single::power::hypot, F64 double::power::hypot;

    Sin 1: F32 single::trigonometric::sin, F64 double::trigonometric::sin;
    Cos 1: F32 single::trigonometric::cos, F64 double::trigonometric::cos;
    Tan 1: F32 single::trigonometric::tan, F64 double::trigonometric::tan;
    NearSin 1: F32 single::trigonometric::near_sin, F64 double::trigonometric::near_sin;
    NearCos 1: F32 single::trigonometric::near_cos, F64 double::trigonometric::near_cos;
    NearTan 1: F32 single::trigonometric::near_tan, F64 double::trigonometric::near_tan;
    Asin 1: F32 single::trigonometric::asin, F64 double::trigonometric::asin;
    Acos 1: F32 single::trigonometric::acos, F64 double::trigonometric::acos;
    Atan 1: F32 single::trigonometric::atan, F64 double::trigonometric::atan;
    Atan2 2: F32 single::trigonometric::atan2, F64 double::trigonometric::atan2;

    Sinh 1: F32 single::hyperbolic::sinh, F64 double::hyperbolic::sinh;
    Cosh 1: F32 single::hyperbolic::cosh, F64 double::hyperbolic::cosh;
    Tanh 1: F32 single::hyperbolic::tanh, F64 double::hyperbolic::tanh;
    Asinh 1: F32 single::hyperbolic::asinh, F64 double::hyperbolic::asinh;
    Acosh 1: F32 single::hyperbolic::acosh, F64 double::hyperbolic::acosh;
    Atanh 1: F32 single::hyperbolic::atanh, F64 double::hyperbolic::atanh;

    FastExp2 1: F32 single::exponential::exp2;
    FastLog2 1: F32 single::logarithm::log2;
    FastSin 1: F32 single::trigonometric::sin;
    FastCos 1: F32 single::trigonometric::cos;
    FastRecip 1: F32 single::power::recip;
    FastRecipSqrt 1: F32 single::power::recip_sqrt;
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
