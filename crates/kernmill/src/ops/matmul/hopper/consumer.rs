//! The consumers: warpgroups that multiply each full stage by `wgmma`, and store each tile through the
//! epilogue.

use super::instructions::{self, BLOCK_BYTES};
use super::ring::{RingCursor, StageRing};
use super::tiling::{TileScheduler, Tiling};
use crate::ops::matmul::epilogue::Epilogue;
use crate::ops::matmul::pack::{piece_pair, piece_pairs};
use crate::{Number, device, workgroup};

/// A staging row has 64 floats, and this padding keeps a warp's lanes in different banks.
pub const STAGING_ROW_STRIDE: usize = 72;

/// A lane's share of its warp's 16 rows, for up to 256 columns. Each `[f32; 4]` is for eight columns: two
/// neighbours in the row `lane / 4`, and then the same two eight rows further down.
type Accumulators = [[f32; 4]; 32];

/// # Safety
/// The ring is initialised, and all threads of the workgroup's first `tiling.warpgroups` warpgroups call
/// this. `staging` has eight rows for each of their warps.
#[device]
pub unsafe fn consume<U: Number, F: Fn(U, U) -> U>(
    tiling: Tiling,
    scheduler: TileScheduler,
    ring: StageRing,
    cursor: &mut RingCursor,
    warp: usize,
    staging: &mut [f32],
    epilogue: &mut Epilogue<'_, f32, U, F>,
) {
    let Tiling { column_blocks, cluster, pieces, iterations, .. } = tiling;
    let mut accumulators: Accumulators = [[0.0; 4]; 32];
    // Tensor cores truncate as they add, so a split product moves its accumulators here after each stage.
    let mut totals: Accumulators = [[0.0; 4]; 32];
    for round in 0..scheduler.rounds() {
        let tile = scheduler.tile(tiling, round);
        if !tile.exists {
            break;
        }
        let mut previous = *cursor;
        for iteration in 0..iterations {
            // SAFETY: a stage is read only after it is full, and released only after the `wgmma`s on it have
            // ended.
            unsafe {
                instructions::mbarrier_wait(ring.full_barrier(cursor.stage), cursor.parity);
                multiply_stage(
                    tiling,
                    ring,
                    cursor.stage,
                    warp,
                    iteration,
                    &mut accumulators[..8 * column_blocks],
                );
                if pieces > 1 {
                    instructions::mbarrier_arrive(ring.empty_barrier(cursor.stage), cluster);
                    #[unroll]
                    for i in 0..32 * column_blocks {
                        totals[i / 4][i % 4] += accumulators[i / 4][i % 4];
                    }
                } else if iteration > 0 {
                    instructions::mbarrier_arrive(ring.empty_barrier(previous.stage), cluster);
                }
            }
            (previous, *cursor) = (*cursor, ring.after(*cursor));
        }
        // SAFETY: as above, and the caller has promised the staging rows.
        unsafe {
            if pieces > 1 {
                store_warp_rows(
                    epilogue,
                    staging,
                    &totals,
                    column_blocks,
                    tile.layer,
                    tile.row + 16 * warp,
                    tile.column,
                );
                totals = [[0.0; 4]; 32];
            } else {
                instructions::wgmma_wait_all(&mut accumulators[..8 * column_blocks]);
                instructions::mbarrier_arrive(ring.empty_barrier(previous.stage), cluster);
                let first_row = tile.row + 16 * warp;
                store_warp_rows(
                    epilogue,
                    staging,
                    &accumulators,
                    column_blocks,
                    tile.layer,
                    first_row,
                    tile.column,
                );
            }
        }
    }
}

