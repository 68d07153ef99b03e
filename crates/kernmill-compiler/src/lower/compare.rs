//! `==`, `<` and their kin, on scalars and on what is built from them.

use kernmill_lang::abi::enums::SOME;
use kernmill_lang::abi::types::Scalar;
use kernmill_tree::Comparison;

use super::Flow;
use super::scalar::Num;
use super::storage::PlaceBuilder;
use super::value::{EnumValue, RecordKind, Rvalue};
use crate::ir::{BinOp, Ty, Value};
use crate::resolve::unsupported;

/// How two values are found equal.
#[derive(Clone, Copy, PartialEq)]
pub enum Equality {
    /// As `==` does, which for a user's type needs its marked impl.
    Operator,
    /// As a constant in a pattern does: field by field, whatever its type's `==` is.
    Structural,
}

/// A comparison for which there is no marked impl.
pub fn built_in(places: &mut PlaceBuilder, comparison: Comparison, a: &Rvalue, b: &Rvalue) -> Flow<Value> {
    use Comparison::*;
    match comparison {
        Eq => equal(places, a, b, Equality::Operator),
        Ne => equal(places, a, b, Equality::Operator).map(|is_equal| places.b().not(is_equal)),
        Lt | Le => less(places, a, b, comparison == Le),
        Gt | Ge => less(places, b, a, comparison == Ge),
    }
}

/// A comparison for which the user's `eq` or `partial_cmp` has given `answer`.
pub fn by_answer(places: &mut PlaceBuilder, comparison: Comparison, answer: &Rvalue) -> Flow<Value> {
    let Rvalue::Enum(option) = answer else {
        let is_equal = places.num(answer)?.value;
        return Ok(if comparison == Comparison::Ne { places.b().not(is_equal) } else { is_equal });
    };
    let is_ordered = option.is(places.b(), SOME);
    let Some([ordering]) = option.fields(SOME) else { return Ok(is_ordered) };
    let sign = places.castable(ordering)?;
    let zero = places.scalars.constant(Scalar::I32, 0);
    let holds = built_in(places, comparison, &sign.into(), &zero.into())?;
    Ok(places.b().and(is_ordered, holds))
}

/// A number in a type that the IR can compare.
fn comparable(places: &mut PlaceBuilder, a: Num) -> Value {
    if a.scalar == Scalar::Bool {
        places.b().convert(Ty::U32, a.value)
    } else {
        places.scalars.widen_half(a).value
    }
}

pub fn equal(places: &mut PlaceBuilder, a: &Rvalue, b: &Rvalue, equality: Equality) -> Flow<Value> {
    use RecordKind::{Opaque, Struct, Tuple};
    use Rvalue::{Array, Enum, Record};
    let a = places.owned(a)?;
    let b = places.owned(b)?;
    let is_structural = equality == Equality::Structural;
    match (&a, &b) {
        (&Rvalue::Num(x), &Rvalue::Num(y)) => {
            let [x, y] = [x, y].map(|num| comparable(places, num));
            Ok(places.b().binary(BinOp::Eq, x, y))
        }
        (Enum(x), Enum(y))
            if x.definition.name == y.definition.name
                && (is_structural || (x.definition.has_plain_equality)()) =>
        {
            let tags = equal(places, &x.tag.into(), &y.tag.into(), equality)?;
            by_variant(places, x, y, tags, &|places, x, y| all_equal(places, x, y, equality))
        }
        (Record(Opaque(ty), x), Record(Opaque(other), y)) if ty == other => all_equal(places, x, y, equality),
        (Record(Struct(_), _), Record(Opaque(ty), _)) | (Record(Opaque(ty), _), Record(Struct(_), _)) => {
            places.refuse(unsupported::opaque(*ty))
        }
        (Record(Struct(_), x), Record(Struct(_), y)) if is_structural => all_equal(places, x, y, equality),
        (Enum(_) | Record(Struct(_) | Opaque(_), _), _) => places.refuse(format!(
            "`==` on {} cannot be used here: put `#[device]` above its `#[derive(PartialEq)]` or its \
             `impl PartialEq`, and compare two of them directly",
            a.describe()
        )),
        (Array(x), Array(y)) | (Record(Tuple, x), Record(Tuple, y)) => all_equal(places, x, y, equality),
        (Array(_) | Record(Tuple, _), _) => places.unsupported("`==` with", &b),
        _ => places.unsupported("`==` on", &a),
    }
}

fn all_equal(places: &mut PlaceBuilder, a: &[Rvalue], b: &[Rvalue], equality: Equality) -> Flow<Value> {
    let mut all = places.b().bool(a.len() == b.len());
    for (x, y) in a.iter().zip(b) {
        let is_equal = equal(places, x, y, equality)?;
        all = places.b().and(all, is_equal);
    }
    Ok(all)
}

pub fn less(places: &mut PlaceBuilder, a: &Rvalue, b: &Rvalue, or_equal: bool) -> Flow<Value> {
    use RecordKind::Tuple;
    use Rvalue::{Array, Enum, Record};
    let a = places.owned(a)?;
    let b = places.owned(b)?;
    match (&a, &b) {
        (&Rvalue::Num(x), &Rvalue::Num(y)) => {
            let [x, y] = [x, y].map(|num| comparable(places, num));
            Ok(if or_equal { places.b().le(x, y) } else { places.b().lt(x, y) })
        }
        (Enum(x), Enum(y)) if x.definition.has_plain_order && std::ptr::eq(x.definition, y.definition) => {
            let tags = less(places, &x.tag.into(), &y.tag.into(), or_equal)?;
            // Only std's enums have a plain order, and none of their variants has two fields.
            by_variant(places, x, y, tags, &|places, x, y| less(places, &x[0], &y[0], or_equal))
        }
        (Array(x), Array(y)) | (Record(Tuple, x), Record(Tuple, y)) => {
            // The first difference decides, so this works back from what holds if there is none.
            let mut rest = places.b().bool(x.len() < y.len() || (x.len() == y.len() && or_equal));
            for (x, y) in x.iter().zip(y.iter()).rev() {
                let is_equal = equal(places, x, y, Equality::Operator)?;
                let is_less = less(places, x, y, false)?;
                rest = places.b().select(is_equal, rest, is_less);
            }
            Ok(rest)
        }
        (Array(_) | Record(Tuple, _), _) => places.unsupported("ordering against", &b),
        _ => places.refuse(format!(
            "ordering {} cannot be used here: put `#[device]` on its `impl PartialOrd`, and compare two of \
             them directly, as `*a < *b` does",
            a.describe()
        )),
    }
}

type FieldComparison<'a> = &'a dyn Fn(&mut PlaceBuilder, &[Rvalue], &[Rvalue]) -> Flow<Value>;

/// What `of_fields` says where `a` and `b` are one variant that has fields, and elsewhere `of_tags`.
fn by_variant(
    places: &mut PlaceBuilder,
    a: &EnumValue,
    b: &EnumValue,
    of_tags: Value,
    of_fields: FieldComparison,
) -> Flow<Value> {
    let mut result = of_tags;
    for variant in 0..a.payloads.len() {
        let (Some(x @ [_, ..]), Some(y)) = (a.fields(variant), b.fields(variant)) else { continue };
        let [first, second] = [a, b].map(|side| side.is(places.b(), variant));
        let both = places.b().and(first, second);
        if places.kernel().constant(both) != Some(0) {
            let answer = of_fields(places, x, y)?;
            result = places.b().select(both, answer, result);
        }
    }
    Ok(result)
}
