//! The loops that run iterators.

use kernmill_lang::abi::enums::SOME;
use kernmill_tree::Unroll;

use super::indexed::{self, remaining};
use super::into_iter;
use crate::ir::{BinOp, Value};
use crate::lower::control::BreakTarget;
use crate::lower::intrinsics::option_or_result;
use crate::lower::value::{Adaptor, EnumValue, Iter, Place, Rvalue};
use crate::lower::{Flow, Lower, Stop};

/// The body of the loop, which is given each item.
type LoopBody<'a, 'b> = &'a mut dyn FnMut(&mut Lower<'b>, Rvalue) -> Flow<()>;

#[derive(Clone, Copy)]
pub struct IteratorLoop {
    /// What follows the whole loop.
    pub stop: BreakTarget,
    pub unroll: Unroll,
}

impl IteratorLoop {
    /// An iterator that is in storage is advanced, so that it can be resumed after a break.
    pub(in crate::lower) fn run<'b>(
        self,
        lower: &mut Lower<'b>,
        iterator: Place,
        body: LoopBody<'_, 'b>,
    ) -> Flow<()> {
        let place = lower.places.referent(iterator)?;
        let value = lower.places.read(&place)?;
        let Some(own) = Iter::of(&value) else { return lower.places.unsupported("iterating over", &value) };
        if own.is_indexed() {
            return self.run_indexed(lower, &place, &value, own, body);
        }
        let stored = Place::Stored(lower.places.writable(place)?);
        let state = fields(lower, &stored)?;
        match own.adaptor {
            Adaptor::Marked { is_reversed } => self.run_marked(lower, own.source, is_reversed, body),
            Adaptor::Chain => {
                // The count says whether the first part has ended, after which it is never asked again.
                let is_in_first = lower.b().with(BinOp::Eq, own.taken.value, 0);
                lower.when(is_in_first, &mut |lower| {
                    self.run_to_its_end(lower, state[Iter::SOURCE].clone(), body)
                })?;
                let ended = lower.scalars().constant(own.taken.scalar, 1);
                lower.places.write(&state[Iter::TAKEN], &ended.into())?;
                self.run(lower, state[Iter::ARGUMENT].clone(), body)
            }
            Adaptor::Zip if !Iter::of(own.argument()).is_some_and(Iter::is_indexed) => {
                self.run(lower, state[Iter::SOURCE].clone(), &mut |lower, first| {
                    let second = next(lower, state[Iter::ARGUMENT].clone())?;
                    let second = self.unwrap_or_stop(lower, &second)?;
                    body(lower, Rvalue::tuple([first, second]))
                })
            }
            Adaptor::MapWhile => self.run(lower, state[Iter::SOURCE].clone(), &mut |lower, item| {
                let changed = lower.invoke(Place::Fixed(own.argument().clone()), vec![item])?;
                self.unwrap_or_stop(lower, &changed).and_then(|item| body(lower, item))
            }),
            Adaptor::Flatten => self.run_flatten(lower, own, &state, body),
            _ => self.run_adaptor(lower, own, &state, body),
        }
    }

    /// Runs a part of an iterator, whose end is not the whole loop's.
    fn run_to_its_end<'b>(self, lower: &mut Lower<'b>, part: Place, body: LoopBody<'_, 'b>) -> Flow<()> {
        let ended = lower.exitable(&mut |lower, end| {
            Self { stop: end.target, ..self }.run(lower, part.clone(), body).map(|()| Rvalue::unit())
        });
        ended.map(drop)
    }

    /// Calls the user's `next` or `next_back` on `state` until it gives `None`.
    fn run_marked<'b>(
        self,
        lower: &mut Lower<'b>,
        state: &Rvalue,
        is_reversed: bool,
        body: LoopBody<'_, 'b>,
    ) -> Flow<()> {
        let impls = lower.places.referent(Place::Fixed(state.clone()))?.impls();
        let Some(advance) = impls.and_then(|impls| if is_reversed { impls.next_back } else { impls.next })
        else {
            return lower.refuse("`rev` needs an `impl DoubleEndedIterator` that is marked `#[device]`");
        };
        let ended = lower.exitable(&mut |lower, end| {
            lower
                .repeat(self.unroll, &mut |lower| {
                    let item = lower.call(advance, vec![state.clone()], &[])?;
                    Self { stop: end.target, ..self }
                        .unwrap_or_stop(lower, &item)
                        .and_then(|item| body(lower, item))
                })
                .or_else(|stop| if matches!(stop, Stop::Diverged) { Ok(Rvalue::unit()) } else { Err(stop) })
        });
        ended.map(drop)
    }

    fn run_indexed<'b>(
        self,
        lower: &mut Lower<'b>,
        place: &Place,
        value: &Rvalue,
        own: Iter,
        body: LoopBody<'_, 'b>,
    ) -> Flow<()> {
        let state = if let Place::Stored(_) = place { Some(fields(lower, place)?) } else { None };
        if let Some([start, end]) = own.half_open_ends() {
            return lower.count(start.value, end.value, self.unroll, &mut |lower, index| {
                if let Some(state) = &state {
                    let next = lower.b().with(BinOp::Add, index, 1);
                    lower.places.write(&state[Iter::SOURCE], &start.with(next).into())?;
                }
                body(lower, start.with(index).into())
            });
        }
        let ty = lower.b().ty(own.taken.value);
        let zero = lower.b().constant(ty, 0);
        let len = remaining(&mut lower.places, ty, value)?;
        lower.count(zero, len, self.unroll, &mut |lower, index| {
            if let Some(state) = &state {
                let before = lower.b().add(index, own.taken.value);
                let taken = lower.b().with(BinOp::Add, before, 1);
                lower.places.write(&state[Iter::TAKEN], &own.taken.with(taken).into())?;
            }
            let item = indexed::item(lower, value, index)?;
            body(lower, item)
        })
    }

    /// The inner iterator is not kept, so the count only tells whether one was left midway, or the source has ended.
    fn run_flatten<'b>(
        self,
        lower: &mut Lower<'b>,
        own: Iter,
        state: &[Place],
        body: LoopBody<'_, 'b>,
    ) -> Flow<()> {
        let [between, midway, ended] =
            [0, 1, 2].map(|count| lower.scalars().constant(own.taken.scalar, count));
        let is_resumable = lower.b().ne(own.taken.value, midway.value);
        let rule = "`flatten` and `flat_map` cannot be resumed in a kernel once they are left early";
        lower.scalars().check(is_resumable, rule);
        let has_more = lower.b().ne(own.taken.value, ended.value);
        self.stop_unless(lower, has_more)?;
        self.run(lower, state[Iter::SOURCE].clone(), &mut |lower, inner| {
            let inner = Place::Fixed(into_iter(&mut lower.places, inner)?);
            lower.places.write(&state[Iter::TAKEN], &midway.into())?;
            self.run_to_its_end(lower, inner, body)?;
            lower.places.write(&state[Iter::TAKEN], &between.into())
        })?;
        lower.places.write(&state[Iter::TAKEN], &ended.into())
    }

    /// Runs an adaptor that sees each item of its source in turn, and counts them. `take_while` and `skip_while` instead
    /// set their count to 1 when their test fails.
    fn run_adaptor<'b>(
        self,
        lower: &mut Lower<'b>,
        own: Iter,
        state: &[Place],
        body: LoopBody<'_, 'b>,
    ) -> Flow<()> {
        use Adaptor::*;
        let ty = lower.b().ty(own.taken.value);
        let limit = match own.adaptor {
            Zip => remaining(&mut lower.places, ty, own.argument())?,
            Take | Skip | StepBy => indexed::count(&mut lower.places, ty, own.argument())?,
            _ => lower.b().constant(ty, 1),
        };
        if let Take | TakeWhile = own.adaptor {
            let has_more = lower.b().lt(own.taken.value, limit);
            self.stop_unless(lower, has_more)?;
        }
        self.run(lower, state[Iter::SOURCE].clone(), &mut |lower, item| {
            let seen = lower.places.read_num(&state[Iter::TAKEN])?.value;
            let next = lower.b().with(BinOp::Add, seen, 1);
            let Some((is_kept, item)) = sift(lower, own, item, seen, limit)? else { return Ok(()) };
            let count = match own.adaptor {
                TakeWhile => lower.b().select(is_kept, seen, next),
                SkipWhile => lower.b().select(is_kept, limit, seen),
                _ => next,
            };
            lower.places.write(&state[Iter::TAKEN], &own.taken.with(count).into())?;
            let mut pass_on = |lower: &mut Lower<'b>| {
                indexed::transform(lower, own, item.clone(), seen).and_then(|item| body(lower, item))
            };
            if let Zip | TakeWhile = own.adaptor {
                self.stop_unless(lower, is_kept)?;
                return pass_on(lower);
            }
            lower.when(is_kept, &mut pass_on)?;
            if own.adaptor == Take {
                let has_more = lower.b().lt(next, limit);
                self.stop_unless(lower, has_more)?;
            }
            Ok(())
        })
    }

    /// The payload of an `Option`. A `None` ends the loop.
    fn unwrap_or_stop(self, lower: &mut Lower, option: &Rvalue) -> Flow<Rvalue> {
        let (option, _) = option_or_result(&lower.places, option, "iterating over")?;
        let Some([payload]) = option.fields(SOME) else { return lower.break_to(self.stop) };
        let is_some = option.is(lower.b(), SOME);
        self.stop_unless(lower, is_some).map(|()| payload.clone())
    }

    fn stop_unless(self, lower: &mut Lower, goes_on: Value) -> Flow<()> {
        let is_done = lower.b().not(goes_on);
        lower.when(is_done, &mut |lower| lower.break_to(self.stop))
    }
}

