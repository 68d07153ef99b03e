//! Where mutable values live, and reading and writing them.
//!
//! The tree has no types, so a local's storage takes its shape from the first value written to it.
//! Each scalar in it gets a variable, or under an array a private memory of its own. Buffers and
//! shared memory have their shape from the start, with the host's layout.

use std::cell::RefCell;
use std::rc::Rc;

use kernmill_lang::abi::enums::Definition;
use kernmill_lang::abi::types::{Scalar, Type};

use super::loans::LoanId;
use super::value::{Form, Num, Place, Val};
use super::{Flow, Lower};
use crate::ir::{Access, BinOp, MemoryId, Space, Ty, Value, Var};
use crate::sorting::sort_by_key;

/// The most scalars that one array value may have.
pub const LARGEST_ARRAY: usize = 1 << 16;
/// A longer array of one repeated value is filled by a loop.
const LONGEST_UNROLLED_FILL: usize = 64;
/// A longer array of constant numbers is copied from a table by a loop.
const LONGEST_UNROLLED_COPY: usize = 128;

pub type Slot = Rc<Node>;

pub struct Node {
    pub shape: RefCell<Shape>,
    /// The lengths of the private arrays around it.
    lens: Vec<usize>,
    pub born: usize,
}

#[derive(Clone)]
pub enum Shape {
    Unset {
        was_read: bool,
    },
    Var(Scalar, Var),
    Cell(Cell),
    Record(Form, Vec<Slot>),
    Array(usize, Slot),
    /// A reference: its target is fixed, and the parts hold its indices, guard and window.
    Pointer(Stored, Vec<Slot>),
}

/// A scalar in memory, at `offset` plus each enclosing array's index times its stride.
#[derive(Clone)]
pub struct Cell {
    pub scalar: Scalar,
    pub atomic: bool,
    pub memory: MemoryId,
    size: u8,
    offset: usize,
    strides: Vec<usize>,
}

#[derive(Clone)]
pub struct Stored {
    pub slot: Slot,
    /// One for each enclosing array. Each is a `usize`, or in a generated kernel an index.
    pub indices: Vec<Value>,
    /// False if any of them was out of range.
    pub guard: Value,
    /// The start and length of the part of an array that is meant.
    pub window: Option<[Value; 2]>,
    /// It may be less than the whole array.
    pub sliced: bool,
    /// The closures' captures through which it was reached.
    pub loans: Vec<LoanId>,
}

impl Stored {
    pub fn child(&self, slot: &Slot) -> Self {
        Self {
            slot: slot.clone(),
            indices: self.indices.clone(),
            guard: self.guard,
            window: None,
            sliced: false,
            loans: self.loans.clone(),
        }
    }

    pub fn shape(&self) -> Shape {
        self.slot.shape.borrow().clone()
    }

    pub fn item(&self, slot: &Slot, index: Value) -> Self {
        let mut item = self.child(slot);
        item.indices.push(index);
        item
    }

    pub fn parts(&mut self) -> impl Iterator<Item = &mut Value> {
        self.indices.iter_mut().chain([&mut self.guard]).chain(self.window.iter_mut().flatten())
    }
}

pub fn slot(shape: Shape) -> Slot {
    Rc::new(Node { shape: RefCell::new(shape), lens: vec![], born: 0 })
}

/// The memory that `slot` is in, and the first byte of an element that it has there.
pub fn origin(slot: &Slot) -> Option<(MemoryId, usize)> {
    match &*slot.shape.borrow() {
        Shape::Cell(cell) => Some((cell.memory, cell.offset * usize::from(cell.size))),
        Shape::Array(_, item) => origin(item),
        Shape::Record(_, slots) => slots.iter().filter_map(origin).min(),
        _ => None,
    }
}

