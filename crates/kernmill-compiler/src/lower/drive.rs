//! The loops that run iterators.

use kernmill_lang::abi::intrinsic::Iteration;

use super::iterate::{Adaptor, has_map, is_indexed};
use super::value::{Form, Place, Val};
use super::{Flow, Lower};
use crate::ir::{BinOp, Label, Stmt, Value};

type Consumer<'a, 'b> = &'a mut dyn FnMut(&mut Lower<'b>, Val) -> Flow<()>;

impl<'b> Lower<'b> {
    /// Gives each item to `consume`. An iterator in storage is advanced, so that it can be resumed
    /// after a break. `stop` is the label that ends the whole loop.
    pub(super) fn drive(
        &mut self,
        iterator: Place,
        stop: Label,
        unroll: bool,
        consume: Consumer<'_, 'b>,
    ) -> Flow<()> {
        let place = self.referent(iterator)?;
        let value = self.read(&place)?;
        let Val::Record(Form::Iter(adaptor), fields) = &value else {
            return self.unsupported(&value, "iterating over");
        };
        if !is_indexed(&value) {
            let stored = Place::Stored(self.writable(place)?);
            let places = self.fields(&stored)?.map(|(_, places)| places).unwrap_or_default();
            return self.drive_through(*adaptor, fields, &places, stop, unroll, consume);
        }
        let cursor = |lower: &mut Self, field: usize| match &place {
            Place::Stored(_) => Ok(lower.fields(&place)?.map(|(_, mut places)| places.swap_remove(field))),
            Place::Fixed(_) => Flow::Ok(None),
        };
        let (start, end, cursor, direct) = match &fields[..] {
            [_, Val::Num(start), Val::Num(end)] if counts_by_its_start(&value) => {
                (*start, end.value, cursor(self, 1)?, true)
            }
            _ => {
                let taken = self.num(&fields[0])?;
                let ty = self.b.ty(taken.value);
                (taken.with(self.b.constant(ty, 0)), self.remaining(ty, &value)?, cursor(self, 0)?, false)
            }
        };
        self.count(start.value, end, unroll, &mut |lower, index| {
            if let Some(cursor) = &cursor {
                let before = if direct {
                    index
                } else {
                    lower.num(&fields[0]).map(|taken| lower.b.add(index, taken.value))?
                };
                let next = lower.b.with(BinOp::Add, before, 1);
                lower.write(cursor, &start.with(next).into())?;
            }
            let item = if direct { start.with(index).into() } else { lower.item(&value, index)? };
            consume(lower, item)
        })
    }

