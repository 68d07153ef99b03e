//! The methods of `Clone`, `PartialOrd` and `Ord`, on a value of any type.

use std::rc::Rc;

use kernmill_lang::abi::impls::Impls;
use kernmill_lang::abi::intrinsic::{Number, Trait};
use kernmill_lang::abi::types::{Scalar, Type};

use crate::hir::StructName;
use crate::lower::clone::clone;
use crate::lower::compare::{Relation, compare};
use crate::lower::value::{Place, RecordKind, Rvalue, StructType};
use crate::lower::{Flow, Lower};

/// `result` is the type that it gives, for the one that is told.
pub fn call(lower: &mut Lower, function: Trait, result: &Type, arguments: &[Rvalue]) -> Flow<Rvalue> {
    let order = |lower: &mut Lower, relation| compare(lower, relation, &arguments[0], &arguments[1]);
    match function {
        Trait::Clone => {
            let reference = Place::Fixed(arguments[0].clone());
            let place = lower.places.follow(&reference)?.unwrap_or(reference);
            clone(lower, place)
        }
        Trait::PartialCmp => Ok(order(lower, Relation::PartialCmp)?.partial_ordering(lower.b())),
        Trait::Cmp => Ok(order(lower, Relation::Cmp)?.ordering(lower.b())),
        Trait::IsGreater => Ok(Rvalue::bool(order(lower, Relation::Cmp)?.is_greater)),
        Trait::Min => extreme(lower, Number::Min, &arguments[0], &arguments[1]),
        Trait::Max => extreme(lower, Number::Max, &arguments[0], &arguments[1]),
        Trait::Relabel => Ok(relabelled(&arguments[0], result)),
    }
}

/// Of two that are level, std's `min` gives the first and its `max` the second.
fn extreme(lower: &mut Lower, which: Number, first: &Rvalue, second: &Rvalue) -> Flow<Rvalue> {
    if let (&Rvalue::Num(a), &Rvalue::Num(b)) = (first, second)
        && a.scalar != Scalar::Bool
    {
        return Ok(lower.scalars().method(which, &[a, b]));
    }
    let is_descending = compare(lower, Relation::PartialCmp, second, first)?.is_less;
    let [then, otherwise] = if which == Number::Min { [second, first] } else { [first, second] };
    lower.choose(is_descending, &mut |_| Ok(then.clone()), &mut |_| Ok(otherwise.clone()))
}

/// Only a struct knows its type, so anything else stays as it is.
fn relabelled(value: &Rvalue, label: &Type) -> Rvalue {
    let (Rvalue::Record(RecordKind::Struct(ty), fields), Type::Struct(label)) = (value, label) else {
        return value.clone();
    };
    let impls = Impls { type_id: (label.impls)().type_id, ..ty.name.impls };
    let relabelled = StructType { name: StructName { impls, ..ty.name }, fields: ty.fields.clone() };
    Rvalue::Record(RecordKind::Struct(Rc::new(relabelled)), fields.clone())
}
