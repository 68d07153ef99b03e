//! Reads a kernel's [text](super::print), so that a pass can be tested alone.
//!
//! The text has no source positions, and inline text is not in it.

use std::fmt::Debug;
use std::iter::Peekable;
use std::str::FromStr;

use kernmill_lang::abi::intrinsic::Family;
use rustc_hash::FxHashMap;

use super::print::builtin_name;
use super::*;

static POSITION: Position = Position { file: "text", line: 1, column: 1 };

/// Nothing is folded. The kernel keeps its name and its checks' titles as parts of `text`.
pub fn parse(text: &'static str) -> Result<Kernel, String> {
    let is_code = |line: &&str| !line.trim().is_empty() && !line.trim_start().starts_with("//");
    let mut parser = Parser {
        kernel: Kernel { argument_words: 64, ..Kernel::new("", &POSITION) },
        lines: Vec::from_iter(text.lines().filter(is_code)).into_iter().peekable(),
        values: FxHashMap::default(),
    };
    while let Some(line) = parser.lines.next_if(|line| !line.ends_with(')')) {
        parser.declaration(line).ok_or_else(|| format!("`{line}` is no declaration"))?;
    }
    parser.kernel.body = parser.body(0)?;
    verify(&parser.kernel).map(|()| parser.kernel)
}

struct Parser {
    kernel: Kernel,
    lines: Peekable<std::vec::IntoIter<&'static str>>,
    values: FxHashMap<&'static str, Value>,
}

/// The one of `all` that prints as `name`.
fn named<T: Debug + Copy>(all: &[T], name: &str) -> Option<T> {
    all.iter().copied().find(|own| format!("{own:?}") == name)
}

fn ty(name: &str) -> Option<Ty> {
    named(&[Ty::Bool, Ty::U32, Ty::I32, Ty::U64, Ty::I64, Ty::F32, Ty::F64], name)
}

/// The 3 of `m3`.
fn number<T: FromStr>(word: &str) -> Option<T> {
    word.trim_start_matches(char::is_alphabetic).trim_end_matches(':').parse().ok()
}

