//! Loads and stores of whole values.

use std::rc::Rc;

use kernmill_lang::abi::types::Scalar;

use super::choice::CANNOT_CHOOSE;
use super::table::table;
use super::{Address, MemoryCell, PlaceBuilder, Region, RegionKind};
use crate::ir::{BinOp, For, Space, Stmt, Value};
use crate::lower::Flow;
use crate::lower::scalar::{Num, ir_type};
use crate::lower::value::{EnumValue, Place, RecordKind, Rvalue};
use crate::resolve::unsupported::UNMARKED_ENUM;

/// A longer array of one repeated value is filled by a loop.
const LONGEST_UNROLLED_FILL: usize = 64;
/// A longer array of constant numbers is copied from a table by a loop.
const LONGEST_UNROLLED_COPY: usize = 128;

impl PlaceBuilder<'_> {
    pub fn read(&mut self, place: &Place) -> Flow<Rvalue> {
        match place {
            Place::Fixed(value) => Ok(value.clone()),
            Place::Stored(address) => self.load(address),
            Place::OneOf(candidates) => self.load_chosen(candidates),
        }
    }

    pub fn write(&mut self, place: &Place, value: &Rvalue) -> Flow<()> {
        match place {
            Place::Stored(address) => self.store(address, value),
            Place::OneOf(candidates) => {
                self.for_chosen(candidates, &mut |places, address| places.store(address, value))
            }
            Place::Fixed(_) => {
                self.refuse("this place cannot be assigned to in a kernel: put it in a `let mut` first")
            }
        }
    }

    pub fn load(&mut self, address: &Address) -> Flow<Rvalue> {
        Ok(match address.region.kind() {
            // Rust lets nothing be read before it is written, so this is an item of an empty array.
            RegionKind::Vacant { .. } => return self.scalars.unreachable(),
            RegionKind::Var(scalar, var) => {
                self.loans.note_read(address);
                Num::new(scalar, self.b().get(var)).into()
            }
            RegionKind::Cell(cell) => {
                self.loans.note_read(address);
                self.load_cell(&cell, address).into()
            }
            RegionKind::Record(kind, fields) => {
                let fields = fields.iter().map(|field| self.load(&address.child(field)));
                Rvalue::Record(kind, fields.collect::<Flow<_>>()?)
            }
            RegionKind::Array { len, item } => {
                let (start, len) = self.whole_extent(address, len)?;
                let load = |k| {
                    let index = self.b().with(BinOp::Add, start, k as u64);
                    self.load(&address.item(&item, index))
                };
                Rvalue::Array((0..len).map(load).collect::<Flow<_>>()?)
            }
            RegionKind::Enum(definition, parts) => {
                let tag = self.read_num(&Place::Stored(address.child(&parts[0])))?;
                let load = |payload| self.payload(address, payload).map(|own| self.load(&own)).transpose();
                EnumValue { definition, tag, payloads: parts[1..].iter().map(load).collect::<Flow<_>>()? }
                    .into()
            }
            RegionKind::Borrowed(referent) => self.load(&address.child(&referent))?.borrowed(),
            RegionKind::Pointer(targets, regions) => {
                Rvalue::reference(self.load_pointer(address, targets, &regions)?)
            }
        })
    }

    /// Where one variant's payload is in an enum, unless nothing has stored that variant there.
    pub(super) fn payload(&self, whole: &Address, payload: &Rc<Region>) -> Option<Address> {
        if payload.is_vacant() {
            payload.kind.replace(RegionKind::Vacant { was_read: true });
            return None;
        }
        Some(whole.child(payload))
    }

    fn load_cell(&mut self, cell: &MemoryCell, address: &Address) -> Num {
        let access = cell.access(self.b(), address);
        let raw = self.b().load(cell.stored_type(), access);
        match cell.scalar {
            Scalar::Bool => Num::new(Scalar::Bool, self.b().nonzero(raw)),
            Scalar::I8 | Scalar::I16 if cell.is_narrow() => self.scalars.wrap(cell.scalar, raw),
            scalar => Num::new(scalar, raw),
        }
    }

    pub fn store(&mut self, address: &Address, value: &Rvalue) -> Flow<()> {
        let value = &match value {
            Rvalue::Ref(place) if let Place::Stored(target) = &**place => {
                Rvalue::reference(Place::Stored(target.clone().with_window(self.b())))
            }
            other => other.clone(),
        };
        if let RegionKind::Vacant { was_read } = address.region.kind() {
            address.region.kind.replace(self.lay_out(&address.region, value)?);
            if was_read {
                self.ages.note_growth(address.region.birth);
            }
        }
        match (address.region.kind(), value) {
            (RegionKind::Var(_, var), Rvalue::Num(num)) => {
                self.loans.note_write(address);
                self.b().set(var, num.value);
            }
            (RegionKind::Cell(cell), Rvalue::Num(num)) => {
                self.loans.note_write(address);
                let raw = self.b().convert(cell.stored_type(), num.value);
                let access = cell.access(self.b(), address);
                self.b().store(access, raw);
            }
            (RegionKind::Record(kind, regions), Rvalue::Record(other, fields)) if kind.agrees_with(other) => {
                for (region, field) in regions.iter().zip(&**fields) {
                    self.store(&address.child(region), field)?;
                }
            }
            (RegionKind::Array { len, item }, Rvalue::Array(items))
                if let (start, len) = self.whole_extent(address, len)?
                    && len == items.len() =>
            {
                self.store_items(address, &item, start, items)?;
            }
            (RegionKind::Enum(_, parts), Rvalue::Enum(value)) => self.store_enum(address, &parts, value)?,
            (kind, Rvalue::Ref(place)) => self.store_reference(address, kind, place)?,
            (_, Rvalue::Enum(_) | Rvalue::Record(RecordKind::Struct(_) | RecordKind::Opaque(_), _)) => {
                return self.refuse(UNMARKED_ENUM);
            }
            _ => return self.refuse(format!("a kernel cannot choose {} at run time", value.describe())),
        }
        Ok(())
    }

    /// The outermost layer of a layout that fits `value`. Its parts are vacant.
    fn lay_out(&mut self, region: &Region, value: &Rvalue) -> Flow<RegionKind> {
        let part = || Region::vacant(region.lens.clone(), region.birth);
        let parts = |count: usize| (0..count).map(|_| part()).collect();
        let is_in_array = !region.lens.is_empty();
        Ok(match value {
            Rvalue::Num(num) if is_in_array => {
                RegionKind::Cell(MemoryCell::allocate(self.b(), num.scalar, Space::Private, &region.lens))
            }
            Rvalue::Num(num) => RegionKind::Var(num.scalar, self.b().var(ir_type(num.scalar))),
            Rvalue::Record(kind, fields) => RegionKind::Record(kind.clone(), parts(fields.len())),
            Rvalue::Array(items) => {
                let lens = [&region.lens[..], &[items.len()]].concat();
                RegionKind::Array { len: items.len(), item: Region::vacant(lens, region.birth) }
            }
            Rvalue::Enum(own) => RegionKind::Enum(own.definition, parts(1 + own.payloads.len())),
            Rvalue::Ref(place) => match &**place {
                Place::Fixed(_) => RegionKind::Borrowed(part()),
                _ if is_in_array => return self.refuse("an array of references cannot be used in a kernel"),
                _ => RegionKind::Pointer(vec![], parts(1)),
            },
        })
    }

    fn store_enum(&mut self, address: &Address, parts: &[Rc<Region>], value: &EnumValue) -> Flow<()> {
        self.store(&address.child(&parts[0]), &value.tag.into())?;
        // In the host's layout the variants share their bytes, so only the value's own may be written.
        let overlaps = address.region.origin().is_some_and(|(memory, _)| self.kernel()[memory].is_volatile());
        for (variant, (region, payload)) in parts[1..].iter().zip(&value.payloads).enumerate() {
            let Some(payload) = payload else { continue };
            let mut target = address.child(region);
            if overlaps {
                let is_own = value.is(self.b(), variant);
                target.guard = self.b().and(target.guard, is_own);
            }
            self.store(&target, payload)?;
        }
        Ok(())
    }

    fn store_items(
        &mut self,
        array: &Address,
        item: &Rc<Region>,
        start: Value,
        items: &[Rvalue],
    ) -> Flow<()> {
        let is_the_first = |other: &Rvalue| match (&items[0], other) {
            (Rvalue::Num(a), Rvalue::Num(b)) => a.value == b.value,
            (Rvalue::Record(_, a), Rvalue::Record(_, b)) | (Rvalue::Array(a), Rvalue::Array(b)) => {
                Rc::ptr_eq(a, b)
            }
            (Rvalue::Enum(a), Rvalue::Enum(b)) => Rc::ptr_eq(a, b),
            _ => false,
        };
        if items.len() > LONGEST_UNROLLED_FILL && items.iter().all(is_the_first) {
            let end = self.b().with(BinOp::Add, start, items.len() as u64);
            return self.store_in_loop(start, end, &|places, index| {
                places.store(&array.item(item, index), &items[0])
            });
        }
        let is_literal = |value: &Rvalue| matches!(value, Rvalue::Num(_)) && value.is_constant(self.kernel());
        if items.len() > LONGEST_UNROLLED_COPY && items.iter().all(is_literal) {
            let entry = table(self.b(), &Vec::from_iter(items.iter().cloned().map(Some)), &[items.len()]);
            let source = Address::whole(self.b(), entry.clone());
            let [first, end] = [0, items.len()].map(|k| self.b().usize(k));
            return self.store_in_loop(first, end, &|places, k| {
                let value = places.load(&source.item(&entry, k))?;
                let index = places.b().add(start, k);
                places.store(&array.item(item, index), &value)
            });
        }
        items.iter().enumerate().try_for_each(|(k, value)| {
            let index = self.b().with(BinOp::Add, start, k as u64);
            self.store(&array.item(item, index), value)
        })
    }

    fn store_in_loop(
        &mut self,
        start: Value,
        end: Value,
        store: &dyn Fn(&mut Self, Value) -> Flow<()>,
    ) -> Flow<()> {
        let label = self.b().label();
        let mark = self.b().begin();
        let ty = self.b().ty(start);
        let index = self.b().result(ty);
        store(self, index)?;
        let body = self.b().end(mark);
        self.b().push(Stmt::For(Box::new(For {
            label,
            index,
            start,
            end,
            body,
            unroll: crate::ir::Unroll::BySize,
        })));
        Ok(())
    }

    fn store_reference(&mut self, holder: &Address, kind: RegionKind, target: &Place) -> Flow<()> {
        match (kind, target) {
            (RegionKind::Borrowed(referent), Place::Fixed(value)) => {
                self.store(&holder.child(&referent), value)
            }
            // Only a shared reference is ever kept as its value, so this one is shared too.
            (RegionKind::Borrowed(referent), Place::Stored(target))
                if self.can_be_borrowed_by_value(target) =>
            {
                let value = self.load(target)?;
                self.store(&holder.child(&referent), &value)
            }
            (_, Place::Stored(target)) => self.store_pointer(holder, target),
            (_, Place::OneOf(candidates)) => self.for_chosen(candidates, &mut |places, target| {
                places.store_reference(holder, holder.region.kind(), &Place::Stored(target.clone()))
            }),
            (_, Place::Fixed(_)) => self.refuse(CANNOT_CHOOSE),
        }
    }

    /// Zeroes as much of a variable as may be kept in registers.
    pub fn clear(&mut self, address: &Address) -> Flow<()> {
        match address.region.kind() {
            RegionKind::Var(scalar, _) | RegionKind::Cell(MemoryCell { scalar, .. }) => {
                let zero = self.scalars.constant(scalar, 0);
                self.store(address, &zero.into())
            }
            RegionKind::Array { item, .. } if item.lens.iter().product::<usize>() > LONGEST_UNROLLED_FILL => {
                Ok(())
            }
            RegionKind::Array { len, item } => (0..len).try_for_each(|k| {
                let index = self.b().usize(k);
                self.clear(&address.item(&item, index))
            }),
            other => other.children().iter().try_for_each(|child| self.clear(&address.child(child))),
        }
    }
}
