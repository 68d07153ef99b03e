//! The entries of a PTX module, and their parameters.

use kernmill_lang::abi::types::Scalar;

use super::compile::{CompiledUnit, EntryPoint};
use crate::raw::foreign_type::{Contents, ForeignLeaf, ForeignType};
use crate::raw::no_such_entry;
use crate::raw::signature::{Parameter, Passing};
use crate::{Error, ErrorKind, Result};

pub fn read(text: &str, wanted: &[&str]) -> Result<CompiledUnit> {
    let entry = |name: &&str| {
        let (symbol, list) = find(text, name)?;
        Ok(EntryPoint { symbol, parameters: parameters(name, &list)? })
    };
    // The driver refuses anything but ASCII, even in a comment.
    let image = text.bytes().map(|byte| if byte.is_ascii() { byte } else { b'?' }).chain([0]).collect();
    Ok(CompiledUnit {
        image,
        entries: wanted.iter().map(entry).collect::<Result<_>>()?,
        warnings: String::new(),
    })
}

/// An entry's symbol and its list of parameters.
pub fn find(text: &str, name: &str) -> Result<(String, String)> {
    let code = without_comments(text);
    let mut named = entries(&code).filter(|(symbol, _)| *symbol == name || demangled(symbol) == name);
    let (symbol, list) = named.next().ok_or_else(|| {
        no_such_entry(name, &Vec::from_iter(entries(&code).map(|(symbol, _)| demangled(symbol))))
    })?;
    match named.find(|(other, _)| *other != symbol) {
        Some((other, _)) => {
            Err(Error::invalid(format!("`{name}` may be `{symbol}` or `{other}`: name one of them")))
        }
        None => Ok((symbol.into(), list.into())),
    }
}

fn parameters(name: &str, list: &str) -> Result<Vec<Parameter>> {
    let refuse = |text: &str| {
        Error::new(
            ErrorKind::Compile,
            format!("`{name}` has a parameter that cannot be passed: `{}`", text.trim()),
        )
    };
    list.split(',')
        .filter(|text| !text.trim().is_empty())
        .map(|text| parameter(text).ok_or_else(|| refuse(text)))
        .collect()
}

/// The comments of C and of PTX are the same.
pub fn without_comments(mut text: &str) -> String {
    let mut code = String::new();
    while let Some(at) = text.find(['/', '"']) {
        let (before, rest) = text.split_at(at);
        let after = |end: &str, from: usize| rest[from..].split_once(end).map_or("", |(_, after)| after);
        code += before;
        code.push(' ');
        text = match rest.as_bytes() {
            [b'/', b'/', ..] => after("\n", 2),
            [b'/', b'*', ..] => after("*/", 2),
            [b'"', ..] => rest[1..].split_once(['"', '\n']).map_or("", |(_, after)| after),
            _ => &rest[1..],
        };
    }
    code + text
}

/// Each one's symbol and parameter list.
fn entries(code: &str) -> impl Iterator<Item = (&str, &str)> {
    code.split(".entry").skip(1).filter(|rest| rest.starts_with(char::is_whitespace)).map(|rest| {
        let rest = rest.trim_start();
        let (symbol, rest) =
            rest.split_at(rest.find(|c: char| c.is_whitespace() || "({".contains(c)).unwrap_or(rest.len()));
        (
            symbol,
            rest.trim_start().strip_prefix('(').and_then(|list| list.split(')').next()).unwrap_or_default(),
        )
    })
}

/// `ns::add` for `_ZN2ns3addEPf`. It leaves out parameters and template arguments.
pub fn demangled(symbol: &str) -> String {
    let nested = symbol.strip_prefix("_ZN");
    let Some(mut rest) = nested.or(symbol.strip_prefix("_Z")) else { return symbol.into() };
    let mut parts = vec![];
    while let (len, after) = rest.split_at(rest.bytes().take_while(u8::is_ascii_digit).count())
        && let Some((part, after)) = len.parse().ok().and_then(|len| after.split_at_checked(len))
        && (nested.is_some() || parts.is_empty())
    {
        parts.push(part);
        rest = after;
    }
    if parts.is_empty() { symbol.into() } else { parts.join("::") }
}

/// Such as `.param .u64 .ptr .global .align 4 x`, or `.param .align 8 .b8 y[16]`.
fn parameter(text: &str) -> Option<Parameter> {
    let (declaration, len) = match text.split_once('[') {
        Some((declaration, len)) => {
            (declaration, Some(len.trim().strip_suffix(']')?.trim().parse::<u16>().ok()?))
        }
        None => (text, None),
    };
    let words: Vec<_> =
        declaration.split(|c: char| c.is_whitespace() || c == '.').filter(|word| !word.is_empty()).collect();
    let (name, words) = words.split_last()?;
    let (kind, size) = words.iter().find_map(|word| {
        let (kind, bits) = word.split_at_checked(1).filter(|(kind, _)| "usbf".contains(kind))?;
        bits.parse::<usize>().ok().filter(|bits| [8, 16, 32, 64].contains(bits)).map(|bits| (kind, bits / 8))
    })?;
    let opaque = |size| ForeignType {
        name: format!("{size} bytes"),
        size,
        alignment: 1,
        loose: false,
        contents: Contents::Opaque,
    };
    let foreign_type = match (kind, size, len) {
        (.., Some(len)) => opaque(size * usize::from(len)),
        ("f", 4, _) => ForeignType::of_leaf(ForeignLeaf::Is(Scalar::F32)),
        ("f", 8, _) => ForeignType::of_leaf(ForeignLeaf::Is(Scalar::F64)),
        // Compilers write `.u32` for an `int` too.
        ("u" | "s", ..) => ForeignType { alignment: 1, ..ForeignType::of_leaf(ForeignLeaf::Integer(size)) },
        _ => opaque(size),
    };
    let passing = if size == 8 && len.is_none() && kind != "f" { Passing::Either } else { Passing::Value };
    Some(Parameter::new(name.to_string(), passing, foreign_type))
}
