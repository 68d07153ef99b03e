//! Approximations in a few instructions, for when speed matters more than the last bits.
//!
//! GPUs use their own special units, so results differ between devices, and subnormal, infinite and
//! NaN inputs give unspecified values. The CPU and the host use the accurate functions.
//!
//! ```
//! # use kernmill::prelude::*;
//! let x = Device::best()?.array(&[0.0f32, 1.0], [2]);
//! assert!(x.map(device_fn!(|x: f32| fast::exp(x))).allclose(x.exp(), 1e-5, 0.0)?);
//! # Ok::<(), kernmill::Error>(())
//! ```

use kernmill_macros::device;

use crate::abi::built_in::intrinsics;

intrinsics! {
    /// Two to the power `x`.
    Math::FastExp2:
    pub fn fast::exp2[](x: f32) -> f32 = x.exp2();

    /// The logarithm to base two. Near 1 its error is absolute, not relative.
    Math::FastLog2:
    pub fn fast::log2[](x: f32) -> f32 = x.log2();

    /// The sine, with a small absolute error between -π and π and no promise beyond.
    Math::FastSin:
    pub fn fast::sin[](x: f32) -> f32 = x.sin();

    /// The cosine, on the terms of [`sin()`].
    Math::FastCos:
    pub fn fast::cos[](x: f32) -> f32 = x.cos();

    /// `1.0 / x`.
    Math::FastRecip:
    pub fn fast::recip[](x: f32) -> f32 = x.recip();

    /// `1.0 / x.sqrt()`.
    Math::FastRecipSqrt:
    pub fn fast::recip_sqrt[](x: f32) -> f32 = x.sqrt().recip();
}

/// e to the power `x`. Its error grows with the magnitude of `x`.
#[device]
pub fn exp(x: f32) -> f32 {
    exp2(x * std::f32::consts::LOG2_E)
}

/// The natural logarithm, on the terms of [`log2()`].
#[device]
pub fn ln(x: f32) -> f32 {
    log2(x) * std::f32::consts::LN_2
}

/// The hyperbolic tangent, with a small absolute error.
#[device]
pub fn tanh(x: f32) -> f32 {
    recip(exp(2.0 * x.min(20.0)) + 1.0).mul_add(-2.0, 1.0)
}
