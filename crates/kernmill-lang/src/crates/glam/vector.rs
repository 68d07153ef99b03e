//! The methods that vectors of every kind of number have.

#[kernmill_macros::foreign]
pub mod twins {
    use std::array::from_fn;

    use glam::*;

    use crate::crates::glam::families::*;
    use crate::crates::glam::parts::*;
    use crate::number::Arithmetic;

    impl<V: Vector<T, N>, T: Arithmetic, const N: usize> V {
        fn splat(value: T) -> V {
            V::from_parts([value; N])
        }

        fn from_array(array: [T; N]) -> V {
            V::from_parts(array)
        }

        fn to_array(&self) -> [T; N] {
            V::parts(*self)
        }

        fn from_slice(slice: &[T]) -> V {
            V::from_parts(from_fn(|k| slice[k]))
        }

        fn write_to_slice(self, slice: &mut [T]) {
            slice[..N].copy_from_slice(&self.parts());
        }

        fn map<F: FnMut(T) -> T>(self, change: F) -> V {
            each(self, change)
        }

        fn select(mask: V::Mask, if_true: V, if_false: V) -> V {
            let (mask, if_true, if_false) = (mask.parts(), if_true.parts(), if_false.parts());
            V::from_parts(from_fn(|k| if mask[k] { if_true[k] } else { if_false[k] }))
        }

        fn with_x(self, x: T) -> V {
            with_part(self, 0, x)
        }

        fn with_y(self, y: T) -> V {
            with_part(self, 1, y)
        }

        fn dot(self, other: V) -> T {
            let products = (self * other).parts();
            if V::USES_SSE2 && N == 4 {
                (products[0] + products[N - 2]) + (products[1] + products[N - 1])
            } else {
                if V::USES_SIMD { in_pairs(products, |a, b| a + b) } else { in_order(products, |a, b| a + b) }
            }
        }

        fn dot_into_vec(self, other: V) -> V {
            V::from_parts([self.dot(other); N])
        }

        fn length_squared(self) -> T {
            self.dot(self)
        }

        fn min(self, other: V) -> V {
            pairwise(self, other, |a: T, b: T| if a < b { a } else { b })
        }

        fn max(self, other: V) -> V {
            pairwise(self, other, |a: T, b: T| if a > b { a } else { b })
        }

        fn clamp(self, min: V, max: V) -> V {
            self.max(min).min(max)
        }

        fn min_element(self) -> T {
            in_pairs(self.parts(), |a, b| if a < b { a } else { b })
        }

        fn max_element(self) -> T {
            in_pairs(self.parts(), |a, b| if a > b { a } else { b })
        }

        fn min_position(self) -> usize {
            position_of_best(self.parts(), |a, b| a < b)
        }

        fn max_position(self) -> usize {
            position_of_best(self.parts(), |a, b| a > b)
        }

        fn element_sum(self) -> T {
            let sum = in_order(self.parts(), |a, b| a + b);
            match (V::USES_SIMD, N) {
                // The register's fourth lane is added too.
                (true, 3) => sum + T::ZERO,
                (true, _) => in_pairs(self.parts(), |a, b| a + b),
                (false, _) => sum,
            }
        }

        fn element_product(self) -> T {
            if V::USES_SSE2 {
                in_pairs(self.parts(), |a, b| a * b)
            } else {
                in_order(self.parts(), |a, b| a * b)
            }
        }

        fn cmpeq(self, other: V) -> V::Mask {
            pairwise(self, other, |a: T, b: T| a == b)
        }

        fn cmpne(self, other: V) -> V::Mask {
            pairwise(self, other, |a: T, b: T| a != b)
        }

        fn cmplt(self, other: V) -> V::Mask {
            pairwise(self, other, |a: T, b: T| a < b)
        }

        fn cmple(self, other: V) -> V::Mask {
            pairwise(self, other, |a: T, b: T| a <= b)
        }

        fn cmpgt(self, other: V) -> V::Mask {
            pairwise(self, other, |a: T, b: T| a > b)
        }

        fn cmpge(self, other: V) -> V::Mask {
            pairwise(self, other, |a: T, b: T| a >= b)
        }
    }

    impl<V: Vector<T, N> + HasZ, T: Arithmetic, const N: usize> V {
        fn with_z(self, z: T) -> V {
            with_part(self, 2, z)
        }
    }

    impl<V: Vector<T, 2>, T: Arithmetic> V {
        fn new(x: T, y: T) -> V {
            V::from_parts([x, y])
        }

        fn extend(self, z: T) -> V::Three {
            let [x, y] = self.parts();
            <V::Three>::from_parts([x, y, z])
        }
    }

    impl<V: Vector<T, 3>, T: Arithmetic> V {
        fn new(x: T, y: T, z: T) -> V {
            V::from_parts([x, y, z])
        }

        fn extend(self, w: T) -> V::Four {
            let [x, y, z] = self.parts();
            <V::Four>::from_parts([x, y, z, w])
        }

        fn truncate(self) -> V::Two {
            resized(self)
        }

        fn cross(self, other: V) -> V {
            let ([ax, ay, az], [bx, by, bz]) = (self.parts(), other.parts());
            V::from_parts([ay * bz - by * az, az * bx - bz * ax, ax * by - bx * ay])
        }
    }

    impl<V: Vector<T, 4>, T: Arithmetic> V {
        fn new(x: T, y: T, z: T, w: T) -> V {
            V::from_parts([x, y, z, w])
        }

        fn truncate(self) -> V::Three {
            resized(self)
        }

        fn with_w(self, w: T) -> V {
            with_part(self, 3, w)
        }
    }

    #[kernmill_macros::device]
    fn with_part<V: FromParts<T, N>, T, const N: usize>(vector: V, k: usize, value: T) -> V {
        let mut parts = vector.parts();
        parts[k] = value;
        V::from_parts(parts)
    }

    /// The first part that no later one `beats`.
    #[kernmill_macros::device]
    fn position_of_best<T: Copy, const N: usize>(parts: [T; N], beats: impl Fn(T, T) -> bool) -> usize {
        let (mut best, mut position) = (parts[0], 0);
        #[unroll]
        for (k, part) in parts.into_iter().enumerate() {
            if beats(part, best) {
                (best, position) = (part, k);
            }
        }
        position
    }
}
