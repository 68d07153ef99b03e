//! The IR's branches, blocks and loops, with values that flow out of them.
//!
//! ```text
//! let y = if c { a } else { b };      if c { set var0, a } else { set var0, b }
//!                                     y = get var0
//! ```

use std::cell::Cell;
use std::rc::Rc;

use kernmill_tree::Unroll;

use super::storage::{Address, FlowPoint, Paths};
use super::value::Rvalue;
use super::{Flow, Lower, Stop, reached};
use crate::ir::{self, Body, For, Label, Stmt, Value};

/// Something to lower at a place that is yet to be made.
pub type Action<'a, 'b, T> = &'a mut dyn FnMut(&mut Lower<'b>) -> Flow<T>;

/// The end of a block.
#[derive(Clone, Copy)]
pub struct BreakTarget {
    label: Label,
    point: FlowPoint,
}

/// Where branches that end in one place leave their value.
struct Join {
    result: Address,
    is_reached: Cell<bool>,
    /// Some branch leaves a part of the result unwritten, as `None` does the payload of `Some`.
    is_partial: Cell<bool>,
}

/// The end of a block that has a value: a loop, a labelled block or a function's body.
pub struct Exit {
    pub target: BreakTarget,
    join: Join,
}

impl<'b> Lower<'b> {
    pub(super) fn paths(&mut self) -> &mut Paths {
        &mut self.places.loans.paths
    }

    /// The body of a branch or of a loop.
    fn nested<T>(&mut self, body: impl FnOnce(&mut Self) -> Flow<T>) -> Flow<Body> {
        let mark = self.b().begin();
        self.nesting += 1;
        let outcome = reached(body(self));
        self.nesting -= 1;
        if outcome?.is_none() {
            self.paths().end();
        }
        Ok(self.b().end(mark))
    }

    fn branch(
        &mut self,
        condition: Value,
        then: Action<'_, 'b, ()>,
        otherwise: Action<'_, 'b, ()>,
    ) -> Flow<Stmt> {
        let fork = self.paths().here();
        let then = self.nested(then)?;
        let end_of_then = self.paths().resume(fork);
        let otherwise = self.nested(otherwise)?;
        self.paths().merge(end_of_then);
        Ok(Stmt::If(condition, then, otherwise))
    }

    pub(super) fn when(&mut self, condition: Value, then: Action<'_, 'b, ()>) -> Flow<()> {
        if self.places.kernel().constant(condition) != Some(0) {
            let branch = self.branch(condition, then, &mut |_| Ok(()))?;
            self.b().push(branch);
        }
        Ok(())
    }

    /// Runs `otherwise`, which does not come back, where `condition` is false.
    pub(super) fn unless(&mut self, condition: Value, otherwise: Action<'_, 'b, ()>) -> Flow<()> {
        if self.places.kernel().constant(condition) == Some(0) {
            return otherwise(self).and(Err(Stop::Diverged));
        }
        let has_failed = self.b().not(condition);
        self.when(has_failed, otherwise)
    }

    /// A branch with a value. Under a constant condition, only one side is lowered.
    pub(super) fn choose(
        &mut self,
        condition: Value,
        then: Action<'_, 'b, Rvalue>,
        otherwise: Action<'_, 'b, Rvalue>,
    ) -> Flow<Rvalue> {
        if let Some(truth) = self.places.kernel().constant(condition) {
            return if truth == 1 { then(self) } else { otherwise(self) };
        }
        let join = self.join();
        let branch = self.branch(
            condition,
            &mut |lower| then(lower).and_then(|value| lower.arrive(&join, &value)),
            &mut |lower| otherwise(lower).and_then(|value| lower.arrive(&join, &value)),
        )?;
        self.close(branch, &join)
    }

    fn join(&mut self) -> Join {
        Join { result: self.places.vacant(), is_reached: Cell::new(false), is_partial: Cell::new(false) }
    }

    fn arrive(&mut self, join: &Join, value: &Rvalue) -> Flow<()> {
        join.is_reached.set(true);
        if value.has(&|part| matches!(part, Rvalue::Enum(own) if own.payloads.iter().any(Option::is_none))) {
            join.is_partial.set(true);
        }
        self.places.store(&join.result, value)
    }

