//! Rust's operators on arrays. An element type has those that it has in a kernel.

use std::ops;

use kernmill_compiler::lang::operators as twin;

use super::{Array, Operand};
use crate::ops::numbers::is_integer;
use crate::{Complex, Element, bf16, device_fn, f16};

macro_rules! binary {
    ($($operator:ident $method:ident $assigning:ident $assign:ident $sign:tt, faults $faults:literal, $scalars:tt;)*) => {$(
        impl<T: Element + twin::$operator<Output = T>, R: Operand<T>> ops::$operator<R> for &Array<T> {
            type Output = Array<T>;

            #[track_caller]
            fn $method(self, right: R) -> Array<T> {
                self.zip(concat!("`", stringify!($sign), "`"), right, device_fn!(|a: T, b: T| a $sign b), $faults && is_integer::<T>())
            }
        }

        impl<T: Element + twin::$operator<Output = T>, R: Operand<T>> ops::$operator<R> for Array<T> {
            type Output = Self;

            #[track_caller]
            fn $method(self, right: R) -> Self {
                &self $sign right
            }
        }

        /// The variable gets a new array, and clones keep the old one. As in NumPy, the shape cannot grow.
        impl<T: Element + twin::$operator<Output = T>, R: Operand<T>> ops::$assigning<R> for Array<T> {
            #[track_caller]
            fn $assign(&mut self, right: R) {
                let right = self.operand(right);
                *self = self.assigned(concat!("`", stringify!($sign), "=`"), &right, &*self $sign &right);
            }
        }

        binary!(@left $operator $method $sign $scalars);
    )*};
    (@left $operator:ident $method:ident $sign:tt [$($ty:ty),*]) => {$(
        impl ops::$operator<&Array<$ty>> for $ty {
            type Output = Array<$ty>;

            #[track_caller]
            #[inline]
            fn $method(self, right: &Array<$ty>) -> Array<$ty> {
                right.operand(self) $sign right
            }
        }

        impl ops::$operator<Array<$ty>> for $ty {
            type Output = Array<$ty>;

            #[track_caller]
            #[inline]
            fn $method(self, right: Array<$ty>) -> Array<$ty> {
                self $sign &right
            }
        }
    )*};
    ($($integer:ty),*; $($float:ty),*; $($complex:ty),*) => {
        binary! {
            Add add AddAssign add_assign +, faults false, [$($integer,)* $($float,)* $($complex),*];
            Sub sub SubAssign sub_assign -, faults false, [$($integer,)* $($float,)* $($complex),*];
            Mul mul MulAssign mul_assign *, faults false, [$($integer,)* $($float,)* $($complex),*];
            Div div DivAssign div_assign /, faults true, [$($integer,)* $($float,)* $($complex),*];
            Rem rem RemAssign rem_assign %, faults true, [$($integer,)* $($float),*];
            BitAnd bitand BitAndAssign bitand_assign &, faults false, [$($integer,)* bool];
            BitOr bitor BitOrAssign bitor_assign |, faults false, [$($integer,)* bool];
            BitXor bitxor BitXorAssign bitxor_assign ^, faults false, [$($integer,)* bool];
            Shl shl ShlAssign shl_assign <<, faults false, [$($integer),*];
            Shr shr ShrAssign shr_assign >>, faults false, [$($integer),*];
        }
    };
}

binary!(u8, i8, u16, i16, u32, i32, u64, i64; f16, bf16, f32, f64; Complex<f32>, Complex<f64>);

impl<T: Element> Array<T> {
    #[track_caller]
    fn assigned(&self, operation: &str, right: &Self, result: Self) -> Self {
        Self::attempt(operation, self.device(), &[&self.node, &right.node], || match result.check()? {
            () if result.shape() == self.shape() => Ok(result),
            () => Err(format!(
                "the result would have the shape {:?}, and must keep the left side's",
                result.shape()
            )
            .into()),
        })
    }
}

macro_rules! unary {
    ($($operator:ident $method:ident $sign:tt;)*) => {$(
        impl<T: Element + twin::$operator<Output = T>> ops::$operator for &Array<T> {
            type Output = Array<T>;

            fn $method(self) -> Array<T> {
                self.map(device_fn!(|x: T| $sign x))
            }
        }

        impl<T: Element + twin::$operator<Output = T>> ops::$operator for Array<T> {
            type Output = Self;

            fn $method(self) -> Self {
                $sign &self
            }
        }
    )*};
}

unary!(Neg neg -; Not not !;);
