//! A product for any GPU. A workgroup of 256 threads makes a square tile of the output, from panels of both
//! sides that pass through shared memory, and each thread keeps a block of that tile in registers.

use super::{Gemm, Matrix};
use crate::runtime::call::NARROW_INDICES;
use crate::{Element, Error, ErrorKind, Grid, Number, Result, Slice, device, kernel, thread, workgroup};

/// A GPU is full with about this many workgroups.
const WORKGROUPS: usize = 256;
/// No part of a split inner axis is shorter.
const SHORTEST_PART: usize = 256;

/// How the elements of one side are fetched, four to a thread.
#[derive(Clone, Copy, Element)]
#[repr(C)]
struct Fetch {
    /// The four lie along the inner axis, and not across it.
    inner: bool,
    /// They lie side by side from a multiple of four, and are all in the matrix or all out of it.
    wide: bool,
}

/// One side: its outer length, and its strides along the batch, the outer axis and the inner one. If it is
/// fetched wide, all but the stride of 1 count fours.
type Side = (usize, [usize; 3]);

/// Where a thread's four are in a panel that is `side` wide: along the outer axis, and along the inner one.
#[device]
fn share(fetch: Fetch, side: usize) -> (usize, usize) {
    let (t, depth) = (workgroup::thread_index(), 1024 / side);
    if fetch.inner { (t / (depth / 4), t % (depth / 4) * 4) } else { (t % (side / 4) * 4, t / (side / 4)) }
}

/// Four elements from `(outer, inner)` on. Beyond `end` they are zero. Beyond the outer length they are any, since
/// their products are never stored.
#[device]
fn fetch<T: Number, S: Number>(
    x: &[T],
    (len, strides): Side,
    how: Fetch,
    batch: usize,
    (outer, inner): (usize, usize),
    end: usize,
) -> [S; 4] {
    std::array::from_fn(|j| {
        let (i, k) = if how.wide {
            (outer, inner)
        } else if how.inner {
            (outer, inner + j)
        } else {
            (outer + j, inner)
        };
        let at = match (how.wide, how.inner) {
            (true, true) => 4 * (batch * strides[0] + i.min(len - 1) * strides[1] + k.min(end - 1) / 4) + j,
            (true, false) => 4 * (batch * strides[0] + i.min(len - 1) / 4 + k.min(end - 1) * strides[2]) + j,
            _ => batch * strides[0] + i.min(len - 1) * strides[1] + k.min(end - 1) * strides[2],
        };
        // SAFETY: both coordinates are within the matrix, which the host has found to be within `x`.
        let element = unsafe { *x.get_unchecked(at) };
        if k < end { element.cast() } else { S::ZERO }
    })
}

/// In shared memory a panel has the outer axis fastest.
#[device]
fn stash<S: Number>(panel: &mut [S; 1024], four: [S; 4], how: Fetch, side: usize) {
    let (outer, inner) = share(how, side);
    #[unroll]
    for j in 0..4 {
        panel
            [if how.inner { (inner + j) * side + outer } else { 4 * (inner * (side / 4) + outer / 4) + j }] =
            four[j];
    }
}

/// A thread has `N` rows and columns of a tile, in fours that are 64 apart. The grid's z counts the batch,
/// and then the parts of the inner axis, each of which has an output of its own.
#[kernel(workgroup = 256)]
#[allow(clippy::too_many_arguments, clippy::needless_range_loop)]
fn matmul<T: Number, S: Number, U: Number, const N: usize>(
    a: &[T],
    b: &[T],
    c: &mut [U],
    sides: [Side; 2],
    #[constant] how: [Fetch; 2],
    inner: [usize; 3],
    strides: [usize; 3],
    factors: [S; 2],
) {
    let panels = workgroup::shared::<[[[S; 1024]; 2]; 2]>();
    let ([column, row, z], t, [len, part, batches]) =
        (workgroup::position(), workgroup::thread_index(), inner);
    let (side, depth, batch, start) = (16 * N, 64 / N, z % batches, z / batches * part);
    let end = len.min(start + part);
    let next = |x: &[T], which: usize, tile: usize, k: usize| {
        let (outer, inner) = share(how[which], side);
        fetch::<T, S>(x, sides[which], how[which], batch, (tile * side + outer, k + inner), end)
    };
    // A subgroup of 32 covers eight fours by four, so that it reads few distinct ones.
    let (x, y) = (t % 8 + t / 32 % 2 * 8, t / 8 % 4 + t / 64 * 4);
    let mut sums = [[S::ZERO; N]; N];
    let mut fetched = [next(a, 0, row, start), next(b, 1, column, start)];
    for turn in 0..(end - start).div_ceil(depth) {
        let [left, right] = &mut panels[turn % 2];
        stash(left, fetched[0], how[0], side);
        stash(right, fetched[1], how[1], side);
        workgroup::barrier();
        let ahead = start + (turn + 1) * depth;
        fetched = [next(a, 0, row, ahead), next(b, 1, column, ahead)];
        #[unroll]
        for k in 0..depth {
            let down: [S; N] = std::array::from_fn(|i| left[4 * y + k * side + i / 4 * 64 + i % 4]);
            let across: [S; N] = std::array::from_fn(|j| right[4 * x + k * side + j / 4 * 64 + j % 4]);
            #[unroll]
            for i in 0..N {
                #[unroll]
                for j in 0..N {
                    sums[i][j] += down[i] * across[j];
                }
            }
        }
    }
    #[unroll]
    for i in 0..N {
        #[unroll]
        for j in 0..N {
            let (m, n) =
                (row * side + 4 * y + i / 4 * 64 + i % 4, column * side + 4 * x + j / 4 * 64 + j % 4);
            if m < sides[0].0 && n < sides[1].0 {
                // SAFETY: it is within the matrix, which the host has found to be within `c`.
                scale(
                    unsafe { c.get_unchecked_mut(z * strides[0] + m * strides[1] + n * strides[2]) },
                    sums[i][j],
                    factors,
                );
            }
        }
    }
}

