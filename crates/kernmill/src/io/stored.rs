//! One array in a file, whatever the format.

use std::io::Read;
use std::sync::Arc;

use kernmill_compiler::lang::types::{Scalar, Type};
use safetensors::Dtype;

use super::{Problem, malformed};
use crate::array::node::Node;
use crate::array::value::Kind;
use crate::runtime::recording::recorder;
use crate::{Device, ErrorKind};

/// Each type, with its name in NumPy and in safetensors.
pub const TYPES: [(Scalar, bool, Option<&str>, Option<Dtype>); 15] = [
    (Scalar::Bool, false, Some("b1"), Some(Dtype::BOOL)),
    (Scalar::U8, false, Some("u1"), Some(Dtype::U8)),
    (Scalar::I8, false, Some("i1"), Some(Dtype::I8)),
    (Scalar::U16, false, Some("u2"), Some(Dtype::U16)),
    (Scalar::I16, false, Some("i2"), Some(Dtype::I16)),
    (Scalar::U32, false, Some("u4"), Some(Dtype::U32)),
    (Scalar::I32, false, Some("i4"), Some(Dtype::I32)),
    (Scalar::U64, false, Some("u8"), Some(Dtype::U64)),
    (Scalar::I64, false, Some("i8"), Some(Dtype::I64)),
    (Scalar::F16, false, Some("f2"), Some(Dtype::F16)),
    (Scalar::Bf16, false, None, Some(Dtype::BF16)),
    (Scalar::F32, false, Some("f4"), Some(Dtype::F32)),
    (Scalar::F64, false, Some("f8"), Some(Dtype::F64)),
    (Scalar::F32, true, Some("c8"), Some(Dtype::C64)),
    (Scalar::F64, true, Some("c16"), None),
];

pub fn find(test: impl Fn(Option<&str>, Option<Dtype>) -> bool) -> Option<Kind> {
    TYPES
        .into_iter()
        .find(|&(.., numpy, safetensors)| test(numpy, safetensors))
        .map(|(scalar, complex, ..)| Kind { scalar, complex })
}

pub fn names(kind: Kind) -> (Option<&'static str>, Option<Dtype>) {
    let row = TYPES.into_iter().find(|&(scalar, complex, ..)| kind == Kind { scalar, complex });
    row.map_or((None, None), |(.., numpy, safetensors)| (numpy, safetensors))
}

pub struct Header {
    pub kind: Kind,
    pub shape: Vec<usize>,
    pub big_endian: bool,
    /// The first axis is the fastest.
    pub fortran: bool,
}

impl Header {
    /// Reads the elements that follow it. At most `available` bytes do.
    pub fn load(
        &self,
        (device, ty): (&Device, &'static Type),
        reader: &mut dyn Read,
        available: u64,
        limit: u64,
        converts: bool,
    ) -> Result<Arc<Node>, Problem> {
        let Self { kind, shape, .. } = self;
        let (wanted, len) =
            (Kind::of_type(ty).unwrap_or(*kind), crate::array::admit(shape).map_err(malformed)?);
        if wanted != *kind && (!converts || kind.complex && !wanted.complex) {
            let advice = if converts {
                "load it as it is, and take `re` or `norm`"
            } else {
                "`load_converting` converts them"
            };
            return Err(malformed(format!(
                "its elements are `{kind}`, and `{wanted}` was asked for: {advice}"
            )));
        }
        let bytes = |kind: Kind| len as u64 * kind.size() as u64;
        if bytes(*kind) > available {
            return Err(malformed(format!(
                "the file is cut short: {shape:?} of `{kind}` is {} bytes, and it has {available}",
                bytes(*kind)
            )));
        }
        for (needed, limit, whose) in [
            (bytes(*kind).max(bytes(wanted)), limit, "a file's array"),
            (bytes(wanted), device.limits().buffer_bytes(), device.name()),
        ] {
            if needed > limit {
                return Err(Problem(
                    ErrorKind::Limit,
                    format!("{shape:?} takes {needed} bytes, beyond the limit of {limit} for {whose}"),
                ));
            }
        }

        // The memory grows only as bytes really come, since a compressed size can lie too.
        let mut elements = vec![];
        if reader.take(bytes(*kind)).read_to_end(&mut elements)? as u64 != bytes(*kind) {
            return Err(malformed("the file is cut short"));
        }
        if self.big_endian {
            elements.chunks_exact_mut(kind.scalar.size()).for_each(<[u8]>::reverse);
        }
        if kind.scalar == Scalar::Bool {
            elements.iter_mut().for_each(|byte| *byte = u8::from(*byte != 0));
        }
        if wanted != *kind {
            if let Some(value) = kind.values(&elements).find_map(|value| wanted.would_wrap(value)) {
                return Err(malformed(format!("it holds {value}, which does not fit `{wanted}`")));
            }
            let mut converted = vec![];
            converted.try_reserve_exact(bytes(wanted) as usize).map_err(std::io::Error::from)?;
            kind.values(&elements).for_each(|value| wanted.write(value, &mut converted));
            elements = converted;
        }
        let mut axes = Vec::from_iter(0..shape.len());
        if self.fortran {
            axes.reverse();
        }
        let bytes = recorder::unrecorded(|| device.upload(&elements))?;
        let stored = Node::given(device, axes.iter().map(|&axis| shape[axis]).collect(), ty, Ok(bytes));
        Ok(if self.fortran { stored.permuted(&axes) } else { stored })
    }
}