fn fields(lower: &mut Lower, iterator: &Place) -> Flow<Vec<Place>> {
    Ok(lower.places.fields(iterator)?.map(|(_, fields)| fields).unwrap_or_default())
}

/// Whether an adaptor that has `seen` so many items keeps this one, and as what. `None` if it never keeps any.
fn sift(
    lower: &mut Lower,
    own: Iter,
    item: Rvalue,
    seen: Value,
    limit: Value,
) -> Flow<Option<(Value, Rvalue)>> {
    let call =
        |lower: &mut Lower, argument| lower.invoke(Place::Fixed(own.argument().clone()), vec![argument]);
    let is_kept = match own.adaptor {
        Adaptor::Filter | Adaptor::TakeWhile => {
            let answer = call(lower, item.clone().borrowed())?;
            lower.places.num(&answer)?.value
        }
        Adaptor::SkipWhile => {
            let is_skipping = lower.b().lt(seen, limit);
            let no = Rvalue::bool(lower.b().bool(false));
            let answer =
                lower.choose(is_skipping, &mut |lower| call(lower, item.clone().borrowed()), &mut |_| {
                    Ok(no.clone())
                })?;
            lower.places.num(&answer).map(|is_skipped| lower.b().not(is_skipped.value))?
        }
        Adaptor::FilterMap => {
            return match call(lower, item)? {
                Rvalue::Enum(option) => {
                    Ok(option.fields(SOME).map(|payload| (option.tag.value, payload[0].clone())))
                }
                other => lower.places.unsupported("`filter_map` to", &other),
            };
        }
        Adaptor::Zip => lower.b().lt(seen, limit),
        Adaptor::Skip => lower.b().le(limit, seen),
        Adaptor::StepBy => {
            let phase = lower.b().binary(BinOp::Rem, seen, limit);
            lower.b().with(BinOp::Eq, phase, 0)
        }
        _ => lower.b().bool(true),
    };
    Ok(Some((is_kept, item)))
}

