//! `From` and `Default`, and the free functions that make a value, such as `vec3`.

use glam::*;
use kernmill_macros::foreign;

use super::parts::*;
use super::transform::homogeneous;

macro_rules! from {
    ($($target:ty: |$pattern:tt: $source:ty| $value:expr;)*) => {$(
        #[foreign]
        impl From<$source> for $target {
            fn from($pattern: $source) -> Self {
                $value
            }
        }
    )*};
}

macro_rules! defaults {
    ($constant:ident: $($ty:ident)*) => {$(
        #[foreign]
        impl Default for $ty {
            fn default() -> Self {
                $ty::$constant
            }
        }
    )*};
}

defaults!(ZERO: Vec2 Vec3 Vec3A Vec4 DVec2 DVec3 DVec4 IVec2 IVec3 IVec4 UVec2 UVec3 UVec4);
defaults!(FALSE: BVec2 BVec3 BVec3A BVec4 BVec4A);
defaults!(IDENTITY: Quat DQuat Mat2 Mat3 Mat3A Mat4 DMat2 DMat3 DMat4 Affine2 Affine3 Affine3A DAffine2 DAffine3);

/// To and from arrays and tuples.
macro_rules! vectors {
    ($($number:ident: $two:ident $three:ident $four:ident;)*) => {$(
        vectors!(@one $two $number 2: x $number, y $number);
        vectors!(@one $three $number 3: x $number, y $number, z $number);
        vectors!(@one $four $number 4: x $number, y $number, z $number, w $number);
        from! {
            $three: |(xy, z): ($two, $number)| xy.extend(z);
            $four: |(xyz, w): ($three, $number)| xyz.extend(w);
            $four: |(x, yzw): ($number, $three)| $four::new(x, yzw.x, yzw.y, yzw.z);
            $four: |(xy, z, w): ($two, $number, $number)| xy.extend(z).extend(w);
            $four: |(xy, zw): ($two, $two)| xy.extend(zw.x).extend(zw.y);
        }
    )*};
    (@one $ty:ident $number:ident $n:literal: $($field:ident $part:ident),*) => {
        from! {
            $ty: |array: [$number; $n]| $ty::from_parts(array);
            [$number; $n]: |vector: $ty| vector.parts();
            $ty: |($($field),*): ($($part),*)| $ty::from_parts([$($field),*]);
            ($($part),*): |vector: $ty| ($(vector.$field),*);
        }
    };
}

vectors! {
    f32: Vec2 Vec3 Vec4;
    f64: DVec2 DVec3 DVec4;
    i32: IVec2 IVec3 IVec4;
    u32: UVec2 UVec3 UVec4;
}

vectors!(@one Vec3A f32 3: x f32, y f32, z f32);

from! {
    Vec3: |vector: Vec3A| resized(vector);
    Vec3A: |vector: Vec3| resized(vector);
    DVec2: |vector: Vec2| vector.as_dvec2();
    DVec3: |vector: Vec3| vector.as_dvec3();
    DVec4: |vector: Vec4| vector.as_dvec4();
    Vec4: |rotation: Quat| resized(rotation);
    DVec4: |rotation: DQuat| resized(rotation);
    Mat3: |matrix: Mat3A| Mat3::from_cols_array_2d(&matrix.to_cols_array_2d());
    Mat3A: |matrix: Mat3| Mat3A::from_cols_array_2d(&matrix.to_cols_array_2d());
    Mat3: |affine: Affine2| homogeneous(affine.matrix2.to_cols_array_2d(), affine.translation.parts());
    DMat3: |affine: DAffine2| homogeneous(affine.matrix2.to_cols_array_2d(), affine.translation.parts());
    Mat4: |affine: Affine3| homogeneous(affine.matrix3.to_cols_array_2d(), affine.translation.parts());
    Mat4: |affine: Affine3A| homogeneous(affine.matrix3.to_cols_array_2d(), affine.translation.parts());
    DMat4: |affine: DAffine3| homogeneous(affine.matrix3.to_cols_array_2d(), affine.translation.parts());
}

macro_rules! constructors {
    ($($fields:tt: $($function:ident $ty:ident $part:ident),*;)*) => {
        constructors!(@all $($($function $ty $part $fields)*)*);
    };
    (@all $($function:ident $ty:ident $part:ident ($($field:ident),*))*) => {
        #[foreign]
        pub mod twins {
            use super::*;

            $(#[of(glam::$function)]
            fn $function($($field: $part),*) -> $ty {
                $ty::from_parts([$($field),*])
            })*
        }
    };
}

constructors! {
    (x, y): vec2 Vec2 f32, dvec2 DVec2 f64, ivec2 IVec2 i32, uvec2 UVec2 u32, mat2 Mat2 Vec2, dmat2 DMat2 DVec2;
    (x, y, z): vec3 Vec3 f32, vec3a Vec3A f32, dvec3 DVec3 f64, ivec3 IVec3 i32, uvec3 UVec3 u32;
    (x, y): bvec2 BVec2 bool;
    (x, y, z): bvec3 BVec3 bool, bvec3a BVec3A bool;
    (x, y, z, w): bvec4 BVec4 bool, bvec4a BVec4A bool;
    (x, y, z): mat3 Mat3 Vec3, mat3a Mat3A Vec3A, dmat3 DMat3 DVec3;
    (x, y, z, w): vec4 Vec4 f32, dvec4 DVec4 f64, ivec4 IVec4 i32, uvec4 UVec4 u32;
    (x, y, z, w): quat Quat f32, dquat DQuat f64, mat4 Mat4 Vec4, dmat4 DMat4 DVec4;
}
