//! Float functions, written once in the kernel language.
//!
//! PTX has no libm, and WGSL's built-ins are loose or wrong at the edges, so [`Expand`] inlines
//! these for GPUs. The CPU executor runs the same Rust over whole batches, as one instruction.
//!
//! Those for `f32` use neither a fused multiply-add nor 64-bit integers, which a wgpu adapter may
//! lack, and find special cases by bits, since its driver may assume that there are none.

mod exact;
pub mod fast;
mod half;

use crate::ir::{Kernel, Op, Pass, Rewriter, Stmt, Ty};
use crate::lang::description::{Callee, Describe, TwinOf};
use crate::lang::intrinsic::intrinsics;
use crate::{Refusal, Result, lower};

intrinsics! {
    /// `x` itself, but no compiler may fuse or reorder the operations on its two sides.
    fn math::opaque[T](x: T) -> T = x;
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
        fn callee(name: &str, ty: Ty) -> Option<Callee> {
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
    "rem" 2: F32 exact::rem_f32;
}

/// Inlines each function that the target does not have.
pub fn expand(kernel: &Kernel, native: fn(&str) -> bool) -> Result<Kernel> {
    let mut expand = Expand { native, refusal: None };
    let expanded = expand.run(kernel);
    expand.refusal.map_or(Ok(expanded), Err)
}

struct Expand {
    native: fn(&str) -> bool,
    refusal: Option<Refusal>,
}

impl Pass for Expand {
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
