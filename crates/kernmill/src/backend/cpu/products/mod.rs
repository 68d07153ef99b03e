//! Matrix products of floats. Those of 16 bits are widened a little at a time, and accumulate in `f32`.

mod matrices;
mod one_row;
mod tiles;
mod widen;

use half::{bf16, f16};
use kernmill_compiler::target::simd::Simd;
use kernmill_lang::abi::types::Scalar;
use matrices::{Accumulator, HostProduct};
use widen::Widen;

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
    fn run<T: Widen<S>, S: Accumulator>(product: &HostProduct<S>, simd: Simd, threads: usize) -> Result<()> {
        if product.m == 1 {
            one_row::multiply::<T, S>(product, simd, threads)
        } else {
            tiles::multiply(product, threads)
        }
    }
    // SAFETY: by the caller.
    unsafe {
        match product.scalar {
            Scalar::F64 => run::<f64, f64>(&HostProduct::new(starts, product, epilogue), simd, threads),
            Scalar::F16 => run::<f16, f32>(&HostProduct::new(starts, product, epilogue), simd, threads),
            Scalar::Bf16 => run::<bf16, f32>(&HostProduct::new(starts, product, epilogue), simd, threads),
            _ => run::<f32, f32>(&HostProduct::new(starts, product, epilogue), simd, threads),
        }
    }
}
