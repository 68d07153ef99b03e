//! The length of an indexed iterator, and its items by their numbers. Counts have the type `ty` of the loop's index.

use crate::ir::{BinOp, IrBuilder, Ty, Value};
use crate::lower::clone::clone;
use crate::lower::storage::PlaceBuilder;
use crate::lower::value::{Adaptor, Iter, Place, Rvalue};
use crate::lower::{Flow, Lower};

fn indexed(iterator: &Rvalue) -> Iter<'_> {
    Iter::of(iterator).expect("an indexed iterator is made of iterators")
}

/// A number as a count.
pub fn count(places: &mut PlaceBuilder, ty: Ty, number: &Rvalue) -> Flow<Value> {
    let number = places.num(number)?.value;
    Ok(places.b().convert(ty, number))
}

fn saturating_sub(b: &mut IrBuilder, x: Value, y: Value) -> Value {
    let most = if b.kernel.constant(y) == Some(0) { x } else { b.binary(BinOp::Max, x, y) };
    b.binary(BinOp::Sub, most, y)
}

fn div_ceil(b: &mut IrBuilder, x: Value, y: Value) -> Value {
    let quotient = b.binary(BinOp::Div, x, y);
    let remainder = b.binary(BinOp::Rem, x, y);
    let extra = b.with(BinOp::Min, remainder, 1);
    b.add(quotient, extra)
}

/// How many items `iterator` has left.
pub fn remaining(places: &mut PlaceBuilder, ty: Ty, iterator: &Rvalue) -> Flow<Value> {
    use Adaptor::*;
    let own = indexed(iterator);
    let of_source = match own.adaptor {
        Range { is_inclusive } => range_len(places, ty, own, is_inclusive)?,
        Payload => {
            let is_there = payload(places, own)?.map_or(places.b().bool(false), |(is_there, _)| is_there);
            places.b().convert(ty, is_there)
        }
        Elements { .. } | Chunks { .. } | Windows => {
            let len = places.sequence(Place::Fixed(own.source.clone()))?.len;
            places.b().convert(ty, len)
        }
        _ => remaining(places, ty, own.source)?,
    };
    let of_argument = match own.adaptor {
        Zip => remaining(places, ty, own.argument())?,
        Chunks { .. } | Windows | StepBy | Take | Skip => count(places, ty, own.argument())?,
        _ => of_source,
    };
    let b = places.b();
    let all = match own.adaptor {
        Chunks { is_exact: true } => b.binary(BinOp::Div, of_source, of_argument),
        Chunks { is_exact: false } | StepBy => div_ceil(b, of_source, of_argument),
        Windows => {
            let overlap = b.with(BinOp::Sub, of_argument, 1);
            saturating_sub(b, of_source, overlap)
        }
        Take | Zip => b.binary(BinOp::Min, of_source, of_argument),
        Skip => saturating_sub(b, of_source, of_argument),
        _ => of_source,
    };
    let taken = b.convert(ty, own.taken.value);
    Ok(saturating_sub(b, all, taken))
}

fn range_len(places: &mut PlaceBuilder, ty: Ty, range: Iter, is_inclusive: bool) -> Flow<Value> {
    let start = places.num(range.source)?.value;
    let b = places.b();
    let Rvalue::Num(end) = *range.argument() else { return Ok(b.constant(ty, u64::MAX)) };
    let top = b.binary(BinOp::Max, start, end.value);
    let span = b.binary(BinOp::Sub, top, start);
    let span = b.bitcast(b.ty(span).unsigned(), span);
    let span = b.convert(ty, span);
    if !is_inclusive {
        return Ok(span);
    }
    let is_everything = b.with(BinOp::Eq, span, u64::MAX);
    let has_items = b.le(start, end.value);
    let is_countable = b.not(is_everything);
    let len = b.with(BinOp::Add, span, 1);
    places.scalars.check(is_countable, "a range has more items than a kernel can count");
    Ok(places.b().select_or(has_items, len, 0))
}

