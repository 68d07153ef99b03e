//! Affine transforms, and the constructors that they share with matrices.

use glam::*;
use kernmill_macros::device;

use super::families::*;
use super::matrix::MatrixSteps;
use super::parts::*;
use crate::data::Data;
use crate::foreign::relabel;

/// A matrix of the type `M`, and a translation.
#[device]
pub trait Affine<M, V, T, const N: usize>: Data {
    fn split(self) -> (M, V);
    fn assemble(matrix: M, translation: V) -> Self;
}

/// Kernels cannot write the literal of a type that has a `Deref`, so these two stand in for glam's.
#[device]
#[derive(Clone, Copy, PartialEq)]
struct InThePlane<M, V> {
    matrix2: M,
    translation: V,
}

#[device]
#[derive(Clone, Copy, PartialEq)]
struct InSpace<M, V> {
    matrix3: M,
    translation: V,
}

macro_rules! affine {
    ($($ty:ident $stand_in:ident { $linear:ident: $matrix:ident, $vector:ident } $number:ident $n:literal,)*) => {$(
        #[device]
        impl Affine<$matrix, $vector, $number, $n> for $ty {
            fn split(self) -> ($matrix, $vector) {
                (self.$linear, self.translation)
            }

            fn assemble($linear: $matrix, translation: $vector) -> Self {
                relabel($stand_in { $linear, translation })
            }
        }
    )*};
}

affine! {
    Affine2 InThePlane { matrix2: Mat2, Vec2 } f32 2,
    DAffine2 InThePlane { matrix2: DMat2, DVec2 } f64 2,
    Affine3 InSpace { matrix3: Mat3, Vec3 } f32 3,
    Affine3A InSpace { matrix3: Mat3A, Vec3A } f32 3,
    DAffine3 InSpace { matrix3: DMat3, DVec3 } f64 3,
}

/// What can turn a space of `N` dimensions.
#[device]
pub trait Rotates<T, const N: usize>: Data {
    /// The translation is zero, unless it also [`Translates`].
    fn from_axes(axes: [[T; N]; N], translation: [T; N]) -> Self;
}

pub trait Translates<T, const N: usize>: Rotates<T, N> {}

macro_rules! transforms {
    ($($kind:ident $n:literal: $($ty:ident $number:ident),*;)*) => {$($(
        #[device]
        impl Rotates<$number, $n> for $ty {
            fn from_axes(axes: [[$number; $n]; $n], translation: [$number; $n]) -> Self {
                $kind(axes, translation)
            }
        }
    )*)*};
    ($($n:literal: $($ty:ident $number:ident),*;)*) => { $($(impl Translates<$number, $n> for $ty {})*)* };
}

transforms! {
    linear 2: Mat2 f32, DMat2 f64;
    linear 3: Mat3 f32, Mat3A f32, DMat3 f64;
    homogeneous 2: Mat3 f32, Mat3A f32, DMat3 f64;
    homogeneous 3: Mat4 f32, DMat4 f64;
    affine 2: Affine2 f32, DAffine2 f64;
    affine 3: Affine3 f32, Affine3A f32, DAffine3 f64;
}

transforms! {
    2: Mat3 f32, Mat3A f32, DMat3 f64, Affine2 f32, DAffine2 f64;
    3: Mat4 f32, DMat4 f64, Affine3 f32, Affine3A f32, DAffine3 f64;
}

#[device]
fn linear<M: Matrix<V, T, N>, V: Vector<T, N>, T, const N: usize>(axes: [[T; N]; N], _: [T; N]) -> M {
    M::from_parts(axes.map(|axis| V::from_parts(axis)))
}

/// A matrix with one more column, for the translation, and one more row.
#[device]
pub fn homogeneous<M: Matrix<V, T, SIZE>, V: Vector<T, SIZE>, T: Real, const N: usize, const SIZE: usize>(
    axes: [[T; N]; N],
    translation: [T; N],
) -> M {
    M::from_parts(std::array::from_fn(|column| {
        let (head, last) = if column < N { (axes[column], T::ZERO) } else { (translation, T::ONE) };
        V::from_parts(std::array::from_fn(|row| if row < N { head[row] } else { last }))
    }))
}

