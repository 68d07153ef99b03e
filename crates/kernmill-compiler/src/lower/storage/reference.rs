//! Making references and following them, to values, fields and variants.

use kernmill_lang::abi::enums::Definition;
use kernmill_lang::abi::impls::Impls;

use super::choice::CANNOT_CHOOSE;
use super::{Address, PlaceBuilder, RegionKind};
use crate::ir::Value;
use crate::lower::Flow;
use crate::lower::scalar::Num;
use crate::lower::value::{Place, RecordKind, Rvalue};
use crate::resolve::unsupported;

impl PlaceBuilder<'_> {
    /// `&place`, or `&mut place`.
    pub fn borrow(&mut self, place: Place, is_mutable: bool) -> Flow<Rvalue> {
        place.addresses().for_each(|address| self.loans.note_borrow(address));
        let is_by_value = place.addresses().all(|address| self.can_be_borrowed_by_value(address));
        Ok(Rvalue::reference(match place {
            Place::OneOf(_) if is_mutable => place,
            _ if is_mutable => Place::Stored(self.writable(place)?),
            _ if is_by_value => Place::Fixed(self.read(&place)?),
            _ => place,
        }))
    }

    /// Whether it is small, and nothing can change it while it is borrowed. Then its value can stand for a shared
    /// reference, and unlike a place that can be chosen at run time.
    pub(super) fn can_be_borrowed_by_value(&self, address: &Address) -> bool {
        address.region.all(&|kind| match kind {
            RegionKind::Cell(cell) => !self.kernel()[cell.memory].is_volatile(),
            other => !matches!(other, RegionKind::Array { .. }),
        })
    }

    /// What `place` refers to, if it holds a reference.
    pub fn follow(&mut self, place: &Place) -> Flow<Option<Place>> {
        if let Some(address) = place.addresses().next()
            && !matches!(*address.region.kind.borrow(), RegionKind::Pointer(..) | RegionKind::Borrowed(_))
        {
            return Ok(None);
        }
        Ok(if let Rvalue::Ref(target) = self.read(place)? { Some((*target).clone()) } else { None })
    }

    /// `place`, what it refers to, what that refers to, and so on.
    pub fn autoderef(&mut self, place: Place) -> Flow<Vec<Place>> {
        let mut steps = vec![place];
        while let Some(next) = self.follow(&steps[steps.len() - 1])? {
            steps.push(next);
        }
        Ok(steps)
    }

    /// The place at the end of any references.
    pub fn referent(&mut self, mut place: Place) -> Flow<Place> {
        while let Some(next) = self.follow(&place)? {
            place = next;
        }
        Ok(place)
    }

    /// The value at the end of any references.
    pub fn owned(&mut self, value: &Rvalue) -> Flow<Rvalue> {
        let place = self.referent(Place::Fixed(value.clone()))?;
        self.read(&place)
    }

    /// The number that `value` is or refers to.
    pub fn num(&mut self, value: &Rvalue) -> Flow<Num> {
        match self.owned(value)? {
            Rvalue::Num(num) => Ok(num),
            other => self.unsupported("this operation on", &other),
        }
    }

    pub fn read_num(&mut self, place: &Place) -> Flow<Num> {
        let value = self.read(place)?;
        self.num(&value)
    }

    /// What `as` converts: a number itself, or an enum's discriminant.
    pub fn castable(&mut self, value: &Rvalue) -> Flow<Num> {
        match self.owned(value)? {
            Rvalue::Enum(own) => Ok(own.tag),
            Rvalue::Record(RecordKind::Opaque(_), discriminant) => self.num(&discriminant[0]),
            other => self.num(&other),
        }
    }

    /// The kind and fields of a record, without reading them.
    pub fn fields(&mut self, place: &Place) -> Flow<Option<(RecordKind, Vec<Place>)>> {
        Ok(match place {
            Place::Fixed(Rvalue::Record(kind, fields)) => {
                Some((kind.clone(), fields.iter().cloned().map(Place::Fixed).collect()))
            }
            Place::Fixed(_) => None,
            Place::Stored(address) => match address.region.kind() {
                RegionKind::Record(kind, regions) => {
                    Some((kind, regions.iter().map(|region| Place::Stored(address.child(region))).collect()))
                }
                RegionKind::Vacant { .. } => return self.scalars.unreachable(),
                _ => None,
            },
            Place::OneOf(candidates) => match candidates[0].address.region.kind() {
                RegionKind::Record(kind, regions) => {
                    let agrees = |other: &Address| matches!(other.region.kind(), RegionKind::Record(own, _) if own.agrees_with(&kind));
                    let fields = (0..regions.len()).map(|k| self.part_of_each(candidates, k));
                    match fields.collect::<Option<_>>().filter(|_| place.addresses().all(agrees)) {
                        Some(fields) => Some((kind, fields)),
                        None => return self.refuse(CANNOT_CHOOSE),
                    }
                }
                _ => None,
            },
        })
    }

    pub fn field(&mut self, place: Place, name: &str) -> Flow<Place> {
        let place = self.referent(place)?;
        match self.fields(&place)? {
            Some((kind, mut fields)) if let Some(k) = kind.field(name) => Ok(fields.swap_remove(k)),
            Some((RecordKind::Opaque(ty), _)) => self.refuse(unsupported::opaque(ty)),
            Some((RecordKind::Struct(ty), _)) => self.refuse(format!(
                "a kernel cannot see the field `{name}` of this `{}`: put `#[device]` on its definition. If it is \
                 reached through `Deref`, name it in full",
                ty.name.own
            )),
            _ => self.refuse(format!(
                "the field `{name}` is reached through `Deref`, which cannot be used in a kernel"
            )),
        }
    }

    /// Whether the enum in `place` is this variant, and the variant's fields. `None` if it is known not to be.
    pub fn downcast(&mut self, place: &Place, variant: usize) -> Flow<Option<(Value, Vec<Place>)>> {
        let (definition, tag, payload) = match place {
            Place::Fixed(Rvalue::Enum(own)) => (
                own.definition,
                Place::Fixed(own.tag.into()),
                own.payloads[variant].clone().map(Place::Fixed),
            ),
            Place::Stored(address) if let RegionKind::Enum(definition, parts) = address.region.kind() => {
                let payload = self.payload(address, &parts[1 + variant]);
                (definition, Place::Stored(address.child(&parts[0])), payload.map(Place::Stored))
            }
            Place::OneOf(candidates)
                if let Some(definition) = place.enum_definition()
                    && let Some(tag) = self.part_of_each(candidates, 0) =>
            {
                (definition, tag, self.part_of_each(candidates, 1 + variant))
            }
            _ => return Ok(None),
        };
        let Some(payload) = payload else { return Ok(None) };
        let is_it = self.read_num(&tag)?.is_tag_of(self.b(), &definition.variants[variant]);
        Ok(self.fields(&payload)?.map(|(_, fields)| (is_it, fields)))
    }
}

