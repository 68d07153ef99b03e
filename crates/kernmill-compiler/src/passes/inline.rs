//! Puts functions' bodies in place of their calls.

use rustc_hash::FxHashMap;

use crate::ir::*;

pub fn all(kernel: Kernel) -> Kernel {
    those(kernel, &|_| true)
}

/// A function that is called from one place costs nothing to inline, and its caller may then know more of it.
pub fn single_calls(kernel: Kernel) -> Kernel {
    let calls = count_calls(&kernel.body);
    those(kernel, &|function| !function.is_never_inlined && calls.get(&function.id) == Some(&1))
}

fn those(kernel: Kernel, is_chosen: &dyn Fn(&Function) -> bool) -> Kernel {
    let chosen = kernel.functions().into_iter().filter(|function| is_chosen(function));
    let mut pass = Inliner { chosen: chosen.map(|function| (function.id, function)).collect() };
    if pass.chosen.is_empty() {
        return kernel;
    }
    pass.run(&kernel)
}

struct Inliner<'a> {
    chosen: FxHashMap<FunctionId, &'a Function>,
}

impl Pass for Inliner<'_> {
    fn stmt(&mut self, r: &mut Rewriter, stmt: &Stmt) {
        match stmt {
            Stmt::Define(function) if self.chosen.contains_key(&function.id) => {}
            Stmt::Call(call) if let Some(&function) = self.chosen.get(&call.function) => {
                let arguments: Vec<_> = self.values(r, &call.arguments);
                function.parameters.iter().zip(arguments).for_each(|(&old, new)| r.define(old, new));
                let (body, results) = function.split_at_return();
                self.inline(r, body);
                let results: Vec<_> = self.values(r, results);
                call.results.iter().zip(results).for_each(|(&old, new)| r.define(old, new));
            }
            _ => self.copy(r, stmt),
        }
    }
}
