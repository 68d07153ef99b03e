//! PTX, which the CUDA driver compiles. It names the oldest version and target that have all we use.
//!
//! Values get registers of their own, and the driver allocates the real ones and predicates the short
//! branches. Its time grows with each instruction, so there are no moves that a name can save.

mod homes;
mod inline;

use homes::Homes;
pub use inline::OLDEST;

use super::{plain_name, put};
use crate::ir::*;
use crate::lang::fragment::Units;

/// The most shared memory that a kernel can declare.
const STATIC_SHARED: u64 = 48 << 10;

/// The functions of `math` that are one instruction.
const FUNCTIONS: [(&str, &str); 9] = [
    ("fast::exp2", "ex2.approx.ftz.f32 $0, $1;"),
    ("fast::log2", "lg2.approx.ftz.f32 $0, $1;"),
    ("fast::sin", "sin.approx.ftz.f32 $0, $1;"),
    ("fast::cos", "cos.approx.ftz.f32 $0, $1;"),
    ("fast::recip", "rcp.approx.ftz.f32 $0, $1;"),
    ("fast::recip_sqrt", "rsqrt.approx.ftz.f32 $0, $1;"),
    ("from_f16", "cvt.u16.u32 %half, $1; cvt.f32.f16 $0, %half;"),
    ("to_f16", "cvt.rn.f16.f32 %half, $1; cvt.u32.u16 $0, %half;"),
    ("to_bf16", "cvt.rn.bf16x2.f32 $0, 0f00000000, $1;"),
];

pub fn has_function(name: &str, units: Units) -> bool {
    FUNCTIONS.iter().any(|(known, _)| *known == name) && (name != "to_bf16" || units.mma > 0)
}

/// The bytes of shared memory that each launch must ask for.
pub fn dynamic_shared(kernel: &Kernel) -> u64 {
    Some(kernel.bytes_in(&Space::Shared)).filter(|&bytes| bytes > STATIC_SHARED).unwrap_or(0)
}

/// The name under which the driver and its tools know the kernel.
pub fn entry_name(kernel: &Kernel) -> String {
    format!("k_{}", plain_name(kernel.name))
}

pub fn emit(kernel: &Kernel) -> String {
    let mut unfused = vec![false; kernel.values.len()];
    for def in &kernel.values {
        if let Op::Unary(UnOp::Opaque, value) = def.op {
            let inner = if let Op::Unary(UnOp::Neg, inner) = kernel[value].op { inner } else { value };
            unfused[inner.index()] = true;
        }
    }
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
        unfused,
        uses,
        in_register,
        fused: vec![],
        text: String::new(),
        depth: 0,
        branches: 0,
        files: vec![],
        line: (0, 0),
    };
    let mut fused = vec![false; kernel.values.len()];
    walk(&kernel.body, &mut |stmt| {
        stmt.results()
            .iter()
            .filter_map(|&value| writer.product_in(value))
            .for_each(|product| fused[product.index()] = true);
    });
    writer.fused = fused;
    writer.module();
    writer.text
}

struct Writer<'a> {
    kernel: &'a Kernel,
    homes: Homes,
    /// The operations that must round by themselves.
    unfused: Vec<bool>,
    uses: Vec<u32>,
    in_register: Vec<bool>,
    /// The products that are computed by the sum that uses them.
    fused: Vec<bool>,
    text: String,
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

