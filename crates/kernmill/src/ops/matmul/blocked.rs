//! A product for any GPU. A workgroup of 256 threads makes a square tile of the output, from panels of both
//! sides that pass through shared memory, and each thread keeps a block of that tile in registers.

use super::input::{Fetch, Inner, Side, describe, fetch, locate};
use super::job::Job;
use super::output::{Form, Output, Place, Sink, corrected};
use super::pack::suits_splitting;
use crate::ops::numbers::multiply_add;
use crate::{Grid, Number, Result, Slice, device, kernel, workgroup};

/// A shorter part of the inner axis rounds too little to be worth compensating, which takes a sixth longer.
const LONG_PART: usize = 320;

/// Where a thread's four are in a panel that is `side` wide: along the outer axis, and along the inner one.
#[device]
fn share(fetch: Fetch, side: usize) -> (usize, usize) {
    let (t, depth) = (workgroup::thread_index(), 1024 / side);
    if fetch.inner { (t / (depth / 4), t % (depth / 4) * 4) } else { (t % (side / 4) * 4, t / (side / 4)) }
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

/// A thread has `N` rows and columns of a tile, in fours that are 64 apart. If it `stands_by`, it does only
/// what a split product has left. If it `compensates`, it keeps what adding each turn rounds away.
#[kernel(workgroup = 256)]
#[allow(clippy::needless_range_loop)]
fn matmul_blocked<T: Number, S: Number, U: Number, const N: usize>(
    a: &[T],
    b: &[T],
    sides: [Side; 2],
    #[constant] how: [Fetch; 2],
    inner: Inner,
    ranges: &[u32],
    #[constant] stands_by: bool,
    #[constant] compensates: bool,
    c: &mut [U],
    bias: &[U],
    finish: impl Fn(U, U) -> U,
    place: Place<S>,
    #[constant] form: Form,
) {
    let panels = workgroup::shared::<[[[S; 1024]; 2]; 2]>();
    if stands_by && suits_splitting(ranges) {
        return;
    }
    let ([column, row, z], t) = (workgroup::position(), workgroup::thread_index());
    let (side, depth, (batch, start, end)) = (16 * N, 64 / N, locate(z, inner));
    let next = |x: &[T], which: usize, tile: usize, k: usize| {
        let (outer, inner) = share(how[which], side);
        fetch::<T, S>(x, sides[which], how[which], batch, (tile * side + outer, k + inner), end)
    };
    // A subgroup of 32 covers eight fours by four, so that it reads few distinct ones.
    let (x, y) = (t % 8 + t / 32 % 2 * 8, t / 8 % 4 + t / 64 * 4);
    let (mut sums, mut lost) = ([[S::ZERO; N]; N], [[S::ZERO; N]; N]);
    let mut fetched = [next(a, 0, row, start), next(b, 1, column, start)];
    for turn in 0..(end - start).div_ceil(depth) {
        let [left, right] = &mut panels[turn % 2];
        stash(left, fetched[0], how[0], side);
        stash(right, fetched[1], how[1], side);
        workgroup::barrier();
        let ahead = start + (turn + 1) * depth;
        fetched = [next(a, 0, row, ahead), next(b, 1, column, ahead)];
        // The smaller tile has the registers to sum each turn by itself, which rounds less.
        let mut own = if N == 4 { [[S::ZERO; N]; N] } else { sums };
        #[unroll]
        for k in 0..depth {
            let down: [S; N] = std::array::from_fn(|i| left[4 * y + k * side + i / 4 * 64 + i % 4]);
            let across: [S; N] = std::array::from_fn(|j| right[4 * x + k * side + j / 4 * 64 + j % 4]);
            #[unroll]
            for i in 0..N {
                #[unroll]
                for j in 0..N {
                    own[i][j] = multiply_add(down[i], across[j], own[i][j]);
                }
            }
        }
        #[unroll]
        for k in 0..N * N {
            let (i, j) = (k / N, k % N);
            if compensates {
                lost[i][j] += own[i][j] - ((sums[i][j] + own[i][j]) - sums[i][j]);
            }
            sums[i][j] = if N == 4 { sums[i][j] + own[i][j] } else { own[i][j] };
        }
    }
    let mut sink = Sink { c, bias, finish, place, form };
    #[unroll]
    for i in 0..N {
        #[unroll]
        for j in 0..N / 4 {
            let place = [z, row * side + 4 * y + i / 4 * 64 + i % 4, column * side / 4 + x + 16 * j];
            let sum = |k: usize| if compensates { corrected(sums[i][k], lost[i][k]) } else { sums[i][k] };
            sink.put(place, std::array::from_fn(|k| sum(4 * j + k)));
        }
    }
}

/// With `ranges` that are not empty, it stands by for a split product.
pub fn launch<T: Number, S: Number, U: Number>(
    job: &Job<T>,
    side: usize,
    ranges: &Slice<u32>,
    out: &mut Output<S, U>,
) -> Result<()> {
    let ([a, b], (sides, how), (place, form)) = (job.inputs, describe(job.inputs), out.describe());
    let grid = Grid::workgroups([b.shape[1].div_ceil(side), a.shape[1].div_ceil(side), job.layers()]);
    let kernel = if side == 128 { matmul_blocked::<T, S, U, 8> } else { matmul_blocked::<T, S, U, 4> };
    let (c, bias, finish) = (&mut *out.c.slice, out.bias.slice, out.finish.clone());
    // Three or more short parts are accurate enough as they are.
    let compensates = side < 128 && job.inner[1] >= (job.inner[0] / 2).min(LONG_PART);
    kernel(
        a.slice,
        b.slice,
        sides,
        how,
        job.inner,
        ranges,
        !ranges.is_empty(),
        compensates,
        c,
        bias,
        finish,
        place,
        form,
    )
    .launch(grid)
}
