//! `Complex`'s methods and operators.
#![allow(non_snake_case)]

use kernmill_macros::{device, twins};
use num_complex::Complex;

use crate::abi::description::{Called, Describe};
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

/// Each operator as a device function, and the twins that lead to it.
macro_rules! operators {
    ($(
        $name:ident: $operator:ident $twin:ident, $assigning:ident $assigning_twin:ident,
        |$a:ident, $b:ident: $right:ty| $value:expr;
    )*) => {$(
        mod $name {
            use super::*;

            #[device]
            #[track_caller]
            pub fn apply<T: Arithmetic>($a: Complex<T>, $b: $right) -> Complex<T> {
                $value
            }

            #[device]
            #[track_caller]
            fn assign<T: Arithmetic>(a: &mut Complex<T>, b: $right) {
                *a = apply(*a, b);
            }

            #[diagnostic::do_not_recommend]
            impl<T: Arithmetic> twin::$operator<$right> for Complex<T>
            where
                Self: std::ops::$operator<$right, Output = Self>,
            {
                fn $twin(self, right: $right) -> Called<Self, impl Describe> {
                    apply::twin(self, right)
                }
            }

            #[diagnostic::do_not_recommend]
            impl<T: Arithmetic> twin::$assigning<$right> for Complex<T>
            where
                Self: std::ops::$assigning<$right>,
            {
                fn $assigning_twin(&mut self, right: $right) -> Called<(), impl Describe> {
                    assign::twin(self, right)
                }
            }
        }
    )*};
}

operators! {
    add: Add add__in_kernels, AddAssign add_assign__in_kernels,
        |a, b: Complex<T>| Complex { re: a.re + b.re, im: a.im + b.im };
    sub: Sub sub__in_kernels, SubAssign sub_assign__in_kernels,
        |a, b: Complex<T>| Complex { re: a.re - b.re, im: a.im - b.im };
    mul: Mul mul__in_kernels, MulAssign mul_assign__in_kernels,
        |a, b: Complex<T>| Complex { re: a.re * b.re - a.im * b.im, im: a.re * b.im + a.im * b.re };
    div: Div div__in_kernels, DivAssign div_assign__in_kernels, |a, b: Complex<T>| {
        let norm = b.re * b.re + b.im * b.im;
        Complex { re: (a.re * b.re + a.im * b.im) / norm, im: (a.im * b.re - a.re * b.im) / norm }
    };
    add_real: Add add__in_kernels, AddAssign add_assign__in_kernels,
        |a, b: T| Complex { re: a.re + b, im: a.im };
    sub_real: Sub sub__in_kernels, SubAssign sub_assign__in_kernels,
        |a, b: T| Complex { re: a.re - b, im: a.im };
    mul_real: Mul mul__in_kernels, MulAssign mul_assign__in_kernels,
        |a, b: T| Complex { re: a.re * b, im: a.im * b };
    div_real: Div div__in_kernels, DivAssign div_assign__in_kernels,
        |a, b: T| Complex { re: a.re / b, im: a.im / b };
}

#[device]
fn negate<T: Float>(a: Complex<T>) -> Complex<T> {
    Complex { re: -a.re, im: -a.im }
}

#[diagnostic::do_not_recommend]
impl<T: Float> twin::Neg for Complex<T>
where
    Self: std::ops::Neg<Output = Self>,
{
    fn neg__in_kernels(self) -> Called<Self, impl Describe> {
        negate::twin(self)
    }
}

#[device]
fn equal<T: Arithmetic>(a: &Complex<T>, b: &Complex<T>) -> bool {
    a.re == b.re && a.im == b.im
}

#[diagnostic::do_not_recommend]
impl<T: Arithmetic> twin::PartialEq for Complex<T> {
    fn eq__in_kernels(&self, other: &Self) -> Called<bool, impl Describe> {
        equal::twin(self, other)
    }
}

/// A real number on the left.
macro_rules! real_first {
    ($($name:ident: $operator:ident $twin:ident, |$a:ident, $b:ident| $value:expr;)*) => {$(
        #[device]
        fn $name<T: Arithmetic>($a: T, $b: Complex<T>) -> Complex<T> {
            $value
        }

        real_first!(@for f32 $name $operator $twin);
        real_first!(@for f64 $name $operator $twin);
    )*};
    (@for $ty:ident $name:ident $operator:ident $twin:ident) => {
        #[diagnostic::do_not_recommend]
        impl twin::$operator<Complex<$ty>> for $ty {
            fn $twin(self, right: Complex<$ty>) -> Called<Complex<$ty>, impl Describe> {
                $name::twin(self, right)
            }
        }
    };
}

real_first! {
    real_add: Add add__in_kernels, |a, b| Complex { re: a + b.re, im: b.im };
    real_sub: Sub sub__in_kernels, |a, b| Complex { re: a - b.re, im: T::ZERO - b.im };
    real_mul: Mul mul__in_kernels, |a, b| Complex { re: a * b.re, im: a * b.im };
    real_div: Div div__in_kernels, |a, b| {
        let norm = b.re * b.re + b.im * b.im;
        Complex { re: a * b.re / norm, im: T::ZERO - a * b.im / norm }
    };
}
