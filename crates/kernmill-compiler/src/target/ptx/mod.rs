//! PTX, which the CUDA driver compiles. It names the oldest version and target that have all we use.
//!
//! Values get registers of their own, and the driver allocates the real ones and predicates the short
//! branches. Its time grows with each instruction, so there are no moves that a name can save.

mod expression;
mod functions;
mod homes;
mod inline;
mod memory;

pub use expression::has_function;
use homes::Homes;
use kernmill_lang::fragment::Units;
use rustc_hash::FxHashMap;

use super::{Listing, names, plain_name, put};
use crate::analysis::captures::{Captures, captures, vars_of};
use crate::ir::*;
use crate::sorting::sort_by_key;

/// The most shared memory that a kernel can declare.
const STATIC_SHARED: u64 = 48 << 10;

/// The bytes of shared memory that each launch must ask for.
pub fn dynamic_shared(kernel: &Kernel) -> u64 {
    Some(kernel.bytes_in(&Space::Shared)).filter(|&bytes| bytes > STATIC_SHARED).unwrap_or(0)
}

/// The name under which the driver and its tools know the kernel.
pub fn entry_name(kernel: &Kernel) -> String {
    format!("k_{}", plain_name(kernel.name))
}

pub fn emit(kernel: &Kernel) -> Listing {
    let (mut uses, mut in_register) = (vec![0; kernel.values.len()], vec![false; kernel.values.len()]);
    walk(&kernel.body, &mut |stmt| {
        let takes_constants = matches!(stmt, Stmt::Let(value) if matches!(kernel[*value].op, Op::Binary(..) | Op::Select(..) | Op::Fma(..)));
        for value in kernel.uses(stmt) {
            uses[value.index()] += 1;
            in_register[value.index()] |=
                !takes_constants || kernel.constant(value).is_none() || kernel[value].ty == Ty::Bool;
        }
    });
    let mut homes = Homes::default();
    homes.find(&kernel.body, &mut uses);
    let mut writer = Writer {
        kernel,
        homes,
        captures: captures(kernel),
        function_names: names::function_names(kernel),
        uses,
        in_register,
        listing: Listing::new(kernel.position),
        depth: 0,
        branches: 0,
        files: vec![],
        line: (0, 0),
    };
    writer.module();
    writer.listing
}

/// The line at which the driver's compiler, which is ptxas, found its first error.
pub fn rejected_line(log: &str) -> Option<usize> {
    let is_error = |line: &&str| line.contains("; error") || line.contains("; fatal");
    let (_, rest) = log.lines().find(is_error)?.split_once(", line ")?;
    rest.split_once(';')?.0.parse().ok()
}

struct Writer<'a> {
    kernel: &'a Kernel,
    homes: Homes,
    captures: FxHashMap<FunctionId, Captures>,
    function_names: FxHashMap<FunctionId, String>,
    uses: Vec<u32>,
    in_register: Vec<bool>,
    listing: Listing,
    depth: usize,
    branches: usize,
    /// The Rust files named so far, and the file and line of the last instruction.
    files: Vec<&'static str>,
    line: (usize, u32),
}

fn typed(ty: Ty) -> &'static str {
    ["pred", "u32", "s32", "u64", "s64", "f32", "f64"][ty as usize]
}

fn untyped(ty: Ty) -> &'static str {
    match ty.bits() {
        1 => "pred",
        32 => "b32",
        _ => "b64",
    }
}

fn register(ty: Ty, number: usize) -> String {
    let class = match ty.bits() {
        1 => 'p',
        32 => 'r',
        _ => 'd',
    };
    format!("%{class}{number}")
}

fn named(name: Option<String>) -> Option<String> {
    name.map(|name| format!("%{name}"))
}

