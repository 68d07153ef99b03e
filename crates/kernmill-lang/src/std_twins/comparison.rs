//! The methods of `PartialOrd`, `Ord` and `Ordering`, and `Reverse`.

use std::cmp::{Ordering, Reverse};

use kernmill_macros::{foreign, twins};

use crate::abi::built_in::intrinsics;

intrinsics! {
    Trait::PartialCmp:
    fn std::partial_order[T](a: &T, b: &T) -> Option<Ordering>;
    Trait::Cmp:
    fn std::order[T](a: &T, b: &T) -> Ordering;
    Trait::IsGreater:
    pub fn std::is_greater[T](a: &T, b: &T) -> bool;
    Trait::Min:
    pub fn std::min[T](a: T, b: T) -> T;
    Trait::Max:
    pub fn std::max[T](a: T, b: T) -> T;
}

#[twins(T)]
#[of_trait(PartialOrd)]
pub trait PartialOrdMethods<T: PartialOrd> {
    fn partial_cmp(&self, other: &T) -> Option<Ordering> {
        partial_order(self, other)
    }
}

#[twins(T)]
#[of_trait(Ord)]
pub trait OrdMethods<T: Ord> {
    fn cmp(&self, other: &T) -> Ordering {
        order(self, other)
    }
}

/// An integer has twins of these names too, which must be found first.
#[twins(T)]
#[of_trait(Extremes)]
#[found_on(&mut T)]
pub trait ExtremeMethods<T: Ord> {
    fn min(self, other: T) -> T {
        min(self, other)
    }

    fn max(self, other: T) -> T {
        max(self, other)
    }

    fn clamp(self, least: T, most: T) -> T {
        assert!(least <= most, "`clamp` needs min <= max");
        if self < least {
            least
        } else if self > most {
            most
        } else {
            self
        }
    }
}

#[foreign]
impl<T: PartialOrd> PartialOrd for Reverse<T> {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        partial_order(&other.0, &self.0)
    }
}

#[foreign]
impl<T: Ord> Ord for Reverse<T> {
    fn cmp(&self, other: &Self) -> Ordering {
        order(&other.0, &self.0)
    }
}

#[twins(Ordering)]
pub trait OrderingMethods {
    fn is_eq(self) -> bool {
        self == Ordering::Equal
    }

    fn is_ne(self) -> bool {
        self != Ordering::Equal
    }

    fn is_lt(self) -> bool {
        self < Ordering::Equal
    }

    fn is_le(self) -> bool {
        self <= Ordering::Equal
    }

    fn is_gt(self) -> bool {
        self > Ordering::Equal
    }

    fn is_ge(self) -> bool {
        self >= Ordering::Equal
    }

    fn reverse(self) -> Ordering {
        match self {
            Ordering::Less => Ordering::Greater,
            Ordering::Equal => Ordering::Equal,
            Ordering::Greater => Ordering::Less,
        }
    }

    fn then(self, other: Ordering) -> Ordering {
        if self.is_eq() { other } else { self }
    }

    fn then_with(self, other: impl FnOnce() -> Ordering) -> Ordering {
        if self.is_eq() { other() } else { self }
    }
}
