//! The families of glam's types, over which the twins are generic.

use glam::*;

use super::parts::FromParts;
use crate::abi::operators as twin;
use crate::data::Data;
use crate::float::Float;
use crate::number::Arithmetic;

pub trait Vector<T, const N: usize>:
    Data
    + FromParts<T, N>
    + twin::Add<Output = Self>
    + twin::Sub<Output = Self>
    + twin::Mul<Output = Self>
    + twin::Mul<T, Output = Self>
    + twin::Div<Output = Self>
    + twin::Div<T, Output = Self>
{
    type Mask: Mask<N>;
    /// The vectors that its swizzles give.
    type Two: Vector<T, 2>;
    type Three: Vector<T, 3>;
    type Four: Vector<T, 4>;

    const USES_SIMD: bool;
    /// It uses SSE2, or WebAssembly's SIMD, for which glam has the same steps.
    const USES_SSE2: bool;
    /// It rounds by way of integers, which have no negative zero.
    const ROUNDS_AS_INTEGERS: bool;
}

/// A vector of three or four numbers.
pub trait HasZ {}

/// A vector of four.
pub trait HasW {}

pub trait Mask<const N: usize>: Data + FromParts<bool, N> {}

pub trait Quaternion<T>:
    Data + FromParts<T, 4> + twin::Add<Output = Self> + twin::Mul<T, Output = Self> + twin::Neg<Output = Self>
{
}

/// `N` columns of the type `V`.
pub trait Matrix<V, T, const N: usize>: Data + FromParts<V, N> {}

/// `f32` or `f64`, with glam's types of that precision.
pub trait Real: Float {
    type Vec2: Vector<Self, 2>;
    type Vec3: Vector<Self, 3>;
    type Vec4: Vector<Self, 4>;
    type Quat: Quaternion<Self>;
    type Mat2: Matrix<Self::Vec2, Self, 2>;
    type Mat3: Matrix<Self::Vec3, Self, 3>;
    type Mat4: Matrix<Self::Vec4, Self, 4>;

    const HALF: Self;
    const TWO: Self;
    const PI: Self;
    /// How far from one the squared length of a normalized vector may be.
    const NORMALIZED_WITHIN: Self;
    /// `move_towards` takes a shorter distance for none.
    const NO_DISTANCE: Self;
    /// `to_axis_angle` takes a shorter axis for none.
    const NO_AXIS: Self;
}

/// A number that is not a `U`, so that its vectors have an `as_` method for `U`.
pub trait OtherThan<U>: Arithmetic {}

macro_rules! vectors {
    ($($number:ident: $two:ident $three:ident $four:ident $four_mask:ident, $($other:ident)*;)*) => {$(
        vectors!(@one $two $number 2 BVec2, $two $three $four);
        vectors!(@one $three $number 3 BVec3, $two $three $four);
        vectors!(@one $four $number 4 $four_mask, $two $three $four);
        impl HasZ for $three {}
        impl HasZ for $four {}
        impl HasW for $four {}
        $(impl OtherThan<$other> for $number {})*
    )*};
    (@one $ty:ident $number:ident $n:literal $mask:ident, $two:ident $three:ident $four:ident) => {
        impl Vector<$number, $n> for $ty {
            type Mask = $mask;
            type Two = $two;
            type Three = $three;
            type Four = $four;
            const USES_SIMD: bool = vectors!(@if_float $number !$ty::USES_SCALAR_MATH);
            const USES_SSE2: bool = vectors!(@if_float $number $ty::USES_SSE2 || $ty::USES_WASM_SIMD);
            const ROUNDS_AS_INTEGERS: bool = vectors!(@if_float $number $ty::USES_SSE2);
        }
    };
    (@if_float f32 $test:expr) => { $test };
    (@if_float $other:ident $test:expr) => { false };
}

vectors! {
    f32: Vec2 Vec3 Vec4 BVec4A, f64 i32 u32;
    f64: DVec2 DVec3 DVec4 BVec4, f32 i32 u32;
    i32: IVec2 IVec3 IVec4 BVec4, f32 f64 u32;
    u32: UVec2 UVec3 UVec4 BVec4, f32 f64 i32;
}

vectors!(@one Vec3A f32 3 BVec3A, Vec2 Vec3A Vec4);

impl HasZ for Vec3A {}

impl Mask<2> for BVec2 {}
impl Mask<3> for BVec3 {}
impl Mask<3> for BVec3A {}
impl Mask<4> for BVec4 {}
impl Mask<4> for BVec4A {}

macro_rules! reals {
    ($($number:ident: $vec2:ident $vec3:ident $vec4:ident $quat:ident $mat2:ident $mat3:ident $mat4:ident;)*) => {$(
        impl Real for $number {
            type Vec2 = $vec2;
            type Vec3 = $vec3;
            type Vec4 = $vec4;
            type Quat = $quat;
            type Mat2 = $mat2;
            type Mat3 = $mat3;
            type Mat4 = $mat4;
            const HALF: Self = 0.5;
            const TWO: Self = 2.0;
            const PI: Self = std::$number::consts::PI;
            const NORMALIZED_WITHIN: Self = 2e-4;
            const NO_DISTANCE: Self = 1e-4;
            const NO_AXIS: Self = 1e-8;
        }

        impl Quaternion<$number> for $quat {}
        impl Matrix<$vec2, $number, 2> for $mat2 {}
        impl Matrix<$vec3, $number, 3> for $mat3 {}
        impl Matrix<$vec4, $number, 4> for $mat4 {}
    )*};
}

reals! {
    f32: Vec2 Vec3 Vec4 Quat Mat2 Mat3 Mat4;
    f64: DVec2 DVec3 DVec4 DQuat DMat2 DMat3 DMat4;
}

impl Matrix<Vec3A, f32, 3> for Mat3A {}
