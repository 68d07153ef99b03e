//! The methods of square matrices.

use std::array::from_fn;

use kernmill_macros::twins;

use super::families::*;
use super::parts::*;

/// What glam has under a different name for each size, or not at all.
#[twins(M)]
#[library_only]
pub trait MatrixSteps<M: Matrix<V, T, N>, V: Vector<T, N>, T: Real, const N: usize> {
    fn with_entries(entry: impl Fn(usize, usize) -> T) -> M {
        M::from_parts(from_fn(|column| V::from_parts(from_fn(|row| entry(column, row)))))
    }

    fn with_diagonal(diagonal: [T; N]) -> M {
        M::with_entries(|column, row| if column == row { diagonal[row] } else { T::ZERO })
    }

    fn times(self, vector: V) -> V {
        let (columns, weights) = (self.parts(), vector.parts());
        in_order::<V, N>(from_fn(|k| columns[k] * weights[k]), |a, b| a + b)
    }

    fn times_matrix(self, other: M) -> M {
        each(other, |column: V| self.times(column))
    }

    /// The signed determinant of what is left without that column and row.
    fn cofactor(self, column: usize, row: usize) -> T {
        let entries = self.to_cols_array_2d();
        if N == 3 {
            // Taken round in a circle, as in a cross product, it has its sign already.
            let at = |c: usize, r: usize| entries[(column + c) % N][(row + r) % N];
            return at(1, 1) * at(2, 2) - at(2, 1) * at(1, 2);
        }
        let at = |c: usize, r: usize| entries[c + usize::from(c >= column)][r + usize::from(r >= row)];
        let minor = |c: usize, top: usize, bottom: usize| {
            at(c, top) * at(c + 1, bottom) - at(c + 1, top) * at(c, bottom)
        };
        let magnitude = match N {
            2 => at(0, 0),
            _ => at(0, 0) * minor(1, 1, 2) - at(0, 1) * minor(1, 0, 2) + at(0, 2) * minor(1, 0, 1),
        };
        if (column + row) % 2 == 0 { magnitude } else { -magnitude }
    }
}

#[kernmill_macros::foreign]
pub mod twins {
    use super::*;

    impl<M: Matrix<V, T, N>, V: Vector<T, N>, T: Real, const N: usize> M {
        fn from_cols_array_2d(entries: &[[T; N]; N]) -> M {
            M::with_entries(|column, row| entries[column][row])
        }

        fn from_cols_slice(slice: &[T]) -> M {
            M::with_entries(|column, row| slice[column * N + row])
        }

        fn to_cols_array_2d(&self) -> [[T; N]; N] {
            M::parts(*self).map(|column| column.parts())
        }

        fn col(&self, index: usize) -> V {
            M::parts(*self)[index]
        }

        fn row(&self, index: usize) -> V {
            V::from_parts(self.to_cols_array_2d().map(|column| column[index]))
        }

        fn transpose(&self) -> M {
            let entries = self.to_cols_array_2d();
            M::with_entries(|column, row| entries[row][column])
        }

        fn determinant(&self) -> T {
            self.col(0).dot(V::from_parts(from_fn(|row| self.cofactor(0, row))))
        }

        fn inverse(&self) -> M {
            let scale = T::ONE / self.determinant();
            M::with_entries(|column, row| self.cofactor(row, column) * scale)
        }

        fn try_inverse(&self) -> Option<M> {
            Some(self.inverse()).filter(|inverse| M::is_finite(inverse))
        }

        fn inverse_or_zero(&self) -> M {
            self.try_inverse().unwrap_or(M::with_entries(|_, _| T::ZERO))
        }

        fn mul_scalar(&self, factor: T) -> M {
            each(*self, |column: V| column * factor)
        }

        fn div_scalar(&self, divisor: T) -> M {
            each(*self, |column: V| column / divisor)
        }

        fn abs(&self) -> M {
            each(*self, |column: V| column.abs())
        }

        fn is_finite(&self) -> bool {
            in_order(M::parts(*self).map(|column| column.is_finite()), |a, b| a & b)
        }

