//! Arrays, slices and views: their lengths, elements and ranges, and the checks on them.

use std::rc::Rc;

use kernmill_lang::abi::note::Render;
use kernmill_lang::abi::types::Type;

use super::table::table;
use super::{Address, PlaceBuilder, Region, RegionKind};
use crate::ir::{BinOp, IrBuilder, MemoryId, Stmt, Ty, Value};
use crate::lower::Flow;
use crate::lower::value::{Adaptor, Iter, Place, RecordKind, Rvalue};
use crate::resolve::unsupported;

/// An array in storage, seen through a window.
#[derive(Clone)]
pub struct Sequence {
    array: Address,
    item: Rc<Region>,
    start: Value,
    pub len: Value,
}

impl Sequence {
    pub fn place(&self) -> Place {
        Place::Stored(Address { window: Some([self.start, self.len]), ..self.array.clone() })
    }

    /// Whether it is in an array of no items, which have no layout.
    pub fn is_of_nothing(&self) -> bool {
        self.item.is_vacant()
    }

    /// The element at `index`, which is in range wherever `ok` holds.
    pub fn element(&self, b: &mut IrBuilder, index: Value, ok: Option<Value>) -> Place {
        let mut element = self.array.item(&self.item, b.add(self.start, index));
        element.guard = ok.map_or(element.guard, |ok| b.and(element.guard, ok));
        Place::Stored(element)
    }

    /// `len` elements from `start`, which are in range.
    pub fn part(&self, b: &mut IrBuilder, start: Value, len: Value) -> Place {
        Place::Stored(Address {
            window: Some([b.add(self.start, start), len]),
            is_sliced: true,
            ..self.array.clone()
        })
    }
}

/// What to do about an index that may be out of range.
#[derive(Clone, Copy, PartialEq)]
pub enum Bounds {
    Fault,
    /// The caller looks at the condition.
    Ask,
    /// The user vouches for it, unless a fault has already given this thread wrong values.
    Trust,
}

pub struct Indexed {
    pub place: Place,
    pub is_in_range: Value,
}

