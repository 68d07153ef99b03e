//! Gathers: reading at the places that another array names.
//!
//! An elementwise step first checks each index and turns it into a flat one. A `Fetch` node then reads at
//! those, or a `scatter` writes at them.

use std::fmt;

use kernmill_lang::abi::types::{Scalar, Type};
use kernmill_lang::device_fn::Erased;

use crate::array::build::handle::{MOST_AXES, Made, validate_shape};
use crate::array::build::view::broadcast;
use crate::array::graph::node::NodeOp;
use crate::array::graph::rule::Rule;
use crate::array::graph::strided::{Dims, Strided, StridedView, Strides};
use crate::support::caller;
use crate::{Array, Element, Integer, Number, device_fn};

/// What a fault says of the operation and the array.
#[derive(Clone, Copy, Element)]
#[repr(C)]
struct FaultContext {
    operation: IndexOperation,
    axis: u32,
    rank: u32,
    shape: [u32; MOST_AXES],
}

#[derive(Clone, Copy, Element)]
#[repr(u32)]
pub enum IndexOperation {
    Take,
    Gather,
    Index,
    Scatter,
    ScatterAdd,
    ScatterMin,
    ScatterMax,
}

impl IndexOperation {
    pub fn name(self) -> &'static str {
        match self {
            Self::Take => "take",
            Self::Gather => "gather",
            Self::Index => "index",
            Self::Scatter => "scatter",
            Self::ScatterAdd => "scatter_add",
            Self::ScatterMin => "scatter_min",
            Self::ScatterMax => "scatter_max",
        }
    }
}

