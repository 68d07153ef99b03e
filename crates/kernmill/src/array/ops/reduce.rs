//! Reductions by an operator, and choosing their axes.

use std::ops::RangeFull;

use kernmill_compiler::sorting::sort_by_key;
use kernmill_lang::device_fn::Erased;

use super::selection::Step;
use crate::array::build::handle::giving;
use crate::array::build::reduce::AxisSet;
use crate::array::graph::reduce::Algebra;
use crate::array::graph::strided::Dims;
use crate::{Array, DeviceFn, Element};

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

pub(super) mod sealed {
    pub trait Axes {
        fn among(&self, rank: usize) -> Result<super::AxisSet, String>;

        /// For what is not a reduction.
        fn unkept_among(&self, rank: usize) -> Result<super::AxisSet, String> {
            let chosen = self.among(rank)?;
            if chosen.keep { Err("only a reduction takes `Keep`".into()) } else { Ok(chosen) }
        }
    }
}

macro_rules! axes {
    ($([$($generics:tt)*] $ty:ty: |$own:ident, $rank:ident| $chosen:expr;)*) => {$(
        impl<$($generics)*> Axes for $ty {}

        impl<$($generics)*> sealed::Axes for $ty {
            fn among(&self, $rank: usize) -> Result<AxisSet, String> {
                let $own = self;
                $chosen
            }
        }
    )*};
}

axes! {
    [] isize: |axis, rank| AxisSet::of(&[*axis], rank);
    [const N: usize] [isize; N]: |axes, rank| AxisSet::of(axes, rank);
    [] &[isize]: |axes, rank| AxisSet::of(axes, rank);
    [] Vec<isize>: |axes, rank| AxisSet::of(axes, rank);
    [] RangeFull: |_all, rank| Ok(AxisSet::all(rank));
    [A: Axes] Keep<A>: |keep, rank| keep.0.among(rank).map(AxisSet::kept);
}

#[doc(hidden)]
impl Axes for AxisSet {}

impl sealed::Axes for AxisSet {
    fn among(&self, _: usize) -> Result<AxisSet, String> {
        Ok(*self)
    }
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
            Ok(self.combined(axes.among(self.rank())?, identity, &operator, Algebra::Associative))
        })
    }

    pub(crate) fn combined(
        &self,
        axes: AxisSet,
        identity: T,
        operator: &DeviceFn<fn(T, T) -> T>,
        algebra: Algebra,
    ) -> Self {
        if self.node.is_tracked() && algebra != Algebra::Add && !self.is_empty() {
            return self.by_pairs(axes, operator);
        }
        self.then("reduce", || {
            Ok(Self::of(self.node.combined(axes, &giving(identity), &Erased::new(operator), algebra)))
        })
    }

    /// The same reduction as a tree of elementwise steps, which have gradients whatever the operator is.
    fn by_pairs(&self, axes: AxisSet, operator: &DeviceFn<fn(T, T) -> T>) -> Self {
        let count = axes.count(self.shape());
        let mut order = Dims::from_iter(0..self.rank());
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
