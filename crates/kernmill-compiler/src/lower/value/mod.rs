//! What an expression evaluates to while a kernel is being lowered.
//!
//! Only its numbers are left for run time. Its structure is known here: which fields it has, which closure it is, and
//! which variable or buffer it refers to.

mod callable;
mod enums;
mod iterator;

use std::rc::Rc;

pub use callable::{ClosureCode, FunctionValue};
pub use enums::EnumValue;
pub use iterator::{Adaptor, Iter};
use kernmill_lang::abi::impls::Impls;
use kernmill_lang::abi::type_name::TypeName;
use kernmill_lang::abi::types::Scalar;

use super::scalar::Num;
use super::storage::{Address, Candidate};
use crate::hir::StructName;
use crate::ir::{Kernel, Value};
use crate::sorting::sort_by;

#[derive(Clone)]
pub enum Rvalue {
    Num(Num),
    Record(RecordKind, Rc<[Rvalue]>),
    Array(Rc<[Rvalue]>),
    Enum(Rc<EnumValue>),
    Ref(Rc<Place>),
}

/// Something that can be read, and perhaps written.
#[derive(Clone)]
pub enum Place {
    /// A temporary or an immutable local, which needs no storage.
    Fixed(Rvalue),
    Stored(Address),
    /// What a reference leads to, when that was chosen at run time.
    OneOf(Rc<[Candidate]>),
}

/// What the fields of an [`Rvalue::Record`] are.
#[derive(Clone)]
pub enum RecordKind {
    Tuple,
    Struct(Rc<StructType>),
    /// The discriminant of a constant whose type is not marked. That is all of an enum without fields.
    Opaque(TypeName),
    /// A reference to the elements, and the shape.
    View,
    /// Those of an [`Iter`]. Ranges are among them.
    Iterator(Adaptor),
    /// Its captures.
    Closure(Rc<ClosureCode>),
    /// None.
    Function(Rc<FunctionValue>),
    /// None.
    Text(&'static str),
    /// So many of a tile's elements, as [`Registers`](kernmill_lang::tile::Registers) has them.
    Registers(usize),
    /// None. It is a [`Known`](kernmill_lang::tile::Known).
    Known(usize),
}

pub struct StructType {
    pub name: StructName,
    /// In the order of the record's values, which is alphabetical, since a literal may give them in any.
    pub fields: Vec<String>,
}

impl StructType {
    /// Two literals that were written with different names may be two variants of an enum that is not marked.
    pub fn may_be_written(&self, name: Option<&str>) -> bool {
        self.name.written.zip(name).is_none_or(|(own, other)| own == other)
    }
}

impl RecordKind {
    /// Whether one variable can hold a record of either kind.
    pub fn agrees_with(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Tuple, Self::Tuple) | (Self::View, Self::View) => true,
            (Self::Struct(a), Self::Struct(b)) => a.fields == b.fields && a.may_be_written(b.name.written),
            (Self::Opaque(a), Self::Opaque(b)) => a == b,
            (Self::Iterator(a), Self::Iterator(b)) => a == b,
            (Self::Closure(a), Self::Closure(b)) => Rc::ptr_eq(&a.closure, &b.closure),
            (Self::Function(a), Self::Function(b)) => Rc::ptr_eq(a, b),
            (Self::Text(a), Self::Text(b)) => a == b,
            (Self::Registers(a), Self::Registers(b)) | (Self::Known(a), Self::Known(b)) => a == b,
            _ => false,
        }
    }

    /// The number of the field that has this name.
    pub fn field(&self, name: &str) -> Option<usize> {
        match self {
            Self::Tuple => name.parse().ok(),
            Self::Struct(ty) => ty.fields.iter().position(|own| own == name),
            Self::View => ["elements", "shape"].iter().position(|own| *own == name),
            Self::Iterator(Adaptor::Range { .. }) if name == "start" => Some(Iter::SOURCE),
            Self::Iterator(Adaptor::Range { .. }) if name == "end" => Some(Iter::ARGUMENT),
            _ => None,
        }
    }
}

impl From<Num> for Rvalue {
    fn from(num: Num) -> Self {
        Self::Num(num)
    }
}

impl Rvalue {
    pub fn record(kind: RecordKind, fields: impl IntoIterator<Item = Self>) -> Self {
        Self::Record(kind, fields.into_iter().collect())
    }

    pub fn tuple(fields: impl Into<Rc<[Self]>>) -> Self {
        Self::Record(RecordKind::Tuple, fields.into())
    }

    pub fn unit() -> Self {
        Self::tuple([])
    }

    pub fn bool(value: Value) -> Self {
        Num::new(Scalar::Bool, value).into()
    }

