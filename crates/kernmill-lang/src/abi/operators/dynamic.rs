//! The traits whose impls the compiler finds by a value's [`Impls`](crate::abi::impls::Impls).
//!
//! So a bound such as `T: Ord` needs no twin, and an impl is called from inside a tuple or an `Option` too. Each twin is
//! named `marked`, since a trait is in scope within its own impl, and would there compete with the twin of std's method.

use std::{clone, cmp, iter};

use super::{NO_CALL, callee, read};
use crate::abi::description::{Called, Callee, Describe};
use crate::abi::note::Note;
use crate::abi::probe::{Probe, never};

pub trait PartialEq<R = Self, Via = ()>: cmp::PartialEq<R> {
    fn marked(&self, other: &R) -> Called<bool, impl Describe>;
}

pub trait PartialOrd<R = Self, Via = ()>: cmp::PartialOrd<R> {
    fn marked(&self, other: &R) -> Called<Option<cmp::Ordering>, impl Describe>;
}

pub trait Ord<Via = ()>: cmp::Ord {
    fn marked(&self, other: &Self) -> Called<cmp::Ordering, impl Describe>;
}

pub trait Clone<Via = ()>: clone::Clone {
    fn marked(&self) -> Called<Self, impl Describe>;
}

pub trait Iterator<Via = ()>: iter::Iterator {
    fn marked(&mut self) -> Called<Option<Self::Item>, impl Describe>;
}

pub trait DoubleEndedIterator<Via = ()>: iter::DoubleEndedIterator {
    fn marked(&mut self) -> Called<Option<Self::Item>, impl Describe>;
}

/// [Fallbacks](crate::abi::note::fallbacks) that find the impl for the two sides of a comparison, whose types may differ.
macro_rules! comparisons {
    ($($question:ident $otherwise:ident $reader:ident $marked:ident),*) => {$(
        pub trait $question<Via> {
            fn $reader(&self) -> Note;
        }

        impl<L: $marked<R, Via>, R, Via> $question<Via> for (Probe<L>, Probe<R>) {
            fn $reader(&self) -> Note {
                read(|| <L as $marked<R, Via>>::marked(never(), never()))
            }
        }

        pub trait $otherwise {
            #[inline(never)]
            fn $reader(&self) -> Note {
                NO_CALL
            }
        }

        impl<L: ?Sized, R: ?Sized> $otherwise for &(Probe<L>, Probe<R>) {}
    )*};
}

comparisons!(Equates EquatesPlainly equality PartialEq, Orders OrdersPlainly ordering PartialOrd);

/// The same for the impl of one type.
macro_rules! impls {
    ($($question:ident $reader:ident: $marked:path, $($argument:ident)*;)*) => {
        $(
            pub trait $question<Via> {
                fn $reader(&self) -> Option<Callee>;
            }

            impl<T: $marked, Via> $question<Via> for Probe<T> {
                fn $reader(&self) -> Option<Callee> {
                    Some(callee(|| <T as $marked>::marked($($argument()),*)))
                }
            }
        )*

        pub trait LacksImpls {
            $(fn $reader(&self) -> Option<Callee> {
                None
            })*
        }

        impl<T> LacksImpls for &Probe<T> {}

        pub mod finders {
            pub use super::{Equates as _, EquatesPlainly as _, LacksImpls as _, Orders as _, OrdersPlainly as _};
            $(pub use super::$question as _;)*
        }
    };
}

impls! {
    HasEq marked_eq: PartialEq<T, Via>, never never;
    HasPartialCmp marked_partial_cmp: PartialOrd<T, Via>, never never;
    HasCmp marked_cmp: Ord<Via>, never never;
    HasClone marked_clone: Clone<Via>, never;
    HasNext marked_next: Iterator<Via>, never;
    HasNextBack marked_next_back: DoubleEndedIterator<Via>, never;
}
