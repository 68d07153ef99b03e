//! `Complex`'s methods and operators.

use kernmill_macros::{foreign, twins};
use num_complex::Complex;

use super::iterator::totals;
use crate::abi::operators as twin;
use crate::float::Float;
use crate::number::Arithmetic;

#[twins(Complex<T>)]
pub trait ComplexMethods<T: Arithmetic> {
    fn new(re: T, im: T) -> Complex<T> {
        Complex { re, im }
    }

    fn i() -> Complex<T> {
        Complex { re: T::ZERO, im: T::ONE }
    }

    fn norm_sqr(&self) -> T {
        self.re * self.re + self.im * self.im
    }

    fn scale(&self, by: T) -> Complex<T> {
        Complex { re: self.re * by, im: self.im * by }
    }

    fn unscale(&self, by: T) -> Complex<T> {
        Complex { re: self.re / by, im: self.im / by }
    }

    fn conj(&self) -> Complex<T>
    where
        T: twin::Neg<Output = T>,
    {
        Complex { re: self.re, im: -self.im }
    }

    fn inv(&self) -> Complex<T>
    where
        T: twin::Neg<Output = T>,
    {
        self.conj().unscale(self.norm_sqr())
    }

    fn norm(self) -> T
    where
        T: Float,
    {
        self.re.hypot(self.im)
    }

    fn arg(self) -> T
    where
        T: Float,
    {
        self.im.atan2(self.re)
    }

    fn cis(angle: T) -> Complex<T>
    where
        T: Float,
    {
        Complex { re: angle.cos(), im: angle.sin() }
    }

    fn from_polar(radius: T, angle: T) -> Complex<T>
    where
        T: Float,
    {
        Complex::cis(angle).scale(radius)
    }

    fn to_polar(self) -> (T, T)
    where
        T: Float,
    {
        (self.norm(), self.arg())
    }
}

macro_rules! operators {
    ($(
        $operator:ident $method:ident, $assigning:ident $assign:ident, |$a:ident, $b:ident: $right:ty| $value:expr;
    )*) => {$(
        #[foreign]
        impl<T: Arithmetic> $operator<$right> for Complex<T>
        where
            Self: std::ops::$operator<$right, Output = Self>,
        {
            fn $method(self, $b: $right) -> Self {
                let $a = self;
                $value
            }
        }

        #[foreign]
        impl<T: Arithmetic> $assigning<$right> for Complex<T> {
            fn $assign(&mut self, $b: $right) {
                let $a = *self;
                *self = $value;
            }
        }
    )*};
}

operators! {
    Add add, AddAssign add_assign,
        |a, b: Complex<T>| Complex { re: a.re + b.re, im: a.im + b.im };
    Sub sub, SubAssign sub_assign,
        |a, b: Complex<T>| Complex { re: a.re - b.re, im: a.im - b.im };
    Mul mul, MulAssign mul_assign,
        |a, b: Complex<T>| Complex { re: a.re * b.re - a.im * b.im, im: a.re * b.im + a.im * b.re };
    Div div, DivAssign div_assign, |a, b: Complex<T>| {
        let norm = b.re * b.re + b.im * b.im;
        Complex { re: (a.re * b.re + a.im * b.im) / norm, im: (a.im * b.re - a.re * b.im) / norm }
    };
    Add add, AddAssign add_assign,
        |a, b: T| Complex { re: a.re + b, im: a.im };
    Sub sub, SubAssign sub_assign,
        |a, b: T| Complex { re: a.re - b, im: a.im };
    Mul mul, MulAssign mul_assign,
        |a, b: T| Complex { re: a.re * b, im: a.im * b };
    Div div, DivAssign div_assign,
        |a, b: T| Complex { re: a.re / b, im: a.im / b };
}

#[foreign]
impl<T: Float> Neg for Complex<T>
where
    Self: std::ops::Neg<Output = Self>,
{
    fn neg(self) -> Self {
        Complex { re: -self.re, im: -self.im }
    }
}

/// A real number on the left.
macro_rules! real_first {
    ($($operator:ident $method:ident, |$a:ident, $b:ident| $value:expr;)*) => {$(
        real_first!(@for f32 $operator $method, |$a, $b| $value);
        real_first!(@for f64 $operator $method, |$a, $b| $value);
    )*};
    (@for $ty:ident $operator:ident $method:ident, |$a:ident, $b:ident| $value:expr) => {
        #[foreign]
        impl $operator<Complex<$ty>> for $ty {
            fn $method(self, $b: Complex<$ty>) -> Complex<$ty> {
                let $a = self;
                $value
            }
        }
    };
}

real_first! {
    Add add, |a, b| Complex { re: a + b.re, im: b.im };
    Sub sub, |a, b| Complex { re: a - b.re, im: 0.0 - b.im };
    Mul mul, |a, b| Complex { re: a * b.re, im: a * b.im };
    Div div, |a, b| {
        let norm = b.re * b.re + b.im * b.im;
        Complex { re: a * b.re / norm, im: 0.0 - a * b.im / norm }
    };
}

totals!(
    [T: Arithmetic] Complex<T>,
    Complex { re: T::ZERO, im: T::ZERO },
    Complex { re: T::ONE, im: T::ZERO },
    |a, b| Complex { re: a.re + b.re, im: a.im + b.im },
    Complex { re: a.re * b.re - a.im * b.im, im: a.re * b.im + a.im * b.re }
);
