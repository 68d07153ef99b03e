//! Products by the `matrixmultiply` crate, with the output's tiles spread over the cores.

use kernmill_compiler::target::batches::BATCH_ALIGNMENT;

use super::matrices::{Accumulator, HostMatrix, HostProduct};
use crate::Result;
use crate::backend::cpu::heap;
use crate::backend::parallel;

/// A tile is not halved below this many multiply-adds.
const SMALLEST: usize = 1 << 18;
/// `matrixmultiply` packs at most 256 x 1024 elements of B and 64 x 256 of A at a time.
const PACKED_DEPTH: usize = 256;
const PACKED_LINES: usize = 1024 + 64;
/// The longest side of a tile that is gone over again, by an epilogue or to round it to 16 bits. Smaller tiles lose more by
/// packing their operands anew than they gain from a nearer cache.
const LONGEST_IN_CACHE: usize = 1024;

/// A part of the output, and the rows of A and the columns of B that it takes.
struct OutputTile<S> {
    a: HostMatrix<S>,
    b: HostMatrix<S>,
    c: HostMatrix<S>,
    rows: usize,
    columns: usize,
}

pub fn multiply<S: Accumulator>(product: &HostProduct<S>, threads: usize) -> Result<()> {
    let &HostProduct { batches, m, n, k, a, b, c, .. } = product;
    let longest = if a.is_narrow() || product.epilogue.is_some() { LONGEST_IN_CACHE } else { usize::MAX };
    let mut rows = m.div_ceil(m.div_ceil(longest));
    let mut columns = n.div_ceil(n.div_ceil(longest)).next_multiple_of(BATCH_ALIGNMENT).min(n);
    // Each tile packs its own panels, so there are as few and as square as will keep the cores busy.
    while batches * m.div_ceil(rows) * n.div_ceil(columns) < threads
        && (rows * columns).saturating_mul(k) > SMALLEST
        && rows.max(columns) > BATCH_ALIGNMENT
    {
        let longer = if rows >= columns { &mut rows } else { &mut columns };
        *longer = longer.div_ceil(2).next_multiple_of(BATCH_ALIGNMENT);
    }
    let down = m.div_ceil(rows);
    let across = n.div_ceil(columns);
    let packed = k.min(PACKED_DEPTH) * (rows + columns).min(PACKED_LINES);
    let widened = if a.is_narrow() { rows * columns + k.min(PACKED_DEPTH) * (rows + columns) } else { 0 };
    heap::ensure_room(size_of::<S>() * (packed + widened) * threads.min(batches * down * across))?;
    parallel::for_each(batches * down * across, threads, &|number| {
        let batch = number / across / down;
        let row = number / across % down * rows;
        let column = number % across * columns;
        let tile = OutputTile {
            a: a.skip([batch, row, 0]),
            b: b.skip([batch, 0, column]),
            c: c.skip([batch, row, column]),
            rows: rows.min(m - row),
            columns: columns.min(n - column),
        };
        // SAFETY: the tile is within the matrices, and has its own part of the output.
        unsafe {
            if a.is_narrow() { tile.multiply_widened(product) } else { tile.multiply_in_place(product) }
        }
        product.finish(batch, row..row + tile.rows, column..column + tile.columns);
    });
    Ok(())
}

/// A matrix as `matrixmultiply` takes it.
struct StridedPointer<S> {
    start: *mut S,
    row: isize,
    column: isize,
}

impl<S: Accumulator> StridedPointer<S> {
    fn of(matrix: HostMatrix<S>) -> Self {
        Self { start: matrix.start(), row: matrix.strides[1] as isize, column: matrix.strides[2] as isize }
    }

    fn row_major(elements: &mut [S], columns: usize) -> Self {
        Self { start: elements.as_mut_ptr(), row: columns as isize, column: 1 }
    }

    /// Widens a corner of `matrix` into `buffer`, in the order in which it lies.
    ///
    /// # Safety
    /// The matrix has so many rows and columns.
    unsafe fn widened(matrix: HostMatrix<S>, [rows, columns]: [usize; 2], buffer: &mut [S]) -> Self {
        let is_row_major = matrix.is_row_major();
        let (lines, len) = if is_row_major { (matrix, columns) } else { (matrix.transposed(), rows) };
        for (line, elements) in buffer[..rows * columns].chunks_mut(len).enumerate() {
            // SAFETY: by the caller.
            unsafe { lines.skip([0, line, 0]).copy_row(elements) };
        }
        let Self { start, row, column } = Self::row_major(buffer, len);
        if is_row_major { Self { start, row, column } } else { Self { start, row: column, column: row } }
    }
}

impl<S: Accumulator> OutputTile<S> {
    /// `c = alpha * a * b + beta * c`, over `depth` terms.
    unsafe fn gemm(&self, depth: usize, [alpha, beta]: [S; 2], [a, b, c]: [StridedPointer<S>; 3]) {
        // SAFETY: by the caller.
        unsafe {
            S::GEMM(
                self.rows,
                depth,
                self.columns,
                alpha,
                a.start,
                a.row,
                a.column,
                b.start,
                b.row,
                b.column,
                beta,
                c.start,
                c.row,
                c.column,
            )
        }
    }

    unsafe fn multiply_in_place(&self, product: &HostProduct<S>) {
        // SAFETY: by the caller.
        unsafe {
            self.gemm(
                product.k,
                [product.alpha, product.beta],
                [self.a, self.b, self.c].map(StridedPointer::of),
            )
        }
    }

    unsafe fn multiply_widened(&self, product: &HostProduct<S>) {
        let &Self { rows, columns, .. } = self;
        let mut accumulators = vec![S::ZERO; rows * columns];
        let [mut a_buffer, mut b_buffer] =
            [rows, columns].map(|lines| vec![S::ZERO; lines * product.k.min(PACKED_DEPTH)]);
        for first in (0..product.k).step_by(PACKED_DEPTH) {
            let depth = PACKED_DEPTH.min(product.k - first);
            // SAFETY: by the caller, and the buffers have those shapes.
            unsafe {
                let a = StridedPointer::widened(self.a.skip([0, 0, first]), [rows, depth], &mut a_buffer);
                let b = StridedPointer::widened(self.b.skip([0, first, 0]), [depth, columns], &mut b_buffer);
                self.gemm(depth, [S::ONE; 2], [a, b, StridedPointer::row_major(&mut accumulators, columns)]);
            }
        }
        for (row, accumulators) in accumulators.chunks(columns).enumerate() {
            // SAFETY: by the caller.
            unsafe { product.write_row(self.c.skip([0, row, 0]), accumulators) };
        }
    }
}
