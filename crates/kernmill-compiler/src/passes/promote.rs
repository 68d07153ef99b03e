//! Keeps in variables, and so in registers, each local array whose indices are all constant.
//!
//! ```text
//! store m0(1, x)                 set x0(x)
//! v0 = load m0(1)                v0 = get x0()
//! ```
//!
//! This is scalar replacement of aggregates. It mostly follows unrolling, which is what makes the indices constant.

use rustc_hash::FxHashMap;

use crate::ir::*;

/// `None` if there is no such array.
pub fn promote(kernel: &Kernel) -> Option<Kernel> {
    let mut promoted: Vec<_> = kernel.memories.iter().map(|memory| memory.space == Space::Private).collect();
    walk(&kernel.body, &mut |stmt| {
        if let Some(access) = stmt.access() {
            promoted[access.memory.index()] &= kernel.constant(access.at).is_some();
        }
    });
    // A function would have to take and give back each element of an array that is not its own.
    let mut owners = vec![None; promoted.len()];
    for (owner, body) in kernel.function_bodies().enumerate() {
        walk_own(body, &mut |stmt| {
            if let Some(access) = stmt.access() {
                promoted[access.memory.index()] &=
                    *owners[access.memory.index()].get_or_insert(owner) == owner;
            }
        });
    }
    let any = kernel.accessed().iter().any(|memory| promoted[memory.index()]);
    any.then(|| Promote { promoted, vars: FxHashMap::default() }.run(kernel))
}

struct Promote {
    /// For each memory: whether it becomes variables.
    promoted: Vec<bool>,
    /// The variable for each element, by its array and its index.
    vars: FxHashMap<(MemoryId, Option<u64>), Var>,
}

impl Pass for Promote {
    fn stmt(&mut self, r: &mut Rewriter, stmt: &Stmt) {
        let (access, value) = match stmt {
            Stmt::Load(values, access) | Stmt::Store(access, values)
                if self.promoted[access.memory.index()] =>
            {
                (access, values[0])
            }
            _ => return self.copy(r, stmt),
        };
        let element = (access.memory, r.old.constant(access.at));
        let var = *self.vars.entry(element).or_insert_with(|| r.b.var(r.old[value].ty));
        let guard = self.value(r, access.guard);
        let current = r.b.get(var);
        if let Stmt::Load(..) = stmt {
            let loaded = r.b.select_or(guard, current, 0);
            r.define(value, loaded);
        } else {
            let stored = self.value(r, value);
            let next = r.b.select(guard, stored, current);
            r.b.set(var, next);
        }
    }
}
