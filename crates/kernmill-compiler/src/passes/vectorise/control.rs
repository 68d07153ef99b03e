//! Divergent control flow, as masks and uniform branches.
//!
//! Each side of a divergent branch, and each statement that lanes leave at different times, is a *scope*. A variable has the
//! lanes that are still within it. A break takes its lanes out of every scope that it leaves, and jumps to the end of the
//! outermost one that is then empty. So whatever follows a scope always has some lane to run.

use super::{Vectoriser, zero};
use crate::analysis::divergence::LaneShape;
use crate::ir::*;
use crate::passes::faults;

pub struct MaskScope {
    /// The old statement's label, unless it is a side of a branch.
    label: Option<Label>,
    /// The lanes that have entered it and not left it by a break.
    within: Var,
    /// The new label that leaves it.
    end: Label,
}

impl Vectoriser<'_> {
    pub(super) fn control(&mut self, r: &mut Rewriter, stmt: &Stmt) {
        let active = self.active;
        match stmt {
            Stmt::Break(label) => return self.leave(r, *label),
            Stmt::If(condition, then, otherwise) if self.divergence.is_uniform(*condition) => {
                self.uniform_branch(r, *condition, [then, otherwise])
            }
            Stmt::If(condition, then, otherwise) => self.divergent_branch(r, *condition, [then, otherwise]),
            Stmt::Block(label, body) => self.labelled(r, *label, |pass, r, end| {
                let body = pass.nested(r, |pass, r| pass.stmts(r, body));
                r.b.push(Stmt::Block(end, body));
            }),
            Stmt::Loop { label, body, .. } => self.labelled(r, *label, |pass, r, end| {
                pass.repeat(r, stmt, end, |pass, r| pass.stmts(r, body));
            }),
            Stmt::For(range) => {
                self.labelled(r, range.label, |pass, r, end| pass.counted_loop(r, stmt, range, end))
            }
            _ => unreachable!("the statement is not one of control"),
        }
        self.active = active;
        if !r.b.has_left() {
            self.drop_lanes_that_left(r.b, stmt);
        }
    }

    /// One bit for each lane.
    pub(super) fn ballot(&self, b: &mut IrBuilder, mask: Value) -> Value {
        if let Some(truth) = b.kernel.constant(mask) {
            return b.u32(truth as u32 * self.every_lane());
        }
        let words = [(); 4].map(|()| b.result(Ty::U32));
        b.push(Stmt::Ballot(words, mask));
        words[0]
    }

    pub(super) fn any(&self, b: &mut IrBuilder, mask: Value) -> Value {
        let bits = self.ballot(b, mask);
        b.nonzero(bits)
    }

    pub(super) fn all(&self, b: &mut IrBuilder, mask: Value) -> Value {
        let bits = self.ballot(b, mask);
        b.with(BinOp::Eq, bits, self.every_lane().into())
    }

    fn every_lane(&self) -> u32 {
        (1 << self.lanes) - 1
    }

    /// Updates the active lanes, if `stmt` has a break that takes some of them out of the innermost scope.
    fn drop_lanes_that_left(&mut self, b: &mut IrBuilder, stmt: &Stmt) {
        let leaves_a_scope =
            |inner: &Stmt| matches!(inner, Stmt::Break(label) if self.scope_of(*label).is_some());
        if let Some(innermost) = self.scopes.last().filter(|_| stmt.contains(&leaves_a_scope)) {
            self.active = b.get(innermost.within);
        }
    }

    fn scope_of(&self, label: Label) -> Option<usize> {
        self.scopes.iter().position(|scope| scope.label == Some(label))
    }

    /// Has `write` write a scope that the active lanes enter.
    fn scope(
        &mut self,
        r: &mut Rewriter,
        label: Option<Label>,
        end: Label,
        write: impl FnOnce(&mut Self, &mut Rewriter),
    ) {
        let within = r.b.var(Ty::Bool);
        r.b.set(within, self.active);
        self.scopes.push(MaskScope { label, within, end });
        write(self, r);
        self.scopes.pop();
    }

    /// `write` is given the new label.
    fn labelled(
        &mut self,
        r: &mut Rewriter,
        label: Label,
        write: impl FnOnce(&mut Self, &mut Rewriter, Label),
    ) {
        let end = r.label(label);
        if self.divergence.is_divergent(label) {
            self.scope(r, Some(label), end, |pass, r| write(pass, r, end));
        } else {
            write(self, r, end);
        }
    }

    fn leave(&mut self, r: &mut Rewriter, label: Label) {
        let Some(outermost) = self.scope_of(label) else {
            return r.b.push(Stmt::Break(r.labels[label.index()]));
        };
        let (innermost, outer) = self.scopes[outermost..].split_last().expect("the label has a scope");
        let staying = r.b.not(self.active);
        for scope in outer {
            self.keep_only(r.b, scope, staying);
        }
        r.b.push(Stmt::Break(innermost.end));
    }

    /// Takes the other lanes out of a scope, and leaves it if none is left. It gives those that are.
    fn keep_only(&self, b: &mut IrBuilder, scope: &MaskScope, staying: Value) -> Value {
        let before = b.get(scope.within);
        let after = b.and(before, staying);
        b.set(scope.within, after);
        let goes_on = self.any(b, after);
        b.push(Stmt::If(goes_on, vec![], vec![Stmt::Break(scope.end)]));
        after
    }

    /// Has only these of the active lanes stay in the innermost scope.
    fn narrow_innermost(&mut self, b: &mut IrBuilder, staying: Value) {
        self.active = self.keep_only(b, self.scopes.last().expect("the statement is in a scope"), staying);
    }

    fn uniform_branch(&mut self, r: &mut Rewriter, condition: Value, sides: [&Body; 2]) {
        let condition = self.value(r, condition);
        let active = self.active;
        let [then, otherwise] = [(sides[0], true), (sides[1], false)].map(|(side, truth)| {
            self.active = active;
            self.nested(r, |pass, r| pass.side(r, side, condition, truth, |pass, r| pass.stmts(r, side)))
        });
        r.b.push(Stmt::If(condition, then, otherwise));
    }

    fn divergent_branch(&mut self, r: &mut Rewriter, condition: Value, [then, otherwise]: [&Body; 2]) {
        let holds = self.value(r, condition);
        let fails = r.b.not(holds);
        let innermost = self.scopes.last().and_then(|scope| scope.label);
        // The test of a `while` loop needs no branch for the lanes that leave, which would be hard to predict.
        for (staying, side, other) in [(holds, then, otherwise), (fails, otherwise, then)] {
            if matches!(other[..], [Stmt::Break(label)] if Some(label) == innermost) {
                self.narrow_innermost(r.b, staying);
                return self.stmts(r, side);
            }
        }
        let active = self.active;
        for (taking, side) in
            [(holds, then), (fails, otherwise)].into_iter().filter(|(_, side)| !side.is_empty())
        {
            self.active = r.b.and(active, taking);
            if self.is_cheaper_than_skipping(r.old, side) {
                self.stmts(r, side);
                continue;
            }
            let is_taken = self.any(r.b, self.active);
            let end = r.b.label();
            let body = self.nested(r, |pass, r| {
                pass.side(r, side, is_taken, true, |pass, r| {
                    pass.scope(r, None, end, |pass, r| pass.stmts(r, side))
                })
            });
            r.b.push(Stmt::If(is_taken, vec![Stmt::Block(end, body)], vec![]));
        }
    }

    /// Whether a side is short, and does no harm with no lane active.
    fn is_cheaper_than_skipping(&self, kernel: &Kernel, side: &Body) -> bool {
        const LONGEST: usize = 8;
        let is_harmless = |stmt: &Stmt| match stmt {
            Stmt::Get(..) | Stmt::Set(..) => true,
            Stmt::Let(value) => {
                !matches!(kernel[*value].op, Op::Math(..) | Op::Binary(BinOp::Div | BinOp::Rem, ..))
            }
            Stmt::Load(_, access) => {
                self.divergence.shape(access.at) == LaneShape::Strided(1)
                    && access.size >= 4
                    && kernel[access.memory].space != Space::Private
            }
            _ => false,
        };
        self.lanes > 1 && side.len() <= LONGEST && side.iter().all(is_harmless)
    }

    /// Has `write` write the side of a branch on which a new `condition` has this `truth`, and notes if it is rare.
    fn side(
        &mut self,
        r: &mut Rewriter,
        side: &Body,
        condition: Value,
        truth: bool,
        write: impl FnOnce(&mut Self, &mut Rewriter),
    ) {
        let was_irregular = self.is_irregular;
        write(self, r);
        if faults::only_reports(r.old, side) {
            self.expected.insert(condition, !truth);
            self.is_irregular = was_irregular;
        }
    }

    /// Writes a `Loop` in place of the old loop `stmt`.
    fn repeat(
        &mut self,
        r: &mut Rewriter,
        stmt: &Stmt,
        end: Label,
        write: impl FnOnce(&mut Self, &mut Rewriter),
    ) {
        let label = stmt.label().expect("a loop has a label");
        self.is_irregular |= self.divergence.is_divergent(label);
        let body = self.nested(r, |pass, r| {
            pass.drop_lanes_that_left(r.b, stmt);
            // A blend reads a variable's old value, which would otherwise keep a register all the way round the loop.
            zero(r.b, pass.divergence.stale_vars.get(label).into_iter().flatten().copied());
            write(pass, r);
        });
        r.b.push(Stmt::Loop { label: end, body, unroll: Unroll::BySize });
    }

    fn counted_loop(&mut self, r: &mut Rewriter, stmt: &Stmt, range: &For, end: Label) {
        if !(self.divergence.is_uniform(range.start) && self.divergence.is_uniform(range.end)) {
            return self.loop_of_varying_count(r, stmt, range, end);
        }
        let [start, limit] = [range.start, range.end].map(|bound| self.value(r, bound));
        let counter = r.b.var(r.b.ty(start));
        r.b.set(counter, start);
        let has_iterations = r.b.lt(start, limit);
        let whole = self.nested(r, |pass, r| {
            pass.repeat(r, stmt, end, |pass, r| {
                let index = r.b.get(counter);
                r.define(range.index, index);
                pass.stmts(r, &range.body);
                if !r.b.has_left() {
                    let next = r.b.with(BinOp::Add, index, 1);
                    r.b.set(counter, next);
                    let goes_on = r.b.lt(next, limit);
                    r.b.push(Stmt::If(goes_on, vec![], vec![Stmt::Break(end)]));
                }
            })
        });
        r.b.push(Stmt::If(has_iterations, whole, vec![]));
    }

    /// All lanes take their steps together, so the index keeps the shape of the start.
    fn loop_of_varying_count(&mut self, r: &mut Rewriter, stmt: &Stmt, range: &For, end: Label) {
        let [start, limit] = [range.start, range.end].map(|bound| self.value(r, bound));
        let first_start = self.divergence.shape(range.start).is_exact().then(|| self.first(r, range.start));
        let counter = r.b.var(r.b.ty(start));
        zero(r.b, [counter].into_iter());
        self.repeat(r, stmt, end, |pass, r| {
            let steps = r.b.get(counter);
            let next = r.b.with(BinOp::Add, steps, 1);
            r.b.set(counter, next);
            let index = r.b.add(start, steps);
            r.define(range.index, index);
            if let Some(first_start) = first_start {
                pass.firsts.insert(range.index, r.b.add(first_start, steps));
            }
            let goes_on = r.b.lt(index, limit);
            pass.narrow_innermost(r.b, goes_on);
            pass.stmts(r, &range.body);
        });
    }

    /// Gives the values of `then` if a uniform condition holds, and otherwise those of `otherwise`.
    pub(super) fn choose(
        &mut self,
        b: &mut IrBuilder,
        condition: Value,
        then: impl FnOnce(&mut Self, &mut IrBuilder) -> Values,
        otherwise: impl FnOnce(&mut Self, &mut IrBuilder) -> Values,
    ) -> Values {
        match b.kernel.constant(condition) {
            Some(0) => return otherwise(self, b),
            Some(_) => return then(self, b),
            None => {}
        }
        let mut vars = vec![];
        let mut keep = |b: &mut IrBuilder, values: Values| {
            vars.extend(values[vars.len()..].iter().map(|&value| b.var(b.ty(value))));
            vars.iter().zip(values).for_each(|(&var, value)| b.set(var, value));
        };
        let then = b.body(|b| {
            let values = then(self, b);
            keep(b, values);
        });
        let otherwise = b.body(|b| {
            let values = otherwise(self, b);
            keep(b, values);
        });
        b.push(Stmt::If(condition, then, otherwise));
        vars.into_iter().map(|var| b.get(var)).collect()
    }

    /// Gives the values of `write` if a uniform condition holds, and otherwise zeros of these types.
    pub(super) fn or_zeros(
        &mut self,
        b: &mut IrBuilder,
        condition: Value,
        types: &[Ty],
        write: impl FnOnce(&mut Self, &mut IrBuilder) -> Values,
    ) -> Values {
        self.choose(b, condition, write, |_, b| types.iter().map(|&ty| b.constant(ty, 0)).collect())
    }
}