        fn is_nan(&self) -> bool {
            in_order(M::parts(*self).map(|column| column.is_nan()), |a, b| a | b)
        }

        fn abs_diff_eq(&self, other: M, tolerance: T) -> bool {
            (0..N).all(|k| self.col(k).abs_diff_eq(other.col(k), tolerance))
        }
    }

    impl<M: Matrix<V, T, 2>, V: Vector<T, 2>, T: Real> M {
        fn from_cols(x_axis: V, y_axis: V) -> M {
            M::from_parts([x_axis, y_axis])
        }

        fn from_cols_array(array: &[T; 4]) -> M {
            M::from_cols_slice(array)
        }

        fn to_cols_array(&self) -> [T; 4] {
            let entries = self.to_cols_array_2d();
            from_fn(|k| entries[k / 2][k % 2])
        }

        fn from_diagonal(diagonal: T::Vec2) -> M {
            M::with_diagonal(diagonal.parts())
        }

        fn mul_vec2(&self, vector: T::Vec2) -> T::Vec2 {
            resized(self.times(resized(vector)))
        }

        fn mul_mat2(&self, other: &M) -> M {
            self.times_matrix(*other)
        }
    }

    impl<M: Matrix<V, T, 3>, V: Vector<T, 3>, T: Real> M {
        fn from_cols(x_axis: V, y_axis: V, z_axis: V) -> M {
            M::from_parts([x_axis, y_axis, z_axis])
        }

        fn from_cols_array(array: &[T; 9]) -> M {
            M::from_cols_slice(array)
        }

        fn to_cols_array(&self) -> [T; 9] {
            let entries = self.to_cols_array_2d();
            from_fn(|k| entries[k / 3][k % 3])
        }

        fn from_diagonal(diagonal: T::Vec3) -> M {
            M::with_diagonal(diagonal.parts())
        }

        fn mul_vec3(&self, vector: T::Vec3) -> T::Vec3 {
            resized(self.times(resized(vector)))
        }

        fn mul_mat3(&self, other: &M) -> M {
            self.times_matrix(*other)
        }

        fn from_mat4(matrix: T::Mat4) -> M {
            let entries = matrix.to_cols_array_2d();
            M::with_entries(|column, row| entries[column][row])
        }

        fn transform_vector2(&self, vector: T::Vec2) -> T::Vec2 {
            let [x, y] = vector.parts();
            resized(self.col(0) * x + self.col(1) * y)
        }

        fn transform_point2(&self, point: T::Vec2) -> T::Vec2 {
            let [x, y] = point.parts();
            resized(self.times(V::from_parts([x, y, T::ONE])))
        }
    }

    impl<M: Matrix<V, T, 4>, V: Vector<T, 4>, T: Real> M {
        fn from_cols(x_axis: V, y_axis: V, z_axis: V, w_axis: V) -> M {
            M::from_parts([x_axis, y_axis, z_axis, w_axis])
        }

        fn from_cols_array(array: &[T; 16]) -> M {
            M::from_cols_slice(array)
        }

        fn to_cols_array(&self) -> [T; 16] {
            let entries = self.to_cols_array_2d();
            from_fn(|k| entries[k / 4][k % 4])
        }

        fn from_diagonal(diagonal: T::Vec4) -> M {
            M::with_diagonal(diagonal.parts())
        }

        fn mul_vec4(&self, vector: T::Vec4) -> T::Vec4 {
            resized(self.times(resized(vector)))
        }

        fn mul_mat4(&self, other: &M) -> M {
            self.times_matrix(*other)
        }

        fn transform_vector3(&self, vector: T::Vec3) -> T::Vec3 {
            let [x, y, z] = vector.parts();
            resized(self.col(0) * x + self.col(1) * y + self.col(2) * z)
        }

        fn transform_point3(&self, point: T::Vec3) -> T::Vec3 {
            resized(self.times(resized(point.extend(T::ONE))))
        }

        fn project_point3(&self, point: T::Vec3) -> T::Vec3 {
            let image = self.times(resized(point.extend(T::ONE)));
            resized(image / image.parts()[3])
        }
    }
}
