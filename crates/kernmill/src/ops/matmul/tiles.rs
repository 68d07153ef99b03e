//! The product on [tiles](crate::tile), which is how every kind of tensor core is reached.
//!
//! A workgroup computes one tile of the output, or one after another if it is *persistent*. All of its steps along K,
//! in all of its tiles, are one pipeline. So the next tile's operands load while the epilogue stores this one.

use super::configuration::{Configuration, TileShape, multiprocessors};
use super::epilogue::{AddendReader, Addends, Epilogue, EpilogueArgument, EpilogueMode, GemmOutput};
use super::job::Job;
use super::launch::scalar;
use super::pack::suits_splitting;
use super::schedule::{OutputTile, Schedule};
use super::tiling::{SMALLEST, SMALLEST_DEPTH, TensorCoreTiling};
use crate::ops::divisor::Divisor;
use crate::tile::{self, Multiplicand, Shared, Tensor, Tile};
use crate::{Grid, Number, Result, Slice, bf16, device, f16, kernel};

/// A type that tensor cores multiply. For `f32` they take tf32.
#[device]
pub trait Factor: Multiplicand {
    fn add_product<const M: usize, const K: usize, const N: usize>(
        sum: &mut Tile<Self::Accumulator, M, N>,
        a: &Shared<Self, M, K>,
        b: &Shared<Self, K, N>,
    ) {
        sum.add_matmul(a, b);
    }
}

#[device]
impl Factor for f16 {}

#[device]
impl Factor for bf16 {}

#[device]
impl Factor for f64 {}

#[device]
impl Factor for i8 {}

#[device]
impl Factor for f32 {
    fn add_product<const M: usize, const K: usize, const N: usize>(
        sum: &mut Tile<f32, M, N>,
        a: &Shared<f32, M, K>,
        b: &Shared<f32, K, N>,
    ) {
        sum.add_matmul_tf32(a, b);
    }
}

/// Each operand has a whole batch for each of its `pieces`, and `matrices` says how many that is.
#[kernel]
fn matmul_tiles<F: Factor, U: Number, const M: usize, const K: usize, const N: usize>(
    a: Tensor<F, 3>,
    b: Tensor<F, 3>,
    matrices: [usize; 2],
    batches: Divisor,
    schedule: Schedule,
    magnitudes: &[u32],
    #[constant] [stages, pieces]: [usize; 2],
    #[constant] [is_persistent, has_layers]: [bool; 2],
    c: &mut [U],
    addends: Addends<U>,
    function: impl Fn(U, U, U, U) -> U,
    epilogue_argument: EpilogueArgument<F::Accumulator>,
    #[constant] epilogue_mode: EpilogueMode,
) {
    if pieces > 1 && !suits_splitting(magnitudes) {
        return;
    }
    let steps = schedule.steps.get();
    let load = |iteration: usize, piece: usize| {
        let [round, step] = if is_persistent { schedule.steps.divide(iteration) } else { [0, iteration] };
        let OutputTile { layer, row, column } = schedule.tile::<M, N>(round, has_layers);
        let [partition, batch] = if has_layers { batches.divide(layer) } else { [0, 0] };
        let k = K * (partition * steps + step);
        let matrix = |count: usize| piece * count + batch.min(count - 1);
        (a.region::<M, K>([matrix(matrices[0]), row, k]), b.region::<K, N>([matrix(matrices[1]), k, column]))
    };

    let addends = AddendReader::new(addends, epilogue_argument, epilogue_mode);
    let mut epilogue = Epilogue::new(c, function, epilogue_argument, epilogue_mode);
    let mut store = |round: usize, sum: &Tile<F::Accumulator, M, N>| {
        let OutputTile { layer, row, column } = schedule.tile::<M, N>(round, has_layers);
        sum.for_each_vec4_with(
            |[i, j]| addends.load_vec4s(layer, row + i, column + j),
            |vec4, [i, j], addends| epilogue.store_vec4([layer, row + i, column + j], vec4, addends),
        );
    };
    let mut steps_done = 0u32;
    let mut end_step = |iteration: usize, sum: &mut Tile<F::Accumulator, M, N>| {
        steps_done += 1;
        if is_persistent && steps_done == steps as u32 {
            store(schedule.steps.divide(iteration)[0], sum);
            *sum = Tile::splat(0.cast());
            steps_done = 0;
        }
    };

    let mut sum = Tile::splat(0.cast());
    let iterations = 0..if is_persistent { schedule.rounds() * steps } else { steps };
    if pieces == 1 {
        tile::pipeline(
            stages,
            iterations,
            |iteration| load(iteration, 0),
            |iteration, (a, b)| {
                F::add_product(&mut sum, a, b);
                end_step(iteration, &mut sum);
            },
        );
    } else {
        tile::pipeline(
            stages,
            iterations,
            |iteration| (load(iteration, 0), load(iteration, 1), load(iteration, 2)),
            |iteration, ((a0, b0), (a1, b1), (a2, b2))| {
                // Tensor cores truncate as they add, so they add only one step's terms, from the smallest on.
                let mut terms = tile::matmul(a2, b0);
                terms.add_matmul(a0, b2);
                terms.add_matmul(a1, b1);
                terms.add_matmul(a1, b0);
                terms.add_matmul(a0, b1);
                terms.add_matmul(a0, b0);
                sum = sum.zip(&terms, |sum, terms| sum + terms);
                end_step(iteration, &mut sum);
            },
        );
    }
    if !is_persistent {
        store(0, &sum);
    }
}

