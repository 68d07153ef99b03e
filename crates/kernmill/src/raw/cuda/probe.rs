//! A CUDA C kernel's parameters: their types from the compiler, and their names from the text.

use kernmill_lang::abi::types::Scalar::*;

use super::ptx::without_comments;
use crate::raw::foreign_type::{Contents, ForeignLeaf, ForeignType};
use crate::raw::signature::{Parameter, Passing};

pub const SOURCE: &str = include_str!("probe.cuh");
const UNION: usize = 255;
const PREFIX: &str = "__kernmill_";

/// The user's source with the probe after it, where it moves none of their lines.
pub fn after(source: &str) -> String {
    format!("{source}\n\n#line 1 \"kernmill\"\n{}", SOURCE.replace('$', PREFIX))
}

/// The name whose symbol describes the kernel at `address`.
pub fn expression(address: &str) -> String {
    format!("{PREFIX}signature<decltype({PREFIX}describe({address}))>")
}

/// The address of the one function called `name` that returns nothing, as a kernel called `min` is.
pub fn among_overloads(name: &str) -> String {
    format!("static_cast<decltype({PREFIX}pick(&{name}))>(&{name})")
}

/// `symbol` holds each of the probe's numbers as `Ly52E`.
pub fn parameters(symbol: &str) -> Option<Vec<Parameter>> {
    let number = |text: &str| text.split_once('E')?.0.parse().ok();
    let numbers: Vec<usize> =
        symbol.split_once(PREFIX)?.1.split("Ly").skip(1).map(number).collect::<Option<_>>()?;
    let mut rest = &numbers[..];
    let mut found = vec![];
    while let [passing, size, alignment, count, after @ ..] = rest {
        let (codes, after) = after.split_at_checked(*count)?;
        let passing = *[Passing::Value, Passing::Reads, Passing::Writes].get(*passing)?;
        found.push(Parameter::new(String::new(), passing, foreign_type(*size, *alignment, codes)));
        rest = after;
    }
    Some(found)
}

fn leaf(code: usize) -> Option<ForeignLeaf> {
    let scalars: &[_] = match code / 16 {
        1 => &[U8, U16, U32, U64],
        2 => &[I8, I16, I32, I64],
        3 => &[F16, F32, F64],
        4 => return Some(ForeignLeaf::Integer(code % 16)),
        5 => &[Bf16],
        6 => &[Bool],
        _ => &[],
    };
    scalars.iter().find(|scalar| scalar.size() == code % 16).copied().map(ForeignLeaf::Is)
}

fn foreign_type(size: usize, alignment: usize, codes: &[usize]) -> ForeignType {
    let mut leaves = vec![];
    let mut end = 0usize;
    let mut widest = 1;
    for code in codes {
        let Some(leaf) = leaf(code % 256).filter(|_| code / 256 != UNION) else { break };
        let alignment = leaf.size().max(code / 256);
        leaves.push((leaf, end.next_multiple_of(alignment)));
        end = end.next_multiple_of(alignment) + leaf.size();
        widest = widest.max(alignment);
    }
    let names: Vec<_> = leaves.iter().map(|(leaf, _)| leaf.scalar().to_string()).collect();
    let (name, contents) = match &names[..] {
        _ if size == 0 => ("any".into(), Contents::Unknown),
        // Extra alignment, a union or very many members: the scalars are not the whole story.
        _ if leaves.len() < codes.len() || end.next_multiple_of(widest) != size => {
            (format!("{size} bytes"), Contents::Opaque)
        }
        [only] => (only.clone(), Contents::unnamed(leaves)),
        _ => (format!("{{{}}}", names.join(", ")), Contents::unnamed(leaves)),
    };
    ForeignType { name, size, alignment, loose: false, contents }
}

/// The last word of each parameter, in the last declaration of `entry` that has `count` of them.
pub fn names(source: &str, entry: &str, count: usize) -> Option<Vec<String>> {
    let is_word = |c: char| c.is_alphanumeric() || c == '_';
    let source = without_comments(source);
    let entry = entry.split('<').next()?.rsplit("::").next()?.trim();
    let declaration = |(at, _): (usize, &str)| {
        let before = source[..at].rsplit([';', '{', '}']).next()?;
        let list = source[at + entry.len()..].trim_start().strip_prefix('(')?;
        if !before.contains("__global__") || before.ends_with(is_word) {
            return None;
        }
        let mut parts = vec![String::new()];
        let mut depth = 0;
        for (at, c) in list.char_indices() {
            match c {
                '(' | '<' | '[' | '{' => depth += 1,
                ')' if depth == 0 => break,
                ')' | '>' | ']' | '}' => depth -= 1,
                ',' if depth == 0 => parts.push(String::new()),
                // The name in `float (*rows)[4]` is within the parentheses.
                '*' if depth == 1 && list[..at].ends_with('(') => {
                    *parts.last_mut()? += list[at..].split(')').next()?
                }
                _ if depth == 0 => parts.last_mut()?.push(c),
                _ => {}
            }
        }
        let name = |part: &String| {
            let mut words = part.split('=').next()?.rsplit(|c| !is_word(c)).filter(|word| !word.is_empty());
            words.next().filter(|_| words.next().is_some()).map(String::from)
        };
        let names: Vec<_> = parts.iter().map(name).collect::<Option<_>>()?;
        let distinct = names.iter().enumerate().all(|(k, name)| !names[..k].contains(name));
        (names.len() == count && distinct).then_some(names)
    };
    source.rmatch_indices(entry).find_map(declaration)
}
