//! A product on Hopper's own instructions.
//!
//! Each multiprocessor has one workgroup, which makes tile after tile. One thread has the copy engine fill a ring
//! of stages in shared memory, and one or two groups of four warps each multiply 64 rows of them. A stage has
//! a barrier that says it is full and one that says it is empty again. Two workgroups in a cluster make tiles
//! one above the other, and each copies half of the right side for both.
//!
//! Every loop is counted by arguments alone, so a fault in `finish` leaves no thread waiting.

mod instructions;

use instructions::{BF16, BLOCK, F16, TF32};
use kernmill_compiler::lang::types::{Scalar, Type};

use super::input::Input;
use super::job::Job;
use super::output::{Form, Output, Place, Sink};
use super::pack::{pair, pairs, suits_splitting};
use super::plan::Plan;
use crate::ptx::{self, TensorMap};
use crate::{Device, Grid, Number, Result, Slice, device, kernel, workgroup};

/// The ring holds this many blocks, which leaves room to turn the sums into rows.
const RING: usize = 24;
const MOST_STAGES: usize = 8;
/// Tiles are taken in bands of so many rows, so that those in flight share their sides in L2.
const BAND: usize = 2048;

pub fn is_on(device: &Device) -> bool {
    device.runs_ptx("sm_90a", "8.0")
}

/// A place in the ring.
#[derive(Clone, Copy)]
struct Cursor {
    stage: u32,
    parity: u32,
}

#[device]
impl Cursor {
    fn next(self, stages: usize) -> Self {
        let wraps = self.stage + 1 == stages as u32;
        Self { stage: if wraps { 0 } else { self.stage + 1 }, parity: self.parity ^ wraps as u32 }
    }
}

/// The layer, the row and the column of the cluster's tile of this number.
#[device]
fn locate(number: usize, [rows, columns, _]: [usize; 3], band: usize) -> [usize; 3] {
    let (in_layer, in_band) = ((rows * columns).max(1), (band * columns).max(1));
    let (first, within) = (number % in_layer / in_band * band, number % in_layer % in_band);
    let height = (rows - first).min(band).max(1);
    [number / in_layer, first + within % height, within / height]
}

/// Passes a warp's sums through shared memory, 8 rows by 64 at a time, so that each thread has fours of a row.
#[device]
fn write<U: Number, F: Fn(U, U) -> U>(
    sink: &mut Sink<'_, f32, U, F>,
    scratch: &mut [f32],
    sums: &[[f32; 4]; 32],
    blocks: usize,
    [z, row, column]: [usize; 3],
) {
    // With 72 floats to a row, no two threads meet in a bank.
    let (first, seat) = (workgroup::thread_index() / 32 * 8, workgroup::thread_index() % 32);
    for part in 0..2 * blocks {
        #[unroll]
        for known in 0..2 * blocks {
            if part == known {
                #[unroll]
                for k in 0..16 {
                    let at = 2 * (36 * (first + seat / 4) + seat % 4) + k / 2 * 8 + k % 2;
                    // SAFETY: each warp has 8 rows.
                    unsafe {
                        *scratch.get_unchecked_mut(at) = sums[known / 2 * 8 + k / 2][known % 2 * 2 + k % 2]
                    };
                }
            }
        }
        instructions::sync_warp();
        let fours: [[f32; 4]; 4] = std::array::from_fn(|pass| {
            let at = 4 * (18 * (first + seat / 16) + seat % 16) + 144 * pass;
            // SAFETY: as above.
            std::array::from_fn(|j| unsafe { *scratch.get_unchecked(at + j) })
        });
        instructions::sync_warp();
        #[unroll]
        for (pass, four) in fours.into_iter().enumerate() {
            sink.put(
                [z, row + part % 2 * 8 + 2 * pass + seat / 16, column / 4 + part / 2 * 16 + seat % 16],
                four,
            );
        }
    }
}

