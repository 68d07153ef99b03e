//! Branches: one whose condition is known loses its other side, and a small one becomes selects (if-conversion).

use super::{Simplify, SmallBranches, keep_agreed};
use crate::ir::*;

/// Both sides of a branch are computed if together they have no more operations than this.
const MOST_SPECULATED: usize = 8;
/// The cost of what must never be speculated.
const PROHIBITIVE: usize = MOST_SPECULATED + 1;

impl Simplify {
    pub(super) fn branch(&mut self, r: &mut Rewriter, old_condition: Value, then: &Body, otherwise: &Body) {
        if let Some(truth) = self.truth(r, old_condition) {
            return self.stmts(r, if truth { then } else { otherwise });
        }
        if let Op::Unary(UnOp::Not, opposite) = r.old[old_condition].op {
            return self.branch(r, opposite, otherwise, then);
        }
        let condition = self.value(r, old_condition);
        if self.becomes_selects(r.old, then, otherwise) {
            self.speculate(r, condition, then, otherwise);
        } else {
            self.keep_branch(r, condition, then, otherwise);
        }
    }

    pub(super) fn becomes_selects(&self, kernel: &Kernel, then: &Body, otherwise: &Body) -> bool {
        self.is_speculating
            || (self.small_branches == SmallBranches::BecomeSelects
                && cost(kernel, then) + cost(kernel, otherwise) <= MOST_SPECULATED)
    }

    fn keep_branch(&mut self, r: &mut Rewriter, condition: Value, then: &Body, otherwise: &Body) {
        let before = self.known.clone();
        let then = self.side(r, condition, true, then);
        let after_then = std::mem::replace(&mut self.known, before);
        let otherwise = self.side(r, condition, false, otherwise);
        // If one side always breaks, what follows is reached only through the other.
        match (leaves(&then), leaves(&otherwise)) {
            (true, false) => r.b.assume(condition, false),
            (false, true) => {
                self.known = after_then;
                r.b.assume(condition, true);
            }
            _ => keep_agreed(&mut self.known, &after_then),
        }
        r.b.push(Stmt::If(condition, then, otherwise));
    }

    /// The side on which `condition` is `truth`.
    fn side(&mut self, r: &mut Rewriter, condition: Value, truth: bool, body: &Body) -> Body {
        self.nested(r, |pass, r| {
            r.b.assume(condition, truth);
            pass.stmts(r, body);
        })
    }

    /// Computes both sides, and selects the new value of each variable that either sets.
    fn speculate(&mut self, r: &mut Rewriter, condition: Value, then: &Body, otherwise: &Body) {
        let vars = assigned(&[then, otherwise]);
        let before: Vec<_> = vars.iter().map(|&var| self.get(r, var)).collect();
        let was_speculating = std::mem::replace(&mut self.is_speculating, true);
        let [after_then, after_otherwise] = [then, otherwise].map(|side| {
            self.stmts(r, side);
            let take_back = |(var, &old): (&Var, _)| self.known[var.index()].replace(old).unwrap_or(old);
            Vec::from_iter(vars.iter().zip(&before).map(take_back))
        });
        self.is_speculating = was_speculating;
        for (k, &var) in vars.iter().enumerate() {
            let value = r.b.select(condition, after_then[k], after_otherwise[k]);
            self.set(r, var, value);
        }
    }
}

/// What it costs to run `body` whether or not it is wanted. It stops counting once that is prohibitive.
fn cost(kernel: &Kernel, body: &Body) -> usize {
    let mut total = 0;
    for stmt in body {
        total += match stmt {
            Stmt::Get(..) | Stmt::Set(..) => 0,
            Stmt::Let(value) => cost_of_operation(kernel, kernel[*value]),
            Stmt::If(_, then, otherwise) => 1 + cost(kernel, then) + cost(kernel, otherwise),
            _ => PROHIBITIVE,
        };
        if total >= PROHIBITIVE {
            break;
        }
    }
    total
}

fn cost_of_operation(kernel: &Kernel, Def { ty, op, .. }: Def) -> usize {
    match op {
        // These are slow, and a divisor may be safe only within its branch.
        Op::Binary(BinOp::Div | BinOp::Rem, ..) | Op::Unary(UnOp::Sqrt, _) | Op::Math(..) => PROHIBITIVE,
        Op::Unary(UnOp::FastMath, _) => 0,
        // It becomes nothing once a `usize` is narrowed.
        Op::Unary(UnOp::Convert, a) if kernel[a].ty.is_integer() && ty.is_integer() => 0,
        _ => 1,
    }
}
