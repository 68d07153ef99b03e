//! Fuses a product and a sum into one multiply-add, where both come from functions marked `fast_math`.
//!
//! ```text
//! v0 = FastMath(Mul(a, b))
//! v1 = FastMath(Sub(c, v0))      v1 = FastMath(Fma(Neg(a), b, c))
//! v2 = Add(v0, v1)               v2 = Add(v0, v1)                    this sum is strict
//! ```
//!
//! This is the only place where that happens. Every emitter forbids the driver to do it for itself.
//!
//! A strict sum with -0.0, which is where `sum` starts, is its other term. That is folded here and no earlier, since a
//! mark on the sum would pass to a strict product.

use crate::ir::*;

pub fn fuse(kernel: &Kernel) -> Kernel {
    let is_marked = kernel.value_ids().filter_map(|value| Some((marked(kernel, value)?, ()))).collect();
    Fuse { use_counts: kernel.use_counts(), is_marked }.run(kernel)
}

/// For a target that gains nothing by fusing.
pub fn remove_marks(kernel: &Kernel) -> Kernel {
    RemoveMarks.run(kernel)
}

/// The operation that `value` marks as `fast_math`, if it is such a mark.
fn marked(kernel: &Kernel, value: Value) -> Option<Value> {
    if let Op::Unary(UnOp::FastMath, operation) = kernel[value].op { Some(operation) } else { None }
}

struct RemoveMarks;

impl Pass for RemoveMarks {
    fn stmt(&mut self, r: &mut Rewriter, stmt: &Stmt) {
        match *stmt {
            Stmt::Let(mark) if let Some(operation) = marked(r.old, mark) => {
                let new = self.value(r, operation);
                r.define(mark, new);
            }
            _ => self.copy(r, stmt),
        }
    }
}

struct Fuse {
    use_counts: Vec<u32>,
    is_marked: IdMap<Value, ()>,
}

impl Pass for Fuse {
    fn stmt(&mut self, r: &mut Rewriter, stmt: &Stmt) {
        match *stmt {
            Stmt::Let(mark)
                if let Some(fused) = marked(r.old, mark).and_then(|sum| self.multiply_add(r, sum)) =>
            {
                let new = r.b.unary(UnOp::FastMath, fused);
                r.define(mark, new);
            }
            Stmt::Let(sum)
                if let Def { ty, op: Op::Binary(BinOp::Add, term, zero), .. } = r.old[sum]
                    && ty.is_float()
                    && r.old.constant(zero) == Some(ty.float_bits(-0.0))
                    && !self.is_marked.contains(sum)
                    && marked(r.old, term).is_none() =>
            {
                let new = self.value(r, term);
                r.define(sum, new);
            }
            _ => self.copy(r, stmt),
        }
    }
}

impl Fuse {
    /// Writes `sum` as a multiply-add, if it adds or subtracts a marked product.
    fn multiply_add(&mut self, r: &mut Rewriter, sum: Value) -> Option<Value> {
        let old = r.old;
        let Op::Binary(op @ (BinOp::Add | BinOp::Sub), a, b) = old[sum].op else { return None };
        let first = Term::of(old, a);
        let second = if op == BinOp::Sub { Term::of(old, b).negated() } else { Term::of(old, b) };
        // Of two products, it pays to fuse one that nothing else needs.
        let [product, addend] = [[first, second], [second, first]]
            .into_iter()
            .filter(|[product, _]| product.factors(old).is_some())
            .min_by_key(|[product, _]| self.use_counts[product.value.index()])?;
        let [x, y] = product.factors(old)?;
        let x = self.signed(r, Term { value: x, ..product });
        let y = self.value(r, y);
        let addend = self.signed(r, addend);
        Some(r.b.op(old[sum].ty, Op::Fma(x, y, addend)))
    }

    fn signed(&mut self, r: &mut Rewriter, term: Term) -> Value {
        let value = self.value(r, term.value);
        if term.is_negated { r.b.unary(UnOp::Neg, value) } else { value }
    }
}

/// A term of a sum.
#[derive(Clone, Copy)]
struct Term {
    value: Value,
    is_negated: bool,
}

impl Term {
    fn of(kernel: &Kernel, value: Value) -> Self {
        match kernel[value].op {
            Op::Unary(UnOp::Neg, inner) => Self { value: inner, is_negated: true },
            _ => Self { value, is_negated: false },
        }
    }

    fn negated(self) -> Self {
        Self { is_negated: !self.is_negated, ..self }
    }

    /// Its two factors, if it is a product that may fuse.
    fn factors(self, kernel: &Kernel) -> Option<[Value; 2]> {
        let product = marked(kernel, self.value)?;
        if let Op::Binary(BinOp::Mul, a, b) = kernel[product].op { Some([a, b]) } else { None }
    }
}
