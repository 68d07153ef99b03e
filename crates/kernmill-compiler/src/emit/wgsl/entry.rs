//! The entry point, with its built-ins and its variables.
//!
//! WGSL promises a function only 8,192 bytes of variables, and WebKit allows no more. Where the local arrays leave too
//! little of that for the scalars, the entry point holds the arrays alone, and lends them to a second function.
//! `var<private>` would be simpler, but WGSL takes whatever is read from it to vary by thread.

use super::expression::{type_name, word};
use super::{ENTRY_POINT, Writer, tables};
use crate::emit::put;
use crate::ir::*;
use crate::lang::arguments::header;

const FUNCTION_BYTES: u64 = 8192;

/// The variables that some statement reads or writes. Passes leave the others behind, by the thousand.
pub fn used_vars(kernel: &Kernel) -> Vec<Var> {
    let mut is_used = vec![false; kernel.vars.len()];
    walk(&kernel.body, &mut |stmt| {
        if let Stmt::Get(_, var) | Stmt::Set(var, _) = stmt {
            is_used[var.index()] = true;
        }
    });
    (0..kernel.vars.len() as u32).map(Var).filter(|var| is_used[var.index()]).collect()
}

/// The local arrays, if they need a function to themselves.
pub fn lent_arrays(kernel: &Kernel) -> Vec<MemoryId> {
    // No scalar has more than 8 bytes. A loop or a block may add a counter and a flag, and an atomic its result.
    let mut scalars = used_vars(kernel).len() as u64;
    walk(&kernel.body, &mut |stmt| {
        scalars += 2 * u64::from(stmt.label().is_some()) + u64::from(matches!(stmt, Stmt::Atomic(..)));
    });
    let is_crowded = kernel.bytes_in(&Space::Private) + tables::ALL_LOCAL + 8 * scalars > FUNCTION_BYTES;
    kernel.accessed().into_iter().filter(|&id| is_crowded && kernel[id].space == Space::Private).collect()
}

/// A built-in that the entry point takes.
struct Input {
    name: &'static str,
    builtin: &'static str,
    ty: &'static str,
}

fn inputs(kernel: &Kernel, has_subgroups: bool) -> Vec<Input> {
    let scalar = |name, builtin| Input { name, builtin, ty: "u32" };
    let mut inputs = vec![
        Input { name: "group", builtin: "workgroup_id", ty: "vec3<u32>" },
        scalar("local", "local_invocation_index"),
    ];
    if has_subgroups {
        inputs.extend([scalar("lanes", "subgroup_size"), scalar("lane", "subgroup_invocation_id")]);
    }
    if kernel.values.iter().any(|def| def.op == Op::Builtin(Builtin::SubgroupIndex)) {
        inputs.push(scalar("subgroup", "subgroup_id"));
    }
    inputs
}

impl Writer<'_> {
    pub(super) fn entry_point(&mut self, has_subgroups: bool) {
        let inputs = inputs(self.kernel, has_subgroups);
        let attributed = |Input { name, builtin, ty }: &Input| format!("@builtin({builtin}) {name}: {ty}");
        let parameters = Vec::from_iter(inputs.iter().map(attributed)).join(", ");
        let threads = self.kernel.workgroup_threads();
        put!(self, "\n@compute @workgroup_size({threads})\nfn {ENTRY_POINT}({parameters}) {{");
        if !self.lent.is_empty() {
            self.lend_arrays(&inputs);
        }
        self.depth = 1;
        put!(self, "let zero = {};", word(header::ZERO as u32));
        self.declare_inside();
        for var in used_vars(self.kernel) {
            let matrix = self.matrix_type(self.kernel.values.len() + var.index());
            put!(
                self,
                "var x{}: {};",
                var.0,
                matrix.unwrap_or(type_name(self.kernel.vars[var.index()]).into())
            );
        }
        self.kernel.body.iter().for_each(|stmt| self.stmt(stmt));
        self.depth = 0;
        put!(self, "}}");
    }

    /// Ends the entry point with a call, and opens the function that it calls.
    fn lend_arrays(&mut self, inputs: &[Input]) {
        let mut arguments = Vec::from_iter(inputs.iter().map(|input| input.name.to_string()));
        let mut parameters =
            Vec::from_iter(inputs.iter().map(|input| format!("{}: {}", input.name, input.ty)));
        for id in self.lent.clone() {
            let ty = self.array_type(id);
            put!(self, "  var m{}: {ty};", id.0);
            arguments.push(format!("&m{}", id.0));
            parameters.push(format!("m{}: ptr<function, {ty}>", id.0));
        }
        put!(self, "  run({});\n}}\n\nfn run({}) {{", arguments.join(", "), parameters.join(", "));
    }
}
