//! A product on 16x16 fragments, for tensor cores (`mma`) and cooperative matrices.
//!
//! A workgroup's warps stand in two rows, and each keeps `R` by 2 accumulator fragments of the output tile.
//! The main loop prefetches the next strips of A and B into registers while it multiplies those in the shared
//! tiles, which are double-buffered if there is room. The epilogue passes each accumulator through shared
//! memory, to get vec4s of a row.
//!
//! [`crate::fragment`] calls an A fragment `Left`, a B fragment `Right`, an accumulator `Sums`, a shared tile
//! `Panel` and a warp a team.

use super::configuration::TileShape;
use super::epilogue::{Addends, Epilogue, EpilogueArgument, EpilogueMode, GemmOutput};
use super::job::Job;
use super::operand::{LoadMode, Loader, LoaderArgument};
use super::pack::{piece_pair, piece_pairs, suits_splitting};
use super::split_k::{Partition, SplitKArgument, partition_of};
use crate::fragment::{self, Factor, Left, Panel, Right, Sums};
use crate::{Grid, Number, Result, Slice, device, kernel, workgroup};

/// The most vec4s of one operand that a thread copies in an iteration.
const MOST_COPIES: usize = 4;

/// One operand's shared tile, with the stages one below another. It is K-major if the operand is.
struct SharedTile<F: 'static> {
    panel: Panel<F>,
    k_major: bool,
    /// The size of one stage, in fragments.
    block_rows: usize,
    block_columns: usize,
}

#[device]
impl<F: Factor> SharedTile<F> {
    fn new(mode: LoadMode, outer_len: usize, tile_k: usize, stages: usize) -> Self {
        let block_rows = if mode.k_major { outer_len / 16 } else { tile_k / 16 };
        let block_columns = if mode.k_major { tile_k / 16 } else { outer_len / 16 };
        let panel = Panel::new([stages * block_rows, block_columns]);
        Self { panel, k_major: mode.k_major, block_rows, block_columns }
    }

    /// The row, and the vec4 in it, of this thread's copy of this number, if it has so many.
    fn copy_origin(&self, copy: usize) -> Option<[usize; 2]> {
        let [threads] = workgroup::size();
        let vec4s_in_row = 4 * self.block_columns;
        let thread = workgroup::thread_index();
        let first_row = copy * threads / vec4s_in_row;
        if first_row < 16 * self.block_rows {
            Some([first_row + thread / vec4s_in_row, thread % vec4s_in_row])
        } else {
            None
        }
    }

    /// This thread's vec4s of a stage. `load` takes an outer coordinate and one along K.
    fn prefetch(&self, load: impl Fn(usize, usize) -> [F; 4]) -> [[F; 4]; MOST_COPIES] {
        std::array::from_fn(|copy| match self.copy_origin(copy) {
            Some([row, vec4]) if self.k_major => load(row, 4 * vec4),
            Some([row, vec4]) => load(4 * vec4, row),
            None => [F::ZERO; 4],
        })
    }

    fn store(&mut self, stage: usize, prefetched: [[F; 4]; MOST_COPIES]) {
        #[unroll]
        for (copy, elements) in prefetched.into_iter().enumerate() {
            if let Some([row, vec4]) = self.copy_origin(copy) {
                self.panel.write([16 * stage * self.block_rows + row, vec4], elements);
            }
        }
    }

    /// Where a fragment is in the panel. `outer` and `k` count fragments.
    fn block(&self, stage: usize, outer: usize, k: usize) -> [usize; 2] {
        let first = stage * self.block_rows;
        if self.k_major { [first + outer, k] } else { [first + k, outer] }
    }

    fn a_fragment(&self, stage: usize, row: usize, k: usize) -> Left<F> {
        let block = self.block(stage, row, k);
        if self.k_major { Left::load(&self.panel, block) } else { Left::load_transposed(&self.panel, block) }
    }