    /// Drives an adaptor whose source is not indexed.
    fn drive_through(
        &mut self,
        adaptor: Adaptor,
        fields: &[Val],
        places: &[Place],
        stop: Label,
        unroll: bool,
        consume: Consumer<'_, 'b>,
    ) -> Flow<()> {
        if adaptor == Adaptor::Chain {
            self.exitable(|lower, first| {
                lower.drive(places[1].clone(), first.label, unroll, consume).map(|()| Val::unit())
            })?;
            return self.drive(places[2].clone(), stop, unroll, consume);
        }
        let taken = self.num(&fields[0])?;
        let ty = self.b.ty(taken.value);
        let stop_unless = |lower: &mut Self, go_on: Value| {
            let done = lower.b.not(go_on);
            lower.b.when(done, |b| b.push(Stmt::Break(stop)));
        };
        if adaptor == Adaptor::Flatten {
            // The inner iterator is not kept, so the count only tells whether one was left midway.
            let [between, midway] = [0, 1].map(|n| taken.with(self.b.constant(ty, n)));
            let resumable = self.b.lt(taken.value, midway.value);
            self.check(
                resumable,
                "`flatten` and `flat_map` cannot be resumed in a kernel once they are left early",
            );
            return self.drive(places[1].clone(), stop, unroll, &mut |lower, inner| {
                let inner = Place::Fixed(lower.iterator(inner)?);
                lower.write(&places[0], &midway.into())?;
                lower.exitable(|lower, own| {
                    lower.drive(inner, own.label, unroll, consume).map(|()| Val::unit())
                })?;
                lower.write(&places[0], &between.into())
            });
        }
        let limit = match adaptor {
            Adaptor::Zip => self.remaining(ty, &fields[2])?,
            Adaptor::Take | Adaptor::Skip | Adaptor::StepBy => self.counted(ty, &fields[2])?,
            _ => self.b.constant(ty, 1),
        };
        // `take_while` and `skip_while` set their count when their test fails.
        if matches!(adaptor, Adaptor::Take | Adaptor::TakeWhile) {
            let more = self.b.lt(taken.value, limit);
            stop_unless(self, more);
        }
        self.drive(places[1].clone(), stop, unroll, &mut |lower, mut item| {
            let k = lower.read(&places[0]).and_then(|k| lower.num(&k))?.value;
            let next = lower.b.with(BinOp::Add, k, 1);
            let closure = Place::Fixed(fields.last().cloned().unwrap_or(Val::Unset));
            let tested = vec![Val::reference(Place::Fixed(item.clone()))];
            let keep = match adaptor {
                Adaptor::Filter | Adaptor::TakeWhile => {
                    lower.invoke(closure, tested).and_then(|keep| lower.num(&keep))?.value
                }
                Adaptor::SkipWhile => {
                    let (skipping, no) = (lower.b.lt(k, limit), lower.b.bool(false));
                    let skip = lower.choose(
                        skipping,
                        &mut |lower| lower.invoke(closure.clone(), tested.clone()),
                        &mut |_| Ok(Val::bool(no)),
                    )?;
                    lower.num(&skip).map(|skip| lower.b.not(skip.value))?
                }
                Adaptor::FilterMap => {
                    let option = lower.invoke(closure, vec![item.clone()])?;
                    let [is_some, payload] = option.parts() else { return lower.unset() };
                    item = payload.clone();
                    lower.num(is_some)?.value
                }
                Adaptor::Zip => lower.b.lt(k, limit),
                Adaptor::Skip => lower.b.le(limit, k),
                Adaptor::StepBy => {
                    let phase = lower.b.binary(BinOp::Rem, k, limit);
                    lower.b.with(BinOp::Eq, phase, 0)
                }
                _ => lower.b.bool(true),
            };
            let count = match adaptor {
                Adaptor::TakeWhile => lower.b.select(keep, k, next),
                Adaptor::SkipWhile => lower.b.select(keep, limit, k),
                _ => next,
            };
            lower.write(&places[0], &taken.with(count).into())?;
            let mut pass_on = |lower: &mut Self| {
                lower.transform(adaptor, fields, item.clone(), k).and_then(|item| consume(lower, item))
            };
            if matches!(adaptor, Adaptor::Zip | Adaptor::TakeWhile) {
                stop_unless(lower, keep);
                return pass_on(lower);
            }
            lower.when(keep, &mut pass_on)?;
            if adaptor == Adaptor::Take {
                let more = lower.b.lt(next, limit);
                stop_unless(lower, more);
            }
            Ok(())
        })
    }

    /// An indexed iterator jumps over the skipped items, unless a closure has to run on them.
    pub(super) fn nth(&mut self, iterator: Place, skipped: &Val) -> Flow<Val> {
        let iterator = Place::Stored(self.writable(iterator)?);
        let value = self.read(&iterator)?;
        if !is_indexed(&value) || has_map(&value) {
            let rest = self.adapt(Iteration::Skip, Val::reference(iterator), Some(skipped))?;
            return self.next(Place::Fixed(rest));
        }
        let ty = self.num(&value.parts()[0]).map(|taken| self.b.ty(taken.value))?;
        let (wanted, left) = (self.counted(ty, skipped)?, self.remaining(ty, &value)?);
        let jump = self.b.binary(BinOp::Min, wanted, left);
        let field = usize::from(counts_by_its_start(&value));
        let before = self.num(&value.parts()[field])?;
        let jump = self.b.convert(self.b.ty(before.value), jump);
        let after = before.with(self.b.add(before.value, jump));
        if let Some((_, places)) = self.fields(&iterator)? {
            self.write(&places[field], &after.into())?;
        }
        self.next(iterator)
    }

    pub(super) fn next(&mut self, iterator: Place) -> Flow<Val> {
        self.exitable(|lower, found| {
            lower.exitable(|lower, ended| {
                let yes = lower.b.bool(true);
                lower.drive(iterator, ended.label, false, &mut |lower, item| {
                    lower.leave(found, &Val::option(yes, item))
                })?;
                Ok(Val::unit())
            })?;
            Ok(Val::option(lower.b.bool(false), Val::Unset))
        })
    }
}

/// A range such as `a..b` moves its start as it goes. Every other iterator counts the items that were taken.
fn counts_by_its_start(iterator: &Val) -> bool {
    matches!(iterator, Val::Record(Form::Iter(Adaptor::Range { inclusive: false }), _))
        && matches!(iterator.parts(), [_, Val::Num(_), Val::Num(_)])
}