/// A tile has `groups` by `blocks` squares of 64. `tiles` counts a cluster's tiles down, across and through the
/// layers, and `counts` the matrices in each piece of the two sides.
#[kernel]
#[allow(clippy::needless_range_loop)]
fn matmul_hopper<U: Number>(
    maps: [TensorMap; 2],
    _a: &[u8],
    _b: &[u8],
    #[constant] inward: [bool; 2],
    [steps, batches]: [usize; 2],
    counts: [usize; 2],
    tiles: [usize; 3],
    ranges: &[u32],
    #[constant] [groups, blocks, cluster, pieces, kind]: [usize; 5],
    c: &mut [U],
    bias: &[U],
    finish: impl Fn(U, U) -> U,
    place: Place<f32>,
    #[constant] form: Form,
) {
    ptx::require("sm_90a", "8.0");
    let (plane, depth) = ((groups + blocks) as u32 * BLOCK, if kind == TF32 { 32 } else { 64 });
    let (stages, stage_bytes) =
        ((RING / (pieces * (groups + blocks))).min(MOST_STAGES), pieces as u32 * plane);
    let (ring, scratch) =
        (ptx::shared(stages * stage_bytes as usize + 16 * stages), workgroup::shared_slice(groups * 32 * 72));
    let full = |stage: u32| ring + stages as u32 * stage_bytes + 16 * stage;
    let empty = |stage: u32| full(stage) + 8;
    if pieces > 1 && !suits_splitting(ranges) {
        return;
    }
    let ([count], warp, rank) = (workgroup::count(), instructions::warp(), workgroup::index() % cluster);
    let (clusters, total) = ((count / cluster).max(1), tiles[0] * tiles[1] * tiles[2]);
    let tile = |round: usize| {
        let number = round * clusters + workgroup::index() / cluster;
        let [z, row, column] = locate(number, tiles, BAND / (64 * groups * cluster));
        (number < total, [z, 64 * groups * (row * cluster + rank), 64 * blocks * column])
    };
    let (mut sink, mut at) = (Sink { c, bias, finish, place, form }, Cursor { stage: 0, parity: 0 });
    // SAFETY: the ring and its barriers are used as the module says. The maps are of `_a` and `_b`.
    unsafe {
        if workgroup::thread_index() == 0 {
            for stage in 0..stages as u32 {
                instructions::set_up(full(stage), 1);
                instructions::set_up(empty(stage), 4 * groups * cluster);
            }
            instructions::publish();
        }
        if cluster > 1 {
            ptx::directive(".explicitcluster .reqnctapercluster $0", (cluster,));
            instructions::sync_cluster();
        } else {
            workgroup::barrier();
        }
        if warp < 4 * groups {
            let (mut sums, mut totals) = ([[0.0; 4]; 32], [[0.0f32; 4]; 32]);
            for round in 0..total.div_ceil(clusters) {
                let (exists, [z, row, column]) = tile(round);
                if !exists {
                    break;
                }
                let mut before = at;
                for step in 0..steps {
                    instructions::wait(full(at.stage), at.parity);
                    instructions::begin(&mut sums[..8 * blocks]);
                    #[unroll]
                    for k in 0..4 * pairs(pieces) {
                        let (first, [p, q]) = (ring + at.stage * stage_bytes, pair(pieces, k / 4));
                        let left = instructions::describe(
                            first + p as u32 * plane + (warp / 4) as u32 * BLOCK,
                            inward[0],
                            k % 4,
                        );
                        let right = instructions::describe(
                            first + q as u32 * plane + groups as u32 * BLOCK,
                            inward[1],
                            k % 4,
                        );
                        let keeps = k > 0 || pieces == 1 && step > 0;
                        instructions::multiply(&mut sums[..8 * blocks], [left, right], inward, kind, keeps);
                    }
                    instructions::commit(&mut sums[..8 * blocks], (pieces == 1) as u32);
                    if pieces > 1 {
                        instructions::release(empty(at.stage), cluster);
                        #[unroll]
                        for k in 0..32 * blocks {
                            totals[k / 4][k % 4] += sums[k / 4][k % 4];
                        }
                    } else if step > 0 {
                        instructions::release(empty(before.stage), cluster);
                    }
                    (before, at) = (at, at.next(stages));
                }
                if pieces > 1 {
                    write(&mut sink, scratch, &totals, blocks, [z, row + 16 * warp, column]);
                    totals = [[0.0; 4]; 32];
                } else {
                    instructions::drain(&mut sums[..8 * blocks]);
                    instructions::release(empty(before.stage), cluster);
                    write(&mut sink, scratch, &sums, blocks, [z, row + 16 * warp, column]);
                }
            }
        } else if workgroup::thread_index().is_multiple_of(32) {
            for round in 0..total.div_ceil(clusters) {
                let (exists, [z, row, column]) = tile(round);
                if !exists {
                    break;
                }
                let (batch, skipped) = (z % batches.max(1), z / batches.max(1) * steps);
                for step in 0..steps {
                    instructions::wait(empty(at.stage), at.parity ^ 1);
                    instructions::expect(full(at.stage), stage_bytes);
                    let copy = |which: usize, piece: usize, block: usize, outer: usize, copies: usize| {
                        let (k, layer) =
                            ((skipped + step) * depth, piece * counts[which] + batch.min(counts[which] - 1));
                        let to = ring + at.stage * stage_bytes + piece as u32 * plane + block as u32 * BLOCK;
                        let place = if inward[which] { [k, outer, layer] } else { [outer, k, layer] };
                        instructions::copy(to, maps[which], place, full(at.stage), copies);
                    };
                    #[unroll]
                    for piece in 0..pieces {
                        for block in 0..groups {
                            copy(0, piece, block, row + 64 * block, 1);
                        }
                        for block in 0..blocks / cluster {
                            let block = rank * (blocks / cluster) + block;
                            copy(1, piece, groups + block, column + 64 * block, cluster);
                        }
                    }
                    at = at.next(stages);
                }
            }
        }
        // The other workgroup may still arrive at this one's barriers.
        if cluster > 1 {
            instructions::sync_cluster();
        }
    }
}

