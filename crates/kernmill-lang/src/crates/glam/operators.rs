//! glam's operators.
//!
//! Each is written once, as a function that takes its operands by value or by reference. There are over a thousand impls,
//! so they only pass that function's twin on, which costs rustc far less than a body each would.

use std::ops;

use glam::*;
use kernmill_macros::{device, foreign, twins};

use super::families::*;
use super::float_vector::twins::as_rounded;
use super::matrix::MatrixSteps;
use super::parts::*;
use super::transform::Affine;
use crate::abi::description::{Called, Describe};
use crate::abi::operators as twin;
use crate::number::{Arithmetic, Integer};
use crate::std_twins::totals;

/// The types that glam's own operators take.
trait Known {}

impl<W: Known> Known for &W {}

/// A `W`, or a reference to one.
#[device]
trait Operand<W> {
    fn operand(self) -> W;
}

#[device]
impl<W: Known> Operand<W> for W {
    fn operand(self) -> W {
        self
    }
}

#[device]
impl<W: Known + Copy> Operand<W> for &W {
    fn operand(self) -> W {
        *self
    }
}

/// Declares a trait of functions that combine two operands part by part.
macro_rules! partwise {
    ($name:ident<T: $bound:path>: $($function:ident $operator:tt),*) => {
        #[twins(W)]
        #[library_only]
        trait $name<W: FromParts<T, N>, T: Copy + $bound, const N: usize> {
            $(fn $function(left: impl Parts<T, N>, right: impl Parts<T, N>) -> W {
                pairwise(left, right, |a: T, b: T| a $operator b)
            })*
        }
    };
}

/// An integer or a `bool`.
trait Bits: twin::BitAnd<Output = Self> + twin::BitOr<Output = Self> + twin::BitXor<Output = Self> {}

impl Bits for i32 {}
impl Bits for u32 {}
impl Bits for bool {}

partwise!(PartwiseArithmetic<T: Arithmetic>: plus +, minus -, multiplied *, divided /);
partwise!(PartwiseLogic<T: Bits>: both &, either |, differing ^);

#[twins(V)]
#[library_only]
trait VectorOperators<V: Vector<T, N>, T: Arithmetic, const N: usize> {
    /// With SIMD, glam gives the remainder the sign of the divisor.
    fn remainder(left: impl Parts<T, N>, right: impl Parts<T, N>) -> V {
        pairwise(left, right, |a: T, b: T| {
            if V::USES_SIMD {
                a - as_rounded::<V, T, N>((a / b).cast::<f32>().floor().cast()) * b
            } else {
                a % b
            }
        })
    }

    fn shifted_left<U: Integer>(left: impl Parts<T, N>, right: impl Parts<U, N>) -> V
    where
        T: twin::Shl<U, Output = T>,
    {
        pairwise(left, right, |a: T, b: U| a << b)
    }

    fn shifted_right<U: Integer>(left: impl Parts<T, N>, right: impl Parts<U, N>) -> V
    where
        T: twin::Shr<U, Output = T>,
    {
        pairwise(left, right, |a: T, b: U| a >> b)
    }
}

#[twins(M)]
#[library_only]
trait MatrixOperators<M: Matrix<V, T, N>, V: Vector<T, N>, T: Real, const N: usize> {
    fn plus_matrix(left: impl Parts<V, N>, right: impl Parts<V, N>) -> M {
        pairwise(left, right, |a: V, b: V| a + b)
    }

    fn minus_matrix(left: impl Parts<V, N>, right: impl Parts<V, N>) -> M {
        pairwise(left, right, |a: V, b: V| a - b)
    }

    fn composed(left: impl Operand<M>, right: impl Operand<M>) -> M {
        left.operand().times_matrix(right.operand())
    }

    fn applied<W: Vector<T, N>>(left: impl Operand<M>, right: impl Operand<W>) -> W {
        resized(left.operand().times(resized(right.operand())))
    }

    fn scaled(left: impl Operand<M>, right: impl Operand<T>) -> M {
        left.operand().mul_scalar(right.operand())
    }

    fn scaled_from_left(left: impl Operand<T>, right: impl Operand<M>) -> M {
        right.operand().mul_scalar(left.operand())
    }