    pub fn usize(value: Value) -> Self {
        Num::new(Scalar::Usize, value).into()
    }

    pub fn reference(place: Place) -> Self {
        Self::Ref(Rc::new(place))
    }

    /// A shared reference to a temporary that holds it.
    pub fn borrowed(self) -> Self {
        Self::reference(Place::Fixed(self))
    }

    pub fn structure(name: StructName, mut fields: Vec<(String, Self)>) -> Self {
        sort_by(&mut fields, |a, b| a.0.cmp(&b.0));
        let (fields, values): (_, Vec<_>) = fields.into_iter().unzip();
        Self::Record(RecordKind::Struct(Rc::new(StructType { name, fields })), values.into())
    }

    /// The impls of a struct or an enum.
    pub fn impls(&self) -> Option<Impls> {
        match self {
            Self::Record(RecordKind::Struct(ty), _) => Some(ty.name.impls),
            Self::Enum(own) => Some((own.definition.impls)()),
            _ => None,
        }
    }

    /// A record's fields or an array's items.
    pub fn parts(&self) -> &[Self] {
        match self {
            Self::Record(_, parts) | Self::Array(parts) => parts,
            Self::Num(_) | Self::Enum(_) | Self::Ref(_) => &[],
        }
    }

    /// Whether it or anything in it passes `test`. References are not followed.
    pub fn has(&self, test: &dyn Fn(&Self) -> bool) -> bool {
        test(self)
            || match self {
                Self::Enum(own) => {
                    test(&own.tag.into()) || own.payloads.iter().flatten().any(|part| part.has(test))
                }
                _ => self.parts().iter().any(|part| part.has(test)),
            }
    }

    pub fn is_constant(&self, kernel: &Kernel) -> bool {
        !self.has(&|part| match part {
            Self::Num(num) => kernel.constant(num.value).is_none(),
            other => matches!(other, Self::Ref(_)),
        })
    }

    /// The same, with each of its fields, items or payloads changed in turn.
    pub fn map_parts(&self, change: &mut dyn FnMut(&Self) -> Self) -> Self {
        match self {
            Self::Record(kind, fields) => Self::Record(kind.clone(), fields.iter().map(change).collect()),
            Self::Array(items) => Self::Array(items.iter().map(change).collect()),
            Self::Enum(own) => {
                let payloads =
                    own.payloads.iter().map(|payload| payload.as_ref().map(&mut *change)).collect();
                EnumValue { payloads, ..**own }.into()
            }
            Self::Num(_) | Self::Ref(_) => self.clone(),
        }
    }

    /// The same, with each of its numbers changed in turn.
    pub fn map_numbers(&self, change: &mut dyn FnMut(Num) -> Value) -> Self {
        match self {
            Self::Num(num) => num.with(change(*num)).into(),
            Self::Enum(own) => {
                let retagged = EnumValue { tag: own.tag.with(change(own.tag)), ..EnumValue::clone(own) };
                Self::from(retagged).map_parts(&mut |payload| payload.map_numbers(change))
            }
            _ => self.map_parts(&mut |part| part.map_numbers(change)),
        }
    }

    /// Its numbers, in the order of [`Self::map_numbers`].
    pub fn numbers(&self) -> Vec<Num> {
        let mut numbers = vec![];
        self.map_numbers(&mut |num| numbers.push_mut(num).value);
        numbers
    }

    /// The same, with its numbers taken from `values` in that order.
    pub fn with_numbers(&self, values: &mut dyn Iterator<Item = Value>) -> Self {
        self.map_numbers(&mut |num| values.next().unwrap_or(num.value))
    }

    /// What a refusal calls it.
    pub fn describe(&self) -> String {
        match self {
            Self::Num(num) => format!("`{}`", num.scalar),
            Self::Record(RecordKind::Struct(ty), _) => format!("`{}`", ty.name.own),
            Self::Record(RecordKind::Opaque(ty), _) => format!("`{}`", ty.short()),
            Self::Record(RecordKind::Tuple, _) => "a tuple".into(),
            Self::Record(RecordKind::View, _) => "a view".into(),
            Self::Record(RecordKind::Iterator(_), _) => "an iterator".into(),
            Self::Record(RecordKind::Closure(_) | RecordKind::Function(_), _) => "a function".into(),
            Self::Record(RecordKind::Text(_), _) => "a string".into(),
            Self::Record(RecordKind::Registers(_), _) => "a tile".into(),
            Self::Record(RecordKind::Known(_), _) => "the layout of a tensor or a tile".into(),
            Self::Array(_) => "an array".into(),
            Self::Enum(own) => format!("`{}`", own.definition.name),
            Self::Ref(_) => "a reference".into(),
        }
    }
}
