//! The types of values that cross between host and device.

use std::fmt;

use super::enums::Definition;
use super::impls::Impls;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Scalar {
    Bool,
    U8,
    I8,
    U16,
    I16,
    U32,
    I32,
    U64,
    I64,
    Usize,
    Isize,
    F16,
    Bf16,
    F32,
    F64,
}

impl Scalar {
    /// Its bytes in memory, or among the arguments for `usize` and `isize`.
    pub const fn size(self) -> usize {
        match self {
            Self::Bool | Self::U8 | Self::I8 => 1,
            Self::U16 | Self::I16 | Self::F16 | Self::Bf16 => 2,
            Self::U32 | Self::I32 | Self::F32 => 4,
            Self::U64 | Self::I64 | Self::F64 | Self::Usize | Self::Isize => 8,
        }
    }

    pub fn is_signed(self) -> bool {
        matches!(self, Self::I8 | Self::I16 | Self::I32 | Self::I64 | Self::Isize)
    }

    pub fn is_float(self) -> bool {
        self.is_half() || matches!(self, Self::F32 | Self::F64)
    }

    pub fn is_half(self) -> bool {
        matches!(self, Self::F16 | Self::Bf16)
    }

    pub fn is_index(self) -> bool {
        matches!(self, Self::Usize | Self::Isize)
    }
}

impl fmt::Display for Scalar {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&format!("{self:?}").to_ascii_lowercase())
    }
}

