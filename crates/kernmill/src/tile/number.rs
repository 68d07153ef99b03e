//! The types that tiles multiply.

use crate::{Number, bf16, device, f16};

/// What tiles can be multiplied in: `f16`, `bf16`, `f32`, `f64` and `i8`.
pub trait Multiplicand: Number + sealed::Format {
    /// What products are added in: `i32` for `i8`, `f64` for itself, and `f32` for the rest.
    type Accumulator: Number + sealed::Accumulate;
}

pub mod sealed {
    use super::*;

    pub trait Format {
        const BYTES: usize;
        const IS_F16: bool;
    }

    #[device]
    pub trait Accumulate: Sized {
        /// `self + a * b`. A float rounds once, and an integer wraps.
        fn plus_product(self, a: Self, b: Self) -> Self;

        /// `self + other`, on the same terms.
        fn plus(self, other: Self) -> Self;
    }

    #[device]
    impl Accumulate for f32 {
        fn plus_product(self, a: Self, b: Self) -> Self {
            a.mul_add(b, self)
        }

        fn plus(self, other: Self) -> Self {
            self + other
        }
    }

    #[device]
    impl Accumulate for f64 {
        fn plus_product(self, a: Self, b: Self) -> Self {
            a.mul_add(b, self)
        }

        fn plus(self, other: Self) -> Self {
            self + other
        }
    }

    #[device]
    impl Accumulate for i32 {
        fn plus_product(self, a: Self, b: Self) -> Self {
            self.wrapping_add(a * b)
        }

        fn plus(self, other: Self) -> Self {
            self.wrapping_add(other)
        }
    }
}

macro_rules! multiplicands {
    ($($ty:ty => $accumulator:ty, $is_f16:literal;)*) => {$(
        impl Multiplicand for $ty {
            type Accumulator = $accumulator;
        }

        impl sealed::Format for $ty {
            const BYTES: usize = size_of::<$ty>();
            const IS_F16: bool = $is_f16;
        }
    )*};
}

multiplicands! {
    f16 => f32, true;
    bf16 => f32, false;
    f32 => f32, false;
    f64 => f64, false;
    i8 => i32, false;
}
