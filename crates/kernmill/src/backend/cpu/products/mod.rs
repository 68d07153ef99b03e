//! Matrix products of floats. Those of 16 bits are widened a little at a time, and accumulate in `f32`.

mod matrices;
mod one_row;
mod tiles;

use kernmill_compiler::target::simd::Simd;
use kernmill_lang::abi::types::Scalar;
use matrices::{Accumulator, HostProduct};

use super::kernels::LaunchInParts;
use crate::Result;
use crate::backend::Product;

/// `starts` are the addresses of the three matrices.
///
/// # Safety
/// Each lies within its memory, and no two of the output's elements are the same.
pub unsafe fn multiply<'a>(
    simd: Simd,
    threads: usize,
    starts: [usize; 3],
    product: &Product,
    epilogue: Option<&'a LaunchInParts<'a>>,
) -> Result<()> {
    fn run<S: Accumulator>(product: &HostProduct<S>, simd: Simd, threads: usize) -> Result<()> {
        if product.m == 1 {
            one_row::multiply(product, simd, threads)
        } else {
            tiles::multiply(product, threads)
        }
    }
    // SAFETY: by the caller.
    unsafe {
        match product.scalar {
            Scalar::F64 => run(&HostProduct::<f64>::new(starts, product, epilogue), simd, threads),
            _ => run(&HostProduct::<f32>::new(starts, product, epilogue), simd, threads),
        }
    }
}
