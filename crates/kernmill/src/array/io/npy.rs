//! The header of NumPy's npy format. The crates for it bring a parser of Python's literals, which needs a C
//! toolchain and takes exponential time over nested brackets.

use std::io::Read;

use super::stored::{Encoding, FileType, Header};
use super::{FileError, malformed};
use crate::array::graph::value::NumberType;

pub const MAGIC: &[u8; 6] = b"\x93NUMPY";
/// NumPy's own limit.
const LONGEST_HEADER: usize = 10_000;

/// The header, and how many bytes it took.
pub fn read(reader: &mut dyn Read) -> Result<(Header, u64), FileError> {
    let mut bytes = vec![0; 10];
    reader.read_exact(&mut bytes)?;
    match (bytes.starts_with(MAGIC), bytes[6]) {
        (false, _) => return Err(malformed("it is not an npy array")),
        (_, 1) => {}
        (_, 2 | 3) => {
            bytes.resize(12, 0);
            reader.read_exact(&mut bytes[10..])?;
        }
        (_, version) => {
            return Err(malformed(format!(
                "it has version {version} of the npy format, and only 1 to 3 are known"
            )));
        }
    }
    let start = bytes.len();
    let len = bytes[8..].iter().rev().fold(0, |len, &byte| len << 8 | usize::from(byte));
    if len > LONGEST_HEADER {
        return Err(malformed(format!("its header has {len} bytes, and may have {LONGEST_HEADER}")));
    }
    bytes.resize(start + len, 0);
    reader.read_exact(&mut bytes[start..])?;
    Ok((parse(&String::from_utf8_lossy(&bytes[start..]))?, bytes.len() as u64))
}

fn parse(text: &str) -> Result<Header, FileError> {
    if text.contains("[(") {
        return Err(malformed("its elements are records: save each field as an array of its own"));
    }
    let damaged =
        || malformed(format!("its header is damaged: {:.200}", text.trim().escape_debug().to_string()));
    let [name, order, shape] = values(text, ["descr", "fortran_order", "shape"]).ok_or_else(damaged)?;
    let name = unquoted(name).ok_or_else(damaged)?;
    let (byte_order, code) = name.split_at_checked(1).ok_or_else(damaged)?;
    let is_ordered = |kind: &NumberType| matches!((byte_order, kind.size()), ("<" | ">", _) | ("|", 1));
    let Some(kind) = FileType::find(|row| row.numpy == Some(code)).map(|row| row.ty).filter(is_ordered)
    else {
        return Err(malformed(match code.chars().next() {
            Some('O') => "it holds pickled Python objects, which are never loaded".into(),
            Some('M' | 'm') => "its elements are NumPy's dates or times: save them as `int64`".into(),
            _ => format!("its elements are NumPy's `{name:.200}`, which no array has"),
        }));
    };
    let fortran = match order {
        "True" => true,
        "False" => false,
        _ => return Err(damaged()),
    };
    let shape = lens(shape).ok_or_else(damaged)?;
    Ok(Header { encoding: Encoding::Plain(kind), shape, big_endian: byte_order == ">", fortran })
}

/// The text of each value in a Python dictionary that has just these keys, and nests nothing but a tuple.
fn values<'a, const N: usize>(text: &'a str, keys: [&str; N]) -> Option<[&'a str; N]> {
    let mut rest = text.trim().strip_prefix('{')?.strip_suffix('}')?.trim();
    let mut values = [""; N];
    for _ in 0..N {
        let (key, after) =
            rest.split_once(':').map(|(key, after)| (unquoted(key.trim()), after.trim_start()))?;
        let (value, after) = after.split_at(match after.starts_with('(') {
            true => after.find(')')? + 1,
            false => after.find(',').unwrap_or(after.len()),
        });
        values[keys.iter().position(|&own| Some(own) == key)?] = value.trim_end();
        rest = if after.is_empty() { after } else { after.trim_start().strip_prefix(',')? };
    }
    (rest.is_empty() && !values.contains(&"")).then_some(values)
}

fn unquoted(text: &str) -> Option<&str> {
    ['\'', '"'].into_iter().find_map(|quote| text.strip_prefix(quote)?.strip_suffix(quote))
}

/// Python 2 wrote an `L` after each.
fn lens(tuple: &str) -> Option<Vec<usize>> {
    let lens = tuple.strip_prefix('(')?.strip_suffix(')')?.trim().split_terminator(',').map(str::trim);
    lens.map(|len| len.strip_suffix('L').unwrap_or(len).parse().ok()).collect()
}

/// Version 1, padded as NumPy pads it.
pub fn header(kind: NumberType, shape: &[usize]) -> Result<Vec<u8>, FileError> {
    let name = FileType::of(kind)
        .numpy
        .ok_or_else(|| malformed(format!("NumPy has no `{kind}`: cast it, or save it as safetensors")))?;
    let order = if kind.size() == 1 { '|' } else { '<' };
    let lens = shape.iter().map(|len| format!("{len}, ")).collect::<String>();
    let text =
        format!("{{'descr': '{order}{name}', 'fortran_order': False, 'shape': ({}), }}", lens.trim_end());
    let len = (text.len() + 11).next_multiple_of(64) - 10;
    Ok([&MAGIC[..], &[1, 0], &(len as u16).to_le_bytes(), format!("{text:0$}\n", len - 1).as_bytes()]
        .concat())
}
