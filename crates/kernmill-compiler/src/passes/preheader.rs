//! Works out, before a counted loop, where its [affine](crate::analysis::induction) values start and how they move.

use crate::analysis::induction::Induction;
use crate::ir::*;

/// It takes values of the old kernel, and writes values of the new one.
pub struct Preheader<'a, 'b> {
    pub r: &'a mut Rewriter<'b>,
    pub range: &'a For,
    pub induction: &'a Induction,
    /// The new value of each old one in the first iteration.
    first_values: IdMap<Value, Value>,
}

impl<'a, 'b> Preheader<'a, 'b> {
    pub fn new(r: &'a mut Rewriter<'b>, range: &'a For, induction: &'a Induction) -> Self {
        Self { r, range, induction, first_values: IdMap::default() }
    }

    /// What an invariant or affine value is in the first iteration.
    pub fn first(&mut self, old: Value) -> Value {
        if let Some(&known) = self.first_values.get(old) {
            return known;
        }
        let Def { ty, op, .. } = self.r.old[old];
        let new = match self.induction.var_of(old) {
            Some(var) => self.r.b.get(var),
            None if old == self.range.index => self.first(self.range.start),
            None if op.is_global() || self.induction.is_defined_within(old) => {
                let op = op.map(|operand| self.first(operand));
                self.r.b.op(ty, op)
            }
            None => self.r.values[old.index()].expect("it was defined before the loop"),
        };
        self.first_values.insert(old, new);
        new
    }

    /// How much an affine value grows in each iteration.
    pub fn stride(&mut self, old: Value) -> Value {
        let Def { ty, op, .. } = self.r.old[old];
        let op = match op {
            _ if self.induction.is_invariant(old) => Op::Const(0),
            _ if old == self.range.index => Op::Const(1),
            Op::Binary(op @ (BinOp::Mul | BinOp::Shl), a, b) if self.induction.is_invariant(b) => {
                Op::Binary(op, self.stride(a), self.first(b))
            }
            Op::Binary(BinOp::Mul, a, b) => Op::Binary(BinOp::Mul, self.first(a), self.stride(b)),
            _ => op.map(|operand| self.stride(operand)),
        };
        self.r.b.op(ty, op)
    }
}
