//! Device memory that is kept for reuse. The queue is ordered, so a block can be handed out again
//! while work that used it is still in flight.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use rustc_hash::FxHashMap;

use crate::backend::{Allocation, Backend};
use crate::{ErrorKind, Result};

/// Idle memory may be this much more than twice the most that was ever in use.
const SLACK: usize = 32 << 20;
/// Idle blocks may be this many more than the most that were ever in use. wgpu looks at all of its buffers
/// whenever it frees one, so a program's many small arrays are better kept than freed.
const SPARE_BLOCKS: usize = 4096;

#[derive(Clone, Copy)]
pub struct Block {
    pub allocation: Allocation,
    pub bytes: usize,
}

/// A block with several holders, which goes back to the pool with the last of them.
pub struct SharedBlock {
    pub block: Block,
    /// Another library has seen it.
    pub exported: AtomicBool,
}

impl SharedBlock {
    pub fn new(block: Block) -> Arc<Self> {
        Arc::new(Self { block, exported: false.into() })
    }
}

struct IdleBlock {
    block: Block,
    /// When it fell idle, by the pool's clock.
    since: u64,
}

#[derive(Default)]
pub struct Pool {
    /// The blocks of each size, oldest first.
    idle: FxHashMap<usize, VecDeque<IdleBlock>>,
    idle_blocks: usize,
    blocks_in_use: usize,
    peak_blocks: usize,
    clock: u64,
    pub in_use: usize,
    pub pooled: usize,
    pub peak: usize,
    pub allocations: u64,
}

impl Pool {
    /// `bytes` is within `limit`.
    pub fn take(&mut self, backend: &mut dyn Backend, bytes: usize, limit: usize) -> Result<Block> {
        // Sixteen sizes to each doubling, so that at most a sixteenth is wasted.
        let step = (bytes.next_power_of_two() / 32).max(256);
        let bytes = bytes.max(1).next_multiple_of(step).min(limit.next_multiple_of(16));
        let block = match self.idle.get_mut(&bytes).and_then(VecDeque::pop_back) {
            Some(IdleBlock { block, .. }) => {
                self.end_idling(block);
                block
            }
            None => {
                let allocation = backend.allocate(bytes).or_else(|error| match error.kind() {
                    ErrorKind::OutOfMemory => {
                        self.release(backend);
                        backend.allocate(bytes)
                    }
                    _ => Err(error),
                })?;
                self.allocations += 1;
                Block { allocation, bytes }
            }
        };
        self.in_use += bytes;
        self.peak = self.peak.max(self.in_use);
        self.blocks_in_use += 1;
        self.peak_blocks = self.peak_blocks.max(self.blocks_in_use);
        Ok(block)
    }

    pub fn give_back(&mut self, backend: &mut dyn Backend, block: Block) {
        self.forget(block);
        self.pooled += block.bytes;
        self.clock += 1;
        self.idle.entry(block.bytes).or_default().push_back(IdleBlock { block, since: self.clock });
        self.idle_blocks += 1;
        while self.pooled > self.peak.saturating_mul(2).saturating_add(SLACK)
            || self.idle_blocks > self.peak_blocks + SPARE_BLOCKS
        {
            self.free_oldest(backend);
        }
    }

    /// For a block that must not be handed out again.
    pub fn forget(&mut self, block: Block) {
        self.in_use -= block.bytes;
        self.blocks_in_use -= 1;
    }

    pub fn release(&mut self, backend: &mut dyn Backend) {
        while self.idle_blocks > 0 {
            self.free_oldest(backend);
        }
        backend.trim();
    }

    fn free_oldest(&mut self, backend: &mut dyn Backend) {
        let oldest =
            self.idle.values_mut().min_by_key(|blocks| blocks.front().map_or(u64::MAX, |idle| idle.since));
        if let Some(IdleBlock { block, .. }) = oldest.and_then(VecDeque::pop_front) {
            self.end_idling(block);
            backend.free(block.allocation);
        }
    }

    fn end_idling(&mut self, block: Block) {
        self.pooled -= block.bytes;
        self.idle_blocks -= 1;
    }
}
