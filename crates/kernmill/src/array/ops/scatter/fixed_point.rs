//! Scatter-add of `f32`s as integers, for wgpu.
//!
//! A compensated sum needs each addition's result. There that takes a loop that compares and swaps, and the threads that want one place retry for as long as any other
//! wins: with millions of values, for seconds. An integer's addition never retries. So each place first learns the greatest
//! magnitude among its values, which fixes its binary point, and then adds them in 64 bits.

use kernmill_compiler::passes::atomic_floats::AtomicFloats;

use super::{add, choose};
use crate::array::map;
use crate::{Array, Device, Feature, Integer, device, device_fn};

/// So many values are added at once.
const BATCH: usize = 1 << 24;
/// The bits below the last of a place's greatest value. A batch of 24-bit significands, shifted so far, fits an `i64`.
const GUARD_BITS: u32 = 63 - 24 - BATCH.ilog2();
/// The exponent of infinity and NaN. A place that has one counts those of each sign instead, and a NaN counts as both.
const NOT_FINITE: u32 = 255;
const POSITIVE: i64 = 1;
const NEGATIVE: i64 = 1 << 32;

/// It takes several passes, which a few values do not repay.
pub fn suits(device: &Device, values: usize) -> bool {
    matches!(device.info().atomic_floats, Some(AtomicFloats::Missing | AtomicFloats::InOwnBuffers))
        && device.supports(Feature::Atomic64)
        && values >= 1 << 13
}

/// As [`add::added`].
pub fn added<P: Integer>(base: &Array<f32>, places: &Array<P>, values: &Array<f32>) -> Array<f32> {
    let (device, shape) = (base.device(), base.shape());
    let (places, values) = (places.flatten(), values.stop_gradient().flatten());
    (0..places.len()).step_by(BATCH).fold(base.stop_gradient(), |sums, first| {
        let batch = first..places.len().min(first + BATCH);
        let (places, values) = (places.slice(batch.clone()), values.slice(batch));
        let magnitudes = values.map(device_fn!(|x: f32| magnitude(x)));
        let greatest = choose::extreme(&Array::zeros(device, shape), &places, &magnitudes, true);
        let fixed =
            map((&values, &greatest.fetched(&places)), device_fn!(|x: f32, own: u32| to_fixed(x, own)));
        let totals = add::by_atomics(&Array::<i64>::zeros(device, shape), &places, &fixed);
        // A place with nothing but -0 to add keeps its sum, even if that is -0.
        let add = device_fn!(|sum: f32, total: i64, own: u32| match own {
            0 => sum,
            _ => sum + from_fixed(total, own),
        });
        map((&sums, &totals, &greatest), add)
    })
}

/// Its exponent, its fraction, and last whether it is positive. So only -0 gives zero.
#[device]
fn magnitude(x: f32) -> u32 {
    x.to_bits().rotate_left(1) ^ 1
}

/// A subnormal's last bit is worth as much as that of the least normal number.
#[device]
fn exponent(magnitude: u32) -> u32 {
    (magnitude >> 24).max(1)
}

#[device]
fn to_fixed(x: f32, greatest: u32) -> i64 {
    let own = magnitude(x);
    let fraction = x.to_bits() & 0x7F_FFFF;
    let is_positive = own & 1 == 1;
    if exponent(greatest) == NOT_FINITE {
        return match exponent(own) == NOT_FINITE {
            false => 0,
            true if fraction != 0 => POSITIVE + NEGATIVE,
            true if is_positive => POSITIVE,
            true => NEGATIVE,
        };
    }
    let significand = i64::from(fraction | u32::from(own >> 24 != 0) << 23) << GUARD_BITS;
    let shift = (exponent(greatest) - exponent(own)).min(62);
    let rounded = (significand + (1 << shift >> 1)) >> shift;
    if is_positive { rounded } else { -rounded }
}

#[device]
fn from_fixed(total: i64, greatest: u32) -> f32 {
    if exponent(greatest) == NOT_FINITE {
        let bits = match (total as u32 > 0, total >= NEGATIVE) {
            (true, true) => 0x7FC0_0000,
            (true, false) => 0x7F80_0000,
            _ => 0xFF80_0000,
        };
        return f32::from_bits(bits);
    }
    // The unit is too small for one `f32`, so it is applied in halves.
    let unit = exponent(greatest) as i32 - 127 - 23 - GUARD_BITS as i32;
    let power_of_two = |exponent: i32| f32::from_bits(((exponent + 127) as u32) << 23);
    total as f32 * power_of_two(unit / 2) * power_of_two(unit - unit / 2)
}