/// Issues a stage's `wgmma`s. A split product waits for them. Any other waits only for the previous stage's,
/// so that the tensor cores never go idle.
///
/// # Safety
/// The stage is full, and a whole warpgroup calls this.
#[device]
unsafe fn multiply_stage(
    tiling: Tiling,
    ring: StageRing,
    stage: u32,
    warp: usize,
    iteration: usize,
    accumulators: &mut [[f32; 4]],
) {
    let Tiling { warpgroups, pieces, operand_type, a_k_major, b_k_major, .. } = tiling;
    // SAFETY: the descriptors are of blocks in that stage.
    unsafe {
        instructions::wgmma_fence(accumulators);
        #[unroll]
        for step in 0..4 * piece_pairs(pieces) {
            let [a_piece, b_piece] = piece_pair(pieces, step / 4);
            let k_quarter = step % 4;
            let a_block = ring.piece_address(stage, a_piece) + (warp / 4) as u32 * BLOCK_BYTES;
            let a = instructions::matrix_descriptor(a_block, a_k_major, k_quarter);
            let b_blocks = ring.piece_address(stage, b_piece) + warpgroups as u32 * BLOCK_BYTES;
            let b = instructions::matrix_descriptor(b_blocks, b_k_major, k_quarter);
            let accumulates = step > 0 || pieces == 1 && iteration > 0;
            instructions::wgmma(accumulators, [a, b], [a_k_major, b_k_major], operand_type, accumulates);
        }
        instructions::wgmma_commit_and_wait(accumulators, (pieces == 1) as u32);
    }
}

/// Stores a warp's 16 rows. They pass through shared memory in chunks of 8 rows by 64 columns, so that each
/// lane gets vec4s of a row and the stores are coalesced.
///
/// # Safety
/// `staging` has eight rows for each consumer warp.
#[device]
unsafe fn store_warp_rows<U: Number, F: Fn(U, U) -> U>(
    epilogue: &mut Epilogue<'_, f32, U, F>,
    staging: &mut [f32],
    accumulators: &Accumulators,
    column_blocks: usize,
    layer: usize,
    first_row: usize,
    first_column: usize,
) {
    let first_staging_row = workgroup::thread_index() / 32 * 8;
    let lane = workgroup::thread_index() % 32;
    // This loop stays rolled, so that the epilogue's code is not repeated. Registers need constant indices,
    // which the unrolled search for `chunk` gives.
    for chunk in 0..2 * column_blocks {
        #[unroll]
        for constant_chunk in 0..2 * column_blocks {
            if chunk == constant_chunk {
                let block = constant_chunk / 2;
                let row_half = constant_chunk % 2;
                #[unroll]
                for i in 0..16 {
                    let eight_columns = i / 2;
                    let neighbour = i % 2;
                    // Counting pairs shows the compiler that two neighbours are one aligned store.
                    let row = first_staging_row + lane / 4;
                    let pair = STAGING_ROW_STRIDE / 2 * row + lane % 4;
                    let index = 2 * pair + 8 * eight_columns + neighbour;
                    let value = accumulators[8 * block + eight_columns][2 * row_half + neighbour];
                    // SAFETY: it is within the warp's eight rows.
                    unsafe { *staging.get_unchecked_mut(index) = value };
                }
            }
        }
        instructions::sync_warp();
        // Sixteen lanes cover a row, so the warp reads two rows at a time.
        let vec4s: [[f32; 4]; 4] = std::array::from_fn(|row_pair| {
            let row = first_staging_row + lane / 16;
            let vec4 = STAGING_ROW_STRIDE / 4 * row + lane % 16;
            let first = 4 * vec4 + 2 * STAGING_ROW_STRIDE * row_pair;
            // SAFETY: as above.
            std::array::from_fn(|j| unsafe { *staging.get_unchecked(first + j) })
        });
        instructions::sync_warp();
        #[unroll]
        for (row_pair, vec4) in vec4s.into_iter().enumerate() {
            let row = first_row + chunk % 2 * 8 + 2 * row_pair + lane / 16;
            let vec4_column = first_column / 4 + chunk / 2 * 16 + lane % 16;
            epilogue.store_vec4(layer, row, vec4_column, vec4);
        }
    }
}
