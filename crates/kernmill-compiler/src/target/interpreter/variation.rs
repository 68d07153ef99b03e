//! Which values and variables may differ between the running threads of a batch. The rest need only one slot.

use std::mem::{replace, take};

use crate::ir::*;

pub struct Variation {
    pub values: Vec<bool>,
    pub vars: Vec<bool>,
    /// For each label: whether some threads may leave its statement while others stay.
    labels: Vec<bool>,
    /// More has been found to vary, so the kernel must be walked again.
    grew: bool,
}

impl Variation {
    pub fn of(kernel: &Kernel, varies: impl Fn(Builtin) -> bool) -> Self {
        let is_varying_builtin = |def: &Def| matches!(def.op, Op::Builtin(builtin) if varies(builtin));
        let mut found = Self {
            values: kernel.values.iter().map(is_varying_builtin).collect(),
            vars: vec![false; kernel.vars.len()],
            labels: vec![false; kernel.labels as usize],
            grew: true,
        };
        while take(&mut found.grew) {
            found.body(kernel, &kernel.body, false);
        }
        found
    }

    /// `is_divergent` says that only some of the batch's threads may be running here.
    fn body(&mut self, kernel: &Kernel, body: &[Stmt], is_divergent: bool) {
        for stmt in body {
            let operand_varies = kernel.uses(stmt).iter().any(|value| self.values[value.index()]);
            let varies_by_itself = match stmt {
                Stmt::Get(_, var) => self.vars[var.index()],
                Stmt::Load(_, access) => kernel[access.memory].space == Space::Private,
                _ => matches!(stmt, Stmt::Atomic(..) | Stmt::Shuffle(..) | Stmt::Ballot(..)),
            };
            stmt.results()
                .iter()
                .for_each(|value| self.values[value.index()] |= operand_varies || varies_by_itself);
            match stmt {
                Stmt::Set(var, _) if operand_varies || is_divergent => {
                    self.grew |= !replace(&mut self.vars[var.index()], true);
                }
                Stmt::Break(label) if is_divergent => {
                    self.grew |= !replace(&mut self.labels[label.index()], true)
                }
                _ => {}
            }
            let is_left_apart = stmt.label().is_some_and(|label| self.labels[label.index()]);
            stmt.bodies()
                .for_each(|inner| self.body(kernel, inner, is_divergent || operand_varies || is_left_apart));
        }
    }
}
