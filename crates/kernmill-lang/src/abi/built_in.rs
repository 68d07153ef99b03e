//! The twins of functions that are built into the compiler.

use std::marker::PhantomData;

use super::description::{Callee, Describe};
use super::impls::{Derives, Impls};
use super::intrinsic::Family;
use super::types::{Struct, Type};
use crate::atomic::Shareable;
use crate::data::Data;

/// Describes the member of the family `F` that has this place in it. `N` says which type the compiler is told.
pub struct BuiltIn<F, const MEMBER: usize, N = ()>(PhantomData<(F, N)>);

impl<F: Family, const MEMBER: usize, N: Noted> Describe for BuiltIn<F, MEMBER, N> {
    fn callee() -> Callee {
        Callee::Intrinsic(F::ALL[MEMBER].intrinsic(), N::TYPE)
    }
}

pub trait Noted {
    const TYPE: Option<Type>;
}

impl Noted for () {
    const TYPE: Option<Type> = None;
}

/// The type of a result.
pub struct Typed<R>(PhantomData<R>);

impl<R: Data> Noted for Typed<R> {
    const TYPE: Option<Type> = Some(R::TYPE);
}

/// Any type, of which the compiler is told only which one it is.
pub struct Labelled<T>(PhantomData<T>);

impl<T> Noted for (Labelled<T>,) {
    const TYPE: Option<Type> = Some(Type::Struct(&Struct {
        name: "",
        size: 0,
        fields: &[],
        impls: || Impls::deriving(typeid::of::<T>(), Derives::NONE),
    }));
}

/// A type that may be in shared memory, which atomics may too.
impl<T: Shareable> Noted for (T,) {
    const TYPE: Option<Type> = Some(T::SHARED_TYPE);
}

/// Declares free functions, each after the intrinsic that it is. A type after `=>` is handed to the compiler. An
/// expression after `=` is what the host computes; without one, the host cannot call it.
macro_rules! intrinsics {
    ($(
        $(#[$doc:meta])*
        $family:ident::$member:ident:
        $vis:vis $([$unsafe:tt])? fn $module:ident::$name:ident[$($generics:tt)*]($($argument:ident: $ty:ty),*) -> $result:ty $(=> $noted:ty)? $(= $on_host:expr)?;
    )*) => {$(
        $(#[$doc])*
        #[inline]
        #[track_caller]
        #[allow(unused_variables, clippy::unused_unit, dead_code, unreachable_code)]
        $vis $($unsafe)? fn $name<$($generics)*>($($argument: $ty),*) -> $result {
            $(return $on_host;)?
            panic!(concat!("`", stringify!($module), "::", stringify!($name), "` can only be called in a kernel"))
        }

        #[doc(hidden)]
        #[allow(non_camel_case_types)]
        $vis enum $name {}

        impl $name {
            #[doc(hidden)]
            #[allow(unused_variables, clippy::type_complexity)]
            $vis $($unsafe)? fn twin<$($generics)*>(
                $($argument: $ty),*
            ) -> $crate::abi::description::Called<
                $result,
                $crate::abi::built_in::BuiltIn<
                    $crate::abi::intrinsic::$family,
                    { $crate::abi::intrinsic::$family::$member as usize },
                    ($($noted,)?),
                >,
            > {
                $crate::abi::probe::never()
            }
        }
    )*};
}

pub(crate) use intrinsics;