impl Writer<'_> {
    fn value(&self, value: Value) -> String {
        match self.kernel[value] {
            Def { op: Op::Unary(UnOp::Bitcast | UnOp::FastMath, same), .. } => self.value(same),
            Def { ty, .. } => {
                named(names::value_name(self.kernel, value)).unwrap_or_else(|| register(ty, value.index()))
            }
        }
    }

    /// As an operand of arithmetic, where a constant may stand in place.
    fn operand(&self, value: Value) -> String {
        match self.kernel[value] {
            Def { op: Op::Const(bits), ty: Ty::F32, .. } => format!("0f{bits:08x}"),
            Def { op: Op::Const(bits), ty: Ty::F64, .. } => format!("0d{bits:016x}"),
            Def { op: Op::Const(bits), ty: Ty::U32 | Ty::I32 | Ty::U64 | Ty::I64, .. } => {
                format!("{bits:#x}")
            }
            _ => self.value(value),
        }
    }

    fn var(&self, var: Var) -> (String, &'static str) {
        let ty = self.kernel.vars[var.index()];
        let numbered = || register(ty, self.kernel.values.len() + var.index());
        (named(names::var_name(self.kernel, var)).unwrap_or_else(numbered), untyped(ty))
    }

    fn module(&mut self) {
        let (kernel, mut memories) = (self.kernel, self.kernel.accessed());
        let needed @ Architecture { version: [major, minor], .. } = inline::architecture(kernel);
        put!(self, ".version {major}.{minor}\n.target {}\n.address_size 64\n", needed.target());
        // In one pool, the most aligned come first and so need no padding.
        let mut pooled = (dynamic_shared(kernel) > 0).then_some(0);
        sort_by_key(&mut memories, |&memory| std::cmp::Reverse(kernel[memory].align));
        if pooled.is_some() {
            put!(self, ".extern .shared .align {} .b8 pool[];", kernel[memories[0]].align);
        }
        for &memory in &memories {
            if let Space::Table(table) = &kernel[memory].space {
                let size = kernel[memory].bytes / table.len() as u64;
                let entries: Vec<_> = table.iter().map(|bits| format!("{bits:#x}")).collect();
                put!(self, ".global .align 8 .b{} m{}[] = {{{}}};", 8 * size, memory.0, entries.join(", "));
            }
        }
        kernel.functions().into_iter().for_each(|function| self.function(function));
        let in_place = |stmt: &Stmt| matches!(stmt, Stmt::Inline(own) if inline::names_an_argument(own));
        put!(
            self,
            ".visible .entry {}(.param .align {} .b8 arguments[{}])",
            entry_name(kernel),
            if contains(&kernel.body, &in_place) { 64 } else { 8 },
            4 * kernel.argument_words
        );
        put!(self, ".reqntid {}", kernel.workgroup_threads());
        self.directives();
        put!(self, "{{");
        self.depth = 1;
        self.registers(kernel.position);
        memories.iter().for_each(|&memory| self.memory(memory, &mut pooled));
        for k in 0..kernel.values.len() {
            if self.in_register[k] {
                self.global(Value(k as u32));
            }
        }
        self.zero_vars(&kernel.body);
        self.body(&kernel.body);
        put!(self, "ret;\n}}");
        self.depth = 0;
        for (k, file) in std::mem::take(&mut self.files).into_iter().enumerate() {
            let file = file.replace('\\', "/").replace(|c: char| c == '"' || !(' '..='~').contains(&c), "_");
            put!(self, ".file {} \"{file}\"", k + 1);
        }
    }

    /// Opens a function that starts at `position`. The driver pays only for the registers that are used.
    fn registers(&mut self, position: &'static Position) {
        let kernel = self.kernel;
        let count = kernel.values.len() + kernel.vars.len() + 1;
        put!(self, ".reg .pred %p<{count}>, %test;\n  .reg .b16 %half;");
        put!(self, ".reg .b32 %r<{count}>, %low, %high, %near;\n  .reg .b64 %d<{count}>, %far;");
        let values = (0..).zip(&kernel.values).map(|(k, def)| (def.ty, names::value_name(kernel, Value(k))));
        let vars = (0..).zip(&kernel.vars).map(|(k, &ty)| (ty, names::var_name(kernel, Var(k))));
        let all =
            Vec::from_iter(values.chain(vars).filter_map(|(ty, name)| Some((untyped(ty), named(name)?))));
        for class in ["pred", "b32", "b64"] {
            let own = Vec::from_iter(all.iter().filter(|(own, _)| *own == class).map(|(_, name)| &name[..]));
            own.chunks(8).for_each(|line| put!(self, ".reg .{class} {};", line.join(", ")));
        }
        self.line = (0, 0);
        self.locate(position);
    }

    fn zero_vars(&mut self, body: &[Stmt]) {
        let captured = self.captures.values().flat_map(|captures| captures.vars.clone());
        for var in Vec::from_iter(vars_of(body).into_iter().chain(captured)) {
            let (name, bits) = self.var(var);
            put!(self, "mov.{bits} {name}, 0;");
        }
    }

    /// Has NVIDIA's tools put what follows on this line of Rust.
    fn locate(&mut self, position @ &Position { file, line, column }: &'static Position) {
        self.listing.locate(position);
        let number = 1 + self.files.iter().position(|known| *known == file).unwrap_or_else(|| {
            self.files.push(file);
            self.files.len() - 1
        });
        if std::mem::replace(&mut self.line, (number, line)) != (number, line) {
            put!(self, ".loc {number} {line} {column}");
        }
    }

    fn global(&mut self, value: Value) {
        let (Def { ty, op, .. }, d) = (self.kernel[value], self.value(value));
        match op {
            Op::Const(bits) => put!(self, "mov.{} {d}, {bits:#x};", untyped(ty)),
            Op::Param(word) if ty.bits() == 64 && word % 2 == 1 => {
                put!(
                    self,
                    "ld.param.b32 %low, [arguments+{}]; ld.param.b32 %high, [arguments+{}];",
                    4 * word,
                    4 * word + 4
                );
                put!(self, "mov.b64 {d}, {{%low, %high}};");
            }
            Op::Param(word) => put!(self, "ld.param.{} {d}, [arguments+{}];", untyped(ty), 4 * word),
            Op::Builtin(Builtin::Group(axis)) => {
                put!(self, "mov.u32 {d}, %ctaid.{};", ['x', 'y', 'z'][usize::from(axis)])
            }
            Op::Builtin(Builtin::SubgroupSize) => put!(self, "mov.u32 {d}, 32;"),
            Op::Builtin(Builtin::SubgroupLane) => put!(self, "mov.u32 {d}, %laneid;"),
            Op::Builtin(_) => put!(self, "mov.u32 {d}, %tid.x;"),
            _ => {}
        }
    }

    fn body(&mut self, body: &[Stmt]) {
        body.iter().for_each(|stmt| self.stmt(stmt));
    }

    fn stmt(&mut self, stmt: &Stmt) {
        if let Some(position) = self.kernel.position_of(stmt) {
            self.locate(position);
        }
        match stmt {
            Stmt::Let(value)
                if matches!(self.kernel[*value].op, Op::Unary(UnOp::Bitcast | UnOp::FastMath, _)) => {}
            Stmt::Let(value) => {
                let text = self.operation(*value);
                put!(self, "{text}");
            }
            Stmt::Get(value, _) if self.uses[value.index()] == 0 => {}
            Stmt::Set(..) if self.homes.done.contains(&std::ptr::from_ref(stmt)) => {}
            Stmt::Get(value, var) => {
                put!(self, "mov.{} {}, {};", self.var(*var).1, self.value(*value), self.var(*var).0)
            }
            Stmt::Set(var, value) => {
                put!(self, "mov.{} {}, {};", self.var(*var).1, self.var(*var).0, self.value(*value))
            }
            Stmt::Load(values, access) => self.load(values, access),
            Stmt::LoadUniform(value, access) => {
                self.load(&[*value], access);
                put!(self, "bar.sync 0;");
            }
            Stmt::Store(access, values) => {
                let ((guard, space, address), (ty, operand)) =
                    (self.address(access, &[]), self.vector(values, access));
                put!(self, "{guard}st.{space}.{ty} {address}, {operand};");
            }
            Stmt::Atomic(previous, op, access, operand) => self.atomic(*previous, *op, access, *operand),
            Stmt::If(condition, then, otherwise) => {
                self.branches += 1;
                let number = self.branches;
                put!(self, "@!{} bra else{number};", self.value(*condition));
                self.body(then);
                if !otherwise.is_empty() {
                    put!(self, "bra join{number};");
                }
                put!(self, "else{number}:");
                self.body(otherwise);
                put!(self, "join{number}:");
            }
            Stmt::Block(_, body) => self.body(body),
            Stmt::Loop(label, body, _) => {
                put!(self, "top{}:", label.0);
                self.body(body);
                put!(self, "bra top{};", label.0);
            }
            Stmt::For(range) => {
                let [index, start, end] =
                    [range.index, range.start, range.end].map(|value| self.value(value));
                let (ty, label) = (typed(self.kernel[range.index].ty), range.label.0);
                put!(
                    self,
                    "mov.{ty} {index}, {start}; setp.ge.{ty} %test, {index}, {end}; @%test bra end{label};"
                );
                put!(self, "top{label}:");
                self.body(&range.body);
                put!(
                    self,
                    "add.{ty} {index}, {index}, 1; setp.lt.{ty} %test, {index}, {end}; @%test bra top{label};"
                );
            }
            Stmt::Break(label) => put!(self, "bra end{};", label.0),
            Stmt::Barrier(_) => put!(self, "bar.sync 0;"),
            Stmt::Shuffle(result, value, lane) => {
                let [d, a, b] = [*result, *value, *lane].map(|value| self.value(value));
                put!(self, "shfl.sync.idx.b32 {d}, {a}, {b}, 31, 0xffffffff;");
            }
            Stmt::Ballot(words, vote) => {
                put!(
                    self,
                    "vote.sync.ballot.b32 {}, {}, 0xffffffff;",
                    self.value(words[0]),
                    self.value(*vote)
                );
                words[1..].iter().for_each(|&word| put!(self, "mov.b32 {}, 0;", self.value(word)));
            }
            Stmt::Inline(inline) => self.inline(inline),
            Stmt::Call(call) => self.call(call),
            Stmt::Define(_) | Stmt::Return(_) => {}
            Stmt::Check(..) | Stmt::Faulted(_) | Stmt::Print(..) | Stmt::Reserve(..) | Stmt::Together(_) => {
                unreachable!("the passes remove {stmt:?}")
            }
        }
        if let Some(label) = stmt.label() {
            put!(self, "end{}:", label.0);
        }
    }
}