impl fmt::Display for FaultContext {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let operation = self.operation.name();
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
        let is_float =
            const { matches!(T::TYPE, Type::Scalar(Scalar::F16 | Scalar::Bf16 | Scalar::F32 | Scalar::F64)) };
        if is_float && taken.node.is_tracked() { self.with_rule_of_rows(taken, indices, axis) } else { taken }
    }

    /// Gives what was `taken` a repeatable gradient, if it is made of whole rows.
    #[track_caller]
    fn with_rule_of_rows<I: Integer>(&self, taken: Self, indices: &Array<I>, axis: isize) -> Self {
        self.then("take", || {
            let axis = self.axis(axis)?;
            let fits = [self.shape()[axis], indices.len()].iter().all(|&len| len < u32::MAX as usize);
            if axis + 1 == self.rank() || !fits {
                return Ok(taken);
            }
            let rows = self.positions::<I, u32>(IndexOperation::Take, axis, &indices.flatten())?.node;
            Ok(Self::of(taken.node.with_rule(&[&self.node], || Rule::Rows { axis, rows })))
        })
    }

    #[track_caller]
    fn take_elements<I: Integer>(&self, indices: &Array<I>, axis: isize) -> Self {
        self.fetch(IndexOperation::Take, indices, || {
            let axis = self.axis(axis)?;
            let before = &self.shape()[..axis];
            let after = &self.shape()[axis + 1..];
            let shape = [before, indices.shape(), after].concat();
            validate_shape(&shape)?;
            let dense = Strided::dense(self.shape()).strides;
            let strides = [&dense[..axis], &vec![0; indices.rank()], &dense[axis + 1..]].concat();
            let indices = indices.reshaped(&[indices.shape(), &vec![1; after.len()]].concat());
            let firsts = Strided { offset: 0, strides: strides.into() };
            Ok(Indexing { axis, shape: shape.into(), firsts, indices })
        })
    }

    /// For each index, the element at that place along `axis` and at the index's own place along the others,
    /// as NumPy's `take_along_axis`. An index out of range is a fault, as for [`take`](Self::take).
    #[track_caller]
    pub fn gather<I: Integer>(&self, indices: &Array<I>, axis: isize) -> Self {
        self.fetch(IndexOperation::Gather, indices, || self.alongside(indices, axis))
    }

    pub(super) fn alongside<I: Integer>(
        &self,
        indices: &Array<I>,
        axis: isize,
    ) -> Result<Indexing<I>, String> {
        let axis = self.axis(axis)?;
        let mut shape = self.node.shape.clone();
        let mut strides = Strided::dense(self.shape()).strides;
        if indices.rank() != self.rank() {
            return Err("the indices must have as many axes as the array".into());
        }
        shape[axis] = 1;
        strides[axis] = 0;
        let firsts = Strided { offset: 0, strides };
        Ok(Indexing { axis, shape: broadcast(shape, indices.shape())?, firsts, indices: indices.clone() })
    }

    #[track_caller]
    fn fetch<I: Integer>(
        &self,
        operation: IndexOperation,
        indices: &Array<I>,
        indexing: impl FnOnce() -> Result<Indexing<I>, String>,
    ) -> Self {
        Self::attempt(operation.name(), self.device(), &[&self.node, &indices.node], || {
            let mut indexing = indexing()?;
            let (source, stride) = self.source_to_fetch_from(&mut indexing);
            Ok(match source.len() <= u32::MAX as usize {
                true => {
                    source.fetched(&self.checked_indices::<I, u32>(operation, indexing, &source, stride)?)
                }
                false => {
                    source.fetched(&self.checked_indices::<I, u64>(operation, indexing, &source, stride)?)
                }
            })
        })
    }

    /// The array to read, and its stride along the indexed axis. That is the one which this is a view of, if `indexing` can be
    /// changed to suit it, and if a copy of the view would not pay for itself by making the reads contiguous.
    fn source_to_fetch_from<I>(&self, indexing: &mut Indexing<I>) -> (Self, u64) {
        let is_sparse = indexing.shape.iter().product::<usize>() < self.len() / 8;
        let through = |map: &Strided| {
            let stride = u64::try_from(map.stride(indexing.axis)).ok()?;
            let firsts = indexing.firsts.then(&indexing.shape, &StridedView::new(self.shape(), map))?;
            (is_sparse || map.stride(self.rank() - 1).abs() <= 1).then_some((firsts, stride))
        };
        match self.node.furthest_source(through) {
            Some((source, (firsts, stride))) if source.value.get().is_some() && !self.node.is_tracked() => {
                indexing.firsts = firsts;
                (Self::of(source), stride)
            }
            _ => (self.clone(), Strided::dense(self.shape()).strides[indexing.axis] as u64),
        }
    }

    /// Its elements at these flat indices, which are in range.
    pub(super) fn fetched<P: Integer>(&self, places: &Array<P>) -> Self {
        self.then("take", || {
            places.check()?;
            Ok(Self::lazy(
                self.device(),
                places.shape(),
                NodeOp::Fetch,
                [self.node.clone(), places.node.clone()],
            ))
        })
    }

    pub(super) fn flat_indices<I: Integer, P: Integer>(
        &self,
        operation: IndexOperation,
        indexing: Indexing<I>,
    ) -> Made<P> {
        let stride = Strided::dense(self.shape()).strides[indexing.axis] as u64;
        self.checked_indices(operation, indexing, self, stride)
    }

    /// Each of `indices` as a position along `axis`, counted from its start.
    pub(super) fn positions<I: Integer, P: Integer>(
        &self,
        operation: IndexOperation,
        axis: usize,
        indices: &Array<I>,
    ) -> Made<P> {
        let firsts = Strided { offset: 0, strides: Strides::from_elem(0, indices.rank()) };
        self.checked_indices(
            operation,
            Indexing { axis, shape: indices.node.shape.clone(), firsts, indices: indices.clone() },
            self,
            1,
        )
    }

    /// Each index counts for `stride` elements. A bad one is a fault, and stands for the first element along the axis.
    fn checked_indices<I: Integer, P: Integer>(
        &self,
        operation: IndexOperation,
        Indexing { axis, shape, firsts, indices }: Indexing<I>,
        source: &Self,
        stride: u64,
    ) -> Made<P> {
        let len = self.shape()[axis];
        if len == 0 && !shape.contains(&0) {
            return Err(format!("axis {axis} has no elements to index").into());
        }
        let lens = std::array::from_fn(|axis| {
            self.shape().get(axis).map_or(0, |&len| len.try_into().unwrap_or(u32::MAX))
        });
        let context = FaultContext { operation, axis: axis as u32, rank: self.rank() as u32, shape: lens };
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
        let firsts = Array::<P>::places(self.device(), source.shape()).view(&shape, &firsts);
        let op = NodeOp::Map(Erased::new(&function), Some(caller::line()));
        Ok(Array::lazy(self.device(), &shape, op, [firsts.node, indices.stretched(&shape)?.node]))
    }
}

/// How an array of indices along one axis addresses an array.
pub(super) struct Indexing<I> {
    axis: usize,
    /// That of the result.
    pub shape: Dims,
    /// For each position in that shape, the place that an index of zero would give.
    firsts: Strided,
    /// They broadcast to that shape.
    indices: Array<I>,
}
