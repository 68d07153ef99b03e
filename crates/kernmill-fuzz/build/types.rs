//! The types of generated values.

use std::fmt;

use kernmill_testkit::Random;

#[derive(Clone, Copy, PartialEq)]
pub struct Int {
    pub signed: bool,
    pub bits: u32,
    /// It is `usize` or `isize`.
    pub is_size: bool,
}

pub const U8: Int = Int { signed: false, bits: 8, is_size: false };
pub const I16: Int = Int { signed: true, bits: 16, is_size: false };
pub const I32: Int = Int { signed: true, bits: 32, is_size: false };
pub const U32: Int = Int { signed: false, bits: 32, is_size: false };

impl Int {
    pub fn random(random: &mut Random) -> Self {
        let is_size = random.percent(25);
        let bits = if is_size { usize::BITS } else { random.pick(&[8, 16, 32, 32, 64]) };
        Self { signed: random.percent(50), bits, is_size }
    }

    /// The number that these bits are.
    pub fn value(self, bits: u64) -> i128 {
        let spare = 128 - self.bits;
        if self.signed { i128::from(bits) << spare >> spare } else { bits.into() }
    }

    pub fn literal(self, value: i128) -> String {
        if value < 0 { format!("({value}{self})") } else { format!("{value}{self}") }
    }
}

#[derive(Clone, PartialEq)]
pub enum Type {
    Bool,
    Int(Int),
    Array(Box<Type>, usize),
    Tuple(Box<[Type; 2]>),
    Option(Box<Type>),
    /// Its error is a `u8`.
    Result(Box<Type>),
    /// The enum of the prelude.
    Choice,
    /// `Pair` and `Nest` are the structs of the prelude.
    Pair,
    Nest,
}

impl Type {
    pub fn fields(&self) -> Vec<(&'static str, Type)> {
        match self {
            Self::Tuple(parts) => vec![("0", parts[0].clone()), ("1", parts[1].clone())],
            Self::Pair => vec![("small", U8.into()), ("large", I32.into())],
            Self::Nest => {
                vec![
                    ("pair", Self::Pair),
                    ("cells", Self::Array(Box::new(I16.into()), 3)),
                    ("flag", Self::Bool),
                ]
            }
            _ => vec![],
        }
    }

    /// Whether this type or that of some field or element, at any depth, passes `test`.
    pub fn holds(&self, test: &dyn Fn(&Type) -> bool) -> bool {
        test(self)
            || matches!(self, Self::Array(element, _) if element.holds(test))
            || self.fields().iter().any(|(_, field)| field.holds(test))
    }

    pub fn optional(&self) -> Self {
        Self::Option(Box::new(self.clone()))
    }
}

/// A variant of `Choice`, with its fields.
pub fn variant(random: &mut Random) -> (&'static str, Vec<(&'static str, Type)>) {
    match random.below(5) {
        0 => ("Nothing", vec![]),
        1 => ("Left", vec![("0", I16.into()), ("1", Type::Bool)]),
        2 => ("Right", vec![("0", I16.into()), ("1", Type::Bool)]),
        3 => ("Named", vec![("pair", Type::Pair), ("count", Type::Int(U32).optional())]),
        _ => ("Many", vec![("0", Type::Array(Box::new(U8.into()), 2))]),
    }
}

/// A variant as an expression or a pattern. The prelude also imports the variants, so a tuple variant may go without its enum.
pub fn written(name: &str, fields: &[(&str, String)], is_bare: bool) -> String {
    match fields.first() {
        None => format!("Choice::{name}"),
        Some(("0", _)) => {
            let parts = Vec::from_iter(fields.iter().map(|(_, part)| &part[..]));
            format!("{}{name}({})", if is_bare { "" } else { "Choice::" }, parts.join(", "))
        }
        Some(_) => {
            let parts = Vec::from_iter(fields.iter().map(|(field, part)| format!("{field}: {part}")));
            format!("Choice::{name} {{ {} }}", parts.join(", "))
        }
    }
}

impl From<Int> for Type {
    fn from(int: Int) -> Self {
        Self::Int(int)
    }
}

impl fmt::Display for Int {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let sign = if self.signed { 'i' } else { 'u' };
        if self.is_size { write!(f, "{sign}size") } else { write!(f, "{sign}{}", self.bits) }
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Bool => write!(f, "bool"),
            Self::Int(int) => write!(f, "{int}"),
            Self::Array(element, len) => write!(f, "[{element}; {len}]"),
            Self::Tuple(parts) => write!(f, "({}, {})", parts[0], parts[1]),
            Self::Option(inner) => write!(f, "Option<{inner}>"),
            Self::Result(inner) => write!(f, "Result<{inner}, u8>"),
            Self::Choice => write!(f, "Choice"),
            Self::Pair => write!(f, "Pair"),
            Self::Nest => write!(f, "Nest"),
        }
    }
}