/// The item `ahead` places after the next, which exists.
pub fn item(lower: &mut Lower, iterator: &Rvalue, ahead: Value) -> Flow<Rvalue> {
    let own = indexed(iterator);
    let places = &mut lower.places;
    let ty = places.b().ty(ahead);
    let taken = places.b().convert(ty, own.taken.value);
    let number = places.b().add(ahead, taken);
    let number_in_source = match own.adaptor {
        Adaptor::Range { .. } => {
            let start = places.num(own.source)?;
            let b = places.b();
            let offset = b.convert(b.ty(start.value), number);
            let value = b.add(start.value, offset);
            return Ok(places.scalars.wrap(start.scalar, value).into());
        }
        Adaptor::Payload => {
            let Some((_, place)) = payload(places, own)? else { return places.scalars.unreachable() };
            return if let Rvalue::Ref(_) = own.source {
                Ok(Rvalue::reference(place))
            } else {
                places.read(&place)
            };
        }
        Adaptor::Elements { is_mutable } => {
            let sequence = places.sequence(Place::Fixed(own.source.clone()))?;
            let index = places.b().to_usize(number);
            let element = sequence.element(places.b(), index, None);
            return places.borrow(element, is_mutable);
        }
        Adaptor::Chunks { .. } | Adaptor::Windows => return subslice(places, own, number),
        Adaptor::Rev => {
            let len = remaining(places, ty, own.source)?;
            let last = places.b().with(BinOp::Sub, len, 1);
            places.b().binary(BinOp::Sub, last, number)
        }
        Adaptor::StepBy => {
            count(places, ty, own.argument()).map(|step| places.b().binary(BinOp::Mul, number, step))?
        }
        Adaptor::Skip => count(places, ty, own.argument()).map(|skipped| places.b().add(number, skipped))?,
        _ => number,
    };
    let of_source = item(lower, own.source, number_in_source)?;
    transform(lower, own, of_source, number)
}

/// Whether an `Option` is a `Some` or a `Result` an `Ok`, and where its payload is. `None` if it never is.
fn payload(places: &mut PlaceBuilder, own: Iter) -> Flow<Option<(Value, Place)>> {
    let place = places.referent(Place::Fixed(own.source.clone()))?;
    let Some(success) = place.enum_definition().and_then(|definition| definition.success()) else {
        return Ok(None);
    };
    Ok(places.downcast(&place, success)?.map(|(is_there, mut fields)| (is_there, fields.swap_remove(0))))
}

/// The chunk or window of this number.
fn subslice(places: &mut PlaceBuilder, own: Iter, number: Value) -> Flow<Rvalue> {
    let sequence = places.sequence(Place::Fixed(own.source.clone()))?;
    let size = places.num(own.argument())?.value;
    let b = places.b();
    let number = b.to_usize(number);
    let start = if own.adaptor == Adaptor::Windows { number } else { b.binary(BinOp::Mul, number, size) };
    let left = b.binary(BinOp::Sub, sequence.len, start);
    let len = if let Adaptor::Chunks { is_exact: false } = own.adaptor {
        b.binary(BinOp::Min, left, size)
    } else {
        size
    };
    Ok(Rvalue::reference(sequence.part(b, start, len)))
}

/// What an adaptor makes of an item of its source, to give as its own item of this `number`.
pub fn transform(lower: &mut Lower, own: Iter, of_source: Rvalue, number: Value) -> Flow<Rvalue> {
    match own.adaptor {
        Adaptor::Enumerate => Ok(Rvalue::tuple([Rvalue::usize(lower.b().to_usize(number)), of_source])),
        Adaptor::Zip => Ok(Rvalue::tuple([of_source, item(lower, own.argument(), number)?])),
        Adaptor::Map => lower.invoke(Place::Fixed(own.argument().clone()), vec![of_source]),
        Adaptor::Copied if let Rvalue::Ref(place) = &of_source => lower.places.read(place),
        Adaptor::Cloned if let Rvalue::Ref(place) = &of_source => clone(lower, Place::clone(place)),
        _ => Ok(of_source),
    }
}
