//! What each function takes from the kernel around it, which a target must pass beside the function's parameters.
//!
//! ```text
//! v0: U32 = Mul(Index, 2 U32)
//! v1: U32 = define f0 fetch()
//!   v2: U32 = Add(v0, v1)
//!   v3: F32 = load m0 4(v2, true)
//!   return(v3)
//! ```
//!
//! `fetch` captures the values `v0` and `true`, and the memory `m0`.

use crate::ir::*;
use crate::sorting::sort_and_dedup;

/// What a function, and those that it calls, use but do not own. Each list is sorted.
#[derive(Clone, Default)]
pub struct Captures {
    /// These include constants, arguments and built-ins.
    pub values: Vec<Value>,
    /// The function may change these, as it does when it notes a fault.
    pub vars: Vec<Var>,
    pub memories: Vec<MemoryId>,
}

pub fn captures(kernel: &Kernel) -> IdMap<FunctionId, Captures> {
    let functions = kernel.functions();
    let mut all = IdMap::default();
    if functions.is_empty() {
        return all;
    }
    // A variable that only one function uses is that function's own.
    let mut user_counts = vec![0; kernel.vars.len()];
    for body in kernel.function_bodies() {
        vars_of(body).iter().for_each(|var| user_counts[var.index()] += 1);
    }
    for function in functions {
        let mut shared_vars = vars_of(&function.body);
        shared_vars.retain(|var| user_counts[var.index()] > 1);
        all.insert(function.id, Captures::of(kernel, function, shared_vars, &all));
    }
    all
}

impl Captures {
    /// `earlier` has the captures of every function that this one calls.
    fn of(
        kernel: &Kernel,
        function: &Function,
        shared_vars: Vec<Var>,
        earlier: &IdMap<FunctionId, Self>,
    ) -> Self {
        let mut captures = Self { vars: shared_vars, ..Self::default() };
        let mut is_own = vec![false; kernel.values.len()];
        function.parameters.iter().for_each(|value| is_own[value.index()] = true);
        walk(&function.body, &mut |stmt| {
            captures.values.extend(kernel.uses(stmt).into_iter().filter(|value| !is_own[value.index()]));
            stmt.results().iter().for_each(|value| is_own[value.index()] = true);
            captures.memories.extend(stmt.access().map(|access| access.memory));
            if let Stmt::Call(call) = stmt {
                let callee = &earlier[call.function];
                captures.values.extend(&callee.values);
                captures.vars.extend(&callee.vars);
                captures.memories.extend(&callee.memories);
            }
        });
        sort_and_dedup(&mut captures.values);
        sort_and_dedup(&mut captures.vars);
        sort_and_dedup(&mut captures.memories);
        captures
    }
}
