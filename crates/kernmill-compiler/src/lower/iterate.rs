//! Iterators, which become counted loops.
//!
//! Most chains are *indexed*: their length is known before the loop, and any item can be made from
//! its number. A filter ends that, and the adaptors above it count for themselves inside the loop.

use kernmill_lang::abi::intrinsic::Iteration;
use kernmill_lang::abi::types::Scalar;

use super::value::{Form, Num, Place, Val};
use super::{Flow, Lower};
use crate::ir::{BinOp, Ty, Value};

/// Its record holds how many items have been taken, and then the fields listed here.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Adaptor {
    /// Start and end, either of which may be `()`.
    Range {
        inclusive: bool,
    },
    /// A slice.
    Elements {
        mutable: bool,
    },
    /// A slice and a size.
    Chunks {
        exact: bool,
    },
    Windows,
    /// An iterator.
    Rev,
    Enumerate,
    Copied,
    Flatten,
    /// An iterator and a count.
    StepBy,
    Take,
    Skip,
    /// Two iterators.
    Zip,
    Chain,
    /// An iterator and a reference to a closure.
    Map,
    Filter,
    FilterMap,
    TakeWhile,
    SkipWhile,
}

pub fn is_indexed(iterator: &Val) -> bool {
    let Val::Record(Form::Iter(adaptor), fields) = iterator else { return false };
    match adaptor {
        Adaptor::Range { .. } | Adaptor::Elements { .. } | Adaptor::Chunks { .. } | Adaptor::Windows => true,
        Adaptor::Filter
        | Adaptor::FilterMap
        | Adaptor::TakeWhile
        | Adaptor::SkipWhile
        | Adaptor::Chain
        | Adaptor::Flatten => false,
        // A closure runs on the items that are skipped, too.
        Adaptor::Skip | Adaptor::StepBy if has_map(&fields[1]) => false,
        Adaptor::Zip => is_indexed(&fields[1]) && is_indexed(&fields[2]),
        _ => is_indexed(&fields[1]),
    }
}

pub fn has_map(iterator: &Val) -> bool {
    iterator.has(&|part| matches!(part, Val::Record(Form::Iter(Adaptor::Map), _)))
}

/// Whether it may leave out items of a `map`. From the back, Rust runs the closure on those too.
fn cuts_a_map(iterator: &Val) -> bool {
    use Adaptor::{Skip, StepBy, Take, Zip};
    iterator
        .has(&|part| matches!(part, Val::Record(Form::Iter(Skip | StepBy | Take | Zip), _)) && has_map(part))
}

