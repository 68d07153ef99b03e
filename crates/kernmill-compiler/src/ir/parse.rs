//! Reads a kernel's [text](super::print), so that a pass can be tested alone.
//!
//! The text has no source positions, and of an inline statement it has only the kind and the operands.

use std::iter::Peekable;
use std::str::FromStr;

use kernmill_lang::abi::intrinsic::Family;
use rustc_hash::FxHashMap;

use super::*;

/// Declares an enum, with a `from_name` for the variants that have no field. The parser thus knows a new variant
/// without being told.
macro_rules! parsed_by_name {
    (
        $(#[$attribute:meta])*
        pub enum $name:ident { $($(#[$doc:meta])* $variant:ident $(($field:ty))?,)* }
    ) => {
        $(#[$attribute])*
        pub enum $name { $($(#[$doc])* $variant $(($field))?,)* }

        impl $name {
            pub(super) fn from_name(name: &str) -> Option<Self> {
                match name {
                    $(stringify!($variant) => parsed_by_name!(@without_field $variant $($field)?),)*
                    _ => None,
                }
            }
        }
    };
    (@without_field $variant:ident) => { Some(Self::$variant) };
    (@without_field $variant:ident $field:ty) => { None };
}

pub(super) use parsed_by_name;

/// What stands in for every source position.
static POSITION: Position = Position { file: "text", line: 1, column: 1 };

/// The kernel is exactly as written, with nothing folded. Its name and its checks' titles borrow from `text`.
pub fn parse(text: &'static str) -> Result<Kernel, String> {
    let is_code = |line: &&str| !line.trim().is_empty() && !line.trim_start().starts_with("//");
    let mut parser = Parser {
        kernel: Kernel { argument_words: 64, ..Kernel::new("", &POSITION) },
        lines: Vec::from_iter(text.lines().filter(is_code)).into_iter().peekable(),
        values: FxHashMap::default(),
    };
    // Every statement ends with its operands in parentheses, and no declaration does.
    while let Some(line) = parser.lines.next_if(|line| !line.ends_with(')')) {
        parser.declaration(line).ok_or_else(|| format!("`{line}` is no declaration"))?;
    }
    parser.kernel.body = parser.body(0)?;
    verify(&parser.kernel).map(|()| parser.kernel)
}

struct Parser {
    kernel: Kernel,
    lines: Peekable<std::vec::IntoIter<&'static str>>,
    /// Each value so far, by its text.
    values: FxHashMap<&'static str, Value>,
}

/// The 3 of `m3`.
fn number<T: FromStr>(word: &str) -> Option<T> {
    word.trim_start_matches(char::is_alphabetic).trim_end_matches(':').parse().ok()
}

fn unrolling(flags: &[&str]) -> Option<Unroll> {
    match flags {
        [] => Some(Unroll::BySize),
        ["unroll"] => Some(Unroll::Fully),
        ["unroll", copies] => number(copies).map(Unroll::By),
        _ => None,
    }
}

fn operation(words: &[&str], operands: &[Value]) -> Option<Op> {
    Some(match (words, operands) {
        (["math", name], &[a, b]) => {
            let function = Math::ALL.iter().find(|function| format!("{function:?}") == *name)?;
            Op::Math(*function, a, b)
        }
        (["Select"], &[condition, a, b]) => Op::Select(condition, a, b),
        (["Fma"], &[a, b, c]) => Op::Fma(a, b, c),
        ([name], &[a]) => Op::Unary(UnOp::from_name(name)?, a),
        ([name], &[a, b]) => Op::Binary(BinOp::from_name(name)?, a, b),
        _ => return None,
    })
}

fn builtin(name: &str) -> Option<Builtin> {
    match name.trim_end_matches(['0', '1', '2']) {
        "Position" => number(name).map(Builtin::Position),
        "Group" => number(name).map(Builtin::Group),
        _ => Builtin::from_name(name),
    }
}

/// The `word6` of `word6 U32`, or the `2.0` of `2.0 F32`.
fn argument_or_constant(text: &str, ty: Ty) -> Option<Op> {
    Some(match ty {
        _ if text.starts_with("word") => Op::Param(number(text)?),
        Ty::F32 => Op::Const(text.parse::<f32>().ok()?.to_bits().into()),
        Ty::F64 => Op::Const(text.parse::<f64>().ok()?.to_bits()),
        _ => Op::Const(text.parse::<i128>().ok()? as u64 & ty.mask()),
    })
}

/// A statement's words end with its memory and scalar size, and its operands begin with the index and the guard.
fn access(words: &[&str], operands: &[Value]) -> Option<Access> {
    let ([.., memory, size], &[at, guard, ..]) = (words, operands) else { return None };
    Some(Access { memory: MemoryId(number(memory)?), size: number(size)?, at, guard, position: &POSITION })
}

fn list(text: &str) -> impl Iterator<Item = &str> {
    text.split(", ").filter(|item| !item.is_empty())
}

impl Parser {
    fn declaration(&mut self, line: &'static str) -> Option<()> {
        let kernel = &mut self.kernel;
        match Vec::from_iter(line.split_whitespace())[..] {
            ["kernel", name] => kernel.name = name,
            ["workgroup", x, y, z] => {
                kernel.workgroup = [number(x)?, number(y)?, number(z)?];
                kernel.cooperates = Some(&POSITION);
            }
            ["indices", name] => kernel.index_ty = Ty::from_name(name)?,
            [var, name] if var.starts_with('x') => {
                let index: usize = number(var)?;
                let count = kernel.vars.len().max(index + 1);
                kernel.vars.resize(count, Ty::U32);
                kernel.var_names.resize(count, None);
                kernel.vars[index] = Ty::from_name(name)?;
            }
            [name, ref words @ ..] => {
                let memory = memory(words)?;
                let index: usize = number(name)?;
                kernel.buffers += u32::from(matches!(memory.space, Space::Buffer { .. }));
                kernel.memories.resize(kernel.memories.len().max(index + 1), memory.clone());
                kernel.memories[index] = memory;
            }
            [] => return None,
        }
        Some(())
    }

    fn body(&mut self, depth: usize) -> Result<Body, String> {
        let mut body = vec![];
        while let Some(line) = self.lines.next_if(|line| line.len() - line.trim_start().len() == 2 * depth) {
            let mut stmt =
                self.stmt(line.trim()).ok_or_else(|| format!("`{}` is no statement", line.trim()))?;
            for (k, inner) in stmt.bodies_mut().enumerate() {
                let otherwise = format!("{}else", "  ".repeat(depth));
                if k == 0 || self.lines.next_if(|line| *line == otherwise).is_some() {
                    *inner = self.body(depth + 1)?;
                }
            }
            body.push(stmt);
        }
        Ok(body)
    }

    fn define(&mut self, name: &'static str, ty: Ty, op: Op) -> Value {
        let value = Value(self.kernel.values.len() as u32);
        self.kernel.values.push(Def { ty, op, position: &POSITION, name: None });
        self.values.insert(name, value);
        value
    }

    fn operand(&mut self, text: &'static str) -> Option<Value> {
        if let Some(&known) = self.values.get(text) {
            return Some(known);
        }
        if let Some((text_of_value, type_name)) = text.split_once(' ') {
            let ty = Ty::from_name(type_name)?;
            Some(self.define(text, ty, argument_or_constant(text_of_value, ty)?))
        } else if let Ok(truth) = text.parse::<bool>() {
            Some(self.define(text, Ty::Bool, Op::Const(truth.into())))
        } else {
            let builtin = builtin(text)?;
            Some(self.define(text, builtin.ty(self.kernel.index_ty), Op::Builtin(builtin)))
        }
    }

    /// From text such as `v3: F32`.
    fn result(&mut self, text: &'static str) -> Option<Value> {
        let (name, type_name) = text.split_once(": ")?;
        Some(self.define(name, Ty::from_name(type_name)?, Op::Result))
    }

    fn label(&mut self, word: &str) -> Option<Label> {
        let label = Label(number(word)?);
        self.kernel.labels = self.kernel.labels.max(label.0 + 1);
        Some(label)
    }

    fn report(&mut self, title: &'static str) -> ReportId {
        self.kernel.reports.push(Report { title, detail: None, position: &POSITION });
        ReportId(self.kernel.reports.len() as u32 - 1)
    }

    /// From a line of the form `results = head(operands)`. The statement's bodies are left empty.
    fn stmt(&mut self, line: &'static str) -> Option<Stmt> {
        let (results, rest) = line.split_once(" = ").unwrap_or(("", line));
        let (head, operands) = rest.strip_suffix(')')?.rsplit_once('(')?;
        let operands: Vec<_> = list(operands).map(|text| self.operand(text)).collect::<Option<_>>()?;
        let results: Vec<_> = list(results).map(|text| self.result(text)).collect::<Option<_>>()?;
        let words = Vec::from_iter(head.split(' '));
        let access = access(&words, &operands);
        Some(match (&words[..], &results[..], &operands[..]) {
            (["get", var], &[value], []) => Stmt::Get(value, Var(number(var)?)),
            (["set", var], [], &[value]) => Stmt::Set(Var(number(var)?), value),
            (["load", ..], ..) => Stmt::Load(results[..].into(), access?),
            (["store", ..], [], [_, _, values @ ..]) => Stmt::Store(access?, values.into()),
            (["atomic", "CompareSwap", ..], &[previous], &[_, _, expected, new]) => {
                Stmt::Atomic(previous, AtomicOp::CompareSwap(expected), access?, new)
            }
            (["atomic", name, ..], &[previous], &[_, _, operand]) => {
                Stmt::Atomic(previous, AtomicOp::from_name(name)?, access?, operand)
            }
            (["if"], [], &[condition]) => Stmt::If(condition, vec![], vec![]),
            (["block", label], [], []) => Stmt::Block(self.label(label)?, vec![]),
            (["loop", label, flags @ ..], [], []) => {
                Stmt::Loop { label: self.label(label)?, body: vec![], unroll: unrolling(flags)? }
            }
            (["for", label, flags @ ..], &[index], &[start, end]) => {
                let label = self.label(label)?;
                let unroll = unrolling(flags)?;
                Stmt::For(Box::new(For { label, index, start, end, body: vec![], unroll }))
            }
            (["break", label], [], []) => Stmt::Break(self.label(label)?),
            (["define", id, name, flags @ ..], _, []) => Stmt::Define(Box::new(Function {
                id: FunctionId(number(id)?),
                name,
                position: &POSITION,
                is_never_inlined: flags == ["never"],
                parameters: results,
                body: vec![],
            })),
            (["call", id], ..) => {
                Stmt::Call(Box::new(Call { function: FunctionId(number(id)?), arguments: operands, results }))
            }
            (["return"], [], _) => Stmt::Return(operands),
            (["barrier"], [], []) => Stmt::Barrier(&POSITION),
            (["together"], [], []) => Stmt::Together(&POSITION),
            (["load_uniform", ..], &[value], _) => Stmt::LoadUniform(value, access?),
            (["shuffle"], &[result], &[value, lane]) => Stmt::Shuffle(result, value, lane),
            (["ballot"], &[a, b, c, d], &[vote]) => Stmt::Ballot([a, b, c, d], vote),
            (["check", ..], [], [ok, details @ ..]) => {
                Stmt::Check(*ok, self.report(head.strip_prefix("check ")?), details.into())
            }
            (["inline", part], ..) => {
                let (inputs, seeds) =
                    operands.split_at_checked(operands.len().checked_sub(results.len())?)?;
                Stmt::Inline(Box::new(Inline {
                    kind: InlineKind::Overlapping(Overlap::from_name(part)?),
                    text: [].into(),
                    inputs: inputs.into(),
                    seeds: seeds.into(),
                    outputs: results,
                    access: None,
                    position: &POSITION,
                }))
            }
            (["faulted"], &[value], []) => Stmt::Faulted(value),
            (["print"], [], _) => Stmt::Print(self.report("print"), operands),
            (["reserve", memory, size], [], &[len]) => {
                Stmt::Reserve(MemoryId(number(memory)?), len, number(size)?)
            }
            (_, &[value], _) => {
                self.kernel.values[value.index()].op = operation(&words, &operands)?;
                Stmt::Let(value)
            }
            _ => return None,
        })
    }
}

fn memory(words: &[&str]) -> Option<Memory> {
    let space = match words {
        ["buffer", binding, word, flags @ ..] => {
            Space::Buffer { word: number(word)?, binding: number(binding)?, writable: flags == ["writable"] }
        }
        ["page"] => Space::Page,
        ["shared", ..] => Space::Shared,
        ["private", _] => Space::Private,
        ["table", _, entries @ ..] => {
            Space::Table(entries.iter().map(|entry| number(entry)).collect::<Option<_>>()?)
        }
        _ => return None,
    };
    let bytes = if matches!(space, Space::Buffer { .. } | Space::Page) { 0 } else { number(words.get(1)?)? };
    Some(Memory {
        space,
        bytes,
        zeroed: !words.contains(&"uninitialised"),
        is_summed_by_one_core: false,
        align: 16,
        position: &POSITION,
    })
}