/// The shape of a `ty` that lies at `offset` bytes in `memory`, under arrays of these byte `strides`.
pub fn laid_out(ty: &Type, memory: MemoryId, offset: usize, strides: &[usize]) -> Slot {
    let cell = |scalar: Scalar| {
        let (size, atomic) = (scalar.size(), matches!(ty, Type::Atomic(_)));
        let strides = strides.iter().map(|stride| stride / size).collect();
        Shape::Cell(Cell { scalar, atomic, memory, size: size as u8, offset: offset / size, strides })
    };
    slot(match ty {
        Type::Scalar(scalar) | Type::Atomic(scalar) => cell(*scalar),
        Type::Enum(about) => {
            let fields =
                about.fields().map(|field| laid_out(&field.ty, memory, offset + field.offset, strides));
            let parts = [slot(cell(about.definition.tag))].into_iter().chain(fields);
            Shape::Record(Form::Enum(about.definition), parts.collect())
        }
        Type::Array(item, len) => {
            Shape::Array(*len, laid_out(item, memory, offset, &[strides, &[item.size()]].concat()))
        }
        Type::Struct(layout) => {
            let mut fields: Vec<_> = layout.fields.iter().collect();
            sort_by_key(&mut fields, |field| field.name);
            let names = fields.iter().map(|field| field.name.to_string()).collect();
            let form =
                Form::Struct(Rc::new(super::value::Fields { type_name: layout.name, written: None, names }));
            Shape::Record(
                form,
                fields
                    .iter()
                    .map(|field| laid_out(&field.ty, memory, offset + field.offset, strides))
                    .collect(),
            )
        }
        Type::Tuple(_) => Shape::Unset { was_read: false },
    })
}

