//! Replaces each function of [`math`] that a target lacks by its body.

use kernmill_lang::math;

use crate::ir::*;
use crate::{Refusal, Result, lower};

pub fn expand(kernel: &Kernel, is_native: &dyn Fn(Math) -> bool) -> Result<Kernel> {
    let mut expand = Expand { is_native, refusal: None };
    let expanded = expand.run(kernel);
    expand.refusal.map_or(Ok(expanded), Err)
}

struct Expand<'a> {
    is_native: &'a dyn Fn(Math) -> bool,
    refusal: Option<Refusal>,
}

impl Pass for Expand<'_> {
    fn stmt(&mut self, r: &mut Rewriter, stmt: &Stmt) {
        let (value, function, operands) = match *stmt {
            Stmt::Let(value) if let Op::Math(function, a, b) = r.old[value].op => (value, function, [a, b]),
            _ => return self.copy(r, stmt),
        };
        let inlined = match math::body(function, r.old[operands[0]].ty.scalar()) {
            Some(_) if (self.is_native)(function) => Ok(None),
            Some(body) => {
                let operands: Vec<_> = self.values(r, &operands);
                lower::scalar_function(r.b, body, &operands)
            }
            None => {
                let message = format!("`{function:?}` cannot be used on this type in a kernel");
                Err(Refusal::new(r.old[value].position, message))
            }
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
