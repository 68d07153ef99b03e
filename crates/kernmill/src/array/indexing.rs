//! Reading and adding at the places that another array names.

use std::fmt;
use std::sync::Arc;

use kernmill_compiler::lang::device_fn::{Erased, Pull};
use kernmill_compiler::lang::types::Scalar;

use super::grad::cotangent::{Cotangent, Marks, floats};
use super::grad::rule::Wanted;
use super::map::broadcast;
use super::node::{Node, Op};
use super::strided::{Dims, Strided};
use super::{Array, Integer, Made, Operand, admit};
use crate::runtime::caller;
use crate::{Element, Number, device_fn};

/// What a fault says of the operation and the array.
#[derive(Clone, Copy, Element)]
#[repr(C)]
struct Subject {
    operation: u32,
    axis: u32,
    rank: u32,
    shape: [u32; super::MOST_AXES],
}

const OPERATIONS: [&str; 3] = ["take", "gather", "scatter_add"];

impl fmt::Display for Subject {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (operation, shape) = (
            OPERATIONS.get(self.operation as usize).unwrap_or(&""),
            self.shape.get(..self.rank as usize).unwrap_or_default(),
        );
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
        self.fetch(0, indices, |rank| {
            let axis = self.axis(axis)?;
            let (before, after, dense) =
                (&self.shape()[..axis], &self.shape()[axis + 1..], Strided::dense(self.shape()).strides);
            let shape = [before, indices.shape(), after].concat();
            admit(&shape)?;
            let strides = [&dense[..axis], &vec![0; rank], &dense[axis + 1..]].concat();
            Ok((
                axis,
                shape.into(),
                strides.into(),
                indices.reshaped(&[indices.shape(), &vec![1; after.len()]].concat()),
            ))
        })
    }

    /// For each index, the element at that place along `axis` and at the index's own place along the others,
    /// as NumPy's `take_along_axis`. An index out of range is a fault, as for [`take`](Self::take).
    #[track_caller]
    pub fn gather<I: Integer>(&self, indices: &Array<I>, axis: isize) -> Self {
        self.fetch(1, indices, |_| self.alongside(indices, axis))
    }

    fn alongside<I: Integer>(&self, indices: &Array<I>, axis: isize) -> Result<Layout<I>, String> {
        let (axis, mut shape, mut strides) =
            (self.axis(axis)?, self.node.shape.clone(), Strided::dense(self.shape()).strides);
        if indices.rank() != self.rank() {
            return Err("the indices must have as many axes as the array".into());
        }
        (shape[axis], strides[axis]) = (1, 0);
        Ok((axis, broadcast(shape, indices.shape())?, strides, indices.clone()))
    }

    #[track_caller]
    fn fetch<I: Integer>(
        &self,
        operation: usize,
        indices: &Array<I>,
        layout: impl FnOnce(usize) -> Result<Layout<I>, String>,
    ) -> Self {
        let line = caller::line();
        Self::attempt(OPERATIONS[operation], self.device(), &[&self.node, &indices.node], || {
            let layout = layout(indices.rank())?;
            let places = match self.len() <= u32::MAX as usize {
                true => self.flat_indices::<I, u32>(operation, layout, line)?.node,
                false => self.flat_indices::<I, u64>(operation, layout, line)?.node,
            };
            Ok(Self::lazy(self.device(), &places.shape.clone(), Op::Fetch, [self.node.clone(), places]))
        })
    }

    /// A bad index is a fault, and stands for the first element along the axis.
    fn flat_indices<I: Integer, P: Integer>(
        &self,
        operation: usize,
        (axis, shape, strides, indices): Layout<I>,
        line: super::node::Line,
    ) -> Made<P> {
        let (len, stride) = (self.shape()[axis], Strided::dense(self.shape()).strides[axis] as u64);
        if len == 0 && !shape.contains(&0) {
            return Err(format!("axis {axis} has no elements to index").into());
        }
        let lens = std::array::from_fn(|axis| {
            self.shape().get(axis).map_or(0, |&len| len.try_into().unwrap_or(u32::MAX))
        });
        let subject =
            Subject { operation: operation as u32, axis: axis as u32, rank: self.rank() as u32, shape: lens };
        // An index is compared in its own type, which may be too narrow for the length.
        let (most, least) = ((len as f64 - 1.0).cast::<I>(), (-(len as f64)).cast::<I>());
        let (len, stride) = ((len as u64).cast::<P>(), stride.cast::<P>());
        let function = device_fn!(|first: P, index: I| {
            let inside = least <= index && index <= most;
            assert!(inside, "{subject} has no index {index}");
            let along = if index < I::ZERO { len - P::ONE - (!index).cast::<P>() } else { index.cast::<P>() };
            first + stride * if inside { along } else { P::ZERO }
        });
        let firsts =
            Array::<P>::places(self.device(), self.shape()).view(&shape, &Strided { offset: 0, strides });
        let op = Op::Map(Erased::new(&function), Some(line));
        Ok(Array::lazy(self.device(), &shape, op, [firsts.node, indices.stretched(&shape)?.node]))
    }
}

