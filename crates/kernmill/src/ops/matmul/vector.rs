//! A vector-matrix product (GEMV), whose speed is that of reading the matrix once.
//!
//! Several threads share each four columns of B, and interleave along K. They add their accumulators through
//! shared memory at the end. The threads are arranged so that a warp's loads are coalesced, whichever way B
//! lies.

use super::epilogue::{AddendReader, Addends, Epilogue, EpilogueArgument, EpilogueMode, GemmOutput};
use super::job::Job;
use super::operand::{LoadMode, Loader, LoaderArgument};
use super::split_k::{Partition, SplitKArgument, partition_of};
use crate::ops::numbers::multiply_add;
use crate::{Grid, Number, Result, kernel, workgroup};

/// The columns that a workgroup computes.
pub fn tile_width(b_is_k_major: bool) -> usize {
    if b_is_k_major { 32 } else { 128 }
}

/// In each iteration a thread takes a block of B that is four columns by four along K.
#[kernel(workgroup = 256)]
fn matmul_vector<T: Number, S: Number, U: Number>(
    a: &[T],
    b: &[T],
    [a_argument, b_argument]: [LoaderArgument; 2],
    #[constant] modes: [LoadMode; 2],
    split_k: SplitKArgument,
    c: &mut [U],
    addends: Addends<U>,
    function: impl Fn(U, U, U, U) -> U,
    epilogue_argument: EpilogueArgument<S>,
    #[constant] epilogue_mode: EpilogueMode,
) {
    let a = Loader::new(a, a_argument, modes[0]);
    let b = Loader::new(b, b_argument, modes[1]);
    let partials = workgroup::shared::<[[S; 4]; 256]>();
    let thread = workgroup::thread_index();
    let [tile, layer] = workgroup::position();
    let k_major = modes[1].k_major;
    // So many threads share four columns, and their indices are so far apart.
    let k_threads = if k_major { 32 } else { 8 };
    let k_thread_stride = if k_major { 1 } else { 32 };
    let k_thread = if k_major { thread % 32 } else { thread / 32 };
    let column_thread = if k_major { thread / 32 } else { thread % 32 };
    let vec4_column = tile * (256 / k_threads) + column_thread;
    let Partition { batch, k_start, k_end } = partition_of(layer, split_k);

    let mut accumulators = [S::ZERO; 4];
    for iteration in 0..(k_end - k_start).div_ceil(4 * k_threads) {
        let k = k_start + 4 * (iteration * k_threads + k_thread);
        let a_fragment = a.load_vec4::<S>(batch, 0, k, k_end);
        let b_fragment: [[S; 4]; 4] = std::array::from_fn(|i| {
            let column = if k_major { 4 * vec4_column + i } else { 4 * vec4_column };
            b.load_vec4::<S>(batch, column, if k_major { k } else { k + i }, k_end)
        });
        #[unroll]
        for element in 0..16 {
            let i = element / 4;
            let j = element % 4;
            let b_element = if k_major { b_fragment[j][i] } else { b_fragment[i][j] };
            accumulators[j] = multiply_add(a_fragment[i], b_element, accumulators[j]);
        }
    }

    partials[thread] = accumulators;
    workgroup::barrier();
    if k_thread == 0 {
        for other in 1..k_threads {
            let partial = partials[(thread + other * k_thread_stride) % 256];
            accumulators = std::array::from_fn(|j| accumulators[j] + partial[j]);
        }
        let addends = AddendReader::new(addends, epilogue_argument, epilogue_mode);
        let mut epilogue = Epilogue::new(c, function, epilogue_argument, epilogue_mode);
        epilogue.store_vec4(
            [layer, 0, 4 * vec4_column],
            accumulators,
            addends.load_vec4s(layer, 0, 4 * vec4_column),
        );
    }
}

pub fn launch<T: Number, S: Number, U: Number>(job: &Job<T>, out: &mut GemmOutput<S, U>) -> Result<()> {
    let [a, b] = job.operands;
    let modes = [a.load_mode_along(true), b.load_mode()];
    let grid = Grid::workgroups([job.n().div_ceil(tile_width(b.is_k_major())), job.split_k.layers()]);
    let epilogue_argument = out.argument();
    let epilogue_mode = out.mode();
    let addends = out.addends();
    matmul_vector(
        a.slice,
        b.slice,
        job.loader_arguments(modes),
        modes,
        job.split_k.argument(),
        out.c.slice,
        addends,
        out.function.clone(),
        epilogue_argument,
        epilogue_mode,
    )
    .launch(grid)
}
