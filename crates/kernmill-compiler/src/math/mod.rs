//! Float functions, written once in the kernel language.
//!
//! PTX has no libm, and WGSL's built-ins are loose or wrong at the edges, so [`Expand`] inlines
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
pub mod fast;
pub mod half;
#[allow(clippy::unnecessary_cast, reason = "`double` needs them")]
mod single;

pub use single::{EXP as EXP_COEFFICIENTS, LN_2_PARTS, TANH as TANH_COEFFICIENTS};

use std::ops::{Add, Mul};

use crate::ir::{Kernel, Op, Pass, Rewriter, Stmt, Ty};
use crate::lang::description::{Callee, Describe, TwinOf};
use crate::lang::intrinsic::intrinsics;
use crate::{Refusal, Result, lower};

intrinsics! {
    /// `a * b + c`. It is one instruction on a GPU, and two on the CPU, where not every processor can fuse them.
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
    ($($name:literal $arity:tt: $($ty:ident $($function:ident)::+),+;)*) => {
        pub const ROWS: &[(&str, Ty)] = &[$($(($name, Ty::$ty),)+)*];

        pub fn callee(name: &str, ty: Ty) -> Option<Callee> {
            fn of<F, A, R, D: Describe>(_: F, _: impl TwinOf<F, A, R, D>) -> Callee {
                D::callee()
            }
            match (name, ty) {
                $($(($name, Ty::$ty) => Some(of($($function)::+, $($function)::+::twin)),)+)*
                _ => None,
            }
        }

        /// Hands `visitor` the function `name` whose first parameter is a `ty`.
        pub fn on_host<V: Visitor>(name: &str, ty: Ty, visitor: V) -> Option<V::Output> {
            match (name, ty) {
                $($(($name, Ty::$ty) => Some(visitor.visit(table!(@binary $arity $($function)::+))),)+)*
                _ => None,
            }
        }
    };
    (@binary 1 $function:path) => { #[inline(always)] |x, ()| $function(x) };
    (@binary 2 $function:path) => { $function };
}

table! {
    "from_f16" 1: U32 half::from_f16;
    "to_f16" 1: F32 half::to_f16;
    "to_bf16" 1: F32 half::to_bf16;

    "unsigned_zero" 1: F32 single::exact::unsigned_zero, F64 double::exact::unsigned_zero;
    "rem" 2: F32 single::exact::rem, F64 double::exact::rem;
    "rem_euclid" 2: F32 single::exact::rem_euclid, F64 double::exact::rem_euclid;
    "div_euclid" 2: F32 single::exact::div_euclid, F64 double::exact::div_euclid;
    "copysign" 2: F32 single::exact::copysign, F64 double::exact::copysign;
    "signum" 1: F32 single::exact::signum, F64 double::exact::signum;
    "round" 1: F32 single::exact::round, F64 double::exact::round;
    "fract" 1: F32 single::exact::fract, F64 double::exact::fract;
    "to_radians" 1: F32 single::exact::to_radians, F64 double::exact::to_radians;
    "to_degrees" 1: F32 single::exact::to_degrees, F64 double::exact::to_degrees;

    "exp" 1: F32 single::exponential::exp, F64 double::exponential::exp;
    "exp2" 1: F32 single::exponential::exp2, F64 double::exponential::exp2;
    "exp_m1" 1: F32 single::exponential::exp_m1, F64 double::exponential::exp_m1;
    "erf" 1: F32 single::exponential::erf, F64 double::exponential::erf;

    "ln" 1: F32 single::logarithm::ln, F64 double::logarithm::ln;
    "ln_1p" 1: F32 single::logarithm::ln_1p, F64 double::logarithm::ln_1p;
    "log2" 1: F32 single::logarithm::log2, F64 double::logarithm::log2;
    "log10" 1: F32 single::logarithm::log10, F64 double::logarithm::log10;
    "log" 2: F32 single::logarithm::log, F64 double::logarithm::log;

    "powf" 2: F32 single::power::powf, F64 double::power::powf;
    "powi" 2: F32 single::power::powi, F64 double::power::powi;
    "cbrt" 1: F32 single::power::cbrt, F64 double::power::cbrt;
    "hypot" 2: F32 single::power::hypot, F64 double::power::hypot;

    "sin" 1: F32 single::trigonometric::sin, F64 double::trigonometric::sin;
    "cos" 1: F32 single::trigonometric::cos, F64 double::trigonometric::cos;
    "tan" 1: F32 single::trigonometric::tan, F64 double::trigonometric::tan;
    "near_sin" 1: F32 single::trigonometric::near_sin, F64 double::trigonometric::near_sin;
    "near_cos" 1: F32 single::trigonometric::near_cos, F64 double::trigonometric::near_cos;
    "near_tan" 1: F32 single::trigonometric::near_tan, F64 double::trigonometric::near_tan;
    "asin" 1: F32 single::trigonometric::asin, F64 double::trigonometric::asin;
    "acos" 1: F32 single::trigonometric::acos, F64 double::trigonometric::acos;
    "atan" 1: F32 single::trigonometric::atan, F64 double::trigonometric::atan;
    "atan2" 2: F32 single::trigonometric::atan2, F64 double::trigonometric::atan2;

    "sinh" 1: F32 single::hyperbolic::sinh, F64 double::hyperbolic::sinh;
    "cosh" 1: F32 single::hyperbolic::cosh, F64 double::hyperbolic::cosh;
    "tanh" 1: F32 single::hyperbolic::tanh, F64 double::hyperbolic::tanh;
    "asinh" 1: F32 single::hyperbolic::asinh, F64 double::hyperbolic::asinh;
    "acosh" 1: F32 single::hyperbolic::acosh, F64 double::hyperbolic::acosh;
    "atanh" 1: F32 single::hyperbolic::atanh, F64 double::hyperbolic::atanh;

    "fast::exp2" 1: F32 single::exponential::exp2;
    "fast::log2" 1: F32 single::logarithm::log2;
    "fast::sin" 1: F32 single::trigonometric::sin;
    "fast::cos" 1: F32 single::trigonometric::cos;
    "fast::recip" 1: F32 single::power::recip;
    "fast::recip_sqrt" 1: F32 single::power::recip_sqrt;
}

/// Another row, and the magnitude below which it gives the same bits as `name`.
///
/// The branch for huge angles keeps a loop from vectorising, so the CPU should take it once for a batch.
pub fn without_branch(name: &str, ty: Ty) -> Option<(&'static str, f64)> {
    let row = match name.trim_start_matches("fast::") {
        "sin" => "near_sin",
        "cos" => "near_cos",
        "tan" => "near_tan",
        _ => return None,
    };
    Some((row, if ty == Ty::F32 { single::FAR.into() } else { double::FAR }))
}

/// Inlines each function that the target does not have.
pub fn expand(kernel: &Kernel, native: &dyn Fn(&str) -> bool) -> Result<Kernel> {
    let mut expand = Expand { native, refusal: None };
    let expanded = expand.run(kernel);
    expand.refusal.map_or(Ok(expanded), Err)
}

struct Expand<'a> {
    native: &'a dyn Fn(&str) -> bool,
    refusal: Option<Refusal>,
}

impl Pass for Expand<'_> {
    fn stmt(&mut self, r: &mut Rewriter, stmt: &Stmt) {
        let (value, name, operands) = match *stmt {
            Stmt::Let(value) if let Op::Math(name, a, b) = r.old[value].op => (value, name, [a, b]),
            _ => return self.copy(r, stmt),
        };
        let ty = r.old[operands[0]].ty;
        let inlined = match callee(name, ty) {
            Some(_) if (self.native)(name) => Ok(None),
            Some(Callee::Function(function)) => {
                let operands: Vec<_> = self.values(r, &operands);
                lower::scalar_function(r.b, function, &operands)
            }
            _ => Err(Refusal::new(
                r.old[value].position,
                format!("`{name}` cannot be used on this type in a kernel"),
            )),
        };
        match inlined {
            Ok(Some(result)) => r.define(value, result),
            other => {
                self.refusal = self.refusal.take().or(other.err());
                self.copy(r, stmt);
            }
        }
    }
}
