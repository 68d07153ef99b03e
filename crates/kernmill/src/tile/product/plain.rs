//! A product by multiply-adds. A thread takes a few of its columns at a time, and loops over K with those in registers.

use kernmill_lang::tile::{register, register_mut, registers, unrolled};

use crate::tile::layout::{Coordinate, column, column_of_lane, has_quads, lane, own_columns, own_rows};
use crate::tile::number::sealed::Accumulate;
use crate::tile::{Multiplicand, Shared, Tile, instructions};
use crate::{Number, device, with_derivative};

/// So many accumulators hide the latency of a multiply-add, and fit in the 16 vector registers of AVX2.
const BLOCK_COLUMNS: usize = 8;

#[device]
#[track_caller]
#[inline(always)]
pub fn plus_product<T: Multiplicand, const M: usize, const K: usize, const N: usize>(
    accumulator: &Tile<T::Accumulator, M, N>,
    a: &Tile<T, M, K>,
    b: &Shared<T, K, N>,
    is_tf32: bool,
) -> Tile<T::Accumulator, M, N> {
    let cut = |x: T::Accumulator| if is_tf32 { truncate_to_tf32(x.cast()).cast() } else { x };
    let rows = own_rows(M);
    let width = own_columns(N);
    let mut a_rows = registers(rows, |i| whole_row(a, i).map(cut));
    let mut result = *accumulator;
    unrolled(0..width.div_ceil(BLOCK_COLUMNS), |block| {
        let first = block * BLOCK_COLUMNS;
        let columns = BLOCK_COLUMNS.min(width - first);
        // Sums that live only as long as the loop get registers, even while the rest of the tile is spilled.
        let mut sums = registers(rows * columns, |_| T::ZERO.cast::<T::Accumulator>());
        #[unroll(2)]
        for k in 0..K {
            unrolled(0..rows, |i| {
                let left = register_mut(&mut a_rows, i)[k];
                unrolled(0..columns, |j| {
                    let sum = register_mut(&mut sums, i * columns + j);
                    *sum = sum.plus_product(left, cut(b.widened(Coordinate::of(k), column(first + j))));
                });
            });
        }
        let sums = sums;
        unrolled(0..rows * columns, |k| {
            let total = register_mut(&mut result.elements.values, k / columns * width + first + k % columns);
            *total = total.plus(register(sums, k));
        });
    });
    let result = result;
    Tile::from_own(|i, j| result.own(i, j))
}

/// The thread's row of number `i`, with the columns that the rest of its quad holds.
#[device]
#[inline(always)]
fn whole_row<T: Multiplicand, const M: usize, const K: usize>(
    a: &Tile<T, M, K>,
    i: usize,
) -> [T::Accumulator; K] {
    let mut row = [T::ZERO.cast::<T::Accumulator>(); K];
    unrolled(0..own_columns(K), |j| {
        let own: T::Accumulator = a.own(i, j).cast();
        row[column(j).whole()] = own;
        unrolled(1..if has_quads() { 4 } else { 1 }, |mask| {
            row[column_of_lane(lane() ^ mask, j).whole()] =
                instructions::from_opposite_lane(own, mask as u32);
        });
    });
    row
}

/// A gradient passes through it, as through any rounding.
#[device]
fn truncate_to_tf32(x: f32) -> f32 {
    with_derivative(x, |x| f32::from_bits(x.to_bits() & !0x1FFF), |_, seed| seed)
}
