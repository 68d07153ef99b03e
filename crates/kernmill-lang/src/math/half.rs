//! Conversions of `f16` and `bf16`, by bits, for a device whose own are missing or may round otherwise.

use kernmill_macros::device;

/// What to add to an `f16`'s exponent, in an `f32`'s place for it: the difference between their biases.
const REBIAS: u32 = (127 - 15) << 23;

/// All three cases are computed, so that choosing takes no branch. A kernel may convert dozens of values, and so many
/// branches take a software driver minutes.
#[device]
#[inline(always)]
pub fn from_f16(half: u32) -> f32 {
    let sign = (half & 0x8000) << 16;
    let magnitude = half & 0x7FFF;
    // The last bit of 0.5 is worth as much as that of a subnormal.
    let subnormal = (f32::from_bits(0.5f32.to_bits() | magnitude) - 0.5).to_bits();
    let normal = (magnitude << 13) + REBIAS;
    let infinity_or_nan = magnitude << 13 | if magnitude == 0x7C00 { 0x7F80_0000 } else { 0x7FC0_0000 };
    let finite = if magnitude < 0x0400 { subnormal } else { normal };
    f32::from_bits(sign | if magnitude < 0x7C00 { finite } else { infinity_or_nan })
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
