//! The bounds of generic kernels.

use std::fmt::{Debug, Display};

use half::{bf16, f16};

use crate::abi::operators::{self as twin, Primitive};
use crate::convert::Numeric;
use crate::data::Data;

/// An integer of fixed width, or a float.
///
/// Generic code gets from it arithmetic, comparisons, the constants `ZERO`, `ONE`, `MIN` and `MAX`,
/// and `min`, `max` and `clamp`.
///
/// ```
/// # use kernmill::prelude::*;
/// #[kernel]
/// fn ramp<T: Number>(x: &[T], out: &mut [f32]) {
///     let i = thread::index();
///     out[i] = x[i].max(T::ZERO).cast::<f32>();
/// }
///
/// let device = Device::best()?;
/// let x = device.upload(&[-1i32, 2])?;
/// let mut out = device.zeros::<f32>(2)?;
/// ramp(&x, &mut out).launch_each()?;
/// assert_eq!(out.read()?, [0.0, 2.0]);
/// # Ok::<(), kernmill::Error>(())
/// ```
pub trait Number: Arithmetic + Numeric {
    /// `self as T`, for generic code and for `f16` and `bf16`, which convert by way of `f32`.
    fn cast<T: Arithmetic>(self) -> T {
        T::narrow(self.widen())
    }

    /// Where this cannot be called, the host's `cast` is some other trait's.
    #[doc(hidden)]
    fn kernels_need_number_in_scope(self) {}
}

/// What [`Number`] has in common with `usize` and `isize`.
///
/// It is not in the prelude, where `min` and `max` would clash with those of `Ord`.
pub trait Arithmetic:
    Data
    + Primitive
    + HasExtremes
    + twin::Default
    + Debug
    + Display
    + PartialOrd
    + twin::Add<Output = Self>
    + twin::Sub<Output = Self>
    + twin::Mul<Output = Self>
    + twin::Div<Output = Self>
    + twin::Rem<Output = Self>
    + twin::AddAssign
    + twin::SubAssign
    + twin::MulAssign
    + twin::DivAssign
    + twin::RemAssign
    + std::iter::Sum
    + std::iter::Product
    + for<'a> std::iter::Sum<&'a Self>
    + for<'a> std::iter::Product<&'a Self>
    + 'static
{
    /// Zero.
    const ZERO: Self;
    /// One.
    const ONE: Self;
    /// The least finite value.
    const MIN: Self;
    /// The greatest finite value.
    const MAX: Self;

    /// The lesser. A NaN gives way to the other.
    fn min(self, other: Self) -> Self;

    /// The greater. A NaN gives way to the other.
    fn max(self, other: Self) -> Self;

    /// The nearest value in `min..=max`.
    fn clamp(self, min: Self, max: Self) -> Self;

    #[doc(hidden)]
    fn widen(self) -> Wide;

    #[doc(hidden)]
    fn narrow(wide: Wide) -> Self;
}

/// A number, whose `min`, `max` and `clamp` are the library's twins of those names, whichever bound the host has them from.
pub trait HasExtremes {}

/// Holds any number exactly.
#[derive(Clone, Copy)]
pub enum Wide {
    Integer(i128),
    Float(f64),
}

/// What the twins of std's integer methods are written over.
pub trait Integer:
    Arithmetic
    + twin::Not<Output = Self>
    + twin::BitAnd<Output = Self>
    + twin::BitOr<Output = Self>
    + twin::BitXor<Output = Self>
    + twin::Shl<u32, Output = Self>
    + twin::Shr<u32, Output = Self>
{
    #[doc(hidden)]
    type Unsigned: Integer;
    #[doc(hidden)]
    type Signed: Integer;
    #[doc(hidden)]
    const SIGNED: bool;
}

/// Each row has a type, its zero and one, whose `min` it uses, how it widens, and the type through which it narrows.
macro_rules! numbers {
    ($(
        $ty:ident: $zero:expr, $one:expr, $order:ident, |$value:ident| $widen:expr, $via:ty => $narrow:expr;
    )*) => {$(
        impl HasExtremes for $ty {}

        impl Arithmetic for $ty {
            const ZERO: Self = $zero;
            const ONE: Self = $one;
            const MIN: Self = $ty::MIN;
            const MAX: Self = $ty::MAX;

            fn min(self, other: Self) -> Self {
                $order::min(self, other)
            }

            fn max(self, other: Self) -> Self {
                $order::max(self, other)
            }

            fn clamp(self, min: Self, max: Self) -> Self {
                $order::clamp(self, min, max)
            }

            fn widen(self) -> Wide {
                let $value = self;
                $widen
            }

            fn narrow(wide: Wide) -> Self {
                let $value = match wide {
                    Wide::Integer(value) => value as $via,
                    Wide::Float(value) => value as $via,
                };
                $narrow
            }
        }
    )*};
}

numbers! {
    f16: f16::ZERO, f16::ONE, f16, |x| Wide::Float(x.into()), f32 => f16::from_f32(x);
    bf16: bf16::ZERO, bf16::ONE, bf16, |x| Wide::Float(x.into()), f32 => bf16::from_f32(x);
    f32: 0.0, 1.0, f32, |x| Wide::Float(x.into()), f32 => x;
    f64: 0.0, 1.0, f64, |x| Wide::Float(x), f64 => x;
}

macro_rules! integers {
    ($($ty:ident: $unsigned:ident $signed:ident),*) => {$(
        numbers!($ty: 0, 1, Ord, |x| Wide::Integer(x as i128), $ty => x;);

        impl Integer for $ty {
            type Unsigned = $unsigned;
            type Signed = $signed;
            const SIGNED: bool = $ty::MIN != 0;
        }
    )*};
}

integers!(u8: u8 i8, i8: u8 i8, u16: u16 i16, i16: u16 i16, u32: u32 i32, i32: u32 i32);
integers!(u64: u64 i64, i64: u64 i64, usize: usize isize, isize: usize isize);

macro_rules! fixed_width {
    ($($ty:ty),*) => { $(impl Number for $ty {})* };
}

fixed_width!(u8, i8, u16, i16, u32, i32, u64, i64, f16, bf16, f32, f64);

/// `a * b + c` for any number. Floats round once on a GPU, and twice on the CPU, where fusing may be slow.
#[kernmill_macros::device(fast_math)]
pub fn multiply_add<T: Arithmetic>(a: T, b: T, c: T) -> T {
    a * b + c
}
