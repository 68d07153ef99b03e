//! One row by a matrix, which is bound by reading that matrix once.

use super::input::{Fetch, Inner, Side, fetch, locate};
use super::job::Job;
use super::output::{Form, Output, Place, Sink};
use crate::ops::numbers::multiply_add;
use crate::{Grid, Number, Result, kernel, workgroup};

/// The columns that a workgroup makes. Its neighbouring threads read neighbouring elements.
pub fn width(runs_inward: bool) -> usize {
    if runs_inward { 32 } else { 128 }
}

/// In each turn a thread takes four columns by four along the inner axis.
#[kernel(workgroup = 256)]
fn matmul_vector<T: Number, S: Number, U: Number>(
    a: &[T],
    b: &[T],
    sides: [Side; 2],
    #[constant] how: [Fetch; 2],
    inner: Inner,
    c: &mut [U],
    bias: &[U],
    finish: impl Fn(U, U) -> U,
    place: Place<S>,
    #[constant] form: Form,
) {
    let (pooled, t) = (workgroup::shared::<[[S; 4]; 256]>(), workgroup::thread_index());
    let ([tile, z], inward) = (workgroup::position(), how[1].inner);
    // The threads that share four columns, and how far apart they are.
    let (team, apart) = if inward { (32, 1) } else { (8, 32) };
    let (member, own) = if inward { (t % 32, t / 32) } else { (t / 32, t % 32) };
    let (four, (batch, start, end)) = (tile * (256 / team) + own, locate(z, inner));
    let mut sums = [S::ZERO; 4];
    for turn in 0..(end - start).div_ceil(4 * team) {
        let k = start + 4 * (turn * team + member);
        let row = fetch::<T, S>(a, sides[0], how[0], batch, (0, k), end);
        let block: [[S; 4]; 4] = std::array::from_fn(|i| {
            fetch(b, sides[1], how[1], batch, if inward { (4 * four + i, k) } else { (4 * four, k + i) }, end)
        });
        #[unroll]
        for step in 0..16 {
            let (i, j) = (step / 4, step % 4);
            sums[j] = multiply_add(row[i], if inward { block[j][i] } else { block[i][j] }, sums[j]);
        }
    }
    pooled[t] = sums;
    workgroup::barrier();
    if member == 0 {
        for other in 1..team {
            let more = pooled[(t + other * apart) % 256];
            sums = std::array::from_fn(|j| sums[j] + more[j]);
        }
        Sink { c, bias, finish, place, form }.put([z, 0, four], sums);
    }
}

pub fn launch<T: Number, S: Number, U: Number>(job: &Job<T>, out: &mut Output<S, U>) -> Result<()> {
    let ([a, b], (place, form)) = (job.inputs, out.describe());
    let ((row, from_row), (matrix, how)) = (a.fetched(true), b.fetched(b.runs_inward()));
    let grid = Grid::workgroups([b.shape[1].div_ceil(width(how.inner)), job.layers()]);
    let (c, bias, finish) = (&mut *out.c.slice, out.bias.slice, out.finish.clone());
    matmul_vector(a.slice, b.slice, [row, matrix], [from_row, how], job.inner, c, bias, finish, place, form)
        .launch(grid)
}
