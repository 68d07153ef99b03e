//! Which values and variables of a vectorised kernel need a vector.

use std::mem::replace;

use crate::ir::*;

pub struct Varying {
    values: Vec<bool>,
    vars: Vec<bool>,
}

impl Varying {
    /// Every branch is uniform by now, so only data makes a difference.
    pub fn of(kernel: &Kernel) -> Self {
        let is_lane = |def: &Def| def.op == Op::Builtin(Builtin::SubgroupLane);
        let mut values = Vec::from_iter(kernel.values.iter().map(is_lane));
        let mut vars = vec![false; kernel.vars.len()];
        let mut grew = true;
        while std::mem::take(&mut grew) {
            walk(&kernel.body, &mut |stmt| {
                let varies = match stmt {
                    Stmt::Get(_, var) => vars[var.index()],
                    Stmt::Shuffle(_, value, lane) => {
                        values[value.index()] && kernel.constant(*lane) != Some(0)
                    }
                    Stmt::Ballot(..) => false,
                    _ => kernel.uses(stmt).iter().any(|value| values[value.index()]),
                };
                stmt.results().iter().for_each(|result| values[result.index()] = varies);
                if let (Stmt::Set(var, _), true) = (stmt, varies) {
                    grew |= !replace(&mut vars[var.index()], true);
                }
            });
        }
        Self { values, vars }
    }

    pub fn value(&self, value: Value) -> bool {
        self.values[value.index()]
    }

    pub fn var(&self, var: Var) -> bool {
        self.vars[var.index()]
    }
}