impl Lower<'_> {
    pub(super) fn whole(&mut self, slot: Slot) -> Stored {
        Stored { slot, indices: vec![], guard: self.b.bool(true), window: None, sliced: false, loans: vec![] }
    }

    /// Storage that has no shape yet.
    pub(super) fn fresh(&mut self) -> Stored {
        self.clock += 1;
        self.whole(unset(vec![], self.clock))
    }

    pub(super) fn spill(&mut self, value: &Val) -> Flow<Stored> {
        let stored = self.fresh();
        self.store(&stored, value)?;
        Ok(stored)
    }

    /// The place itself, or for a temporary a copy that can be written.
    pub(super) fn writable(&mut self, place: Place) -> Flow<Stored> {
        match place {
            Place::Fixed(value) => self.spill(&value),
            Place::Stored(stored) => Ok(stored),
        }
    }

    pub(super) fn is_constant(&self, value: &Val) -> bool {
        !value.has(&|part| match part {
            Val::Num(num) => self.b.kernel.constant(num.value).is_none(),
            Val::Ref(_) => true,
            _ => false,
        })
    }

    /// Read-only storage for `values`, which are constants of one type under arrays of these `lens`.
    pub(super) fn table(&mut self, values: &[&Val], lens: &[usize]) -> Slot {
        let unset = Val::Unset;
        slot(match values.iter().find(|value| !matches!(value, Val::Unset)) {
            Some(Val::Num(first)) => {
                let bits = |value: &&Val| {
                    if let Val::Num(num) = value { self.b.kernel.constant(num.value) } else { None }
                };
                let space = Space::Table(values.iter().map(|value| bits(value).unwrap_or(0)).collect());
                Shape::Cell(self.own_cell(first.scalar, space, lens))
            }
            Some(Val::Record(form, fields)) => {
                let field =
                    |k| values.iter().map(|value| value.parts().get(k).unwrap_or(&unset)).collect::<Vec<_>>();
                Shape::Record(form.clone(), (0..fields.len()).map(|k| self.table(&field(k), lens)).collect())
            }
            Some(Val::Array(items)) => {
                let all = values
                    .iter()
                    .flat_map(|value| (0..items.len()).map(|k| value.parts().get(k).unwrap_or(&unset)));
                Shape::Array(
                    items.len(),
                    self.table(&all.collect::<Vec<_>>(), &[lens, &[items.len()]].concat()),
                )
            }
            _ => Shape::Unset { was_read: false },
        })
    }

    /// A memory that holds one scalar for each element of nested arrays.
    fn own_cell(&mut self, scalar: Scalar, space: Space, lens: &[usize]) -> Cell {
        let size = self.ty(scalar).bits().div_ceil(32) as u8 * 4;
        let bytes = lens.iter().product::<usize>() as u64 * u64::from(size);
        let equal = |memory: &crate::ir::Memory| {
            space != Space::Private && memory.space == space && memory.bytes == bytes
        };
        let earlier = self.b.kernel.memories.iter().position(equal).map(|k| MemoryId(k as u32));
        let memory = earlier.unwrap_or_else(|| self.b.memory(space, bytes));
        let strides = (1..=lens.len()).map(|k| lens[k..].iter().product()).collect();
        Cell { scalar, atomic: false, memory, size, offset: 0, strides }
    }

    pub(super) fn access(&mut self, cell: &Cell, stored: &Stored) -> Access {
        let mut at = self.b.index(0);
        for (&index, &stride) in stored.indices.iter().zip(&cell.strides) {
            let (index, stride) = (self.b.to_index(index), self.b.index(stride));
            at = self.b.mul_add(index, stride, at);
        }
        let at = self.b.with(BinOp::Add, at, cell.offset as u64);
        Access { guard: stored.guard, ..self.b.access(cell.memory, cell.size, at) }
    }

    /// The type in which a cell's value travels to and from memory.
    fn cell_ty(&self, cell: &Cell) -> Ty {
        if cell.size < 4 || cell.scalar == Scalar::Bool { Ty::U32 } else { self.ty(cell.scalar) }
    }

    pub(super) fn read(&mut self, place: &Place) -> Flow<Val> {
        match place {
            Place::Fixed(value) => Ok(value.clone()),
            Place::Stored(stored) => self.load(stored),
        }
    }

    pub(super) fn load(&mut self, stored: &Stored) -> Flow<Val> {
        let shape = stored.shape();
        if let Shape::Var(..) | Shape::Cell(_) = shape {
            self.touch(stored, false);
        }
        Ok(match shape {
            Shape::Unset { .. } => {
                stored.slot.shape.replace(Shape::Unset { was_read: true });
                Val::Unset
            }
            Shape::Var(scalar, var) => Num::new(scalar, self.b.get(var)).into(),
            Shape::Cell(cell) => {
                let (ty, access) = (self.cell_ty(&cell), self.access(&cell, stored));
                let raw = self.b.load(ty, access);
                let value = match cell.scalar {
                    Scalar::Bool => self.b.nonzero(raw),
                    Scalar::I8 | Scalar::I16 if cell.size < 4 => self.wrap(cell.scalar, raw).value,
                    _ => raw,
                };
                Num::new(cell.scalar, value).into()
            }
            Shape::Record(Form::Borrowed, slots) => {
                Val::reference(Place::Fixed(self.load(&stored.child(&slots[0]))?))
            }
            Shape::Record(form, slots) => Val::Record(
                form,
                slots.iter().map(|slot| self.load(&stored.child(slot))).collect::<Flow<_>>()?,
            ),
            Shape::Array(len, item) => {
                let (start, len) = self.extent(stored, len)?;
                let load = |k| {
                    let index = self.b.with(BinOp::Add, start, k as u64);
                    self.load(&stored.item(&item, index))
                };
                Val::Array((0..len).map(load).collect::<Flow<_>>()?)
            }
            Shape::Pointer(mut target, slots) => {
                for (part, slot) in target.parts().zip(&slots) {
                    let value = self.load(&stored.child(slot))?;
                    *part = self.num(&value)?.value;
                }
                Val::reference(Place::Stored(target))
            }
        })
    }

    pub(super) fn write(&mut self, place: &Place, value: &Val) -> Flow<()> {
        match place {
            Place::Stored(stored) => self.store(stored, value),
            Place::Fixed(_) => {
                self.refuse("this place cannot be assigned to in a kernel: put it in a `let mut` first")
            }
        }
    }

    pub(super) fn store(&mut self, stored: &Stored, value: &Val) -> Flow<()> {
        let mut value = value.clone();
        if let Val::Ref(place) = &value
            && let Place::Stored(target) = &**place
        {
            value = Val::reference(Place::Stored(self.with_window(target.clone())));
        }
        if let Shape::Unset { was_read } = stored.shape() {
            let Some(shape) = self.shape_for(&stored.slot, &value)? else { return Ok(()) };
            stored.slot.shape.replace(shape);
            if was_read {
                self.stale = self.stale.min(stored.slot.born);
            }
        }
        if let Val::Num(_) = value {
            self.touch(stored, true);
        }
        match (stored.shape(), &value) {
            (_, Val::Unset) => {}
            (Shape::Var(_, var), Val::Num(num)) => self.b.set(var, num.value),
            (Shape::Cell(cell), Val::Num(num)) => {
                let (raw, access) =
                    (self.b.convert(self.cell_ty(&cell), num.value), self.access(&cell, stored));
                self.b.store(access, raw);
            }
            (Shape::Record(Form::Enum(definition), slots), Val::Record(Form::Enum(_), parts))
                if origin(&stored.slot).is_some_and(|(memory, _)| self.b.kernel[memory].is_volatile()) =>
            {
                self.store_overlapping(stored, definition, &slots, parts)?
            }
            (Shape::Record(form, slots), Val::Record(other, fields)) if form.agrees_with(other) => {
                slots
                    .iter()
                    .zip(&**fields)
                    .try_for_each(|(slot, field)| self.store(&stored.child(slot), field))?;
            }
            (Shape::Array(len, item), Val::Array(items))
                if let (start, len) = self.extent(stored, len)?
                    && len == items.len() =>
            {
                self.store_items(stored, &item, start, items)?
            }
            (shape, Val::Ref(place)) => self.store_reference(stored, shape, place)?,
            (_, Val::Record(Form::Struct(_) | Form::Enum(_) | Form::Opaque(_), _)) => {
                return self.refuse(super::enums::UNMARKED);
            }
            _ => return self.refuse(format!("a kernel cannot choose {} at run time", value.describe())),
        }
        Ok(())
    }

    /// In the host's layout an enum's variants share their bytes, so only the fields of its own are written.
    fn store_overlapping(
        &mut self,
        stored: &Stored,
        definition: &Definition,
        slots: &[Slot],
        parts: &[Val],
    ) -> Flow<()> {
        self.store(&stored.child(&slots[0]), &parts[0])?;
        for (k, variant) in definition.variants.iter().enumerate() {
            let is_own = self.is_variant(&parts[0], variant)?;
            let guard = self.b.and(stored.guard, is_own);
            for part in definition.parts_of(k) {
                self.store(&Stored { guard, ..stored.child(&slots[part]) }, &parts[part])?;
            }
        }
        Ok(())
    }

    /// Whether nothing has given `place` a shape yet.
    pub(super) fn is_unset(&mut self, place: &Place) -> Flow<bool> {
        match place {
            Place::Stored(stored) if !matches!(stored.shape(), Shape::Unset { .. }) => Ok(false),
            _ => Ok(matches!(self.read(place)?, Val::Unset)),
        }
    }

    /// Zeroes as much of `stored` as may be kept in registers.
    pub(super) fn clear(&mut self, stored: &Stored) -> Flow<()> {
        match stored.shape() {
            Shape::Var(scalar, _) | Shape::Cell(Cell { scalar, .. }) => {
                let zero = self.b.constant(self.ty(scalar), 0);
                self.store(stored, &Num::new(scalar, zero).into())
            }
            Shape::Record(_, slots) | Shape::Pointer(_, slots) => {
                slots.iter().try_for_each(|slot| self.clear(&stored.child(slot)))
            }
            Shape::Array(len, item) if item.lens.iter().product::<usize>() <= LONGEST_UNROLLED_FILL => {
                (0..len).try_for_each(|k| {
                    let index = self.b.usize(k);
                    self.clear(&stored.item(&item, index))
                })
            }
            Shape::Unset { .. } | Shape::Array(..) => Ok(()),
        }
    }

    fn store_items(&mut self, stored: &Stored, item: &Slot, start: Value, items: &[Val]) -> Flow<()> {
        let same = |other: &Val| match (&items[0], other) {
            (Val::Num(a), Val::Num(b)) => a.value == b.value,
            (Val::Record(_, a), Val::Record(_, b)) | (Val::Array(a), Val::Array(b)) => Rc::ptr_eq(a, b),
            _ => false,
        };
        if items.len() > LONGEST_UNROLLED_FILL && items.iter().all(same) {
            let end = self.b.with(BinOp::Add, start, items.len() as u64);
            return self.count(start, end, false, &mut |lower, index| {
                lower.store(&stored.item(item, index), &items[0])
            });
        }
        let is_number = |value: &Val| matches!(value, Val::Num(_)) && self.is_constant(value);
        if items.len() > LONGEST_UNROLLED_COPY && items.iter().all(is_number) {
            let entry = self.table(&Vec::from_iter(items), &[items.len()]);
            let table = self.whole(entry.clone());
            let [first, end] = [0, items.len()].map(|k| self.b.usize(k));
            return self.count(first, end, false, &mut |lower, k| {
                let value = lower.load(&table.item(&entry, k))?;
                let index = lower.b.add(start, k);
                lower.store(&stored.item(item, index), &value)
            });
        }
        items.iter().enumerate().try_for_each(|(k, value)| {
            let index = self.b.with(BinOp::Add, start, k as u64);
            self.store(&stored.item(item, index), value)
        })
    }

    fn store_reference(&mut self, stored: &Stored, shape: Shape, place: &Place) -> Flow<()> {
        match (shape, place) {
            (Shape::Record(Form::Borrowed, slots), Place::Fixed(value)) => {
                self.store(&stored.child(&slots[0]), value)
            }
            // Only a shared reference is ever kept as its value, so this one is shared too.
            (Shape::Record(Form::Borrowed, slots), Place::Stored(target))
                if self.is_small_and_still(&target.slot) =>
            {
                self.load(target).and_then(|value| self.store(&stored.child(&slots[0]), &value))
            }
            (Shape::Pointer(mut known, slots), Place::Stored(target))
                if Rc::ptr_eq(&known.slot, &target.slot) =>
            {
                self.keep(&stored.slot, target);
                let loans = known.loans.len();
                known.loans.retain(|loan| target.loans.contains(loan));
                if target.sliced && !std::mem::replace(&mut known.sliced, true) || known.loans.len() < loans {
                    stored.slot.shape.replace(Shape::Pointer(known, slots.clone()));
                    self.stale = self.stale.min(stored.slot.born);
                }
                target.clone().parts().zip(&slots).try_for_each(|(&mut part, slot)| {
                    let part = if self.b.ty(part) == Ty::Bool { Val::bool(part) } else { Val::usize(part) };
                    self.store(&stored.child(slot), &part)
                })
            }
            _ => self.refuse(
                "a kernel cannot choose at run time which buffer or variable a reference points into: \
                 choose between the values, or between two ranges of one array",
            ),
        }
    }

    fn shape_for(&mut self, node: &Node, value: &Val) -> Flow<Option<Shape>> {
        let children = |count| (0..count).map(|_| unset(node.lens.clone(), node.born)).collect();
        Ok(Some(match value {
            Val::Unset => return Ok(None),
            Val::Num(num) if node.lens.is_empty() => Shape::Var(num.scalar, self.b.var(self.ty(num.scalar))),
            Val::Num(num) => Shape::Cell(self.own_cell(num.scalar, Space::Private, &node.lens)),
            Val::Record(form, fields) => Shape::Record(form.clone(), children(fields.len())),
            Val::Array(items) => {
                Shape::Array(items.len(), unset([&node.lens[..], &[items.len()]].concat(), node.born))
            }
            Val::Ref(place) => match &**place {
                Place::Fixed(_) => Shape::Record(Form::Borrowed, children(1)),
                // What an iterator or closure owns is kept by reference, and the next turn would overwrite it.
                Place::Stored(target)
                    if self.loops.iter().any(|start| (node.born..target.slot.born).contains(start)) =>
                {
                    return self.refuse("an iterator, closure or reference that is made in a loop cannot be kept outside it in a kernel");
                }
                Place::Stored(target) if node.lens.is_empty() => {
                    Shape::Pointer(target.clone(), children(target.clone().parts().count()))
                }
                Place::Stored(_) => return self.refuse("an array of references cannot be used in a kernel"),
            },
        }))
    }
}

fn unset(lens: Vec<usize>, born: usize) -> Slot {
    Rc::new(Node { shape: RefCell::new(Shape::Unset { was_read: false }), lens, born })
}
