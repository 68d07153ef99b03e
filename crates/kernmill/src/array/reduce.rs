//! Reductions by an operator, and choosing their axes.

use std::ops::RangeFull;
use std::sync::Arc;

use kernmill_compiler::lang::device_fn::Erased;
use kernmill_compiler::sorting::sort_by_key;

use super::grad::rule::Rule;
use super::make::giving;
use super::map::stretch;
use super::node::{Node, Op, Operator, Reduce};
use super::strided::{Dims, Strided, Strides, View};
use super::{Array, Step, axis_among};
use crate::{DeviceFn, Element};

/// One axis as an `isize`, several in an array, a slice or a `Vec`, or `..` for all. A negative one counts
/// from the end.
pub trait Axes: sealed::Axes {}

/// Has a reduction keep these axes, with length 1, so that its result broadcasts against its input.
///
/// ```
/// # use kernmill::prelude::*;
/// let x = Array::<f32>::ones(&Device::best()?, [2, 3]);
/// assert_eq!(x.sum_axis(-1).shape(), [2]);
/// assert_eq!(x.sum_axis(Keep(-1)).shape(), [2, 1]);
/// # Ok::<(), kernmill::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Keep<A>(pub A);

#[derive(Clone, Copy)]
pub struct Chosen {
    /// One bit for each axis.
    mask: u32,
    pub(super) keep: bool,
}

pub(super) mod sealed {
    pub trait Axes {
        fn among(&self, rank: usize) -> Result<super::Chosen, String>;

        /// For what is not a reduction.
        fn unkept_among(&self, rank: usize) -> Result<super::Chosen, String> {
            let chosen = self.among(rank)?;
            if chosen.keep { Err("only a reduction takes `Keep`".into()) } else { Ok(chosen) }
        }
    }
}

macro_rules! axes {
    ($([$($generics:tt)*] $ty:ty: |$own:ident, $rank:ident| $chosen:expr;)*) => {$(
        impl<$($generics)*> Axes for $ty {}

        impl<$($generics)*> sealed::Axes for $ty {
            fn among(&self, $rank: usize) -> Result<Chosen, String> {
                let $own = self;
                $chosen
            }
        }
    )*};
}

axes! {
    [] isize: |axis, rank| Chosen::of(&[*axis], rank);
    [const N: usize] [isize; N]: |axes, rank| Chosen::of(axes, rank);
    [] &[isize]: |axes, rank| Chosen::of(axes, rank);
    [] Vec<isize>: |axes, rank| Chosen::of(axes, rank);
    [] RangeFull: |_all, rank| Ok(Chosen { mask: (1 << rank) - 1, keep: false });
    [A: Axes] Keep<A>: |keep, rank| keep.0.among(rank).map(Chosen::kept);
}

impl Chosen {
    fn of(axes: &[isize], rank: usize) -> Result<Self, String> {
        let mask =
            axes.iter().try_fold(0u32, |mask, &axis| axis_among(axis, rank).map(|axis| mask | 1 << axis))?;
        if mask.count_ones() as usize == axes.len() {
            Ok(Self { mask, keep: false })
        } else {
            Err(format!("the axes {axes:?} name one twice"))
        }
    }

    pub(super) fn those(rank: usize, test: impl Fn(usize) -> bool) -> Self {
        Self { mask: (0..rank).map(|axis| u32::from(test(axis)) << axis).sum(), keep: false }
    }

    pub(super) fn kept(self) -> Self {
        Self { keep: true, ..self }
    }

    pub(super) fn has(self, axis: usize) -> bool {
        self.mask & 1 << axis != 0
    }

    /// `shape`, less these axes.
    pub(super) fn without(self, shape: &[usize]) -> Dims {
        (0..shape.len()).filter(|&axis| !self.has(axis)).map(|axis| shape[axis]).collect()
    }

    /// The shape of a reduction of `shape`.
    pub(super) fn result(self, shape: &[usize]) -> Dims {
        if self.keep {
            (0..shape.len()).map(|axis| if self.has(axis) { 1 } else { shape[axis] }).collect()
        } else {
            self.without(shape)
        }
    }

    /// How many elements of `shape` go into each result.
    pub(super) fn count(self, shape: &[usize]) -> usize {
        (0..shape.len()).filter(|&axis| self.has(axis)).map(|axis| shape[axis]).product()
    }
}

/// How many elements of a row go into each partial result. A row of no more than two such is not split.
///
/// Splitting gives a few long rows enough workgroups to fill a GPU, and bounds how many terms any one thread
/// adds in a chain, which keeps a long sum accurate. It depends on the shape alone, so a sum is repeatable.
fn part_len(total: usize, side_by_side: usize, ordered: bool) -> usize {
    const WORKGROUPS: usize = 4096;
    let per_workgroup = (total / WORKGROUPS).next_power_of_two().clamp(1 << 15, 1 << 18);
    if ordered { 256 } else { per_workgroup / side_by_side.next_power_of_two().min(128) }
}

