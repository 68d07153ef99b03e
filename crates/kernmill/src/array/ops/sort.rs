//! Sorting along an axis.

use std::sync::{Arc, OnceLock};

use crate::array::graph::node::Node;
use crate::ops::sort::Values;
use crate::ops::{Order, Sort};
use crate::{Array, Buffer, Element, Error, Number};

impl<T: Number> Array<T> {
    /// Its elements in ascending order along `axis`, with NaN last.
    #[track_caller]
    pub fn sort(&self, axis: isize) -> Self {
        self.sort_with(axis, Order::Ascending)
    }

    /// As [`sort`](Self::sort), in either order.
    #[track_caller]
    pub fn sort_with(&self, axis: isize, order: Order) -> Self {
        let axis = carry!(self, self.validate("sort", &[], || self.axis(axis)));
        if self.node.is_tracked() {
            return self.with_values::<u32>("sort", None, axis as isize, order).0;
        }
        let rows = self.swapped_last(axis);
        let sort = Sort::new(order).row_len(self.shape()[axis]);
        let sorted = Self::filled("sort", &rows, rows.shape(), move |keys, sorted| {
            sort.run::<T, u32>(keys, Values::None, sorted, &mut keys.device().allocate(0)?)
        });
        sorted.swapped_last(axis)
    }

    /// The indices along `axis` that would sort it. Equal elements keep their order.
    #[track_caller]
    pub fn argsort(&self, axis: isize) -> Array<u32> {
        self.with_values("argsort", None, axis, Order::Ascending).1
    }

    /// Both [`sort_with`](Self::sort_with) and the indices that its elements came from, for the price of one.
    #[track_caller]
    pub fn sort_with_indices(&self, axis: isize, order: Order) -> (Self, Array<u32>) {
        self.with_values("sort_with_indices", None, axis, order)
    }

    /// Sorts it as keys, and moves `values`, which have its shape, in the same way.
    #[track_caller]
    pub fn sort_with_values<V: Element>(
        &self,
        values: &Array<V>,
        axis: isize,
        order: Order,
    ) -> (Self, Array<V>) {
        self.with_values("sort_with_values", Some(values), axis, order)
    }

    /// The `k` greatest along `axis`, greatest first, and their indices. A NaN is taken only after every
    /// number.
    #[track_caller]
    pub fn top_k(&self, k: usize, axis: isize) -> (Self, Array<u32>) {
        let fits = self.validate("top_k", &[], || match self.shape()[self.axis(axis)?] {
            len if len < k => Err(format!("k is {k}, but axis {axis} has only {len} elements")),
            _ => Ok(()),
        });
        carry!(self, fits, twice);
        let (sorted, indices) = self.with_values("top_k", None, axis, Order::Descending);
        (sorted.slice_axis(axis, ..k), indices.slice_axis(axis, ..k))
    }

    /// Without `values`, `V` is `u32` and stands for the indices.
    #[track_caller]
    fn with_values<V: Element>(
        &self,
        name: &'static str,
        values: Option<&Array<V>>,
        axis: isize,
        order: Order,
    ) -> (Self, Array<V>) {
        let axis = self.validate(name, values.map(|values| &values.node).as_slice(), || match values {
            Some(values) if values.shape() != self.shape() => {
                Err("the values must have the keys' shape".into())
            }
            _ => self.axis(axis),
        });
        let axis = carry!(self, axis, twice);
        // Gathering has a gradient.
        if self.node.is_tracked() || values.is_some_and(|values| values.node.is_tracked()) {
            let axis = axis as isize;
            let keys = self.stop_gradient();
            let indices = keys.with_values::<u32>(name, None, axis, order).1;
            let moved = values
                .map_or_else(|| Array::of(indices.node.clone()), |values| values.gather(&indices, axis));
            return (self.gather(&indices, axis), moved);
        }
        let keys = self.swapped_last(axis);
        let values = values.map(|values| values.swapped_last(axis));
        let inputs =
            Vec::from_iter([&keys.node].into_iter().chain(values.as_ref().map(|values| &values.node)));
        // A node has one result, so the sort leaves its keys in this cell, for a second node to take.
        let sort = Sort::new(order).row_len(self.shape()[axis]);
        let sorted_keys = Arc::new(OnceLock::<Buffer<T>>::new());
        let cell = sorted_keys.clone();
        let moved = Array::computed(name, &inputs, keys.shape(), move |inputs: &[Arc<Node>]| {
            let keys = inputs[0].elements()?;
            let values = inputs.get(1).map(|values| values.elements()).transpose()?;
            let mut sorted = keys.device().allocate(keys.len())?;
            let mut moved = keys.device().allocate(keys.len())?;
            sort.run(
                &keys,
                values.as_deref().map_or(Values::Indices, Values::Given),
                &mut sorted,
                &mut moved,
            )?;
            _ = cell.set(sorted);
            Ok(moved)
        });
        let sorted = Self::computed(name, &[&moved.node], keys.shape(), move |_| {
            sorted_keys.get().map(Buffer::alias).ok_or_else(|| Error::invalid("its keys were not sorted"))
        });
        (sorted.swapped_last(axis), moved.swapped_last(axis))
    }
}
