//! A kernel as text, which [`parse`](super::parse) reads back.
//!
//! ```text
//! kernel double
//! m0: buffer 0 18 writable
//! v0: F32 = load m0 4(Index, true)
//! v1: F32 = Mul(v0, 2.0 F32)
//! store m0 4(Index, true, v1)
//! ```
//!
//! The declarations come first, and then a statement on each line: its results, what it is, and in parentheses the
//! values that it [uses](Kernel::uses). Nested bodies are indented by two spaces.
//!
//! | Text | Means |
//! |---|---|
//! | `v0`, `x0`, `m0`, `l0`, `f0` | A value, a variable, a memory, a label and a function |
//! | `2.0 F32`, `true` | A constant |
//! | `word6 U32` | The argument that starts at word 6 |
//! | `Index`, `Group0` | A [`Builtin`], with its axis if it has one |
//! | `m0: buffer 0 18` | Buffer number 0, whose address starts at word 18 of the arguments |
//! | `m1: shared 64` | 64 bytes of shared memory. `private` and `table` have a size too. |
//! | `m0 4(at, guard)` | An [`Access`] to a scalar of 4 bytes |

use std::fmt::{self, Display, Formatter};

use super::*;

impl Display for Kernel {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        writeln!(f, "kernel {}", self.name)?;
        if self.workgroup != [1; 3] {
            writeln!(f, "workgroup {} {} {}", self.workgroup[0], self.workgroup[1], self.workgroup[2])?;
        }
        if self.index_ty != Ty::U32 {
            writeln!(f, "indices {:?}", self.index_ty)?;
        }
        for memory in self.accessed() {
            writeln!(f, "m{}: {}", memory.0, self[memory])?;
        }
        let mut is_used = vec![false; self.vars.len()];
        let mut numbers = IdMap::default();
        let mut count = 0;
        walk(&self.body, &mut |stmt| {
            if let Stmt::Get(_, var) | Stmt::Set(var, _) = stmt {
                is_used[var.index()] = true;
            }
            for &value in stmt.results() {
                numbers.insert(value, count);
                count += 1;
            }
        });
        for (k, ty) in self.vars.iter().enumerate().filter(|&(k, _)| is_used[k]) {
            writeln!(f, "x{k}: {ty:?}")?;
        }
        Printer { kernel: self, numbers }.body(f, &self.body, 0)
    }
}

impl Display for Memory {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let bytes = self.bytes;
        match &self.space {
            Space::Buffer { word, binding, writable: true } => write!(f, "buffer {binding} {word} writable"),
            Space::Buffer { word, binding, .. } => write!(f, "buffer {binding} {word}"),
            Space::Page => write!(f, "page"),
            Space::Shared if self.zeroed => write!(f, "shared {bytes}"),
            Space::Shared => write!(f, "shared {bytes} uninitialised"),
            Space::Private => write!(f, "private {bytes}"),
            Space::Table(entries) => {
                write!(f, "table {bytes}")?;
                entries.iter().try_for_each(|entry| write!(f, " {entry}"))
            }
        }
    }
}

struct Printer<'a> {
    kernel: &'a Kernel,
    /// Values are numbered in the order in which they appear.
    numbers: IdMap<Value, usize>,
}