/// The axis, the shape of the result, the array's strides over that shape, and the indices to broadcast to it.
type Layout<I> = (usize, Dims, super::strided::Strides, Array<I>);

impl<T: Number> Array<T> {
    /// A copy with each of `values` added at the place that [`gather`](Self::gather) would read for its index.
    /// The values are broadcast to the shape of that.
    ///
    /// Repeated places add up, in no fixed order, so a float's last bits may differ between runs. The 64-bit
    /// types need [`Feature::Atomic64`](crate::Feature).
    #[track_caller]
    pub fn scatter_add<I: Integer>(&self, indices: &Array<I>, values: impl Operand<T>, axis: isize) -> Self {
        let (values, line) = (values.into_array(self.device(), &[]), caller::line());
        Self::attempt("scatter_add", self.device(), &[&self.node, &indices.node, &values.node], || {
            let layout = self.alongside(indices, axis)?;
            let values = values.stretched(&layout.1)?;
            Ok(match self.len() <= u32::MAX as usize {
                true => self.add_at(&self.flat_indices::<I, u32>(2, layout, line)?, &values),
                false => self.add_at(&self.flat_indices::<I, u64>(2, layout, line)?, &values),
            })
        })
    }

    fn add_at<P: Integer>(&self, places: &Array<P>, values: &Self) -> Self {
        let places_node = places.node.clone();
        let sums = super::scatter::added(self, places, values);
        sums.with_cotangents(&[&self.node, &values.node], move |_, seed, wanted| {
            let fetched = |node: &Arc<Node>| {
                node.like(&places_node.shape, Op::Fetch, [node.clone(), places_node.clone()])
            };
            Ok(Some(if wanted.number == 0 { seed.clone() } else { seed.moved(fetched) }))
        })
    }
}

/// The cotangent of the `source` of a fetch.
pub(super) fn of_fetched(source: &Node, places: &Arc<Node>, seed: &Cotangent, wanted: Wanted) -> Cotangent {
    let seed = seed.widened().with_marks(wanted.marks);
    let has_doubles = floats(seed.node.ty).any(|scalar| scalar == Scalar::F64);
    let scattered = if has_doubles { scattered::<f64> } else { scattered::<f32> };
    let parts =
        (0..floats(seed.node.ty).count()).map(|which| scattered(&source.shape, places, &seed, which as u32));
    parts.reduce(|sum, part| sum.plus(&part)).unwrap_or_else(|| seed.moved(|_| seed.gaps(&source.shape)))
}

/// One float of each element of `seed`, added in `W` at its place in an array of this `shape`. All else is left out.
fn scattered<W: Number>(shape: &[usize], places: &Arc<Node>, seed: &Cotangent, which: u32) -> Cotangent {
    let device = &places.device;
    let is_marked = seed.marks != Marks::None;
    let float = Erased::float(if size_of::<W>() == 8 { Scalar::F64 } else { Scalar::F32 });
    let number = |shape| Array::constant(device, shape, which).node;
    let operands = [seed.node.clone(), number(&places.shape)];
    let values = Array::lazy(device, &places.shape, Op::Map(float.clone(), None), operands);
    let gaps = Array::<W>::constant(device, shape, if is_marked { -0.0f32 } else { 0.0 }.cast());
    let sums = match places.ty.size() {
        4 => gaps.add_at::<u32>(&Array::of(places.clone()), &values),
        _ => gaps.add_at::<u64>(&Array::of(places.clone()), &values),
    };
    // Pulling the float's choice back gives an element with that float alone.
    let placing = float.pulled_back(Pull { argument: 0, is_marked }).expect("it is of the first order");
    seed.moved(|node| node.like(shape, Op::Map(placing, None), [node.zeros(shape), number(shape), sums.node]))
}
