//! Rust's `if`, `match`, loops and early exits.

use std::rc::Rc;

use kernmill_lang::abi::description::Callee;
use kernmill_tree::Unroll;

use super::Enclosing;
use crate::hir::{Arm, Condition, Expr, Pattern};
use crate::lower::control::{Action, Exit};
use crate::lower::intrinsics::option_or_result;
use crate::lower::iterators::{self, IteratorLoop};
use crate::lower::value::{EnumValue, Place, Rvalue};
use crate::lower::{Flow, Lower, Stop};

impl<'b> Lower<'b> {
    pub(super) fn let_statement(
        &mut self,
        pattern: &Pattern,
        value: &Expr,
        otherwise: Option<&Expr>,
    ) -> Flow<()> {
        let place = self.place_for(value, pattern.usage())?;
        if let Some(otherwise) = otherwise {
            let matches = self.test(pattern, place.clone())?;
            self.unless(matches, &mut |lower| lower.value(otherwise).map(drop))?;
        }
        self.at(value.position, |lower| lower.bind(pattern, place))
    }

    pub(super) fn conditional(
        &mut self,
        condition: &Condition,
        then: Action<'_, 'b, Rvalue>,
        otherwise: Action<'_, 'b, Rvalue>,
    ) -> Flow<Rvalue> {
        match condition {
            Condition::Test(test) => self.truth(test).and_then(|holds| self.choose(holds, then, otherwise)),
            Condition::Let { pattern, value, position } => {
                let place = self.place_for(value, pattern.usage())?;
                let matches = self.at(position, |lower| lower.test(pattern, place.clone()))?;
                let mut bound =
                    |lower: &mut Self| lower.bind(pattern, place.clone()).and_then(|()| then(lower));
                self.choose(matches, &mut bound, otherwise)
            }
            // `then` jumps over `otherwise`, which is thus lowered once however many parts can fail.
            Condition::Chain(first, rest) => self.exitable(&mut |lower, exit| {
                let mut taken = |lower: &mut Self| then(lower).and_then(|value| lower.leave(exit, &value));
                lower.only_if(first, &mut |lower| lower.only_if(rest, &mut taken))?;
                otherwise(lower)
            }),
        }
    }

    /// An `if` with no `else`.
    fn only_if(&mut self, condition: &Condition, then: Action<'_, 'b, Rvalue>) -> Flow<Rvalue> {
        self.conditional(condition, then, &mut |_| Ok(Rvalue::unit()))
    }

    pub(super) fn arms(&mut self, place: &Place, arms: &[Arm]) -> Flow<Rvalue> {
        self.exitable(&mut |lower, exit| {
            for (number, arm) in arms.iter().enumerate() {
                let alternatives = lower.alternatives(arm, place)?;
                for (k, pattern) in alternatives.iter().enumerate() {
                    // rustc has shown that some arm matches.
                    if number + 1 == arms.len() && k + 1 == alternatives.len() && arm.guard.is_none() {
                        lower.bind(pattern, place.clone())?;
                        return lower.value(&arm.body);
                    }
                    lower.try_arm(arm, pattern, place, exit)?;
                }
            }
            Err(Stop::Diverged)
        })
    }

    /// Leaves by `exit` with the arm's value, if `pattern` matches and the guard holds.
    fn try_arm(&mut self, arm: &Arm, pattern: &Pattern, place: &Place, exit: &Exit) -> Flow<()> {
        let matches = self.test(pattern, place.clone())?;
        self.when(matches, &mut |lower| {
            lower.bind(pattern, place.clone())?;
            let mut taken =
                |lower: &mut Self| lower.value(&arm.body).and_then(|value| lower.leave(exit, &value));
            match &arm.guard {
                Some(guard) => lower.only_if(guard, &mut taken).map(drop),
                None => taken(lower).map(drop),
            }
        })
    }

