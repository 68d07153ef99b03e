//! Whether the twin that a kernel would call belongs to the function that the host calls.
//!
//! A call by a path is checked here, by the names of the two functions' types. A method call is checked by rustc, with
//! the help of the traits at the end of this file.

use half::{bf16, f16};

use super::description::{Callee, Describe, Description};
use super::probe::{InKernel, Probe, never};
use super::type_name::TypeName;

/// What a kernel calls where the host calls `F`, and the same path leads to the twin `T`, which `D` describes.
///
/// `same_instance` says that both were given the same generic arguments.
pub fn callee<F, T, D: Describe>(same_instance: bool) -> Callee {
    let identical = D::original().filter(|_| same_instance).map(|original| original == typeid::of::<F>());
    let belong_together = TypeName::of::<T>().is_twin_of(TypeName::of::<F>(), identical);
    if belong_together { D::callee() } else { Callee::Function(unmarked::<F>) }
}

fn unmarked<F>() -> Description {
    let host = TypeName::of::<F>().function_path();
    Description::refused(format!(
        "the host calls `{host}` here, which is not marked `#[device]`: mark it, or name the function that \
         you mean by a longer path"
    ))
}

/// Nothing implements it. It is there for its message, which rustc gives where a method has no twin.
#[diagnostic::on_unimplemented(
    message = "a kernel cannot call this method: put `#[device]` on its `impl` block, or use one that the manual lists",
    label = "not marked `#[device]`",
    note = "std's methods are listed in docs/language.md, and glam's in docs/crates.md"
)]
pub trait MarkedDevice {}

/// A type whose methods of std are inherent. No bound implies it, so generic code never has one.
#[diagnostic::on_unimplemented(
    message = "on `{Self}` this method is not std's, and a kernel would take it for that",
    label = "mark its trait `#[device]`, and write `Trait::method(x)`"
)]
pub trait Concrete {}

/// `f32` or `f64`, which have methods that the 16-bit floats lack.
#[diagnostic::on_unimplemented(
    message = "on `{Self}` this method is not std's, and a kernel would take it for that",
    label = "mark its trait `#[device]`, and write `Trait::method(x)`"
)]
pub trait ConcreteStdFloat {}

pub trait ConcreteFloat {}

pub trait ConcreteHalf {}

macro_rules! members {
    ($($set:ident: $($ty:ty),*;)*) => {$(
        $(#[diagnostic::do_not_recommend] impl $set for $ty {})*
        #[diagnostic::do_not_recommend]
        impl<T: $set> $set for &T {}
        #[diagnostic::do_not_recommend]
        impl<T: $set> $set for &mut T {}
    )*};
}

members! {
    Concrete: u8, i8, u16, i16, u32, i32, u64, i64, usize, isize, f16, bf16, f32, f64;
    ConcreteFloat: f16, bf16, f32, f64;
    ConcreteStdFloat: f32, f64;
    ConcreteHalf: f16, bf16;
}

/// Passes every check that is made of a receiver.
pub struct Exempt;

impl Exempt {
    pub fn kernels_need_number_in_scope(self) {}

    pub fn kernels_need_float_in_scope(self) {}
}

/// Each is a [fallback](super::note::fallbacks) that gives the receiver if it is in a set, and otherwise [`Exempt`].
macro_rules! selectors {
    ($($selector:ident $other:ident $method:ident $set:ident;)*) => {
        $(
            pub trait $selector<T> {
                fn $method(&self) -> T {
                    never()
                }
            }

            impl<T: $set> $selector<T> for Probe<T> {}

            pub trait $other {
                fn $method(&self) -> Exempt {
                    Exempt
                }
            }

            impl<T: ?Sized> $other for &Probe<T> {}
        )*

        pub mod selectors {
            $(pub use super::{$selector as _, $other as _};)*
        }
    };
}

selectors! {
    IfNumber UnlessNumber if_number Concrete;
    IfFloat UnlessFloat if_float ConcreteFloat;
    IfHalf UnlessHalf if_half ConcreteHalf;
}

/// Gives the receiver on which a call is checked against the decoys.
pub trait Wraps<T: ?Sized>: Sized {
    fn wrapped_for_decoys(self) -> InKernel<T> {
        never()
    }

    /// The same for `clone`. A reference to the wrapper has a `clone` too, so only what needs the wrapper gets it.
    fn wrapped_for_clone(self) -> T
    where
        T: Sized,
    {
        never()
    }
}

impl<T: ?Sized> Wraps<T> for Probe<T> {}

impl<'a, T: Clone> Probe<&'a T> {
    pub fn wrapped_for_clone(self) -> InKernel<&'a T> {
        never()
    }
}

impl<T: Clone> Probe<&mut T> {
    pub fn wrapped_for_clone(self) -> T {
        never()
    }
}

// These two types have decoys, which would be found first here and hide what follows. The search from the type
// inside comes to them in its turn.
impl<T, const N: usize> Probe<&mut [T; N]> {
    pub fn wrapped_for_decoys(self) -> InKernel<[T; N]> {
        never()
    }
}

impl<'a, T: ?Sized> Probe<&mut &'a T> {
    pub fn wrapped_for_decoys(self) -> InKernel<&'a T> {
        never()
    }
}

/// Gives a value, and a probe of the type that it is converted to. A type parameter's bound has a method of this name
/// too, which comes first.
pub trait Converts: Sized {
    fn conversion_to_check<T>(self, target: Probe<T>) -> (Self, Probe<T>) {
        (self, target)
    }

    fn attempt_to_check<R>(self, result: Probe<R>) -> (Self, Probe<R>) {
        (self, result)
    }
}

impl<S> Converts for S {}

/// std's macros and traits that the macros know by their names.
pub mod kernels_need_the_one_from_std {
    pub use std::clone::Clone;
    pub use std::cmp::{Ord, PartialEq, PartialOrd};
    pub use std::convert::{From, Into, TryFrom, TryInto};
    pub use std::default::Default;
    pub use std::iter::{DoubleEndedIterator, Iterator, Product, Sum};
    pub use std::ops::{
        Add, AddAssign, BitAnd, BitAndAssign, BitOr, BitOrAssign, BitXor, BitXorAssign, Div, DivAssign,
        Index, IndexMut, Mul, MulAssign, Neg, Not, Rem, RemAssign, Shl, ShlAssign, Shr, ShrAssign, Sub,
        SubAssign,
    };
    pub use std::prelude::v1::panic;
    pub use std::{
        assert, assert_eq, assert_ne, debug_assert, debug_assert_eq, debug_assert_ne, matches, print,
        println, todo, unimplemented, unreachable,
    };
}
