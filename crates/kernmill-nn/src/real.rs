//! The element types of networks.

use kernmill::prelude::*;
use kernmill::tile::Multiplicand;

use crate::attention::{Attention, fused};

/// `f16`, `bf16`, `f32` or `f64`. Layers compute in `f32` within, or in `f64` for that, and round their results once.
pub trait Real: Float + Multiplicand<Accumulator: Float> + sealed::Kernels {}

/// The type that a `T` is computed in.
pub type Wide<T> = <T as Multiplicand>::Accumulator;

pub mod sealed {
    use super::*;

    pub trait Kernels: Sized {
        /// `None` if the library's attention does not take this type.
        fn fused_attention(_qkv: [&Array<Self>; 3], _options: &Attention) -> Option<Array<Self>> {
            None
        }
    }
}

macro_rules! narrow {
    ($($ty:ty),*) => {$(
        impl Real for $ty {}

        impl sealed::Kernels for $ty {
            #[inline]
            fn fused_attention(qkv: [&Array<Self>; 3], options: &Attention) -> Option<Array<Self>> {
                Some(fused(qkv, options))
            }
        }
    )*};
}

narrow!(f16, bf16, f32);

impl Real for f64 {}

impl sealed::Kernels for f64 {}