    fn b_fragment(&self, stage: usize, column: usize, k: usize) -> Right<F> {
        let block = self.block(stage, column, k);
        if self.k_major {
            Right::load_transposed(&self.panel, block)
        } else {
            Right::load(&self.panel, block)
        }
    }
}

/// The matrix multiply-accumulate of a type's fragments.
#[device]
pub trait Mma: Factor {
    fn mma(accumulator: &mut Sums<Self>, a: &Left<Self>, b: &Right<Self>) {
        accumulator.add_product(a, b);
    }
}

#[device]
impl Mma for crate::f16 {}

#[device]
impl Mma for crate::bf16 {}

#[device]
impl Mma for f64 {}

#[device]
impl Mma for f32 {
    fn mma(accumulator: &mut Sums<f32>, a: &Left<f32>, b: &Right<f32>) {
        accumulator.add_product_tf32(a, b);
    }
}

/// Split operands take one iteration for each pair of pieces. `matrices` is how many each piece of A and of B
/// has.
#[kernel]
#[allow(clippy::needless_range_loop)]
fn matmul_fragments<F: Mma, U: Number, const R: usize>(
    a: &[F],
    b: &[F],
    [a_argument, b_argument]: [LoaderArgument; 2],
    #[constant] [a_mode, b_mode]: [LoadMode; 2],
    split_k: SplitKArgument,
    matrices: [usize; 2],
    magnitudes: &[u32],
    #[constant] [tile_k, stages, pieces]: [usize; 3],
    c: &mut [U],
    addends: Addends<U>,
    function: impl Fn(U, U) -> U,
    epilogue_argument: EpilogueArgument<F::Sum>,
    #[constant] epilogue_mode: EpilogueMode,
) {
    let a = Loader::new(a, a_argument, a_mode);
    let b = Loader::new(b, b_argument, b_mode);
    let [threads] = workgroup::size();
    let [tile_column, tile_row, layer] = workgroup::position();
    let warp = fragment::team();
    let height = 32 * R;
    let width = threads / 2;
    // Where the warp's accumulators start in the tile, counted in fragments.
    let warp_row = warp % 2 * R;
    let warp_column = warp / 2 * 2;
    let mut a_tile = SharedTile::<F>::new(a_mode, height, tile_k, stages);
    let mut b_tile = SharedTile::<F>::new(b_mode, width, tile_k, stages);
    let mut staging = Panel::<F::Sum>::new([threads / 32, 1]);
    if pieces > 1 && !suits_splitting(magnitudes) {
        return;
    }
    let Partition { batch, k_start, k_end } = partition_of(layer, split_k);
    // `which` is 0 for A and 1 for B.
    let prefetch =
        |operand: &Loader<'_, F>, tile: &SharedTile<F>, which: usize, first: usize, iteration: usize| {
            let piece = piece_pair(pieces, iteration % piece_pairs(pieces))[which];
            let matrix = piece * matrices[which] + batch.min(matrices[which] - 1);
            let first_k = k_start + iteration / piece_pairs(pieces) * tile_k;
            tile.prefetch(|outer, k| operand.load_vec4::<F>(matrix, first + outer, first_k + k, k_end))
        };

    let mut accumulators = [[Sums::<F>::zero(); 2]; R];
    // Tensor cores truncate as they add, so a split product moves its accumulators here after each strip of
    // K.
    let mut totals = [[Sums::<F>::zero(); 2]; R];
    let first_a = prefetch(&a, &a_tile, 0, tile_row * height, 0);
    let first_b = prefetch(&b, &b_tile, 1, tile_column * width, 0);
    a_tile.store(0, first_a);
    b_tile.store(0, first_b);
    for iteration in 0..(k_end - k_start).div_ceil(tile_k) * piece_pairs(pieces) {
        workgroup::barrier();
        let next_a = prefetch(&a, &a_tile, 0, tile_row * height, iteration + 1);
        let next_b = prefetch(&b, &b_tile, 1, tile_column * width, iteration + 1);
        #[unroll]
        for k in 0..tile_k / 16 {
            let b_fragments: [Right<F>; 2] =
                std::array::from_fn(|j| b_tile.b_fragment(iteration % stages, warp_column + j, k));
            #[unroll]
            for i in 0..R {
                let a_fragment = a_tile.a_fragment(iteration % stages, warp_row + i, k);
                F::mma(&mut accumulators[i][0], &a_fragment, &b_fragments[0]);
                F::mma(&mut accumulators[i][1], &a_fragment, &b_fragments[1]);
            }
        }
        if pieces > 1 && (iteration + 1) % piece_pairs(pieces) == 0 {
            #[unroll]
            for block in 0..2 * R {
                let i = block / 2;
                let j = block % 2;
                totals[i][j].add(&accumulators[i][j]);
                accumulators[i][j] = Sums::zero();
            }
        }
        if stages == 1 {
            workgroup::barrier();
        }
        a_tile.store((iteration + 1) % stages, next_a);
        b_tile.store((iteration + 1) % stages, next_b);
    }

    let mut epilogue = Epilogue::new(c, addends, function, epilogue_argument, epilogue_mode);
    let lane = workgroup::thread_index() % 32;
    #[unroll]
    for block in 0..2 * R {
        let i = block / 2;
        let j = block % 2;
        workgroup::barrier();
        let result = if pieces > 1 { totals[i][j] } else { accumulators[i][j] };
        result.store(&mut staging, [warp, 0]);
        workgroup::barrier();
        for half in 0..2 {
            let row_in_block = 8 * half + lane / 4;
            let vec4_in_block = lane % 4;
            let row = tile_row * height + 16 * (warp_row + i) + row_in_block;
            let vec4_column = tile_column * width / 4 + 4 * (warp_column + j) + vec4_in_block;
            epilogue.store_vec4(
                layer,
                row,
                vec4_column,
                staging.read([16 * warp + row_in_block, vec4_in_block]),
            );
        }
    }
}

