//! The entry point, with its built-ins and its variables.
//!
//! WGSL promises a function only 8,192 bytes of variables, and WebKit allows no more. Where the local arrays leave too
//! little of that for the scalars, the entry point holds the arrays alone, and lends them to a second function.
//! `var<private>` would be simpler, but WGSL takes whatever is read from it to vary by thread.

use super::expression::{type_name, word};
use super::{ENTRY_POINT, WgslWriter, tables};
use crate::arguments::header;
use crate::ir::*;
use crate::sorting::sort_and_dedup;
use crate::target::put;

const FUNCTION_BYTES: u64 = 8192;

/// The local arrays, if they need a function to themselves.
pub fn lent_arrays(kernel: &Kernel) -> Vec<MemoryId> {
    // No scalar has more than 8 bytes. A loop or a block may add a counter and a flag, and an atomic its result.
    let mut scalars = vars_of(&kernel.body).len() as u64;
    walk(&kernel.body, &mut |stmt| {
        scalars += 2 * u64::from(stmt.label().is_some()) + u64::from(matches!(stmt, Stmt::Atomic(..)));
    });
    let is_crowded = kernel.bytes_in(&Space::Private) + tables::ALL_LOCAL + 8 * scalars > FUNCTION_BYTES;
    kernel.accessed().into_iter().filter(|&id| is_crowded && kernel[id].space == Space::Private).collect()
}

/// A built-in that the entry point takes.
#[derive(Clone, Copy)]
pub struct BuiltinInput {
    /// What the generated code calls it.
    pub name: &'static str,
    /// What WGSL calls it.
    builtin: &'static str,
    pub ty: &'static str,
}

pub fn inputs(kernel: &Kernel, has_subgroups: bool) -> Vec<BuiltinInput> {
    let scalar = |name, builtin| BuiltinInput { name, builtin, ty: "u32" };
    let mut inputs = vec![
        BuiltinInput { name: "group", builtin: "workgroup_id", ty: "vec3<u32>" },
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

impl WgslWriter<'_> {
    pub(super) fn entry_point(&mut self) {
        let inputs = self.inputs.clone();
        let attributed =
            |BuiltinInput { name, builtin, ty }: &BuiltinInput| format!("@builtin({builtin}) {name}: {ty}");
        let parameters = Vec::from_iter(inputs.iter().map(attributed)).join(", ");
        let threads = self.kernel.workgroup_threads();
        put!(self, "\n@compute @workgroup_size({threads})\nfn {ENTRY_POINT}({parameters}) {{");
        if !self.lent.is_empty() {
            self.lend_arrays(&inputs);
        }
        // It declares all that a function may capture.
        let mut vars = vars_of(&self.kernel.body);
        vars.extend(self.captures.values().flat_map(|captures| &captures.vars));
        sort_and_dedup(&mut vars);
        self.depth = 1;
        self.function_body(&self.kernel.accessed(), &vars, &self.kernel.body);
        self.depth = 0;
        put!(self, "}}");
    }

    /// Declares these memories and variables, and then writes the statements.
    pub(super) fn function_body(&mut self, memories: &[MemoryId], vars: &[Var], body: &[Stmt]) {
        put!(self, "let zero = {};", word(header::ZERO as u32));
        self.declare_inside(memories);
        for &var in vars {
            let matrix = self.matrix_type(self.roles.of_var(var));
            let ty = matrix.unwrap_or(type_name(self.kernel.vars[var.index()]).into());
            put!(self, "var {}: {ty};", self.var_name(var));
        }
        body.iter().for_each(|stmt| self.stmt(stmt));
    }

    /// Ends the entry point with a call, and opens the function that it calls.
    fn lend_arrays(&mut self, inputs: &[BuiltinInput]) {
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
