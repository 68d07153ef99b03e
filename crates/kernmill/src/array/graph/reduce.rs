//! What a reduction node holds.

use std::sync::OnceLock;

use kernmill_lang::device_fn::Erased;

use super::strided::{Dims, Strided, StridedView};

/// What is known of a reduction's operator. Each implies those before it.
#[derive(Clone, Copy, PartialEq)]
pub enum Algebra {
    Associative,
    Commutative,
    Add,
}

pub struct Reduce {
    pub combine: Erased,
    pub identity: Erased,
    pub algebra: Algebra,
    /// The lengths of the input's axes that are reduced.
    pub reduced_lens: Dims,
    /// Their strides in the input.
    pub reduced_map: Strided,
    /// From the node's flat index to that of the first element that it takes.
    pub kept: StridedView,
    pub split: Option<SplitReduction>,
    /// Set by the first kernel that computes it: to `None` if that also stores it, so that nothing computes
    /// it again.
    pub order: OnceLock<Option<ReductionOrder>>,
}

/// The first step of a long reduction, whose node has an extra axis of partial results. A second node reduces
/// those.
#[derive(Clone, Copy)]
pub struct SplitReduction {
    pub axis: usize,
    /// How many elements go into each partial result.
    pub part_len: usize,
}

impl SplitReduction {
    /// Takes a position in the node to the number of its part.
    pub fn part_number(self) -> Strided {
        Strided { offset: 0, strides: (0..=self.axis).map(|axis| i64::from(axis == self.axis)).collect() }
    }
}

/// The order in which a kernel combines a row's elements. Two kernels on one device that agree on it give the
/// same bits.
#[derive(Clone)]
pub struct ReductionOrder {
    /// The reduced axes from the slowest to the fastest, each by its number among them.
    pub axes: Dims,
    /// How many neighbours a thread takes at once.
    pub run: usize,
    /// How many threads share a row.
    pub threads: usize,
    /// How many runs a thread combines as a tree before it adds them to its accumulator.
    pub unrolled: usize,
    /// That one tree covers the thread's whole share.
    pub resident: bool,
}
