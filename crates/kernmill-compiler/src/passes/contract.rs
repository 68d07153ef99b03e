//! Fuses a product and a sum into one multiply-add, where both come from functions marked `fast_math`.
//!
//! This is the only place where that happens. Every emitter forbids the driver to do it for itself.

use crate::ir::*;

/// With `fuses` false it only takes the marks away, for a target that gains nothing by them.
pub fn contract(kernel: &Kernel, fuses: bool) -> Kernel {
    let mut uses = vec![0; kernel.values.len()];
    walk(&kernel.body, &mut |stmt| kernel.uses(stmt).iter().for_each(|value| uses[value.index()] += 1));
    Contract { fuses, uses }.run(kernel)
}

struct Contract {
    fuses: bool,
    uses: Vec<u32>,
}

/// A term of a sum.
#[derive(Clone, Copy)]
struct Term {
    value: Value,
    is_negated: bool,
}

impl Term {
    fn new(kernel: &Kernel, value: Value, is_negated: bool) -> Self {
        match kernel[value].op {
            Op::Unary(UnOp::Neg, inner) => Self { value: inner, is_negated: !is_negated },
            _ => Self { value, is_negated },
        }
    }

    /// Its two factors, if it is a product that may fuse.
    fn factors(self, kernel: &Kernel) -> Option<[Value; 2]> {
        let Op::Unary(UnOp::FastMath, product) = kernel[self.value].op else { return None };
        if let Op::Binary(BinOp::Mul, a, b) = kernel[product].op { Some([a, b]) } else { None }
    }
}

impl Pass for Contract {
    fn stmt(&mut self, r: &mut Rewriter, stmt: &Stmt) {
        let (marked, result) = match *stmt {
            Stmt::Let(marked) if let Op::Unary(UnOp::FastMath, result) = r.old[marked].op => (marked, result),
            _ => return self.copy(r, stmt),
        };
        let new = match self.fuses {
            true => {
                let result = self.fused(r, result).unwrap_or_else(|| self.value(r, result));
                r.b.unary(UnOp::FastMath, result)
            }
            false => self.value(r, result),
        };
        r.define(marked, new);
    }
}

impl Contract {
    fn fused(&mut self, r: &mut Rewriter, sum: Value) -> Option<Value> {
        let old = r.old;
        let Op::Binary(op @ (BinOp::Add | BinOp::Sub), a, b) = old[sum].op else { return None };
        let (first, second) = (Term::new(old, a, false), Term::new(old, b, op == BinOp::Sub));
        // Of two products, it pays to fuse one that nothing else needs.
        let ([x, y], product, addend) = [(first, second), (second, first)]
            .into_iter()
            .filter_map(|(product, addend)| Some((product.factors(old)?, product, addend)))
            .min_by_key(|(_, product, _)| self.uses[product.value.index()])?;
        let [x, y, addend] = [(x, product.is_negated), (y, false), (addend.value, addend.is_negated)].map(
            |(value, is_negated)| {
                let value = self.value(r, value);
                if is_negated { r.b.unary(UnOp::Neg, value) } else { value }
            },
        );
        Some(r.b.op(old[sum].ty, Op::Fma(x, y, addend)))
    }
}
