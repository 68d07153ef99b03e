//! Which block of tokens a workgroup takes.
//!
//! Under a causal mask, blocks differ in their work. If the heaviest start last, a few workgroups run on while the
//! rest of the GPU idles. So several heads start *together*, with all of their heaviest blocks first.

use super::Attention;
use super::validation::AttentionShape;
use crate::tile::Multiplicand;
use crate::{device, workgroup};

/// The keys and values of heads that start together take no more than this, so that they stay in L2.
const BYTES_TOGETHER: usize = 24 << 20;

/// A workgroup's work.
pub struct Block {
    /// The sequence of the batch, or one split of it.
    pub layer: usize,
    pub head: usize,
    /// It counts from the first block, and `from_last` from the last.
    pub from_first: usize,
    pub from_last: usize,
}

#[device]
impl Block {
    /// For a grid from [`Attention::block_counts`], with so many `heads`.
    pub fn own(heads: usize) -> Self {
        let [together, blocks, _] = workgroup::count();
        let [member, from_first, wave] = workgroup::position();
        let matrix = wave * together + member;
        let heads = heads.max(1);
        Self { layer: matrix / heads, head: matrix % heads, from_first, from_last: blocks - 1 - from_first }
    }
}

impl<T: Multiplicand<Accumulator = f32>> Attention<'_, T> {
    /// The workgroups along each axis, for so many `blocks` in each of so many `matrices`, which are the heads of all
    /// layers.
    pub(super) fn block_counts(&self, shape: AttentionShape, blocks: usize, matrices: usize) -> [usize; 3] {
        let is_uneven = self.after < shape.keys && self.device().info().target.traits().is_gpu;
        let bytes_in_head = 2 * size_of::<T>() * shape.size() * shape.keys;
        let most = if is_uneven { (BYTES_TOGETHER / bytes_in_head.max(1)).min(matrices) } else { 1 };
        let together = (1..=most).rfind(|&count| matrices.is_multiple_of(count)).unwrap_or(1);
        [together, blocks, matrices / together]
    }
}
