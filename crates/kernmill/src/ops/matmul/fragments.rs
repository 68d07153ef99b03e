//! A product on fragments, for tensor cores and cooperative matrices. A workgroup's teams stand in two rows, and
//! each keeps `R` by 2 fragments of the tile.

use super::input::{Fetch, Inner, Side, describe, fetch, locate};
use super::job::Job;
use super::output::{Form, Output, Place, Sink};
use super::pack::{pair, pairs, suits_splitting};
use crate::fragment::{self, Factor, Left, Panel, Right, Sums};
use crate::{Grid, Number, Result, Slice, device, kernel, workgroup};

/// One side's share of a tile for some turns, lying as it does in its buffer.
struct Stages<F: 'static> {
    panel: Panel<F>,
    inward: bool,
    /// Of one turn.
    blocks: [usize; 2],
}

#[device]
impl<F: Factor> Stages<F> {
    fn new(how: Fetch, outer: usize, depth: usize, stages: usize) -> Self {
        let blocks = if how.inner { [outer / 16, depth / 16] } else { [depth / 16, outer / 16] };
        Self { panel: Panel::new([stages * blocks[0], blocks[1]]), inward: how.inner, blocks }
    }

    /// The row and the four in it that a thread moves in one round, if there is such a round.
    fn share(&self, round: usize) -> Option<[usize; 2]> {
        let ([threads], fours, t) = (workgroup::size(), 4 * self.blocks[1], workgroup::thread_index());
        let first = round * threads / fours;
        if first < 16 * self.blocks[0] { Some([first + t / fours, t % fours]) } else { None }
    }

    /// `fetch` takes an outer and an inner coordinate.
    fn fetch(&self, fetch: impl Fn(usize, usize) -> [F; 4]) -> [[F; 4]; 4] {
        std::array::from_fn(|round| match self.share(round) {
            Some([row, four]) if self.inward => fetch(row, 4 * four),
            Some([row, four]) => fetch(4 * four, row),
            None => [F::ZERO; 4],
        })
    }

    fn stash(&mut self, stage: usize, fetched: [[F; 4]; 4]) {
        #[unroll]
        for (round, elements) in fetched.into_iter().enumerate() {
            if let Some([row, four]) = self.share(round) {
                self.panel.write([16 * stage * self.blocks[0] + row, four], elements);
            }
        }
    }

    fn block(&self, stage: usize, outer: usize, inner: usize) -> [usize; 2] {
        let first = stage * self.blocks[0];
        if self.inward { [first + outer, inner] } else { [first + inner, outer] }
    }
}

/// How a type's fragments are multiplied here.
#[device]
pub trait Multiply: Factor {
    fn multiply(sums: &mut Sums<Self>, left: &Left<Self>, right: &Right<Self>) {
        sums.add_product(left, right);
    }
}

#[device]
impl Multiply for crate::f16 {}

#[device]
impl Multiply for crate::bf16 {}

#[device]
impl Multiply for f64 {}

#[device]
impl Multiply for f32 {
    fn multiply(sums: &mut Sums<f32>, left: &Left<f32>, right: &Right<f32>) {
        sums.add_product_tf32(left, right);
    }
}

