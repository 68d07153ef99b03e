//! What each function takes from the kernel around it, which a target must pass beside its parameters.

use rustc_hash::FxHashMap;

use crate::ir::*;
use crate::sorting::sort;

/// What a function and those that it calls use but do not own.
#[derive(Clone, Default)]
pub struct Captures {
    /// Arguments and built-ins are among them, and constants too.
    pub values: Vec<Value>,
    /// It may change these, as when it notes a fault.
    pub vars: Vec<Var>,
    pub memories: Vec<MemoryId>,
}

/// The variables that `body` itself reads or writes.
pub fn vars_of(body: &[Stmt]) -> Vec<Var> {
    let mut vars = vec![];
    walk_own(body, &mut |stmt| {
        vars.extend(if let Stmt::Get(_, var) | Stmt::Set(var, _) = stmt { Some(*var) } else { None })
    });
    distinct(vars)
}

pub fn captures(kernel: &Kernel) -> FxHashMap<FunctionId, Captures> {
    let functions = kernel.functions();
    let mut all = FxHashMap::<FunctionId, Captures>::default();
    if functions.is_empty() {
        return all;
    }
    let mut users = vec![0; kernel.vars.len()];
    for body in functions.iter().map(|function| &function.body).chain([&kernel.body]) {
        vars_of(body).iter().for_each(|var| users[var.index()] += 1);
    }
    for function in functions {
        let mut own = Captures { vars: vars_of(&function.body), ..Captures::default() };
        own.vars.retain(|var| users[var.index()] > 1);
        let mut is_defined = vec![false; kernel.values.len()];
        function.parameters.iter().for_each(|value| is_defined[value.index()] = true);
        walk(&function.body, &mut |stmt| {
            own.values.extend(kernel.uses(stmt).into_iter().filter(|value| !is_defined[value.index()]));
            stmt.results().iter().for_each(|value| is_defined[value.index()] = true);
            own.memories.extend(stmt.access().map(|access| access.memory));
            if let Stmt::Call(call) = stmt {
                let callee = &all[&call.function];
                own.values.extend(&callee.values);
                own.vars.extend(&callee.vars);
                own.memories.extend(&callee.memories);
            }
        });
        let Captures { values, vars, memories } = own;
        all.insert(
            function.id,
            Captures { values: distinct(values), vars: distinct(vars), memories: distinct(memories) },
        );
    }
    all
}

fn distinct<T: Ord + Copy>(mut items: Vec<T>) -> Vec<T> {
    sort(&mut items);
    items.dedup();
    items
}
