//! One array in a file, whatever the format.

use std::fmt;
use std::io::{self, Read};
use std::sync::Arc;

use kernmill_lang::abi::types::{Scalar, Type};
use safetensors::Dtype;

use super::minifloat::Minifloat;
use super::{FileError, malformed};
use crate::array::graph::node::Node;
use crate::array::graph::value::NumberType;
use crate::support::memory;
use crate::{Device, ErrorKind};

/// A type, and what each format calls it, if it has it.
#[derive(Clone, Copy)]
pub struct FileType {
    pub ty: NumberType,
    pub numpy: Option<&'static str>,
    pub safetensors: Option<Dtype>,
}

const fn real(scalar: Scalar, numpy: Option<&'static str>, safetensors: Option<Dtype>) -> FileType {
    FileType { ty: NumberType { scalar, complex: false }, numpy, safetensors }
}

const fn complex(scalar: Scalar, numpy: Option<&'static str>, safetensors: Option<Dtype>) -> FileType {
    FileType { ty: NumberType { scalar, complex: true }, numpy, safetensors }
}

const FILE_TYPES: [FileType; 15] = [
    real(Scalar::Bool, Some("b1"), Some(Dtype::BOOL)),
    real(Scalar::U8, Some("u1"), Some(Dtype::U8)),
    real(Scalar::I8, Some("i1"), Some(Dtype::I8)),
    real(Scalar::U16, Some("u2"), Some(Dtype::U16)),
    real(Scalar::I16, Some("i2"), Some(Dtype::I16)),
    real(Scalar::U32, Some("u4"), Some(Dtype::U32)),
    real(Scalar::I32, Some("i4"), Some(Dtype::I32)),
    real(Scalar::U64, Some("u8"), Some(Dtype::U64)),
    real(Scalar::I64, Some("i8"), Some(Dtype::I64)),
    real(Scalar::F16, Some("f2"), Some(Dtype::F16)),
    real(Scalar::Bf16, None, Some(Dtype::BF16)),
    real(Scalar::F32, Some("f4"), Some(Dtype::F32)),
    real(Scalar::F64, Some("f8"), Some(Dtype::F64)),
    complex(Scalar::F32, Some("c8"), Some(Dtype::C64)),
    complex(Scalar::F64, Some("c16"), None),
];

impl FileType {
    pub fn find(test: impl Fn(&Self) -> bool) -> Option<Self> {
        FILE_TYPES.into_iter().find(test)
    }

    pub fn of(ty: NumberType) -> Self {
        Self::find(|row| row.ty == ty).unwrap_or(Self { ty, numpy: None, safetensors: None })
    }
}

/// How a file keeps an array's elements.
#[derive(Clone, Copy, PartialEq)]
pub enum Encoding {
    Plain(NumberType),
    Mini(Minifloat),
}

impl Encoding {
    fn bytes(self, len: usize) -> u64 {
        match self {
            Self::Plain(kind) => len as u64 * kind.size() as u64,
            Self::Mini(float) => (len as u64 * float.dtype.bitsize() as u64).div_ceil(8),
        }
    }
}

impl fmt::Display for Encoding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Plain(kind) => kind.fmt(f),
            Self::Mini(float) => float.dtype.fmt(f),
        }
    }
}

pub struct Header {
    pub encoding: Encoding,
    pub shape: Vec<usize>,
    pub big_endian: bool,
    /// The first axis is the fastest.
    pub fortran: bool,
}

/// An array whose elements are about to be read.
pub struct StoredArray<'a> {
    pub header: Header,
    pub reader: Box<dyn Read + 'a>,
    /// The most bytes that `reader` can give.
    pub available: u64,
    /// `reader` ends with the array, and compares a checksum there.
    pub has_checksum: bool,
}

/// What a program wants of a stored array.
pub struct LoadRequest<'a> {
    pub device: &'a Device,
    pub ty: &'static Type,
    pub conversion: Conversion,
    /// The most bytes that the array may have.
    pub limit: u64,
}

/// What becomes of elements that have another type than was asked for.
#[derive(Clone, Copy, PartialEq)]
pub enum Conversion {
    None,
    /// For parameters, which cannot have a minifloat's type. Those become a float that holds them exactly.
    Minifloats,
    Cast,
}

