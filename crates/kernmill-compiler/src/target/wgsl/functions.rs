//! Functions other than the entry point.
//!
//! After its own parameters each takes what it [captures](crate::analysis::captures): the thread's built-ins, values, and
//! pointers to variables and local arrays. Several results come back in a struct.

use super::Writer;
use super::entry::Input;
use super::expression::type_name;
use crate::analysis::captures::{Captures, vars_of};
use crate::ir::*;
use crate::target::names::function_name;
use crate::target::put;

/// One thing that a function captures: how it declares that, and what its caller passes.
struct Captured {
    parameter: String,
    argument: String,
}

impl Writer<'_> {
    fn captured(&self, Captures { values, vars, memories }: &Captures) -> Vec<Captured> {
        let by_value = |name: String, ty| Captured { parameter: format!("{name}: {ty}"), argument: name };
        let by_pointer = |name: String, ty: &str, is_pointer: bool| Captured {
            parameter: format!("{name}: ptr<function, {ty}>"),
            argument: if is_pointer { name } else { format!("&{name}") },
        };
        let inputs = self.inputs.iter().map(|&Input { name, ty, .. }| by_value(name.into(), ty));
        let values = values.iter().filter(|&&value| !self.kernel[value].op.is_global());
        let values = values.map(|&value| by_value(self.value(value), type_name(self.kernel[value].ty)));
        let vars = vars.iter().map(|&var| {
            by_pointer(
                self.var_name(var),
                type_name(self.kernel.vars[var.index()]),
                self.lent_vars.contains(&var),
            )
        });
        let arrays = memories.iter().filter(|&&id| self.kernel[id].space == Space::Private);
        let arrays =
            arrays.map(|&id| by_pointer(format!("m{}", id.0), &self.array_type(id), self.lent.contains(&id)));
        inputs.chain(values).chain(vars).chain(arrays).collect()
    }

    pub(super) fn function(&mut self, function: &Function) {
        let captures = self.captures[&function.id].clone();
        let name = function_name(function);
        let (body, results) = function.split_at_return();
        let types = Vec::from_iter(results.iter().map(|&value| type_name(self.kernel[value].ty)));
        let values = Vec::from_iter(results.iter().map(|&value| self.value(value))).join(", ");
        self.listing.locate(function.position);
        let (returns, returned) = match types[..] {
            [] => (String::new(), String::new()),
            [only] => (format!(" -> {only}"), values),
            _ => {
                let members = Vec::from_iter(types.iter().enumerate().map(|(k, ty)| format!("r{k}: {ty}")));
                put!(self, "\nstruct {name}_results {{ {} }}", members.join(", "));
                (format!(" -> {name}_results"), format!("{name}_results({values})"))
            }
        };
        let own = function
            .parameters
            .iter()
            .map(|&value| format!("{}: {}", self.value(value), type_name(self.kernel[value].ty)));
        let parameters =
            Vec::from_iter(own.chain(self.captured(&captures).into_iter().map(|own| own.parameter)));
        put!(self, "\nfn {name}({}){returns} {{", parameters.join(", "));

        let mut arrays = captures.memories.clone();
        arrays.retain(|&id| self.kernel[id].space == Space::Private);
        let entry_arrays = std::mem::replace(&mut self.lent, arrays);
        let mut vars = vars_of(body);
        vars.retain(|var| !captures.vars.contains(var));
        self.lent_vars = captures.vars;
        self.depth = 1;
        self.function_body(&captures.memories, &vars, body);
        put!(self, "return {returned};");
        self.depth = 0;
        put!(self, "}}");
        (self.lent, self.lent_vars) = (entry_arrays, vec![]);
    }

    pub(super) fn call(&mut self, Call { function, arguments, results }: &Call) {
        let captured = self.captured(&self.captures[function]).into_iter().map(|own| own.argument);
        let arguments = Vec::from_iter(arguments.iter().map(|&value| self.value(value)).chain(captured));
        let call = format!("{}({})", self.function_names[function], arguments.join(", "));
        match results[..] {
            [] => put!(self, "{call};"),
            [only] => put!(self, "let {} = {call};", self.value(only)),
            [first, ..] => {
                put!(self, "let results{} = {call};", first.0);
                for (k, &result) in results.iter().enumerate() {
                    put!(self, "let {} = results{}.r{k};", self.value(result), first.0);
                }
            }
        }
    }
}
