//! One row times a matrix, which reads the matrix once and packs nothing.

use kernmill_compiler::target::batches::BATCH_ALIGNMENT;
use kernmill_compiler::target::simd::Simd;

use super::matrices::{Accumulator, HostMatrix, HostProduct};
use super::widen::{LANES, Widen};
use crate::Result;
use crate::backend::parallel;

/// The most elements that are handled at a time. A few such runs fit in the nearest cache.
const RUN: usize = 2048;
/// So many terms are added in a chain, before their sum joins the total.
const CHAIN: usize = 128;
/// A task has at least about this many elements of the matrix.
const TASK: usize = 1 << 16;
/// So many rows are added at a time. They are as many streams from memory, and spare trips over the sums.
const ROWS: usize = 8;
/// The partial sums of a dot product, which are enough to keep a core's adders busy.
const PARTIALS: usize = 32;

/// The matrices have `T`s.
pub fn multiply<T: Widen<S>, S: Accumulator>(
    product: &HostProduct<S>,
    simd: Simd,
    threads: usize,
) -> Result<()> {
    let &HostProduct { batches, n, k, b, .. } = product;
    let adds_rows = b.is_row_major() && n > 1;
    let share = n.div_ceil(threads.div_ceil(batches)).max(TASK.div_ceil(k));
    let tasks = n.div_ceil(share.min(RUN));
    let width = n.div_ceil(tasks).next_multiple_of(if adds_rows || product.epilogue.is_some() {
        BATCH_ALIGNMENT
    } else {
        1
    });
    let tasks = n.div_ceil(width);
    parallel::for_each(batches * tasks, threads, &|task| {
        let batch = task / tasks;
        let column = task % tasks * width;
        let [a, b] = [product.a.skip([batch, 0, 0]), b.skip([batch, 0, column])];
        let mut accumulators = vec![S::ZERO; width.min(n - column)];
        // SAFETY: these are within the matrices, and each task has its own columns of the output.
        unsafe {
            if adds_rows {
                add_rows::<T, S>(simd, a, b, k, &mut accumulators)
            } else {
                dot_columns::<T, S>(simd, a, b, k, &mut accumulators)
            }
            product.write_row(product.c.skip([batch, 0, column]), &accumulators);
        }
        product.finish(batch, 0..1, column..column + accumulators.len());
    });
    Ok(())
}

/// Adds up B's rows, each times its element of A.
unsafe fn add_rows<T: Widen<S>, S: Accumulator>(
    simd: Simd,
    a: HostMatrix<S>,
    b: HostMatrix<S>,
    k: usize,
    totals: &mut [S],
) {
    let len = totals.len();
    let mut sums = vec![S::ZERO; len];
    let mut buffers = vec![T::ZERO; ROWS * len];
    for first in (0..k).step_by(CHAIN) {
        let mut weights = [S::ZERO; CHAIN];
        // SAFETY: by the caller, here and below.
        let weights = unsafe { a.skip([0, 0, first]).row(&mut weights[..CHAIN.min(k - first)]) };
        let (groups, rest) = weights.as_chunks::<ROWS>();
        sums.fill(S::ZERO);
        for (start, &weights) in (first..).step_by(ROWS).zip(groups) {
            let mut buffers = buffers.chunks_mut(len);
            let rows = std::array::from_fn(|row| {
                // SAFETY: as above.
                unsafe { b.skip([0, start + row, 0]).stored_row(buffers.next().expect("each row has one")) }
            });
            add_group(simd, weights, rows, &mut sums);
        }
        for (row, &weight) in (first + ROWS * groups.len()..).zip(rest) {
            // SAFETY: as above.
            let row = unsafe { b.skip([0, row, 0]).stored_row(&mut buffers[..len]) };
            sums.iter_mut().zip(row).for_each(|(sum, &x)| *sum += weight * x.cast());
        }
        totals.iter_mut().zip(&sums).for_each(|(total, &sum)| *total += sum);
    }
}

fn add_group<T: Widen<S>, S: Accumulator>(
    simd: Simd,
    weights: [S; ROWS],
    rows: [&[T]; ROWS],
    sums: &mut [S],
) {
    let (vectors, rest) = sums.as_chunks_mut::<LANES>();
    for (column, sum) in (LANES * vectors.len()..).zip(rest) {
        weights.iter().zip(rows).for_each(|(&weight, row)| *sum += weight * row[column].cast());
    }
    let rows = rows.map(|row| row.as_chunks::<LANES>().0);
    simd.run(
        #[inline(always)]
        move || {
            for (column, sums) in vectors.iter_mut().enumerate() {
                // Each iteration is one vector already. Without this, LLVM interleaves several, and takes three times as long.
                std::hint::black_box(());
                let mut in_register = *sums;
                for (&weight, row) in weights.iter().zip(&rows) {
                    for (sum, x) in in_register.iter_mut().zip(T::widen_all(simd, row[column])) {
                        *sum += weight * x;
                    }
                }
                *sums = in_register;
            }
        },
    );
}

/// Takes the dot product of A with each of B's columns.
unsafe fn dot_columns<T: Widen<S>, S: Accumulator>(
    simd: Simd,
    a: HostMatrix<S>,
    b: HostMatrix<S>,
    k: usize,
    totals: &mut [S],
) {
    /// So much of A is widened at a time. Each column is read in stretches of this length.
    const STRETCH: usize = 8 * RUN;
    let mut weights = vec![S::ZERO; k.min(STRETCH)];
    let mut buffer = vec![T::ZERO; k.min(RUN)];
    for first in (0..k).step_by(STRETCH) {
        // SAFETY: by the caller, here and below.
        let weights = unsafe { a.skip([0, 0, first]).row(&mut weights[..STRETCH.min(k - first)]) };
        for (column, total) in totals.iter_mut().enumerate() {
            for (start, weights) in (first..).step_by(RUN).zip(weights.chunks(RUN)) {
                // SAFETY: as above.
                let run = unsafe {
                    b.transposed().skip([0, column, start]).stored_row(&mut buffer[..weights.len()])
                };
                *total += dot(simd, weights, run);
            }
        }
    }
}

fn dot<T: Widen<S>, S: Accumulator>(simd: Simd, x: &[S], y: &[T]) -> S {
    let (x, x_rest) = x.as_chunks::<PARTIALS>();
    let (y, y_rest) = y.as_chunks::<PARTIALS>();
    let mut partials = simd.run(
        #[inline(always)]
        move || {
            let mut partials = [S::ZERO; PARTIALS];
            for (x, y) in x.iter().zip(y) {
                let vectors = x.as_chunks::<LANES>().0.iter().zip(y.as_chunks().0);
                for (sums, (x, &y)) in partials.as_chunks_mut::<LANES>().0.iter_mut().zip(vectors) {
                    for ((sum, &x), y) in sums.iter_mut().zip(x).zip(T::widen_all(simd, y)) {
                        *sum += x * y;
                    }
                }
            }
            partials
        },
    );
    partials.iter_mut().zip(x_rest).zip(y_rest).for_each(|((sum, &x), &y)| *sum += x * y.cast());
    for half in [16, 8, 4, 2, 1] {
        (0..half).for_each(|j| partials[j] += partials[j + half]);
    }
    partials[0]
}
