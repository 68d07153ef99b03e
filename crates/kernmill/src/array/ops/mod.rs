//! The named operations of arrays. Each is built from the graph's primitives, and has any rule for its
//! gradient beside it.

/// As `?`, in a function that gives an array, or with `twice` a pair.
macro_rules! carry {
    ($array:expr, $result:expr) => {
        match $result {
            Ok(value) => value,
            Err(error) => return Array::failed($array.device(), error),
        }
    };
    ($array:expr, $result:expr, twice) => {
        match $result {
            Ok(value) => value,
            Err(error) => {
                return (Array::failed($array.device(), error.clone()), Array::failed($array.device(), error))
            }
        }
    };
}

/// If `$ty` is an integer, returns `$body`, in which `$named` is that concrete type. This lets generic code
/// call a function that needs the bound `Integer`, and rustc builds only the one instance.
macro_rules! if_integer {
    ($ty:ty, |$named:ident| $body:expr) => {
        if_integer!($ty, $named, $body; U8 u8, I8 i8, U16 u16, I16 i16, U32 u32, I32 i32, U64 u64, I64 i64)
    };
    ($ty:ty, $named:ident, $body:expr; $($scalar:ident $integer:ty),*) => {{
        use kernmill_lang::data::Data;
        use kernmill_lang::abi::types::{Scalar, Type};
        $(if const { matches!(<$ty as Data>::TYPE, Type::Scalar(Scalar::$scalar)) } {
            type $named = $integer;
            return $body;
        })*
    }};
}

/// Declares each reduction over everything, and along axes.
macro_rules! reductions {
    ($(
        $(#[$doc:meta])*
        $name:ident, $along:ident -> $result:ty = |$x:ident, $axes:ident| $body:expr;
    )*) => {$(
        $(#[$doc])*
        #[track_caller]
        pub fn $name(&self) -> Array<$result> {
            self.$along(..)
        }

        #[doc = concat!("As [`", stringify!($name), "`](Self::", stringify!($name), "), along these axes.")]
        #[track_caller]
        pub fn $along(&self, axes: impl Axes) -> Array<$result> {
            self.then(stringify!($name), || {
                let $x = self;
                let $axes = axes.among(self.rank())?;
                Ok($body)
            })
        }
    )*};
}

mod activation;
mod assemble;
mod bins;
pub mod compare;
mod complex;
mod compress;
pub mod custom;
mod display;
mod dynamic;
mod einsum;
mod foreign;
mod fourier;
mod ignoring_nan;
mod indexing;
pub mod kernels;
pub mod linear_algebra;
mod make;
pub mod map;
mod math;
mod matmul;
#[cfg(feature = "ndarray-17")]
mod ndarray;
mod operators;
pub mod padding;
mod quantiles;
pub mod random;
pub mod read;
mod rearrange;
pub mod reduce;
mod sampling;
mod scan;
mod scatter;
pub mod selection;
mod several_indices;
pub mod shape;
mod slices;
mod sort;
mod statistics;
mod totals;
pub mod unique;
pub mod vectors;

use std::any::Any;

/// `value` as a `B`, where generic code has found that `A` and `B` are one type.
fn renamed<A: Any, B: Any>(value: A) -> B {
    let taken = (&mut Some(value) as &mut dyn Any).downcast_mut::<Option<B>>().and_then(Option::take);
    taken.expect("the two types are one")
}
