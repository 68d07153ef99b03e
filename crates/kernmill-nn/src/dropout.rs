//! Dropout.

use kernmill::array::{Operand, map};
use kernmill::prelude::*;

use crate::real::{Real, Wide};

/// `x` with each element zeroed with the probability `p`, and the rest scaled up to keep the mean.
///
/// One key always drops the same elements, so use each once. The mask is not stored: the backward pass draws it again.
#[track_caller]
pub fn dropout<T: Real>(x: &Array<T>, p: f32, key: impl Operand<RandomKey>) -> Array<T> {
    dropped::<T, Wide<T>>(x, p, key)
}

/// It scales in `W`.
#[track_caller]
pub fn dropped<T: Float, W: Float>(x: &Array<T>, p: f32, key: impl Operand<RandomKey>) -> Array<T> {
    Array::operation("dropout", x, || {
        if !(0.0..=1.0).contains(&p) {
            return Err(format!("the probability is {p}, and must be from 0 to 1"));
        }
        if p == 0.0 {
            return Ok(x.clone());
        }
        let kept: W = if p < 1.0 { (1.0 - f64::from(p)).recip() } else { 0.0 }.cast();
        let mask =
            device_fn!(|x: T, draw: f32| (x.cast::<W>() * if draw < p { W::ZERO } else { kept }).cast::<T>());
        Ok(map((x, &Array::<f32>::uniform(x.device(), x.shape(), key)), mask))
    })
}