impl Lower<'_> {
    pub(super) fn range(&mut self, ends: [Val; 2], inclusive: bool) -> Val {
        self.adaptor(Adaptor::Range { inclusive }, ends.into())
    }

    /// Items are counted in 64 bits only where the source needs it.
    pub(super) fn adaptor(&mut self, adaptor: Adaptor, fields: Vec<Val>) -> Val {
        let first = |field: &Val| {
            if let Val::Record(Form::Iter(_), own) = field { own[0].clone() } else { field.clone() }
        };
        let wide = fields.iter().any(
            |field| matches!(first(field), Val::Num(num) if matches!(num.scalar, Scalar::U64 | Scalar::I64)),
        );
        let scalar = if wide { Scalar::U64 } else { Scalar::Usize };
        let taken = Num::new(scalar, self.b.constant(self.ty(scalar), 0));
        Val::record(Form::Iter(adaptor), [taken.into()].into_iter().chain(fields))
    }

    pub(super) fn elements(&mut self, place: Place, mutable: bool) -> Flow<Val> {
        let slice = Val::reference(self.sequence(place)?.place());
        Ok(self.adaptor(Adaptor::Elements { mutable }, vec![slice]))
    }

    /// `IntoIterator::into_iter`.
    pub(super) fn iterator(&mut self, value: Val) -> Flow<Val> {
        let referent = self.referent(Place::Fixed(value.clone()))?;
        if let Some((Form::Iter(_), _)) = self.fields(&referent)? {
            return Ok(value);
        }
        if self.try_sequence(referent.clone())?.is_none() {
            let value = self.read(&referent)?;
            return self.refuse(format!(
                "iterating over {} cannot be used in a kernel: only ranges, slices, arrays and their adaptors can",
                value.describe()
            ));
        }
        let elements = self.elements(referent, true)?;
        Ok(if let Val::Ref(_) = value { elements } else { self.adaptor(Adaptor::Copied, vec![elements]) })
    }

    /// A method that takes an iterator and gives another.
    pub(super) fn adapt(&mut self, method: Iteration, inner: Val, argument: Option<&Val>) -> Flow<Val> {
        let adaptor = match method {
            Iteration::IntoIter => return self.iterator(inner),
            Iteration::Rev => return self.iterator(inner).and_then(|inner| self.reversed(inner)),
            Iteration::FlatMap => {
                return self
                    .adapt(Iteration::Map, inner, argument)
                    .and_then(|inner| self.adapt(Iteration::Flatten, inner, None));
            }
            Iteration::Flatten => Adaptor::Flatten,
            Iteration::Enumerate => Adaptor::Enumerate,
            Iteration::Copied | Iteration::Cloned => Adaptor::Copied,
            Iteration::StepBy => Adaptor::StepBy,
            Iteration::Take => Adaptor::Take,
            Iteration::Skip => Adaptor::Skip,
            Iteration::Zip => Adaptor::Zip,
            Iteration::Map => Adaptor::Map,
            Iteration::Filter => Adaptor::Filter,
            Iteration::TakeWhile => Adaptor::TakeWhile,
            Iteration::SkipWhile => Adaptor::SkipWhile,
            Iteration::FilterMap => Adaptor::FilterMap,
            Iteration::Chain => Adaptor::Chain,
            Iteration::Next | Iteration::Nth => unreachable!("{method:?} gives an item"),
        };
        let mut fields = vec![self.iterator(inner)?];
        if let Some(argument) = argument {
            fields.push(match adaptor {
                Adaptor::Zip | Adaptor::Chain => self.iterator(argument.clone())?,
                Adaptor::Map
                | Adaptor::Filter
                | Adaptor::FilterMap
                | Adaptor::TakeWhile
                | Adaptor::SkipWhile => self.borrow(Place::Fixed(argument.clone()), true)?,
                _ => argument.clone(),
            });
        }
        if adaptor == Adaptor::StepBy {
            fields[1] = self.positive(&fields[1], "the step of `step_by` is zero")?;
        }
        if adaptor == Adaptor::Zip && !is_indexed(&fields[1]) {
            return self.refuse(
                "the argument of `zip` must have a known length in a kernel: zip first, and then filter",
            );
        }
        Ok(self.adaptor(adaptor, fields))
    }

    /// A size that is safe to divide by, after a fault if it is zero.
    pub(super) fn positive(&mut self, size: &Val, title: &'static str) -> Flow<Val> {
        let size = self.num(size)?.value;
        let ok = self.b.nonzero(size);
        self.check(ok, title);
        Ok(Val::usize(self.b.select_or(ok, size, 1)))
    }

    fn reversed(&mut self, inner: Val) -> Flow<Val> {
        match &inner {
            _ if cuts_a_map(&inner) => self.refuse(
                "`rev` cannot follow `skip`, `step_by`, `take` or `zip` of a `map` in a kernel: put the `map` last",
            ),
            _ if is_indexed(&inner) => Ok(self.adaptor(Adaptor::Rev, vec![inner])),
            Val::Record(
                Form::Iter(adaptor @ (Adaptor::Map | Adaptor::Filter | Adaptor::FilterMap | Adaptor::Copied)),
                fields,
            ) => {
                let source = self.reversed(fields[1].clone())?;
                Ok(self.adaptor(*adaptor, [&[source], &fields[2..]].concat()))
            }
            Val::Record(Form::Iter(Adaptor::Chain), fields) => {
                let parts = vec![self.reversed(fields[2].clone())?, self.reversed(fields[1].clone())?];
                Ok(self.adaptor(Adaptor::Chain, parts))
            }
            _ => self.refuse("`rev` cannot be used on this iterator in a kernel: reverse its source instead"),
        }
    }

    pub(super) fn counted(&mut self, ty: Ty, value: &Val) -> Flow<Value> {
        let value = self.num(value)?.value;
        Ok(self.b.convert(ty, value))
    }

    fn less_or_zero(&mut self, a: Value, b: Value) -> Value {
        let most = if self.b.kernel.constant(b) == Some(0) { a } else { self.b.binary(BinOp::Max, a, b) };
        self.b.binary(BinOp::Sub, most, b)
    }

    fn div_ceil(&mut self, a: Value, b: Value) -> Value {
        let (quotient, remainder) = (self.b.binary(BinOp::Div, a, b), self.b.binary(BinOp::Rem, a, b));
        let extra = self.b.with(BinOp::Min, remainder, 1);
        self.b.add(quotient, extra)
    }

    /// How many items an indexed iterator has left.
    pub(super) fn remaining(&mut self, ty: Ty, iterator: &Val) -> Flow<Value> {
        let Val::Record(Form::Iter(adaptor), fields) = iterator else { return self.unset() };
        let source = match adaptor {
            Adaptor::Range { inclusive } => self.range_len(ty, &fields[1], &fields[2], *inclusive)?,
            Adaptor::Elements { .. } | Adaptor::Chunks { .. } | Adaptor::Windows => {
                let len = self.sequence(Place::Fixed(fields[1].clone()))?.len;
                self.b.convert(ty, len)
            }
            _ => self.remaining(ty, &fields[1])?,
        };
        let second = match (adaptor, fields.get(2)) {
            (Adaptor::Zip, Some(other)) => self.remaining(ty, other)?,
            (Adaptor::Range { .. } | Adaptor::Map, _) | (_, None) => source,
            (_, Some(count)) => self.counted(ty, count)?,
        };
        let all = match adaptor {
            Adaptor::Chunks { exact: true } => self.b.binary(BinOp::Div, source, second),
            Adaptor::Chunks { .. } | Adaptor::StepBy => self.div_ceil(source, second),
            Adaptor::Windows => {
                let overlap = self.b.with(BinOp::Sub, second, 1);
                self.less_or_zero(source, overlap)
            }
            Adaptor::Take | Adaptor::Zip => self.b.binary(BinOp::Min, source, second),
            Adaptor::Skip => self.less_or_zero(source, second),
            _ => source,
        };
        let taken = self.counted(ty, &fields[0])?;
        Ok(self.less_or_zero(all, taken))
    }

    fn range_len(&mut self, ty: Ty, start: &Val, end: &Val, inclusive: bool) -> Flow<Value> {
        let start = self.num(start)?;
        let Val::Num(end) = *end else { return Ok(self.b.constant(ty, u64::MAX)) };
        let top = self.b.binary(BinOp::Max, start.value, end.value);
        let span = self.b.binary(BinOp::Sub, top, start.value);
        let span = self.b.bitcast(self.b.ty(span).unsigned(), span);
        let span = self.b.convert(ty, span);
        if !inclusive {
            return Ok(span);
        }
        let (everything, nonempty) =
            (self.b.with(BinOp::Eq, span, u64::MAX), self.b.le(start.value, end.value));
        let (countable, len) = (self.b.not(everything), self.b.with(BinOp::Add, span, 1));
        self.check(countable, "a range has more items than a kernel can count");
        Ok(self.b.select_or(nonempty, len, 0))
    }

    /// The first and last of what is left of an inclusive range. The first is the greater if nothing is.
    pub(super) fn inclusive_ends(&mut self, fields: &[Val]) -> Flow<[Val; 2]> {
        let (taken, start, end) = (self.num(&fields[0])?, self.num(&fields[1])?, self.num(&fields[2])?);
        if start.scalar.is_float() || self.b.kernel.constant(taken.value) == Some(0) {
            return Ok([start.into(), end.into()]);
        }
        let passed = self.cast(taken, start.scalar).value;
        let next = self.b.add(start.value, passed);
        let next = self.wrap(start.scalar, next).value;
        let (moved, wrapped) = (self.b.nonzero(taken.value), self.b.le(next, start.value));
        let exhausted = self.b.and(moved, wrapped);
        let before_end = self.b.with(BinOp::Sub, end.value, 1);
        let first = self.b.select(exhausted, end.value, next);
        Ok([start.with(first).into(), end.with(self.b.select(exhausted, before_end, end.value)).into()])
    }

    /// The item `k` places after the next, which exists.
    pub(super) fn item(&mut self, iterator: &Val, k: Value) -> Flow<Val> {
        let Val::Record(Form::Iter(adaptor), fields) = iterator else { return self.unset() };
        let ty = self.b.ty(k);
        let k = self.counted(ty, &fields[0]).map(|taken| self.b.add(k, taken))?;
        let source = &fields[1];
        let at = match adaptor {
            Adaptor::Range { .. } => {
                let start = self.num(source)?;
                let offset = self.b.convert(self.b.ty(start.value), k);
                let value = self.b.add(start.value, offset);
                return Ok(self.wrap(start.scalar, value).into());
            }
            Adaptor::Elements { mutable } => {
                let (sequence, at) = (self.sequence(Place::Fixed(source.clone()))?, self.b.to_usize(k));
                let element = self.element(&sequence, at, None);
                return self.borrow(element, *mutable);
            }
            Adaptor::Chunks { .. } | Adaptor::Windows => {
                let (sequence, size, k) = (
                    self.sequence(Place::Fixed(source.clone()))?,
                    self.num(&fields[2])?.value,
                    self.b.to_usize(k),
                );
                let start = if *adaptor == Adaptor::Windows { k } else { self.b.binary(BinOp::Mul, k, size) };
                let left = self.b.binary(BinOp::Sub, sequence.len, start);
                let len = if *adaptor == (Adaptor::Chunks { exact: false }) {
                    self.b.binary(BinOp::Min, left, size)
                } else {
                    size
                };
                return Ok(Val::reference(self.part(&sequence, start, len).place()));
            }
            Adaptor::Rev => {
                let last = self.remaining(ty, source).map(|len| self.b.with(BinOp::Sub, len, 1))?;
                self.b.binary(BinOp::Sub, last, k)
            }
            Adaptor::StepBy => self.counted(ty, &fields[2]).map(|step| self.b.binary(BinOp::Mul, k, step))?,
            Adaptor::Skip => self.counted(ty, &fields[2]).map(|skipped| self.b.add(k, skipped))?,
            _ => k,
        };
        let item = self.item(source, at)?;
        self.transform(*adaptor, fields, item, k)
    }

    /// What an adaptor makes of its source's item number `k`.
    pub(super) fn transform(&mut self, adaptor: Adaptor, fields: &[Val], item: Val, k: Value) -> Flow<Val> {
        match adaptor {
            Adaptor::Enumerate => Ok(Val::record(Form::Tuple, [Val::usize(self.b.to_usize(k)), item])),
            Adaptor::Zip => Ok(Val::record(Form::Tuple, [item, self.item(&fields[2], k)?])),
            Adaptor::Map => self.invoke(Place::Fixed(fields[2].clone()), vec![item]),
            Adaptor::Copied if let Val::Ref(place) = &item => self.read(place),
            _ => Ok(item),
        }
    }
}
