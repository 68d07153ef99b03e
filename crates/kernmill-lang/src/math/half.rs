//! Conversions of `f16` and `bf16`, by bits: WGSL's own leave rounding and overflow to the driver.

use kernmill_macros::device;

/// What to add to an `f16`'s exponent, in an `f32`'s place for it: the difference between their biases.
const REBIAS: u32 = (127 - 15) << 23;

/// Its three cases are a subnormal, a normal number, and an infinity or a NaN.
#[device]
#[inline(always)]
pub fn from_f16(half: u32) -> f32 {
    let sign = (half & 0x8000) << 16;
    let magnitude = half & 0x7FFF;
    let bits = if magnitude < 0x0400 {
        (magnitude as f32 * (1.0 / 16_777_216.0)).to_bits()
    } else if magnitude < 0x7C00 {
        (magnitude << 13) + REBIAS
    } else {
        magnitude << 13 | if magnitude == 0x7C00 { 0x7F80_0000 } else { 0x7FC0_0000 }
    };
    f32::from_bits(sign | bits)
}

/// Rounds to nearest, with ties to even.
#[device]
#[inline(always)]
pub fn to_f16(x: f32) -> u32 {
    let sign = x.to_bits() >> 16 & 0x8000;
    let magnitude = x.to_bits() & 0x7FFF_FFFF;
    // A subnormal result keeps fewer bits, and a carry out of the mantissa is the next exponent.
    let subnormal = magnitude < 113 << 23;
    let dropped = if subnormal { (126 - (magnitude >> 23)).min(31) } else { 13 };
    let scaled = if subnormal { magnitude & 0x7F_FFFF | 0x80_0000 } else { magnitude - REBIAS };
    let rounded = (scaled + ((1 << (dropped - 1)) - 1) + (scaled >> dropped & 1)) >> dropped;
    sign | if magnitude > 0x7F80_0000 { 0x7E00 | (magnitude >> 13 & 0x3FF) } else { rounded.min(0x7C00) }
}

/// Rounds to nearest, with ties to even. A NaN stays one.
#[device]
#[inline(always)]
pub fn to_bf16(x: f32) -> u32 {
    let bits = x.to_bits();
    let top = x.to_bits() >> 16;
    if bits & 0x7FFF_FFFF > 0x7F80_0000 { top | 0x40 } else { (bits + 0x7FFF + (top & 1)) >> 16 }
}
