//! `Clone` and `Default`.

use std::num::Wrapping;

use kernmill_macros::{foreign, twins};
use num_complex::Complex;

use crate::abi::built_in::intrinsics;

intrinsics! {
    Trait::Clone:
    fn std::clone_of[T](value: &T) -> T;
}

#[twins(T)]
#[of_trait(Clone)]
pub trait CloneMethods<T: Clone> {
    fn clone(&self) -> T {
        clone_of(self)
    }
}

macro_rules! defaults {
    ($([$($generics:tt)*] $ty:ty = $value:expr;)*) => {$(
        #[foreign]
        impl<$($generics)*> Default for $ty {
            fn default() -> Self {
                $value
            }
        }
    )*};
}

defaults! {
    [T] Option<T> = None;
    [T: Default, const N: usize] [T; N] = [(); N].map(|()| T::default());
    [A: Default, B: Default] (A, B) = (A::default(), B::default());
    [A: Default, B: Default, C: Default] (A, B, C) = (A::default(), B::default(), C::default());
    [T: Default] Complex<T> = Complex { re: T::default(), im: T::default() };
    [T: Default] Wrapping<T> = Wrapping(T::default());
}
