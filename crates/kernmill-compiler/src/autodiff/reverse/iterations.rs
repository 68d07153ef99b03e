//! Loops in reverse mode.
//!
//! The sweep notes the variables with which a loop is entered, and runs it only if something depends on that. Later each iteration is swept
//! again and reversed. If the loop [only sums](crate::autodiff::carrying), they go in their own order, and if it only [selects](super::selections), most are skipped. Otherwise the last goes first, and
//! each starts from a [checkpoint](super::checkpoints).

use super::Reverse;
use super::adjoint::{Adjoints, HeldAdjoint};
use super::checkpoints::Checkpoints;
use super::selections::{Selections, assign};
use crate::autodiff::carrying::Carrying;
use crate::autodiff::loops::LoopPlan;
use crate::autodiff::structure::split_exit;
use crate::ir::*;

pub struct EnteredLoop {
    /// Each variable that comes from before the loop, and then the one that keeps its value from there.
    entry: Vec<[Var; 2]>,
    replay: Replay,
}

/// How a loop's iterations are come back to.
enum Replay {
    InOwnOrder,
    /// It is counted, and its iterations need nothing of the primal but their index.
    LastFirst,
    Selected(Selections),
    FromCheckpoints(Checkpoints),
}

impl<'a> Reverse<'a> {
    pub(super) fn loop_plan(&self, stmt: &Stmt) -> &'a LoopPlan {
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
            let kept = r.b.var(r.b.kernel.vars[var.index()]);
            assign(r.b, kept, var);
            [var, kept]
        };
        let entry = self.with_cursor(plan, &plan.incoming).into_iter().map(keep).collect();

        let state = self.with_cursor(plan, &plan.carried);
        let is_counted = matches!(stmt, Stmt::For(_)) && split_exit(stmt).1.is_none();
        let replay = match plan.carrying {
            Carrying::Sums => Replay::InOwnOrder,
            Carrying::Selections => Replay::Selected(self.run_and_select(r, stmt, &state)),
            Carrying::Otherwise if is_counted && state.is_empty() => Replay::LastFirst,
            Carrying::Otherwise => {
                let checkpoints = Checkpoints::new(r.b, state, most_iterations(r.old, stmt));
                self.copy_loop(r, stmt, |pass, r, _, body| {
                    checkpoints.count_iteration(r.b);
                    pass.stmts(r, body);
                });
                Replay::FromCheckpoints(checkpoints)
            }
        };
        if let Replay::InOwnOrder | Replay::LastFirst = replay {
            let has_effects = plan.reads_tape
                || plan.vars.outgoing.iter().any(|&var| self.slice.has_var(var))
                || plan.filled.iter().any(|&memory| self.slice.has_memory(memory));
            if has_effects && sweep_goes_on {
                self.copy(r, stmt);
            } else if plan.has_barrier {
                r.b.push(Stmt::Barrier(r.b.position));
            }
        }
        self.entered.insert(stmt.label().expect("a loop has a label"), EnteredLoop { entry, replay });
    }

    pub(super) fn reverse_loop(&mut self, r: &mut Rewriter, stmt: &Stmt) {
        let plan = self.loop_plan(stmt);
        let entered = stmt.label().and_then(|label| self.entered.remove(label));
        let EnteredLoop { entry, replay } = entered.expect("the sweep has entered it");
        entry.into_iter().for_each(|[var, kept]| assign(r.b, var, kept));
        let outer = std::mem::replace(&mut self.slice, &plan.slice);
        match (replay, stmt) {
            (Replay::InOwnOrder, _) => {
                self.copy_loop(r, stmt, |pass, r, label, _| pass.in_own_order(r, stmt, label))
            }
            (Replay::LastFirst, Stmt::For(range)) => self.last_first(r, stmt, range),
            (Replay::LastFirst, _) => unreachable!("the loop is counted"),
            (Replay::Selected(selections), _) => self.reverse_selected(r, stmt, selections),
            (Replay::FromCheckpoints(checkpoints), _) => self.through_checkpoints(r, stmt, &checkpoints),
        }
        self.slice = outer;
    }

    pub(super) fn write_exit(&mut self, r: &mut Rewriter, exit: Option<Value>, label: Label) {
        if let Some(exit) = exit {
            let exit = self.value(r, exit);
            r.b.when(exit, |b| b.push(Stmt::Break(label)));
        }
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
        self.reverse(r, body, &mut adjoints);
        self.end_body(r, adjoints);
        state.into_iter().zip(after).for_each(|(var, value)| r.b.set(var, value));
        self.write_exit(r, exit, label);
    }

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

    pub(super) fn reverse_iteration(&mut self, r: &mut Rewriter, stmt: &Stmt) {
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
            if self.plan.analysis.usefulness.var_has_derivative(var) && !plan.vars.outgoing.contains(&var) {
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
