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
        const NOT_A_NUMBER: Self;

        fn conjugate() -> DeviceFn<fn(Self) -> Self>;

        /// `a * b + c`.
        fn multiply_add() -> DeviceFn<fn(Self, Self, Self) -> Self>;
    }
}

macro_rules! signals {
    ([$($real:ty),*]) => {$(
        impl Real for $real {}

        signals!(@ $real, $real, <$real>::NAN, |x: $real| x, |a: $real, b: $real, c: $real| a.mul_add(b, c));
        signals!(
            @ Complex<$real>, $real, Complex::new(<$real>::NAN, <$real>::NAN), |x: Complex<$real>| x.conj(),
            |a: Complex<$real>, b: Complex<$real>, c: Complex<$real>| Complex {
                re: a.re.mul_add(b.re, (-a.im).mul_add(b.im, c.re)),
                im: a.re.mul_add(b.im, a.im.mul_add(b.re, c.im)),
            }
        );
    )*};
    (@ $ty:ty, $real:ty, $nan:expr, $conjugate:expr, $multiply_add:expr) => {
        impl Signal for $ty {
            type Real = $real;
        }

        impl sealed::Signal for $ty {
            const NOT_A_NUMBER: Self = $nan;

            fn conjugate() -> DeviceFn<fn(Self) -> Self> {
                device_fn!($conjugate)
            }

            fn multiply_add() -> DeviceFn<fn(Self, Self, Self) -> Self> {
                device_fn!($multiply_add)
            }
        }
    };
}

signals!([f32, f64]);
