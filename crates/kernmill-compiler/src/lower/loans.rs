//! Refusing a closure that would see a value which the host's closure does not.
//!
//! A closure without `move` is lowered as borrowing each variable that it mentions. Rust's may hold
//! less: a value that it consumes, or what a reference in a field leads to. Only then does the
//! borrow checker let other code write a scalar between the closure's making and its use of that
//! scalar, so a path with those three steps is what is looked for. Each step leaves a marker among
//! the statements, and the markers are taken out again before the passes run.

use std::rc::Rc;

use kernmill_lang::abi::tree::Closure;
use rustc_hash::{FxHashMap, FxHashSet};

use super::Lower;
use super::storage::{Node, Shape, Stored};
use super::value::Place;
use crate::ir::{Body, Kernel, Label, Position, Stmt, Var};
use crate::{Refusal, Result};

/// An index into [`Loans::all`].
pub type LoanId = usize;

/// One closure's hold on one variable.
struct Loan {
    closure: &'static Closure,
    position: &'static Position,
    /// The clock when the closure was last made.
    made: usize,
    /// It may outlive the turn of the loop that made it, and so meet its successor.
    kept: bool,
}

/// A scalar as one closure sees it. The address only tells apart the slots of one variable.
type Held = (LoanId, *const Node);

enum Step {
    Make(LoanId),
    Overwrite(Held),
    Use(Held),
}

#[derive(Default)]
pub struct Loans {
    all: Vec<Loan>,
    /// By the birth that a variable's slots share.
    of_variable: FxHashMap<usize, Vec<LoanId>>,
    steps: Vec<Step>,
}

/// Markers are assignments to variables that are numbered down from here.
const FIRST_MARKER: u32 = u32::MAX;

impl Lower<'_> {
    /// `place` as `closure` will reach it.
    pub(super) fn lend(&mut self, closure: &'static Closure, mut place: Place) -> Place {
        if let Place::Stored(stored) = &mut place
            && !self.trusted
        {
            self.clock += 1;
            let Loans { all, of_variable, .. } = &mut self.loans;
            let known = of_variable.entry(stored.slot.born).or_default();
            let earlier = known.iter().copied().find(|&id| std::ptr::eq(all[id].closure, closure));
            let id = earlier.unwrap_or_else(|| {
                known.push(all.len());
                all.push(Loan { closure, position: self.b.position, made: 0, kept: false });
                all.len() - 1
            });
            all[id].made = self.clock;
            stored.loans.push(id);
            self.mark(Step::Make(id));
        }
        place
    }

    /// Notes that a scalar is read or written.
    pub(super) fn touch(&mut self, scalar: &Stored, writes: bool) {
        let Some(loans) = self.loans.of_variable.get(&scalar.slot.born) else { return };
        for id in loans.clone() {
            let held = (id, Rc::as_ptr(&scalar.slot));
            if scalar.loans.contains(&id) {
                self.mark(Step::Use(held));
            } else if writes {
                self.mark(Step::Overwrite(held));
            }
        }
    }

    /// A borrow uses every scalar, since a reference that is chosen at run time may lose its loans.
    pub(super) fn touch_all(&mut self, stored: &Stored) {
        match stored.shape() {
            Shape::Record(_, slots) | Shape::Pointer(_, slots) => {
                slots.iter().for_each(|slot| self.touch_all(&stored.child(slot)));
            }
            Shape::Array(_, item) => self.touch_all(&stored.child(&item)),
            _ => self.touch(stored, false),
        }
    }

    /// Notes that a reference to `target` is put in `holder`.
    pub(super) fn keep(&mut self, holder: &Node, target: &Stored) {
        for &id in &target.loans {
            let loan = &mut self.loans.all[id];
            loan.kept |= self.loops.iter().any(|start| (holder.born..loan.made).contains(start));
        }
    }

    fn mark(&mut self, step: Step) {
        let (marker, value) = (Var(FIRST_MARKER - self.loans.steps.len() as u32), self.b.bool(true));
        self.loans.steps.push(step);
        self.b.push(Stmt::Set(marker, value));
    }
}