fn operation(words: &[&str], x: &[Value]) -> Option<Op> {
    use {BinOp::*, UnOp::*};
    let unary = [
        Not,
        Neg,
        Abs,
        Sqrt,
        Floor,
        Ceil,
        Trunc,
        RoundEven,
        IsNan,
        CountOnes,
        LeadingZeros,
        ReverseBits,
        Convert,
        Bitcast,
        FastMath,
    ];
    let binary = [Add, Sub, Mul, MulHigh, Div, Rem, And, Or, Xor, Shl, Shr, Min, Max, Eq, Lt, Le];
    Some(match (words, x) {
        (["math", name], &[a, b]) => Op::Math(named(Math::ALL, name)?, a, b),
        (["Select"], &[condition, a, b]) => Op::Select(condition, a, b),
        (["Fma"], &[a, b, c]) => Op::Fma(a, b, c),
        ([name], &[a]) => Op::Unary(named(&unary, name)?, a),
        ([name], &[a, b]) => Op::Binary(named(&binary, name)?, a, b),
        _ => return None,
    })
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
            ["indices", name] => kernel.index_ty = ty(name)?,
            [var, name] if var.starts_with('x') => {
                let count = kernel.vars.len().max(number::<usize>(var)? + 1);
                kernel.vars.resize(count, Ty::U32);
                kernel.var_names.resize(count, None);
                kernel.vars[number::<usize>(var)?] = ty(name)?;
            }
            [name, ref words @ ..] => {
                let (memory, k) = (memory(words)?, number::<usize>(name)?);
                kernel.buffers += u32::from(matches!(memory.space, Space::Buffer { .. }));
                kernel.memories.resize(kernel.memories.len().max(k + 1), memory.clone());
                kernel.memories[k] = memory;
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
        let (ty, op) = match text.split_once(' ') {
            Some((word, name)) if word.starts_with("word") => (ty(name)?, Op::Param(number(word)?)),
            Some((digits, "F32")) => (Ty::F32, Op::Const(digits.parse::<f32>().ok()?.to_bits().into())),
            Some((digits, "F64")) => (Ty::F64, Op::Const(digits.parse::<f64>().ok()?.to_bits())),
            Some((digits, name)) => {
                (ty(name)?, Op::Const(digits.parse::<i128>().ok()? as u64 & ty(name)?.mask()))
            }
            None if let Ok(truth) = text.parse::<bool>() => (Ty::Bool, Op::Const(truth.into())),
            None => {
                use Builtin::*;
                let mut all = (0..3).flat_map(|axis| [Position(axis), Group(axis)]).chain([
                    Index,
                    Local,
                    SubgroupSize,
                    SubgroupLane,
                    SubgroupIndex,
                ]);
                let builtin = all.find(|&own| builtin_name(own) == text)?;
                (
                    if matches!(builtin, Index | Position(_)) { self.kernel.index_ty } else { Ty::U32 },
                    Op::Builtin(builtin),
                )
            }
        };
        Some(self.define(text, ty, op))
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

    /// Its bodies are left empty.
    fn stmt(&mut self, line: &'static str) -> Option<Stmt> {
        let list = |text: &'static str| text.split(", ").filter(|item| !item.is_empty());
        let (results, rest) = line.split_once(" = ").unwrap_or(("", line));
        let (head, operands) = rest.strip_suffix(')')?.rsplit_once('(')?;
        let x: Vec<_> = list(operands).map(|text| self.operand(text)).collect::<Option<_>>()?;
        let mut result = |text: &'static str| {
            let (name, own) = text.split_once(": ")?;
            Some(self.define(name, ty(own)?, Op::Result))
        };
        let results: Vec<_> = list(results).map(&mut result).collect::<Option<_>>()?;
        let words = Vec::from_iter(head.split(' '));
        let access = || {
            let ([.., memory, size], &[at, guard, ..]) = (&words[..], &x[..]) else { return None };
            Some(Access {
                memory: MemoryId(number(memory)?),
                size: number(size)?,
                at,
                guard,
                position: &POSITION,
            })
        };
        Some(match (&words[..], &results[..], &x[..]) {
            (["get", var], &[value], []) => Stmt::Get(value, Var(number(var)?)),
            (["set", var], [], &[value]) => Stmt::Set(Var(number(var)?), value),
            (["load", ..], ..) => Stmt::Load(results[..].into(), access()?),
            (["store", ..], [], [_, _, values @ ..]) => Stmt::Store(access()?, values.into()),
            (["atomic", "CompareSwap", ..], &[previous], &[_, _, expected, new]) => {
                Stmt::Atomic(previous, AtomicOp::CompareSwap(expected), access()?, new)
            }
            (["atomic", name, ..], &[previous], &[_, _, operand]) => {
                use AtomicOp::*;
                let op = named(&[Load, Store, Swap, Add, Min, Max, And, Or, Xor], name)?;
                Stmt::Atomic(previous, op, access()?, operand)
            }
            (["if"], [], &[condition]) => Stmt::If(condition, vec![], vec![]),
            (["block", label], [], []) => Stmt::Block(self.label(label)?, vec![]),
            (["loop", label, flags @ ..], [], []) => {
                Stmt::Loop(self.label(label)?, vec![], flags == ["unroll"])
            }
            (["for", label, flags @ ..], &[index], &[start, end]) => {
                let (label, unroll) = (self.label(label)?, flags == ["unroll"]);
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
                Stmt::Call(Box::new(Call { function: FunctionId(number(id)?), arguments: x, results }))
            }
            (["return"], [], _) => Stmt::Return(x),
            (["barrier"], [], []) => Stmt::Barrier(&POSITION),
            (["together"], [], []) => Stmt::Together(&POSITION),
            (["load_uniform", ..], &[value], _) => Stmt::LoadUniform(value, access()?),
            (["shuffle"], &[result], &[value, lane]) => Stmt::Shuffle(result, value, lane),
            (["ballot"], &[a, b, c, d], &[vote]) => Stmt::Ballot([a, b, c, d], vote),
            (["check", ..], [], [ok, details @ ..]) => {
                Stmt::Check(*ok, self.report(head.strip_prefix("check ")?), details.into())
            }
            (["faulted"], &[value], []) => Stmt::Faulted(value),
            (["print"], [], _) => Stmt::Print(self.report("print"), x),
            (["reserve", memory, size], [], &[len]) => {
                Stmt::Reserve(MemoryId(number(memory)?), len, number(size)?)
            }
            (_, &[value], _) => {
                self.kernel.values[value.index()].op = operation(&words, &x)?;
                Stmt::Let(value)
            }
            _ => return None,
        })
    }
}

fn memory(words: &[&str]) -> Option<Memory> {
    let (space, bytes) = match words {
        ["buffer", binding, word, flags @ ..] => (
            Space::Buffer { word: number(word)?, binding: number(binding)?, writable: flags == ["writable"] },
            0,
        ),
        ["page"] => (Space::Page, 0),
        ["shared", bytes, ..] => (Space::Shared, number(bytes)?),
        ["private", bytes] => (Space::Private, number(bytes)?),
        ["table", bytes, entries @ ..] => {
            (Space::Table(entries.iter().map(|entry| number(entry)).collect::<Option<_>>()?), number(bytes)?)
        }
        _ => return None,
    };
    Some(Memory { space, bytes, zeroed: !words.contains(&"uninitialised"), align: 16, position: &POSITION })
}