#[device]
fn affine<A: Affine<M, V, T, N>, M: Matrix<V, T, N>, V: Vector<T, N>, T: Copy, const N: usize>(
    axes: [[T; N]; N],
    translation: [T; N],
) -> A {
    A::assemble(linear(axes, translation), V::from_parts(translation))
}

#[device]
fn unit_axes<T: Real, const N: usize>(lengths: [T; N]) -> [[T; N]; N] {
    std::array::from_fn(|column| {
        std::array::from_fn(|row| if column == row { lengths[row] } else { T::ZERO })
    })
}

#[device]
fn stretched<T: Real, const N: usize>(axes: [[T; N]; N], factors: [T; N]) -> [[T; N]; N] {
    std::array::from_fn(|k| axes[k].map(|entry| entry * factors[k]))
}

#[device]
fn axes_of_angle<T: Real>(angle: T) -> [[T; 2]; 2] {
    let (sin, cos) = (angle.sin(), angle.cos());
    [[cos, sin], [-sin, cos]]
}

#[device]
fn axes_of_quaternion<T: Real>([x, y, z, w]: [T; 4]) -> [[T; 3]; 3] {
    let twice = |a: T, b: T| a * (b + b);
    [
        [T::ONE - (twice(y, y) + twice(z, z)), twice(x, y) + twice(w, z), twice(x, z) - twice(w, y)],
        [twice(x, y) - twice(w, z), T::ONE - (twice(x, x) + twice(z, z)), twice(y, z) + twice(w, x)],
        [twice(x, z) + twice(w, y), twice(y, z) - twice(w, x), T::ONE - (twice(x, x) + twice(y, y))],
    ]
}

#[kernmill_macros::foreign]
pub mod twins {
    use super::*;

    impl<A: Affine<M, V, T, N>, M: Matrix<V, T, N>, V: Vector<T, N>, T: Real, const N: usize> A {
        fn inverse(&self) -> A {
            let (matrix, translation) = A::split(*self);
            let inverse = matrix.inverse();
            A::assemble(inverse, each(inverse.times(translation), |x: T| -x))
        }

        fn is_finite(&self) -> bool {
            let (matrix, translation) = A::split(*self);
            matrix.is_finite() && translation.is_finite()
        }

        fn is_nan(&self) -> bool {
            let (matrix, translation) = A::split(*self);
            matrix.is_nan() || translation.is_nan()
        }
    }

    impl<A: Affine<M, V, T, 2>, M: Matrix<V, T, 2>, V: Vector<T, 2>, T: Real> A {
        fn transform_vector2(&self, vector: T::Vec2) -> T::Vec2 {
            resized(A::split(*self).0.times(resized(vector)))
        }

        fn transform_point2(&self, point: T::Vec2) -> T::Vec2 {
            let (matrix, translation) = A::split(*self);
            resized(matrix.times(resized(point)) + translation)
        }
    }

    impl<A: Affine<M, V, T, 3>, M: Matrix<V, T, 3>, V: Vector<T, 3>, T: Real> A {
        fn transform_vector3(&self, vector: T::Vec3) -> T::Vec3 {
            resized(A::split(*self).0.times(resized(vector)))
        }

        fn transform_point3(&self, point: T::Vec3) -> T::Vec3 {
            let (matrix, translation) = A::split(*self);
            resized(matrix.times(resized(point)) + translation)
        }
    }

    impl Affine3A {
        fn transform_vector3a(&self, vector: Vec3A) -> Vec3A {
            self.matrix3 * vector
        }

        fn transform_point3a(&self, point: Vec3A) -> Vec3A {
            self.matrix3 * point + self.translation
        }
    }

    impl<R: Rotates<T, 2>, T: Real> R {
        fn from_angle(angle: T) -> R {
            R::from_axes(axes_of_angle(angle), [T::ZERO; 2])
        }
    }

