//! Iterators, which become counted loops.
//!
//! Most chains are *indexed*: their length is known before the loop, and any item can be made from its number. A filter
//! ends that, and the adaptors above it count for themselves inside the loop.
//!
//! ```text
//! for (x, y) in a.iter().zip(b).skip(1) { .. }      for k in 0..min(len(a), len(b)) - 1 {
//!                                                       x = a[k + 1];  y = b[k + 1];  ..
//!                                                   }
//! ```

mod drive;
mod indexed;

pub use drive::IteratorLoop;
use kernmill_lang::abi::intrinsic::Iteration;

use super::storage::PlaceBuilder;
use super::value::{Adaptor, Iter, Place, RecordKind, Rvalue};
use super::{Flow, Lower};

/// A method of `Iterator`, or `into_iter`.
pub fn method(
    lower: &mut Lower,
    method: Iteration,
    receiver: Place,
    argument: Option<&Rvalue>,
) -> Flow<Rvalue> {
    let places = &mut lower.places;
    let adaptors: &[Adaptor] = match method {
        Iteration::Next | Iteration::Nth => {
            let mut iterator = places.referent(receiver)?;
            if iterator.impls().is_some() {
                iterator = Place::Fixed(marked(places, iterator)?);
            }
            return match argument {
                Some(skipped) => drive::nth(lower, iterator, skipped),
                None => drive::next(lower, iterator),
            };
        }
        Iteration::IntoIter => &[],
        Iteration::Rev => &[Adaptor::Rev],
        Iteration::Enumerate => &[Adaptor::Enumerate],
        Iteration::Copied => &[Adaptor::Copied],
        Iteration::Cloned => &[Adaptor::Cloned],
        Iteration::StepBy => &[Adaptor::StepBy],
        Iteration::Take => &[Adaptor::Take],
        Iteration::Skip => &[Adaptor::Skip],
        Iteration::Zip => &[Adaptor::Zip],
        Iteration::Chain => &[Adaptor::Chain],
        Iteration::Map => &[Adaptor::Map],
        Iteration::Filter => &[Adaptor::Filter],
        Iteration::FilterMap => &[Adaptor::FilterMap],
        Iteration::MapWhile => &[Adaptor::MapWhile],
        Iteration::TakeWhile => &[Adaptor::TakeWhile],
        Iteration::SkipWhile => &[Adaptor::SkipWhile],
        Iteration::Flatten => &[Adaptor::Flatten],
        Iteration::FlatMap => &[Adaptor::Map, Adaptor::Flatten],
    };
    let source = places.read(&receiver).and_then(|source| into_iter(places, source))?;
    let mut argument = argument.cloned();
    adaptors.iter().try_fold(source, |source, &adaptor| adapt(places, adaptor, source, argument.take()))
}

pub fn into_iter(places: &mut PlaceBuilder, value: Rvalue) -> Flow<Rvalue> {
    let referent = places.referent(Place::Fixed(value.clone()))?;
    if let Some((RecordKind::Iterator(_), _)) = places.fields(&referent)? {
        return Ok(value);
    }
    if referent.enum_definition().is_some_and(|definition| definition.success().is_some()) {
        return Ok(Adaptor::Payload.over(&mut places.scalars, value, None));
    }
    if let Some(impls) = referent.impls() {
        if impls.is_collection && matches!(value, Rvalue::Ref(_)) {
            return places.refuse(
                "a kernel cannot tell whether this is the iterator or its `IntoIterator`: call a method",
            );
        }
        return marked(places, referent);
    }
    let Some(sequence) = places.try_sequence(referent.clone())? else {
        let value = places.read(&referent)?;
        return places.unsupported("iterating over", &value);
    };
    let slice = Rvalue::reference(sequence.place());
    let elements = Adaptor::Elements { is_mutable: true }.over(&mut places.scalars, slice, None);
    Ok(if let Rvalue::Ref(_) = value {
        elements
    } else {
        Adaptor::Copied.over(&mut places.scalars, elements, None)
    })
}

/// The iterator that advances the struct or enum in `place`.
fn marked(places: &mut PlaceBuilder, place: Place) -> Flow<Rvalue> {
    if place.impls().is_none_or(|impls| impls.next.is_none()) {
        let ty = places.read(&place)?.describe();
        return places.refuse(format!(
            "a kernel can iterate over this {ty} only if it has a `#[device] impl Iterator`"
        ));
    }
    let state = places.borrow(place, true)?;
    Ok(Adaptor::Marked { is_reversed: false }.over(&mut places.scalars, state, None))
}

fn adapt(
    places: &mut PlaceBuilder,
    adaptor: Adaptor,
    source: Rvalue,
    argument: Option<Rvalue>,
) -> Flow<Rvalue> {
    use Adaptor::*;
    if adaptor == Rev {
        return reversed(places, &source);
    }
    let prepare = |argument| match adaptor {
        Zip | Chain => into_iter(places, argument),
        _ if adaptor.has_closure() => places.borrow(Place::Fixed(argument), true),
        StepBy => positive(places, &argument, "the step of `step_by` is zero"),
        _ => Ok(argument),
    };
    let argument = argument.map(prepare).transpose()?;
    let flattens = |argument: Iter| argument.has(&|part| part.adaptor == Flatten);
    if adaptor == Zip && argument.as_ref().and_then(Iter::of).is_some_and(flattens) {
        return places.refuse(
            "the argument of `zip` cannot have a `flatten` or a `flat_map` in a kernel: swap the two",
        );
    }
    Ok(adaptor.over(&mut places.scalars, source, argument))
}

/// A size that is safe to divide by, after a fault with this title if it is zero.
pub fn positive(places: &mut PlaceBuilder, size: &Rvalue, title: &'static str) -> Flow<Rvalue> {
    let size = places.num(size)?.value;
    let ok = places.b().nonzero(size);
    places.scalars.check(ok, title);
    Ok(Rvalue::usize(places.b().select_or(ok, size, 1)))
}

/// What is not indexed is reversed by reversing its source.
fn reversed(places: &mut PlaceBuilder, iterator: &Rvalue) -> Flow<Rvalue> {
    use Adaptor::*;
    // From the back, Rust runs a `map`'s closure on the items that these leave out, too.
    let cuts_a_map = |part: Iter| matches!(part.adaptor, Skip | StepBy | Take | Zip) && part.has_map();
    match Iter::of(iterator) {
        Some(own) if own.has(&cuts_a_map) => places
            .refuse("`rev` cannot follow `skip`, `step_by`, `take` or `zip` of a `map` in a kernel: put the `map` last"),
        Some(own) if own.is_indexed() => Ok(Rev.over(&mut places.scalars, iterator.clone(), None)),
        Some(own @ Iter { adaptor: Map | Filter | FilterMap | Copied | Cloned, .. }) => {
            let source = reversed(places, own.source)?;
            Ok(own.with_source(&mut places.scalars, source))
        }
        Some(own @ Iter { adaptor: Marked { is_reversed }, .. }) => {
            Ok(Marked { is_reversed: !is_reversed }.over(&mut places.scalars, own.source.clone(), None))
        }
        Some(own @ Iter { adaptor: Chain, .. }) => {
            let first = reversed(places, own.argument())?;
            let second = reversed(places, own.source)?;
            Ok(Chain.over(&mut places.scalars, first, Some(second)))
        }
        _ => places.refuse("`rev` cannot be used on this iterator in a kernel: reverse its source instead"),
    }
}
