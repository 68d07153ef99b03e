//! Blocks, branches and loops.

use std::cell::Cell;
use std::rc::Rc;

use kernmill_lang::abi::tree::{Arm, Kind, Node, Pattern};

use super::storage::Stored;
use super::value::{Place, Val};
use super::{Flow, Lower, Stop, reached};
use crate::ir::{Body, For, Label, Stmt, Value};

/// Where branches that end in one place leave their value.
#[derive(Clone)]
pub struct Join {
    result: Stored,
    reached: Rc<Cell<bool>>,
    /// Some way here leaves a part of the result unwritten, as `None` does its payload.
    is_partial: Rc<Cell<bool>>,
}

/// A loop, a labelled block or a function's body.
#[derive(Clone)]
pub struct Exit {
    pub label: Label,
    pub join: Join,
    /// The end of the current turn, for `continue`.
    turn: Option<Label>,
}

pub type Action<'a, 'b, T> = &'a mut dyn FnMut(&mut Lower<'b>) -> Flow<T>;

impl<'b> Lower<'b> {
    pub(super) fn control(&mut self, expr: Node) -> Flow<Val> {
        match expr.kind {
            Kind::Block(statements, tail) => {
                statements.iter().try_for_each(|statement| self.value(statement).map(drop))?;
                self.maybe(tail)
            }
            Kind::Let(pattern, value, otherwise) => {
                self.declare(pattern, value, otherwise).map(|()| Val::unit())
            }
            Kind::Labelled(body) => {
                self.exitable(|lower, exit| lower.inside(exit, |lower| lower.value(body)))
            }
            Kind::And(left, right) | Kind::Or(left, right) => {
                let left = self.truth(left)?;
                let (mut rest, mut settled) =
                    (|lower: &mut Self| lower.value(right), |_: &mut Self| Ok(Val::bool(left)));
                match expr.kind {
                    Kind::And(..) => self.choose(left, &mut rest, &mut settled),
                    _ => self.choose(left, &mut settled, &mut rest),
                }
            }
            Kind::If(test, then, otherwise) => {
                self.conditional(test, &mut |lower| lower.value(then), &mut |lower| lower.maybe(otherwise))
            }
            Kind::Match(value, arms) => self.place(value).and_then(|place| self.arms(&place, arms)),
            Kind::Loop(test, body, unroll) => {
                self.exitable(|lower, exit| lower.repeat_while(exit, test, body, unroll))
            }
            Kind::For(pattern, items, body, unroll) => {
                let items = self
                    .value(items)
                    .and_then(|value| self.at(&items.position, |lower| lower.iterator(value)))?;
                self.exitable(|lower, exit| {
                    lower.drive(Place::Fixed(items), exit.label, unroll, &mut |lower, item| {
                        lower.bind(pattern, Place::Fixed(item))?;
                        lower.turn(exit, |lower| lower.value(body))
                    })?;
                    Ok(Val::unit())
                })
            }
            Kind::Break(out, value) => {
                self.maybe(value).and_then(|value| self.leave(&self.exit(out), &value))
            }
            Kind::Continue(out) => {
                self.exit(out).turn.into_iter().for_each(|turn| self.b.push(Stmt::Break(turn)));
                Err(Stop::Diverged)
            }
            Kind::Return(value) => {
                self.maybe(value).and_then(|value| self.leave(&self.frame().exits[0].clone(), &value))
            }
            Kind::Try(inner, conversion) => {
                let value = self.value(inner)?;
                self.propagate(&value, self.callee(conversion)?)
            }
            Kind::WhenChecking(check) if self.shape.checked => self.value(check),
            Kind::WhenChecking(_) => Ok(Val::unit()),
            _ => self.mismatched_note(),
        }
    }

    fn declare(
        &mut self,
        pattern: &'static Pattern,
        value: Option<Node>,
        otherwise: Option<Node>,
    ) -> Flow<()> {
        let Some(value) = value else {
            self.declare_only(pattern);
            return Ok(());
        };
        let place = self.place(value)?;
        if let Some(otherwise) = otherwise {
            let matches = self.test(pattern, place.clone())?;
            self.unless(matches, &mut |lower| lower.value(otherwise))?;
        }
        self.at(&value.position, |lower| lower.bind(pattern, place))
    }

    fn exit(&self, out: usize) -> Exit {
        let exits = &self.frame().exits;
        exits[exits.len() - 1 - out].clone()
    }