#[derive(Clone, Copy)]
pub enum Type {
    Scalar(Scalar),
    Atomic(Scalar),
    Array(&'static Type, usize),
    Struct(&'static Struct),
    Enum(&'static Enum),
    Tuple(&'static [Type]),
}

pub struct Struct {
    pub name: &'static str,
    pub size: usize,
    pub fields: &'static [Field],
    pub impls: fn() -> Impls,
}

pub struct Enum {
    pub definition: &'static Definition,
    /// The fields of each variant.
    pub payloads: &'static [&'static [Field]],
    /// Zero if it has no `repr`, and so no layout. Then its fields' offsets mean nothing.
    pub size: usize,
}

impl Enum {
    pub fn fields(&self) -> impl Iterator<Item = &'static Field> + use<> {
        self.payloads.iter().copied().flatten()
    }

    /// The integer that it is in memory, if it is no more than that.
    pub fn as_integer(&self) -> Option<Scalar> {
        Some(self.definition.tag).filter(|tag| tag.size() == self.size && !self.definition.has_fields())
    }
}

pub struct Field {
    pub name: &'static str,
    pub offset: usize,
    pub ty: Type,
}

impl Type {
    /// Its bytes in memory. Tuples, and enums without a `repr`, are never there.
    pub const fn size(&self) -> usize {
        match self {
            Self::Scalar(scalar) | Self::Atomic(scalar) => scalar.size(),
            Self::Enum(about) => about.size,
            Self::Array(element, len) => element.size() * *len,
            Self::Struct(layout) => layout.size,
            Self::Tuple(_) => 0,
        }
    }

    /// For the macros, which know that it is one.
    pub const fn scalar(&self) -> Scalar {
        if let Self::Scalar(scalar) = self { *scalar } else { panic!("it is no scalar") }
    }

    /// The type of both parts, if it is a complex number.
    pub fn complex_part(&self) -> Option<Scalar> {
        let Self::Struct(Struct { name: "Complex", fields: [re, im], .. }) = self else { return None };
        match (re.ty, im.ty) {
            (Self::Scalar(part @ (Scalar::F32 | Scalar::F64)), Self::Scalar(other)) if part == other => {
                Some(part)
            }
            _ => None,
        }
    }

    /// The 32-bit words that [`Data::encode`](crate::data::Data::encode) writes.
    pub fn words(&self) -> usize {
        match self {
            Self::Scalar(_) | Self::Atomic(_) => self.size().div_ceil(4),
            Self::Array(element, len) => element.words() * len,
            Self::Struct(layout) => layout.fields.iter().map(|field| field.ty.words()).sum(),
            Self::Tuple(parts) => parts.iter().map(Self::words).sum(),
            Self::Enum(about) => {
                about.definition.tag.size().div_ceil(4)
                    + about.fields().map(|field| field.ty.words()).sum::<usize>()
            }
        }
    }

    /// Adds numbers that no other type adds, and that start no other's.
    pub fn identify(&self, push: &mut impl FnMut(usize)) {
        let (head, parts): (&[usize], &[Self]) = match *self {
            Self::Scalar(scalar) => (&[8 * scalar as usize], &[]),
            Self::Atomic(scalar) => (&[8 * scalar as usize + 1], &[]),
            Self::Array(element, len) => (&[2, len], std::slice::from_ref(element)),
            Self::Struct(layout) => (&[3, std::ptr::from_ref(layout).addr()], &[]),
            Self::Enum(about) => (&[4, std::ptr::from_ref(about).addr()], &[]),
            Self::Tuple(parts) => (&[5, parts.len()], parts),
        };
        head.iter().copied().for_each(&mut *push);
        parts.iter().for_each(|part| part.identify(push));
    }

    /// Calls `visit` with each scalar or enum in a value at `offset`, and its own offset.
    pub fn leaves(&self, offset: usize, visit: &mut dyn FnMut(&Type, usize)) {
        match self {
            Self::Array(element, len) => {
                (0..*len).for_each(|k| element.leaves(offset + k * element.size(), visit))
            }
            Self::Struct(layout) => {
                layout.fields.iter().for_each(|field| field.ty.leaves(offset + field.offset, visit))
            }
            _ => visit(self, offset),
        }
    }

    /// The bytes of its smallest scalar.
    pub fn smallest_scalar(&self) -> usize {
        let least =
            |fields: &mut dyn Iterator<Item = &Field>| fields.map(|field| field.ty.smallest_scalar()).min();
        match self {
            Self::Array(element, _) => element.smallest_scalar(),
            Self::Struct(layout) => least(&mut layout.fields.iter()).unwrap_or(8),
            Self::Enum(about) => least(&mut about.fields()).unwrap_or(8).min(about.definition.tag.size()),
            Self::Scalar(_) | Self::Atomic(_) | Self::Tuple(_) => self.size().max(1),
        }
    }

    /// Whether there is a float in it, which is what has a gradient.
    pub fn has_floats(&self) -> bool {
        match self {
            Self::Scalar(scalar) => scalar.is_float(),
            Self::Array(element, len) => *len > 0 && element.has_floats(),
            Self::Struct(layout) => layout.fields.iter().any(|field| field.ty.has_floats()),
            Self::Enum(about) => about.fields().any(|field| field.ty.has_floats()),
            _ => false,
        }
    }

    pub const fn has_padding(&self) -> bool {
        match self {
            Self::Array(element, _) => element.has_padding(),
            Self::Struct(layout) => {
                let (mut k, mut used) = (0, 0);
                while k < layout.fields.len() && !layout.fields[k].ty.has_padding() {
                    used += layout.fields[k].ty.size();
                    k += 1;
                }
                used != layout.size
            }
            Self::Enum(about) => about.size != about.definition.tag.size(),
            _ => false,
        }
    }

    /// Whether some bit patterns are not values, as with `bool`.
    pub const fn has_invalid_values(&self) -> bool {
        match self {
            Self::Scalar(Scalar::Bool) | Self::Enum(..) => true,
            Self::Array(element, _) => element.has_invalid_values(),
            Self::Struct(layout) => {
                let mut k = 0;
                while k < layout.fields.len() && !layout.fields[k].ty.has_invalid_values() {
                    k += 1;
                }
                k < layout.fields.len()
            }
            _ => false,
        }
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Scalar(scalar) => scalar.fmt(f),
            Self::Atomic(scalar) => write!(f, "Atomic<{scalar}>"),
            Self::Array(element, len) => write!(f, "[{element}; {len}]"),
            Self::Struct(Struct { name, .. }) => f.write_str(name),
            Self::Enum(about) => f.write_str(about.definition.name),
            Self::Tuple(parts) => {
                write!(f, "({})", parts.iter().map(Self::to_string).collect::<Vec<_>>().join(", "))
            }
        }
    }
}