impl Place {
    /// Each address at which it may be stored. They all hold the same type.
    fn addresses(&self) -> impl Iterator<Item = &Address> {
        let (only, candidates) = match self {
            Self::Fixed(_) => (None, &[][..]),
            Self::Stored(address) => (Some(address), &[][..]),
            Self::OneOf(candidates) => (None, &candidates[..]),
        };
        only.into_iter().chain(candidates.iter().map(|candidate| &candidate.address))
    }

    pub fn is_number(&self) -> bool {
        matches!(self, Self::Fixed(Rvalue::Num(_)))
            || self.addresses().any(|address| {
                matches!(*address.region.kind.borrow(), RegionKind::Var(..) | RegionKind::Cell(_))
            })
    }

    pub fn is_atomic(&self) -> bool {
        self.addresses()
            .any(|address| matches!(&*address.region.kind.borrow(), RegionKind::Cell(cell) if cell.is_atomic))
    }

    /// Whether it may be only a part of an array.
    pub fn is_slice(&self) -> bool {
        matches!(self, Self::Stored(address) if address.is_sliced)
    }

    /// The impls of the struct or enum that it holds.
    pub fn impls(&self) -> Option<Impls> {
        match self {
            Self::Fixed(value) => value.impls(),
            _ => match &*self.addresses().next()?.region.kind.borrow() {
                RegionKind::Record(RecordKind::Struct(ty), _) => Some(ty.name.impls),
                RegionKind::Enum(definition, _) => Some((definition.impls)()),
                _ => None,
            },
        }
    }

    /// The definition of the enum that it holds, if it holds one.
    pub fn enum_definition(&self) -> Option<&'static Definition> {
        match self {
            Self::Fixed(Rvalue::Enum(own)) => Some(own.definition),
            _ if let RegionKind::Enum(definition, _) = *self.addresses().next()?.region.kind.borrow() => {
                Some(definition)
            }
            _ => None,
        }
    }
}
