//! `base[index]`.

use std::ops;
use std::slice::SliceIndex;

use super::callee;
use crate::abi::built_in::BuiltIn;
use crate::abi::description::{Called, Describe};
use crate::abi::intrinsic::Std;
use crate::abi::note::Note;
use crate::abi::probe::{Probe, never};
use crate::view::{View, ViewMut};

/// What the compiler indexes by itself needs no call.
type ByTheCompiler = BuiltIn<Std, { Std::Identity as usize }>;

#[diagnostic::on_unimplemented(
    message = "a kernel cannot index a `{Self}` by a `{I}`",
    label = "its `impl Index` is not marked `#[device]`"
)]
pub trait Index<I, Via = ()>: ops::Index<I> {
    fn index__in_kernels(&self, index: I) -> Called<&Self::Output, impl Describe>;
}

#[diagnostic::on_unimplemented(
    message = "a kernel cannot index a `{Self}` by a `{I}` for writing",
    label = "its `impl IndexMut` is not marked `#[device]`"
)]
pub trait IndexMut<I, Via = ()>: ops::IndexMut<I> + Index<I, Via> {
    fn index_mut__in_kernels(&mut self, index: I) -> Called<&mut Self::Output, impl Describe>;
}

macro_rules! built_in {
    ($($marked:ident $twin:ident $($mutable:ident)?: [$($generics:tt)*] $base:ty, $index:ty;)*) => {$(
        #[diagnostic::do_not_recommend]
        impl<$($generics)*> $marked<$index> for $base {
            fn $twin(&$($mutable)? self, _: $index) -> Called<&$($mutable)? Self::Output, ByTheCompiler> {
                never()
            }
        }
    )*};
}

built_in! {
    Index index__in_kernels: [T, I: SliceIndex<[T]>] [T], I;
    Index index__in_kernels: [T, I: SliceIndex<[T]>, const N: usize] [T; N], I;
    Index index__in_kernels: [T, const N: usize] View<'_, T, N>, [usize; N];
    Index index__in_kernels: [T, const N: usize] ViewMut<'_, T, N>, [usize; N];
    IndexMut index_mut__in_kernels mut: [T, I: SliceIndex<[T]>] [T], I;
    IndexMut index_mut__in_kernels mut: [T, I: SliceIndex<[T]>, const N: usize] [T; N], I;
    IndexMut index_mut__in_kernels mut: [T, const N: usize] ViewMut<'_, T, N>, [usize; N];
    // A `Vec` is refused wherever it comes from, with a better message than this trait's.
    Index index__in_kernels: [T, I: SliceIndex<[T]>] Vec<T>, I;
}

/// A [fallback](crate::abi::note::fallbacks), on the types of the base, less its references, and of the index.
pub trait Indexes<Via> {
    fn indexing(&self) -> Note;
}

impl<T: IndexMut<I, Via> + ?Sized, I, Via> Indexes<Via> for (Probe<T>, Probe<I>) {
    #[inline(never)]
    fn indexing(&self) -> Note {
        Note::Index {
            shared: callee(|| T::index__in_kernels(never(), never())),
            mutable: Some(callee(|| T::index_mut__in_kernels(never(), never()))),
        }
    }
}

pub trait IndexesToRead<T: ?Sized, I> {
    #[inline(never)]
    fn indexing<Via>(&self) -> Note
    where
        T: Index<I, Via>,
    {
        Note::Index { shared: callee(|| T::index__in_kernels(never(), never())), mutable: None }
    }
}

impl<T: ?Sized, I> IndexesToRead<T, I> for &(Probe<T>, Probe<I>) {}
