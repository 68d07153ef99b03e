//! `Clone::clone`, which is a copy unless some part of the value has an impl of its own.

use super::value::{Adaptor, EnumValue, Iter, Place, RecordKind, Rvalue};
use super::{Flow, Lower, Stop};

pub fn clone(lower: &mut Lower, place: Place) -> Flow<Rvalue> {
    if let Some(marked) = place.impls().and_then(|impls| impls.clone) {
        let reference = lower.places.borrow(place, false)?;
        return lower.call(marked, vec![reference], &[]);
    }
    let value = lower.places.read(&place)?;
    if !value.has(&is_more_than_a_copy) {
        return Ok(value);
    }
    let clone_all = |lower: &mut Lower, parts: &[Rvalue]| {
        parts.iter().map(|part| clone(lower, Place::Fixed(part.clone()))).collect::<Flow<Vec<_>>>()
    };
    match &value {
        Rvalue::Record(RecordKind::Iterator(_) | RecordKind::Closure(_), _)
            if is_more_than_a_copy(&value) =>
        {
            lower.places.unsupported("cloning", &value)
        }
        _ if is_more_than_a_copy(&value) => lower.refuse(format!(
            "a kernel cannot clone this {}: put `#[device]` above its `#[derive(Clone)]` or its `impl Clone`",
            value.describe()
        )),
        Rvalue::Enum(own) => lower.exitable(&mut |lower, exit| {
            for variant in 0..own.payloads.len() {
                let Some(fields) = own.fields(variant) else { continue };
                let is_it = own.is(lower.b(), variant);
                lower.when(is_it, &mut |lower| {
                    let fields = clone_all(lower, fields)?;
                    let cloned = EnumValue::new(lower.b(), own.definition, variant, fields);
                    lower.leave(exit, &cloned.into())
                })?;
            }
            Err(Stop::Diverged)
        }),
        Rvalue::Record(kind, fields) => Ok(Rvalue::record(kind.clone(), clone_all(lower, fields)?)),
        _ => Ok(Rvalue::Array(clone_all(lower, value.parts())?.into())),
    }
}

/// For the value itself, and not for its parts.
fn is_more_than_a_copy(value: &Rvalue) -> bool {
    match value {
        Rvalue::Record(RecordKind::Opaque(_), _) => true,
        // These hold their state by reference, and a copy would share it.
        Rvalue::Record(RecordKind::Iterator(_), _) => Iter::of(value)
            .is_some_and(|own| own.adaptor.has_closure() || matches!(own.adaptor, Adaptor::Marked { .. })),
        _ => value.impls().is_some_and(|impls| !impls.derives.clone),
    }
}
