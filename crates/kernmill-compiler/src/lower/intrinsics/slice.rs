//! The methods of slices and arrays.

use kernmill_lang::abi::intrinsic::Slice;

use super::refuse_opaque;
use crate::lower::iterators::positive;
use crate::lower::storage::Bounds;
use crate::lower::value::{Adaptor, EnumValue, Place, Rvalue};
use crate::lower::{Flow, Lower};

pub fn method(lower: &mut Lower, method: Slice, receiver: Place, arguments: &[Rvalue]) -> Flow<Rvalue> {
    use Slice::*;
    let places = &mut lower.places;
    let is_mutable = method.is_mutable();
    let place = places.referent(receiver)?;
    let place = if is_mutable { Place::Stored(places.writable(place)?) } else { place };
    let adaptor = match method {
        Len => return Ok(Rvalue::usize(places.sequence(place)?.len)),
        Get | GetMut => {
            let found = places.index(place, &arguments[0], Bounds::Ask)?;
            // It would be an item of an empty array.
            if matches!(&found.place, Place::Stored(address) if address.region.is_vacant()) {
                return Ok(EnumValue::none(places.b()).into());
            }
            return Ok(EnumValue::option(found.is_in_range, places.borrow(found.place, is_mutable)?).into());
        }
        GetUnchecked | GetUncheckedMut => {
            let found = places.index(place, &arguments[0], Bounds::Trust)?;
            return places.borrow(found.place, is_mutable);
        }
        Map => return map(lower, &place, &arguments[0]),
        Iter | IterMut => Adaptor::Elements { is_mutable },
        Windows => Adaptor::Windows,
        Chunks | ChunksMut => Adaptor::Chunks { is_exact: false },
        ChunksExact | ChunksExactMut => Adaptor::Chunks { is_exact: true },
    };
    let slice = Rvalue::reference(places.sequence(place)?.place());
    let size = arguments
        .first()
        .map(|size| positive(places, size, "the size of a chunk or window is zero"))
        .transpose()?;
    Ok(adaptor.over(&mut places.scalars, slice, size))
}

fn map(lower: &mut Lower, array: &Place, change: &Rvalue) -> Flow<Rvalue> {
    let items = match lower.places.read(array)? {
        Rvalue::Array(items) => items,
        other => return refuse_opaque(&lower.places, "`map` on", &other),
    };
    let change = Place::Stored(lower.places.spill(change)?);
    let changed = items.iter().map(|item| lower.invoke(change.clone(), vec![item.clone()]));
    Ok(Rvalue::Array(changed.collect::<Flow<_>>()?))
}