pub fn next(lower: &mut Lower, iterator: Place) -> Flow<Rvalue> {
    lower.exitable(&mut |lower, found| {
        let once = IteratorLoop { stop: found.target, unroll: Unroll::BySize };
        once.run_to_its_end(lower, iterator.clone(), &mut |lower, item| {
            let some = EnumValue::option(lower.b().bool(true), item);
            lower.leave(found, &some.into())
        })?;
        Ok(EnumValue::none(lower.b()).into())
    })
}

/// An indexed iterator jumps over the skipped items, unless a closure has to run on them.
pub fn nth(lower: &mut Lower, iterator: Place, skipped: &Rvalue) -> Flow<Rvalue> {
    let iterator = Place::Stored(lower.places.writable(iterator)?);
    let value = lower.places.read(&iterator)?;
    let Some(own) = Iter::of(&value).filter(|own| own.is_indexed() && !own.has_map()) else {
        let source = into_iter(&mut lower.places, Rvalue::reference(iterator))?;
        let rest = Adaptor::Skip.over(lower.scalars(), source, Some(skipped.clone()));
        return next(lower, Place::Fixed(rest));
    };
    let ty = lower.b().ty(own.taken.value);
    let wanted = indexed::count(&mut lower.places, ty, skipped)?;
    let left = remaining(&mut lower.places, ty, &value)?;
    let (field, before) =
        own.half_open_ends().map_or((Iter::TAKEN, own.taken), |[start, _]| (Iter::SOURCE, start));
    let b = lower.b();
    let jump = b.binary(BinOp::Min, wanted, left);
    let jump = b.convert(b.ty(before.value), jump);
    let after = before.with(b.add(before.value, jump));
    let state = fields(lower, &iterator)?;
    lower.places.write(&state[field], &after.into())?;
    next(lower, iterator)
}
