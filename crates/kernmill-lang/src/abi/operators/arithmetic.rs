//! `+`, `+=`, `-` and their kin, and the sums and products of iterators.

use std::{iter, ops};

use half::{bf16, f16};

use super::read;
use crate::abi::built_in::BuiltIn;
use crate::abi::description::{Called, Describe};
use crate::abi::intrinsic::Operator;
use crate::abi::note::Note;
use crate::abi::probe::{Probe, never};

type OnNumbers<const OPERATOR: usize> = BuiltIn<Operator, OPERATOR>;

/// A scalar, or a reference to one. Their operators are built in.
pub trait Primitive {}

macro_rules! primitives {
    ($($ty:ty),*) => {$(impl Primitive for $ty {})*};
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
/// [fallback](crate::abi::note::fallbacks).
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
            pub trait $binary<R = Self, Via = ()>: ops::$binary<R> + Sized {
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
            pub trait $assigning<R = Self, Via = ()>: ops::$assigning<R> {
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
            pub trait $unary<Via = ()>: ops::$unary + Sized {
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
            pub fn $reader<L: $binary<R, Via>, R, Via>(_: Probe<L>, _: Probe<R>) -> Note {
                read(|| L::$twin(never(), never()))
            })*
            $(#[inline(never)]
            pub fn $assigning_reader<L: $assigning<R, Via>, R, Via>(_: Probe<L>, _: Probe<R>) -> Note {
                read(|| L::$assigning_twin(never(), never()))
            })*
            $(#[inline(never)]
            pub fn $unary_reader<T: $unary<Via>, Via>(_: Probe<T>) -> Note {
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

#[diagnostic::on_unimplemented(
    message = "a kernel cannot add up `{A}`s to a `{Self}`",
    label = "its `impl Sum` is not marked `#[device]`"
)]
pub trait Sum<A = Self>: iter::Sum<A> {
    fn sum__in_kernels<I: Iterator<Item = A>>(items: I) -> Called<Self, impl Describe>;
}

#[diagnostic::on_unimplemented(
    message = "a kernel cannot multiply `{A}`s to a `{Self}`",
    label = "its `impl Product` is not marked `#[device]`"
)]
pub trait Product<A = Self>: iter::Product<A> {
    fn product__in_kernels<I: Iterator<Item = A>>(items: I) -> Called<Self, impl Describe>;
}
