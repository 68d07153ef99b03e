//! Matrix products, by the `matrixmultiply` crate, with the output's tiles spread over the cores.

use kernmill_lang::abi::types::Scalar;

use super::heap;
use crate::Result;
use crate::backend::{Product, parallel};

/// A tile is not halved below this many multiply-adds.
const SMALLEST: usize = 1 << 18;
/// `matrixmultiply` packs at most 256 x 1024 elements of B and 64 x 256 of A at a time.
const PACKED_DEPTH: usize = 256;
const PACKED_LINES: usize = 1024 + 64;

/// `starts` are the addresses of the three matrices.
///
/// # Safety
/// Each lies within its memory, and no two of the output's elements are the same.
pub unsafe fn multiply(threads: usize, starts: [usize; 3], product: &Product) -> Result<()> {
    let &Product { scalar, batches, m, n, k, strides, alpha, beta, .. } = product;
    let mut rows = m;
    let mut columns = n;
    // Each tile packs its own panels, so there are as few and as square as will keep the cores busy.
    while batches * m.div_ceil(rows) * n.div_ceil(columns) < threads
        && (rows * columns).saturating_mul(k) > SMALLEST
        && rows.max(columns) > 32
    {
        let longer = if rows >= columns { &mut rows } else { &mut columns };
        *longer = longer.div_ceil(2).next_multiple_of(16);
    }
    let down = m.div_ceil(rows);
    let across = n.div_ceil(columns);
    let packed = scalar.size() * k.min(PACKED_DEPTH) * (rows + columns).min(PACKED_LINES);
    heap::ensure_room(packed * threads.min(batches * down * across))?;
    parallel::for_each(batches * down * across, threads, &|tile| {
        let batch = tile / across / down;
        let row = tile / across % down * rows;
        let column = tile % across * columns;
        let places = [[batch, row, 0], [batch, 0, column], [batch, row, column]];
        let offset = |side: usize| {
            (0..3).fold(0usize, |offset, axis| {
                offset.wrapping_add(places[side][axis].wrapping_mul(strides[side][axis]))
            })
        };
        let [a, b, c] = [0, 1, 2].map(|side| {
            std::ptr::with_exposed_provenance_mut::<u8>(starts[side])
                .wrapping_add(offset(side).wrapping_mul(scalar.size()))
        });
        let [a_strides, b_strides, c_strides] =
            strides.map(|[_, row, column]| [row as isize, column as isize]);
        let tile_rows = rows.min(m - row);
        let tile_columns = columns.min(n - column);
        macro_rules! call {
            ($gemm:ident, $ty:ty) => {
                matrixmultiply::$gemm(
                    tile_rows,
                    k,
                    tile_columns,
                    alpha as $ty,
                    a.cast(),
                    a_strides[0],
                    a_strides[1],
                    b.cast(),
                    b_strides[0],
                    b_strides[1],
                    beta as $ty,
                    c.cast(),
                    c_strides[0],
                    c_strides[1],
                )
            };
        }
        // SAFETY: by the caller, and each tile has its own part of the output.
        unsafe { if scalar == Scalar::F32 { call!(sgemm, f32) } else { call!(dgemm, f64) } }
    });
    Ok(())
}