/// Split sides take a turn for each pair of pieces. `counts` are the matrices in each piece.
#[kernel]
#[allow(clippy::needless_range_loop)]
fn matmul_fragments<F: Multiply, U: Number, const R: usize>(
    a: &[F],
    b: &[F],
    sides: [Side; 2],
    #[constant] how: [Fetch; 2],
    inner: Inner,
    counts: [usize; 2],
    ranges: &[u32],
    #[constant] [depth, stages, pieces]: [usize; 3],
    c: &mut [U],
    bias: &[U],
    finish: impl Fn(U, U) -> U,
    place: Place<F::Sum>,
    #[constant] form: Form,
) {
    let ([threads], [column, row, z], team) = (workgroup::size(), workgroup::position(), fragment::team());
    let (height, width, (down, across)) = (32 * R, threads / 2, (team % 2 * R, team / 2 * 2));
    let mut left = Stages::<F>::new(how[0], height, depth, stages);
    let mut right = Stages::<F>::new(how[1], width, depth, stages);
    let mut results = Panel::<F::Sum>::new([threads / 32, 1]);
    if pieces > 1 && !suits_splitting(ranges) {
        return;
    }
    let (batch, start, end) = locate(z, inner);
    let next = |x: &[F], stages: &Stages<F>, which: usize, first: usize, turn: usize| {
        let piece = pair(pieces, turn % pairs(pieces))[which];
        let (layer, k) =
            (piece * counts[which] + batch.min(counts[which] - 1), start + turn / pairs(pieces) * depth);
        stages
            .fetch(|outer, inner| fetch(x, sides[which], how[which], layer, (first + outer, k + inner), end))
    };
    let (mut sums, mut totals) = ([[Sums::<F>::zero(); 2]; R], [[Sums::<F>::zero(); 2]; R]);
    let fetched = [next(a, &left, 0, row * height, 0), next(b, &right, 1, column * width, 0)];
    left.stash(0, fetched[0]);
    right.stash(0, fetched[1]);
    for turn in 0..(end - start).div_ceil(depth) * pairs(pieces) {
        workgroup::barrier();
        let fetched =
            [next(a, &left, 0, row * height, turn + 1), next(b, &right, 1, column * width, turn + 1)];
        #[unroll]
        for k in 0..depth / 16 {
            let columns: [Right<F>; 2] = std::array::from_fn(|j| {
                let block = right.block(turn % stages, across + j, k);
                if how[1].inner {
                    Right::load_transposed(&right.panel, block)
                } else {
                    Right::load(&right.panel, block)
                }
            });
            #[unroll]
            for i in 0..R {
                let block = left.block(turn % stages, down + i, k);
                let rows = if how[0].inner {
                    Left::load(&left.panel, block)
                } else {
                    Left::load_transposed(&left.panel, block)
                };
                F::multiply(&mut sums[i][0], &rows, &columns[0]);
                F::multiply(&mut sums[i][1], &rows, &columns[1]);
            }
        }
        if pieces > 1 && (turn + 1) % pairs(pieces) == 0 {
            #[unroll]
            for k in 0..2 * R {
                totals[k / 2][k % 2].add(&sums[k / 2][k % 2]);
                sums[k / 2][k % 2] = Sums::zero();
            }
        }
        if stages == 1 {
            workgroup::barrier();
        }
        left.stash((turn + 1) % stages, fetched[0]);
        right.stash((turn + 1) % stages, fetched[1]);
    }
    let (mut sink, seat) = (Sink { c, bias, finish, place, form }, workgroup::thread_index() % 32);
    #[unroll]
    for k in 0..2 * R {
        workgroup::barrier();
        if pieces > 1 { totals[k / 2][k % 2] } else { sums[k / 2][k % 2] }.store(&mut results, [team, 0]);
        workgroup::barrier();
        for half in 0..2 {
            let (line, four) = (8 * half + seat / 4, seat % 4);
            let place = [
                z,
                row * height + 16 * (down + k / 2) + line,
                column * width / 4 + 4 * (across + k % 2) + four,
            ];
            sink.put(place, results.read([16 * team + line, four]));
        }
    }
}

/// The inner elements of a turn, for factors of so many bytes.
pub fn depth(bytes: usize) -> usize {
    if bytes == 2 { 32 } else { 16 }
}

/// At most how many bytes of shared memory a tile takes.
pub fn shared_bytes([height, width]: [usize; 2], [factor, sum]: [usize; 2], stages: usize) -> usize {
    stages * (height + width) * depth(factor) * 5 / 4 * factor + width * 20 * sum
}

/// The job's sides have `pieces` times as many matrices as their batch.
pub fn launch<F: Multiply, U: Number>(
    job: &Job<F>,
    tile @ [height, width]: [usize; 2],
    pieces: usize,
    ranges: &Slice<u32>,
    out: &mut Output<F::Sum, U>,
) -> Result<()> {
    let ([a, b], (sides, how), (place, form)) = (job.inputs, describe(job.inputs), out.describe());
    let fits = shared_bytes(tile, [size_of::<F>(), size_of::<F::Sum>()], 2)
        <= a.slice.device().limits().shared_bytes();
    let (sizes, counts) =
        ([depth(size_of::<F>()), 1 + usize::from(fits), pieces], [a, b].map(|side| side.shape[0] / pieces));
    let grid = Grid::workgroups([b.shape[1].div_ceil(width), a.shape[1].div_ceil(height), job.layers()]);
    let kernel = if height == 128 { matmul_fragments::<F, U, 4> } else { matmul_fragments::<F, U, 2> };
    let (c, bias, finish) = (&mut *out.c.slice, out.bias.slice, out.finish.clone());
    kernel(a.slice, b.slice, sides, how, job.inner, counts, ranges, sizes, c, bias, finish, place, form)
        .launch(grid.of_size(2 * width))
}
