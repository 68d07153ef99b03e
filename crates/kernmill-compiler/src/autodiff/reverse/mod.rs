//! Differentiation in reverse mode.
//!
//! A body is *swept*, which runs its [slice](super::slice) of the primal, and is then written backwards. Each statement
//! hands the adjoint of its result on to its operands:
//!
//! ```text
//! v0 = load m0(i)                v0 = load m0(i)
//! v1 = Mul(v0, v0)               a1 = atomic Swap shadow1(j, none)
//! store m1(j, v1)                a0 = Add(Mul(a1, v0), Mul(a1, v0))
//!                                atomic Add shadow0(i, a0)
//! ```
//!
//! | Primal | Backwards |
//! |---|---|
//! | A load | Adds to the shadow |
//! | A store | Takes the shadow's adjoint, and leaves none |
//! | An atomic addition | Reads the shadow |
//! | A barrier | A barrier |
//! | A shuffle | Adds to the lane that was read |
//! | A branch | The same branch. The sweep keeps its values in variables. |
//! | A loop | Sweeps each iteration again just before its turn, in [`iterations`] |

mod adjoint;
mod checkpoints;
pub mod function;
mod iterations;
mod selections;
mod slots;

pub(super) use adjoint::{Adjoint, AdjointVar, relaxed};
use adjoint::{Adjoints, HeldAdjoint};
use iterations::EnteredLoop;
use selections::Watch;

use super::activity::{Transfer, converted_half};
use super::plan::Plan;
use super::rules::{ChainRule, Primal};
use super::shadows::Shadows;
use super::slice::PrimalSlice;
use super::tape::Tape;
use super::{Inliner, derivative_ty};
use crate::ir::*;
use crate::{Refusal, Result};

pub struct Reverse<'a> {
    plan: &'a Plan,
    /// That of the innermost loop whose iteration is being written, or else the whole kernel's.
    slice: &'a PrimalSlice,
    tape: Option<&'a Tape>,
    shadows: Shadows,
    inliner: Inliner,
    /// Where the sweep has kept the values of branches.
    saved: IdMap<Value, Var>,
    /// The adjoint of each of the primal's variables.
    var_adjoints: IdMap<Var, AdjointVar>,
    /// What the branch or loop that is being written adds to the adjoints of values from outside it.
    spills: IdMap<Value, AdjointVar>,
    entered: IdMap<Label, EnteredLoop>,
    /// While a loop that only selects is run: its flags.
    watch: Option<Watch>,
    /// While it is reversed: where it has kept its loads.
    kept_loads: IdMap<Value, Var>,
    refusal: Option<Refusal>,
}

impl<'a> Reverse<'a> {
    pub fn new(plan: &'a Plan, shadows: Shadows, tape: Option<&'a Tape>, inliner: Inliner) -> Self {
        Self {
            plan,
            slice: &plan.slice,
            tape,
            shadows,
            inliner,
            saved: IdMap::default(),
            var_adjoints: IdMap::default(),
            spills: IdMap::default(),
            entered: IdMap::default(),
            watch: None,
            kept_loads: IdMap::default(),
            refusal: None,
        }
    }

    /// Writes the adjoint of a kernel.
    pub fn write_kernel(mut self, r: &mut Rewriter) -> Result<()> {
        self.sweep_and_reverse(r, &r.old.body, &mut Adjoints::default());
        self.refusal.map_or(Ok(()), Err)
    }

    /// For a body after which nothing of the primal runs. If it ends with a branch, each side is reversed where it is swept, and
    /// keeps no values.
    fn sweep_and_reverse(&mut self, r: &mut Rewriter, body: &[Stmt], adjoints: &mut Adjoints) {
        let Some(last) = body.iter().rposition(|stmt| self.plan.analysis.is_reversed(stmt)) else { return };
        self.sweep(r, &body[..last], false);
        match &body[last] {
            Stmt::If(condition, then, otherwise) => {
                self.reverse_branch(r, adjoints, *condition, [then, otherwise], Self::sweep_and_reverse);
                return self.reverse(r, &body[..last], adjoints);
            }
            stmt if stmt.is_loop() => self.enter_loop(r, stmt, false),
            stmt => self.rewrite(r, stmt),
        }
        self.reverse(r, &body[..=last], adjoints);
    }