    /// Pushes the statement that ends at `join`, and gives its value.
    fn close(&mut self, stmt: Stmt, join: &Join) -> Flow<Rvalue> {
        // Otherwise an unwritten part would keep its last value, and so its registers, all the way round a loop.
        if join.is_partial.get() {
            self.places.clear(&join.result)?;
        }
        self.b().push(stmt);
        if join.is_reached.get() { self.places.load(&join.result) } else { Err(Stop::Diverged) }
    }

    fn break_target(&mut self) -> BreakTarget {
        BreakTarget { label: self.b().label(), point: self.paths().point() }
    }

    pub(super) fn break_to<T>(&mut self, target: BreakTarget) -> Flow<T> {
        self.b().push(Stmt::Break(target.label));
        self.paths().jump(target.point);
        Err(Stop::Diverged)
    }

    pub(super) fn leave<T>(&mut self, exit: &Exit, value: &Rvalue) -> Flow<T> {
        self.arrive(&exit.join, value)?;
        self.break_to(exit.target)
    }

    /// A block that has no value, and that `body` may leave early.
    pub(super) fn block(&mut self, body: &mut dyn FnMut(&mut Self, BreakTarget) -> Flow<()>) -> Flow<()> {
        let target = self.break_target();
        let body = self.nested(|lower| body(lower, target))?;
        self.paths().merge(target.point);
        self.b().push(Stmt::Block(target.label, body));
        Ok(())
    }

    /// Lowers something that may be left early, with a value either way. It is a block only if it is left early.
    pub(super) fn exitable(
        &mut self,
        body: &mut dyn FnMut(&mut Self, &Rc<Exit>) -> Flow<Rvalue>,
    ) -> Flow<Rvalue> {
        let mark = self.b().begin();
        let exit = Rc::new(Exit { target: self.break_target(), join: self.join() });
        let outcome = body(self, &exit);
        if !exit.join.is_reached.get() && !ir::breaks_to(self.b().since(mark), exit.target.label) {
            return outcome;
        }
        if reached(outcome.and_then(|value| self.arrive(&exit.join, &value)))?.is_none() {
            self.paths().end();
        }
        self.paths().merge(exit.target.point);
        let body = self.b().end(mark);
        self.close(Stmt::Block(exit.target.label, body), &exit.join)
    }

    /// A loop that only a break to some outer block can end.
    pub(super) fn repeat<T>(&mut self, unroll: Unroll, body: Action<'_, 'b, ()>) -> Flow<T> {
        let label = self.b().label();
        let body = self.loop_body(unroll, body)?;
        self.b().push(Stmt::Loop { label, body, unroll });
        // Only a fault gets here, and it goes on from the end of the enclosing branch.
        Err(Stop::Diverged)
    }

    /// A loop whose index runs over `start..end`.
    pub(super) fn count(
        &mut self,
        start: Value,
        end: Value,
        unroll: Unroll,
        body: &mut dyn FnMut(&mut Self, Value) -> Flow<()>,
    ) -> Flow<()> {
        let label = self.b().label();
        let ty = self.b().ty(start);
        let mut index = start;
        let body = self.loop_body(unroll, &mut |lower| {
            index = lower.b().result(ty);
            body(lower, index)
        })?;
        self.b().push(Stmt::For(Box::new(For { label, index, start, end, body, unroll })));
        Ok(())
    }

    /// [`Ages`](super::storage::Ages) says why a body may be lowered more than once.
    fn loop_body(&mut self, unroll: Unroll, body: Action<'_, 'b, ()>) -> Flow<Body> {
        self.unrolled_loops += usize::from(unroll == Unroll::Fully);
        let head = self.paths().advance();
        loop {
            let outside = self.places.ages.enter_loop();
            let statements = self.nested(&mut *body)?;
            self.paths().jump(head);
            self.paths().resume(head);
            if !self.places.ages.leave_loop(outside) {
                return Ok(statements);
            }
        }
    }
}
