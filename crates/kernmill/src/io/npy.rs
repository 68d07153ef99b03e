//! The header of NumPy's npy format.

use std::io::Read;

use npyz::{DType, Endianness, NpyHeader, Order};

use super::stored::{Header, find, names};
use super::{Problem, malformed};
use crate::array::value::Kind;

pub const MAGIC: &[u8; 6] = b"\x93NUMPY";
/// NumPy's own limit.
const LONGEST_HEADER: usize = 10_000;

/// The header, and how many bytes it took.
pub fn read(reader: &mut dyn Read) -> Result<(Header, u64), Problem> {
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
    let (start, len) =
        (bytes.len(), bytes[8..].iter().rev().fold(0, |len, &byte| len << 8 | usize::from(byte)));
    if len > LONGEST_HEADER {
        return Err(malformed(format!("its header has {len} bytes, and may have {LONGEST_HEADER}")));
    }
    bytes.resize(start + len, 0);
    reader.read_exact(&mut bytes[start..])?;
    screen(&bytes[start..])?;

    let header = NpyHeader::from_reader(&bytes[..])
        .map_err(|error| malformed(format!("its header is damaged: {error}")))?;
    let DType::Plain(ty) = header.dtype() else { return Err(malformed(RECORDS)) };
    if header.uses_pickled_array() {
        return Err(malformed("it holds pickled Python objects, which are never loaded"));
    }
    let name = ty.to_string();
    let kind = find(|numpy, _| numpy == name.get(1..))
        .ok_or_else(|| malformed(format!("its elements are NumPy's `{name}`, which no array has")))?;
    let shape = header.shape().iter().map(|&len| usize::try_from(len).unwrap_or(usize::MAX)).collect();
    Ok((
        Header {
            kind,
            shape,
            big_endian: ty.endianness() == Endianness::Big,
            fortran: header.order() == Order::Fortran,
        },
        bytes.len() as u64,
    ))
}

const RECORDS: &str =
    "its elements are records or its header is damaged: save each field as an array of its own";

/// npyz takes exponential time over nested brackets, and overflows on a vast shape.
fn screen(text: &[u8]) -> Result<(), Problem> {
    let count = |bytes: &[u8]| text.iter().filter(|byte| bytes.contains(byte)).count();
    if text.windows(3).any(|code| code.eq_ignore_ascii_case(b"m8[")) {
        return Err(malformed("its elements are NumPy's dates or times: save them as `int64`"));
    }
    if count(b"[({") > 2 || count(b"+-*") > 2 {
        return Err(malformed(RECORDS));
    }
    let shape = text
        .split(|&byte| byte == b'(')
        .nth(1)
        .and_then(|rest| rest.split(|&byte| byte == b')').next())
        .unwrap_or_default();
    let mut lens = shape.split(|&byte| byte == b',').map(<[u8]>::trim_ascii).filter(|len| !len.is_empty());
    let product = lens.try_fold(1u64, |product, len| {
        product.checked_mul(str::from_utf8(len).ok()?.parse::<u64>().ok()?.max(1))
    });
    match product.filter(|_| count(b"(") == 1 && count(b"[") == 0) {
        Some(_) => Ok(()),
        None => Err(malformed(format!(
            "its shape ({}) is damaged or too large",
            String::from_utf8_lossy(&shape[..shape.len().min(200)])
        ))),
    }
}

/// Version 1, padded as NumPy pads it.
pub fn header(kind: Kind, shape: &[usize]) -> Result<Vec<u8>, Problem> {
    let name = names(kind)
        .0
        .ok_or_else(|| malformed(format!("NumPy has no `{kind}`: cast it, or save it as safetensors")))?;
    let (order, lens) = (
        if kind.size() == 1 { '|' } else { '<' },
        shape.iter().map(|len| format!("{len}, ")).collect::<String>(),
    );
    let text =
        format!("{{'descr': '{order}{name}', 'fortran_order': False, 'shape': ({}), }}", lens.trim_end());
    let len = (text.len() + 11).next_multiple_of(64) - 10;
    Ok([&MAGIC[..], &[1, 0], &(len as u16).to_le_bytes(), format!("{text:0$}\n", len - 1).as_bytes()]
        .concat())
}