/// `K` elements are 128 bytes, and a partition of the job's inner axis is a multiple of that.
pub fn launch<F: Factor, U: Number, const K: usize>(
    job: &Job<F>,
    configuration: &Configuration,
    magnitudes: &Slice<u32>,
    out: &mut GemmOutput<F::Accumulator, U>,
) -> Result<()> {
    let Configuration { tile: tile @ TileShape { height, width }, stages, .. } = *configuration;
    let (kernel, depth): (fn(_, _, _, _, _, _, _, _, _, _, _, _, _) -> _, _) = match [height, width] {
        [128, 256] => (matmul_tiles::<F, U, 128, K, 256>, K),
        [128, 192] => (matmul_tiles::<F, U, 128, K, 192>, K),
        [128, 128] => (matmul_tiles::<F, U, 128, K, 128>, K),
        [64, 128] => (matmul_tiles::<F, U, 64, K, 128>, K),
        [64, 64] => (matmul_tiles::<F, U, 64, K, 64>, K),
        _ => (matmul_tiles::<F, U, { SMALLEST.height }, SMALLEST_DEPTH, { SMALLEST.width }>, SMALLEST_DEPTH),
    };
    let [a, b] = [job.operands[0], job.operands[1].transposed()].map(|operand| operand.tensor());
    let device = a.slice.device();
    let tiling = TensorCoreTiling::new(device, configuration.path, configuration.format, scalar::<F>(), tile);
    let tile_counts = [job.m().div_ceil(height), job.n().div_ceil(width), job.split_k.layers()];
    let tiles = tile_counts.iter().product::<usize>();
    let workgroups = if tiling.is_alone(stages) { tiles.min(multiprocessors(device)) } else { tiles };
    let epilogue_argument = out.argument();
    let epilogue_mode = out.mode();
    let addends = out.addends();
    kernel(
        a,
        b,
        job.matrices_in_piece(configuration.pieces()),
        Divisor::new(job.split_k.batches),
        Schedule::new(tile, tile_counts, job.split_k.partition_len.div_ceil(depth), workgroups),
        magnitudes,
        [stages, configuration.pieces()],
        [workgroups < tiles, job.split_k.layers() > 1],
        &mut *out.c.slice,
        addends,
        out.function.clone(),
        epilogue_argument,
        epilogue_mode,
    )
    .tile_path(tiling.path)
    .launch(Grid::workgroups(workgroups).of_size(tiling.threads()))
}