impl Writer<'_> {
    fn value(&self, value: Value) -> String {
        match self.kernel[value] {
            Def { op: Op::Unary(UnOp::Bitcast | UnOp::Opaque, same), .. } => self.value(same),
            Def { ty, .. } => register(ty, value.index()),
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

    /// The product that `value` adds to something, if nothing else uses it and it may be fused.
    fn product_in(&self, value: Value) -> Option<Value> {
        let Def { op: Op::Binary(BinOp::Add, a, b), ty: Ty::F32 | Ty::F64, .. } = self.kernel[value] else {
            return None;
        };
        let fuses = |term: &Value| {
            matches!(self.kernel[*term].op, Op::Binary(BinOp::Mul, ..)) && self.uses[term.index()] == 1
        };
        [a, b].into_iter().find(fuses)
    }

    fn var(&self, var: Var) -> (String, &'static str) {
        let ty = self.kernel.vars[var.index()];
        (register(ty, self.kernel.values.len() + var.index()), untyped(ty))
    }

    fn module(&mut self) {
        let (kernel, mut memories) = (self.kernel, self.kernel.accessed());
        let needed @ Architecture { version: [major, minor], .. } = inline::architecture(kernel);
        put!(self, ".version {major}.{minor}\n.target {}\n.address_size 64\n", needed.target());
        // In one pool, the most aligned come first and so need no padding.
        let mut pooled = (dynamic_shared(kernel) > 0).then_some(0);
        memories.sort_by_key(|&memory| std::cmp::Reverse(kernel[memory].align));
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
        let count = kernel.values.len() + kernel.vars.len() + 1;
        put!(self, ".reg .pred %p<{count}>, %test;\n  .reg .b16 %half;");
        put!(self, ".reg .b32 %r<{count}>, %low, %high, %near;\n  .reg .b64 %d<{count}>, %far;");
        self.locate(kernel.position);
        memories.iter().for_each(|&memory| self.memory(memory, &mut pooled));
        for k in 0..kernel.values.len() {
            if self.in_register[k] {
                self.global(Value(k as u32));
            }
        }
        for var in 0..kernel.vars.len() {
            let (name, bits) = self.var(Var(var as u32));
            put!(self, "mov.{bits} {name}, 0;");
        }
        self.body(&kernel.body);
        put!(self, "ret;\n}}");
        self.depth = 0;
        for (k, file) in std::mem::take(&mut self.files).into_iter().enumerate() {
            let file = file.replace('\\', "/").replace(|c: char| c == '"' || !(' '..='~').contains(&c), "_");
            put!(self, ".file {} \"{file}\"", k + 1);
        }
    }

    /// Has NVIDIA's tools put what follows on this line of Rust.
    fn locate(&mut self, &Position { file, line, column }: &Position) {
        let number = 1 + self.files.iter().position(|known| *known == file).unwrap_or_else(|| {
            self.files.push(file);
            self.files.len() - 1
        });
        if std::mem::replace(&mut self.line, (number, line)) != (number, line) {
            put!(self, ".loc {number} {line} {column}");
        }
    }

    /// Declares `memory`, and puts its address in a register. `pooled` counts the dynamic shared memory so far.
    fn memory(&mut self, memory: MemoryId, pooled: &mut Option<u64>) {
        let (k, own @ Memory { align, .. }) = (memory.0, &self.kernel[memory]);
        let bytes = own.padded_bytes().max(16);
        let from_word = |word| format!(".reg .b64 %m{k}; ld.param.u64 %m{k}, [arguments+{}];", 4 * word);
        let text = match self.kernel[memory].space {
            Space::Buffer { word, .. } => from_word(word as usize),
            Space::Page => from_word(crate::lang::arguments::header::PAGE),
            Space::Shared if let Some(used) = pooled => {
                let offset = std::mem::replace(used, *used + own.padded_bytes());
                format!(".reg .b32 %m{k}; mov.u32 %m{k}, pool; add.u32 %m{k}, %m{k}, {offset};")
            }
            Space::Shared => {
                format!(".shared .align {align} .b8 m{k}[{bytes}]; .reg .b32 %m{k}; mov.u32 %m{k}, m{k};")
            }
            Space::Private => {
                format!(".local .align 16 .b8 m{k}[{bytes}]; .reg .b64 %m{k}; mov.u64 %m{k}, m{k};")
            }
            Space::Table(_) => format!(".reg .b64 %m{k}; mov.u64 %m{k}, m{k};"),
        };
        put!(self, "{text}");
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
        match (stmt, stmt.access(), stmt.results()) {
            (Stmt::Barrier(position), ..) | (_, Some(Access { position, .. }), _) => self.locate(position),
            (.., [first, ..]) => self.locate(self.kernel[*first].position),
            _ => {}
        }
        match stmt {
            Stmt::Let(value)
                if self.fused[value.index()]
                    || matches!(self.kernel[*value].op, Op::Unary(UnOp::Bitcast | UnOp::Opaque, _)) => {}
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
            Stmt::Check(..) | Stmt::Faulted(_) | Stmt::Print(..) | Stmt::Reserve(..) | Stmt::Together(_) => {
                unreachable!("the passes remove {stmt:?}")
            }
        }
        if let Some(label) = stmt.label() {
            put!(self, "end{}:", label.0);
        }
    }

    /// Computes the address and zeroes the `results` that a guard may skip. Gives the instruction's
    /// predicate, space and operand.
    fn address(&mut self, access: &Access, results: &[Value]) -> (String, &'static str, &'static str) {
        let (k, size, at, wide) =
            (access.memory.0, access.size, self.value(access.at), self.kernel.index_ty == Ty::U64);
        let space = match self.kernel[access.memory].space {
            Space::Shared => "shared",
            Space::Private => "local",
            _ => "global",
        };
        match (space, wide) {
            ("shared", true) => {
                put!(self, "cvt.u32.u64 %near, {at}; mad.lo.u32 %near, %near, {size}, %m{k};")
            }
            ("shared", false) => put!(self, "mad.lo.u32 %near, {at}, {size}, %m{k};"),
            (_, true) => put!(self, "mad.lo.u64 %far, {at}, {size}, %m{k};"),
            (_, false) => put!(self, "mad.wide.u32 %far, {at}, {size}, %m{k};"),
        }
        let mut guard = String::new();
        if self.kernel.constant(access.guard) != Some(1) {
            guard = format!("@{} ", self.value(access.guard));
            results.iter().for_each(|&value| {
                put!(self, "mov.{} {}, 0;", untyped(self.kernel[value].ty), self.value(value))
            });
        }
        (guard, space, if space == "shared" { "[%near]" } else { "[%far]" })
    }

    fn vector(&self, values: &[Value], access: &Access) -> (String, String) {
        let (names, bits) =
            (values.iter().map(|&value| self.value(value)).collect::<Vec<_>>().join(", "), 8 * access.size);
        match values.len() {
            1 => (format!("u{bits}"), names),
            count => (format!("v{count}.u{bits}"), format!("{{{names}}}")),
        }
    }

    fn load(&mut self, values: &[Value], access: &Access) {
        let ((guard, space, address), (ty, results)) =
            (self.address(access, values), self.vector(values, access));
        let cache = if self.kernel[access.memory].is_read_only() { ".nc" } else { "" };
        put!(self, "{guard}ld.{space}{cache}.{ty} {results}, {address};");
    }

    fn atomic(&mut self, previous: Value, op: AtomicOp, access: &Access, operand: Value) {
        let (guard, space, address) = self.address(access, &[previous]);
        let (ty, d, a) = (self.kernel[operand].ty, self.value(previous), self.value(operand));
        let bits = untyped(ty);
        let (name, ty, operands) = match op {
            AtomicOp::Load => return put!(self, "{guard}ld.volatile.{space}.{bits} {d}, {address};"),
            AtomicOp::Store => return put!(self, "{guard}st.volatile.{space}.{bits} {address}, {a};"),
            AtomicOp::Swap => ("exch", bits, a),
            AtomicOp::CompareSwap(expected) => ("cas", bits, format!("{}, {a}", self.value(expected))),
            AtomicOp::Add => ("add", typed(if ty.is_float() { ty } else { ty.unsigned() }), a),
            AtomicOp::Min => ("min", typed(ty), a),
            AtomicOp::Max => ("max", typed(ty), a),
            AtomicOp::And => ("and", bits, a),
            AtomicOp::Or => ("or", bits, a),
            AtomicOp::Xor => ("xor", bits, a),
        };
        put!(self, "{guard}atom.{space}.{name}.{ty} {d}, {address}, {operands};");
    }

    fn operation(&self, value: Value) -> String {
        let Def { ty: to, op, .. } = self.kernel[value];
        let (d, operands) = (self.value(value), op.operands());
        let from = self.kernel[operands[0]].ty;
        let name = |&operand: &Value| {
            if matches!(op, Op::Unary(..) | Op::Math(..)) {
                self.value(operand)
            } else {
                self.operand(operand)
            }
        };
        let x: Vec<_> = operands.iter().map(name).collect();
        if let Some(product) = self.product_in(value) {
            let factors: Vec<_> = self.kernel[product].op.operands().iter().map(name).collect();
            return format!(
                "fma.rn.{} {d}, {}, {};",
                typed(to),
                factors.join(", "),
                x[usize::from(operands[0] == product)]
            );
        }
        let (ty, bits) = (typed(from), untyped(from));
        // With no rounding named, the driver may fuse a product into a sum.
        let rounding = if self.unfused[value.index()] { ".rn" } else { "" };
        let instruction = match op {
            Op::Unary(op, _) => match op {
                UnOp::Not => format!("not.{bits}"),
                UnOp::Neg => format!("neg.{ty}"),
                UnOp::Abs => format!("abs.{ty}"),
                UnOp::Sqrt => format!("sqrt.rn.{ty}"),
                UnOp::Floor => format!("cvt.rmi.{ty}.{ty}"),
                UnOp::Ceil => format!("cvt.rpi.{ty}.{ty}"),
                UnOp::Trunc => format!("cvt.rzi.{ty}.{ty}"),
                UnOp::RoundEven => format!("cvt.rni.{ty}.{ty}"),
                UnOp::IsNan => return format!("setp.nan.{ty} {d}, {0}, {0};", x[0]),
                UnOp::CountOnes => "popc.b32".into(),
                UnOp::LeadingZeros => "clz.b32".into(),
                UnOp::ReverseBits => "brev.b32".into(),
                UnOp::Bitcast | UnOp::Opaque => format!("mov.{bits}"),
                UnOp::Convert if to.is_float() && from != Ty::F32 => format!("cvt.rn.{}.{ty}", typed(to)),
                UnOp::Convert if from.is_float() && !to.is_float() => format!("cvt.rzi.{}.{ty}", typed(to)),
                UnOp::Convert => format!("cvt.{}.{ty}", typed(to)),
            },
            Op::Binary(op, ..) => match op {
                BinOp::Add => format!("add{rounding}.{ty}"),
                BinOp::Sub => format!("sub{rounding}.{ty}"),
                BinOp::Mul if from.is_float() => format!("mul{rounding}.{ty}"),
                BinOp::Mul => format!("mul.lo.{ty}"),
                BinOp::MulHigh => format!("mul.hi.{ty}"),
                BinOp::Div if from.is_float() => format!("div.rn.{ty}"),
                BinOp::Div | BinOp::Rem | BinOp::Shr | BinOp::Min | BinOp::Max => {
                    format!("{op:?}.{ty}").to_lowercase()
                }
                BinOp::And | BinOp::Or | BinOp::Xor | BinOp::Shl => format!("{op:?}.{bits}").to_lowercase(),
                BinOp::Eq | BinOp::Lt | BinOp::Le => format!("setp.{op:?}.{ty}").to_lowercase(),
            },
            Op::Select(..) if to == Ty::Bool => {
                return format!("mov.pred {d}, {}; @{} mov.pred {d}, {};", x[2], x[0], x[1]);
            }
            Op::Select(..) => return format!("selp.{} {d}, {}, {}, {};", typed(to), x[1], x[2], x[0]),
            Op::Fma(..) => format!("fma.rn.{ty}"),
            Op::Math(name, ..)
                if let Some((_, text)) = FUNCTIONS.iter().find(|(known, _)| *known == name) =>
            {
                return text.replace("$0", &d).replace("$1", &x[0]);
            }
            _ => unreachable!("{op:?} is not an instruction"),
        };
        format!("{instruction} {d}, {};", x.join(", "))
    }
}
