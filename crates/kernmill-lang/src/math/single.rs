//! The functions for `f32`: its constants, and the [`generic`] functions compiled against them.
//!
//! Polynomials are minimax fits (Remez) for the error of the function that uses them, constant term first.

#[path = "generic/mod.rs"]
pub mod generic;

use std::f32::consts;

use kernmill_macros::device;

use self::generic::parts::polynomial;
use super::multiply_add;

type Real = f32;
/// The unsigned integer of the same width.
type Bits = u32;

#[device]
#[inline(always)]
fn from_bits(bits: Bits) -> Real {
    f32::from_bits(bits)
}

/// `1 / x` to one ULP, for an ordinary `x`. A GPU's exact division is slow to run and slower to compile.
#[device]
#[inline(always)]
fn reciprocal(x: Real) -> Real {
    crate::fast::recip(x)
}

/// `ln(1 + f) - f`, for `1 + f` from √½ to √2.
#[device]
#[inline(always)]
fn ln_excess(f: Real) -> Real {
    f * f * polynomial(f, LN)
}

/// The first part is short enough for its product with any exponent to be exact.
pub const LN_2_PARTS: [Real; 2] = [0.69314575, 1.4286068e-6];
/// Below this, multiples of the first three of [`HALF_PI_PARTS`] are exact.
pub const FAR: Real = 6400.0;
const HALF_PI_PARTS: [Real; 4] = [1.5708008, -4.4703484e-6, 1.5890691e-8, 2.563344e-12];
// Each of these three is the nearest float, and then the rest.
const HALF_PI: [Real; 2] = [consts::FRAC_PI_2, -4.371139e-8];
const LOG10_E: [Real; 2] = [consts::LOG10_E, -1.010305e-8];
const THIRD: [Real; 2] = [1.0 / 3.0, -9.934108e-9];
/// 2/π in fixed point, from its integer part down.
const TWO_OVER_PI: [Bits; 8] =
    [0x0000_0000, 0xA2F9_836E, 0x4E44_1529, 0xFC27_57D1, 0xF534_DDC0, 0xDB62_9599, 0x3C43_9041, 0xFE51_63AB];
/// From here on `erf` rounds to one.
const ERF_LIMIT: Real = 4.0;

/// `(exp(r) - 1 - r) / r²` for `|r| <= 0.347`.
pub const EXP: [Real; 5] = [0.49999997, 0.16666543, 0.041667156, 0.008366578, 0.0013885349];
/// `(sinh(x) - x) / x³` in `x²`, for `|x| <= 1`.
const SINH: [Real; 3] = [0.16666718, 0.008330222, 0.00020376848];
/// `(tanh(x) - x) / x³` in `x²`, for `|x| <= 0.625`.
pub const TANH: [Real; 5] = [-0.33333284, 0.13331491, -0.053743504, 0.020650605, -0.005717065];
/// `(ln(1 + f) - f) / f²` for `1 + f` from √½ to √2.
const LN: [Real; 9] = [
    -0.49999988,
    0.33333328,
    -0.2500157,
    0.20001845,
    -0.1660919,
    0.14183992,
    -0.1324447,
    0.12893076,
    -0.07605237,
];
/// `(2 atanh(s) - 2s - 2s³/3) / s⁵` in `s²`, for `|s| <= 0.172`.
const LN_WIDE: [Real; 3] = [0.40000153, 0.28547123, 0.2341887];
/// `(sin(r) - r) / r³` in `r²`, for `|r| <= 0.787`.
const SIN: [Real; 3] = [-0.16666655, 0.008332172, -0.0001951631];
/// `(cos(r) - 1 + r²/2) / r⁴` in `r²`, for `|r| <= 0.787`.
const COS: [Real; 3] = [0.041666646, -0.0013887356, 2.443702e-5];
/// `(asin(x) - x) / x³` in `x²`, for `|x| <= 0.5`.
const ASIN: [Real; 5] = [0.16666754, 0.07495242, 0.045477074, 0.024147654, 0.042218555];
/// `(atan(x) - x) / x³` in `x²`, for `|x| <= 1`.
const ATAN: [Real; 8] =
    [-0.33333167, 0.1999417, -0.14214486, 0.106801, -0.075831786, 0.043585394, -0.016601274, 0.0029796932];
/// `erf(x) / x - 1` in `x²`, for `|x| <= 1`.
const ERF: [Real; 7] =
    [0.12837917, -0.37612626, 0.112836, -0.026854442, 0.0051895333, -0.0008020824, 7.8890684e-5];
/// `ln(1 - erf(1 + t))` for `t` from 0 to 3, weighted by its effect on `erf`.
const LN_ERFC: [Real; 7] =
    [-1.8496056, -2.638966, -0.8431273, -0.041459575, 0.009812473, -0.0017619623, 0.00016708706];
