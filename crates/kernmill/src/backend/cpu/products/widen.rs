//! Reading a matrix's elements as the type that a product accumulates in, a vector at a time.

use half::{bf16, f16};
use kernmill_compiler::target::simd::Simd;

use crate::Number;

/// The `f32`s of an AVX2 vector.
pub const LANES: usize = 8;

pub trait Widen<S>: Number {
    /// It is quick only within [`Simd::run`].
    fn widen_all(simd: Simd, elements: [Self; LANES]) -> [S; LANES];
}

impl<S: Number> Widen<S> for S {
    #[inline(always)]
    fn widen_all(_: Simd, elements: [S; LANES]) -> [S; LANES] {
        elements
    }
}

impl Widen<f32> for bf16 {
    /// A `bf16` is the first half of an `f32`.
    #[inline(always)]
    fn widen_all(_: Simd, elements: [Self; LANES]) -> [f32; LANES] {
        elements.map(|element| f32::from_bits(u32::from(element.to_bits()) << 16))
    }
}

impl Widen<f32> for f16 {
    #[inline(always)]
    fn widen_all(_simd: Simd, elements: [Self; LANES]) -> [f32; LANES] {
        // The `half` crate has this instruction too, but behind a call for each vector.
        #[cfg(target_arch = "x86_64")]
        if _simd != Simd::Portable {
            // SAFETY: each of the other instruction sets has F16C.
            let wide =
                unsafe { std::arch::x86_64::_mm256_cvtph_ps(bytemuck::cast(elements.map(f16::to_bits))) };
            return bytemuck::cast(wide);
        }
        elements.map(f16::to_f32)
    }
}
