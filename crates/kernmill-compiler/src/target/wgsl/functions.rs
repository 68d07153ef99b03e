//! Functions other than the entry point.
//!
//! After its own parameters each takes what it [captures](crate::analysis::captures): the thread's built-ins, values,
//! and pointers to variables and local arrays. Several results come back in a struct.

use super::WgslWriter;
use super::entry::BuiltinInput;
use super::expression::type_name;
use crate::analysis::captures::Captures;
use crate::ir::*;
use crate::target::names::function_name;
use crate::target::put;

/// One thing that a function captures: how it declares that, and what its caller passes.
struct Captured {
    parameter: String,
    argument: String,
}

impl WgslWriter<'_> {
    fn captured(&self, Captures { values, vars, memories }: &Captures) -> Vec<Captured> {
        let by_value = |name: String, ty| Captured { parameter: format!("{name}: {ty}"), argument: name };
        let by_pointer = |name: String, ty: &str, is_pointer: bool| Captured {
            parameter: format!("{name}: ptr<function, {ty}>"),
            argument: if is_pointer { name } else { format!("&{name}") },
        };
        let inputs = self.inputs.iter().map(|&BuiltinInput { name, ty, .. }| by_value(name.into(), ty));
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
        let captures = self.captures[function.id].clone();
        let name = function_name(function);
        let (body, results) = function.split_at_return();
        self.listing.locate(function.position);
        let result_type = self.result_type(&name, results);
        let returns = result_type.as_ref().map_or(String::new(), |ty| format!(" -> {ty}"));
        let declared =
            |&value: &Value| format!("{}: {}", self.value(value), type_name(self.kernel[value].ty));
        let mut parameters = Vec::from_iter(function.parameters.iter().map(declared));
        parameters.extend(self.captured(&captures).into_iter().map(|captured| captured.parameter));
        put!(self, "\nfn {name}({}){returns} {{", parameters.join(", "));

        let mut arrays = captures.memories.clone();
        arrays.retain(|&id| self.kernel[id].space == Space::Private);
        let entry_arrays = std::mem::replace(&mut self.lent, arrays);
        let mut vars = vars_of(body);
        vars.retain(|var| !captures.vars.contains(var));
        self.lent_vars = captures.vars;
        self.depth = 1;
        self.function_body(&captures.memories, &vars, body);
        let values = Vec::from_iter(results.iter().map(|&value| self.value(value))).join(", ");
        match result_type.filter(|_| results.len() > 1) {
            Some(constructor) => put!(self, "return {constructor}({values});"),
            None => put!(self, "return {values};"),
        }
        self.depth = 0;
        put!(self, "}}");
        self.lent = entry_arrays;
        self.lent_vars = vec![];
    }

    /// The type that a function returns, if any. It declares a struct for several results.
    fn result_type(&mut self, function_name: &str, results: &[Value]) -> Option<String> {
        let types = Vec::from_iter(results.iter().map(|&value| type_name(self.kernel[value].ty)));
        if types.len() <= 1 {
            return types.first().map(|only| only.to_string());
        }
        let members = Vec::from_iter(types.iter().enumerate().map(|(k, ty)| format!("r{k}: {ty}")));
        put!(self, "\nstruct {function_name}_results {{ {} }}", members.join(", "));
        Some(format!("{function_name}_results"))
    }

    pub(super) fn call(&mut self, Call { function, arguments, results }: &Call) {
        let captured = self.captured(&self.captures[*function]).into_iter().map(|captured| captured.argument);
        let arguments = Vec::from_iter(arguments.iter().map(|&value| self.value(value)).chain(captured));
        let call = format!("{}({})", self.function_names[*function], arguments.join(", "));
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
