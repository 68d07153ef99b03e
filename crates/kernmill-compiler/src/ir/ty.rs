//! The types of values.

use kernmill_lang::abi::types::Scalar;

use super::parse::parsed_by_name;

parsed_by_name! {
    /// Rust's other numbers are held in these. A narrow integer is extended to 32 bits, by its sign if it has one.
    /// An `f16` or a `bf16` is kept as its bits, in a `U32`.
    #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
    pub enum Ty {
        /// It has one bit, and is never in memory.
        Bool,
        U32,
        I32,
        U64,
        I64,
        F32,
        F64,
    }
}

impl Ty {
    /// What holds a `usize`, which is as wide in a kernel as on the host.
    pub const USIZE: Self = if usize::BITS == 64 { Self::U64 } else { Self::U32 };
    pub const ISIZE: Self = if usize::BITS == 64 { Self::I64 } else { Self::I32 };

    /// Rust's type of the same name.
    pub fn scalar(self) -> Scalar {
        match self {
            Self::Bool => Scalar::Bool,
            Self::U32 => Scalar::U32,
            Self::I32 => Scalar::I32,
            Self::U64 => Scalar::U64,
            Self::I64 => Scalar::I64,
            Self::F32 => Scalar::F32,
            Self::F64 => Scalar::F64,
        }
    }

    pub fn bits(self) -> u32 {
        match self {
            Self::Bool => 1,
            Self::U32 | Self::I32 | Self::F32 => 32,
            Self::U64 | Self::I64 | Self::F64 => 64,
        }
    }

    /// All ones, in its width.
    pub fn mask(self) -> u64 {
        u64::MAX >> (64 - self.bits())
    }

    pub fn is_float(self) -> bool {
        matches!(self, Self::F32 | Self::F64)
    }

    /// Whether it is a signed integer.
    pub fn is_signed(self) -> bool {
        matches!(self, Self::I32 | Self::I64)
    }

    pub fn is_integer(self) -> bool {
        !self.is_float() && self != Self::Bool
    }

    /// Whether it is an integer of 64 bits.
    pub fn is_wide_integer(self) -> bool {
        matches!(self, Self::U64 | Self::I64)
    }

    /// The low half of a 64-bit integer. Any other type stays as it is.
    pub fn narrow(self) -> Self {
        match self {
            Self::U64 => Self::U32,
            Self::I64 => Self::I32,
            other => other,
        }
    }

    /// The unsigned integer of the same size.
    pub fn unsigned(self) -> Self {
        if self.bits() == 64 { Self::U64 } else { Self::U32 }
    }

    /// The signed integer of the same width.
    pub fn signed(self) -> Self {
        if self.bits() == 64 { Self::I64 } else { Self::I32 }
    }

    /// The number that an integer's bits stand for.
    pub fn integer(self, bits: u64) -> i128 {
        match self {
            Self::I32 => (bits as i32).into(),
            Self::I64 => (bits as i64).into(),
            _ => bits.into(),
        }
    }

    /// The number that a float's bits stand for.
    pub fn float(self, bits: u64) -> f64 {
        if self == Self::F32 { f32::from_bits(bits as u32).into() } else { f64::from_bits(bits) }
    }

    /// The bits of the float of this type that is nearest to `number`.
    pub fn float_bits(self, number: f64) -> u64 {
        if self == Self::F32 { (number as f32).to_bits().into() } else { number.to_bits() }
    }
}
