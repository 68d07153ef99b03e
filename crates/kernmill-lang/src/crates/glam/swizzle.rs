//! The swizzles of two or three different components, such as `xy` and `zyx`, and the casts, such as `as_ivec3`.

macro_rules! twins {
    (
        $(swizzles of [$($bound:tt)*] { $($result:ident: $($swizzle:ident [$($k:literal)*]),*;)* })*
        $(casts to $number:ident { $($cast:ident $n:literal $vector:ident),* })*
    ) => {
        #[kernmill_macros::foreign]
        pub mod twins {
            use glam::*;

            use crate::crates::glam::families::*;
            use crate::crates::glam::parts::*;
            use crate::number::Arithmetic;

            $(impl<V: Vector<T, N> $($bound)*, T: Arithmetic, const N: usize> V {
                $($(fn $swizzle(self) -> V::$result {
                    let parts = self.parts();
                    <V::$result>::from_parts([$(parts[$k]),*])
                })*)*
            })*

            $($(impl<V: Vector<T, $n>, T: OtherThan<$number>> V {
                fn $cast(self) -> $vector {
                    each(self, |x: T| x.cast::<$number>())
                }
            })*)*
        }
    };
}

twins! {
    swizzles of [] {
        Two: xy [0 1], yx [1 0];
    }
    swizzles of [+ HasZ] {
        Two: xz [0 2], yz [1 2], zx [2 0], zy [2 1];
        Three: xyz [0 1 2], xzy [0 2 1], yxz [1 0 2], yzx [1 2 0], zxy [2 0 1], zyx [2 1 0];
    }
    swizzles of [+ HasW] {
        Two: xw [0 3], yw [1 3], zw [2 3], wx [3 0], wy [3 1], wz [3 2];
        Three: xyw [0 1 3], xzw [0 2 3], xwy [0 3 1], xwz [0 3 2], yxw [1 0 3],
            yzw [1 2 3], ywx [1 3 0], ywz [1 3 2], zxw [2 0 3], zyw [2 1 3], zwx [2 3 0], zwy [2 3 1],
            wxy [3 0 1], wxz [3 0 2], wyx [3 1 0], wyz [3 1 2], wzx [3 2 0], wzy [3 2 1];
    }
    casts to f32 { as_vec2 2 Vec2, as_vec3 3 Vec3, as_vec3a 3 Vec3A, as_vec4 4 Vec4 }
    casts to f64 { as_dvec2 2 DVec2, as_dvec3 3 DVec3, as_dvec4 4 DVec4 }
    casts to i32 { as_ivec2 2 IVec2, as_ivec3 3 IVec3, as_ivec4 4 IVec4 }
    casts to u32 { as_uvec2 2 UVec2, as_uvec3 3 UVec3, as_uvec4 4 UVec4 }
}
