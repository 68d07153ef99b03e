//! The ring of stages in shared memory, through which the producer feeds the consumers.
//!
//! For each piece, a stage holds a block of A for each warpgroup and then the blocks of B. After the last
//! stage come two `mbarrier`s for each. A stage's *full* barrier completes when TMA's bytes have landed, and
//! its *empty* barrier when every consumer warp in the cluster has released it.

use super::instructions::{self, BLOCK_BYTES};
use super::tiling::Tiling;
use crate::{device, ptx, workgroup};

/// The ring holds this many blocks, which leaves room for the epilogue's staging rows.
const RING_BLOCKS: usize = 24;
const MOST_STAGES: usize = 8;

#[derive(Clone, Copy)]
pub struct StageRing {
    address: u32,
    stages: usize,
    pub stage_bytes: u32,
    piece_bytes: u32,
}

/// A stage, and the parity of the lap that a thread is on, which is the phase that it waits for.
#[derive(Clone, Copy)]
pub struct RingCursor {
    pub stage: u32,
    pub parity: u32,
}

#[device]
impl StageRing {
    pub fn new(tiling: Tiling) -> Self {
        let blocks_in_piece = tiling.warpgroups + tiling.column_blocks;
        let piece_bytes = blocks_in_piece as u32 * BLOCK_BYTES;
        let stages = (RING_BLOCKS / (tiling.pieces * blocks_in_piece)).min(MOST_STAGES);
        let stage_bytes = tiling.pieces as u32 * piece_bytes;
        let address = ptx::shared(stages * stage_bytes as usize + 16 * stages);
        Self { address, stages, stage_bytes, piece_bytes }
    }

    /// Sets up the barriers, and waits until the whole cluster can see them.
    ///
    /// # Safety
    /// Every thread of the cluster calls it, once, before any other use of the ring.
    pub unsafe fn initialise(self, tiling: Tiling) {
        // SAFETY: the barriers are within the ring's memory, and no thread uses them before the
        // synchronisation.
        unsafe {
            if workgroup::thread_index() == 0 {
                for stage in 0..self.stages as u32 {
                    instructions::mbarrier_init(self.full_barrier(stage), 1);
                    instructions::mbarrier_init(
                        self.empty_barrier(stage),
                        4 * tiling.warpgroups * tiling.cluster,
                    );
                }
                instructions::fence_mbarrier_init();
            }
            if tiling.cluster > 1 {
                ptx::directive(".explicitcluster .reqnctapercluster $0", (tiling.cluster,));
                instructions::sync_cluster();
            } else {
                workgroup::barrier();
            }
        }
    }

    pub fn full_barrier(self, stage: u32) -> u32 {
        self.address + self.stages as u32 * self.stage_bytes + 16 * stage
    }

    pub fn empty_barrier(self, stage: u32) -> u32 {
        self.full_barrier(stage) + 8
    }

    /// The address of a piece's first block.
    pub fn piece_address(self, stage: u32, piece: usize) -> u32 {
        self.address + stage * self.stage_bytes + piece as u32 * self.piece_bytes
    }

    pub fn after(self, cursor: RingCursor) -> RingCursor {
        let wraps = cursor.stage + 1 == self.stages as u32;
        RingCursor { stage: if wraps { 0 } else { cursor.stage + 1 }, parity: cursor.parity ^ wraps as u32 }
    }
}
