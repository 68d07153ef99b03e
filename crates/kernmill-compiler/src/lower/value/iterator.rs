//! Iterators, as values. Each is a record, so it can be stored and passed as any other can.

use kernmill_lang::abi::types::Scalar;

use super::{RecordKind, Rvalue};
use crate::lower::scalar::{Num, ScalarBuilder};

/// Each group says what an [`Iter`]'s source and argument are.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Adaptor {
    /// The start and the end, either of which may be `()`.
    Range {
        is_inclusive: bool,
    },
    /// An `Option` or a `Result`, or a reference to one.
    Payload,
    /// A reference to a value whose `impl Iterator` is marked.
    Marked {
        is_reversed: bool,
    },
    /// A slice.
    Elements {
        is_mutable: bool,
    },
    /// A slice and a size.
    Chunks {
        is_exact: bool,
    },
    Windows,
    /// An iterator.
    Rev,
    Enumerate,
    Copied,
    Cloned,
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
    MapWhile,
    TakeWhile,
    SkipWhile,
}

impl Adaptor {
    pub fn has_closure(self) -> bool {
        matches!(
            self,
            Self::Map | Self::Filter | Self::FilterMap | Self::MapWhile | Self::TakeWhile | Self::SkipWhile
        )
    }

    /// An iterator from which nothing has been taken.
    pub fn over(self, scalars: &mut ScalarBuilder, source: Rvalue, argument: Option<Rvalue>) -> Rvalue {
        // Items are counted in 64 bits only where the source needs it.
        let is_wide = |field: &Rvalue| {
            let counted = Iter::of(field).map_or(field.clone(), |inner| inner.taken.into());
            matches!(counted, Rvalue::Num(Num { scalar: Scalar::U64 | Scalar::I64, .. }))
        };
        let counter =
            if is_wide(&source) || argument.iter().any(is_wide) { Scalar::U64 } else { Scalar::Usize };
        let taken = scalars.constant(counter, 0);
        Rvalue::record(RecordKind::Iterator(self), [taken.into(), source].into_iter().chain(argument))
    }
}

/// The fields of an iterator's record, by name.
#[derive(Clone, Copy)]
pub struct Iter<'a> {
    pub adaptor: Adaptor,
    /// How many items it has given.
    pub taken: Num,
    pub source: &'a Rvalue,
    fields: &'a [Rvalue],
}

impl<'a> Iter<'a> {
    pub const TAKEN: usize = 0;
    pub const SOURCE: usize = 1;
    pub const ARGUMENT: usize = 2;

    pub fn of(value: &'a Rvalue) -> Option<Self> {
        let Rvalue::Record(RecordKind::Iterator(adaptor), fields) = value else { return None };
        let Rvalue::Num(taken) = fields[Self::TAKEN] else { return None };
        Some(Self { adaptor: *adaptor, taken, source: &fields[Self::SOURCE], fields })
    }

    /// For an adaptor that has one.
    pub fn argument(self) -> &'a Rvalue {
        &self.fields[Self::ARGUMENT]
    }

    /// The same adaptor and argument on another source.
    pub fn with_source(self, scalars: &mut ScalarBuilder, source: Rvalue) -> Rvalue {
        self.adaptor.over(scalars, source, self.fields.get(Self::ARGUMENT).cloned())
    }

    /// The ends of a range such as `a..b`, which moves its start as it goes and counts nothing.
    pub fn half_open_ends(self) -> Option<[Num; 2]> {
        match (self.adaptor, self.fields) {
            (Adaptor::Range { is_inclusive: false }, &[_, Rvalue::Num(start), Rvalue::Num(end)]) => {
                Some([start, end])
            }
            _ => None,
        }
    }

    /// Whether it or any iterator that it owns passes `test`.
    pub fn has(self, test: &dyn Fn(Iter) -> bool) -> bool {
        test(self) || self.fields.iter().any(|field| field.has(&|part| Iter::of(part).is_some_and(test)))
    }

    pub fn has_map(self) -> bool {
        self.has(&|part| part.adaptor == Adaptor::Map)
    }

    /// Whether its length is known before the loop, and any item can be made from its number.
    pub fn is_indexed(self) -> bool {
        use Adaptor::*;
        let indexed = |inner| Self::of(inner).filter(|inner| inner.is_indexed());
        match self.adaptor {
            Range { .. } | Payload | Elements { .. } | Chunks { .. } | Windows => true,
            Marked { .. } | Filter | FilterMap | MapWhile | TakeWhile | SkipWhile | Chain | Flatten => false,
            // A closure runs on the items that are skipped, too.
            Skip | StepBy => indexed(self.source).is_some_and(|source| !source.has_map()),
            Zip => indexed(self.source).is_some() && indexed(self.argument()).is_some(),
            Rev | Enumerate | Copied | Cloned | Take | Map => indexed(self.source).is_some(),
        }
    }
}
