//! Loops: each is unrolled in full if it is seen to end within a budget, and otherwise kept.
//!
//! Unrolling works by trial. Iterations are written one after another, with constants folding as they go, and are all
//! taken back if the budget runs out. So a `while` whose condition folds is unrolled as well as a `for` is.

use std::ops::Range;

use super::Simplify;
use crate::ir::*;

/// How far a loop may be unrolled.
#[derive(Clone, Copy)]
struct Budget {
    iterations: usize,
    statements: usize,
}

impl Budget {
    const USUAL: Self = Self { iterations: 32, statements: 1200 };
    /// Unrolling may let a local array live in registers, or give each step of a sorting network or a tree its own
    /// constant strides, whose checks can be proved. Either is worth more code.
    const GENEROUS: Self = Self { iterations: 64, statements: 4800 };
    /// For a loop with `#[unroll]`.
    const ASKED: Self = Self { iterations: 4096, statements: 200_000 };

    /// `None` if the loop is not to be unrolled at all.
    fn of(kernel: &Kernel, stmt: &Stmt, body: &Body, unroll: Unroll) -> Option<Self> {
        let indexes_array =
            |stmt: &Stmt| stmt.access().is_some_and(|access| kernel[access.memory].space == Space::Private);
        let steps_together = || {
            matches!(stmt, Stmt::Loop { .. }) && contains(body, &|inner| matches!(inner, Stmt::Barrier(_)))
        };
        if unroll == Unroll::Fully {
            Some(Self::ASKED)
        } else if let Unroll::By(_) = unroll {
            None
        } else if contains(body, &|stmt| matches!(stmt, Stmt::Call(_))) {
            // A call is short, but stands for much code if the driver inlines it.
            None
        } else if contains(body, &indexes_array) || steps_together() {
            Some(Self::GENEROUS)
        } else {
            Some(Self::USUAL)
        }
    }
}

/// An old loop that may be worth unrolling.
struct Unrollable<'a> {
    label: Label,
    body: &'a Body,
    budget: Budget,
    /// A `For` has one, and a `Loop` does not.
    counter: Option<LoopCounter>,
}

struct LoopCounter {
    index: Value,
    remaining: Range<i128>,
    /// It has `#[unroll]` or a single iteration, or its index picks from a local array.
    must_be_constant: bool,
}

/// Whether the index of some access to a local array is computed from the loop's.
fn picks_from_array(kernel: &Kernel, range: &For) -> bool {
    let mut derived = IdMap::from_iter([(range.index, ())]);
    let mut picks = false;
    walk(&range.body, &mut |stmt| {
        if kernel.uses(stmt).iter().any(|&operand| derived.contains(operand)) {
            stmt.results().iter().for_each(|&result| derived.insert(result, ()));
        }
        picks |= stmt.access().is_some_and(|access| {
            kernel[access.memory].space == Space::Private && derived.contains(access.at)
        });
    });
    picks
}

impl Simplify {
    pub(super) fn unroll_or_keep(&mut self, r: &mut Rewriter, stmt: &Stmt) {
        if !self.unrollable(r, stmt).is_some_and(|unrollable| self.try_unroll(r, unrollable)) {
            self.keep_loop(r, stmt);
        }
    }

    fn unrollable<'a>(&mut self, r: &mut Rewriter, stmt: &'a Stmt) -> Option<Unrollable<'a>> {
        match stmt {
            Stmt::Loop { label, body, unroll } => Some(Unrollable {
                label: *label,
                body,
                budget: Budget::of(r.old, stmt, body, *unroll)?,
                counter: None,
            }),
            Stmt::For(range) => {
                let [start, end] = [range.start, range.end].map(|bound| {
                    let bound = self.value(r, bound);
                    r.b.kernel.constant(bound).map(|bits| r.old[range.index].ty.integer(bits))
                });
                let remaining = start?..end?;
                let budget = Budget::of(r.old, stmt, &range.body, range.unroll)?;
                let is_short = remaining.end - remaining.start <= budget.iterations as i128;
                let must_be_constant = range.unroll == Unroll::Fully
                    || remaining.end - remaining.start < 2
                    || picks_from_array(r.old, range);
                let counter = Some(LoopCounter { index: range.index, remaining, must_be_constant });
                is_short.then_some(Unrollable { label: range.label, body: &range.body, budget, counter })
            }
            _ => None,
        }
    }

    /// Says whether the loop ended within its budget. If not, nothing has been written.
    fn try_unroll(&mut self, r: &mut Rewriter, unrollable: Unrollable) -> bool {
        let Unrollable { label, body, budget, mut counter } = unrollable;
        let mark = r.b.begin();
        let label = r.label(label);
        let known = self.known.clone();
        let exits = self.exits.clone();
        let work_before = self.work;
        for _ in 0..=budget.iterations {
            if r.b.has_left() || counter.as_ref().is_some_and(|counter| counter.remaining.is_empty()) {
                self.close_block(r, mark, label);
                return true;
            }
            // A `Loop` that may or may not have ended by now depends on data.
            let depends_on_data = counter.is_none() && self.exits.iter().any(|exit| exit.label == label);
            // An inner `Loop` that is left takes most of the time, so copies of it would only take longer to compile.
            let gains_little = counter.as_ref().is_some_and(|counter| !counter.must_be_constant)
                && contains(r.b.since(mark), &|stmt| matches!(stmt, Stmt::Loop { .. }));
            if depends_on_data || gains_little || self.work - work_before > budget.statements {
                break;
            }
            if let Some(LoopCounter { index, remaining, .. }) = &mut counter {
                let current = r.b.constant(r.old[*index].ty, remaining.start as u64);
                r.define(*index, current);
                remaining.start += 1;
            }
            self.stmts(r, body);
        }
        r.b.end(mark);
        self.known = known;
        self.exits = exits;
        false
    }

    /// Only the variables that the loop never sets stay known, within it and after it.
    fn keep_loop(&mut self, r: &mut Rewriter, stmt: &Stmt) {
        stmt.bodies().flat_map(|body| assigned(&[body])).for_each(|var| self.known[var.index()] = None);
        self.forget_clobbered();
        let invariant = self.known.clone();
        self.copy_loop(r, stmt, |pass, r, label, body| {
            if let Stmt::For(range) = stmt {
                let index = pass.value(r, range.index);
                let end = pass.value(r, range.end);
                let is_in_range = r.b.lt(index, end);
                r.b.assume(is_in_range, true);
            }
            pass.stmts(r, body);
            pass.take_exit(label);
        });
        self.known = invariant;
    }
}
