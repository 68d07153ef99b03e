//! Puts functions' bodies in place of their calls.
//!
//! ```text
//! x = define f0 triple()
//!   return(Mul(x, 3))
//! v0 = call f0(Index)            v0 = Mul(Index, 3)
//! ```
//!
//! Lowering has already inlined the small functions, so this meets only large ones and those with `#[inline(never)]`.

use crate::ir::*;

pub fn all(kernel: Kernel) -> Kernel {
    inline_where(kernel, &|_| true)
}

/// A function that is called from one place costs nothing to inline, and its caller may then know more of it.
pub fn single_calls(kernel: Kernel) -> Kernel {
    let calls = count_calls(&kernel.body);
    inline_where(kernel, &|function| !function.is_never_inlined && calls.get(function.id) == Some(&1))
}

fn inline_where(kernel: Kernel, is_chosen: &dyn Fn(&Function) -> bool) -> Kernel {
    let chosen = kernel.functions().into_iter().filter(|function| is_chosen(function));
    let mut pass = InlineCalls { chosen: chosen.map(|function| (function.id, function)).collect() };
    if pass.chosen.is_empty() {
        return kernel;
    }
    pass.run(&kernel)
}

struct InlineCalls<'a> {
    chosen: IdMap<FunctionId, &'a Function>,
}

impl Pass for InlineCalls<'_> {
    fn stmt(&mut self, r: &mut Rewriter, stmt: &Stmt) {
        match stmt {
            Stmt::Define(function) if self.chosen.contains(function.id) => {}
            Stmt::Call(call) if let Some(&function) = self.chosen.get(call.function) => {
                let arguments: Vec<_> = self.values(r, &call.arguments);
                function.parameters.iter().zip(arguments).for_each(|(&old, new)| r.define(old, new));
                let (body, results) = function.split_at_return();
                self.stmts(r, body);
                let results: Vec<_> = self.values(r, results);
                call.results.iter().zip(results).for_each(|(&old, new)| r.define(old, new));
            }
            _ => self.copy(r, stmt),
        }
    }
}