    fn sweep(&mut self, r: &mut Rewriter, body: &[Stmt], is_in_branch: bool) {
        for stmt in body {
            match stmt {
                Stmt::If(condition, then, otherwise) if self.plan.analysis.is_reversed(stmt) => {
                    let condition = self.value(r, *condition);
                    let [then, otherwise] =
                        [then, otherwise].map(|side| self.nested(r, |pass, r| pass.sweep(r, side, true)));
                    r.b.push(Stmt::If(condition, then, otherwise));
                }
                _ if stmt.is_loop() && self.plan.analysis.is_reversed(stmt) => self.enter_loop(r, stmt, true),
                _ => self.rewrite(r, stmt),
            }
            if is_in_branch && !stmt.is_compound() {
                stmt.results().iter().for_each(|&result| self.save(r, result));
            }
        }
    }

    /// Integers are computed again instead, so that later passes can still see what an index is made of.
    fn save(&mut self, r: &mut Rewriter, old: Value) {
        let Def { ty, op, .. } = r.old[old];
        if self.slice.has(old) && (ty.is_float() || op == Op::Result) {
            let var = r.b.var(ty);
            let value = self.value(r, old);
            r.b.set(var, value);
            self.saved.insert(old, var);
        }
    }

    fn reverse(&mut self, r: &mut Rewriter, body: &[Stmt], adjoints: &mut Adjoints) {
        let plan = self.plan;
        for stmt in body.iter().rev().filter(|stmt| plan.analysis.is_reversed(stmt)) {
            r.b.position = r.old.position_of(stmt).unwrap_or(r.b.position);
            match *stmt {
                Stmt::If(condition, ref then, ref otherwise) => {
                    self.reverse_branch(r, adjoints, condition, [then, otherwise], Self::reverse);
                }
                Stmt::Loop { .. } | Stmt::For(_) => {
                    self.compound(r, adjoints, |pass, r| pass.reverse_loop(r, stmt))
                }
                Stmt::Barrier(position) => r.b.push(Stmt::Barrier(position)),
                Stmt::Let(value) => self.reverse_operation(r, adjoints, value),
                Stmt::Get(value, var) if let Some(adjoint) = adjoints.values.remove(&value) => {
                    let held = self.held(r, adjoints, var);
                    held.current = Some(adjoint::sum(r.b, held.current, adjoint));
                }
                Stmt::Set(var, value) if let Some(adjoint) = self.held(r, adjoints, var).current.take() => {
                    self.pass_on(r, adjoints, value, adjoint);
                }
                Stmt::Shuffle(result, value, lane) if let Some(adjoint) = adjoints.values.remove(&result) => {
                    let lane = self.value(r, lane);
                    let returned = self.shadows.send_to_lane(r.b, adjoint, lane);
                    self.pass_on(r, adjoints, value, returned);
                }
                _ => self.reverse_transfer(r, adjoints, stmt),
            }
        }
    }

    fn pass_on(&self, r: &mut Rewriter, adjoints: &mut Adjoints, value: Value, adjoint: Adjoint) {
        if self.plan.analysis.usefulness.has_derivative(value) {
            adjoints.add(r.b, value, adjoint);
        }
    }

    fn reverse_operation(&mut self, r: &mut Rewriter, adjoints: &mut Adjoints, value: Value) {
        let Some(adjoint) = adjoints.values.remove(&value) else { return };
        let op = r.old[value].op;
        if let Some(source) = converted_half(r.old, op) {
            return self.pass_on(r, adjoints, source, adjoint);
        }
        let usefulness = &self.plan.analysis.usefulness;
        let operands = op.operands();
        let primal = Primal {
            op: op.map(|operand| self.value(r, operand)),
            result: self.value(r, value),
            is_active: operands.iter().map(|&operand| usefulness.has_derivative(operand)).collect(),
        };
        let rule = match ChainRule::of(r.b, &primal, self.inliner) {
            Ok(rule) => rule,
            Err(refusal) => {
                self.refusal.get_or_insert(refusal);
                return;
            }
        };
        for (k, &operand) in operands.iter().enumerate().filter(|(k, _)| primal.is_active[*k]) {
            if let Some(share) = adjoint.of_operand(r.b, &rule, k, r.old[operand].ty) {
                adjoints.add(r.b, operand, share);
            }
        }
    }

