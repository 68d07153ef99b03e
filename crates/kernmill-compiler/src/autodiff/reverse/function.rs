//! Reverse mode for a function of scalars.

use super::Reverse;
use super::adjoint::Adjoints;
use crate::Result;
use crate::autodiff::plan::{Ends, Plan};
use crate::autodiff::shadows::Shadows;
use crate::autodiff::{Inliner, Tangent, derivative_ty};
use crate::ir::*;

/// A plan for `body`, which was taken from `b`, if it stands alone. It must need no tape, and use no memory but tables and local arrays, and
/// none of the `older` kernel's variables or arrays.
pub fn plan(b: &IrBuilder, body: &[Stmt], older: Declared, ends: &Ends) -> Option<Plan> {
    let is_foreign = |stmt: &Stmt| match (stmt, stmt.access()) {
        (Stmt::Get(_, var) | Stmt::Set(var, _), _) => var.index() < older.vars,
        (_, Some(access)) => match b.kernel[access.memory].space {
            Space::Private => access.memory.index() < older.memories,
            ref other => !matches!(other, Space::Table(_)),
        },
        _ => stmt.is_collective() || matches!(stmt, Stmt::Inline(_)),
    };
    if contains(body, &is_foreign) {
        return None;
    }
    Plan::new(Kernel { body: body.to_vec(), ..b.kernel.clone() }, ends).ok().filter(|plan| !plan.has_tape())
}

/// How many variables and memories a kernel had at some time.
#[derive(Clone, Copy)]
pub struct Declared {
    vars: usize,
    memories: usize,
}

impl Declared {
    pub fn so_far(kernel: &Kernel) -> Self {
        Self { vars: kernel.vars.len(), memories: kernel.memories.len() }
    }
}

/// Writes the planned body back into `b`, and gives the adjoints of its `inputs`. Each of those is a stand-in and then the real value, and
/// each output comes with its seed.
pub fn write(
    b: &mut IrBuilder,
    plan: &Plan,
    inputs: &[[Value; 2]],
    outputs: &[(Value, Tangent)],
    inliner: Inliner,
) -> Result<Vec<Tangent>> {
    let old = &plan.analysis.kernel;
    // The plan has added its flags.
    old.vars[b.kernel.vars.len()..].iter().for_each(|&ty| _ = b.var(ty));
    let shadows = Shadows::new(plan, b, &mut |_, _| unreachable!("it uses no buffer"));
    let mut pass = Reverse::new(plan, shadows, None, inliner);
    let r = &mut Rewriter::in_place(old, b);
    inputs.iter().for_each(|&[stand_in, actual]| r.define(stand_in, actual));

    let mut adjoints = Adjoints::default();
    outputs.iter().for_each(|&(output, seed)| pass.pass_on(r, &mut adjoints, output, seed.into()));
    pass.sweep(r, &old.body, false);
    pass.reverse(r, &old.body, &mut adjoints);
    let of_input = |[stand_in, _]: &[Value; 2]| match adjoints.values.get(stand_in) {
        Some(adjoint) => adjoint.cleaned(r.b),
        None => Tangent::none(r.b, derivative_ty(old[*stand_in].ty)),
    };
    let found = inputs.iter().map(of_input).collect();
    pass.refusal.map_or(Ok(found), Err)
}