    fn join(&mut self) -> Join {
        Join { result: self.fresh(), reached: Rc::default(), is_partial: Rc::default() }
    }

    fn arrive(&mut self, join: &Join, value: &Val) -> Flow<()> {
        join.reached.set(true);
        if value.has(&|part| matches!(part, Val::Unset)) {
            join.is_partial.set(true);
        }
        self.store(&join.result, value)
    }

    /// Pushes the statement that ends at `join`, and gives its value.
    fn close(&mut self, stmt: Stmt, join: &Join) -> Flow<Val> {
        // Otherwise an unwritten part would keep its last value, and so its registers, all the way round a loop.
        if join.is_partial.get() {
            self.clear(&join.result)?;
        }
        self.b.push(stmt);
        if join.reached.get() { self.load(&join.result) } else { Err(Stop::Diverged) }
    }

    pub(super) fn leave<T>(&mut self, exit: &Exit, value: &Val) -> Flow<T> {
        self.arrive(&exit.join, value)?;
        self.b.push(Stmt::Break(exit.label));
        Err(Stop::Diverged)
    }

    /// Lowers something that may be left early, with a value either way.
    pub(super) fn exitable(&mut self, lower: impl FnOnce(&mut Self, &Exit) -> Flow<Val>) -> Flow<Val> {
        let (mark, exit) = (self.b.begin(), Exit { label: self.b.label(), join: self.join(), turn: None });
        let result = lower(self, &exit);
        if !exit.join.reached.get() && !crate::ir::breaks_to(self.b.since(mark), exit.label) {
            return result;
        }
        reached(result.and_then(|value| self.arrive(&exit.join, &value)))?;
        let body = self.b.end(mark);
        self.close(Stmt::Block(exit.label, body), &exit.join)
    }

    /// Makes `exit` the innermost target of `break`.
    pub(super) fn inside<T>(&mut self, exit: &Exit, lower: impl FnOnce(&mut Self) -> T) -> T {
        self.frame_mut().exits.push(exit.clone());
        let result = lower(self);
        self.frame_mut().exits.pop();
        result
    }

    pub(super) fn nested<T>(&mut self, lower: impl FnOnce(&mut Self) -> Flow<T>) -> Flow<Body> {
        let mark = self.b.begin();
        self.nesting += 1;
        let result = reached(lower(self));
        self.nesting -= 1;
        result?;
        Ok(self.b.end(mark))
    }

    pub(super) fn when<T>(&mut self, condition: Value, then: Action<'_, 'b, T>) -> Flow<()> {
        if self.b.kernel.constant(condition) != Some(0) {
            let then = self.nested(then)?;
            self.b.push(Stmt::If(condition, then, vec![]));
        }
        Ok(())
    }

    /// Runs `otherwise`, which does not come back, where `condition` is false.
    pub(super) fn unless(&mut self, condition: Value, otherwise: Action<'_, 'b, Val>) -> Flow<()> {
        if self.b.kernel.constant(condition) == Some(0) {
            return otherwise(self).and(Err(Stop::Diverged));
        }
        let failed = self.b.not(condition);
        self.when(failed, otherwise)
    }

    pub(super) fn choose(
        &mut self,
        condition: Value,
        then: Action<'_, 'b, Val>,
        otherwise: Action<'_, 'b, Val>,
    ) -> Flow<Val> {
        if let Some(truth) = self.b.kernel.constant(condition) {
            return if truth == 1 { then(self) } else { otherwise(self) };
        }
        let join = self.join();
        let then = self.nested(|lower| then(lower).and_then(|value| lower.arrive(&join, &value)))?;
        let otherwise =
            self.nested(|lower| otherwise(lower).and_then(|value| lower.arrive(&join, &value)))?;
        self.close(Stmt::If(condition, then, otherwise), &join)
    }

    fn conditional(
        &mut self,
        test: Node,
        then: Action<'_, 'b, Val>,
        otherwise: Action<'_, 'b, Val>,
    ) -> Flow<Val> {
        match test.kind {
            Kind::Matches(pattern, value) => {
                let place = self.place(value)?;
                let matches = self.at(&test.position, |lower| lower.test(pattern, place.clone()))?;
                self.choose(
                    matches,
                    &mut |lower| lower.bind(pattern, place.clone()).and_then(|()| then(lower)),
                    otherwise,
                )
            }
            Kind::And(first, rest) if binds(test) => self.exitable(|lower, exit| {
                let mut skip = |_: &mut Self| Ok(Val::unit());
                let mut all = |lower: &mut Self| then(lower).and_then(|value| lower.leave(exit, &value));
                lower.conditional(
                    first,
                    &mut |lower| lower.conditional(rest, &mut all, &mut |_| Ok(Val::unit())),
                    &mut skip,
                )?;
                otherwise(lower)
            }),
            _ => self.truth(test).and_then(|condition| self.choose(condition, then, otherwise)),
        }
    }