impl<T: Element> Array<T> {
    /// Combines all of its elements with an associative `operator`, which need not commute. `identity` must
    /// change nothing, and is the result if there are none.
    pub fn reduce(&self, identity: T, operator: DeviceFn<fn(T, T) -> T>) -> Self {
        self.reduce_axis(.., identity, operator)
    }

    /// As [`reduce`](Self::reduce), along these axes, in row-major order.
    #[track_caller]
    pub fn reduce_axis(&self, axes: impl Axes, identity: T, operator: DeviceFn<fn(T, T) -> T>) -> Self {
        self.then("reduce", || {
            Ok(self.combined(axes.among(self.rank())?, identity, &operator, Operator::Associative))
        })
    }

    pub(super) fn combined(
        &self,
        axes: Chosen,
        identity: T,
        operator: &DeviceFn<fn(T, T) -> T>,
        kind: Operator,
    ) -> Self {
        if self.node.is_tracked() && kind != Operator::Add && !self.is_empty() {
            return self.by_pairs(axes, operator);
        }
        self.then("reduce", || {
            Ok(Self::of(self.node.combined(axes, &giving(identity), &Erased::new(operator), kind)))
        })
    }

    /// The same reduction out of elementwise steps, which have gradients whatever the operator is.
    fn by_pairs(&self, axes: Chosen, operator: &DeviceFn<fn(T, T) -> T>) -> Self {
        let (mut order, count) = (Dims::from_iter(0..self.rank()), axes.count(self.shape()));
        sort_by_key(&mut order, |&axis| !axes.has(axis));
        let mut rows = Self::of(self.node.permuted(&order).reshaped(&[count, self.len() / count]));
        while let &[len @ (2..), _] = rows.shape() {
            let pairs = rows.slice(Step(..len - 1, 2)).zip(
                "reduce",
                rows.slice(Step(1.., 2)),
                operator.clone(),
                false,
            );
            rows = if len % 2 == 0 {
                pairs
            } else {
                Self::concatenate(self.device(), [pairs, rows.slice(len - 1..)], 0)
            };
        }
        rows.reshape(axes.result(self.shape()))
    }
}

impl Node {
    /// The sums of its floats, in their own types.
    pub fn summed(self: &Arc<Self>, axes: Chosen) -> Arc<Self> {
        self.combined(axes, &Erased::zero(*self.ty), &Erased::sum(), Operator::Add)
    }

    /// Only a sum has a gradient.
    pub fn combined(
        self: &Arc<Self>,
        axes: Chosen,
        identity: &Erased,
        combine: &Erased,
        kind: Operator,
    ) -> Arc<Self> {
        let (shape, count, dense) =
            (axes.result(&self.shape), axes.count(&self.shape), Strided::dense(&self.shape));
        if self.len == 0 {
            return self.like(&shape, Op::Map(identity.clone(), None), []);
        }
        if count == 1 {
            return self.reshaped(&shape);
        }
        let part = |reduced: bool| -> (Dims, Strides) {
            let own = (0..self.shape.len()).filter(|&axis| axes.has(axis) == reduced && self.shape[axis] > 1);
            own.map(|axis| (self.shape[axis], dense.strides[axis])).unzip()
        };
        let ((mut kept, mut strides), reduced) = (part(false), part(true));
        let side_by_side = *reduced.1.last().unwrap_or(&1) as usize;
        let len = part_len(self.len, side_by_side, kind == Operator::Associative);
        // The parts stand where the last reduced axis did, so that the second step reads as the first does.
        let parts = (count > 2 * len)
            .then(|| (strides.iter().filter(|&&stride| stride as usize > side_by_side).count(), len));
        if let Some((axis, len)) = parts {
            kept.insert(axis, count.div_ceil(len));
            strides.insert(axis, 0);
        }
        let reduce = Reduce {
            combine: combine.clone(),
            identity: identity.clone(),
            operator: kind,
            reduced: (reduced.0, Strided { offset: 0, strides: reduced.1 }),
            kept: View::new(&kept, &Strided { offset: 0, strides }),
            parts,
            order: Default::default(),
        };
        let mut result = self.like(
            if parts.is_some() { &kept } else { &shape },
            Op::Reduce(Box::new(reduce)),
            [self.clone()],
        );
        if let Some((axis, _)) = parts {
            result = result
                .combined(Chosen { mask: 1 << axis, keep: false }, identity, combine, kind)
                .reshaped(&shape);
        }
        let whole = self.shape.clone();
        result.with_rule(&[self], || {
            Rule::Direct(Arc::new(move |_, seed, _| Ok(Some(seed.moved(|node| node.spread(axes, &whole))))))
        })
    }

    /// A reduction along `axes`, repeated along them to the shape of its input.
    pub fn spread(self: &Arc<Self>, axes: Chosen, whole: &[usize]) -> Arc<Self> {
        stretch(&self.reshaped(&axes.kept().result(whole)), whole)
    }
}
