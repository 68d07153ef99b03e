//! The elements that transforms and convolutions take.

use crate::{Cast, Complex, DeviceFn, Float, Numeric, device_fn};

/// `f32` or `f64`.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not `f32` or `f64`",
    note = "convert it with `.cast()`"
)]
pub trait Real: Float + Signal<Real = Self> {}

/// `f32`, `f64`, or a `Complex` of either.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not `f32`, `f64` or a `Complex` of either",
    note = "convert it with `.cast()`"
)]
pub trait Signal: Numeric + Cast<Complex<Self::Real>> + sealed::Signal {
    /// The type of its real part.
    type Real: Real;
}

pub mod sealed {
    use super::DeviceFn;

    pub trait Signal: Sized {
        fn conjugate() -> DeviceFn<fn(Self) -> Self>;

        /// `a * b + c`.
        fn multiply_add() -> DeviceFn<fn(Self, Self, Self) -> Self>;
    }
}

macro_rules! signals {
    ([$($real:ty),*]) => {$(
        impl Real for $real {}

        signals!(@ $real, $real, |x: $real| x);
        signals!(@ Complex<$real>, $real, |x: Complex<$real>| x.conj());
    )*};
    (@ $ty:ty, $real:ty, $conjugate:expr) => {
        impl Signal for $ty {
            type Real = $real;
        }

        impl sealed::Signal for $ty {
            fn conjugate() -> DeviceFn<fn(Self) -> Self> {
                device_fn!($conjugate)
            }

            fn multiply_add() -> DeviceFn<fn(Self, Self, Self) -> Self> {
                device_fn!(|a: $ty, b: $ty, c: $ty| a * b + c)
            }
        }
    };
}

signals!([f32, f64]);
