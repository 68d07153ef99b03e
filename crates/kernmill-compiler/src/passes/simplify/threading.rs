//! Jump threading: a branch on what the branch before it chose moves into that one's sides, where it is settled.
//!
//! ```text
//! if(c)                          if(c)
//!   set x0(true), set x1(a)        store m0(Index, a)
//! else
//!   set x0(false)
//! if(get x0)
//!   store m0(Index, get x1)
//! ```
//!
//! That is what `if let Some(..)` makes of a function that returns an `Option`.

use super::Simplify;
use crate::ir::*;

/// The most statements that may end up on both sides.
const MOST_COPIED: usize = 16;

impl Simplify {
    /// If `stmts` start with two such branches, writes them as one and gives how many statements that took.
    pub(super) fn thread(&mut self, r: &mut Rewriter, stmts: &[Stmt]) -> Option<usize> {
        let (Stmt::If(condition, then, otherwise), rest) = stmts.split_first()? else { return None };
        let is_pure = |stmt: &&Stmt| matches!(stmt, Stmt::Get(..) | Stmt::Let(_));
        let between = &rest[..rest.iter().take(MOST_COPIED).take_while(is_pure).count()];
        let (Stmt::If(second, if_true, if_false), after) = rest[between.len()..].split_first()? else {
            return None;
        };
        let copies_little = |side: &Body| {
            outcome(r.old, side, between, *second).is_some_and(|truth| {
                between.len() + size(if truth == 1 { if_true } else { if_false }) <= MOST_COPIED
            })
        };
        let is_between = |value: &Value| between.iter().any(|stmt| stmt.results().contains(value));
        if !(copies_little(then) || copies_little(otherwise))
            || self.becomes_selects(r.old, then, otherwise)
            || leaves(then)
            || leaves(otherwise)
            || contains(after, &|stmt| r.old.uses(stmt).iter().any(is_between))
        {
            return None;
        }
        let moved = &rest[..=between.len()];
        self.branch(r, *condition, &[then, moved].concat(), &[otherwise, moved].concat());
        Some(1 + moved.len())
    }
}

/// The bits of `value`, if it is computed `between` the branches from a variable to which `side` gives a constant.
fn outcome(kernel: &Kernel, side: &[Stmt], between: &[Stmt], value: Value) -> Option<u64> {
    match kernel[value].op {
        Op::Unary(UnOp::Not, a) if kernel[a].ty == Ty::Bool => Some(1 - outcome(kernel, side, between, a)?),
        Op::Binary(BinOp::Eq, a, b) if kernel[a].ty.is_integer() => {
            Some((outcome(kernel, side, between, a)? == kernel.constant(b)?).into())
        }
        _ => {
            let &Stmt::Get(_, var) = between.iter().find(|stmt| stmt.results() == [value])? else {
                return None;
            };
            let may_set = |stmt: &Stmt| {
                matches!(stmt, Stmt::Set(set, _) if *set == var) || matches!(stmt, Stmt::Call(_))
            };
            let &Stmt::Set(_, last) = side.iter().rfind(|stmt| stmt.contains(&may_set))? else { return None };
            kernel.constant(last)
        }
    }
}
