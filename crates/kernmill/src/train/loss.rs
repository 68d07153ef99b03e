//! Losses, as means over a batch.

use super::CrossEntropy;
use crate::{Array, Float, Integer};

/// The mean of `-ln(softmax(logits)[label])`. The classes are along the last axis of `logits`, and `labels`
/// has the other axes. A label that is no class is a fault, on this call's line. [`CrossEntropy`] has more options.
///
/// ```
/// # use kernmill::prelude::*;
/// let device = Device::best()?;
/// let (logits, labels) = (Array::<f32>::zeros(&device, [3, 2]), device.array(&[0u32, 1, 1], [3]));
/// assert!(kernmill::train::cross_entropy(&logits, &labels).allclose(std::f32::consts::LN_2, 1e-5, 0.0)?);
/// # Ok::<(), kernmill::Error>(())
/// ```
#[track_caller]
pub fn cross_entropy<T: Float, I: Integer>(logits: &Array<T>, labels: &Array<I>) -> Array<T> {
    CrossEntropy::default().mean(logits, labels)
}

/// The mean of the squared differences. The shapes must be the same, since broadcasting here is nearly always
/// a mistake.
#[track_caller]
pub fn mean_squared_error<T: Float>(predictions: &Array<T>, targets: &Array<T>) -> Array<T> {
    let fits = predictions.validate("mean_squared_error", &[&targets.node], || {
        match predictions.shape() == targets.shape() {
            true => Ok(()),
            false => Err("their shapes must be the same".into()),
        }
    });
    match fits {
        Ok(()) => (predictions.cast::<T::Working>() - targets.cast::<T::Working>()).square().mean().cast(),
        Err(error) => Array::failed(predictions.device(), error),
    }
}
