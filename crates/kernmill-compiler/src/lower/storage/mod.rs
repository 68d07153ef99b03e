//! Where mutable values live.
//!
//! A variable is a tree of [`Region`]s, with a leaf for each scalar. A leaf is a variable of the IR, or under an array a
//! private memory of its own. Buffers and shared memory are such trees too, with the host's layout.
//!
//! ```text
//! let mut s = State { count: 0u32, recent: [0.0f32; 4] };      count: var0,  recent: 4 x memory0
//! ```
//!
//! A variable's layout is more than its Rust type. It includes which buffer a reference points into, and that is known
//! only once constants have chosen among branches. So a region is *vacant* until something is stored in it, and is
//! then laid out to fit. A vacant region is read only as the variant of an enum, where it means that the enum is some
//! other variant. [`Ages`] sees to it that this still holds in a loop.

mod access;
mod ages;
mod choice;
mod loans;
mod paths;
mod reference;
mod region;
mod sequence;
mod table;

pub use ages::Ages;
pub use choice::Candidate;
use loans::Loans;
pub use paths::{FlowPoint, Paths};
pub use region::{Address, MemoryCell, Region, RegionKind};
pub use sequence::Bounds;

use super::Flow;
use super::scalar::ScalarBuilder;
use super::value::{Place, Rvalue};
use crate::ir::{IrBuilder, Kernel};

pub struct PlaceBuilder<'a> {
    pub scalars: ScalarBuilder<'a>,
    pub ages: Ages,
    pub loans: Loans,
}

impl<'a> PlaceBuilder<'a> {
    pub fn new(scalars: ScalarBuilder<'a>) -> Self {
        Self { scalars, ages: Ages::default(), loans: Loans::default() }
    }

    pub fn b(&mut self) -> &mut IrBuilder {
        self.scalars.b
    }

    pub fn kernel(&self) -> &Kernel {
        &self.scalars.b.kernel
    }

    pub fn refuse<T>(&self, message: impl Into<String>) -> Flow<T> {
        self.scalars.refuse(message)
    }

    /// Refuses what is done to `value`, which `action` describes as in "iterating over".
    pub fn unsupported<T>(&self, action: &str, value: &Rvalue) -> Flow<T> {
        self.refuse(format!("{action} {} cannot be used in a kernel", value.describe()))
    }

    /// A new variable.
    pub fn vacant(&mut self) -> Address {
        let region = Region::vacant(vec![], self.ages.tick());
        Address::whole(self.b(), region)
    }

    /// A new variable that holds `value`.
    pub fn spill(&mut self, value: &Rvalue) -> Flow<Address> {
        let variable = self.vacant();
        self.store(&variable, value)?;
        Ok(variable)
    }

    /// The place itself, or for a temporary a copy that can be written.
    pub fn writable(&mut self, place: Place) -> Flow<Address> {
        match place {
            Place::Fixed(value) => self.spill(&value),
            Place::Stored(address) => Ok(address),
            Place::OneOf(_) => self.refuse(choice::CANNOT_CHOOSE),
        }
    }

    /// Where a new local keeps `value`. An array goes to storage at once, not at each index.
    pub fn local(&mut self, value: Rvalue, is_mutable: bool) -> Flow<Place> {
        let is_indexable = value.has(&|part| matches!(part, Rvalue::Array(_)))
            && !value.has(&|part| matches!(part, Rvalue::Ref(_)));
        if is_mutable || (is_indexable && !value.is_constant(self.kernel())) {
            return self.spill(&value).map(Place::Stored);
        }
        Ok(Place::Fixed(value))
    }

    /// Lets the generated code call what is in `place` by a name.
    pub fn name(&mut self, place: &Place, name: &'static str) {
        match place {
            Place::Fixed(Rvalue::Array(_)) | Place::OneOf(_) => {}
            Place::Fixed(value) => value.numbers().into_iter().for_each(|num| self.b().name(num.value, name)),
            Place::Stored(address) => address.region.name_variables(&mut self.b().kernel, name),
        }
    }
}
