//! A register-blocked product, for any GPU.
//!
//! A workgroup of 256 threads computes a square tile of the output, 64 or 128 wide. In each iteration of the
//! main loop it copies a strip of K from A and from B into double-buffered shared tiles, and prefetches the
//! next strips into registers. Each thread adds outer products to its own `N` by `N` block of accumulators.

use super::epilogue::{AddendReader, Addends, Epilogue, EpilogueArgument, EpilogueMode, GemmOutput};
use super::job::Job;
use super::operand::{LoadMode, Loader, LoaderArgument};
use super::pack::suits_splitting;
use super::split_k::{Partition, SplitK, SplitKArgument, compensated, partition_of};
use crate::ops::numbers::multiply_add;
use crate::{Grid, Number, Result, Slice, device, kernel, workgroup};

/// The elements of a shared tile: a vec4 for each thread.
const SHARED_TILE_LEN: usize = 1024;
/// A shorter partition of K rounds too little to be worth compensating, which takes a sixth longer.
const LONG_PARTITION: usize = 320;

/// Where the vec4 that a thread copies starts in a shared tile.
struct CopyOrigin {
    outer: usize,
    k: usize,
}

#[device]
fn copy_origin(mode: LoadMode, tile_side: usize) -> CopyOrigin {
    let thread = workgroup::thread_index();
    let tile_k = SHARED_TILE_LEN / tile_side;
    if mode.k_major {
        CopyOrigin { outer: thread / (tile_k / 4), k: thread % (tile_k / 4) * 4 }
    } else {
        CopyOrigin { outer: thread % (tile_side / 4) * 4, k: thread / (tile_side / 4) }
    }
}

/// A shared tile has the outer axis fastest, so a K-major vec4 is transposed on its way in.
#[device]
#[allow(clippy::needless_range_loop)]
fn store_shared<S: Number>(tile: &mut [S; SHARED_TILE_LEN], vec4: [S; 4], mode: LoadMode, tile_side: usize) {
    let CopyOrigin { outer, k } = copy_origin(mode, tile_side);
    #[unroll]
    for j in 0..4 {
        // The second form shows the compiler that the four stores are one aligned vec4.
        let index = if mode.k_major {
            (k + j) * tile_side + outer
        } else {
            4 * (k * (tile_side / 4) + outer / 4) + j
        };
        tile[index] = vec4[j];
    }
}

