//! Gather and scatter-add: reading and adding at the places that another array names.
//!
//! An elementwise step first checks each index and turns it into a flat one. A `Fetch` node then reads at
//! those, or `scatter` adds at them.

use std::fmt;
use std::sync::Arc;

use kernmill_lang::abi::types::{Scalar, Type};
use kernmill_lang::device_fn::Erased;

use super::map::Operand;
use crate::array::build::handle::{MOST_AXES, Made, validate_shape};
use crate::array::build::view::broadcast;
use crate::array::graph::node::{Node, NodeOp};
use crate::array::graph::rule::{Cotangent, Wanted};
use crate::array::graph::strided::{Dims, Strided, Strides};
use crate::support::caller::{self, Line};
use crate::{Array, Element, Integer, Number, device_fn};

/// What a fault says of the operation and the array.
#[derive(Clone, Copy, Element)]
#[repr(C)]
struct FaultContext {
    /// Its number in [`OPERATIONS`].
    operation: u32,
    axis: u32,
    rank: u32,
    shape: [u32; MOST_AXES],
}

const OPERATIONS: [&str; 3] = ["take", "gather", "scatter_add"];
const TAKE: usize = 0;
const GATHER: usize = 1;
const SCATTER_ADD: usize = 2;

impl fmt::Display for FaultContext {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let operation = OPERATIONS.get(self.operation as usize).unwrap_or(&"");
        let shape = self.shape.get(..self.rank as usize).unwrap_or_default();
        write!(f, "{operation}: {shape:?}: axis {}", self.axis)
    }
}

impl<T: Element> Array<T> {
    /// The elements at `indices` along `axis`, whose place the axes of `indices` take, as NumPy's `take`. A
    /// negative index counts from the end.
    ///
    /// The array itself is stored first, even if it is a view.
    /// An index out of range is a fault, which a read of the result returns with this call's line.
    #[track_caller]
    pub fn take<I: Integer>(&self, indices: &Array<I>, axis: isize) -> Self {
        let taken = self.take_elements(indices, axis);
        if const { matches!(T::TYPE, Type::Scalar(Scalar::F16 | Scalar::Bf16 | Scalar::F32)) } {
            self.with_rule_of_rows::<I, f32>(taken, indices, axis)
        } else if const { matches!(T::TYPE, Type::Scalar(Scalar::F64)) } {
            self.with_rule_of_rows::<I, f64>(taken, indices, axis)
        } else {
            taken
        }
    }

    /// Gives what was `taken` a [repeatable gradient](super::rows), which adds in `W`, if it is made of whole rows.
    #[track_caller]
    fn with_rule_of_rows<I: Integer, W: Number>(&self, taken: Self, indices: &Array<I>, axis: isize) -> Self {
        let Some(axis) = self.axis(axis).ok().filter(|_| taken.node.is_tracked()) else { return taken };
        let shape = self.node.shape.clone();
        let fits = [shape[axis], indices.len()].iter().all(|&len| len < u32::MAX as usize);
        if axis + 1 == shape.len() || !fits {
            return taken;
        }
        let line = caller::line();
        let indexing = Indexing {
            axis,
            shape: [indices.len()].as_slice().into(),
            strides: Strides::from_elem(0, 1),
            indices: indices.flatten(),
        };
        self.then("take", || {
            let rows = self.flat_indices::<I, u32>(TAKE, indexing, 1, line)?;
            Ok(taken.with_cotangents(&[&self.node], move |_, seed, Wanted { marks, .. }| {
                let sums = super::rows::cotangent::<W>(&shape, axis, &rows, seed, marks)?;
                Ok(Some(Cotangent { node: sums.node, marks }))
            }))
        })
    }

    #[track_caller]
    fn take_elements<I: Integer>(&self, indices: &Array<I>, axis: isize) -> Self {
        self.fetch(TAKE, indices, || {
            let axis = self.axis(axis)?;
            let before = &self.shape()[..axis];
            let after = &self.shape()[axis + 1..];
            let shape = [before, indices.shape(), after].concat();
            validate_shape(&shape)?;
            let dense = Strided::dense(self.shape()).strides;
            let strides = [&dense[..axis], &vec![0; indices.rank()], &dense[axis + 1..]].concat();
            let indices = indices.reshaped(&[indices.shape(), &vec![1; after.len()]].concat());
            Ok(Indexing { axis, shape: shape.into(), strides: strides.into(), indices })
        })
    }

    /// For each index, the element at that place along `axis` and at the index's own place along the others,
    /// as NumPy's `take_along_axis`. An index out of range is a fault, as for [`take`](Self::take).
    #[track_caller]
    pub fn gather<I: Integer>(&self, indices: &Array<I>, axis: isize) -> Self {
        self.fetch(GATHER, indices, || self.alongside(indices, axis))
    }

