//! Numbers on the host whose type is known only at run time.

use std::fmt;

use kernmill_lang::abi::types::{Scalar, Type};
use kernmill_lang::convert::cast_rounding_once;
use kernmill_lang::number::{Arithmetic, Wide};

use crate::{Element, Number, bf16, f16};

/// The type of a [`Numeric`](crate::Numeric) element.
#[derive(Clone, Copy, PartialEq)]
pub struct NumberType {
    pub scalar: Scalar,
    pub complex: bool,
}

/// Holds any such element exactly.
#[derive(Clone, Copy, PartialEq)]
pub enum Value {
    Integer(i128),
    /// The real and imaginary parts.
    Float(f64, f64),
}

impl NumberType {
    pub fn of<T: Element>() -> Option<Self> {
        Self::of_type(&T::TYPE)
    }

    pub fn of_type(ty: &Type) -> Option<Self> {
        match *ty {
            Type::Scalar(scalar) => Some(Self { scalar, complex: false }),
            _ => ty.complex_part().map(|scalar| Self { scalar, complex: true }),
        }
    }

    pub fn size(self) -> usize {
        self.scalar.size() << u32::from(self.complex)
    }

    /// The integer that `value` is, if this is a type of integers that is too narrow for it.
    pub fn would_wrap(self, value: Value) -> Option<i128> {
        let Value::Integer(value) = value else { return None };
        let count = 1i128 << (8 * self.scalar.size());
        let least = if self.scalar.is_signed() { -count / 2 } else { 0 };
        let wraps = !self.scalar.is_float()
            && self.scalar != Scalar::Bool
            && !(least..least + count).contains(&value);
        wraps.then_some(value)
    }

    /// Adds `value` to little-endian `bytes`, as an array's `cast` would convert it.
    pub fn write(self, value: Value, bytes: &mut Vec<u8>) {
        let (whole, imaginary) = match value {
            Value::Integer(value) => (Wide::Integer(value), 0.0),
            Value::Float(re, im) => (Wide::Float(re), im),
        };
        for part in [whole, Wide::Float(imaginary)].into_iter().take(1 + usize::from(self.complex)) {
            macro_rules! narrowed {
                ($($scalar:ident $ty:ty),*) => {
                    match self.scalar {
                        $(Scalar::$scalar => bytes.extend(narrowed::<$ty>(part).to_le_bytes()),)*
                        _ => bytes.push(u8::from(f64::narrow(part) != 0.0)),
                    }
                };
            }
            narrowed! {
                U8 u8, I8 i8, U16 u16, I16 i16, U32 u32, I32 i32, U64 u64, I64 i64,
                F16 f16, Bf16 bf16, F32 f32, F64 f64
            }
        }
    }

    /// The elements in little-endian `bytes`.
    pub fn values(self, bytes: &[u8]) -> impl Iterator<Item = Value> {
        let size = self.scalar.size();
        let scalar = self.scalar;
        let bits = |bytes: &[u8]| bytes.iter().rev().fold(0, |bits, &byte| bits << 8 | u64::from(byte));
        let float = move |bits: u64| match scalar {
            Scalar::F16 => f16::from_bits(bits as u16).into(),
            Scalar::Bf16 => bf16::from_bits(bits as u16).into(),
            Scalar::F32 => f32::from_bits(bits as u32).into(),
            _ => f64::from_bits(bits),
        };
        bytes.chunks_exact(self.size()).map(move |element| match element.split_at(size) {
            (re, im) if scalar.is_float() => Value::Float(float(bits(re)), float(bits(im))),
            _ if scalar.is_signed() => {
                Value::Integer(i128::from(bits(element)) << (128 - 8 * size) >> (128 - 8 * size))
            }
            _ => Value::Integer(bits(element).into()),
        })
    }
}

fn narrowed<T: Number>(number: Wide) -> T {
    match number {
        Wide::Float(number) => cast_rounding_once(number),
        Wide::Integer(number @ 0..) => cast_rounding_once(number as u64),
        Wide::Integer(number) => cast_rounding_once(number as i64),
    }
}

impl Value {
    pub fn parts(self) -> (f64, f64) {
        match self {
            Self::Integer(value) => (value as f64, 0.0),
            Self::Float(re, im) => (re, im),
        }
    }
}

impl fmt::Display for NumberType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.complex { write!(f, "Complex<{}>", self.scalar) } else { self.scalar.fmt(f) }
    }
}

/// The values of `elements`, if they are numeric.
pub fn values<T: Element>(elements: &[T]) -> Vec<Value> {
    // A number has no padding, so its bytes need no memory.
    let bytes = crate::runtime::bytes::of(elements).unwrap_or_default();
    NumberType::of::<T>().map_or(vec![], |kind| kind.values(&bytes).collect())
}
