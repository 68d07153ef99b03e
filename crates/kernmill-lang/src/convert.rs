//! The casts and totals that arrays need of their elements.
//!
//! They are in this crate and not with the arrays because their impls cover every `Number` and also `bool` and
//! `Complex`. Only the crate that defines `Number` can tell that those impls do not overlap.

use half::{bf16, f16};
use kernmill_macros::{device, device_fn};
use num_complex::Complex;

use crate::abi::operators as twin;
use crate::abi::types::{Scalar, Type};
use crate::data::Element;
use crate::device_fn::DeviceFn;
use crate::float::Float;
use crate::number::Number;

/// An element that an array can be cast from, to `U`.
///
/// Numbers convert as by `as`, and are rounded only once to `f16` and `bf16` too. A `bool` is 0 or 1, and any number
/// but 0 is `true`. A number becomes the real part of a `Complex`; to go the other way, take `re`.
#[diagnostic::on_unimplemented(message = "`{Self}` cannot be cast to `{U}`")]
pub trait Cast<U>: Element {
    #[doc(hidden)]
    fn conversion() -> DeviceFn<fn(Self) -> U>;
}

macro_rules! casts {
    ($([$($generics:tt)*] $from:ty => $to:ty, $function:expr;)*) => {$(
        impl<$($generics)*> Cast<$to> for $from {
            fn conversion() -> DeviceFn<fn(Self) -> $to> {
                device_fn!($function)
            }
        }
    )*};
}

casts! {
    [T: Number, U: Number] T => U, |x: T| cast_rounding_once::<T, U>(x);
    [T: Number] T => bool, |x: T| x != T::ZERO;
    [U: Number] bool => U, |x: bool| if x { U::ONE } else { U::ZERO };
    [] bool => bool, |x: bool| x;
    [T: Number, U: Float] T => Complex<U>, |x: T| Complex { re: cast_rounding_once::<T, U>(x), im: U::ZERO };
    [T: Float, U: Float] Complex<T> => Complex<U>, |x: Complex<T>| Complex {
        re: cast_rounding_once::<T, U>(x.re),
        im: cast_rounding_once::<T, U>(x.im),
    };
}

/// A number, a `bool`, or a `Complex` of `f32` or `f64`: what NumPy has too.
#[diagnostic::on_unimplemented(message = "`{Self}` is not a number, a `bool` or a `Complex`")]
pub trait Numeric: Element {
    /// The type of a sum or product. For `bool` and integers of under 32 bits it has 32, and for the rest
    /// it is the type itself.
    type Total: Numeric;

    /// What a sum is accumulated in.
    #[doc(hidden)]
    type Wide: Element + twin::Add<Output = Self::Wide> + twin::Mul<Output = Self::Wide>;

    /// Zero and one, as this type and then as `Wide`.
    #[doc(hidden)]
    const UNITS: ([Self; 2], [Self::Wide; 2]);

    #[doc(hidden)]
    fn widening() -> DeviceFn<fn(Self) -> Self::Wide>;

    #[doc(hidden)]
    fn totalling() -> DeviceFn<fn(Self::Wide) -> Self::Total>;

    #[doc(hidden)]
    fn equality() -> DeviceFn<fn(Self, Self) -> bool>;
}

/// Each row has some types with their zero and one, the type that they are summed in with its own, and the type of a
/// total.
macro_rules! numeric {
    ($($($ty:ty),+: $units:expr, in $wide:ty: $wide_units:expr, to $total:ty;)*) => {$($(
        impl Numeric for $ty {
            type Total = $total;
            type Wide = $wide;
            const UNITS: ([Self; 2], [Self::Wide; 2]) = ($units, $wide_units);

            fn widening() -> DeviceFn<fn(Self) -> Self::Wide> {
                Cast::conversion()
            }

            fn totalling() -> DeviceFn<fn(Self::Wide) -> Self::Total> {
                Cast::conversion()
            }

            fn equality() -> DeviceFn<fn(Self, Self) -> bool> {
                device_fn!(|a: $ty, b: $ty| a == b)
            }
        }
    )+)*};
}

numeric! {
    bool: [false, true], in u32: [0, 1], to u32;
    u8, u16, u32: [0, 1], in u32: [0, 1], to u32;
    i8, i16, i32: [0, 1], in i32: [0, 1], to i32;
    u64, i64: [0, 1], in Self: [0, 1], to Self;
    f16, bf16: [Self::ZERO, Self::ONE], in f32: [0.0, 1.0], to Self;
    f32, f64: [0.0, 1.0], in Self: [0.0, 1.0], to Self;
    Complex<f32>, Complex<f64>: [Self::new(0.0, 0.0), Self::new(1.0, 0.0)],
        in Self: [Self::new(0.0, 0.0), Self::new(1.0, 0.0)], to Self;
}

/// Whether `cast` rounds twice: to an `f32` that cannot hold every `T`, and then to a 16-bit float.
const fn rounds_twice<T: Number, U: Number>() -> bool {
    matches!(U::TYPE, Type::Scalar(Scalar::F16 | Scalar::Bf16))
        && size_of::<T>() >= 4
        && !matches!(T::TYPE, Type::Scalar(Scalar::F32))
}

/// The nearest `U`, as NumPy's casts give. `cast` itself goes by way of `f32`, as the `half` crate does.
#[device]
pub fn cast_rounding_once<T: Number, U: Number>(x: T) -> U {
    if const { rounds_twice::<T, U>() } { nearest_half(x) } else { x.cast::<U>() }
}

/// Two roundings differ from one only if the first makes a tie, which must then be broken toward `x`. This uses no
/// bits, so that it has a derivative.
#[device]
fn nearest_half<T: Number, U: Number>(x: T) -> U {
    let single = x.cast::<f32>();
    let half = single.cast::<U>();
    // A driver would take a conversion there and back for `x` itself.
    let back = single.cast::<T>();
    let is_below = x < back;
    let is_above = x > back;
    // At a tie, this is the other neighbour.
    let mirrored = single + (single - half.cast::<f32>());
    let is_tie = mirrored.cast::<U>().cast::<f32>() == mirrored;
    if !half.cast::<f32>().is_finite() {
        // The tie at which it overflows has no finite mirror image, so step to the `f32` before it.
        let is_smaller = if single > 0.0 { is_below } else { is_above };
        if is_smaller { (single * (1.0 - f32::EPSILON / 2.0)).cast::<U>() } else { half }
    } else if is_tie && (is_above && mirrored > single || is_below && mirrored < single) {
        mirrored.cast::<U>()
    } else {
        half
    }
}
