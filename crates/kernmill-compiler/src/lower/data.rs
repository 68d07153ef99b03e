//! Values that come from the host as words, and the way back, for messages. The order is that of `Data::encode`.

use kernmill_lang::abi::types::{Field, Scalar, Type};
use kernmill_lang::data::Reader;

use super::Flow;
use super::scalar::{Num, ScalarBuilder};
use super::storage::PlaceBuilder;
use super::value::{EnumValue, RecordKind, Rvalue};
use crate::hir::StructName;
use crate::ir::Value;
use crate::resolve::unsupported;

/// Words that are missing are zeros.
pub fn decode(scalars: &mut ScalarBuilder, ty: &Type, words: &[u32]) -> Rvalue {
    let mut reader = Reader(words);
    assemble(ty, &mut |scalar| {
        let bits = if scalar.size() == 8 { reader.double_word() } else { reader.word().into() };
        scalars.constant(scalar, bits).value
    })
}

/// A `ty` made of the scalars that `next` gives.
pub fn assemble(ty: &Type, next: &mut dyn FnMut(Scalar) -> Value) -> Rvalue {
    match ty {
        Type::Scalar(scalar) | Type::Atomic(scalar) => Num::new(*scalar, next(*scalar)).into(),
        Type::Array(item, len) => Rvalue::Array((0..*len).map(|_| assemble(item, next)).collect()),
        Type::Tuple(parts) => {
            Rvalue::record(RecordKind::Tuple, parts.iter().map(|part| assemble(part, next)))
        }
        Type::Struct(layout) => {
            let fields =
                layout.fields.iter().map(|field| (field.name.to_string(), assemble(&field.ty, next)));
            Rvalue::structure(StructName::of(layout), fields.collect())
        }
        Type::Enum(about) => {
            let tag = Num::new(about.definition.tag, next(about.definition.tag));
            let payload = |fields: &&[Field]| {
                Some(Rvalue::record(RecordKind::Tuple, fields.iter().map(|field| assemble(&field.ty, next))))
            };
            EnumValue {
                definition: about.definition,
                tag,
                payloads: about.payloads.iter().map(payload).collect(),
            }
            .into()
        }
    }
}

/// Appends the words from which `Data::decode` makes `value` again.
pub fn encode(places: &mut PlaceBuilder, ty: &Type, value: &Rvalue, words: &mut Vec<Value>) -> Flow<()> {
    match (ty, places.owned(value)?) {
        (_, Rvalue::Num(num)) if num.scalar.is_index() => words.extend(places.b().index_words(num.value)),
        (_, Rvalue::Num(num)) => words.extend(places.b().words(num.value)),
        (_, Rvalue::Record(RecordKind::Opaque(ty), _)) => return places.refuse(unsupported::opaque(ty)),
        (Type::Array(item, _), Rvalue::Array(items)) => {
            items.iter().try_for_each(|value| encode(places, item, value, words))?;
        }
        (Type::Tuple(types), Rvalue::Record(_, fields)) => {
            types.iter().zip(&*fields).try_for_each(|(ty, value)| encode(places, ty, value, words))?;
        }
        (Type::Struct(layout), Rvalue::Record(kind, fields)) => {
            for field in layout.fields {
                encode_field(places, field, kind.field(field.name).map(|k| &fields[k]), words)?;
            }
        }
        (Type::Enum(about), Rvalue::Enum(own)) => {
            encode(places, &Type::Scalar(about.definition.tag), &own.tag.into(), words)?;
            for (variant, fields) in about.payloads.iter().enumerate() {
                for (k, field) in fields.iter().enumerate() {
                    encode_field(places, field, own.fields(variant).map(|values| &values[k]), words)?;
                }
            }
        }
        (_, other) => return places.unsupported("formatting", &other),
    }
    Ok(())
}

/// The field of a variant that the value is not is written as zeros.
fn encode_field(
    places: &mut PlaceBuilder,
    field: &Field,
    value: Option<&Rvalue>,
    words: &mut Vec<Value>,
) -> Flow<()> {
    let Some(value) = value else {
        words.extend(vec![places.b().u32(0); field.ty.words()]);
        return Ok(());
    };
    encode(places, &field.ty, value, words)
}
