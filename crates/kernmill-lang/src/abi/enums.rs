//! What the compiler knows of an enum: its variants, and how its values cross to and from the host.
//!
//! A value is written as its *tag*, which is its variant's discriminant, and then the fields of every variant in order.
//! Those of the other variants are zeros. Only in memory do the variants overlap, as they do on the host.

use std::any::TypeId;
use std::cmp::Ordering;

use super::impls::{Derives, Impls};
use super::types::{Enum, Field, Scalar, Type};
use crate::data::{Data, Reader, Words};

/// What is the same for every instance of a generic enum.
pub struct Definition {
    pub name: &'static str,
    pub tag: Scalar,
    pub variants: &'static [Variant],
    pub impls: fn() -> Impls,
}

#[derive(PartialEq)]
pub struct Variant {
    pub name: &'static str,
    pub discriminant: i64,
    /// A tuple variant's are `0`, `1` and so on.
    pub fields: &'static [&'static str],
}

impl Definition {
    pub const fn has_fields(&self) -> bool {
        let mut k = 0;
        while k < self.variants.len() && self.variants[k].fields.is_empty() {
            k += 1;
        }
        k < self.variants.len()
    }

    /// The variant whose tag has these little-endian bytes.
    pub fn variant_with_tag(&self, tag: &[u8]) -> Option<usize> {
        self.variants.iter().position(|variant| variant.discriminant.to_le_bytes().starts_with(tag))
    }

    /// For `Option` and `Result`, the variant that `?` lets through.
    pub fn success(&'static self) -> Option<usize> {
        [(&OPTION, SOME), (&RESULT, OK)]
            .into_iter()
            .find(|(known, _)| std::ptr::eq(*known, self))
            .map(|(_, k)| k)
    }
}

/// An enum with `#[device]` or `#[derive(Element)]`, or one of std's.
#[diagnostic::on_unimplemented(
    message = "a kernel cannot see the variants of `{Self}`",
    label = "an enum with fields needs `#[device]` on its definition"
)]
pub trait MarkedEnum {
    const DEFINITION: &'static Definition;

    /// Its variant's place in the definition.
    fn variant(&self) -> usize;
}

pub const NONE: usize = 0;
pub const SOME: usize = 1;
pub const OK: usize = 0;

const fn of_std(name: &'static str, tag: Scalar, variants: &'static [Variant]) -> Definition {
    // None of these can be compared with another type, so one id serves them all.
    Definition { name, tag, variants, impls: || Impls::deriving(TypeId::of::<Ordering>(), Derives::all(&[])) }
}

pub static OPTION: Definition = of_std(
    "Option",
    Scalar::Bool,
    &[
        Variant { name: "None", discriminant: 0, fields: &[] },
        Variant { name: "Some", discriminant: 1, fields: &["0"] },
    ],
);

pub static RESULT: Definition = of_std(
    "Result",
    Scalar::Bool,
    &[
        Variant { name: "Ok", discriminant: 0, fields: &["0"] },
        Variant { name: "Err", discriminant: 1, fields: &["0"] },
    ],
);

pub static ORDERING: Definition = of_std(
    "Ordering",
    Scalar::I32,
    &[
        Variant { name: "Less", discriminant: -1, fields: &[] },
        Variant { name: "Equal", discriminant: 0, fields: &[] },
        Variant { name: "Greater", discriminant: 1, fields: &[] },
    ],
);

#[diagnostic::do_not_recommend]
impl<T> MarkedEnum for Option<T> {
    const DEFINITION: &'static Definition = &OPTION;

    fn variant(&self) -> usize {
        self.is_some().into()
    }
}

#[diagnostic::do_not_recommend]
impl<T, E> MarkedEnum for Result<T, E> {
    const DEFINITION: &'static Definition = &RESULT;

    fn variant(&self) -> usize {
        self.is_err().into()
    }
}

#[diagnostic::do_not_recommend]
impl MarkedEnum for Ordering {
    const DEFINITION: &'static Definition = &ORDERING;

