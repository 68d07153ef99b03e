//! `Clone`, `Default` and `Ordering`.
#![allow(non_snake_case)]

use std::cmp::Ordering;

use kernmill_macros::{device, twins};
use num_complex::Complex;

use crate::abi::description::{Called, Describe};
use crate::abi::operators as twin;
use crate::abi::types::Type;
use crate::data::Data;

#[twins(T)]
pub trait CloneMethods<T: Data> {
    #[refusal(own_clone(&T::TYPE).map(|name| format!(
        "kernels can clone `{name}` only if it has `#[derive(Clone)]`: copy it with `*`, or write a method"
    )))]
    fn clone(&self) -> T {
        *self
    }
}

/// The name of a part of `ty` whose clone may be other than a copy.
fn own_clone(ty: &Type) -> Option<&'static str> {
    match ty {
        Type::Scalar(_) | Type::Atomic(_) => None,
        Type::Array(inner, _) => own_clone(inner),
        Type::Tuple(parts) => parts.iter().find_map(own_clone),
        Type::Struct(about) if about.derives_clone => {
            about.fields.iter().find_map(|field| own_clone(&field.ty))
        }
        Type::Struct(about) => Some(about.name),
        Type::Enum(about) if about.derives_clone => about.fields().find_map(|field| own_clone(&field.ty)),
        Type::Enum(about) => Some(about.definition.name),
    }
}

macro_rules! defaults {
    ($($name:ident[$($generics:tt)*] $ty:ty = $value:expr;)*) => {$(
        #[device]
        #[track_caller]
        fn $name<$($generics)*>() -> $ty {
            $value
        }

        #[diagnostic::do_not_recommend]
        impl<$($generics)*> twin::Default for $ty
        where
            Self: Default,
        {
            fn default__in_kernels() -> Called<Self, impl Describe> {
                $name::twin()
            }
        }
    )*};
}

defaults! {
    none[T] Option<T> = None;
    array[T: twin::Default, const N: usize] [T; N] = [(); N].map(|()| T::default());
    pair[A: twin::Default, B: twin::Default] (A, B) = (A::default(), B::default());
    triple[A: twin::Default, B: twin::Default, C: twin::Default] (A, B, C) =
        (A::default(), B::default(), C::default());
    complex[T: twin::Default] Complex<T> = Complex { re: T::default(), im: T::default() };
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
