//! Making references and following them, to values and to fields.

use super::storage::{Shape, Slot};
use super::value::{Form, Num, Place, Val};
use super::{Flow, Lower, Stop};

impl Lower<'_> {
    /// `&place`, or `&mut place`.
    pub(super) fn borrow(&mut self, place: Place, mutable: bool) -> Flow<Val> {
        if let Place::Stored(stored) = &place
            && !stored.loans.is_empty()
        {
            self.touch_all(stored);
        }
        Ok(Val::reference(match place {
            _ if mutable => Place::Stored(self.writable(place)?),
            // Nothing can change it while it is borrowed, so its value will do, and that can be
            // chosen at run time.
            Place::Stored(stored) if self.is_small_and_still(&stored.slot) => {
                Place::Fixed(self.load(&stored)?)
            }
            _ => place,
        }))
    }

    pub(super) fn is_small_and_still(&self, slot: &Slot) -> bool {
        match &*slot.shape.borrow() {
            Shape::Cell(cell) => !self.b.kernel[cell.memory].is_volatile(),
            Shape::Record(_, slots) => slots.iter().all(|slot| self.is_small_and_still(slot)),
            Shape::Array(..) => false,
            _ => true,
        }
    }

    /// What `place` refers to, if it holds a reference.
    pub(super) fn follow(&mut self, place: &Place) -> Flow<Option<Place>> {
        if let Place::Stored(stored) = place
            && !matches!(*stored.slot.shape.borrow(), Shape::Pointer(..) | Shape::Record(Form::Borrowed, _))
        {
            return Ok(None);
        }
        Ok(if let Val::Ref(target) = self.read(place)? { Some((*target).clone()) } else { None })
    }

    /// `place`, what it refers to, what that refers to, and so on.
    pub(super) fn chain(&mut self, place: Place) -> Flow<Vec<Place>> {
        let mut chain = vec![place];
        while let Some(next) = self.follow(&chain[chain.len() - 1])? {
            chain.push(next);
        }
        Ok(chain)
    }

    /// The place at the end of any references.
    pub(super) fn referent(&mut self, mut place: Place) -> Flow<Place> {
        while let Some(next) = self.follow(&place)? {
            place = next;
        }
        Ok(place)
    }

    /// The value at the end of any references.
    pub(super) fn owned(&mut self, value: &Val) -> Flow<Val> {
        let place = self.referent(Place::Fixed(value.clone()))?;
        self.read(&place)
    }

    pub(super) fn num(&mut self, value: &Val) -> Flow<Num> {
        match self.owned(value)? {
            Val::Num(num) => Ok(num),
            Val::Unset => self.unset(),
            other => self.unsupported(&other, "this operation on"),
        }
    }

    /// A value with no shape is used only after a fault, or in a loop that will be lowered again.
    pub(super) fn unset<T>(&mut self) -> Flow<T> {
        let never = self.b.bool(false);
        self.check(never, "use of a value that was never set");
        Err(Stop::Diverged)
    }

    /// The form and fields of a record, without reading them.
    pub(super) fn fields(&mut self, place: &Place) -> Flow<Option<(Form, Vec<Place>)>> {
        Ok(match place {
            Place::Fixed(Val::Record(form, fields)) => {
                Some((form.clone(), fields.iter().cloned().map(Place::Fixed).collect()))
            }
            Place::Fixed(Val::Unset) => return self.unset(),
            Place::Fixed(_) => None,
            Place::Stored(stored) => match stored.shape() {
                Shape::Record(form, slots) => {
                    Some((form, slots.iter().map(|slot| Place::Stored(stored.child(slot))).collect()))
                }
                Shape::Unset { .. } => return self.load(stored).and_then(|_| self.unset()),
                _ => None,
            },
        })
    }

    pub(super) fn field(&mut self, place: Place, name: &str) -> Flow<Place> {
        let place = self.referent(place)?;
        match self.fields(&place)? {
            Some((form, mut fields)) if let Some(k) = form.field(name) => Ok(fields.swap_remove(k)),
            Some((Form::Opaque(name), _)) => self.opaque(name),
            _ => self.refuse(format!(
                "the field `{name}` is reached through `Deref`, which cannot be used in a kernel"
            )),
        }
    }
}
