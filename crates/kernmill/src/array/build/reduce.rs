//! Making reduction nodes, and the sets of axes that they reduce.

use std::sync::{Arc, OnceLock};

use kernmill_lang::device_fn::Erased;

use super::handle::axis_among;
use super::view::stretch;
use crate::array::graph::node::{Node, NodeOp};
use crate::array::graph::reduce::{Algebra, Reduce, SplitReduction};
use crate::array::graph::rule::Rule;
use crate::array::graph::strided::{Dims, Strided, StridedView, Strides};

#[derive(Clone, Copy)]
pub struct AxisSet {
    /// One bit for each axis.
    mask: u32,
    /// A reduction keeps them, with length 1.
    pub keep: bool,
}

impl AxisSet {
    pub fn of(axes: &[isize], rank: usize) -> Result<Self, String> {
        let mask =
            axes.iter().try_fold(0u32, |mask, &axis| axis_among(axis, rank).map(|axis| mask | 1 << axis))?;
        if mask.count_ones() as usize == axes.len() {
            Ok(Self { mask, keep: false })
        } else {
            Err(format!("the axes {axes:?} name one twice"))
        }
    }

    pub fn those(rank: usize, test: impl Fn(usize) -> bool) -> Self {
        Self { mask: (0..rank).map(|axis| u32::from(test(axis)) << axis).sum(), keep: false }
    }

    pub fn all(rank: usize) -> Self {
        Self { mask: (1 << rank) - 1, keep: false }
    }

    pub fn kept(self) -> Self {
        Self { keep: true, ..self }
    }

    pub fn has(self, axis: usize) -> bool {
        self.mask & 1 << axis != 0
    }

    /// `shape`, less these axes.
    pub fn without(self, shape: &[usize]) -> Dims {
        (0..shape.len()).filter(|&axis| !self.has(axis)).map(|axis| shape[axis]).collect()
    }

    /// The shape of a reduction of `shape`.
    pub fn result(self, shape: &[usize]) -> Dims {
        if self.keep {
            (0..shape.len()).map(|axis| if self.has(axis) { 1 } else { shape[axis] }).collect()
        } else {
            self.without(shape)
        }
    }

    /// How many elements of `shape` go into each result.
    pub fn count(self, shape: &[usize]) -> usize {
        (0..shape.len()).filter(|&axis| self.has(axis)).map(|axis| shape[axis]).product()
    }
}

/// How many elements of a row go into each partial result. A row of no more than two such is not split.
///
/// Splitting gives a few long rows enough workgroups to fill a GPU, and bounds how many terms any one thread
/// adds in a chain, which keeps a long sum accurate. It depends on the shape alone, so a sum is repeatable.
fn part_len(total: usize, side_by_side: usize, keeps_order: bool) -> usize {
    const WORKGROUPS: usize = 4096;
    let per_workgroup = (total / WORKGROUPS).next_power_of_two().clamp(1 << 15, 1 << 18);
    if keeps_order { 256 } else { per_workgroup / side_by_side.next_power_of_two().min(128) }
}

impl Node {
    /// The sums of its floats, in their own types.
    pub fn summed(self: &Arc<Self>, axes: AxisSet) -> Arc<Self> {
        self.combined(axes, &Erased::zero(*self.ty), &Erased::sum(), Algebra::Add)
    }

    /// The reduction along `axes`. Its gradient is that of a sum, so any other must not be made on a tape.
    pub fn combined(
        self: &Arc<Self>,
        axes: AxisSet,
        identity: &Erased,
        combine: &Erased,
        algebra: Algebra,
    ) -> Arc<Self> {
        let shape = axes.result(&self.shape);
        let count = axes.count(&self.shape);
        if self.len == 0 {
            return self.like(&shape, NodeOp::Map(identity.clone(), None), []);
        }
        if count == 1 {
            return self.reshaped(&shape);
        }
        let dense = Strided::dense(&self.shape);
        let lens_and_strides = |reduced: bool| -> (Dims, Strides) {
            let own = (0..self.shape.len()).filter(|&axis| axes.has(axis) == reduced && self.shape[axis] > 1);
            own.map(|axis| (self.shape[axis], dense.strides[axis])).unzip()
        };
        let (mut kept_lens, mut kept_strides) = lens_and_strides(false);
        let (reduced_lens, reduced_strides) = lens_and_strides(true);

        // So many rows are interleaved in memory.
        let side_by_side = *reduced_strides.last().unwrap_or(&1) as usize;
        let part_len = part_len(self.len, side_by_side, algebra == Algebra::Associative);
        let split = (count > 2 * part_len).then(|| {
            // The parts stand where the last reduced axis did, so that the second step reads as the first
            // does.
            let axis = kept_strides.iter().filter(|&&stride| stride as usize > side_by_side).count();
            SplitReduction { axis, part_len }
        });
        if let Some(SplitReduction { axis, .. }) = split {
            kept_lens.insert(axis, count.div_ceil(part_len));
            kept_strides.insert(axis, 0);
        }
        let op = NodeOp::Reduce(Box::new(Reduce {
            combine: combine.clone(),
            identity: identity.clone(),
            algebra,
            reduced_lens,
            reduced_map: Strided { offset: 0, strides: reduced_strides },
            kept: StridedView::new(&kept_lens, &Strided { offset: 0, strides: kept_strides }),
            split,
            order: OnceLock::new(),
        }));
        let result = match split {
            None => self.like(&shape, op, [self.clone()]),
            Some(SplitReduction { axis, .. }) => {
                let partials = self.like(&kept_lens, op, [self.clone()]);
                partials
                    .combined(AxisSet { mask: 1 << axis, keep: false }, identity, combine, algebra)
                    .reshaped(&shape)
            }
        };
        let is_second_step = matches!(&self.op, NodeOp::Reduce(first) if first.split.is_some());
        if result.len == 1 && !is_second_step && self.is_worth_storing() {
            super::unread::follow(&result);
        }
        let whole = self.shape.clone();
        result.with_rule(&[self], || {
            Rule::Direct(Arc::new(move |_, seed, _| Ok(Some(seed.moved(|node| node.spread(axes, &whole))))))
        })
    }

    /// A reduction along `axes`, repeated along them to the shape of its input.
    pub fn spread(self: &Arc<Self>, axes: AxisSet, whole: &[usize]) -> Arc<Self> {
        stretch(&self.reshaped(&axes.kept().result(whole)), whole)
    }
}