    fn arms(&mut self, place: &Place, arms: &'static [Arm]) -> Flow<Val> {
        self.exitable(|lower, exit| {
            for (k, arm) in arms.iter().enumerate() {
                let alternatives = lower.alternatives(arm, place)?;
                for (j, pattern) in alternatives.iter().enumerate() {
                    // rustc has shown that some arm matches.
                    if k + 1 == arms.len() && j + 1 == alternatives.len() && arm.guard.is_none() {
                        lower.bind(pattern, place.clone())?;
                        return lower.value(&arm.body);
                    }
                    let matches = lower.test(pattern, place.clone())?;
                    lower.when(matches, &mut |lower| {
                        lower.bind(pattern, place.clone())?;
                        let mut take = |lower: &mut Self| {
                            lower.value(&arm.body).and_then(|value| lower.leave(exit, &value))
                        };
                        match arm.guard {
                            Some(guard) => lower.conditional(guard, &mut take, &mut |_| Ok(Val::unit())),
                            None => take(lower),
                        }
                    })?;
                }
            }
            Err(Stop::Diverged)
        })
    }

    /// One turn of the user's loop.
    fn turn(&mut self, exit: &Exit, body: impl FnOnce(&mut Self) -> Flow<Val>) -> Flow<()> {
        let turn = self.b.label();
        let body = self.inside(&Exit { turn: Some(turn), ..exit.clone() }, |lower| lower.nested(body))?;
        self.b.push(Stmt::Block(turn, body));
        Ok(())
    }

    fn repeat_while(&mut self, exit: &Exit, test: Option<Node>, body: Node, unroll: bool) -> Flow<Val> {
        let label = self.b.label();
        let mut stop = |lower: &mut Self| lower.leave(exit, &Val::unit());
        let turns = self.loop_body(&mut |lower| {
            lower.turn(exit, |lower| match test {
                Some(test) if binds(test) => {
                    lower.conditional(test, &mut |lower| lower.value(body), &mut stop)
                }
                Some(test) => lower
                    .truth(test)
                    .and_then(|go_on| lower.unless(go_on, &mut stop))
                    .and_then(|()| lower.value(body)),
                None => lower.value(body),
            })
        })?;
        self.unrolled_loops += usize::from(unroll);
        self.b.push(Stmt::Loop(label, turns, unroll));
        // Only a fault gets here, and it goes on from the end of the enclosing branch.
        Err(Stop::Diverged)
    }

    /// A loop with `index` over `start..end`.
    pub(super) fn count(
        &mut self,
        start: Value,
        end: Value,
        unroll: bool,
        body: &mut dyn FnMut(&mut Self, Value) -> Flow<()>,
    ) -> Flow<()> {
        let (label, mut index) = (self.b.label(), start);
        let body = self.loop_body(&mut |lower| {
            index = lower.b.result(lower.b.ty(start));
            body(lower, index)
        })?;
        self.unrolled_loops += usize::from(unroll);
        self.b.push(Stmt::For(Box::new(For { label, index, start, end, body, unroll })));
        Ok(())
    }

    /// A turn may read a variable whose shape only a later line reveals, as with an `Option` that
    /// starts as `None`. Then the body is lowered again, now that the shape is known.
    fn loop_body(&mut self, lower: Action<'_, 'b, ()>) -> Flow<Body> {
        let (older, mut stale) = (self.clock, self.stale);
        loop {
            self.stale = usize::MAX;
            self.loops.push(older);
            let body = self.nested(&mut *lower)?;
            self.loops.pop();
            let again = self.stale <= older;
            stale = stale.min(self.stale);
            if !again {
                self.stale = stale;
                return Ok(body);
            }
        }
    }
}

/// Whether a condition has a `let` in it.
fn binds(test: Node) -> bool {
    match test.kind {
        Kind::Matches(..) => true,
        Kind::And(left, right) => binds(left) || binds(right),
        _ => false,
    }
}
