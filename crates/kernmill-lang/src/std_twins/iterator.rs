//! The methods of iterators and ranges. Adaptors are intrinsics, and consumers are plain loops.

use std::cmp::Ordering;
use std::iter;
use std::ops::{Range, RangeInclusive};

use kernmill_macros::{foreign, twins};

use super::comparison::is_greater;
use super::heap::Allocates;
use crate::abi::built_in::intrinsics;
use crate::abi::operators::{self, Primitive};
use crate::foreign::relabel;
use crate::number::Arithmetic;

#[twins(I)]
#[of_trait(Iterator)]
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
    fn cloned(self) -> iter::Cloned<I>;
    fn map_while<B, F: FnMut(I::Item) -> Option<B>>(self, change: F) -> iter::MapWhile<I, F>;

    #[built_in(Std::Allocate)]
    fn collect<B: Allocates>(self) -> B;

    fn by_ref(&mut self) -> &mut I {
        self
    }

    fn scan<S, B, F: FnMut(&mut S, I::Item) -> Option<B>>(
        self,
        mut state: S,
        mut step: F,
    ) -> iter::Scan<I, S, F> {
        relabel(self.map_while(move |item| step(&mut state, item)))
    }

    fn inspect<F: FnMut(&I::Item)>(self, mut look: F) -> iter::Inspect<I, F> {
        relabel(self.map(move |item| {
            look(&item);
            item
        }))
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

    fn sum<S: operators::Sum<I::Item>>(self) -> S {
        S::sum(self)
    }

    fn product<S: operators::Product<I::Item>>(self) -> S {
        S::product(self)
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
        self.reduce(|least, item| if is_greater(&least, &item) { item } else { least })
    }

    fn max(self) -> Option<I::Item>
    where
        I::Item: Ord,
    {
        self.reduce(|most, item| if is_greater(&most, &item) { most } else { item })
    }

    fn min_by(self, mut order: impl FnMut(&I::Item, &I::Item) -> Ordering) -> Option<I::Item> {
        self.reduce(|least, item| if order(&least, &item).is_gt() { item } else { least })
    }

    fn max_by(self, mut order: impl FnMut(&I::Item, &I::Item) -> Ordering) -> Option<I::Item> {
        self.reduce(|most, item| if order(&most, &item).is_gt() { most } else { item })
    }

    fn min_by_key<B: Ord>(self, mut key: impl FnMut(&I::Item) -> B) -> Option<I::Item> {
        let keyed = self.map(|item| (key(&item), item));
        Some(keyed.reduce(|least, next| if is_greater(&least.0, &next.0) { next } else { least })?.1)
    }

    fn max_by_key<B: Ord>(self, mut key: impl FnMut(&I::Item) -> B) -> Option<I::Item> {
        let keyed = self.map(|item| (key(&item), item));
        Some(keyed.reduce(|most, next| if is_greater(&most.0, &next.0) { most } else { next })?.1)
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

#[foreign]
impl<T: Arithmetic, A: Primitive> Sum<A> for T {
    fn sum<I: Iterator<Item = A>>(items: I) -> T {
        // std starts a float's sum at negative zero.
        items.fold((-0.0f32).cast(), |total, item| total + number(item))
    }
}

#[foreign]
impl<T: Arithmetic, A: Primitive> Product<A> for T {
    fn product<I: Iterator<Item = A>>(items: I) -> T {
        items.fold(T::ONE, |total, item| total * number(item))
    }
}

/// `Sum` and `Product` for a struct, from its values and from references to them. It takes the type's zero and one, and then
/// the sum and the product of two values.
macro_rules! totals {
    ([$($generics:tt)*] $ty:ty, $zero:expr, $one:expr, |$a:ident, $b:ident| $sum:expr, $product:expr) => {
        totals!(@one [$($generics)*] $ty, Sum sum, $zero, |$a, $b| $sum);
        totals!(@one [$($generics)*] $ty, Product product, $one, |$a, $b| $product);
    };
    (@one [$($generics:tt)*] $ty:ty, $total:ident $method:ident, $start:expr, |$a:ident, $b:ident| $step:expr) => {
        #[kernmill_macros::foreign]
        impl<$($generics)*> $total for $ty {
            fn $method<I: Iterator<Item = Self>>(items: I) -> Self {
                items.fold($start, |$a, $b| $step)
            }
        }

        #[kernmill_macros::foreign]
        impl<'a, $($generics)*> $total<&'a Self> for $ty {
            fn $method<I: Iterator<Item = &'a Self>>(items: I) -> Self {
                items.fold($start, |$a, &$b| $step)
            }
        }
    };
}

pub(crate) use totals;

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
