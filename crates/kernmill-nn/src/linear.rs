//! Linear maps and embeddings.

use kernmill::Integer;
use kernmill::array::map;
use kernmill::prelude::*;

use crate::real::Real;

/// `x` times the transpose of `weight`, plus `bias`. The shapes are `[.., inputs]`, `[outputs, inputs]` and `[outputs]`.
///
/// The bias, and any activation and residual that follow, are computed within the product's kernel.
#[track_caller]
pub fn linear<T: Real>(x: &Array<T>, weight: &Array<T>, bias: Option<&Array<T>>) -> Array<T> {
    Array::operation("linear", (x, weight, &bias.cloned()), || {
        let (Some(&inputs), &[outputs, wanted]) = (x.shape().last(), weight.shape()) else {
            return Err("the input must have an axis, and the weight must be `[outputs, inputs]`".into());
        };
        if inputs != wanted {
            return Err(format!(
                "the input's last axis has {inputs} elements, and the weight takes {wanted}"
            ));
        }
        let product = x.matmul(&weight.transpose());
        match bias {
            Some(bias) if bias.shape() != [outputs] => {
                Err(format!("the bias must have the shape [{outputs}]"))
            }
            Some(bias) => Ok(product + bias),
            None => Ok(product),
        }
    })
}

/// The row of `weight`, which is `[count, size]`, for each of the `indices`. Its gradient is the same in every run.
///
/// An index that is negative, or beyond the count, is a fault.
#[track_caller]
pub fn embedding<T: Real, I: Integer>(indices: &Array<I>, weight: &Array<T>) -> Array<T> {
    Array::operation("embedding", (indices, weight), || {
        if weight.rank() != 2 {
            return Err("the weight must be `[count, size]`".into());
        }
        if I::MIN == I::ZERO {
            return Ok(weight.take(indices, 0));
        }
        // `take` would count a negative one from the end. As an unsigned number it is out of range.
        Ok(weight.take(&map(indices, device_fn!(|index: I| index.cast::<i64>() as u64)), 0))
    })
}