    impl<R: Translates<T, 2>, T: Real> R {
        fn from_scale(scale: T::Vec2) -> R {
            R::from_axes(unit_axes(scale.parts()), [T::ZERO; 2])
        }

        fn from_translation(translation: T::Vec2) -> R {
            R::from_axes(unit_axes([T::ONE; 2]), translation.parts())
        }

        fn from_mat2(matrix: T::Mat2) -> R {
            R::from_axes(matrix.to_cols_array_2d(), [T::ZERO; 2])
        }

        fn from_scale_angle_translation(scale: T::Vec2, angle: T, translation: T::Vec2) -> R {
            R::from_axes(stretched(axes_of_angle(angle), scale.parts()), translation.parts())
        }
    }

    impl<R: Rotates<T, 3>, T: Real> R {
        fn from_quat(rotation: T::Quat) -> R {
            R::from_axes(axes_of_quaternion(rotation.parts()), [T::ZERO; 3])
        }

        /// By Rodrigues' formula.
        fn from_axis_angle(axis: T::Vec3, angle: T) -> R {
            let ([x, y, z], sin, cos) = (axis.parts(), angle.sin(), angle.cos());
            let outer = |a: T, b: T| a * b * (T::ONE - cos);
            let axes = [
                [outer(x, x) + cos, outer(x, y) + z * sin, outer(x, z) - y * sin],
                [outer(x, y) - z * sin, outer(y, y) + cos, outer(y, z) + x * sin],
                [outer(x, z) + y * sin, outer(y, z) - x * sin, outer(z, z) + cos],
            ];
            R::from_axes(axes, [T::ZERO; 3])
        }

        fn from_rotation_x(angle: T) -> R {
            let (sin, cos, zero) = (angle.sin(), angle.cos(), T::ZERO);
            R::from_axes([[T::ONE, zero, zero], [zero, cos, sin], [zero, -sin, cos]], [zero; 3])
        }

        fn from_rotation_y(angle: T) -> R {
            let (sin, cos, zero) = (angle.sin(), angle.cos(), T::ZERO);
            R::from_axes([[cos, zero, -sin], [zero, T::ONE, zero], [sin, zero, cos]], [zero; 3])
        }

        fn from_rotation_z(angle: T) -> R {
            let (sin, cos, zero) = (angle.sin(), angle.cos(), T::ZERO);
            R::from_axes([[cos, sin, zero], [-sin, cos, zero], [zero, zero, T::ONE]], [zero; 3])
        }
    }

    impl<R: Translates<T, 3>, T: Real> R {
        fn from_scale(scale: T::Vec3) -> R {
            R::from_axes(unit_axes(scale.parts()), [T::ZERO; 3])
        }

        fn from_translation(translation: T::Vec3) -> R {
            R::from_axes(unit_axes([T::ONE; 3]), translation.parts())
        }

        fn from_mat3(matrix: T::Mat3) -> R {
            R::from_axes(matrix.to_cols_array_2d(), [T::ZERO; 3])
        }

        fn from_mat3_translation(matrix: T::Mat3, translation: T::Vec3) -> R {
            R::from_axes(matrix.to_cols_array_2d(), translation.parts())
        }

        fn from_rotation_translation(rotation: T::Quat, translation: T::Vec3) -> R {
            R::from_axes(axes_of_quaternion(rotation.parts()), translation.parts())
        }
    }

    impl<A: Affine<M, V, T, 3> + Rotates<T, 3>, M, V, T: Real> A {
        fn from_scale_rotation_translation(scale: T::Vec3, rotation: T::Quat, translation: T::Vec3) -> A {
            A::from_axes(stretched(axes_of_quaternion(rotation.parts()), scale.parts()), translation.parts())
        }
    }

    impl<M: Matrix<V, T, 4> + Translates<T, 3>, V: Vector<T, 4>, T: Real> M {
        fn from_scale_rotation_translation(scale: T::Vec3, rotation: T::Quat, translation: T::Vec3) -> M {
            let unscaled = M::from_rotation_translation(rotation, translation);
            pairwise(unscaled, scale.extend(T::ONE), |column: V, factor: T| column * factor)
        }
    }
}
