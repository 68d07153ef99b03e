//! Free functions that are built into the compiler.

/// Declares each function with a twin that names it. A type after `=>` is handed to the compiler. An
/// expression after `=` is what the host computes; without one, the host cannot call it.
macro_rules! intrinsics {
    ($(
        $(#[$doc:meta])*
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
            #[allow(unused_variables)]
            $vis $($unsafe)? fn twin<$($generics)*>(
                $($argument: $ty),*
            ) -> $crate::__private::Called<$result, impl $crate::__private::Describe> {
                use $crate::lang::description::{Callee, Describe};
                struct Named<T>(std::marker::PhantomData<T>);
                impl<T: $crate::lang::intrinsic::Noted> Describe for Named<T> {
                    fn callee() -> Callee {
                        let name = concat!(stringify!($module), "::", stringify!($name));
                        Callee::Builtin { name: Some(name), result: T::TYPE }
                    }
                }
                $crate::__private::never::<$crate::__private::Called<$result, Named<($($noted,)?)>>>()
            }
        }
    )*};
}

pub(crate) use intrinsics;

use super::atomic::Shareable;
use super::types::Type;

/// `()`, or `(T,)` for a type that the compiler is told.
pub trait Noted {
    const TYPE: Option<Type>;
}

impl Noted for () {
    const TYPE: Option<Type> = None;
}

impl<T: Shareable> Noted for (T,) {
    const TYPE: Option<Type> = Some(T::SHARED_TYPE);
}
