//! Reversing a loop that [only selects](crate::autodiff::carrying), as the search for a ray's nearest hit does.
//!
//! While the primal runs, a flag beside each value says whether it is still what a variable held at the start of the iteration. When an iteration has
//! replaced a variable, that variable's slot gets all that is needed to run the iteration again. Only those iterations are reversed.

use super::Reverse;
use super::slots::{Slots, repeat};
use crate::autodiff::carrying::passed_through;
use crate::autodiff::structure::split_exit;
use crate::ir::*;

pub struct Selections {
    /// One for each of the loop's active variables.
    slots: Slots,
    /// For each of those: whether any iteration has replaced it.
    is_replaced: Vec<Var>,
    /// Each variable that an iteration starts from, and then the copy of it that goes in a slot.
    state: Vec<[Var; 2]>,
    index: Option<(Value, Var)>,
    loads: IdMap<Value, Var>,
}

/// The flags of a loop that is being run.
pub struct Watch {
    values: IdMap<Value, Value>,
    vars: IdMap<Var, Var>,
    loads: IdMap<Value, Var>,
}

impl Watch {
    fn flag(&self, b: &mut IrBuilder, value: Value) -> Value {
        self.values.get(value).copied().unwrap_or_else(|| b.bool(false))
    }

    fn var(&mut self, b: &mut IrBuilder, var: Var) -> Var {
        *self.vars.get_or_insert_with(var, || b.var(Ty::Bool))
    }
}

impl Reverse<'_> {
    /// Runs the loop, whose iterations start from this `state`.
    pub(super) fn run_and_select(&mut self, r: &mut Rewriter, stmt: &Stmt, state: &[Var]) -> Selections {
        let plan = self.loop_plan(stmt);
        let state = Vec::from_iter(state.iter().map(|&var| [var, r.b.var(r.b.kernel.vars[var.index()])]));
        let mut holder = |&value: &Value| (value, r.b.var(r.old[value].ty));
        let index = stmt.results().first().map(&mut holder);
        let loads: IdMap<_, _> = plan.kept_loads.iter().map(holder).collect();
        let saved = state
            .iter()
            .map(|&[_, copy]| copy)
            .chain(index.map(|(_, var)| var))
            .chain(loads.values().copied());
        let slots = Slots::new(r.b, &Vec::from_iter(saved), plan.vars.active.len() as u32);
        let is_replaced = Vec::from_iter(plan.vars.active.iter().map(|_| r.b.var(Ty::Bool)));
        let [no, yes] = [false, true].map(|truth| r.b.bool(truth));
        is_replaced.iter().for_each(|&flag| r.b.set(flag, no));

        let (body, exit) = split_exit(stmt);
        self.copy_loop(r, stmt, |pass, r, label, _| {
            state.iter().for_each(|&[var, copy]| assign(r.b, copy, var));
            if let Some((index, var)) = index {
                let index = pass.value(r, index);
                r.b.set(var, index);
            }
            let mut watch = Watch { values: IdMap::default(), vars: IdMap::default(), loads: loads.clone() };
            let flags = Vec::from_iter(plan.vars.active.iter().map(|&var| watch.var(r.b, var)));
            flags.iter().for_each(|&flag| r.b.set(flag, yes));
            pass.watch = Some(watch);
            pass.stmts(r, body);
            pass.watch = None;
            for (slot, (&is_kept, &is_replaced)) in (0..).zip(flags.iter().zip(&is_replaced)) {
                let is_kept = r.b.get(is_kept);
                let is_new = r.b.not(is_kept);
                r.b.when(is_new, |b| {
                    let slot = b.u32(slot);
                    slots.save(b, slot);
                    b.set(is_replaced, yes);
                });
            }
            pass.write_exit(r, exit, label);
        });
        Selections { slots, is_replaced, state, index, loads }
    }

    /// For just after a statement of such a loop has been written.
    pub(super) fn follow_watched(&mut self, r: &mut Rewriter, stmt: &Stmt) {
        let Some(mut watch) = self.watch.take() else { return };
        if let Stmt::Load(values, _) = stmt
            && let Some(&var) = watch.loads.get(values[0])
        {
            let loaded = self.value(r, values[0]);
            r.b.set(var, loaded);
        }
        match *stmt {
            _ if !self.plan.analysis.usefulness.is_differentiated(r.old, stmt) => {}
            Stmt::Get(value, var) => {
                let flag = watch.var(r.b, var);
                watch.values.insert(value, r.b.get(flag));
            }
            Stmt::Set(var, value) => {
                let (var, flag) = (watch.var(r.b, var), watch.flag(r.b, value));
                r.b.set(var, flag);
            }
            Stmt::Let(value) if let Op::Select(condition, x, y) = r.old[value].op => {
                let [condition, x, y] = [self.value(r, condition), watch.flag(r.b, x), watch.flag(r.b, y)];
                watch.values.insert(value, r.b.select(condition, x, y));
            }
            Stmt::Let(value) if let Some(source) = passed_through(r.old, r.old[value].op) => {
                watch.values.insert(value, watch.flag(r.b, source));
            }
            _ => {}
        }
        self.watch = Some(watch);
    }

    pub(super) fn reverse_selected(&mut self, r: &mut Rewriter, stmt: &Stmt, selections: Selections) {
        let Selections { slots, is_replaced, state, index, loads } = selections;
        let holders =
            Vec::from_iter(self.loop_plan(stmt).vars.active.iter().map(|&var| self.var_adjoint(r, var)));
        let adjoints = Vec::from_iter(holders.iter().map(|holder| holder.get(r.b)));
        let is_replaced = Vec::from_iter(is_replaced.into_iter().map(|flag| r.b.get(flag)));
        let all_slots = [0, holders.len() as u32].map(|bound| r.b.u32(bound));
        repeat(r, all_slots, &mut |r, slot| {
            let mut has_work = r.b.bool(false);
            for (number, ((holder, adjoint), &is_replaced)) in
                (0..).zip(holders.iter().zip(&adjoints).zip(&is_replaced))
            {
                let is_own = r.b.with(BinOp::Eq, slot, number);
                let is_due = r.b.and(is_own, is_replaced);
                let adjoint = adjoint.only_if(r.b, is_due);
                holder.set(r.b, Some(adjoint));
                has_work = r.b.or(has_work, adjoint.parts()[1]);
            }
            let iteration = self.nested(r, |pass, r| {
                slots.restore(r.b, slot);
                state.iter().for_each(|&[var, copy]| assign(r.b, var, copy));
                if let Some((value, var)) = index {
                    let index = r.b.get(var);
                    r.define(value, index);
                }
                loads.keys().for_each(|value| pass.kept_loads.insert(value, loads[value]));
                pass.reverse_iteration(r, stmt);
            });
            r.b.push(Stmt::If(has_work, iteration, vec![]));
        });
        loads.keys().for_each(|value| _ = self.kept_loads.remove(value));
        for ((holder, adjoint), is_replaced) in holders.into_iter().zip(adjoints).zip(is_replaced) {
            let is_kept = r.b.not(is_replaced);
            let adjoint = adjoint.only_if(r.b, is_kept);
            holder.set(r.b, Some(adjoint));
        }
    }
}

pub fn assign(b: &mut IrBuilder, to: Var, from: Var) {
    let value = b.get(from);
    b.set(to, value);
}
