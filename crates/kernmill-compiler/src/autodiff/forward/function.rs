//! Forward mode for a function of scalars, which may have local arrays.

use super::Tangents;
use crate::Result;
use crate::autodiff::activity::{Activity, Dependence};
use crate::autodiff::refusals::{FROM_BITS, no_gradient};
use crate::autodiff::{Inliner, Tangent, derivative_ty};
use crate::ir::*;

/// Writes `body`, which was taken from `b`, back into it with the tangents of its values.
///
/// Each of `inputs` is one direction. It is a stand-in that the body uses and nothing defines, and then the real value.
///
/// It gives the tangents of each of `outputs`, one for each direction.
pub fn write(
    b: &mut IrBuilder,
    body: &[Stmt],
    inputs: &[[Value; 2]],
    outputs: &[Value],
    inliner: Inliner,
) -> Result<Vec<Vec<Tangent>>> {
    let old = b.kernel.clone();
    let stand_ins = Vec::from_iter(inputs.iter().map(|&[stand_in, _]| stand_in));
    let mut pass = ForwardFunction {
        activity: Activity::of(&old, body, &stand_ins, &[]),
        tangents: Tangents::new(inputs.len(), inliner),
        memories: vec![vec![]; old.memories.len()],
    };
    let mut r = Rewriter::in_place(&old, b);
    for (direction, &[stand_in, actual]) in inputs.iter().enumerate() {
        let unit = |along| Tangent {
            value: r.b.float(derivative_ty(old[stand_in].ty), f64::from(along == direction)),
            is_live: r.b.bool(along == direction),
        };
        pass.tangents.values.insert(stand_in, (0..inputs.len()).map(unit).collect());
        r.define(stand_in, actual);
    }
    pass.stmts(&mut r, body);
    outputs.iter().for_each(|&output| pass.validate_float(&old, output));
    let tangents = outputs.iter().map(|&output| pass.tangents.of(&mut r, output)).collect();
    pass.tangents.refusal.map_or(Ok(tangents), Err)
}

struct ForwardFunction {
    activity: Activity,
    tangents: Tangents,
    /// For each local array: those that hold its tangents, [marked](Tangent::marked), once they have been needed.
    memories: Vec<Vec<MemoryId>>,
}

impl ForwardFunction {
    fn refuse(&mut self, position: &'static Position, what: &str) {
        self.tangents.refusal.get_or_insert_with(|| no_gradient(position, what));
    }

    fn validate_float(&mut self, kernel: &Kernel, value: Value) {
        if self.activity.of_value(value) == Dependence::OnBits {
            let Def { op, position, .. } = kernel[value];
            self.refuse(if op.is_global() { kernel.position } else { position }, FROM_BITS);
        }
    }

    /// The accesses to the tangents of a local array's element, if it has any.
    fn tangent_accesses(&mut self, r: &mut Rewriter, old: &Access) -> Option<Vec<Access>> {
        let access = self.access(r, old);
        let Memory { ref space, bytes, .. } = r.old[old.memory];
        (*space == Space::Private && self.activity.of_memory(old.memory) == Dependence::Smooth).then(|| {
            let memories = &mut self.memories[old.memory.index()];
            memories.resize_with(self.tangents.directions, || r.b.memory(Space::Private, bytes));
            memories.iter().map(|&memory| Access { memory, ..access }).collect()
        })
    }
}

impl Pass for ForwardFunction {
    fn stmt(&mut self, r: &mut Rewriter, stmt: &Stmt) {
        match stmt {
            // The function itself prints, and its derivative does not.
            Stmt::Print(..) => return,
            _ => self.copy(r, stmt),
        }
        let is_active = |var| self.activity.of_var(var) == Dependence::Smooth;
        match stmt {
            &Stmt::Let(value) if self.activity.of_value(value) == Dependence::Smooth => {
                self.tangents.operation(r, value)
            }
            &Stmt::Let(value) if r.old[value].ty.is_float() => self.validate_float(r.old, value),
            &Stmt::Get(value, var) if is_active(var) => self.tangents.get(r, value, var),
            &Stmt::Set(var, value) if is_active(var) => self.tangents.set(r, var, value),
            Stmt::Load(values, access) if let Some(accesses) = self.tangent_accesses(r, access) => {
                let load = |access| {
                    let marked = r.b.load(derivative_ty(r.old[values[0]].ty), access);
                    Tangent::from_marked(r.b, marked)
                };
                self.tangents.values.insert(values[0], accesses.into_iter().map(load).collect());
            }
            Stmt::Store(access, values) if let Some(accesses) = self.tangent_accesses(r, access) => {
                for (access, tangent) in accesses.into_iter().zip(self.tangents.of(r, values[0])) {
                    let marked = tangent.marked(r.b);
                    r.b.store(access, marked);
                }
            }
            Stmt::Store(access, _) if r.old[access.memory].space == Space::Private => {}
            Stmt::Store(..) | Stmt::Atomic(..) | Stmt::Shuffle(..) | Stmt::Inline(_)
                if r.old
                    .uses(stmt)
                    .iter()
                    .any(|&value| self.activity.of_value(value) != Dependence::None) =>
            {
                let position = stmt.access().map_or(r.b.position, |access| access.position);
                self.refuse(position, "shared memory, a subgroup operation or inline PTX");
            }
            _ => {}
        }
    }
}
