//! Functions other than the entry point.
//!
//! After its own parameters each takes what it [captures](crate::analysis::captures), into registers of the same names.
//! Its results, and then the variables that it captures, come back in one array.

use super::PtxWriter;
use super::registers::untyped;
use crate::analysis::captures::Captures;
use crate::ir::*;
use crate::target::names::function_name;
use crate::target::put;

/// A register that is passed one way or the other.
struct PassedRegister {
    name: String,
    ty: Ty,
}

impl PassedRegister {
    /// A predicate is passed as a word.
    fn bytes(&self) -> u32 {
        self.ty.bits().div_ceil(32) * 4
    }

    fn store(&self, place: &str) -> String {
        match self.ty {
            Ty::Bool => format!("selp.b32 %low, 1, 0, {}; st.param.b32 [{place}], %low;", self.name),
            ty => format!("st.param.{} [{place}], {};", untyped(ty), self.name),
        }
    }

    fn load(&self, place: &str) -> String {
        match self.ty {
            Ty::Bool => format!("ld.param.b32 %low, [{place}]; setp.ne.b32 {}, %low, 0;", self.name),
            ty => format!("ld.param.{} {}, [{place}];", untyped(ty), self.name),
        }
    }
}

/// A parameter array that holds a function's outputs.
struct OutputArray {
    /// `None` if there are no outputs.
    declaration: Option<String>,
    /// The address of each.
    places: Vec<String>,
}

impl OutputArray {
    fn new(name: &str, outputs: &[PassedRegister]) -> Self {
        let mut end = 0u32;
        let places = Vec::from_iter(outputs.iter().map(|output| {
            let start = end.next_multiple_of(output.bytes());
            end = start + output.bytes();
            format!("{name}+{start}")
        }));
        let declaration =
            (end > 0).then(|| format!(".param .align 8 .b8 {name}[{}]", end.next_multiple_of(8)));
        Self { declaration, places }
    }
}

impl PtxWriter<'_> {
    /// The registers of `values`, and then those of the captured variables.
    fn passed(&self, values: &[Value], captures: &Captures) -> Vec<PassedRegister> {
        let values =
            values.iter().map(|&value| PassedRegister { name: self.value(value), ty: self.kernel[value].ty });
        let vars = captures
            .vars
            .iter()
            .map(|&var| PassedRegister { name: self.var(var), ty: self.kernel.vars[var.index()] });
        values.chain(vars).collect()
    }

    /// A function makes its own constants and built-ins, but only the entry point can read the kernel's arguments.
    fn inputs(&self, arguments: &[Value], captures: &Captures) -> Vec<PassedRegister> {
        let captured = captures.values.iter().filter(|&&value| !is_made_anywhere(self.kernel[value].op));
        let mut inputs = self.passed(&Vec::from_iter(arguments.iter().chain(captured).copied()), captures);
        inputs.extend(captures.memories.iter().map(|&memory| self.address_register(memory)));
        inputs
    }

    fn address_register(&self, memory: MemoryId) -> PassedRegister {
        let ty = if self.kernel[memory].space == Space::Shared { Ty::U32 } else { Ty::U64 };
        PassedRegister { name: format!("%m{}", memory.0), ty }
    }

    pub(super) fn function(&mut self, function: &Function) {
        let captures = self.captures[function.id].clone();
        let (body, results) = function.split_at_return();
        let inputs = self.inputs(&function.parameters, &captures);
        let outputs = self.passed(results, &captures);
        let OutputArray { declaration, places } = OutputArray::new("outputs", &outputs);
        let returns = declaration.map_or(String::new(), |array| format!("({array}) "));
        let declared =
            |(k, input): (usize, &PassedRegister)| format!(".param .b{} input{k}", 8 * input.bytes());
        let parameters = Vec::from_iter(inputs.iter().enumerate().map(declared)).join(", ");
        put!(self, ".func {returns}{}({parameters})\n{{", function_name(function));
        self.depth = 1;
        self.declare_registers(function.position);
        for &memory in &captures.memories {
            let PassedRegister { name, ty } = self.address_register(memory);
            put!(self, ".reg .{} {name};", untyped(ty));
        }
        for &value in &captures.values {
            if is_made_anywhere(self.kernel[value].op) {
                self.load_global(value);
            }
        }
        self.zero_vars(body);
        inputs.iter().enumerate().for_each(|(k, input)| put!(self, "{}", input.load(&format!("input{k}"))));
        self.body(body);
        outputs.iter().zip(places).for_each(|(output, place)| put!(self, "{}", output.store(&place)));
        put!(self, "ret;\n}}\n");
        self.depth = 0;
    }

    pub(super) fn call(&mut self, Call { function, arguments, results }: &Call) {
        let inputs = self.inputs(arguments, &self.captures[*function]);
        let outputs = self.passed(results, &self.captures[*function]);
        let OutputArray { declaration, places } = OutputArray::new("returned", &outputs);
        put!(self, "{{");
        let mut names = vec![];
        for (k, input) in inputs.iter().enumerate() {
            let name = names.push_mut(format!("argument{k}"));
            put!(self, "  .param .b{} {name}; {}", 8 * input.bytes(), input.store(name));
        }
        let start = declaration.map_or("call".into(), |array| format!("{array}; call (returned),"));
        put!(self, "  {start} {}, ({});", self.function_names[*function], names.join(", "));
        outputs.iter().zip(places).for_each(|(output, place)| put!(self, "  {}", output.load(&place)));
        put!(self, "}}");
    }
}

/// Whether a function can compute it for itself.
fn is_made_anywhere(op: Op) -> bool {
    matches!(op, Op::Const(_) | Op::Builtin(_))
}
