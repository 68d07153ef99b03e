//! Replaces each function of [`math`] that a target has no instruction for by its code.
//!
//! ```text
//! v0 = math Fract(x)             is_finite = Lt(And(Bitcast(x), 0x7fffffff), 0x7f800000)
//!                                v0 = Select(is_finite, Sub(x, Trunc(x)), NaN)
//! ```

use kernmill_lang::abi::description::Describer;
use kernmill_lang::abi::types::Scalar;
use kernmill_lang::math;

use crate::ir::*;
use crate::{Refusal, Result, lower};

/// Finds the code of a function by the type of its first operand, as [`math::body`] does.
pub type MathLibrary = fn(Math, Scalar) -> Option<Describer>;

/// A function stays as it is if `is_native` says so, or if `library` leaves it out.
pub fn expand(kernel: &Kernel, library: MathLibrary, is_native: &dyn Fn(Math) -> bool) -> Result<Kernel> {
    let mut pass = ExpandMath { library, is_native, refusal: None };
    let mut expanded = pass.run(kernel);
    // The code of one function may use another.
    let is_left = |kernel: &Kernel, stmt: &Stmt| {
        matches!(*stmt, Stmt::Let(value) if matches!(kernel[value].op, Op::Math(function, a, _)
            if !is_native(function) && library(function, kernel[a].ty.scalar()).is_some()))
    };
    while pass.refusal.is_none() && contains(&expanded.body, &|stmt| is_left(&expanded, stmt)) {
        expanded = pass.run(&expanded);
    }
    pass.refusal.map_or(Ok(expanded), Err)
}

struct ExpandMath<'a> {
    library: MathLibrary,
    is_native: &'a dyn Fn(Math) -> bool,
    /// The first, if there have been several.
    refusal: Option<Refusal>,
}

impl Pass for ExpandMath<'_> {
    fn stmt(&mut self, r: &mut Rewriter, stmt: &Stmt) {
        if let Stmt::Let(value) = *stmt {
            match self.expanded(r, r.old[value]) {
                Ok(Some(result)) => return r.define(value, result),
                Ok(None) => {}
                Err(refusal) => _ = self.refusal.get_or_insert(refusal),
            }
        }
        self.copy(r, stmt);
    }
}

impl ExpandMath<'_> {
    /// Writes the code of an operation and gives its result, unless the operation stays as it is.
    fn expanded(&mut self, r: &mut Rewriter, def: Def) -> Result<Option<Value>> {
        let Op::Math(function, a, b) = def.op else { return Ok(None) };
        let ty = r.old[a].ty.scalar();
        if !math::ROWS.contains(&(function, ty)) {
            let message = format!("`{function:?}` cannot be used on this type in a kernel");
            return Err(Refusal::new(def.position, message));
        }
        let Some(code) = (self.library)(function, ty).filter(|_| !(self.is_native)(function)) else {
            return Ok(None);
        };
        let operands = [a, b].map(|operand| self.value(r, operand));
        lower::scalar_function(r.b, code, &operands)
    }
}
