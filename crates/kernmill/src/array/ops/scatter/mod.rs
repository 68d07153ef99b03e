//! Scatters: writing at the places that another array names.

mod add;
mod choose;
mod fixed_point;

use std::sync::Arc;

use super::indexing::IndexOperation;
use super::map::Operand;
use crate::array::graph::node::{Node, NodeOp};
use crate::{Array, Element, Integer, Number};

/// What a scatter does with the values that reach one place.
pub(super) trait Combine<T> {
    const OPERATION: IndexOperation;

    /// `values` has the shape of `places`, which are flat indices into `base`.
    fn combine<P: Integer>(base: &Array<T>, places: &Array<P>, values: &Array<T>) -> Array<T>;
}

pub(super) struct Assign;
pub(super) struct Add;
struct Extreme<const IS_MAX: bool>;

impl<T: Element> Combine<T> for Assign {
    const OPERATION: IndexOperation = IndexOperation::Scatter;

    fn combine<P: Integer>(base: &Array<T>, places: &Array<P>, values: &Array<T>) -> Array<T> {
        choose::last(base, places, values)
    }
}

impl<T: Number> Combine<T> for Add {
    const OPERATION: IndexOperation = IndexOperation::ScatterAdd;

    fn combine<P: Integer>(base: &Array<T>, places: &Array<P>, values: &Array<T>) -> Array<T> {
        base.added_at(places, values)
    }
}

impl<T: Number, const IS_MAX: bool> Combine<T> for Extreme<IS_MAX> {
    const OPERATION: IndexOperation =
        if IS_MAX { IndexOperation::ScatterMax } else { IndexOperation::ScatterMin };

    fn combine<P: Integer>(base: &Array<T>, places: &Array<P>, values: &Array<T>) -> Array<T> {
        choose::extreme(base, places, values, IS_MAX)
    }
}

impl<T: Element> Array<T> {
    /// A copy with each of `values` in the place that [`gather`](Self::gather) would read for its index, as NumPy's
    /// `put_along_axis`. The values are broadcast to the shape of that. Of those that reach one place, the last stays.
    #[track_caller]
    pub fn scatter<I: Integer>(&self, indices: &Array<I>, values: impl Operand<T>, axis: isize) -> Self {
        self.scattered::<Assign, I>(indices, values, axis)
    }

    #[track_caller]
    pub(super) fn scattered<C: Combine<T>, I: Integer>(
        &self,
        indices: &Array<I>,
        values: impl Operand<T>,
        axis: isize,
    ) -> Self {
        let values = values.into_array(self.device(), &[]);
        Self::attempt(C::OPERATION.name(), self.device(), &[&self.node, &indices.node, &values.node], || {
            let indexing = self.alongside(indices, axis)?;
            let values = values.stretched(&indexing.shape)?;
            Ok(match self.len() <= u32::MAX as usize {
                true => C::combine(self, &self.flat_indices::<I, u32>(C::OPERATION, indexing)?, &values),
                false => C::combine(self, &self.flat_indices::<I, u64>(C::OPERATION, indexing)?, &values),
            })
        })
    }
}

impl<T: Number> Array<T> {
    /// As [`scatter`](Self::scatter), but each value is added to its place.
    ///
    /// Repeated places add up, in no fixed order, so a float's last bits may differ between runs. The 64-bit
    /// types need [`Feature::Atomic64`](crate::Feature).
    #[track_caller]
    pub fn scatter_add<I: Integer>(&self, indices: &Array<I>, values: impl Operand<T>, axis: isize) -> Self {
        self.scattered::<Add, I>(indices, values, axis)
    }

    /// As [`scatter_add`](Self::scatter_add), but each place keeps the [`minimum`](Self::minimum) of itself and its values.
    #[track_caller]
    pub fn scatter_min<I: Integer>(&self, indices: &Array<I>, values: impl Operand<T>, axis: isize) -> Self {
        self.scattered::<Extreme<false>, I>(indices, values, axis)
    }

    /// The same, with the [`maximum`](Self::maximum).
    #[track_caller]
    pub fn scatter_max<I: Integer>(&self, indices: &Array<I>, values: impl Operand<T>, axis: isize) -> Self {
        self.scattered::<Extreme<true>, I>(indices, values, axis)
    }

    pub(in crate::array) fn added_at<P: Integer>(&self, places: &Array<P>, values: &Self) -> Self {
        let places_node = places.node.clone();
        let sums = add::added(self, places, values);
        sums.with_cotangents(&[&self.node, &values.node], move |_, seed, wanted| {
            let fetched = |node: &Arc<Node>| {
                node.like(&places_node.shape, NodeOp::Fetch, [node.clone(), places_node.clone()])
            };
            Ok(Some(if wanted.number == 0 { seed.clone() } else { seed.moved(fetched) }))
        })
    }
}