/// The shape and strides of a side as the copy engine takes them, with its lines first.
fn tensor<F: Number>(input: Input<F>) -> ([usize; 3], [usize; 3]) {
    let lines = if input.runs_inward() { input } else { input.transposed() };
    let ([batches, count, len], [apart, down, along]) = (lines.shape, lines.strides);
    let stride = |len: usize, stride: usize, unused: usize| if len == 1 { unused } else { stride };
    ([len, count, batches], [stride(len, along, 1), stride(count, down, 16), stride(batches, apart, 16)])
}

/// Whether the copy engine can read a side where it lies.
pub fn can_read<F: Number>(input: Input<F>) -> bool {
    let (_, [along, strides @ ..]) = tensor(input);
    along == 1
        && strides.iter().all(|&stride| stride > 0 && stride.is_multiple_of(16 / size_of::<F>()))
        && input.slice.address().is_ok_and(|address| address.is_multiple_of(16))
}

/// The job's sides have as many matrices as their batch for each piece, and parts of whole steps.
pub fn launch<F: Number, U: Number>(
    job: &Job<F>,
    plan: &Plan,
    ranges: &Slice<u32>,
    out: &mut Output<f32, U>,
) -> Result<()> {
    let [a, b] = job.inputs.map(|input| {
        let (shape, strides) = tensor(input);
        TensorMap::swizzled(input.slice, shape, strides, [128 / size_of::<F>(), 64, 1])
    });
    let (maps, [left, right]) = ([a?, b?], job.inputs.map(|input| input.slice.reinterpret()));
    let (multiprocessors, &Plan { tile: [height, width], cluster, .. }) =
        (left.device().limits().multiprocessors().unwrap_or(1), plan);
    let (inputs @ [a, b], [_, part, batches], (place, form)) = (job.inputs, job.inner, out.describe());
    let kind = match F::TYPE {
        Type::Scalar(Scalar::F16) => F16,
        Type::Scalar(Scalar::Bf16) => BF16,
        _ => TF32,
    };
    let (inward, counts) =
        (inputs.map(|side| side.runs_inward()), inputs.map(|side| side.shape[0] / plan.pieces()));
    let tiles = [a.shape[1].div_ceil(height * cluster), b.shape[1].div_ceil(width), job.layers()];
    let clusters = tiles.iter().product::<usize>().min(multiprocessors / cluster).max(1);
    let (steps, sizes) =
        (part.div_ceil(128 / size_of::<F>()), [height / 64, width / 64, cluster, plan.pieces(), kind]);
    let (c, bias, finish) = (&mut *out.c.slice, out.bias.slice, out.finish.clone());
    matmul_hopper(
        maps,
        &left,
        &right,
        inward,
        [steps, batches],
        counts,
        tiles,
        ranges,
        sizes,
        c,
        bias,
        finish,
        place,
        form,
    )
    .launch(Grid::workgroups(clusters * cluster).of_size(2 * height + 32))
}