impl Loans {
    /// Whether some closure has borrowed the variable that `stored` is in.
    pub fn has_lent(&self, stored: &Stored) -> bool {
        self.of_variable.contains_key(&stored.slot.born) && stored.slot.born != 0
    }

    /// Refuses the kernel, or takes the markers out of it.
    pub fn settle(&self, kernel: &mut Kernel) -> Result<()> {
        if self.steps.iter().any(|step| matches!(step, Step::Overwrite(_))) {
            Paths { loans: self, kernel, at_label: FxHashMap::default() }
                .follow(&kernel.body, FxHashSet::default())?;
        }
        if !self.steps.is_empty() {
            self.unmark(&mut kernel.body);
        }
        Ok(())
    }

    fn step(&self, stmt: &Stmt) -> Option<&Step> {
        if let Stmt::Set(var, _) = stmt { self.steps.get((FIRST_MARKER - var.0) as usize) } else { None }
    }

    fn unmark(&self, body: &mut Body) {
        body.retain(|stmt| self.step(stmt).is_none());
        body.iter_mut().flat_map(Stmt::bodies_mut).for_each(|body| self.unmark(body));
    }
}

/// What some path to a point has overwritten.
type Overwritten = FxHashSet<Held>;

struct Paths<'a> {
    loans: &'a Loans,
    kernel: &'a Kernel,
    /// What the breaks seen so far carry to each label.
    at_label: FxHashMap<Label, Overwritten>,
}

impl Paths<'_> {
    /// What is overwritten at the end of `body`, which is nothing if no path gets there.
    fn follow(&mut self, body: &[Stmt], mut state: Overwritten) -> Result<Overwritten> {
        for stmt in body {
            match (stmt, self.loans.step(stmt)) {
                (_, Some(Step::Make(id))) if !self.loans.all[*id].kept => state.retain(|held| held.0 != *id),
                (_, Some(Step::Overwrite(held))) => state.extend([*held]),
                (_, Some(Step::Use(held))) if state.contains(held) => {
                    return Err(Refusal::new(
                        self.loans.all[held.0].position,
                        "a variable that this closure uses is assigned to before the closure is called: \
                         in a kernel, write `move`, or first put what it needs in a variable of its own",
                    ));
                }
                (Stmt::If(_, then, otherwise), _) => {
                    let other = self.follow(otherwise, state.clone())?;
                    state = self.follow(then, state)?;
                    state.extend(other);
                }
                (Stmt::Define(function), _) => drop(self.follow(&function.body, Overwritten::default())?),
                (Stmt::Block(label, body), _) => {
                    state = self.follow(body, state)?;
                    state.extend(self.arrivals(*label));
                }
                (Stmt::Loop(label, body, _), _) => {
                    self.turns(body, state)?;
                    state = self.arrivals(*label);
                }
                (Stmt::For(range), _) => {
                    state = self.turns(&range.body, state)?;
                    state.extend(self.arrivals(range.label));
                }
                (Stmt::Break(label), _) => {
                    self.at_label.entry(*label).or_default().extend(state);
                    return Ok(Overwritten::default());
                }
                (Stmt::Check(ok, ..), _) if self.kernel.constant(*ok) == Some(0) => {
                    return Ok(Overwritten::default());
                }
                _ => {}
            }
        }
        Ok(state)
    }

    /// What is overwritten at the start of any turn.
    fn turns(&mut self, body: &[Stmt], mut state: Overwritten) -> Result<Overwritten> {
        loop {
            let end = self.follow(body, state.clone())?;
            if end.is_subset(&state) {
                return Ok(state);
            }
            state.extend(end);
        }
    }

    fn arrivals(&mut self, label: Label) -> Overwritten {
        self.at_label.remove(&label).unwrap_or_default()
    }
}
