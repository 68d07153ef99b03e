//! Functions whose result is exact.

use kernmill_macros::device;

#[device]
#[inline(always)]
pub fn rem_f32(x: f32, y: f32) -> f32 {
    super::opaque(x) - (x / y).trunc() * y
}
