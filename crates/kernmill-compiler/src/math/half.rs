//! Conversions of `f16` and `bf16`, by bits: WGSL's own leave rounding and overflow to the driver.

use kernmill_macros::device;

use crate::lang::number::Number;
use crate::lang::types::{Scalar, Type};

#[device]
#[inline(always)]
pub fn from_f16(half: u32) -> f32 {
    let (sign, magnitude) = ((half & 0x8000) << 16, half & 0x7FFF);
    let bits = if magnitude < 0x0400 {
        (magnitude as f32 * (1.0 / 16_777_216.0)).to_bits()
    } else if magnitude < 0x7C00 {
        (magnitude << 13) + (112 << 23)
    } else {
        magnitude << 13 | if magnitude == 0x7C00 { 0x7F80_0000 } else { 0x7FC0_0000 }
    };
    f32::from_bits(sign | bits)
}

#[device]
#[inline(always)]
pub fn to_f16(x: f32) -> u32 {
    let (sign, magnitude) = (x.to_bits() >> 16 & 0x8000, x.to_bits() & 0x7FFF_FFFF);
    // A subnormal result keeps fewer bits, and a carry out of the mantissa is the next exponent.
    let subnormal = magnitude < 113 << 23;
    let dropped = if subnormal { (126 - (magnitude >> 23)).min(31) } else { 13 };
    let scaled = if subnormal { magnitude & 0x7F_FFFF | 0x80_0000 } else { magnitude - (112 << 23) };
    let rounded = (scaled + ((1 << (dropped - 1)) - 1) + (scaled >> dropped & 1)) >> dropped;
    sign | if magnitude > 0x7F80_0000 { 0x7E00 | (magnitude >> 13 & 0x3FF) } else { rounded.min(0x7C00) }
}

#[device]
#[inline(always)]
pub fn to_bf16(x: f32) -> u32 {
    let (bits, top) = (x.to_bits(), x.to_bits() >> 16);
    if bits & 0x7FFF_FFFF > 0x7F80_0000 { top | 0x40 } else { (bits + 0x7FFF + (top & 1)) >> 16 }
}

/// Whether `cast` rounds twice: to an `f32` that cannot hold every `T`, and then to a 16-bit float.
const fn rounds_twice<T: Number, U: Number>() -> bool {
    matches!(U::TYPE, Type::Scalar(Scalar::F16 | Scalar::Bf16))
        && size_of::<T>() >= 4
        && !matches!(T::TYPE, Type::Scalar(Scalar::F32))
}

/// The nearest `U`, as NumPy's casts give. `cast` itself goes by way of `f32`, as the `half` crate does.
#[device]
pub fn cast_rounding_once<T: Number, U: Number>(x: T) -> U {
    if const { rounds_twice::<T, U>() } { nearest_half(x) } else { x.cast::<U>() }
}

/// Two roundings differ from one only if the first makes a tie, which must then be broken toward `x`. This uses no
/// bits, so that it has a derivative.
#[device]
fn nearest_half<T: Number, U: Number>(x: T) -> U {
    let single = x.cast::<f32>();
    let half = single.cast::<U>();
    // A driver would take a conversion there and back for `x` itself.
    let back = single.cast::<T>();
    let is_below = x < back;
    let is_above = x > back;
    // At a tie, this is the other neighbour.
    let mirrored = single + (single - half.cast::<f32>());
    let is_tie = mirrored.cast::<U>().cast::<f32>() == mirrored;
    if !half.cast::<f32>().is_finite() {
        // The tie at which it overflows has no finite mirror image, so step to the `f32` before it.
        let is_smaller = if single > 0.0 { is_below } else { is_above };
        if is_smaller { (single * (1.0 - f32::EPSILON / 2.0)).cast::<U>() } else { half }
    } else if is_tie && (is_above && mirrored > single || is_below && mirrored < single) {
        mirrored.cast::<U>()
    } else {
        half
    }
}