#[device]
fn scale<S: Number, U: Number>(out: &mut U, sum: S, [alpha, beta]: [S; 2]) {
    *out = if beta == S::ZERO { alpha * sum } else { alpha * sum + beta * out.cast::<S>() }.cast();
}

/// Adds up the parts, in order. There may be none.
#[kernel]
fn matmul_parts<S: Number, T: Number>(
    parts: &[S],
    count: usize,
    c: &mut [T],
    strides: [usize; 3],
    factors: [S; 2],
) {
    let ([n, m, batch], [width, height, batches]) = (thread::position(), thread::extent());
    let sum = (0..count).map(|part| parts[part * width * height * batches + thread::index()]).sum();
    scale(&mut c[batch * strides[0] + m * strides[1] + n * strides[2]], sum, factors);
}

/// `matrix` has its outer axis before its inner one.
fn describe<T: Number>(Matrix { shape, strides, .. }: Matrix<&Slice<T>>) -> (Side, Fetch) {
    let strides = [0, 1, 2].map(|axis| if shape[axis] == 1 { 0 } else { strides[axis] });
    let along = if strides[1] == 1 { 1 } else { 2 };
    let wide = strides[along] == 1
        && shape[along].is_multiple_of(4)
        && [0, 3 - along].iter().all(|&axis| strides[axis].is_multiple_of(4));
    (
        (shape[1], strides.map(|stride| if wide { stride / 4 } else { stride })),
        Fetch { inner: along == 2, wide },
    )
}

/// It accumulates in `S`.
pub fn launch<T: Number, S: Number>(
    Gemm { a, b, alpha, beta }: Gemm<T>,
    c: Matrix<&mut Slice<T>>,
) -> Result<()> {
    let (device, [batches, m, n], k, factors) =
        (c.slice.device().clone(), c.shape, a.shape[2], [alpha, beta].map(Number::cast::<S>));
    if k as u64 >= NARROW_INDICES {
        return Err(Error::new(
            ErrorKind::Limit,
            format!("gemm: an inner size of {k} is beyond the limit of 2^31"),
        ));
    }
    let tiles = |side: usize| batches * m.div_ceil(side) * n.div_ceil(side);
    // A block of 8 by 8 sums of 64 bits would leave too few registers.
    let side = if size_of::<S>() == 4 && m.min(n) > 64 && tiles(128) >= WORKGROUPS / 2 { 128 } else { 64 };
    let part = k
        .div_ceil((WORKGROUPS / tiles(side)).clamp(1, (k / SHORTEST_PART).max(1)))
        .next_multiple_of(16)
        .max(16);
    let (count, ((left, from_left), (right, from_right))) =
        (k.div_ceil(part), (describe(a), describe(b.transposed())));
    let grid = Grid::workgroups([n.div_ceil(side), m.div_ceil(side), batches * count]);
    let (sides, how, inner) = ([left, right], [from_left, from_right], [k, part, batches]);
    let strides = [0, 1, 2].map(|axis| if c.shape[axis] == 1 { 0 } else { c.strides[axis] });
    match count {
        1 if side == 128 => {
            matmul::<T, S, T, 8>(a.slice, b.slice, c.slice, sides, how, inner, strides, factors).launch(grid)
        }
        1 => {
            matmul::<T, S, T, 4>(a.slice, b.slice, c.slice, sides, how, inner, strides, factors).launch(grid)
        }
        _ => {
            let (mut parts, grid) = (
                device.zeros(count * batches * m * n)?,
                Grid::workgroups([n.div_ceil(64), m.div_ceil(64), batches * count]),
            );
            matmul::<T, S, S, 4>(
                a.slice,
                b.slice,
                &mut parts,
                sides,
                how,
                inner,
                [m * n, n, 1],
                [S::ONE, S::ZERO],
            )
            .launch(grid)?;
            matmul_parts(&parts, count, c.slice, strides, factors).launch([n, m, batches])
        }
    }
}
