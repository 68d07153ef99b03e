//! References that are kept in variables, and whose target may be chosen at run time.
//!
//! The IR has no pointers. So a variable that holds a reference lists each target that is ever stored in it, and keeps the
//! number of the present one. A use of the reference is a branch for each.
//!
//! ```text
//! let r = if c { &mut p.x } else { &mut p.y };      if c { which = 0 } else { which = 1 }
//! *r = 5;                                           if which == 0 { p.x = 5 } else { p.y = 5 }
//! ```

use std::rc::Rc;

use kernmill_lang::abi::types::Scalar;

use super::{Address, PlaceBuilder, Region, RegionKind};
use crate::ir::{BinOp, Stmt, Ty, Value};
use crate::lower::value::{Place, RecordKind, Rvalue};
use crate::lower::{Flow, reached};

pub const CANNOT_CHOOSE: &str = "a kernel cannot choose at run time which buffer or variable this reference points into: \
                                 choose between the values, or between two ranges of one array";

/// One of the places that a reference may lead to.
#[derive(Clone)]
pub struct Candidate {
    pub is_chosen: Value,
    pub address: Address,
}

/// Whether it is made only of numbers, in tuples, structs and enums.
fn can_be_chosen(target: &Address) -> bool {
    target.region.all(&|kind| match kind {
        RegionKind::Cell(cell) => !cell.is_atomic,
        RegionKind::Record(kind, _) => matches!(kind, RecordKind::Tuple | RecordKind::Struct(_)),
        RegionKind::Var(..) | RegionKind::Enum(..) | RegionKind::Vacant { .. } => true,
        RegionKind::Array { .. } | RegionKind::Borrowed(_) | RegionKind::Pointer(..) => false,
    })
}

impl PlaceBuilder<'_> {
    /// Does `action` to the candidate that is chosen.
    pub(super) fn for_chosen(
        &mut self,
        candidates: &[Candidate],
        action: &mut dyn FnMut(&mut Self, &Address) -> Flow<()>,
    ) -> Flow<()> {
        let [first, others @ ..] = candidates else { return Ok(()) };
        if others.is_empty() {
            return action(self, &first.address);
        }
        let mark = self.b().begin();
        reached(action(self, &first.address))?;
        let then = self.b().end(mark);
        let mark = self.b().begin();
        reached(self.for_chosen(others, action))?;
        let otherwise = self.b().end(mark);
        self.b().push(Stmt::If(first.is_chosen, then, otherwise));
        Ok(())
    }

    pub(super) fn load_chosen(&mut self, candidates: &[Candidate]) -> Flow<Rvalue> {
        let result = self.vacant();
        self.for_chosen(candidates, &mut |places, address| {
            places.load(address).and_then(|value| places.store(&result, &value))
        })?;
        self.load(&result)
    }

    /// Where the reference in `holder` leads. The other two are those of its [`RegionKind::Pointer`].
    pub(super) fn load_pointer(
        &mut self,
        holder: &Address,
        mut targets: Vec<Address>,
        regions: &[Rc<Region>],
    ) -> Flow<Place> {
        for (target, region) in targets.iter_mut().zip(&regions[1..]) {
            let numbers = self.load(&holder.child(region))?.numbers();
            target.parts().zip(numbers).for_each(|(part, num)| *part = num.value);
        }
        if targets.len() == 1 {
            return Ok(Place::Stored(targets.swap_remove(0)));
        }
        let which = self.read_num(&Place::Stored(holder.child(&regions[0])))?.value;
        let candidate = |(address, k)| Candidate { is_chosen: self.b().with(BinOp::Eq, which, k), address };
        Ok(Place::OneOf(targets.into_iter().zip(0..).map(candidate).collect()))
    }

    /// Makes the pointer in `holder` lead to `target`.
    pub(super) fn store_pointer(&mut self, holder: &Address, target: &Address) -> Flow<()> {
        let RegionKind::Pointer(mut targets, mut regions) = holder.region.kind() else {
            return self.refuse(CANNOT_CHOOSE);
        };
        let listed = targets.iter().position(|known| Rc::ptr_eq(&known.region, &target.region));
        let which = listed.unwrap_or(targets.len());
        // The first target decides whether there can be others, and so whether their number is kept.
        let keeps_number = if targets.is_empty() { can_be_chosen(target) } else { !regions[0].is_vacant() };
        let mut has_grown = false;
        if listed.is_none() {
            // What an iterator or a closure owns is kept by reference, and the next iteration would overwrite it.
            if self.ages.outlasts_iteration(holder.region.birth, target.region.birth) {
                return self.refuse(
                    "an iterator, closure or reference that is made in a loop cannot be kept outside it in a kernel",
                );
            }
            has_grown = which > 0;
            if has_grown && !(keeps_number && can_be_chosen(target)) {
                return self.refuse(CANNOT_CHOOSE);
            }
            targets.push(target.clone());
            regions.push(Region::vacant(vec![], holder.region.birth));
        }
        self.loans.note_kept(&self.ages, holder.region.birth, target);

        // What is known of a target must be true of every reference to it that is stored here.
        let known = &mut targets[which];
        let loans = known.loans.len();
        known.loans.retain(|loan| target.loans.contains(loan));
        has_grown |= (target.is_sliced && !known.is_sliced) || known.loans.len() < loans;
        known.is_sliced |= target.is_sliced;
        holder.region.kind.replace(RegionKind::Pointer(targets, regions.clone()));
        if has_grown {
            self.ages.note_growth(holder.region.birth);
        }

        if keeps_number {
            let number = self.scalars.constant(Scalar::U32, which as u64);
            self.store(&holder.child(&regions[0]), &number.into())?;
        }
        let as_number = |&mut part: &mut Value| match self.b().ty(part) {
            Ty::Bool => Rvalue::bool(part),
            _ => Rvalue::usize(part),
        };
        let parts = Vec::from_iter(target.clone().parts().map(as_number));
        self.store(&holder.child(&regions[1 + which]), &Rvalue::tuple(parts))
    }

    /// The same part of each candidate that has it.
    pub(super) fn part_of_each(&mut self, candidates: &[Candidate], k: usize) -> Option<Place> {
        let part = |candidate: &Candidate| {
            let region = candidate.address.region.kind().children().get(k)?.clone();
            Some(Candidate { address: self.payload(&candidate.address, &region)?, ..*candidate })
        };
        let parts: Rc<[_]> = candidates.iter().filter_map(part).collect();
        (!parts.is_empty()).then_some(Place::OneOf(parts))
    }
}