impl Conversion {
    fn validate(self, stored: Encoding, wanted: NumberType) -> Result<(), FileError> {
        let advice = match (self, stored) {
            _ if stored == Encoding::Plain(wanted) => return Ok(()),
            (Self::None, _) => "`load_converting` converts them",
            (Self::Minifloats, Encoding::Mini(float)) if float.fits(wanted) => return Ok(()),
            (Self::Minifloats, Encoding::Mini(_)) => "make the parameter an `f32` or a `bf16`",
            (Self::Minifloats, _) => "give the parameter that type, or use `Archive::load_converting`",
            (Self::Cast, Encoding::Plain(kind)) if kind.complex && !wanted.complex => {
                "load it as it is, and take `re` or `norm`"
            }
            (Self::Cast, _) => return Ok(()),
        };
        Err(malformed(format!("its elements are `{stored}`, and `{wanted}` was asked for: {advice}")))
    }
}

impl StoredArray<'_> {
    pub fn load(mut self, request: &LoadRequest) -> Result<Arc<Node>, FileError> {
        let LoadRequest { device, ty, conversion, .. } = *request;
        let wanted = NumberType::of_type(ty).ok_or_else(|| malformed(format!("no file can hold `{ty}`")))?;
        let len = crate::array::build::handle::validate_shape(&self.header.shape).map_err(malformed)?;
        let stored_bytes = self.header.encoding.bytes(len);
        let wanted_bytes = Encoding::Plain(wanted).bytes(len);
        conversion.validate(self.header.encoding, wanted)?;
        self.validate_size(stored_bytes, wanted_bytes, request)?;

        let mut elements = self.read(stored_bytes)?;
        let Header { encoding, shape, fortran, .. } = self.header;
        if encoding != Encoding::Plain(wanted) {
            elements = converted(&elements, encoding, wanted, wanted_bytes)?;
        }
        let mut axes = Vec::from_iter(0..shape.len());
        if fortran {
            axes.reverse();
        }
        let bytes = device.upload_now(&elements)?;
        let stored = Node::given(device, axes.iter().map(|&axis| shape[axis]).collect(), ty, Ok(bytes));
        Ok(if fortran { stored.permuted(&axes) } else { stored })
    }

    fn validate_size(
        &self,
        stored_bytes: u64,
        wanted_bytes: u64,
        request: &LoadRequest,
    ) -> Result<(), FileError> {
        let Self { header: Header { encoding, shape, .. }, available, .. } = self;
        if stored_bytes > *available {
            return Err(malformed(format!(
                "the file is cut short: {shape:?} of `{encoding}` is {stored_bytes} bytes, \
                 and it has {available}"
            )));
        }
        for (needed, limit, whose) in [
            (stored_bytes.max(wanted_bytes), request.limit, "a file's array"),
            (wanted_bytes, request.device.limits().buffer_bytes(), request.device.name()),
        ] {
            if needed > limit {
                return Err(FileError::new(
                    ErrorKind::Limit,
                    format!("{shape:?} takes {needed} bytes, beyond the limit of {limit} for {whose}"),
                ));
            }
        }
        Ok(())
    }

    /// The elements, little-endian, and with each `bool` as 0 or 1.
    fn read(&mut self, bytes: u64) -> Result<Vec<u8>, FileError> {
        // The memory grows only as bytes really come, since a compressed size can lie too.
        let mut elements = vec![];
        if (&mut self.reader).take(bytes).read_to_end(&mut elements)? as u64 != bytes {
            return Err(malformed("the file is cut short"));
        }
        if self.has_checksum && io::copy(&mut (&mut self.reader).take(1), &mut io::sink())? > 0 {
            return Err(malformed("it has more bytes than its shape says"));
        }
        if let Encoding::Plain(NumberType { scalar, .. }) = self.header.encoding {
            if self.header.big_endian {
                elements.chunks_exact_mut(scalar.size()).for_each(<[u8]>::reverse);
            }
            if scalar == Scalar::Bool {
                elements.iter_mut().for_each(|byte| *byte = u8::from(*byte != 0));
            }
        }
        Ok(elements)
    }
}

/// `elements` as `wanted`s, which take so many `bytes`.
fn converted(
    elements: &[u8],
    encoding: Encoding,
    wanted: NumberType,
    bytes: u64,
) -> Result<Vec<u8>, FileError> {
    let mut converted = memory::with_capacity(bytes as usize)?;
    match encoding {
        Encoding::Mini(float) => float.convert(elements, wanted, &mut converted),
        Encoding::Plain(kind) => {
            for value in kind.values(elements) {
                if let Some(value) = wanted.would_wrap(value) {
                    return Err(malformed(format!("it holds {value}, which does not fit `{wanted}`")));
                }
                wanted.write(value, &mut converted);
            }
        }
    }
    Ok(converted)
}
