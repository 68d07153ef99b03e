//! Rust's operators on arrays. An element type has those that it has in a kernel, and they mean the same,
//! except that shifts and complex division give NumPy's values.

use std::ops;

use kernmill_lang::abi::operators as twin;
use kernmill_lang::device_fn::Erased;

use super::complex::complex_division;
use super::map::{Operand, apply};
use super::renamed;
use crate::ops::numbers::{BinaryFn, is_integer};
use crate::{Array, Complex, DeviceFn, Element, Integer, Number, bf16, device, device_fn, f16};

macro_rules! binary {
    ($(
        $operator:ident $method:ident $assigning:ident $assign:ident $sign:tt,
        faults $faults:literal, $($numpy:ident,)? [$($scalar:ty),*];
    )*) => {$(
        impl<T: Element + twin::$operator<Output = T>, R: Operand<T>> ops::$operator<R> for &Array<T> {
            type Output = Array<T>;

            #[track_caller]
            fn $method(self, right: R) -> Array<T> {
                let as_in_numpy = None $(.or_else($numpy::<T>))?;
                let function = as_in_numpy.unwrap_or_else(|| device_fn!(|a: T, b: T| a $sign b));
                let faults = $faults && is_integer::<T>() || self.checks_overflow();
                self.zip(concat!("`", stringify!($sign), "`"), right, function, faults)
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

        binary!(@left $operator $method $sign [$($scalar),*]);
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
            Div div DivAssign div_assign /, faults true, complex_division,
                [$($integer,)* $($float,)* $($complex),*];
            Rem rem RemAssign rem_assign %, faults true, [$($integer,)* $($float),*];
            BitAnd bitand BitAndAssign bitand_assign &, faults false, [$($integer,)* bool];
            BitOr bitor BitOrAssign bitor_assign |, faults false, [$($integer,)* bool];
            BitXor bitxor BitXorAssign bitxor_assign ^, faults false, [$($integer,)* bool];
            Shl shl ShlAssign shl_assign <<, faults false, left_shift, [$($integer),*];
            Shr shr ShrAssign shr_assign >>, faults false, right_shift, [$($integer),*];
        }
    };
}

binary!(u8, i8, u16, i16, u32, i32, u64, i64; f16, bf16, f32, f64; Complex<f32>, Complex<f64>);

fn left_shift<T: Element>() -> Option<BinaryFn<T>> {
    if_integer!(T, |I| Some(renamed::<BinaryFn<I>, _>(device_fn!(self::shifted_left))));
    None
}

fn right_shift<T: Element>() -> Option<BinaryFn<T>> {
    if_integer!(T, |I| Some(renamed::<BinaryFn<I>, _>(device_fn!(self::shifted_right))));
    None
}

/// Whether a shift leaves any bit. Rust would mask the amount, where NumPy shifts every bit out. Like any
/// overflow, the `check` device reports it.
#[device]
fn leaves_bits<T: Integer>(by: T) -> bool {
    T::ZERO <= by && by < (8 * size_of::<T>() as u32).cast::<T>()
}

#[device]
fn shifted_left<T: Integer>(x: T, by: T) -> T {
    debug_assert!(leaves_bits(by), "attempt to shift left with overflow");
    if leaves_bits(by) { x << by.cast::<u32>() } else { T::ZERO }
}

#[device]
fn shifted_right<T: Integer>(x: T, by: T) -> T {
    debug_assert!(leaves_bits(by), "attempt to shift right with overflow");
    let sign = if x < T::ZERO { !T::ZERO } else { T::ZERO };
    if leaves_bits(by) { x >> by.cast::<u32>() } else { sign }
}

impl<T: Element> Array<T> {
    /// As `map`, for a function of the library's that may overflow.
    #[track_caller]
    pub(super) fn arithmetic(&self, operation: &'static str, function: DeviceFn<fn(T) -> T>) -> Self {
        apply(operation, &[&self.node], Erased::new(&function), self.checks_overflow())
    }

    #[track_caller]
    fn assigned(&self, operation: &'static str, right: &Self, result: Self) -> Self {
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

            #[track_caller]
            fn $method(self) -> Array<T> {
                self.arithmetic(concat!("`", stringify!($sign), "`"), device_fn!(|x: T| $sign x))
            }
        }

        impl<T: Element + twin::$operator<Output = T>> ops::$operator for Array<T> {
            type Output = Self;

            #[track_caller]
            fn $method(self) -> Self {
                $sign &self
            }
        }
    )*};
}

unary!(Neg neg -; Not not !;);