impl Printer<'_> {
    fn operand(&self, value: Value) -> String {
        let Def { op, ty, .. } = self.kernel[value];
        match (op, ty) {
            (Op::Const(bits), Ty::Bool) => (bits == 1).to_string(),
            (Op::Const(bits), Ty::F32) => format!("{:?} F32", f32::from_bits(bits as u32)),
            (Op::Const(bits), Ty::F64) => format!("{:?} F64", f64::from_bits(bits)),
            (Op::Const(bits), _) => format!("{} {ty:?}", ty.integer(bits)),
            (Op::Param(word), _) => format!("word{word} {ty:?}"),
            (Op::Builtin(builtin), _) => format!("{builtin:?}").replace(['(', ')'], ""),
            _ => self.numbers.get(value).map_or("undefined".into(), |number| format!("v{number}")),
        }
    }

    fn body(&self, f: &mut Formatter<'_>, body: &[Stmt], depth: usize) -> fmt::Result {
        let indent = "  ".repeat(depth);
        for stmt in body {
            let result = |&value: &Value| format!("{}: {:?}", self.operand(value), self.kernel[value].ty);
            let results = Vec::from_iter(stmt.results().iter().map(result));
            let results = if results.is_empty() { String::new() } else { results.join(", ") + " = " };
            let access = stmt
                .access()
                .map_or(String::new(), |access| format!(" m{} {}", access.memory.0, access.size));
            let operands = Vec::from_iter(self.kernel.uses(stmt).iter().map(|&value| self.operand(value)));
            writeln!(f, "{indent}{results}{}{access}({})", self.mnemonic(stmt), operands.join(", "))?;
            for (k, inner) in stmt.bodies().enumerate().filter(|(_, inner)| !inner.is_empty()) {
                if k == 1 {
                    writeln!(f, "{indent}else")?;
                }
                self.body(f, inner, depth + 1)?;
            }
        }
        Ok(())
    }

    fn mnemonic(&self, stmt: &Stmt) -> String {
        let unrolled = |unroll| match unroll {
            Unroll::BySize => String::new(),
            Unroll::Fully => " unroll".into(),
            Unroll::By(copies) => format!(" unroll {copies}"),
        };
        match stmt {
            Stmt::Let(value) => match self.kernel[*value].op {
                Op::Unary(op, _) => format!("{op:?}"),
                Op::Binary(op, ..) => format!("{op:?}"),
                Op::Math(function, ..) => format!("math {function:?}"),
                Op::Fma(..) => "Fma".into(),
                Op::Select(..) => "Select".into(),
                Op::Const(_) | Op::Param(_) | Op::Builtin(_) | Op::Result => "invalid".into(),
            },
            Stmt::Get(_, var) => format!("get x{}", var.0),
            Stmt::Set(var, _) => format!("set x{}", var.0),
            Stmt::Load(..) => "load".into(),
            Stmt::Store(..) => "store".into(),
            Stmt::Atomic(_, AtomicOp::CompareSwap(_), ..) => "atomic CompareSwap".into(),
            Stmt::Atomic(_, op, ..) => format!("atomic {op:?}"),
            Stmt::If(..) => "if".into(),
            Stmt::Block(label, _) => format!("block l{}", label.0),
            Stmt::Loop { label, unroll, .. } => format!("loop l{}{}", label.0, unrolled(*unroll)),
            Stmt::For(range) => format!("for l{}{}", range.label.0, unrolled(range.unroll)),
            Stmt::Break(label) => format!("break l{}", label.0),
            Stmt::Define(function) => {
                let inlining = if function.is_never_inlined { " never" } else { "" };
                format!("define f{} {}{inlining}", function.id.0, function.name)
            }
            Stmt::Call(call) => format!("call f{}", call.function.0),
            Stmt::Return(_) => "return".into(),
            Stmt::Barrier(_) => "barrier".into(),
            Stmt::LoadUniform(..) => "load_uniform".into(),
            Stmt::Shuffle(..) => "shuffle".into(),
            Stmt::Ballot(..) => "ballot".into(),
            Stmt::Check(_, report, _) => format!("check {}", self.kernel.reports[report.index()].title),
            Stmt::Together(_) => "together".into(),
            Stmt::Inline(inline) if let InlineKind::Overlapping(part) = inline.kind => {
                format!("inline {part:?}")
            }
            Stmt::Inline(inline) => format!("inline {:?}", inline.kind),
            Stmt::Faulted(_) => "faulted".into(),
            Stmt::Print(..) => "print".into(),
            Stmt::Reserve(memory, _, size) => format!("reserve m{} {size}", memory.0),
        }
    }
}
