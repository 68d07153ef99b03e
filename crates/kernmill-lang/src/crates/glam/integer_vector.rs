//! The methods of vectors of integers.

#[kernmill_macros::foreign]
pub mod twins {
    use crate::crates::glam::families::*;
    use crate::crates::glam::parts::*;
    use crate::number::Integer;

    impl<V: Vector<T, N>, T: Integer, const N: usize> V {
        fn wrapping_add(self, other: V) -> V {
            pairwise(self, other, |a: T, b: T| a.wrapping_add(b))
        }

        fn wrapping_sub(self, other: V) -> V {
            pairwise(self, other, |a: T, b: T| a.wrapping_sub(b))
        }

        fn wrapping_mul(self, other: V) -> V {
            pairwise(self, other, |a: T, b: T| a.wrapping_mul(b))
        }

        fn saturating_add(self, other: V) -> V {
            pairwise(self, other, |a: T, b: T| a.saturating_add(b))
        }

        fn saturating_sub(self, other: V) -> V {
            pairwise(self, other, |a: T, b: T| a.saturating_sub(b))
        }

        fn saturating_mul(self, other: V) -> V {
            pairwise(self, other, |a: T, b: T| a.saturating_mul(b))
        }

        fn manhattan_distance(self, other: V) -> u32 {
            let (a, b) = (self.parts(), other.parts());
            (0..N).map(|k| a[k].abs_diff(b[k]).cast::<u32>()).sum()
        }

        fn chebyshev_distance(self, other: V) -> u32 {
            let (a, b) = (self.parts(), other.parts());
            (0..N).map(|k| a[k].abs_diff(b[k]).cast::<u32>()).fold(0, |most, gap| most.max(gap))
        }
    }

    impl<V: Vector<i32, N>, const N: usize> V {
        fn abs(self) -> V {
            each(self, |x: i32| x.abs())
        }

        fn signum(self) -> V {
            each(self, |x: i32| x.signum())
        }

        fn div_euclid(self, other: V) -> V {
            pairwise(self, other, |a: i32, b: i32| a.div_euclid(b))
        }

        fn rem_euclid(self, other: V) -> V {
            pairwise(self, other, |a: i32, b: i32| a.rem_euclid(b))
        }

        fn distance_squared(self, other: V) -> i32 {
            (self - other).length_squared()
        }
    }
}