    fn shrunk(left: impl Operand<M>, right: impl Operand<T>) -> M {
        left.operand().div_scalar(right.operand())
    }
}

#[twins(Q)]
#[library_only]
trait QuaternionOperators<Q: Quaternion<T>, T: Real> {
    fn composed(left: impl Operand<Q>, right: impl Operand<Q>) -> Q {
        left.operand().mul_quat(right.operand())
    }

    fn applied<W: Vector<T, 3>>(left: impl Operand<Q>, right: impl Operand<W>) -> W {
        resized(left.operand().mul_vec3(resized(right.operand())))
    }
}

#[twins(A)]
#[library_only]
trait AffineOperators<A: Affine<M, V, T, N>, M: Matrix<V, T, N>, V: Vector<T, N>, T: Real, const N: usize> {
    fn composed(left: impl Operand<A>, right: impl Operand<A>) -> A {
        let ((outer, outer_shift), (inner, inner_shift)) = (left.operand().split(), right.operand().split());
        A::assemble(outer.times_matrix(inner), outer.times(inner_shift) + outer_shift)
    }
}

/// Implements an operator by the twin `$function`, for its operands and for references to them.
macro_rules! binary {
    ($operator:ident $twin:ident: $left:ty, $right:ty => $function:expr) => {
        binary!(@one $operator $twin [] $left, $right, $function);
        binary!(@one $operator $twin ['r] $left, &'r $right, $function);
        binary!(@one $operator $twin ['l] &'l $left, $right, $function);
        binary!(@one $operator $twin ['l, 'r] &'l $left, &'r $right, $function);
    };
    (@one $operator:ident $twin:ident [$($lifetime:lifetime),*] $left:ty, $right:ty, $function:expr) => {
        #[diagnostic::do_not_recommend]
        impl<$($lifetime),*> twin::$operator<$right> for $left {
            fn $twin(self, right: $right) -> Called<Self::Output, impl Describe> {
                $function(self, right)
            }
        }
    };
}

/// glam's `a += b` is always `a = a + b`. One that a user adds for a type of their own need not be.
macro_rules! assignments {
    ($($assigning:ident $assign:ident $twin:ident $plain:ident $operator:tt: $($ty:ident)*;)*) => {$(
        #[device]
        fn $assign<W: Copy + twin::$plain<R, Output = W>, R>(left: &mut W, right: R) {
            *left = *left $operator right;
        }

        $(#[diagnostic::do_not_recommend]
        impl<R: Known> twin::$assigning<R> for $ty
        where
            Self: ops::$assigning<R> + twin::$plain<R, Output = Self>,
        {
            fn $twin(&mut self, right: R) -> Called<(), impl Describe> {
                $assign::twin(self, right)
            }
        })*
    )*};
}

macro_rules! known {
    ($($ty:ident)*) => {
        $(impl Known for $ty {})*
    };
}

macro_rules! assignable {
    ($($ty:ident)*) => {
        known!(f32 f64 i32 u32 $($ty)*);
        assignments! {
            AddAssign add_assign add_assign__in_kernels Add +: $($ty)*;
            SubAssign sub_assign sub_assign__in_kernels Sub -: $($ty)*;
            MulAssign mul_assign mul_assign__in_kernels Mul *: $($ty)*;
            DivAssign div_assign div_assign__in_kernels Div /: $($ty)*;
            RemAssign rem_assign rem_assign__in_kernels Rem %: $($ty)*;
            BitAndAssign and_assign bitand_assign__in_kernels BitAnd &: $($ty)*;
            BitOrAssign or_assign bitor_assign__in_kernels BitOr |: $($ty)*;
            BitXorAssign xor_assign bitxor_assign__in_kernels BitXor ^: $($ty)*;
            ShlAssign shl_assign shl_assign__in_kernels Shl <<: $($ty)*;
            ShrAssign shr_assign shr_assign__in_kernels Shr >>: $($ty)*;
        }
    };
}

assignable! {
    Vec2 Vec3 Vec3A Vec4 DVec2 DVec3 DVec4 IVec2 IVec3 IVec4 UVec2 UVec3 UVec4 BVec2 BVec3 BVec3A BVec4 BVec4A
    Quat DQuat Mat2 Mat3 Mat3A Mat4 DMat2 DMat3 DMat4 Affine2 Affine3 Affine3A DAffine2 DAffine3
}

/// Implements `-` or `!`, which applies to each part.
macro_rules! unary {
    ($operator:ident $method:ident $sign:tt: $($ty:ident $part:ident),*) => {$(
        #[foreign]
        impl $operator for $ty {
            fn $method(self) -> $ty {
                each(self, |part: $part| $sign part)
            }
        }

        #[foreign]
        impl $operator for &$ty {
            fn $method(self) -> $ty {
                $sign *self
            }
        }
    )*};
}

unary!(Neg neg -: Vec2 f32, Vec3 f32, Vec3A f32, Vec4 f32, DVec2 f64, DVec3 f64, DVec4 f64, IVec2 i32, IVec3 i32, IVec4 i32);
unary!(Neg neg -: Quat f32, DQuat f64, Mat2 Vec2, Mat3 Vec3, Mat3A Vec3A, Mat4 Vec4, DMat2 DVec2, DMat3 DVec3, DMat4 DVec4);
unary!(Not not !: IVec2 i32, IVec3 i32, IVec4 i32, UVec2 u32, UVec3 u32, UVec4 u32);
unary!(Not not !: BVec2 bool, BVec3 bool, BVec3A bool, BVec4 bool, BVec4A bool);

macro_rules! vectors {
    ($($ty:ident $number:ident),*) => {$(
        vectors!(@operands $ty, $ty, $ty);
        vectors!(@operands $ty, $ty, $number);
        vectors!(@operands $ty, $number, $ty);
        totals!([] $ty, $ty::ZERO, $ty::ONE, |a, b| a + b, a * b);
    )*};
    (@operands $ty:ident, $left:ident, $right:ident) => {
        binary!(Add add__in_kernels: $left, $right => $ty::plus__in_kernels);
        binary!(Sub sub__in_kernels: $left, $right => $ty::minus__in_kernels);
        binary!(Mul mul__in_kernels: $left, $right => $ty::multiplied__in_kernels);
        binary!(Div div__in_kernels: $left, $right => $ty::divided__in_kernels);
        binary!(Rem rem__in_kernels: $left, $right => $ty::remainder__in_kernels);
    };
}

vectors!(Vec2 f32, Vec3 f32, Vec3A f32, Vec4 f32, DVec2 f64, DVec3 f64, DVec4 f64);
vectors!(IVec2 i32, IVec3 i32, IVec4 i32, UVec2 u32, UVec3 u32, UVec4 u32);

macro_rules! logic {
    ($($ty:ident: $($right:ident)*;)*) => {$($(
        binary!(BitAnd bitand__in_kernels: $ty, $right => $ty::both__in_kernels);
        binary!(BitOr bitor__in_kernels: $ty, $right => $ty::either__in_kernels);
        binary!(BitXor bitxor__in_kernels: $ty, $right => $ty::differing__in_kernels);
    )*)*};
}

logic! {
    IVec2: IVec2 i32; IVec3: IVec3 i32; IVec4: IVec4 i32; UVec2: UVec2 u32; UVec3: UVec3 u32; UVec4: UVec4 u32;
    BVec2: BVec2; BVec3: BVec3; BVec3A: BVec3A; BVec4: BVec4; BVec4A: BVec4A;
}

macro_rules! shifts {
    ($($signed:ident $unsigned:ident),*) => {$(
        shifts!(@by $signed: $signed $unsigned i32 u32);
        shifts!(@by $unsigned: $signed $unsigned i32 u32);
    )*};
    (@by $ty:ident: $($right:ident)*) => {$(
        binary!(Shl shl__in_kernels: $ty, $right => $ty::shifted_left__in_kernels);
        binary!(Shr shr__in_kernels: $ty, $right => $ty::shifted_right__in_kernels);
    )*};
}

shifts!(IVec2 UVec2, IVec3 UVec3, IVec4 UVec4);

macro_rules! matrices {
    ($($ty:ident $number:ident: $($vector:ident)*;)*) => {$(
        binary!(Add add__in_kernels: $ty, $ty => $ty::plus_matrix__in_kernels);
        binary!(Sub sub__in_kernels: $ty, $ty => $ty::minus_matrix__in_kernels);
        binary!(Mul mul__in_kernels: $ty, $ty => $ty::composed__in_kernels);
        $(binary!(Mul mul__in_kernels: $ty, $vector => $ty::applied__in_kernels::<$vector>);)*
        binary!(Mul mul__in_kernels: $ty, $number => $ty::scaled__in_kernels);
        binary!(Mul mul__in_kernels: $number, $ty => $ty::scaled_from_left__in_kernels);
        binary!(Div div__in_kernels: $ty, $number => $ty::shrunk__in_kernels);
        totals!([] $ty, $ty::ZERO, $ty::IDENTITY, |a, b| a + b, a * b);
    )*};
}

matrices! {
    Mat2 f32: Vec2; Mat3 f32: Vec3 Vec3A; Mat3A f32: Vec3 Vec3A; Mat4 f32: Vec4;
    DMat2 f64: DVec2; DMat3 f64: DVec3; DMat4 f64: DVec4;
}

macro_rules! quaternions {
    ($($ty:ident $number:ident: $($vector:ident)*;)*) => {$(
        binary!(Add add__in_kernels: $ty, $ty => $ty::plus__in_kernels);
        binary!(Sub sub__in_kernels: $ty, $ty => $ty::minus__in_kernels);
        binary!(Mul mul__in_kernels: $ty, $ty => $ty::composed__in_kernels);
        $(binary!(Mul mul__in_kernels: $ty, $vector => $ty::applied__in_kernels::<$vector>);)*
        binary!(Mul mul__in_kernels: $ty, $number => $ty::multiplied__in_kernels);
        binary!(Div div__in_kernels: $ty, $number => $ty::divided__in_kernels);
        totals!([] $ty, $ty::from_array([0.0; 4]), $ty::IDENTITY, |a, b| a + b, a * b);
    )*};
}

quaternions! {
    Quat f32: Vec3 Vec3A;
    DQuat f64: DVec3;
}

binary!(Mul mul__in_kernels: Affine2, Affine2 => Affine2::composed__in_kernels);
binary!(Mul mul__in_kernels: Affine3, Affine3 => Affine3::composed__in_kernels);
binary!(Mul mul__in_kernels: Affine3A, Affine3A => Affine3A::composed__in_kernels);
binary!(Mul mul__in_kernels: DAffine2, DAffine2 => DAffine2::composed__in_kernels);
binary!(Mul mul__in_kernels: DAffine3, DAffine3 => DAffine3::composed__in_kernels);

/// `vector[k]`, which is a reference to a field.
macro_rules! indexing {
    ($fields:tt $last:ident $n:literal: $($ty:ident $number:ident),*) => {
        $(indexing!(@one $fields $last $n $ty $number);)*
    };
    (@one { $($k:literal $field:ident),* } $last:ident $n:literal $ty:ident $number:ident) => {
        #[foreign]
        impl Index<usize> for $ty {
            fn index(&self, index: usize) -> &$number {
                assert!(index < $n, "index {index} is past the end of a vector");
                match index {
                    $($k => &self.$field,)*
                    _ => &self.$last,
                }
            }
        }

        #[foreign]
        impl IndexMut<usize> for $ty {
            fn index_mut(&mut self, index: usize) -> &mut $number {
                assert!(index < $n, "index {index} is past the end of a vector");
                match index {
                    $($k => &mut self.$field,)*
                    _ => &mut self.$last,
                }
            }
        }
    };
}

indexing!({ 0 x } y 2: Vec2 f32, DVec2 f64, IVec2 i32, UVec2 u32);
indexing!({ 0 x, 1 y } z 3: Vec3 f32, Vec3A f32, DVec3 f64, IVec3 i32, UVec3 u32);
indexing!({ 0 x, 1 y, 2 z } w 4: Vec4 f32, DVec4 f64, IVec4 i32, UVec4 u32);
