//! The methods of iterators and ranges. Adaptors are intrinsics, and consumers are plain loops.

use std::cmp::Ordering;
use std::iter;
use std::ops::{Range, RangeInclusive};

use kernmill_macros::twins;

use super::heap::Allocates;
use crate::abi::built_in::intrinsics;
use crate::abi::operators::Primitive;
use crate::number::Arithmetic;

/// `lower` knows only std's iterators, and refuses the user's own.
#[twins(I)]
#[built_in(Iteration)]
pub trait IteratorMethods<I: Iterator>: Sized {
    fn next(&mut self) -> Option<I::Item>;
    fn nth(&mut self, skipped: usize) -> Option<I::Item>;
    fn rev(self) -> iter::Rev<I>;
    fn step_by(self, step: usize) -> iter::StepBy<I>;
    fn take(self, count: usize) -> iter::Take<I>;
    fn skip(self, count: usize) -> iter::Skip<I>;
    fn enumerate(self) -> iter::Enumerate<I>;
    fn zip<U: IntoIterator>(self, other: U) -> iter::Zip<I, U::IntoIter>;
    fn map<B, F: FnMut(I::Item) -> B>(self, change: F) -> iter::Map<I, F>;
    fn filter<F: FnMut(&I::Item) -> bool>(self, keep: F) -> iter::Filter<I, F>;
    fn take_while<F: FnMut(&I::Item) -> bool>(self, keep: F) -> iter::TakeWhile<I, F>;
    fn skip_while<F: FnMut(&I::Item) -> bool>(self, skip: F) -> iter::SkipWhile<I, F>;
    fn filter_map<B, F: FnMut(I::Item) -> Option<B>>(self, change: F) -> iter::FilterMap<I, F>;
    fn chain<U: IntoIterator<Item = I::Item>>(self, other: U) -> iter::Chain<I, U::IntoIter>;
    fn flat_map<U: IntoIterator, F: FnMut(I::Item) -> U>(self, change: F) -> iter::FlatMap<I, U, F>;
    fn flatten(self) -> iter::Flatten<I>
    where
        I::Item: IntoIterator;
    fn copied(self) -> iter::Copied<I>;

    /// Only for numbers, since a user's `Clone` may do anything.
    fn cloned(self) -> iter::Cloned<I>
    where
        I::Item: Primitive;

    #[built_in(Std::Allocate)]
    fn collect<B: Allocates>(self) -> B;

    fn by_ref(&mut self) -> &mut I {
        self
    }

    fn for_each(self, mut action: impl FnMut(I::Item)) {
        for item in self {
            action(item);
        }
    }

    fn fold<B>(self, mut total: B, mut step: impl FnMut(B, I::Item) -> B) -> B {
        for item in self {
            total = step(total, item);
        }
        total
    }

    fn reduce(self, mut step: impl FnMut(I::Item, I::Item) -> I::Item) -> Option<I::Item> {
        let mut total = None;
        for item in self {
            total = Some(if let Some(total) = total { step(total, item) } else { item });
        }
        total
    }

    fn sum<S: Arithmetic + iter::Sum<I::Item>>(self) -> S {
        // std starts a float's sum at negative zero.
        self.fold((-0.0f32).cast(), |total, item| total + number(item))
    }

    fn product<S: Arithmetic + iter::Product<I::Item>>(self) -> S {
        self.fold(S::ONE, |total, item| total * number(item))
    }

    fn count(self) -> usize {
        self.fold(0, |count, _| count + 1)
    }

    fn last(self) -> Option<I::Item> {
        self.fold(None, |_, item| Some(item))
    }

    fn min(self) -> Option<I::Item>
    where
        I::Item: Ord,
    {
        self.reduce(|least, item| if item < least { item } else { least })
    }

    fn max(self) -> Option<I::Item>
    where
        I::Item: Ord,
    {
        self.reduce(|most, item| if item >= most { item } else { most })
    }

    fn min_by(self, mut order: impl FnMut(&I::Item, &I::Item) -> Ordering) -> Option<I::Item> {
        self.reduce(|least, item| if order(&least, &item).is_gt() { item } else { least })
    }

    fn max_by(self, mut order: impl FnMut(&I::Item, &I::Item) -> Ordering) -> Option<I::Item> {
        self.reduce(|most, item| if order(&most, &item).is_gt() { most } else { item })
    }

    fn min_by_key<B: Ord>(self, mut key: impl FnMut(&I::Item) -> B) -> Option<I::Item> {
        let keyed = self.map(|item| (key(&item), item));
        Some(keyed.reduce(|least, next| if next.0 < least.0 { next } else { least })?.1)
    }

    fn max_by_key<B: Ord>(self, mut key: impl FnMut(&I::Item) -> B) -> Option<I::Item> {
        let keyed = self.map(|item| (key(&item), item));
        Some(keyed.reduce(|most, next| if next.0 >= most.0 { next } else { most })?.1)
    }

    fn find_map<B>(&mut self, change: impl FnMut(I::Item) -> Option<B>) -> Option<B> {
        self.filter_map(change).next()
    }

    fn find(&mut self, mut test: impl FnMut(&I::Item) -> bool) -> Option<I::Item> {
        for item in self {
            if test(&item) {
                return Some(item);
            }
        }
        None
    }

    fn position(&mut self, mut test: impl FnMut(I::Item) -> bool) -> Option<usize> {
        let mut position = 0;
        for item in self {
            if test(item) {
                return Some(position);
            }
            position += 1;
        }
        None
    }

    fn any(&mut self, test: impl FnMut(I::Item) -> bool) -> bool {
        self.position(test).is_some()
    }

    fn all(&mut self, mut test: impl FnMut(I::Item) -> bool) -> bool {
        !self.any(|item| !test(item))
    }
}

intrinsics! {
    /// The number that an item is or refers to.
    Std::Referent:
    fn std::number[T, S](item: T) -> S;
}

#[twins(Range<T>)]
pub trait RangeMethods<T: Arithmetic> {
    fn contains(&self, value: &T) -> bool {
        self.start <= *value && *value < self.end
    }

    fn is_empty(&self) -> bool {
        !(self.start < self.end)
    }

    #[on_host(Range<T>: ExactSizeIterator)]
    fn len(&self) -> usize {
        if self.start < self.end { self.end.cast::<usize>().overflowing_sub(self.start.cast()).0 } else { 0 }
    }

    fn clone(&self) -> Range<T> {
        self.start..self.end
    }
}

#[twins(RangeInclusive<T>)]
pub trait InclusiveRangeMethods<T: Arithmetic> {
    fn contains(&self, value: &T) -> bool {
        let (start, end): (T, T) = ends(self);
        start <= *value && *value <= end
    }
}

intrinsics! {
    Std::Ends:
    fn std::ends[T](range: &RangeInclusive<T>) -> (T, T);
}
