//! One row times a matrix, which reads the matrix once and packs nothing.

use kernmill_compiler::target::batches::BATCH_ALIGNMENT;
use kernmill_compiler::target::simd::Simd;

use super::matrices::{Accumulator, HostMatrix, HostProduct};
use crate::Result;
use crate::backend::parallel;

/// The most elements that are handled at a time. A few such runs fit in the nearest cache.
const RUN: usize = 2048;
/// So many terms are added in a chain, before their sum joins the total.
const CHAIN: usize = 128;
/// A task has at least about this many elements of the matrix.
const TASK: usize = 1 << 16;
/// The partial sums of a dot product, which are enough to keep a core's adders busy.
const PARTIALS: usize = 32;

pub fn multiply<S: Accumulator>(product: &HostProduct<S>, simd: Simd, threads: usize) -> Result<()> {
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
                add_rows(simd, a, b, k, &mut accumulators)
            } else {
                dot_columns(simd, a, b, k, &mut accumulators)
            }
            product.write_row(product.c.skip([batch, 0, column]), &accumulators);
        }
        product.finish(batch, 0..1, column..column + accumulators.len());
    });
    Ok(())
}

/// Adds up B's rows, each times its element of A.
unsafe fn add_rows<S: Accumulator>(
    simd: Simd,
    a: HostMatrix<S>,
    b: HostMatrix<S>,
    k: usize,
    totals: &mut [S],
) {
    let len = totals.len();
    let mut buffers = vec![S::ZERO; 5 * len];
    let (sums, buffers) = buffers.split_at_mut(len);
    for first in (0..k).step_by(CHAIN) {
        let mut weights = [S::ZERO; CHAIN];
        // SAFETY: by the caller, here and below.
        let weights = unsafe { a.skip([0, 0, first]).row(&mut weights[..CHAIN.min(k - first)]) };
        let (fours, rest) = weights.as_chunks::<4>();
        sums.fill(S::ZERO);
        // Four rows at a time are four streams from memory, and a quarter as many trips over the sums.
        for (start, &[w0, w1, w2, w3]) in (first..).step_by(4).zip(fours) {
            let mut buffers = buffers.chunks_mut(len);
            let [r0, r1, r2, r3] = [0, 1, 2, 3].map(|row| {
                // SAFETY: as above.
                unsafe { b.skip([0, start + row, 0]).row(buffers.next().expect("there are four")) }
            });
            simd.run(
                #[inline(always)]
                || {
                    for ((((sum, &x0), &x1), &x2), &x3) in sums.iter_mut().zip(r0).zip(r1).zip(r2).zip(r3) {
                        *sum = *sum + ((w0 * x0 + w1 * x1) + (w2 * x2 + w3 * x3));
                    }
                },
            );
        }
        for (row, &weight) in (first + 4 * fours.len()..).zip(rest) {
            // SAFETY: as above.
            let row = unsafe { b.skip([0, row, 0]).row(&mut buffers[..len]) };
            sums.iter_mut().zip(row).for_each(|(sum, &x)| *sum = *sum + weight * x);
        }
        totals.iter_mut().zip(&*sums).for_each(|(total, &sum)| *total = *total + sum);
    }
}

/// Takes the dot product of A with each of B's columns.
unsafe fn dot_columns<S: Accumulator>(
    simd: Simd,
    a: HostMatrix<S>,
    b: HostMatrix<S>,
    k: usize,
    totals: &mut [S],
) {
    /// So much of A is widened at a time. Each column is read in stretches of this length.
    const STRETCH: usize = 8 * RUN;
    let mut weights = vec![S::ZERO; k.min(STRETCH)];
    let mut buffer = vec![S::ZERO; k.min(RUN)];
    for first in (0..k).step_by(STRETCH) {
        // SAFETY: by the caller, here and below.
        let weights = unsafe { a.skip([0, 0, first]).row(&mut weights[..STRETCH.min(k - first)]) };
        for (column, total) in totals.iter_mut().enumerate() {
            for (start, weights) in (first..).step_by(RUN).zip(weights.chunks(RUN)) {
                // SAFETY: as above.
                let run =
                    unsafe { b.transposed().skip([0, column, start]).row(&mut buffer[..weights.len()]) };
                *total = *total + dot(simd, weights, run);
            }
        }
    }
}

fn dot<S: Accumulator>(simd: Simd, x: &[S], y: &[S]) -> S {
    let [(x, x_rest), (y, y_rest)] = [x, y].map(<[S]>::as_chunks::<PARTIALS>);
    let mut partials = simd.run(
        #[inline(always)]
        || {
            x.iter()
                .zip(y)
                .fold([S::ZERO; PARTIALS], |sums, (x, y)| std::array::from_fn(|j| sums[j] + x[j] * y[j]))
        },
    );
    partials.iter_mut().zip(x_rest).zip(y_rest).for_each(|((sum, &x), &y)| *sum = *sum + x * y);
    for half in [16, 8, 4, 2, 1] {
        (0..half).for_each(|j| partials[j] = partials[j] + partials[j + half]);
    }
    partials[0]
}
