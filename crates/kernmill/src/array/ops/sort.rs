//! Sorting along an axis.

use crate::array::build::primitive::{ArrayType, PrimitiveSignature};
use crate::array::graph::primitive::PrimitiveLaunch;
use crate::ops::sort::SortValues;
use crate::ops::{Order, Sort};
use crate::{Array, Element, Number};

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
        let keys = self.swapped_last(axis);
        let sort = Sort::new(order).row_len(self.shape()[axis]);
        let launch = move |call: &PrimitiveLaunch| {
            let keys = call.input::<T>(0)?;
            sort.run::<T, u32>(&keys, SortValues::None, &mut call.output(0), &mut keys.device().allocate(0)?)
        };
        let by_indices =
            || [self.with_values::<u32>("sort", None, axis as isize, order).0.swapped_last(axis).node];
        let outputs = [ArrayType::of::<T>(keys.shape())];
        let [sorted] =
            PrimitiveSignature { name: "sort", inputs: &[&keys.node], outputs }.call_or(launch, by_indices);
        Self::of(sorted).swapped_last(axis)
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
            _ => self.axis(axis),
        });
        let axis = carry!(self, fits, twice);
        let rows = self.stop_gradient().swapped_last(axis);
        let shape = [&rows.shape()[..rows.rank() - 1], &[k]].concat();
        let sort = Sort::new(Order::Descending).row_len(self.shape()[axis]);
        let launch = move |call: &PrimitiveLaunch| {
            sort.run_top_k::<T>(&call.input(0)?, k, &mut call.output(0), &mut call.output(1))
        };
        let outputs = [ArrayType::of::<T>(&shape), ArrayType::of::<u32>(&shape)];
        let [best, indices] =
            PrimitiveSignature { name: "top_k", inputs: &[&rows.node], outputs }.call(launch);
        let indices = Array::of(indices).swapped_last(axis);
        // Gathering has a gradient.
        let best = if self.node.is_tracked() {
            self.gather(&indices, axis as isize)
        } else {
            Self::of(best).swapped_last(axis)
        };
        (best, indices)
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
        let key_rows = self.swapped_last(axis);
        let value_rows = values.map(|values| values.swapped_last(axis));
        let inputs =
            Vec::from_iter([&key_rows.node].into_iter().chain(value_rows.as_ref().map(|rows| &rows.node)));
        let outputs = [ArrayType::of::<T>(key_rows.shape()), ArrayType::of::<V>(key_rows.shape())];
        let sort = Sort::new(order).row_len(self.shape()[axis]);
        let launch = move |call: &PrimitiveLaunch| {
            let given = call.inputs.get(1).map(|values| values.elements()).transpose()?;
            let values = given.as_deref().map_or(SortValues::Indices, SortValues::Given);
            sort.run::<T, V>(&call.input(0)?, values, &mut call.output(0), &mut call.output(1))
        };
        // Gathering has a gradient.
        let by_gathering = || {
            let along = axis as isize;
            let (_, indices) = self.stop_gradient().with_values::<u32>(name, None, along, order);
            let moved = match values {
                Some(values) => values.gather(&indices, along).swapped_last(axis).node,
                None => indices.swapped_last(axis).node,
            };
            [self.gather(&indices, along).swapped_last(axis).node, moved]
        };
        let [sorted, moved] =
            PrimitiveSignature { name, inputs: &inputs, outputs }.call_or(launch, by_gathering);
        (Self::of(sorted).swapped_last(axis), Array::of(moved).swapped_last(axis))
    }
}
