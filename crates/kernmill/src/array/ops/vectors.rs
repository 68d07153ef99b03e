//! Sums and means of arrays of vectors.

use std::sync::Arc;

use kernmill_lang::abi::types::{Scalar, Type};

use super::reduce::Axes;
use crate::array::build::components::{VectorLayout, only_float};
use crate::array::build::reduce::AxisSet;
use crate::array::graph::node::Node;
use crate::array::rules::cotangent::{has_halves, wide};
use crate::{Array, Element, Float, Number};

/// The sum and the mean of an array of *vectors*: structs or arrays that are made of floats of one type.
///
/// Each component is added as an array of its floats would be. Any other element is an error when the program is
/// built. These are a trait's methods, which the prelude has, because arrays of numbers have their own.
///
/// ```
/// # use kernmill::prelude::*;
/// #[derive(Clone, Copy, Debug, Element, PartialEq)]
/// #[repr(C)]
/// struct Point {
///     x: f32,
///     y: f32,
/// }
///
/// let points = Device::best()?.array(&[Point { x: 1.0, y: 2.0 }, Point { x: 3.0, y: 6.0 }], [2]);
/// assert_eq!(points.mean().item()?, Point { x: 2.0, y: 4.0 });
/// # Ok::<(), kernmill::Error>(())
/// ```
pub trait VectorTotals: Sized + sealed::Sealed {
    /// The sum, which is the same from run to run.
    #[track_caller]
    fn sum(&self) -> Self;

    /// As [`sum`](Self::sum), along these axes.
    #[track_caller]
    fn sum_axis(&self, axes: impl Axes) -> Self;

    /// The mean, whose components are NaN if there are no elements.
    #[track_caller]
    fn mean(&self) -> Self;

    /// As [`mean`](Self::mean), along these axes.
    #[track_caller]
    fn mean_axis(&self, axes: impl Axes) -> Self;
}

mod sealed {
    pub trait Sealed {}
}

impl<T: Element> sealed::Sealed for Array<T> {}

// Each method checks the type itself, since rustc names only the line that calls the function whose constant fails.
impl<T: Element> VectorTotals for Array<T> {
    fn sum(&self) -> Self {
        const { require_floats::<T>() };
        sum(self, ..)
    }

    fn sum_axis(&self, axes: impl Axes) -> Self {
        const { require_floats::<T>() };
        sum(self, axes)
    }

    fn mean(&self) -> Self {
        const { require_floats::<T>() };
        mean(self, ..)
    }

    fn mean_axis(&self, axes: impl Axes) -> Self {
        const { require_floats::<T>() };
        mean(self, axes)
    }
}

const fn require_floats<T: Element>() {
    assert!(
        only_float(&T::TYPE).is_some(),
        "this sum or mean needs elements that are made of floats of one type: `cast` or `map` the array first"
    );
}

#[track_caller]
fn sum<T: Element>(x: &Array<T>, axes: impl Axes) -> Array<T> {
    x.then("sum", || Ok(Array::of(narrowed(wide_sums(&x.node, axes.among(x.rank())?), x.node.ty))))
}

#[track_caller]
fn mean<T: Element>(x: &Array<T>, axes: impl Axes) -> Array<T> {
    x.then("mean", || {
        let axes = axes.among(x.rank())?;
        let means = divided(&wide_sums(&x.node, axes), axes.count(x.shape()));
        means.check()?;
        Ok(Array::of(narrowed(means, x.node.ty)))
    })
}

/// With `f32`s in place of 16-bit floats.
fn wide_sums(node: &Arc<Node>, axes: AxisSet) -> Arc<Node> {
    if has_halves(node.ty) { node.converted(wide(node.ty)).summed(axes) } else { node.summed(axes) }
}

fn narrowed(node: Arc<Node>, ty: &'static Type) -> Arc<Node> {
    if has_halves(ty) { node.converted(ty) } else { node }
}

fn divided(sums: &Arc<Node>, count: usize) -> Arc<Node> {
    fn typed<T: Float>(floats: Arc<Node>, count: usize) -> Arc<Node> {
        // A driver need not honour a division by zero.
        let means = match count {
            0 => Array::constant(&floats.device, &floats.shape, T::NAN),
            _ => Array::<T>::of(floats) / (count as u64).cast::<T>(),
        };
        means.node
    }
    let divide = if only_float(sums.ty) == Some(Scalar::F64) { typed::<f64> } else { typed::<f32> };
    let Some(layout) = VectorLayout::of(sums.ty) else { return divide(sums.clone(), count) };
    // The components take one more axis, for which there may be no room.
    let means = layout.vectors(&divide(layout.components(&sums.reshaped(&[sums.len])), count));
    if means.error().is_some() { means } else { means.reshaped(&sums.shape) }
}
