//! Products of tiles. Each takes the first of `wgmma`, `mma`, cooperative matrices and plain multiply-adds that can do it.

pub mod cooperative;
mod mma;
mod plain;
mod wgmma;

use cooperative::{Matrices, Unread};
use kernmill_lang::tile::{Known, registers};

use super::layout::uses_mma;
use super::share::Share;
use super::shared::{flag, is_set};
use super::{Multiplicand, Region, Shared, Tile};
use crate::{Number, device};

/// What a product's left side can be: a [`Tile`], a [`Shared`] tile or a [`Resident`] one.
#[device]
pub trait LeftOperand<T: Multiplicand, const M: usize, const K: usize>: sealed::Sealed {
    /// Test it with `if let`, which stays a constant when the kernel is lowered.
    #[doc(hidden)]
    fn as_shared(&self) -> Option<&Shared<T, M, K>>;

    #[doc(hidden)]
    fn to_tile(&self) -> Tile<T, M, K>;

    #[doc(hidden)]
    fn to_matrices(&self) -> Matrices;
}

mod sealed {
    pub trait Sealed {}
}

impl<T, const M: usize, const K: usize> sealed::Sealed for Tile<T, M, K> {}

#[device]
impl<T: Multiplicand, const M: usize, const K: usize> LeftOperand<T, M, K> for Tile<T, M, K> {
    fn as_shared(&self) -> Option<&Shared<T, M, K>> {
        None
    }

    #[track_caller]
    fn to_tile(&self) -> Tile<T, M, K> {
        self.settled()
    }

    #[track_caller]
    fn to_matrices(&self) -> Matrices {
        cooperative::from_registers(&self.settled())
    }
}

impl<T: Multiplicand, const M: usize, const K: usize> sealed::Sealed for Shared<T, M, K> {}

#[device]
impl<T: Multiplicand, const M: usize, const K: usize> LeftOperand<T, M, K> for Shared<T, M, K> {
    fn as_shared(&self) -> Option<&Shared<T, M, K>> {
        Some(self)
    }

    #[track_caller]
    fn to_tile(&self) -> Tile<T, M, K> {
        self.read()
    }

    #[track_caller]
    fn to_matrices(&self) -> Matrices {
        cooperative::from_shared(self)
    }
}

/// A left operand that is kept wherever the device multiplies it best: in shared memory for NVIDIA's instructions, and
/// otherwise in registers. [`Region::load_resident`] makes one.
pub struct Resident<T: Multiplicand, const M: usize, const K: usize> {
    is_shared: Known,
    /// Only one of these two holds anything.
    shared: Shared<T, M, K>,
    tile: Tile<T, M, K>,
    /// The same as `tile`, if cooperative matrices can multiply it.
    matrices: Matrices,
}

#[device]
impl<T: Multiplicand, const M: usize, const K: usize> Resident<T, M, K> {
    #[track_caller]
    pub(super) fn load(region: &Region<'_, T, M, K>) -> Self {
        let no_matrices = registers(0, |_| 0);
        if uses_mma() {
            let tile = Tile { elements: Share::new(0, |_| T::ZERO), unread: Unread::never() };
            Self { is_shared: flag(true), shared: region.load_shared(), tile, matrices: no_matrices }
        } else {
            let tile = region.load();
            let matrices =
                if cooperative::can_multiply::<T>(K, 0) { tile.to_matrices() } else { no_matrices };
            Self { is_shared: flag(false), shared: Shared::declare(false), tile, matrices }
        }
    }
}

impl<T: Multiplicand, const M: usize, const K: usize> sealed::Sealed for Resident<T, M, K> {}

#[device]
impl<T: Multiplicand, const M: usize, const K: usize> LeftOperand<T, M, K> for Resident<T, M, K> {
    fn as_shared(&self) -> Option<&Shared<T, M, K>> {
        if is_set(self.is_shared) { Some(&self.shared) } else { None }
    }

    #[track_caller]
    fn to_tile(&self) -> Tile<T, M, K> {
        if is_set(self.is_shared) { self.shared.read() } else { self.tile }
    }

    fn to_matrices(&self) -> Matrices {
        self.matrices
    }
}

/// How a product is to be computed.
#[derive(Clone, Copy)]
struct ProductMode {
    /// The accumulator is all zeros.
    is_fresh: bool,
    /// The `f32`s lose their low 13 bits.
    is_tf32: bool,
}

/// The matrix product of `a` and `b`. Its terms are added in an order that is up to the device.
///
/// rustc refuses shapes that do not fit:
///
/// ```compile_fail,E0277
/// # use kernmill::prelude::*;
/// # use kernmill::tile::{self, Shared, Tile};
/// #[kernel]
/// fn mismatched() {
///     tile::matmul::<f32, 16, 8, 8>(&Tile::<f32, 16, 24>::splat(1.0), &Shared::zeros());
/// }
/// ```
#[device]
#[track_caller]
pub fn matmul<T: Multiplicand, const M: usize, const K: usize, const N: usize>(
    a: &impl LeftOperand<T, M, K>,
    b: &Shared<T, K, N>,
) -> Tile<T::Accumulator, M, N> {
    let zeros = Tile::splat(T::ZERO.cast::<T::Accumulator>());
    plus_product(&zeros, a, b, ProductMode { is_fresh: true, is_tf32: false }).settled()
}

#[device]
impl<S: Number, const M: usize, const N: usize> Tile<S, M, N> {
    /// Adds the [`matmul`] of `a` and `b`. No factor is rounded, so `f32` uses no tensor cores.
    #[track_caller]
    pub fn add_matmul<T: Multiplicand<Accumulator = S>, const K: usize>(
        &mut self,
        a: &impl LeftOperand<T, M, K>,
        b: &Shared<T, K, N>,
    ) {
        *self = plus_product(&*self, a, b, ProductMode { is_fresh: false, is_tf32: false });
    }
}

#[device]
impl<const M: usize, const N: usize> Tile<f32, M, N> {
    /// As [`add_matmul`](Self::add_matmul), on tensor cores. They ignore each factor's low 13 bits, and so does
    /// every other device.
    #[track_caller]
    pub fn add_matmul_tf32<const K: usize>(
        &mut self,
        a: &impl LeftOperand<f32, M, K>,
        b: &Shared<f32, K, N>,
    ) {
        *self = plus_product(&*self, a, b, ProductMode { is_fresh: false, is_tf32: true });
    }
}

#[device]
#[track_caller]
#[inline(always)]
fn plus_product<T: Multiplicand, const M: usize, const K: usize, const N: usize>(
    accumulator: &Tile<T::Accumulator, M, N>,
    a: &impl LeftOperand<T, M, K>,
    b: &Shared<T, K, N>,
    mode: ProductMode,
) -> Tile<T::Accumulator, M, N> {
    accumulator.elements.assert_agreed();
    if let Some(a) = a.as_shared() {
        a.wait();
    }
    b.wait();
    let has_instruction =
        uses_mma() && (T::BYTES != 4 || mode.is_tf32) && K.is_multiple_of(mma::depth::<T>());
    if cooperative::can_multiply::<T>(K, N) {
        cooperative::plus_product(accumulator, a.to_matrices(), b)
    } else if !has_instruction {
        plain::plus_product(&accumulator.settled(), &a.to_tile(), b, mode.is_tf32)
    } else if wgmma::can_multiply(a, b) {
        wgmma::plus_product(accumulator, a, b, mode.is_fresh)
    } else {
        mma::plus_product(accumulator, a, b)
    }
}
