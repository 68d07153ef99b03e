//! `Default`, `From`, `TryFrom` and their kin, and the conversion that `?` makes.

use std::{convert, default};

use half::{bf16, f16};

use super::{NO_CALL, Primitive, read};
use crate::abi::built_in::{BuiltIn, Typed};
use crate::abi::description::{Called, Callee, Describe, Description};
use crate::abi::intrinsic::Conversion;
use crate::abi::note::Note;
use crate::abi::probe::{InKernel, Probe, never};
use crate::data::Data;

type Converting<const CONVERSION: usize, T> = BuiltIn<Conversion, CONVERSION, Typed<T>>;

#[diagnostic::on_unimplemented(
    message = "`{Self}::default()` cannot be called from a kernel",
    label = "its impl or its `#[derive(Default)]` is not marked `#[device]`"
)]
pub trait Default<Via = ()>: default::Default {
    fn default__in_kernels() -> Called<Self, impl Describe>;
}

macro_rules! zero_by_default {
    ($($ty:ty),*) => {$(
        #[diagnostic::do_not_recommend]
        impl Default for $ty {
            fn default__in_kernels() -> Called<Self, Converting<{ Conversion::Default as usize }, Self>> {
                never()
            }
        }
    )*};
}

zero_by_default!(bool, u8, i8, u16, i16, u32, i32, u64, i64, usize, isize, f16, bf16, f32, f64);

#[diagnostic::on_unimplemented(
    message = "the conversion from `{S}` to `{Self}` cannot be used in a kernel",
    label = "its impl is not marked `#[device]`"
)]
pub trait From<S, Via = ()>: convert::From<S> {
    fn from__in_kernels(source: S) -> Called<Self, impl Describe>;
}

#[diagnostic::do_not_recommend]
impl<T: Primitive + Data + convert::From<S>, S: Primitive> From<S> for T {
    fn from__in_kernels(_: S) -> Called<T, Converting<{ Conversion::Cast as usize }, T>> {
        never()
    }
}

#[diagnostic::on_unimplemented(
    message = "the conversion from `{Self}` to `{T}` cannot be used in a kernel",
    label = "its impl is not marked `#[device]`"
)]
#[doc(hidden)]
pub trait Into<T, Via = ()>: convert::Into<T> {
    fn into__in_kernels(self) -> Called<T, impl Describe>;

    /// A type parameter has no inherent `into`, so a conversion that always passes is checked in its place.
    fn conversion_to_check(self, _: Probe<T>) -> (u32, Probe<u32>) {
        never()
    }
}

#[diagnostic::do_not_recommend]
#[doc(hidden)]
impl<S, T: From<S, Via>, Via> Into<T, Via> for S {
    fn into__in_kernels(self) -> Called<T, impl Describe> {
        T::from__in_kernels(self)
    }
}

#[diagnostic::on_unimplemented(
    message = "the conversion from `{S}` to `{Self}` cannot be used in a kernel",
    label = "its impl is not marked `#[device]`"
)]
pub trait TryFrom<S>: convert::TryFrom<S> {
    fn try_from__in_kernels(source: S) -> Called<Result<Self, Self::Error>, impl Describe>;
}

#[diagnostic::on_unimplemented(
    message = "the conversion from `{Self}` to `{T}` cannot be used in a kernel",
    label = "its impl is not marked `#[device]`"
)]
#[doc(hidden)]
pub trait TryInto<T>: convert::TryInto<T> {
    fn try_into__in_kernels(self) -> Called<Result<T, Self::Error>, impl Describe>;

    /// As [`Into::conversion_to_check`].
    fn attempt_to_check<R>(self, _: Probe<R>) -> (u32, Probe<Result<u32, convert::Infallible>>) {
        never()
    }
}

#[diagnostic::do_not_recommend]
#[doc(hidden)]
impl<S, T: TryFrom<S>> TryInto<T> for S {
    fn try_into__in_kernels(self) -> Called<Result<T, T::Error>, impl Describe> {
        T::try_from__in_kernels(self)
    }
}

impl<S> InKernel<S> {
    pub fn into__in_kernels<T, Via>(self) -> Called<T, impl Describe>
    where
        S: Into<T, Via>,
    {
        S::into__in_kernels(never())
    }

    pub fn try_into__in_kernels<T>(self) -> Called<Result<T, S::Error>, impl Describe>
    where
        S: TryInto<T>,
    {
        S::try_into__in_kernels(never())
    }
}

/// What `?` does to an error. It is a [fallback](crate::abi::note::fallbacks), on the types of the operand and of the function's
/// result.
pub trait Propagates {
    fn conversion(&self) -> Note {
        NO_CALL
    }
}

impl<T, U> Propagates for (Probe<Option<T>>, Probe<Option<U>>) {}

impl<T, E, U, F: From<E>> Propagates for (Probe<Result<T, E>>, Probe<Result<U, F>>) {
    fn conversion(&self) -> Note {
        read(|| F::from__in_kernels(never()))
    }
}

impl<T, E, U, F> Propagates for &(Probe<Result<T, E>>, Probe<Result<U, F>>) {
    fn conversion(&self) -> Note {
        if typeid::of::<E>() == typeid::of::<F>() {
            return NO_CALL;
        }
        Note::Callee(Callee::Function(|| {
            let (from, to) = (std::any::type_name::<E>(), std::any::type_name::<F>());
            Description::refused(format!(
                "this `?` converts `{from}` to `{to}`, and that `impl From` is not marked `#[device]`"
            ))
        }))
    }
}
