//! Losses, as means over a batch.

use kernmill_lang::device_fn::Erased;
use kernmill_lang::number::Arithmetic;

use crate::array::{apply, map};
use crate::{Array, Float, Integer, Number, device_fn};

/// The mean of `-ln(softmax(logits)[label])`. The classes are along the last axis of `logits`, and `labels`
/// has the other axes. A label that is no class is a fault, on this call's line.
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
    let classes = logits.validate("cross_entropy", &[&labels.node], || match logits.shape().split_last() {
        Some((&classes, batch))
            if batch == labels.shape() && classes > 0 && u32::try_from(classes).is_ok() =>
        {
            Ok(classes)
        }
        _ => Err("the logits must have the labels' axes, and then one of classes".into()),
    });
    let classes = match classes {
        Ok(classes) => classes,
        Err(error) => return Array::failed(logits.device(), error),
    };
    let count = classes as u32;
    let last = (classes as f64 - 1.0).cast::<I>();
    let is_chosen = Erased::new(&device_fn!(|label: I, class: u32| {
        assert!(
            I::ZERO <= label && label <= last,
            "cross_entropy: there are {count} classes, and no class {label}"
        );
        label.cast::<u32>() == class
    }));
    let labels = labels.expand_dims(-1).node;
    let classes = Array::<u32>::places(logits.device(), &[classes]).node;
    let chosen = apply::<bool>("cross_entropy", &[&labels, &classes], is_chosen, true);
    let wide = logits.cast::<T::Working>();
    // No logarithm is above zero, so this negates their mean, and unlike `-` never gives -0.
    let loss = chosen.select(wide.log_softmax(-1), T::Working::ZERO).sum_axis(-1).mean().abs();
    let rows: T::Working = (labels.len as u64).cast();
    // The gradient is the softmax, less one at the label. That difference would cancel where the class is
    // nearly certain, so it is computed from the logarithm.
    let gradient = device_fn!(|logarithm: T::Working, chosen: bool, seed: T::Working| {
        (if chosen { logarithm.exp_m1() } else { logarithm.exp() }) * (seed / rows)
    });
    loss.with_gradient(&wide, move |wide, _, seed| {
        map((&wide.log_softmax(-1), &chosen, seed), gradient.clone())
    })
    .cast()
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