    fn alongside<I: Integer>(&self, indices: &Array<I>, axis: isize) -> Result<Indexing<I>, String> {
        let axis = self.axis(axis)?;
        let mut shape = self.node.shape.clone();
        let mut strides = Strided::dense(self.shape()).strides;
        if indices.rank() != self.rank() {
            return Err("the indices must have as many axes as the array".into());
        }
        shape[axis] = 1;
        strides[axis] = 0;
        Ok(Indexing { axis, shape: broadcast(shape, indices.shape())?, strides, indices: indices.clone() })
    }

    #[track_caller]
    fn fetch<I: Integer>(
        &self,
        operation: usize,
        indices: &Array<I>,
        indexing: impl FnOnce() -> Result<Indexing<I>, String>,
    ) -> Self {
        let line = caller::line();
        Self::attempt(OPERATIONS[operation], self.device(), &[&self.node, &indices.node], || {
            let indexing = indexing()?;
            let stride = self.stride(indexing.axis);
            let places = match self.len() <= u32::MAX as usize {
                true => self.flat_indices::<I, u32>(operation, indexing, stride, line)?.node,
                false => self.flat_indices::<I, u64>(operation, indexing, stride, line)?.node,
            };
            Ok(Self::lazy(self.device(), &places.shape.clone(), NodeOp::Fetch, [self.node.clone(), places]))
        })
    }

    fn stride(&self, axis: usize) -> u64 {
        Strided::dense(self.shape()).strides[axis] as u64
    }

    /// Each index counts for `stride` elements. A bad one is a fault, and stands for the first element along the axis.
    fn flat_indices<I: Integer, P: Integer>(
        &self,
        operation: usize,
        Indexing { axis, shape, strides, indices }: Indexing<I>,
        stride: u64,
        line: Line,
    ) -> Made<P> {
        let len = self.shape()[axis];
        if len == 0 && !shape.contains(&0) {
            return Err(format!("axis {axis} has no elements to index").into());
        }
        let lens = std::array::from_fn(|axis| {
            self.shape().get(axis).map_or(0, |&len| len.try_into().unwrap_or(u32::MAX))
        });
        let context = FaultContext {
            operation: operation as u32,
            axis: axis as u32,
            rank: self.rank() as u32,
            shape: lens,
        };
        // An index is compared in its own type, which may be too narrow for the length.
        let most = (len as f64 - 1.0).cast::<I>();
        let least = (-(len as f64)).cast::<I>();
        let len = (len as u64).cast::<P>();
        let stride = stride.cast::<P>();
        let function = device_fn!(|first: P, index: I| {
            let inside = least <= index && index <= most;
            assert!(inside, "{context} has no index {index}");
            let along = if index < I::ZERO { len - P::ONE - (!index).cast::<P>() } else { index.cast::<P>() };
            first + stride * if inside { along } else { P::ZERO }
        });
        let firsts =
            Array::<P>::places(self.device(), self.shape()).view(&shape, &Strided { offset: 0, strides });
        let op = NodeOp::Map(Erased::new(&function), Some(line));
        Ok(Array::lazy(self.device(), &shape, op, [firsts.node, indices.stretched(&shape)?.node]))
    }
}

/// How an array of indices along one axis addresses an array.
struct Indexing<I> {
    axis: usize,
    /// That of the result.
    shape: Dims,
    /// The array's strides over that shape, with zero where the indices choose.
    strides: Strides,
    /// They broadcast to that shape.
    indices: Array<I>,
}

impl<T: Number> Array<T> {
    /// A copy with each of `values` added at the place that [`gather`](Self::gather) would read for its
    /// index. The values are broadcast to the shape of that.
    ///
    /// Repeated places add up, in no fixed order, so a float's last bits may differ between runs. The 64-bit
    /// types need [`Feature::Atomic64`](crate::Feature).
    #[track_caller]
    pub fn scatter_add<I: Integer>(&self, indices: &Array<I>, values: impl Operand<T>, axis: isize) -> Self {
        let values = values.into_array(self.device(), &[]);
        let line = caller::line();
        Self::attempt("scatter_add", self.device(), &[&self.node, &indices.node, &values.node], || {
            let indexing = self.alongside(indices, axis)?;
            let values = values.stretched(&indexing.shape)?;
            let stride = self.stride(indexing.axis);
            Ok(match self.len() <= u32::MAX as usize {
                true => {
                    self.add_at(&self.flat_indices::<I, u32>(SCATTER_ADD, indexing, stride, line)?, &values)
                }
                false => {
                    self.add_at(&self.flat_indices::<I, u64>(SCATTER_ADD, indexing, stride, line)?, &values)
                }
            })
        })
    }

    pub(in crate::array) fn add_at<P: Integer>(&self, places: &Array<P>, values: &Self) -> Self {
        let places_node = places.node.clone();
        let sums = super::scatter::added(self, places, values);
        sums.with_cotangents(&[&self.node, &values.node], move |_, seed, wanted| {
            let fetched = |node: &Arc<Node>| {
                node.like(&places_node.shape, NodeOp::Fetch, [node.clone(), places_node.clone()])
            };
            Ok(Some(if wanted.number == 0 { seed.clone() } else { seed.moved(fetched) }))
        })
    }
}
