//! Twins for the traits of std that `#[device]` can mark an impl of. Each is a subtrait of the same
//! name, which the macro implements beside the user's impl.
#![allow(non_snake_case, refining_impl_trait)]

use std::{cmp, convert, default, ops};

use half::{bf16, f16};

use super::built_in::{self, Typed};
use super::description::{Called, Callee, Describe, Description};
use super::intrinsic::{Conversion, Intrinsic, Operator, Std};
use super::note::Note;
use super::probe::{InKernel, Probe, never};
use crate::data::Data;

type OnNumbers<const OPERATOR: usize> = built_in::BuiltIn<Operator, OPERATOR>;
type Converting<const CONVERSION: usize, T> = built_in::BuiltIn<Conversion, CONVERSION, Typed<T>>;

/// What stands for a comparison that the compiler makes by itself, and for the conversion of an error to its own type.
const NO_CALL: Note = Note::Callee(Callee::Intrinsic(Intrinsic::Std(Std::Identity), None));

/// A scalar, or a reference to one. Their operators are built in.
pub trait Primitive {}

macro_rules! primitives {
    ($($ty:ty),*) => {$(
        impl Primitive for $ty {}

        #[diagnostic::do_not_recommend]
        impl Default for $ty {
            fn default__in_kernels() -> Called<Self, Converting<{ Conversion::Default as usize }, Self>> {
                never()
            }
        }
    )*};
}

primitives!(bool, u8, i8, u16, i16, u32, i32, u64, i64, usize, isize, f16, bf16, f32, f64);

impl<T: Primitive> Primitive for &T {}

/// One of the language's own scalars. No bound implies it, so generic code never sees one.
trait LanguageScalar {}

macro_rules! language_scalars {
    ($($ty:ty),*) => {$(impl LanguageScalar for $ty {})*};
}

language_scalars!(bool, u8, i8, u16, i16, u32, i32, u64, i64, usize, isize, f32, f64);

/// Rust evaluates the right of `a += b` first only where it sees two of those. It is a
/// [fallback](super::note::fallbacks).
pub trait Updates {
    fn order(&self) -> Note {
        Note::PlaceFirst(true)
    }
}

impl<L: LanguageScalar, R: LanguageScalar> Updates for (Probe<L>, Probe<R>) {
    fn order(&self) -> Note {
        Note::PlaceFirst(false)
    }
}

impl<L, R> Updates for &(Probe<L>, Probe<R>) {}

macro_rules! operators {
    (
        binary: $($binary:ident $reader:ident $twin:ident),*;
        assigning: $($assigning:ident $assigning_reader:ident $assigning_twin:ident),*;
        unary: $($unary:ident $unary_reader:ident $unary_twin:ident),*;
    ) => {
        $(
            #[diagnostic::on_unimplemented(
                message = "this operator on `{Self}` and `{R}` cannot be used in a kernel",
                label = "its impl is not marked `#[device]`"
            )]
            pub trait $binary<R = Self>: ops::$binary<R> + Sized {
                fn $twin(self, right: R) -> Called<Self::Output, impl Describe>;
            }

            #[diagnostic::do_not_recommend]
            impl<L: Primitive + ops::$binary<R>, R: Primitive> $binary<R> for L {
                fn $twin(self, _: R) -> Called<Self::Output, OnNumbers<{ Operator::$binary as usize }>> {
                    never()
                }
            }
        )*
        $(
            #[diagnostic::on_unimplemented(
                message = "this operator on `{Self}` and `{R}` cannot be used in a kernel",
                label = "its impl is not marked `#[device]`"
            )]
            pub trait $assigning<R = Self>: ops::$assigning<R> {
                fn $assigning_twin(&mut self, right: R) -> Called<(), impl Describe>;
            }

            #[diagnostic::do_not_recommend]
            impl<L: Primitive + ops::$assigning<R>, R: Primitive> $assigning<R> for L {
                fn $assigning_twin(&mut self, _: R) -> Called<(), OnNumbers<{ Operator::$assigning as usize }>> {
                    never()
                }
            }
        )*
        $(
            #[diagnostic::on_unimplemented(
                message = "this operator on `{Self}` cannot be used in a kernel",
                label = "its impl is not marked `#[device]`"
            )]
            pub trait $unary: ops::$unary + Sized {
                fn $unary_twin(self) -> Called<Self::Output, impl Describe>;
            }

            #[diagnostic::do_not_recommend]
            impl<T: Primitive + ops::$unary> $unary for T {
                fn $unary_twin(self) -> Called<Self::Output, OnNumbers<{ Operator::$unary as usize }>> {
                    never()
                }
            }
        )*

        pub mod readers {
            use super::*;
            $(#[inline(never)]
            pub fn $reader<L: $binary<R>, R>(_: Probe<L>, _: Probe<R>) -> Note {
                read(|| L::$twin(never(), never()))
            })*
            $(#[inline(never)]
            pub fn $assigning_reader<L: $assigning<R>, R>(_: Probe<L>, _: Probe<R>) -> Note {
                read(|| L::$assigning_twin(never(), never()))
            })*
            $(#[inline(never)]
            pub fn $unary_reader<T: $unary>(_: Probe<T>) -> Note {
                read(|| T::$unary_twin(never()))
            })*
        }
    };
}

