//! Refusing a closure that would see a value which the host's closure does not.
//!
//! A closure without `move` is lowered as borrowing each variable that it mentions. Rust's may hold less: a value that it
//! consumes, or what a reference in a field leads to. Only then does the borrow checker allow these three steps:
//!
//! ```text
//! let f = || consume(s);      // The closure is made.
//! s = other;                  // Other code overwrites the variable.
//! f();                        // The closure uses it.
//! ```
//!
//! So a path through those three, for one scalar, is what is looked for.

use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::ages::Birth;
use super::{Address, Ages, FlowPoint, Paths, Region, RegionKind};
use crate::ir::Position;
use crate::{Refusal, Result};

/// An index into [`Loans::all`].
pub type LoanId = usize;

/// One closure's hold on one variable.
struct CaptureLoan {
    /// The position of the closure's body, whose address tells it from other closures.
    closure: &'static Position,
    /// The line that a refusal names.
    position: &'static Position,
    last_made: Birth,
    /// The closure may outlast the iteration that made it, and so meet its successor.
    is_kept: bool,
}

/// A scalar as one closure sees it. The pointer only tells apart the regions of one variable.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct LentScalar(LoanId, *const Region);

#[derive(Clone, Copy, PartialEq)]
enum LoanEvent {
    Make(LoanId),
    Overwrite(LentScalar),
    Use(LentScalar),
}

#[derive(Default)]
pub struct Loans {
    pub paths: Paths,
    all: Vec<CaptureLoan>,
    of_variable: FxHashMap<Birth, Vec<LoanId>>,
    events: Vec<(FlowPoint, LoanEvent)>,
}

impl Loans {
    fn record(&mut self, event: LoanEvent) {
        self.events.push((self.paths.advance(), event));
    }

    /// Lends `variable` to a closure that is being made at `position`.
    pub fn lend(
        &mut self,
        ages: &mut Ages,
        variable: &mut Address,
        closure: &'static Position,
        position: &'static Position,
    ) {
        let loans = self.of_variable.entry(variable.region.birth).or_default();
        let earlier = loans.iter().copied().find(|&id| std::ptr::eq(self.all[id].closure, closure));
        let id = earlier.unwrap_or_else(|| {
            self.all.push(CaptureLoan { closure, position, last_made: Birth::default(), is_kept: false });
            *loans.push_mut(self.all.len() - 1)
        });
        self.all[id].last_made = ages.tick();
        variable.loans.push(id);
        self.record(LoanEvent::Make(id));
    }

    /// Whether some closure has borrowed the variable that `address` is in.
    pub fn has_lent(&self, address: &Address) -> bool {
        address.region.birth != Birth::default() && self.of_variable.contains_key(&address.region.birth)
    }

    pub(super) fn note_read(&mut self, scalar: &Address) {
        for &id in &scalar.loans {
            self.record(LoanEvent::Use(LentScalar(id, Rc::as_ptr(&scalar.region))));
        }
    }

    pub(super) fn note_write(&mut self, scalar: &Address) {
        self.note_read(scalar);
        let loans = self.of_variable.get(&scalar.region.birth).cloned().unwrap_or_default();
        for id in loans.into_iter().filter(|id| !scalar.loans.contains(id)) {
            self.record(LoanEvent::Overwrite(LentScalar(id, Rc::as_ptr(&scalar.region))));
        }
    }

    /// A borrow uses every scalar, since a reference that is chosen at run time may lose its loans.
    pub(super) fn note_borrow(&mut self, address: &Address) {
        if address.loans.is_empty() {
            return;
        }
        match address.region.kind() {
            RegionKind::Var(..) | RegionKind::Cell(_) | RegionKind::Vacant { .. } => self.note_read(address),
            other => other.children().iter().for_each(|child| self.note_borrow(&address.child(child))),
        }
    }

    /// Notes that a reference to `target` is put in the variable `holder`.
    pub(super) fn note_kept(&mut self, ages: &Ages, holder: Birth, target: &Address) {
        for &id in &target.loans {
            let loan = &mut self.all[id];
            loan.is_kept |= ages.outlasts_iteration(holder, loan.last_made);
        }
    }

    /// Refuses the kernel if some path leads from an overwrite to a use, and the closure is not made again on the way.
    pub fn validate(&self) -> Result<()> {
        let mut overwrites = FxHashMap::<LentScalar, Vec<FlowPoint>>::default();
        for &(point, event) in &self.events {
            if let LoanEvent::Overwrite(scalar) = event {
                overwrites.entry(scalar).or_default().push(point);
            }
        }
        if overwrites.is_empty() {
            return Ok(());
        }
        let successors = self.paths.successors();
        let mut event_at = vec![None; successors.len()];
        self.events.iter().for_each(|&(point, event)| event_at[point.0] = Some(event));
        let is_used_after = |scalar: LentScalar, mut pending: Vec<FlowPoint>| {
            let renewal = (!self.all[scalar.0].is_kept).then_some(LoanEvent::Make(scalar.0));
            let mut is_visited = vec![false; successors.len()];
            while let Some(FlowPoint(point)) = pending.pop() {
                if event_at[point] == Some(LoanEvent::Use(scalar)) {
                    return true;
                }
                let is_renewed = renewal.is_some() && event_at[point] == renewal;
                if !is_renewed && !std::mem::replace(&mut is_visited[point], true) {
                    pending.extend(&successors[point]);
                }
            }
            false
        };
        let broken = overwrites
            .into_iter()
            .filter_map(|(scalar, points)| is_used_after(scalar, points).then_some(scalar.0));
        broken.min().map_or(Ok(()), |id| {
            Err(Refusal::new(
                self.all[id].position,
                "a variable that this closure uses is assigned to before the closure is called: \
                 in a kernel, write `move`, or first put what it needs in a variable of its own",
            ))
        })
    }
}
