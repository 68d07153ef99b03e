//! Differentiation in forward mode. Each value gets a *tangent* for each *direction*, which is its derivative along that. The tangents go
//! through the same branches and loops as the values, so nothing has to be remembered.
//!
//! With `x` and `y` as the directions:
//!
//! ```text
//!                      along x               along y
//! v0 = Mul(x, y)       y                     x
//! v1 = Add(v0, x)      t1 = Add(y, 1.0)      x
//! v2 = Mul(v1, 3.0)    t2 = Mul(t1, 3.0)     t3 = Mul(x, 3.0)
//! ```
//!
//! A [`function`] has a direction for each input. A [`kernel`] has one, which its buffers' shadows give.

pub mod function;
pub mod kernel;

use super::activity::converted_half;
use super::rules::{ChainRule, Primal};
use super::{Inliner, Tangent, derivative_ty};
use crate::Refusal;
use crate::ir::*;

/// The variables that hold one tangent of a variable.
#[derive(Clone, Copy)]
struct TangentVar {
    value: Var,
    is_live: Var,
}

/// The tangents of the values and variables so far.
struct Tangents {
    inliner: Inliner,
    directions: usize,
    /// Those of each old value that has some, along each direction.
    values: IdMap<Value, Vec<Tangent>>,
    vars: IdMap<Var, Vec<TangentVar>>,
    /// The first reason why there is no derivative.
    refusal: Option<Refusal>,
}

/// It looks up the primal's new values as any pass does.
impl Pass for Tangents {}

impl Tangents {
    fn new(directions: usize, inliner: Inliner) -> Self {
        Self { inliner, directions, values: IdMap::default(), vars: IdMap::default(), refusal: None }
    }

    fn of(&self, r: &mut Rewriter, old: Value) -> Vec<Tangent> {
        let none = || vec![Tangent::none(r.b, derivative_ty(r.old[old].ty)); self.directions];
        self.values.get(old).cloned().unwrap_or_else(none)
    }

    /// Writes the tangents of a value that has just been computed.
    fn operation(&mut self, r: &mut Rewriter, value: Value) {
        let Def { ty, op, .. } = r.old[value];
        if let Some(source) = converted_half(r.old, op) {
            return self.values.insert(value, self.of(r, source));
        }
        let operands = op.operands();
        let primal = Primal {
            op: op.map(|operand| self.value(r, operand)),
            result: self.value(r, value),
            is_active: operands.iter().map(|&operand| self.values.contains(operand)).collect(),
        };
        let rule = match ChainRule::of(r.b, &primal, self.inliner) {
            Ok(rule) => rule,
            Err(refusal) => {
                self.refusal.get_or_insert(refusal);
                return;
            }
        };
        let by_operand = Vec::from_iter(operands.iter().map(|&operand| self.of(r, operand)));
        let along = |direction: usize| {
            let operands = Vec::from_iter(by_operand.iter().map(|tangents| tangents[direction]));
            rule.apply(r.b, derivative_ty(ty), &operands)
        };
        self.values.insert(value, (0..self.directions).map(along).collect());
    }

    fn get(&mut self, r: &mut Rewriter, value: Value, var: Var) {
        let vars = self.holders(r, var);
        let get = |var: TangentVar| Tangent { value: r.b.get(var.value), is_live: r.b.get(var.is_live) };
        self.values.insert(value, vars.into_iter().map(get).collect());
    }

    fn set(&mut self, r: &mut Rewriter, var: Var, value: Value) {
        for (var, tangent) in self.holders(r, var).into_iter().zip(self.of(r, value)) {
            r.b.set(var.value, tangent.value);
            r.b.set(var.is_live, tangent.is_live);
        }
    }

    fn holders(&mut self, r: &mut Rewriter, var: Var) -> Vec<TangentVar> {
        let ty = derivative_ty(r.old.vars[var.index()]);
        let holder = |_| TangentVar { value: r.b.var(ty), is_live: r.b.var(Ty::Bool) };
        self.vars.get_or_insert_with(var, || (0..self.directions).map(holder).collect()).clone()
    }
}