impl PlaceBuilder<'_> {
    /// A reference to `len` elements that fill `memory`.
    pub fn slice_of(&mut self, element: &Type, memory: MemoryId, len: Value) -> Flow<Rvalue> {
        unsupported::validate_type(element).or_else(|reason| self.refuse(reason))?;
        let item = Region::in_memory(element, memory, 0, &[element.size()]);
        let whole = Address::whole(self.b(), Region::new(RegionKind::Array { len: 0, item }));
        let window = Some([self.b().usize(0), len]);
        Ok(Rvalue::reference(Place::Stored(Address { window, is_sliced: true, ..whole })))
    }

    /// The start and length of what `address` means of an array of `len`, to be used as one value.
    pub(super) fn whole_extent(&mut self, address: &Address, len: usize) -> Flow<(Value, usize)> {
        match address.window.filter(|_| address.is_sliced) {
            None => Ok((self.b().usize(0), len)),
            Some([start, len]) if let Some(len) = self.kernel().constant(len) => Ok((start, len as usize)),
            _ => self.refuse("a slice cannot be used as a whole value in a kernel: go through its elements"),
        }
    }

    /// `None` if `place` is not an array or a slice.
    pub fn try_sequence(&mut self, place: Place) -> Flow<Option<Sequence>> {
        let array = match self.referent(place)? {
            Place::Fixed(array @ Rvalue::Array(_)) if array.is_constant(self.kernel()) => {
                let table = table(self.b(), &[Some(array)], &[]);
                Address::whole(self.b(), table)
            }
            Place::Fixed(array @ Rvalue::Array(_)) => self.spill(&array)?,
            Place::Fixed(_) => return Ok(None),
            Place::Stored(address) => address,
            Place::OneOf(candidates)
                if let RegionKind::Array { .. } = candidates[0].address.region.kind() =>
            {
                return self.refuse(super::choice::CANNOT_CHOOSE);
            }
            Place::OneOf(_) => return Ok(None),
        };
        let array = array.with_window(self.b());
        Ok(match (array.region.kind(), array.window) {
            (RegionKind::Array { item, .. }, Some([start, len])) => {
                Some(Sequence { array, item, start, len })
            }
            _ => None,
        })
    }

    pub fn sequence(&mut self, place: Place) -> Flow<Sequence> {
        if let Some(sequence) = self.try_sequence(place.clone())? {
            return Ok(sequence);
        }
        let place = self.referent(place)?;
        match self.read(&place)? {
            Rvalue::Record(RecordKind::Opaque(ty), _) => self.refuse(unsupported::opaque(ty)),
            other => self.unsupported("a slice of", &other),
        }
    }

    /// `place[index]`.
    pub fn index(&mut self, place: Place, index: &Rvalue, bounds: Bounds) -> Flow<Indexed> {
        let place = self.referent(place)?;
        if let (Place::Fixed(Rvalue::Array(items)), Rvalue::Num(index)) = (&place, index)
            && let Some(item) = self.kernel().constant(index.value).and_then(|k| items.get(k as usize))
        {
            return Ok(Indexed { place: Place::Fixed(item.clone()), is_in_range: self.b().bool(true) });
        }
        if let (Some((RecordKind::View, fields)), Rvalue::Array(_)) = (self.fields(&place)?, index) {
            return self.index_view(&fields, index);
        }
        let sequence = self.sequence(place)?;
        if let Some(range @ Iter { adaptor: Adaptor::Range { is_inclusive }, .. }) = Iter::of(index) {
            let ends = match range.source {
                Rvalue::Num(_) if is_inclusive => self.inclusive_ends(range)?,
                start => [start.clone(), range.argument().clone()],
            };
            return self.slice(&sequence, &ends, is_inclusive, bounds);
        }
        if let Rvalue::Record(..) | Rvalue::Enum(_) = index {
            return self.unsupported("indexing by", index);
        }
        let index = self.num(index)?.value;
        let ok = self.b().lt(index, sequence.len);
        let detail: Render =
            |w| format!("the len is {} but the index is {}", w.double_word(), w.double_word());
        let is_in_range = self.enforce(ok, bounds, detail, &[sequence.len, index]);
        Ok(Indexed { place: sequence.element(self.b(), index, Some(is_in_range)), is_in_range })
    }

    /// Returns what guards the access. A fault's message is what `detail` makes of the numbers that are `shown`.
    fn enforce(&mut self, ok: Value, bounds: Bounds, detail: Render, shown: &[Value]) -> Value {
        if bounds == Bounds::Trust && !self.scalars.is_checked {
            let has_faulted = self.b().result(Ty::Bool);
            self.b().push(Stmt::Faulted(has_faulted));
            return self.b().not(has_faulted);
        }
        if bounds != Bounds::Ask {
            let words = shown.iter().flat_map(|&number| self.b().index_words(number)).collect();
            self.scalars.check_with(ok, "index out of bounds", Some(detail), words);
        }
        ok
    }

    fn slice(
        &mut self,
        sequence: &Sequence,
        ends: &[Rvalue; 2],
        is_inclusive: bool,
        bounds: Bounds,
    ) -> Flow<Indexed> {
        let b = self.b();
        let given = |end: &Rvalue| if let Rvalue::Num(num) = end { Some(num.value) } else { None };
        let start = given(&ends[0]).unwrap_or(b.usize(0));
        let last = given(&ends[1]).unwrap_or(sequence.len);
        let is_within = if is_inclusive { b.lt(last, sequence.len) } else { b.le(last, sequence.len) };
        let end = b.with(BinOp::Add, last, is_inclusive.into());
        let is_ordered = b.le(start, end);
        let ok = b.and(is_within, is_ordered);
        let detail: Render = |w| {
            let [len, start, end] = [(); 3].map(|()| w.double_word());
            format!("the len is {len} but the range is {start}..{end}")
        };
        let is_in_range = self.enforce(ok, bounds, detail, &[sequence.len, start, end]);
        let len = self.b().binary(BinOp::Sub, end, start);
        let len = self.b().select_or(is_in_range, len, 0);
        Ok(Indexed { place: sequence.part(self.b(), start, len), is_in_range })
    }

    /// The first and last of what is left of an inclusive range. The first is the greater if nothing is.
    pub fn inclusive_ends(&mut self, range: Iter) -> Flow<[Rvalue; 2]> {
        let start = self.num(range.source)?;
        let end = self.num(range.argument())?;
        if start.scalar.is_float() || self.kernel().constant(range.taken.value) == Some(0) {
            return Ok([start.into(), end.into()]);
        }
        let passed = self.scalars.cast(range.taken, start.scalar).value;
        let next = self.b().add(start.value, passed);
        let next = self.scalars.wrap(start.scalar, next).value;
        let b = self.b();
        let has_moved = b.nonzero(range.taken.value);
        let has_wrapped = b.le(next, start.value);
        let is_exhausted = b.and(has_moved, has_wrapped);
        let before_end = b.with(BinOp::Sub, end.value, 1);
        let first = b.select(is_exhausted, end.value, next);
        let last = b.select(is_exhausted, before_end, end.value);
        Ok([start.with(first).into(), end.with(last).into()])
    }

    /// Checks an index along one axis of a view, and returns whether it is in range.
    pub fn check_axis(&mut self, axis: Value, len: Value, at: Value) -> Value {
        let ok = self.b().lt(at, len);
        let detail: Render = |w| {
            let [axis, len, at] = [(); 3].map(|()| w.double_word());
            format!("the len of axis {axis} is {len} but the index is {at}")
        };
        self.enforce(ok, Bounds::Fault, detail, &[axis, len, at])
    }

    /// The host has made sure that the shape has as many elements as the slice.
    fn index_view(&mut self, fields: &[Place], index: &Rvalue) -> Flow<Indexed> {
        let sequence = self.sequence(fields[0].clone())?;
        let shape = self.read(&fields[1])?;
        let mut flat = self.b().usize(0);
        let mut is_in_range = self.b().bool(true);
        for (axis, (at, len)) in index.parts().iter().zip(shape.parts()).enumerate() {
            let at = self.num(at)?.value;
            let len = self.num(len)?.value;
            let axis = self.b().usize(axis);
            let ok = self.check_axis(axis, len, at);
            flat = self.b().mul_add(flat, len, at);
            is_in_range = self.b().and(is_in_range, ok);
        }
        Ok(Indexed { place: sequence.element(self.b(), flat, Some(is_in_range)), is_in_range })
    }
}
