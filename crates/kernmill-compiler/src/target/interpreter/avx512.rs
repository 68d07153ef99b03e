//! The two float functions that have shorter forms on AVX-512 than the library's own code.

use std::arch::x86_64::*;
use std::f32::consts::LOG2_E;
use std::mem::transmute;

use kernmill_lang::math::{EXP_COEFFICIENTS, LN_2_PARTS, TANH_COEFFICIENTS};

use super::registers::each_chunk;
use super::routine::{OperandRegisters, Routine};
use super::simd::{Chunk, Simd};
use crate::ir::{Math, Ty};

/// The routine for `function`, if it has a form of its own and the processor can run that.
pub fn routine(simd: Simd, function: Math, ty: Ty) -> Option<Routine> {
    macro_rules! by_vectors {
        ($function:path) => {
            Routine::new(
                simd,
                #[inline(always)]
                |operands, scratch, span| {
                    let OperandRegisters { result, inputs: [x, ..] } = *operands;
                    each_chunk!(block in operands.blocks(span), k, scratch[result, x], {
                        // SAFETY: the instruction set is present, and both types are 16 floats.
                        result.set(k, unsafe {
                            let vector = transmute::<Chunk<f32>, __m512>(x.get(k));
                            transmute::<__m512, Chunk<f32>>($function(vector))
                        });
                    });
                },
            )
        };
    }
    match (simd, ty, function) {
        (Simd::Avx512, Ty::F32, Math::Exp) => Some(by_vectors!(exp)),
        (Simd::Avx512, Ty::F32, Math::Tanh) => Some(by_vectors!(tanh)),
        _ => None,
    }
}

/// The library's `exp` in less than half the instructions, since AVX-512 has one that scales by a power of two, through
/// subnormals and overflow alike.
#[inline]
#[target_feature(enable = "avx512f")]
fn exp(x: __m512) -> __m512 {
    let splat = _mm512_set1_ps;
    // With a NaN, these give their second operand.
    let x = _mm512_max_ps(splat(-110.0), _mm512_min_ps(splat(110.0), x));
    let k = _mm512_roundscale_ps::<0>(_mm512_mul_ps(x, splat(LOG2_E)));
    let r = _mm512_fnmadd_ps(k, splat(LN_2_PARTS[1]), _mm512_fnmadd_ps(k, splat(LN_2_PARTS[0]), x));
    let [c2, c3, c4, c5, c6] = EXP_COEFFICIENTS;
    let mut sum = splat(c6);
    for coefficient in [c5, c4, c3, c2, 1.0, 1.0] {
        sum = _mm512_fmadd_ps(sum, r, splat(coefficient));
    }
    _mm512_scalef_ps(sum, k)
}

/// The library's `tanh`, by way of that `exp`.
#[inline]
#[target_feature(enable = "avx512f")]
fn tanh(x: __m512) -> __m512 {
    let splat = _mm512_set1_ps;
    let sign = _mm512_and_si512(_mm512_castps_si512(x), _mm512_set1_epi32(i32::MIN));
    let a = _mm512_abs_ps(x);
    let z = _mm512_mul_ps(a, a);
    let series =
        TANH_COEFFICIENTS.iter().rev().fold(splat(0.0), |sum, &term| _mm512_fmadd_ps(sum, z, splat(term)));
    let near = _mm512_fmadd_ps(a, _mm512_mul_ps(z, series), a);
    let power = exp(_mm512_add_ps(a, a));
    let far = _mm512_sub_ps(splat(1.0), _mm512_div_ps(splat(2.0), _mm512_add_ps(power, splat(1.0))));
    let magnitude = _mm512_mask_blend_ps(_mm512_cmp_ps_mask::<_CMP_LT_OQ>(a, splat(0.625)), far, near);
    _mm512_castsi512_ps(_mm512_or_si512(_mm512_castps_si512(magnitude), sign))
}
