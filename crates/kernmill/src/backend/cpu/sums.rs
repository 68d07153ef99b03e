//! Sums of stored elements, as plain loops.

use kernmill_compiler::target::simd::Simd;

use crate::backend::{Sum, parallel};

/// How many columns one task adds, and into how many a row is folded.
const WIDE: usize = 1024;
const FOLDED: usize = 64;
/// So many rows are added in a chain, and more by halves.
const CHAIN: usize = 32;
/// A task has at least about this many elements.
const TASK: usize = 1 << 16;

pub fn add_up<T: Copy + Default + Send + Sync>(
    simd: Simd,
    threads: usize,
    sum: &Sum,
    input: &[T],
    output: &mut [T],
    add: impl Fn(T, T) -> T + Copy + Sync,
) {
    let &Sum { len, inner, part, .. } = sum;
    let parts = len.div_ceil(part);
    let share = TASK.div_ceil(part).max(WIDE.min(inner));
    parallel::for_each_of(output.chunks_mut(share).enumerate(), threads, |(task, mut totals)| {
        let mut at = task * share;
        while !totals.is_empty() {
            let outer = at / inner / parts;
            let first = at / inner % parts * part;
            let column = at % inner;
            let elements = &input[(outer * len + first) * inner + column..];
            let rows = part.min(len - first);
            let (own, rest) = totals.split_at_mut(totals.len().min(inner - column).min(WIDE));
            match inner {
                1 => own[0] = row(simd, &elements[..rows], add),
                _ => columns::<T, WIDE>(simd, elements, rows, inner, own, add),
            }
            at += own.len();
            totals = rest;
        }
    });
}

fn row<T: Copy + Default>(simd: Simd, elements: &[T], add: impl Fn(T, T) -> T + Copy) -> T {
    let (whole, rest) = elements.as_chunks::<FOLDED>();
    let tail = rest.iter().copied().fold(T::default(), add);
    if whole.is_empty() {
        return tail;
    }
    let mut totals = [T::default(); FOLDED];
    columns::<T, FOLDED>(simd, elements, whole.len(), FOLDED, &mut totals, add);
    for half in [32, 16, 8, 4, 2, 1] {
        (0..half).for_each(|k| totals[k] = add(totals[k], totals[k + half]));
    }
    add(totals[0], tail)
}

/// Sets each of at most `N` totals to the sum of its column.
fn columns<T: Copy + Default, const N: usize>(
    simd: Simd,
    elements: &[T],
    rows: usize,
    stride: usize,
    totals: &mut [T],
    add: impl Fn(T, T) -> T + Copy,
) {
    let accumulate = |totals: &mut [T], row: &[T]| {
        totals.iter_mut().zip(row).for_each(|(total, &x)| *total = add(*total, x))
    };
    if rows > CHAIN {
        let mut later = [T::default(); N];
        columns::<T, N>(simd, elements, rows / 2, stride, totals, add);
        columns::<T, N>(
            simd,
            &elements[rows / 2 * stride..],
            rows - rows / 2,
            stride,
            &mut later[..totals.len()],
            add,
        );
        return accumulate(totals, &later);
    }
    simd.run(
        #[inline(always)]
        move || {
            // With a constant length they stay in registers.
            if N == FOLDED {
                let mut own = [T::default(); N];
                (0..rows).for_each(|row| accumulate(&mut own, &elements[row * N..][..N]));
                return totals.copy_from_slice(&own);
            }
            totals.fill(T::default());
            (0..rows).for_each(|row| accumulate(totals, &elements[row * stride..]));
        },
    );
}
