//! How glam's values are written down, and how they lie in a buffer.

use std::mem::offset_of;

use glam::*;
use kernmill_macros::device;

use super::parts::*;
use crate::abi::impls::{Derived, Derives, Impls};
use crate::abi::types::{Field, Struct, Type};
use crate::data::{Data, Element, Layout, Reader, Words};
use crate::foreign::relabel;

/// Each field comes with its type and its offset. `$read` gives the fields as a tuple or an array, and `$make` takes them.
macro_rules! data {
    ($ty:ident { $($field:ident: $part:ty = $offset:expr),* }, |$value:ident| $read:expr, $make:expr) => {
        #[diagnostic::do_not_recommend]
        impl Data for $ty {
            const TYPE: Type = Type::Struct(&Struct {
                name: stringify!($ty),
                size: size_of::<Self>(),
                fields: &[$(Field { name: stringify!($field), offset: $offset, ty: <$part>::TYPE }),*],
                impls: Impls::of::<Self>,
            });

            fn encode(&self, words: &mut Words) {
                let $value = *self;
                $read.encode(words);
            }

            fn decode(words: &mut Reader<'_>) -> Self {
                $(let $field = <$part>::decode(words);)*
                $make
            }
        }

        impl Derived for $ty {
            const DERIVES: Derives = Derives::all(&[$(stringify!($field)),*]);
        }
    };
}

/// Types whose fields are all of one type. Each is given with that type, and with the function that takes its fields.
macro_rules! made_of_parts {
    ($stand_in:ident $fields:tt $n:literal, $how:ident: $($ty:ident $part:ident $new:ident),*) => {
        $(made_of_parts!(@one $stand_in $fields $n $how $ty $part $new);)*
    };
    (@one $stand_in:ident { $($field:ident $k:literal),* } $n:literal $how:ident $ty:ident $part:ident $new:ident) => {
        data!(
            $ty { $($field: $part = [0, 1, 2, 3][$k] * size_of::<$part>()),* },
            |value| made_of_parts!(@$how value $($field $k)*),
            Self::$new($($field),*)
        );

        #[device]
        impl Parts<$part, $n> for $ty {
            fn parts(self) -> [$part; $n] {
                let fields: $stand_in<$part> = relabel(self);
                [$(fields.$field),*]
            }
        }

        #[device]
        impl FromParts<$part, $n> for $ty {
            fn from_parts([$($field),*]: [$part; $n]) -> Self {
                relabel($stand_in { $($field),* })
            }
        }
    };
    (@by_name $value:ident $($field:ident $k:literal)*) => { [$($value.$field),*] };
    (@by_test $value:ident $($field:ident $k:literal)*) => { [$($value.test($k)),*] };
}

made_of_parts!(Xy { x 0, y 1 } 2, by_name: Vec2 f32 new, DVec2 f64 new, IVec2 i32 new, UVec2 u32 new, BVec2 bool new);
made_of_parts!(Xyz { x 0, y 1, z 2 } 3, by_name: Vec3 f32 new, Vec3A f32 new, DVec3 f64 new, IVec3 i32 new, UVec3 u32 new);
made_of_parts!(Xyz { x 0, y 1, z 2 } 3, by_test: BVec3 bool new, BVec3A bool new);
made_of_parts!(Xyzw { x 0, y 1, z 2, w 3 } 4, by_name: Vec4 f32 new, DVec4 f64 new, IVec4 i32 new, UVec4 u32 new);
made_of_parts!(Xyzw { x 0, y 1, z 2, w 3 } 4, by_name: Quat f32 from_xyzw, DQuat f64 from_xyzw);
made_of_parts!(Xyzw { x 0, y 1, z 2, w 3 } 4, by_test: BVec4 bool new, BVec4A bool new);
made_of_parts!(Columns2 { x_axis 0, y_axis 1 } 2, by_name: Mat2 Vec2 from_cols, DMat2 DVec2 from_cols);
made_of_parts!(
    Columns3 { x_axis 0, y_axis 1, z_axis 2 } 3,
    by_name: Mat3 Vec3 from_cols, Mat3A Vec3A from_cols, DMat3 DVec3 from_cols
);
made_of_parts!(
    Columns4 { x_axis 0, y_axis 1, z_axis 2, w_axis 3 } 4,
    by_name: Mat4 Vec4 from_cols, DMat4 DVec4 from_cols
);

macro_rules! affine {
    ($($ty:ident { $linear:ident: $matrix:ty, $vector:ty })*) => {$(
        data!(
            $ty { $linear: $matrix = offset_of!($ty, $linear), translation: $vector = offset_of!($ty, translation) },
            |value| (value.$linear, value.translation),
            Self { $linear, translation }
        );
    )*};
}

affine! {
    Affine2 { matrix2: Mat2, Vec2 }
    DAffine2 { matrix2: DMat2, DVec2 }
    Affine3 { matrix3: Mat3, Vec3 }
    Affine3A { matrix3: Mat3A, Vec3A }
    DAffine3 { matrix3: DMat3, DVec3 }
}

macro_rules! elements {
    ($($ty:ty),*) => {$(
        // SAFETY: glam lays these out as C would, with their fields in order, and zeros are a value of each.
        unsafe impl Layout for $ty {}
        #[diagnostic::do_not_recommend]
        impl Element for $ty {}
    )*};
}

elements!(
    Vec2, Vec3, Vec3A, Vec4, DVec2, DVec3, DVec4, IVec2, IVec3, IVec4, UVec2, UVec3, UVec4, BVec2, BVec3,
    BVec4
);
elements!(
    Quat, DQuat, Mat2, Mat3, Mat3A, Mat4, DMat2, DMat3, DMat4, Affine2, Affine3, Affine3A, DAffine2, DAffine3
);
