//! A persistent, warp-specialised product for Hopper, on TMA and `wgmma`.
//!
//! Each multiprocessor has one workgroup, which computes tile after tile. One *producer* thread has TMA fill
//! a [ring](ring::StageRing) of stages in shared memory. One or two *consumer* warpgroups each multiply 64
//! rows of A by all of B's columns in a stage, and then release it. In a cluster, two workgroups compute
//! tiles that are one above the other, and each multicasts half of B to both.
//!
//! Every loop is counted by arguments alone, so a fault in the epilogue leaves no thread waiting.

mod consumer;
mod instructions;
mod producer;
mod ring;
mod tiling;

use consumer::{STAGING_ROW_STRIDE, consume};
use instructions::{BF16, F16, TF32};
use kernmill_lang::abi::types::{Scalar, Type};
use producer::produce;
use ring::{RingCursor, StageRing};
use tiling::{TileScheduler, Tiling};

use super::configuration::{Configuration, TileShape};
use super::epilogue::{Addends, Epilogue, EpilogueArgument, EpilogueMode, GemmOutput};
use super::job::Job;
use super::operand::GemmOperand;
use super::pack::suits_splitting;
use crate::ptx::{self, TensorMap};
use crate::{Device, Grid, Number, Result, Slice, kernel, workgroup};

pub fn is_available(device: &Device) -> bool {
    device.runs_ptx("sm_90a", "8.0")
}

/// The kernel reads `_a` and `_b` only through `maps`, and takes them so that the runtime knows of those
/// reads.
#[kernel]
fn matmul_hopper<U: Number>(
    maps: [TensorMap; 2],
    _a: &[u8],
    _b: &[u8],
    #[constant] [a_k_major, b_k_major]: [bool; 2],
    [iterations, batches]: [usize; 2],
    matrices: [usize; 2],
    tile_counts: [usize; 3],
    magnitudes: &[u32],
    #[constant] [warpgroups, column_blocks, cluster, pieces, operand_type]: [usize; 5],
    c: &mut [U],
    addends: Addends<U>,
    function: impl Fn(U, U) -> U,
    epilogue_argument: EpilogueArgument<f32>,
    #[constant] epilogue_mode: EpilogueMode,
) {
    ptx::require("sm_90a", "8.0");
    let tiling =
        Tiling { warpgroups, column_blocks, cluster, pieces, operand_type, a_k_major, b_k_major, iterations };
    let ring = StageRing::new(tiling);
    // Each consumer warp has eight rows.
    let staging = workgroup::shared_slice(warpgroups * 4 * 8 * STAGING_ROW_STRIDE);
    if pieces > 1 && !suits_splitting(magnitudes) {
        return;
    }
    let [workgroups] = workgroup::count();
    let warp = instructions::warp_index();
    let scheduler = TileScheduler::new(workgroups, cluster, tile_counts);
    let mut epilogue = Epilogue::new(c, addends, function, epilogue_argument, epilogue_mode);
    let mut cursor = RingCursor { stage: 0, parity: 0 };

    // SAFETY: every thread gets here, and nothing has used the ring.
    unsafe { ring.initialise(tiling) };
    if warp < 4 * warpgroups {
        // SAFETY: the ring is initialised, and these are the workgroup's first `warpgroups` whole warpgroups.
        unsafe { consume(tiling, scheduler, ring, &mut cursor, warp, staging, &mut epilogue) };
    } else if workgroup::thread_index().is_multiple_of(32) {
        // SAFETY: the ring is initialised, this is one thread of the last warp, and the maps are of `_a` and
        // `_b`.
        unsafe { produce(tiling, scheduler, ring, &mut cursor, &maps, &matrices, batches) };
    }
    // The other workgroup may still arrive at this one's barriers, so its shared memory must outlive that.
    if cluster > 1 {
        // SAFETY: every thread of the cluster gets here.
        unsafe { instructions::sync_cluster() };
    }
}

/// An operand as a tensor map describes it, with the fastest axis first.
struct TmaLayout {
    shape: [usize; 3],
    strides: [usize; 3],
}

impl TmaLayout {
    fn of<F: Number>(operand: GemmOperand<F>) -> Self {
        let row_major = if operand.is_k_major() { operand } else { operand.transposed() };
        let [batches, rows, columns] = row_major.shape;
        let [batch_stride, row_stride, column_stride] = row_major.strides;
        // The stride of an axis of one element is never used, but must still be one that TMA accepts.
        let strides = [
            if columns == 1 { 1 } else { column_stride },
            if rows == 1 { 16 } else { row_stride },
            if batches == 1 { 16 } else { batch_stride },
        ];
        Self { shape: [columns, rows, batches], strides }
    }
}

/// Whether TMA can read an operand where it lies.
pub fn suits_tma<F: Number>(operand: GemmOperand<F>) -> bool {
    let [column_stride, outer_strides @ ..] = TmaLayout::of(operand).strides;
    column_stride == 1
        && outer_strides.iter().all(|&stride| stride > 0 && stride.is_multiple_of(16 / size_of::<F>()))
        && operand.slice.address().is_ok_and(|address| address.is_multiple_of(16))
}

/// Each of the job's operands holds a whole batch for each piece, and a partition of K is whole iterations.
pub fn launch<F: Number, U: Number>(
    job: &Job<F>,
    configuration: &Configuration,
    magnitudes: &Slice<u32>,
    out: &mut GemmOutput<f32, U>,
) -> Result<()> {
    let Configuration { tile: TileShape { height, width }, cluster, .. } = *configuration;
    let pieces = configuration.pieces();
    let tile_k = 128 / size_of::<F>();
    let [a_map, b_map] = job.operands.map(|operand| {
        let TmaLayout { shape, strides } = TmaLayout::of(operand);
        TensorMap::swizzled(operand.slice, shape, strides, [tile_k, 64, 1])
    });
    let maps = [a_map?, b_map?];
    let [a, b] = job.operands.map(|operand| operand.slice.reinterpret());
    let operand_type = match F::TYPE {
        Type::Scalar(Scalar::F16) => F16,
        Type::Scalar(Scalar::Bf16) => BF16,
        _ => TF32,
    };
    let tile_counts = [job.m().div_ceil(height * cluster), job.n().div_ceil(width), job.split_k.layers()];
    let multiprocessors = a.device().limits().multiprocessors().unwrap_or(1);
    let clusters = tile_counts.iter().product::<usize>().min(multiprocessors / cluster).max(1);
    let warpgroups = height / 64;
    let epilogue_argument = out.argument();
    let epilogue_mode = out.mode();
    let addends = out.addends();
    matmul_hopper(
        maps,
        &a,
        &b,
        job.operands.map(|operand| operand.is_k_major()),
        [job.split_k.partition_len.div_ceil(tile_k), job.split_k.batches],
        job.matrices_in_piece(pieces),
        tile_counts,
        magnitudes,
        [warpgroups, width / 64, cluster, pieces, operand_type],
        out.c.slice,
        addends,
        out.function.clone(),
        epilogue_argument,
        epilogue_mode,
    )
    .launch(Grid::workgroups(clusters * cluster).of_size(128 * warpgroups + 32))
}