    fn reverse_transfer(&mut self, r: &mut Rewriter, adjoints: &mut Adjoints, stmt: &Stmt) {
        let Some((transfer, access)) = Transfer::of(r.old, stmt) else { return };
        if let Stmt::LoadUniform(..) = stmt {
            r.b.push(Stmt::Barrier(access.position));
        }
        if !self.plan.analysis.usefulness.is_differentiated(r.old, stmt) {
            return;
        }
        let ty = derivative_ty(r.old[transfer.value()].ty);
        let access = self.access(r, access);
        let access = self.shadows.access(r.b, access);
        match transfer {
            Transfer::Read(value) => {
                if let Some(adjoint) = adjoints.values.remove(&value) {
                    Shadows::add(r.b, access, adjoint);
                }
            }
            Transfer::Write(value) => {
                let adjoint = Shadows::take(r.b, access, ty);
                self.pass_on(r, adjoints, value, adjoint);
            }
            Transfer::Add(value) => {
                let adjoint = Shadows::read(r.b, access, ty);
                self.pass_on(r, adjoints, value, adjoint);
            }
        }
    }

    fn reverse_branch(
        &mut self,
        r: &mut Rewriter,
        adjoints: &mut Adjoints,
        condition: Value,
        sides: [&Body; 2],
        write: fn(&mut Self, &mut Rewriter, &[Stmt], &mut Adjoints),
    ) {
        let condition = self.value(r, condition);
        self.compound(r, adjoints, |pass, r| {
            let [then, otherwise] = sides.map(|side| {
                pass.nested(r, |pass, r| {
                    let mut adjoints = Adjoints::default();
                    write(pass, r, side, &mut adjoints);
                    pass.end_body(r, adjoints);
                })
            });
            r.b.push(Stmt::If(condition, then, otherwise));
        });
    }

    /// Has `write` write a branch or a loop, and collects what that adds to the adjoints of the values around it.
    fn compound(
        &mut self,
        r: &mut Rewriter,
        adjoints: &mut Adjoints,
        write: impl FnOnce(&mut Self, &mut Rewriter),
    ) {
        self.store_held(r, adjoints);
        let outer = std::mem::take(&mut self.spills);
        let stmts = self.nested(r, write);
        let spills = std::mem::replace(&mut self.spills, outer);
        spills.values().for_each(|spill| spill.set(r.b, None));
        stmts.into_iter().for_each(|stmt| r.b.push(stmt));
        for value in spills.keys() {
            let spilled = spills[value].get(r.b);
            adjoints.add(r.b, value, spilled);
        }
    }

    /// The adjoints that are left are those of values from outside the body.
    fn end_body(&mut self, r: &mut Rewriter, mut adjoints: Adjoints) {
        self.store_held(r, &mut adjoints);
        for (value, adjoint) in adjoints.values {
            self.spills.get_or_insert_with(value, || AdjointVar::new(r.b, r.old[value].ty)).add(r.b, adjoint);
        }
    }

    fn var_adjoint(&mut self, r: &mut Rewriter, var: Var) -> AdjointVar {
        *self.var_adjoints.get_or_insert_with(var, || AdjointVar::new(r.b, r.old.vars[var.index()]))
    }

    fn held<'h>(&mut self, r: &mut Rewriter, adjoints: &'h mut Adjoints, var: Var) -> &'h mut HeldAdjoint {
        adjoints.vars.entry(var).or_insert_with(|| {
            let stored = Some(self.var_adjoint(r, var).get(r.b));
            HeldAdjoint { current: stored, stored }
        })
    }

    fn store_held(&mut self, r: &mut Rewriter, adjoints: &mut Adjoints) {
        for (var, HeldAdjoint { current, stored }) in adjoints.vars.drain() {
            if stored.is_none() || current != stored {
                self.var_adjoint(r, var).set(r.b, current);
            }
        }
    }
}

/// As a pass, it writes the primal's slice and keeps nothing.
impl Pass for Reverse<'_> {
    fn stmt(&mut self, r: &mut Rewriter, stmt: &Stmt) {
        if let Stmt::Load(values, _) = stmt
            && let Some(&var) = self.kept_loads.get(values[0])
        {
            let kept = r.b.get(var);
            return r.define(values[0], kept);
        }
        let Self { plan, slice, tape, .. } = *self;
        slice.write(self, r, &plan.analysis, tape, stmt);
        self.shadows.follow(r, stmt);
        self.follow_watched(r, stmt);
    }

    fn value(&mut self, r: &mut Rewriter, old: Value) -> Value {
        if let Some(new) = r.values[old.index()].filter(|&new| r.b.in_scope(new)) {
            return new;
        }
        let Def { ty, op, .. } = r.old[old];
        let new = match self.saved.get(old) {
            Some(&var) => r.b.get(var),
            None => {
                let op = op.map(|operand| self.value(r, operand));
                r.b.op(ty, op)
            }
        };
        r.define(old, new);
        new
    }
}
