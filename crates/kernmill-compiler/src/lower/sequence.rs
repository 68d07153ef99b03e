//! Arrays, slices and views: their lengths, elements and ranges, and the checks on them.

use kernmill_lang::abi::note::Render;

use super::iterate::Adaptor;
use super::storage::{Shape, Stored};
use super::value::{Form, Place, Val};
use super::{Flow, Lower};
use crate::ir::{BinOp, Stmt, Ty, Value};

/// An array in storage, seen through a window.
#[derive(Clone)]
pub struct Sequence {
    stored: Stored,
    start: Value,
    pub len: Value,
}

impl Sequence {
    pub fn place(&self) -> Place {
        Place::Stored(Stored { window: Some([self.start, self.len]), ..self.stored.clone() })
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

impl Lower<'_> {
    pub(super) fn with_window(&mut self, mut stored: Stored) -> Stored {
        if let (Shape::Array(len, _), None) = (stored.shape(), stored.window) {
            stored.window = Some([self.b.usize(0), self.b.usize(len)]);
        }
        stored
    }

    /// The start and length of what `stored` means of an array of `len`, to be used as one value.
    pub(super) fn extent(&mut self, stored: &Stored, len: usize) -> Flow<(Value, usize)> {
        match stored.window.filter(|_| stored.sliced) {
            None => Ok((self.b.usize(0), len)),
            Some([start, len]) if let Some(len) = self.b.kernel.constant(len) => Ok((start, len as usize)),
            _ => self.refuse("a slice cannot be used as a whole value in a kernel: go through its elements"),
        }
    }

    /// `None` if `place` is not an array or slice.
    pub(super) fn try_sequence(&mut self, place: Place) -> Flow<Option<Sequence>> {
        let stored = match self.referent(place)? {
            Place::Fixed(array @ Val::Array(_)) if self.is_constant(&array) => {
                let table = self.table(&[&array], &[]);
                self.whole(table)
            }
            Place::Fixed(array @ Val::Array(_)) => self.spill(&array)?,
            Place::Fixed(_) => return Ok(None),
            Place::Stored(stored) => stored,
        };
        let stored = self.with_window(stored);
        Ok(stored.window.map(|[start, len]| Sequence { stored, start, len }))
    }

    pub(super) fn sequence(&mut self, place: Place) -> Flow<Sequence> {
        if let Some(sequence) = self.try_sequence(place.clone())? {
            return Ok(sequence);
        }
        let place = self.referent(place)?;
        match self.fields(&place)? {
            Some((Form::Opaque(name), _)) => self.opaque(name),
            _ => {
                let value = self.read(&place)?;
                self.refuse(format!(
                    "`Index` on {} cannot be used in a kernel: write a method instead",
                    value.describe()
                ))
            }
        }
    }

    /// The element at `index`, which is in range wherever `ok` holds.
    pub(super) fn element(&mut self, sequence: &Sequence, index: Value, ok: Option<Value>) -> Place {
        let Shape::Array(_, item) = sequence.stored.shape() else { return Place::Fixed(Val::Unset) };
        let mut element = sequence.stored.child(&item);
        element.indices.push(self.b.add(sequence.start, index));
        element.guard = ok.map_or(element.guard, |ok| self.b.and(element.guard, ok));
        Place::Stored(element)
    }

    /// `len` elements from `start`, which are in range.
    pub(super) fn part(&mut self, sequence: &Sequence, start: Value, len: Value) -> Sequence {
        let stored = Stored { sliced: true, ..sequence.stored.clone() };
        Sequence { stored, start: self.b.add(sequence.start, start), len }
    }

    /// `place[index]`, and whether `index` is in range.
    pub(super) fn index(&mut self, place: Place, index: &Val, bounds: Bounds) -> Flow<(Place, Value)> {
        let place = self.referent(place)?;
        if let (Place::Fixed(Val::Array(items)), Val::Num(index)) = (&place, index)
            && let Some(item) = self.b.kernel.constant(index.value).and_then(|k| items.get(k as usize))
        {
            return Ok((Place::Fixed(item.clone()), self.b.bool(true)));
        }
        if let (Some((Form::View, fields)), Val::Array(_)) = (self.fields(&place)?, index) {
            return self.index_view(fields, index);
        }
        let sequence = self.sequence(place)?;
        if let Val::Record(Form::Iter(Adaptor::Range { inclusive }), ends) = index {
            let ends = match ends[1] {
                Val::Num(_) if *inclusive => self.inclusive_ends(ends)?,
                _ => [ends[1].clone(), ends[2].clone()],
            };
            return self.slice(&sequence, &ends, *inclusive, bounds);
        }
        if let Val::Record(..) = index {
            return self.unsupported(index, "indexing by");
        }
        let index = self.num(index)?.value;
        let ok = self.b.lt(index, sequence.len);
        let detail: Render =
            |w| format!("the len is {} but the index is {}", w.double_word(), w.double_word());
        let ok = self.enforce(ok, bounds, detail, &[sequence.len, index]);
        Ok((self.element(&sequence, index, Some(ok)), ok))
    }

    fn enforce(&mut self, ok: Value, bounds: Bounds, detail: Render, indices: &[Value]) -> Value {
        if bounds == Bounds::Trust && !self.shape.checked {
            let faulted = self.b.result(Ty::Bool);
            self.b.push(Stmt::Faulted(faulted));
            return self.b.not(faulted);
        }
        if bounds != Bounds::Ask {
            let words = indices.iter().flat_map(|&index| self.b.index_words(index)).collect();
            self.check_with(ok, "index out of bounds", Some(detail), words);
        }
        ok
    }

    fn slice(
        &mut self,
        sequence: &Sequence,
        ends: &[Val],
        inclusive: bool,
        bounds: Bounds,
    ) -> Flow<(Place, Value)> {
        let given = |end: &Val| if let Val::Num(num) = end { Some(num.value) } else { None };
        let (start, last) =
            (given(&ends[0]).unwrap_or(self.b.usize(0)), given(&ends[1]).unwrap_or(sequence.len));
        let within = if inclusive { self.b.lt(last, sequence.len) } else { self.b.le(last, sequence.len) };
        let end = self.b.with(BinOp::Add, last, inclusive.into());
        let ordered = self.b.le(start, end);
        let ok = self.b.and(within, ordered);
        let detail: Render = |w| {
            format!(
                "the len is {} but the range is {}..{}",
                w.double_word(),
                w.double_word(),
                w.double_word()
            )
        };
        let ok = self.enforce(ok, bounds, detail, &[sequence.len, start, end]);
        let len = self.b.binary(BinOp::Sub, end, start);
        let len = self.b.select_or(ok, len, 0);
        Ok((self.part(sequence, start, len).place(), ok))
    }

    /// The host has made sure that the shape has as many elements as the slice.
    fn index_view(&mut self, fields: Vec<Place>, index: &Val) -> Flow<(Place, Value)> {
        let (sequence, shape) = (self.sequence(fields[0].clone())?, self.read(&fields[1])?);
        let (mut flat, mut all) = (self.b.usize(0), self.b.bool(true));
        for (axis, (at, len)) in index.parts().iter().zip(shape.parts()).enumerate() {
            let (at, len, axis) = (self.num(at)?.value, self.num(len)?.value, self.b.usize(axis));
            let ok = self.b.lt(at, len);
            let detail: Render = |w| {
                format!(
                    "the len of axis {} is {} but the index is {}",
                    w.double_word(),
                    w.double_word(),
                    w.double_word()
                )
            };
            self.enforce(ok, Bounds::Fault, detail, &[axis, len, at]);
            (flat, all) = (self.b.mul_add(flat, len, at), self.b.and(all, ok));
        }
        Ok((self.element(&sequence, flat, Some(all)), all))
    }
}