    /// Makes `enclosing` the innermost target of `break` while `body` is lowered.
    fn inside(&mut self, enclosing: Enclosing, body: Action<'_, 'b, Rvalue>) -> Flow<Rvalue> {
        self.frame_mut().enclosing.push(enclosing);
        let outcome = body(self);
        self.frame_mut().enclosing.pop();
        outcome
    }

    pub(super) fn labelled_block(&mut self, body: &Expr) -> Flow<Rvalue> {
        self.exitable(&mut |lower, exit| {
            lower.inside(Enclosing { exit: exit.clone(), iteration: None }, &mut |lower| lower.value(body))
        })
    }

    /// One iteration of the loop that ends at `exit`.
    fn iteration(&mut self, exit: &Rc<Exit>, body: Action<'_, 'b, Rvalue>) -> Flow<()> {
        self.block(&mut |lower, end| {
            lower.inside(Enclosing { exit: exit.clone(), iteration: Some(end) }, body).map(drop)
        })
    }

    pub(super) fn while_loop(
        &mut self,
        condition: Option<&Condition>,
        body: &Expr,
        unroll: Unroll,
    ) -> Flow<Rvalue> {
        self.exitable(&mut |lower, exit| {
            let unit = Rvalue::unit();
            let mut once = |lower: &mut Self| match condition {
                None => lower.value(body),
                Some(Condition::Test(test)) => {
                    let goes_on = lower.truth(test)?;
                    lower.unless(goes_on, &mut |lower| lower.leave(exit, &unit))?;
                    lower.value(body)
                }
                Some(binding) => lower.conditional(binding, &mut |lower| lower.value(body), &mut |lower| {
                    lower.leave(exit, &unit)
                }),
            };
            lower.repeat(unroll, &mut |lower| lower.iteration(exit, &mut once))
        })
    }

    pub(super) fn for_loop(
        &mut self,
        pattern: &Pattern,
        items: &Expr,
        body: &Expr,
        unroll: Unroll,
    ) -> Flow<Rvalue> {
        let iterable = self.value(items)?;
        let iterator = self.at(items.position, |lower| iterators::into_iter(&mut lower.places, iterable))?;
        self.exitable(&mut |lower, exit| {
            let iterator = Place::Fixed(iterator.clone());
            IteratorLoop { stop: exit.target, unroll }.run(lower, iterator, &mut |lower, item| {
                lower.bind(pattern, Place::Fixed(item))?;
                lower.iteration(exit, &mut |lower| lower.value(body))
            })?;
            Ok(Rvalue::unit())
        })
    }

    fn enclosing(&self, levels: usize) -> Enclosing {
        let enclosing = &self.frame().enclosing;
        enclosing[enclosing.len() - 1 - levels].clone()
    }

    pub(super) fn break_out<T>(&mut self, levels: usize, value: &Rvalue) -> Flow<T> {
        self.leave(&self.enclosing(levels).exit, value)
    }

    pub(super) fn continue_loop<T>(&mut self, levels: usize) -> Flow<T> {
        self.break_to(self.enclosing(levels).iteration.expect("rustc lets only a loop be continued"))
    }

    pub(super) fn return_value<T>(&mut self, value: &Rvalue) -> Flow<T> {
        self.break_out(self.frame().enclosing.len() - 1, value)
    }

    /// `operand?`. An error goes through `conversion`, which is its `From::from`.
    pub(super) fn propagate(&mut self, operand: &Rvalue, conversion: Callee) -> Flow<Rvalue> {
        let (operand, success) = option_or_result(&self.places, operand, "`?` on")?;
        let failure = 1 - success;
        if let Some(errors) = operand.fields(failure) {
            let is_success = operand.is(self.b(), success);
            self.unless(is_success, &mut |lower| {
                let converted = errors.iter().map(|error| lower.call(conversion, vec![error.clone()], &[]));
                let converted = converted.collect::<Flow<_>>()?;
                let result = EnumValue::new(lower.b(), operand.definition, failure, converted);
                lower.return_value(&result.into())
            })?;
        }
        operand.fields(success).map_or(Err(Stop::Diverged), |payload| Ok(payload[0].clone()))
    }
}