/// A thread's `N` rows, and its `N` columns, come in vec4s that are 64 apart.
///
/// If it `is_fallback`, it works only when the values do not suit the split product that was launched before
/// it. If it `compensates`, it keeps the rounding error of adding each iteration's products.
#[kernel(workgroup = 256)]
#[allow(clippy::needless_range_loop)]
fn matmul_blocked<T: Number, S: Number, U: Number, const N: usize>(
    a: &[T],
    b: &[T],
    [a_argument, b_argument]: [LoaderArgument; 2],
    #[constant] [a_mode, b_mode]: [LoadMode; 2],
    split_k: SplitKArgument,
    magnitudes: &[u32],
    #[constant] is_fallback: bool,
    #[constant] compensates: bool,
    c: &mut [U],
    addends: Addends<U>,
    function: impl Fn(U, U, U, U) -> U,
    epilogue_argument: EpilogueArgument<S>,
    #[constant] epilogue_mode: EpilogueMode,
) {
    let stages = workgroup::shared::<[[[S; SHARED_TILE_LEN]; 2]; 2]>();
    if is_fallback && suits_splitting(magnitudes) {
        return;
    }
    let a = Loader::new(a, a_argument, a_mode);
    let b = Loader::new(b, b_argument, b_mode);
    let [tile_column, tile_row, layer] = workgroup::position();
    let thread = workgroup::thread_index();
    let tile_side = 16 * N;
    let tile_k = 64 / N;
    let Partition { batch, k_start, k_end } = partition_of(layer, split_k);
    let prefetch = |operand: &Loader<'_, T>, tile: usize, k: usize| {
        let origin = copy_origin(operand.mode, tile_side);
        operand.load_vec4::<S>(batch, tile * tile_side + origin.outer, k + origin.k, k_end)
    };
    // The threads form a 16x16 grid in which a warp covers 8x4, so that it reads few distinct vec4s.
    let thread_column = thread % 8 + thread / 32 % 2 * 8;
    let thread_row = thread / 8 % 4 + thread / 64 * 4;

    let mut accumulators = [[S::ZERO; N]; N];
    let mut errors = [[S::ZERO; N]; N];
    let mut prefetched = [prefetch(&a, tile_row, k_start), prefetch(&b, tile_column, k_start)];
    for iteration in 0..(k_end - k_start).div_ceil(tile_k) {
        let [a_tile, b_tile] = &mut stages[iteration % 2];
        store_shared(a_tile, prefetched[0], a_mode, tile_side);
        store_shared(b_tile, prefetched[1], b_mode, tile_side);
        workgroup::barrier();
        let next_k = k_start + (iteration + 1) * tile_k;
        prefetched = [prefetch(&a, tile_row, next_k), prefetch(&b, tile_column, next_k)];
        // The smaller tile has the registers to sum each iteration by itself, which rounds less.
        let mut partial = if N == 4 { [[S::ZERO; N]; N] } else { accumulators };
        #[unroll]
        for k in 0..tile_k {
            let index = |thread_place: usize, i: usize| 4 * thread_place + k * tile_side + i / 4 * 64 + i % 4;
            let a_fragment: [S; N] = std::array::from_fn(|i| a_tile[index(thread_row, i)]);
            let b_fragment: [S; N] = std::array::from_fn(|j| b_tile[index(thread_column, j)]);
            #[unroll]
            for i in 0..N {
                #[unroll]
                for j in 0..N {
                    partial[i][j] = multiply_add(a_fragment[i], b_fragment[j], partial[i][j]);
                }
            }
        }
        #[unroll]
        for element in 0..N * N {
            let i = element / N;
            let j = element % N;
            if compensates {
                errors[i][j] += partial[i][j] - ((accumulators[i][j] + partial[i][j]) - accumulators[i][j]);
            }
            accumulators[i][j] = if N == 4 { accumulators[i][j] + partial[i][j] } else { partial[i][j] };
        }
    }

    let addends = AddendReader::new(addends, epilogue_argument, epilogue_mode);
    let mut epilogue = Epilogue::new(c, function, epilogue_argument, epilogue_mode);
    #[unroll]
    for i in 0..N {
        #[unroll]
        for vec4 in 0..N / 4 {
            let row = tile_row * tile_side + 4 * thread_row + i / 4 * 64 + i % 4;
            let vec4_column = tile_column * tile_side / 4 + thread_column + 16 * vec4;
            let result = |j: usize| {
                if compensates { compensated(accumulators[i][j], errors[i][j]) } else { accumulators[i][j] }
            };
            let results = std::array::from_fn(|j| result(4 * vec4 + j));
            epilogue.store_vec4(
                [layer, row, 4 * vec4_column],
                results,
                addends.load_vec4s(layer, row, 4 * vec4_column),
            );
        }
    }
}

/// With `magnitudes` that are not empty, it is the fallback of a split product.
pub fn launch<T: Number, S: Number, U: Number>(
    job: &Job<T>,
    tile_side: usize,
    magnitudes: &Slice<u32>,
    out: &mut GemmOutput<S, U>,
) -> Result<()> {
    let [a, b] = job.operands;
    let modes = job.load_modes();
    let grid =
        Grid::workgroups([job.n().div_ceil(tile_side), job.m().div_ceil(tile_side), job.split_k.layers()]);
    let kernel = if tile_side == 128 { matmul_blocked::<T, S, U, 8> } else { matmul_blocked::<T, S, U, 4> };
    // Three or more short partitions are accurate enough as they are.
    let SplitK { k, partition_len, .. } = job.split_k;
    let compensates = tile_side < 128 && partition_len >= (k / 2).min(LONG_PARTITION);
    let epilogue_argument = out.argument();
    let epilogue_mode = out.mode();
    let addends = out.addends();
    kernel(
        a.slice,
        b.slice,
        job.loader_arguments(modes),
        modes,
        job.split_k.argument(),
        magnitudes,
        !magnitudes.is_empty(),
        compensates,
        out.c.slice,
        addends,
        out.function.clone(),
        epilogue_argument,
        epilogue_mode,
    )
    .launch(grid)
}