/// How much of K one iteration takes.
fn tile_k(operand_bytes: usize) -> usize {
    if operand_bytes == 2 { 32 } else { 16 }
}

/// At most how many bytes of shared memory a workgroup takes. Padding adds up to a quarter to each row.
pub fn shared_bytes(tile: TileShape, operand_bytes: usize, accumulator_bytes: usize, stages: usize) -> usize {
    let operand_tiles = stages * (tile.height + tile.width) * tile_k(operand_bytes) * 5 / 4 * operand_bytes;
    let staging = tile.width * 20 * accumulator_bytes;
    operand_tiles + staging
}

/// Each of the job's operands holds a whole batch for each of its `pieces`.
pub fn launch<F: Mma, U: Number>(
    job: &Job<F>,
    tile: TileShape,
    pieces: usize,
    magnitudes: &Slice<u32>,
    out: &mut GemmOutput<F::Sum, U>,
) -> Result<()> {
    let [a, b] = job.operands;
    let modes = job.load_modes();
    let double_buffered_bytes = shared_bytes(tile, size_of::<F>(), size_of::<F::Sum>(), 2);
    let stages = if double_buffered_bytes <= a.slice.device().limits().shared_bytes() { 2 } else { 1 };
    let grid =
        Grid::workgroups([job.n().div_ceil(tile.width), job.m().div_ceil(tile.height), job.split_k.layers()]);
    let kernel = if tile.height == 128 { matmul_fragments::<F, U, 4> } else { matmul_fragments::<F, U, 2> };
    let epilogue_argument = out.argument();
    let epilogue_mode = out.mode();
    let addends = out.addends();
    kernel(
        a.slice,
        b.slice,
        job.loader_arguments(modes),
        modes,
        job.split_k.argument(),
        job.matrices_in_piece(pieces),
        magnitudes,
        [tile_k(size_of::<F>()), stages, pieces],
        out.c.slice,
        addends,
        out.function.clone(),
        epilogue_argument,
        epilogue_mode,
    )
    .launch(grid.of_size(2 * tile.width))
}