operators! {
    binary: Add add add__in_kernels, Sub sub sub__in_kernels, Mul mul mul__in_kernels,
        Div div div__in_kernels, Rem rem rem__in_kernels, BitAnd bitand bitand__in_kernels,
        BitOr bitor bitor__in_kernels, BitXor bitxor bitxor__in_kernels, Shl shl shl__in_kernels,
        Shr shr shr__in_kernels;
    assigning: AddAssign add_assign add_assign__in_kernels, SubAssign sub_assign sub_assign__in_kernels,
        MulAssign mul_assign mul_assign__in_kernels, DivAssign div_assign div_assign__in_kernels,
        RemAssign rem_assign rem_assign__in_kernels, BitAndAssign bitand_assign bitand_assign__in_kernels,
        BitOrAssign bitor_assign bitor_assign__in_kernels, BitXorAssign bitxor_assign bitxor_assign__in_kernels,
        ShlAssign shl_assign shl_assign__in_kernels, ShrAssign shr_assign shr_assign__in_kernels;
    unary: Neg neg neg__in_kernels, Not not not__in_kernels;
}

fn read<R, D: Describe>(_call: impl FnOnce() -> Called<R, D>) -> Note {
    Note::Callee(D::callee())
}

pub trait PartialEq<R = Self>: cmp::PartialEq<R> {
    fn eq__in_kernels(&self, other: &R) -> Called<bool, impl Describe>;
}

pub trait PartialOrd<R = Self>: cmp::PartialOrd<R> {
    fn partial_cmp__in_kernels(&self, other: &R) -> Called<Option<cmp::Ordering>, impl Describe>;
}

/// Comparisons of scalars, tuples, arrays and options are built in, so that a bound such as
/// `T: PartialOrd` needs no twin. These [fallbacks](super::note::fallbacks) find a marked impl.
macro_rules! comparisons {
    ($($question:ident $reader:ident $marked:ident $twin:ident),*) => {$(
        pub trait $question {
            #[inline(never)]
            fn $reader(&self) -> Note {
                NO_CALL
            }
        }

        impl<L: $marked<R>, R> $question for (Probe<L>, Probe<R>) {
            fn $reader(&self) -> Note {
                read(|| L::$twin(never(), never()))
            }
        }

        impl<L: ?Sized, R: ?Sized> $question for &(Probe<L>, Probe<R>) {}
    )*};
}

comparisons!(Equates equality PartialEq eq__in_kernels, Orders ordering PartialOrd partial_cmp__in_kernels);

#[diagnostic::on_unimplemented(
    message = "`{Self}::default()` cannot be called from a kernel",
    label = "its impl or its `#[derive(Default)]` is not marked `#[device]`"
)]
pub trait Default: default::Default {
    fn default__in_kernels() -> Called<Self, impl Describe>;
}

#[diagnostic::on_unimplemented(
    message = "the conversion from `{S}` to `{Self}` cannot be used in a kernel",
    label = "its impl is not marked `#[device]`"
)]
pub trait From<S>: convert::From<S> {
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
pub trait Into<T>: convert::Into<T> {
    fn into__in_kernels(self) -> Called<T, impl Describe>;

    /// A type parameter has no inherent `into`, so a conversion that always passes is checked in its place.
    fn conversion_to_check(self, _: Probe<T>) -> (u32, Probe<u32>) {
        never()
    }
}

#[diagnostic::do_not_recommend]
#[doc(hidden)]
impl<S, T: From<S>> Into<T> for S {
    fn into__in_kernels(self) -> Called<T, impl Describe> {
        T::from__in_kernels(self)
    }
}

impl<S> InKernel<S> {
    pub fn into__in_kernels<T>(self) -> Called<T, impl Describe>
    where
        S: Into<T>,
    {
        S::into__in_kernels(never())
    }
}

/// What `?` does to an error. It is a [fallback](super::note::fallbacks), on the types of the operand and of the function's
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
