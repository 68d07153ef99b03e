//! The methods of `BVec2` and its kin.

#[kernmill_macros::foreign]
pub mod twins {
    use crate::crates::glam::families::*;
    use crate::crates::glam::parts::*;

    impl<B: Mask<N>, const N: usize> B {
        fn splat(value: bool) -> B {
            B::from_parts([value; N])
        }

        fn from_array(array: [bool; N]) -> B {
            B::from_parts(array)
        }

        fn any(self) -> bool {
            in_order(self.parts(), |a, b| a | b)
        }

        fn all(self) -> bool {
            in_order(self.parts(), |a, b| a & b)
        }

        fn test(self, index: usize) -> bool {
            self.parts()[index]
        }

        fn bitmask(self) -> u32 {
            let parts = self.parts();
            in_order::<u32, N>(std::array::from_fn(|k| u32::from(parts[k]) << k), |a, b| a | b)
        }
    }

    impl<B: Mask<2>> B {
        fn new(x: bool, y: bool) -> B {
            B::from_parts([x, y])
        }
    }

    impl<B: Mask<3>> B {
        fn new(x: bool, y: bool, z: bool) -> B {
            B::from_parts([x, y, z])
        }
    }

    impl<B: Mask<4>> B {
        fn new(x: bool, y: bool, z: bool, w: bool) -> B {
            B::from_parts([x, y, z, w])
        }
    }
}
