//! Loops in reverse mode.
//!
//! The sweep notes the variables with which a loop is entered, and runs it only if something depends on that. Later each iteration is swept
//! again and reversed. If the loop [only sums](crate::autodiff::loops), they go in their own order. Otherwise the last goes first, and
//! each starts from a [checkpoint](super::checkpoints).

use super::Reverse;
use super::adjoint::{Adjoints, HeldAdjoint};
use super::checkpoints::Checkpoints;
use crate::autodiff::loops::LoopPlan;
use crate::autodiff::structure::split_exit;
use crate::ir::*;

pub struct EnteredLoop {
    /// Each variable that comes from before the loop, and then the one that keeps its value from there.
    entry: Vec<[Var; 2]>,
    checkpoints: Option<Checkpoints>,
}

impl<'a> Reverse<'a> {
    fn loop_plan(&self, stmt: &Stmt) -> &'a LoopPlan {
        &self.plan.loops[stmt.label().expect("a loop has a label")]
    }

    /// `vars`, and the tape's cursor if the loop moves that.
    fn with_cursor(&self, plan: &LoopPlan, vars: &[Var]) -> Vec<Var> {
        let cursor = self.tape.filter(|_| plan.reads_tape).map(|tape| tape.cursor);
        vars.iter().copied().chain(cursor).collect()
    }

    pub(super) fn enter_loop(&mut self, r: &mut Rewriter, stmt: &Stmt, sweep_goes_on: bool) {
        let plan = self.loop_plan(stmt);
        let keep = |var: Var| {
            let value = r.b.get(var);
            let kept = r.b.var(r.b.ty(value));
            r.b.set(kept, value);
            [var, kept]
        };
        let entry = self.with_cursor(plan, &plan.incoming).into_iter().map(keep).collect();

        let state = self.with_cursor(plan, &plan.carried);
        let is_counted = matches!(stmt, Stmt::For(_)) && split_exit(stmt).1.is_none();
        let needs_checkpoints = !(plan.only_sums || is_counted && state.is_empty());
        let checkpoints =
            needs_checkpoints.then(|| Checkpoints::new(r.b, state, most_iterations(r.old, stmt)));
        let has_effects = plan.reads_tape
            || plan.outgoing.iter().any(|&var| self.slice.has_var(var))
            || plan.filled.iter().any(|&memory| self.slice.has_memory(memory));
        if checkpoints.is_some() || has_effects && sweep_goes_on {
            self.copy_loop(r, stmt, |pass, r, _, body| {
                checkpoints.iter().for_each(|checkpoints| checkpoints.count_iteration(r.b));
                pass.stmts(r, body);
            });
        } else if plan.has_barrier {
            r.b.push(Stmt::Barrier(r.b.position));
        }
        self.entered.insert(stmt.label().expect("a loop has a label"), EnteredLoop { entry, checkpoints });
    }

    pub(super) fn reverse_loop(&mut self, r: &mut Rewriter, stmt: &Stmt) {
        let plan = self.loop_plan(stmt);
        let entered = stmt.label().and_then(|label| self.entered.remove(label));
        let EnteredLoop { entry, checkpoints } = entered.expect("the sweep has entered it");
        for [var, kept] in entry {
            let value = r.b.get(kept);
            r.b.set(var, value);
        }
        let outer = std::mem::replace(&mut self.slice, &plan.slice);
        match (checkpoints, stmt) {
            (Some(checkpoints), _) => self.through_checkpoints(r, stmt, &checkpoints),
            (None, Stmt::For(range)) if !plan.only_sums => self.last_first(r, stmt, range),
            _ => self.copy_loop(r, stmt, |pass, r, label, _| pass.in_own_order(r, stmt, label)),
        }
        self.slice = outer;
    }

    /// An iteration that must leave the primal as the next one needs it.
    fn in_own_order(&mut self, r: &mut Rewriter, stmt: &Stmt, label: Label) {
        let plan = self.loop_plan(stmt);
        let (body, exit) = split_exit(stmt);
        let state = self.with_cursor(plan, &plan.carried);
        if state.is_empty() && exit.is_none() {
            return self.reverse_iteration(r, stmt);
        }
        let mut adjoints = self.begin_iteration(r, plan);
        self.sweep(r, body, false);
        let after = Vec::from_iter(state.iter().map(|&var| r.b.get(var)));
        let exit = exit.map(|exit| self.value(r, exit));
        self.reverse(r, body, &mut adjoints);
        self.end_body(r, adjoints);
        state.into_iter().zip(after).for_each(|(var, value)| r.b.set(var, value));
        exit.into_iter().for_each(|exit| r.b.when(exit, |b| b.push(Stmt::Break(label))));
    }

    /// For a counted loop whose iterations need nothing of the primal but their index.
    fn last_first(&mut self, r: &mut Rewriter, stmt: &Stmt, range: &For) {
        self.copy_loop(r, stmt, |pass, r, _, _| {
            let [start, end, index] = [range.start, range.end, range.index].map(|old| pass.value(r, old));
            let done = r.b.binary(BinOp::Sub, index, start);
            let last = r.b.with(BinOp::Sub, end, 1);
            let index = r.b.binary(BinOp::Sub, last, done);
            r.define(range.index, index);
            pass.reverse_iteration(r, stmt);
        });
    }

    fn through_checkpoints(&mut self, r: &mut Rewriter, stmt: &Stmt, checkpoints: &Checkpoints) {
        let plan = self.loop_plan(stmt);
        checkpoints.each_last_first(r, &mut |r, iteration, is_only_primal| {
            if let Stmt::For(range) = stmt {
                let start = self.value(r, range.start);
                let done = r.b.convert(r.b.ty(start), iteration);
                let index = r.b.add(start, done);
                r.define(range.index, index);
            }
            if is_only_primal {
                self.begin_iteration(r, plan);
                self.stmts(r, split_exit(stmt).0);
            } else {
                self.reverse_iteration(r, stmt);
            }
        });
    }

    fn reverse_iteration(&mut self, r: &mut Rewriter, stmt: &Stmt) {
        let mut adjoints = self.begin_iteration(r, self.loop_plan(stmt));
        self.sweep_and_reverse(r, split_exit(stmt).0, &mut adjoints);
        self.end_body(r, adjoints);
    }

    /// Clears what another iteration has left, and gives the adjoints that are known to be none.
    fn begin_iteration(&mut self, r: &mut Rewriter, plan: &LoopPlan) -> Adjoints {
        // The iteration that ran last may not have reached the barrier that guards its shared memory.
        if plan.has_barrier {
            r.b.push(Stmt::Barrier(r.b.position));
        }
        let mut adjoints = Adjoints::default();
        for &var in &plan.fresh {
            if plan.slice.has_var(var) {
                let zero = r.b.constant(r.old.vars[var.index()], 0);
                r.b.set(var, zero);
            }
            if self.plan.analysis.usefulness.var_has_derivative(var) && !plan.outgoing.contains(&var) {
                adjoints.vars.insert(var, HeldAdjoint { current: None, stored: None });
            }
        }
        adjoints
    }
}

/// A bound on a loop's iterations, if it has a constant one.
fn most_iterations(kernel: &Kernel, stmt: &Stmt) -> Option<u64> {
    let Stmt::For(range) = stmt else { return None };
    let bound = |value| kernel.constant(value).map(|bits| kernel[value].ty.integer(bits));
    Some((bound(range.end)? - bound(range.start)?).max(0) as u64)
}
