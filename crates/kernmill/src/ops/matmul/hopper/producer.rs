//! The producer: one thread that waits for each stage to be empty, and has TMA fill it.

use super::instructions::{self, BLOCK_BYTES, TF32};
use super::ring::{RingCursor, StageRing};
use super::tiling::{TileScheduler, Tiling};
use crate::device;
use crate::ptx::TensorMap;

const A: usize = 0;
const B: usize = 1;

/// `matrices` is how many each operand has in one piece: the batch, or 1 if it is broadcast.
///
/// # Safety
/// The ring is initialised, one thread of each workgroup calls this, and the maps' buffers are the kernel's
/// arguments.
#[device]
pub unsafe fn produce(
    tiling: Tiling,
    scheduler: TileScheduler,
    ring: StageRing,
    cursor: &mut RingCursor,
    maps: &[TensorMap; 2],
    matrices: &[usize; 2],
    batches: usize,
) {
    let Tiling { warpgroups, column_blocks, cluster, pieces, operand_type, iterations, .. } = tiling;
    let k_major = [tiling.a_k_major, tiling.b_k_major];
    let tile_k = if operand_type == TF32 { 32 } else { 64 };
    for round in 0..scheduler.rounds() {
        let tile = scheduler.tile(tiling, round);
        if !tile.exists {
            break;
        }
        let batch = tile.layer % batches.max(1);
        let first_iteration = tile.layer / batches.max(1) * iterations;
        for iteration in 0..iterations {
            let stage = cursor.stage;
            // SAFETY: these are the ring's barriers. The opposite parity lets the first lap through at once.
            unsafe {
                instructions::mbarrier_wait(ring.empty_barrier(stage), cursor.parity ^ 1);
                instructions::mbarrier_expect_bytes(ring.full_barrier(stage), ring.stage_bytes);
            }
            let load = |operand: usize, piece: usize, block: usize, outer: usize, receivers: usize| {
                let k = (first_iteration + iteration) * tile_k;
                let matrix = piece * matrices[operand] + batch.min(matrices[operand] - 1);
                let to = ring.piece_address(stage, piece) + block as u32 * BLOCK_BYTES;
                let coordinates = if k_major[operand] { [k, outer, matrix] } else { [outer, k, matrix] };
                // SAFETY: the block is in a stage that every consumer of the cluster has released.
                unsafe {
                    instructions::tma_load(
                        to,
                        maps[operand],
                        coordinates,
                        ring.full_barrier(stage),
                        receivers,
                    )
                };
            };
            #[unroll]
            for piece in 0..pieces {
                for block in 0..warpgroups {
                    load(A, piece, block, tile.row + 64 * block, 1);
                }
                for own_block in 0..column_blocks / cluster {
                    let block = scheduler.rank * (column_blocks / cluster) + own_block;
                    load(B, piece, warpgroups + block, tile.column + 64 * block, cluster);
                }
            }
            *cursor = ring.after(*cursor);
        }
    }
}