    fn variant(&self) -> usize {
        (*self as isize + 1) as usize
    }
}

#[diagnostic::do_not_recommend]
impl<T: Data> Data for Option<T> {
    const TYPE: Type = Type::Enum(&Enum {
        definition: &OPTION,
        payloads: &[&[], &[Field { name: "0", offset: 0, ty: T::TYPE }]],
        size: 0,
    });

    fn encode(&self, words: &mut Words) {
        encode_variant(&Self::TYPE, self.variant(), words, &|words| {
            self.iter().for_each(|own| own.encode(words))
        });
    }

    fn decode(words: &mut Reader<'_>) -> Self {
        let (variant, mut payload) = decode_variant(&Self::TYPE, words);
        (variant == SOME).then(|| T::decode(&mut payload))
    }
}

#[diagnostic::do_not_recommend]
impl<T: Data, E: Data> Data for Result<T, E> {
    const TYPE: Type = Type::Enum(&Enum {
        definition: &RESULT,
        payloads: &[
            &[Field { name: "0", offset: 0, ty: T::TYPE }],
            &[Field { name: "0", offset: 0, ty: E::TYPE }],
        ],
        size: 0,
    });

    fn encode(&self, words: &mut Words) {
        encode_variant(&Self::TYPE, self.variant(), words, &|words| match self {
            Ok(value) => value.encode(words),
            Err(error) => error.encode(words),
        });
    }

    fn decode(words: &mut Reader<'_>) -> Self {
        match decode_variant(&Self::TYPE, words) {
            (OK, mut payload) => Ok(T::decode(&mut payload)),
            (_, mut payload) => Err(E::decode(&mut payload)),
        }
    }
}

fn words_in(payloads: &[&[Field]]) -> usize {
    payloads.iter().copied().flatten().map(|field| field.ty.words()).sum()
}

/// Writes a value of the enum `ty`, whose own fields `payload` writes.
pub fn encode_variant(ty: &Type, variant: usize, words: &mut Words, payload: &dyn Fn(&mut Words)) {
    let Type::Enum(Enum { definition, payloads, .. }) = ty else { unreachable!("`{ty}` is no enum") };
    let tag = definition.variants[variant].discriminant;
    words.push(tag as u32);
    if definition.tag.size() == 8 {
        words.push((tag >> 32) as u32);
    }
    words.resize(words.len() + words_in(&payloads[..variant]), 0);
    payload(words);
    words.resize(words.len() + words_in(&payloads[variant + 1..]), 0);
}

/// Takes a value of the enum `ty`, and gives its variant and that one's fields. A tag that is no variant's, which only a
/// race or a fault can make, is taken for the first.
pub fn decode_variant<'a>(ty: &Type, words: &mut Reader<'a>) -> (usize, Reader<'a>) {
    let Type::Enum(Enum { definition, payloads, .. }) = ty else { unreachable!("`{ty}` is no enum") };
    let size = definition.tag.size();
    let tag = if size == 8 { words.double_word() } else { words.word().into() };
    let variant = definition.variant_with_tag(&tag.to_le_bytes()[..size]).unwrap_or(0);
    let after = |count: usize| words.0.get(count..).unwrap_or_default();
    let payload = Reader(after(words_in(&payloads[..variant])));
    words.0 = after(words_in(payloads));
    (variant, payload)
}

/// The offset of the last of some fields that follow each other as in a `repr(C)` struct. Each is a size and an alignment.
pub const fn offset_of_last(start: usize, fields: &[[usize; 2]]) -> usize {
    match *fields {
        [] => start,
        [[_, alignment]] => start.next_multiple_of(alignment),
        [[size, alignment], ref rest @ ..] => offset_of_last(start.next_multiple_of(alignment) + size, rest),
    }
}

/// Where the fields start in a `repr(C)` enum, which has them in a union after its tag.
pub const fn start_of_union(tag_size: usize, alignments: &[usize]) -> usize {
    match *alignments {
        [] => tag_size,
        [alignment, ref rest @ ..] => start_of_union(tag_size.next_multiple_of(alignment), rest),
    }
}
