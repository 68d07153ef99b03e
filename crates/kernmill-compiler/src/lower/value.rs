//! What an expression evaluates to while a kernel is being lowered.

use std::rc::Rc;

use kernmill_lang::abi::enums::{Definition, OPTION};
use kernmill_lang::abi::types::Scalar;

use super::call::{ClosureCode, FunctionValue};
use super::iterate::Adaptor;
use super::storage::Stored;
use crate::ir::Value;
use crate::sorting::sort_by;

#[derive(Clone, Copy)]
pub struct Num {
    pub scalar: Scalar,
    pub value: Value,
}

impl Num {
    pub fn new(scalar: Scalar, value: Value) -> Self {
        Self { scalar, value }
    }

    pub fn with(self, value: Value) -> Self {
        Self { value, ..self }
    }
}

#[derive(Clone)]
pub enum Val {
    Num(Num),
    Record(Form, Rc<[Val]>),
    Array(Rc<[Val]>),
    Ref(Rc<Place>),
    /// The payload of a `None`, whose shape nothing has shown yet.
    Unset,
}

/// Something that can be read, and perhaps written.
#[derive(Clone)]
pub enum Place {
    /// A temporary or an immutable local, which needs no storage.
    Fixed(Val),
    Stored(Stored),
}

/// What the fields of a [`Val::Record`] mean.
#[derive(Clone)]
pub enum Form {
    Tuple,
    Struct(Rc<Fields>),
    /// The tag, and then the fields of every variant.
    Enum(&'static Definition),
    /// The discriminant of a constant whose type, named here, is not marked. That is all of a field-less enum.
    Opaque(&'static str),
    /// A reference to the elements, and the shape.
    View,
    /// How many items have been taken, and then the adaptor's own fields. Ranges are among them.
    Iter(Adaptor),
    /// Its captures.
    Closure(Rc<ClosureCode>),
    Function(Rc<FunctionValue>),
    Text(&'static str),
    /// In storage only: a shared reference, kept as the value that it refers to.
    Borrowed,
}

pub struct Fields {
    pub type_name: &'static str,
    /// The name in its literal where that is not the type's own: an alias, or an enum's variant.
    pub written: Option<&'static str>,
    /// In the order of the record's values, which is alphabetical.
    pub names: Vec<String>,
}

impl Fields {
    pub fn may_be_called(&self, name: Option<&str>) -> bool {
        self.written.zip(name).is_none_or(|(own, other)| own == other)
    }
}

/// `Point` for `app::Point<f32>`.
pub fn short_name(type_name: &str) -> &str {
    let path = type_name.split('<').next().unwrap_or(type_name).trim_end_matches(':');
    path.rsplit("::").next().unwrap_or(path)
}

impl Form {
    /// Whether one variable can hold a record of either form.
    pub fn agrees_with(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Struct(a), Self::Struct(b)) => a.names == b.names && a.may_be_called(b.written),
            (Self::Iter(a), Self::Iter(b)) => a == b,
            (Self::Closure(a), Self::Closure(b)) => a.is(b),
            (Self::Function(a), Self::Function(b)) => a.is(b),
            (Self::Text(a), Self::Text(b)) | (Self::Opaque(a), Self::Opaque(b)) => a == b,
            _ => std::mem::discriminant(self) == std::mem::discriminant(other),
        }
    }

    pub fn field(&self, name: &str) -> Option<usize> {
        match self {
            Self::Tuple => name.parse().ok(),
            Self::Struct(fields) => fields.names.iter().position(|own| own == name),
            Self::View => ["elements", "shape"].iter().position(|own| *own == name),
            Self::Iter(Adaptor::Range { .. }) => ["", "start", "end"].iter().position(|own| *own == name),
            _ => None,
        }
    }
}

impl From<Num> for Val {
    fn from(num: Num) -> Self {
        Self::Num(num)
    }
}

impl Val {
    /// The same, with each of its numbers changed in turn.
    pub fn map_numbers(&self, change: &mut dyn FnMut(Num) -> Value) -> Self {
        let mut parts = || self.parts().iter().map(|part| part.map_numbers(change)).collect();
        match self {
            Self::Record(form, _) => Self::Record(form.clone(), parts()),
            Self::Array(_) => Self::Array(parts()),
            Self::Num(num) => num.with(change(*num)).into(),
            _ => self.clone(),
        }
    }

    pub fn record(form: Form, fields: impl IntoIterator<Item = Val>) -> Self {
        Self::Record(form, fields.into_iter().collect())
    }

    pub fn unit() -> Self {
        Self::record(Form::Tuple, [])
    }

    pub fn bool(value: Value) -> Self {
        Num::new(Scalar::Bool, value).into()
    }

    pub fn usize(value: Value) -> Self {
        Num::new(Scalar::Usize, value).into()
    }

    pub fn option(is_some: Value, payload: Val) -> Self {
        Self::record(Form::Enum(&OPTION), [Self::bool(is_some), payload])
    }

    pub fn reference(place: Place) -> Self {
        Self::Ref(Rc::new(place))
    }

    pub fn structure(
        type_name: &'static str,
        written: Option<&'static str>,
        mut fields: Vec<(String, Val)>,
    ) -> Self {
        sort_by(&mut fields, |a, b| a.0.cmp(&b.0));
        let (names, values): (_, Vec<_>) = fields.into_iter().unzip();
        Self::record(Form::Struct(Rc::new(Fields { type_name, written, names })), values)
    }

    pub fn parts(&self) -> &[Val] {
        match self {
            Self::Record(_, parts) | Self::Array(parts) => parts,
            _ => &[],
        }
    }

    /// Whether it or any part of it passes `test`.
    pub fn has(&self, test: &impl Fn(&Val) -> bool) -> bool {
        test(self) || self.parts().iter().any(|part| part.has(test))
    }

    pub fn describe(&self) -> String {
        match self {
            Self::Num(num) => format!("`{}`", num.scalar),
            Self::Record(Form::Struct(fields), _) => format!("`{}`", short_name(fields.type_name)),
            Self::Record(Form::Opaque(name), _) => format!("`{}`", short_name(name)),
            Self::Record(Form::Enum(definition), _) => format!("`{}`", definition.name),
            Self::Record(Form::Tuple, _) => "a tuple".into(),
            Self::Record(Form::View, _) => "a view".into(),
            Self::Record(Form::Iter(_), _) => "an iterator".into(),
            Self::Record(Form::Closure(_) | Form::Function(_), _) => "a function".into(),
            Self::Record(Form::Text(_), _) => "a string".into(),
            Self::Array(_) => "an array".into(),
            Self::Ref(_) | Self::Record(Form::Borrowed, _) => "a reference".into(),
            Self::Unset => "this value".into(),
        }
    }
}
