//! Forward mode for a whole kernel. It does to the shadows what the primal did to their memories.

use super::Tangents;
use crate::Result;
use crate::autodiff::activity::Transfer;
use crate::autodiff::plan::Plan;
use crate::autodiff::shadows::Shadows;
use crate::autodiff::tape::Tape;
use crate::autodiff::{Inliner, Tangent, derivative_ty};
use crate::ir::*;

pub fn write(
    r: &mut Rewriter,
    plan: &Plan,
    shadows: Shadows,
    tape: Option<&Tape>,
    inliner: Inliner,
) -> Result<()> {
    let mut pass = ForwardKernel { plan, shadows, tape, tangents: Tangents::new(1, inliner) };
    pass.kernel(r);
    pass.tangents.refusal.map_or(Ok(()), Err)
}

struct ForwardKernel<'a> {
    plan: &'a Plan,
    shadows: Shadows,
    tape: Option<&'a Tape>,
    tangents: Tangents,
}

impl ForwardKernel<'_> {
    fn marked(&self, r: &mut Rewriter, old: Value) -> Value {
        self.tangents.of(r, old)[0].marked(r.b)
    }

    fn define(&mut self, b: &mut IrBuilder, old: Value, marked: Value) {
        self.tangents.values.insert(old, vec![Tangent::from_marked(b, marked)]);
    }

    fn differentiate(&mut self, r: &mut Rewriter, stmt: &Stmt) {
        match (stmt, Transfer::of(r.old, stmt)) {
            (_, Some((transfer, access))) => {
                self.transfer(r, transfer, access, matches!(stmt, Stmt::Atomic(..)))
            }
            (&Stmt::Let(value), _) => self.tangents.operation(r, value),
            (&Stmt::Get(value, var), _) => self.tangents.get(r, value, var),
            (&Stmt::Set(var, value), _) => self.tangents.set(r, var, value),
            (&Stmt::Shuffle(result, value, lane), _) => {
                let [sent, lane] = [self.marked(r, value), self.value(r, lane)];
                let received = r.b.shuffle(sent, lane);
                self.define(r.b, result, received);
            }
            _ => unreachable!("no derivative passes through {stmt:?}"),
        }
    }

    fn transfer(&mut self, r: &mut Rewriter, transfer: Transfer, primal: &Access, is_atomic: bool) {
        let primal = self.access(r, primal);
        let access = self.shadows.access(r.b, primal);
        match transfer {
            Transfer::Read(value) => {
                let marked = r.b.load(derivative_ty(r.old[value].ty), access);
                self.define(r.b, value, marked);
            }
            Transfer::Write(value) => {
                let marked = self.marked(r, value);
                if is_atomic {
                    _ = r.b.atomic(AtomicOp::Store, access, marked)
                } else {
                    r.b.store(access, marked)
                }
            }
            Transfer::Add(value) => {
                let marked = self.marked(r, value);
                r.b.atomic(AtomicOp::Add, access, marked);
            }
        }
    }
}

impl Pass for ForwardKernel<'_> {
    fn stmt(&mut self, r: &mut Rewriter, stmt: &Stmt) {
        let Self { plan, tape, .. } = *self;
        let is_differentiated = plan.analysis.usefulness.is_differentiated(r.old, stmt);
        // A uniform load ends with a barrier, after which its place may be written again.
        let goes_first = matches!(stmt, Stmt::LoadUniform(..));
        if is_differentiated && goes_first {
            self.differentiate(r, stmt);
        }
        plan.slice.write(self, r, &plan.analysis, tape, stmt);
        self.shadows.follow(r, stmt);
        if is_differentiated && !goes_first {
            self.differentiate(r, stmt);
        }
    }
}
