//! The forward pass. A workgroup keeps a block of one head's queries, and goes through the keys that they see.

use super::mask::{Mask, Problem, ProblemMode, Scaling};
use super::order::Block;
use super::sizes::{AttentionTiling, tilings};
use super::validation::AttentionShape;
use super::{Attention, ScoreFunction};
use crate::ops::matmul::multiprocessors;
use crate::tile::{self, Multiplicand, Rows, SliceTensor, SliceTensorMut, Tensor, TensorMut, Tile, TilePath};
use crate::{Call, Element, Number, Result, Slice, kernel, thread};

/// A split has at least so many keys, unless the user asks for more splits.
const FEWEST_KEYS_IN_SPLIT: usize = 256;
/// So many workgroups keep the cores of most CPUs busy.
const CPU_SLOTS: usize = 32;

#[derive(Clone, Copy, Element)]
#[repr(C)]
struct ForwardMode {
    problem: ProblemMode,
    /// Each head has one query, and a tile's rows are the heads of a group, so that their keys are read once.
    rows_are_heads: bool,
    is_split: bool,
    keeps_log_sum_exp: bool,
    stages: u32,
}

/// The grid has a layer for each split of each sequence. A split writes to `partials` in place of `out`.
#[kernel]
fn attention_forward<T: Multiplicand<Accumulator = f32>, const M: usize, const N: usize, const D: usize>(
    q: Tensor<T, 4>,
    k: Tensor<T, 4>,
    v: Tensor<T, 4>,
    lengths: &[u32],
    score: impl Fn(f32, [usize; 4]) -> f32,
    problem: Problem,
    splits: u32,
    #[constant] mode: ForwardMode,
    mut out: TensorMut<T, 4>,
    mut partials: TensorMut<f32, 4>,
    log_sum_exp: &mut [f32],
) {
    let [_, heads, rows, _] = q.shape();
    let Block { layer, head, from_last, .. } = Block::own(heads);
    // Under a causal mask the last queries have the most work, so they start first.
    let first_row = M * from_last;
    let splits = if mode.is_split { splits.max(1) as usize } else { 1 };
    let batch = layer / splits;
    let group = problem.group.get();
    let key_head = if mode.rows_are_heads { head } else { problem.group.divide(head)[0] };
    let queries = if mode.rows_are_heads { 0..1 } else { first_row..first_row + M };
    let mask = Mask::new(problem, mode.problem, lengths, batch);
    let scaling = Scaling::new(problem, mode.problem);
    // A row that is beyond the group gets a query that is beyond the sequence.
    let place = |row: usize, key: usize| match mode.rows_are_heads {
        true => [batch, head * group + first_row + row, usize::from(first_row + row >= group), key],
        false => [batch, head, first_row + row, key],
    };

    let all_tiles = mask.key_tiles(queries.start..queries.end, N);
    let share = (all_tiles.end - all_tiles.start).div_ceil(splits);
    let first_tile = all_tiles.start + layer % splits * share;
    let q_tile = q.region::<M, D>([batch, head, first_row, 0]).load_resident();
    let mut weighted = Tile::<f32, M, D>::splat(0.0);
    let mut max = Rows::<f32, M>::splat(f32::NEG_INFINITY);
    let mut sum = Rows::<f32, M>::splat(0.0);
    tile::pipeline(
        mode.stages as usize,
        first_tile..all_tiles.end.min(first_tile + share),
        |n| {
            let origin = [batch, key_head, N * n, 0];
            (k.region::<N, D>(origin), v.region::<N, D>(origin).first_rows(mask.keys_from(N * n)))
        },
        |n, (k, v)| {
            let products = tile::matmul(&q_tile, k.transposed());
            let logit = |x: f32, [i, j]: [usize; 2]| score(scaling.score(x), place(i, N * n + j));
            let has_spare_rows = mode.rows_are_heads && mode.problem.scales_first;
            let logits = if !has_spare_rows && mask.sees_all(queries.start..queries.end, N * n..N * n + N) {
                products.map_indexed(logit)
            } else {
                products.map_indexed(|x, [i, j]| {
                    let [_, _, query, key] = place(i, N * n + j);
                    if mask.sees(query, key) { logit(x, [i, j]) } else { f32::NEG_INFINITY }
                })
            };
            let new_max = max.zip(&logits.max_rows(), f32::max);
            let shift = new_max.map(|max| if max == f32::NEG_INFINITY { 0.0 } else { max });
            let weights = logits.zip_rows(&shift, |x, shift| scaling.exp(x - shift));
            let rescale = max.zip(&shift, |max, shift| scaling.exp(max - shift));
            sum = sum.zip(&rescale, |sum, by| sum * by).zip(&weights.sum_rows(), |old, new| old + new);
            weighted = weighted.zip_rows(&rescale, |x, by| x * by);
            weighted.add_matmul(&weights.cast::<T>(), v);
            max = new_max;
        },
    );

    let result =
        weighted.zip_rows(&sum.map(|sum| if sum == 0.0 { 0.0 } else { sum.recip() }), |x, by| x * by);
    if mode.is_split {
        partials.store([layer, head, first_row, 0], &result);
    } else {
        out.store([batch, head, first_row, 0], &result.cast());
    }
    // A split keeps the two terms apart, since their sum loses the smaller when scores are large.
    max.zip(&sum, |max, sum| [max, sum]).for_each(|[max, sum], i| {
        let row = (layer * heads + head) * rows + first_row + i;
        if mode.is_split && first_row + i < rows {
            log_sum_exp[2 * row] = max;
            log_sum_exp[2 * row + 1] = sum;
        } else if mode.keeps_log_sum_exp && first_row + i < rows {
            log_sum_exp[row] = max * scaling.unit + sum.ln();
        }
    });
}

/// A thread merges one element of each split's result. `totals` has the maximum and the sum of each partial row.
#[kernel]
fn attention_merge<T: Multiplicand>(
    partials: &[f32],
    totals: &[[f32; 2]],
    splits: usize,
    problem: Problem,
    #[constant] mode: ForwardMode,
    mut out: TensorMut<T, 4>,
    log_sum_exp: &mut [f32],
) {
    let [_, heads, rows, size] = out.shape();
    let width = size.max(1);
    let (flat_row, column) = (thread::index() / width, thread::index() % width);
    let (batch, row_in_batch) = (flat_row / (heads * rows), flat_row % (heads * rows));
    let partial_row = |split: usize| (batch * splits + split) * heads * rows + row_in_batch;
    let scaling = Scaling::new(problem, mode.problem);

    let max = (0..splits).map(|split| totals[partial_row(split)][0]).fold(f32::NEG_INFINITY, f32::max);
    let shift = if max == f32::NEG_INFINITY { 0.0 } else { max };
    let mut weighted = 0.0;
    let mut sum = 0.0;
    for split in 0..splits {
        let [own_max, own_sum] = totals[partial_row(split)];
        let weight = own_sum * scaling.exp(own_max - shift);
        weighted += weight * partials[partial_row(split) * width + column];
        sum += weight;
    }
    if column < size {
        let result = if sum == 0.0 { 0.0 } else { weighted / sum };
        out[[batch, row_in_batch / rows, row_in_batch % rows, column]] = result.cast();
    }
    if mode.keeps_log_sum_exp && column == 0 {
        log_sum_exp[flat_row] = max * scaling.unit + sum.ln();
    }
}

type ForwardKernel<T> = for<'a> fn(
    SliceTensor<'a, T, 4>,
    SliceTensor<'a, T, 4>,
    SliceTensor<'a, T, 4>,
    &'a Slice<u32>,
    ScoreFunction,
    Problem,
    u32,
    ForwardMode,
    SliceTensorMut<'a, T, 4>,
    SliceTensorMut<'a, f32, 4>,
    &'a mut Slice<f32>,
) -> Call<'a>;

fn forward_tilings<T: Multiplicand<Accumulator = f32>>() -> impl AsRef<[AttentionTiling<ForwardKernel<T>>]> {
    // The path, the size of a head, queries by keys, bands and stages.
    tilings! { attention_forward as ForwardKernel<T>;
        Plain, 32, 64 x 32, 1, 2;
        Mma, 64, 64 x 128, 1, 2;
        Cooperative, 64, 128 x 64, 1, 2;
        Plain, 64, 64 x 32, 1, 2;
        Hopper, 128, 192 x 128, 1, 2;
        Hopper, 128, 128 x 64, 1, 2;
        Mma, 128, 128 x 64, 2, 2;
        Mma, 128, 64 x 64, 1, 2;
        Cooperative, 128, 128 x 48, 1, 2;
        Plain, 128, 64 x 32, 1, 2;
        Plain, 128, 64 x 16, 1, 2;
        Mma, 256, 128 x 64, 1, 2;
        Mma, 256, 64 x 32, 1, 2;
        Plain, 256, 64 x 8, 1, 2;
    }
}

impl<T: Multiplicand<Accumulator = f32>> Attention<'_, T> {
    pub(super) fn enqueue_forward(
        &self,
        mut out: SliceTensorMut<T, 4>,
        log_sum_exp: Option<&mut Slice<f32>>,
    ) -> Result<()> {
        let (shape, path) = self.validate()?;
        let device = self.device();
        self.validate_tensor("out", out.slice, &out.layout, shape.of_output(), true)?;
        log_sum_exp.iter().try_for_each(|kept| kept.validate("log_sum_exp", device, shape.rows()))?;
        if shape.rows() == 0 {
            return Ok(());
        }

        let mut q = self.q;
        let rows_are_heads = shape.queries == 1 && shape.group() > 1;
        if rows_are_heads {
            for layout in [&mut q.layout, &mut out.layout] {
                layout.shape[1..3].copy_from_slice(&[shape.key_heads, shape.group()]);
                layout.strides[2] = layout.strides[1];
                layout.strides[1] *= shape.group();
            }
        }
        let [batch, heads, rows, size] = out.shape();
        let tiling = AttentionTiling::choose(forward_tilings().as_ref(), self, path, shape, 1, rows)?;
        let splits = self.split_count(&tiling, path, shape, batch * heads * rows.div_ceil(tiling.rows));
        let mode = ForwardMode {
            problem: self.mode(),
            rows_are_heads,
            is_split: splits > 1,
            keeps_log_sum_exp: log_sum_exp.is_some(),
            stages: tiling.stages as u32,
        };

        let partial_layers = if mode.is_split { batch * splits } else { 0 };
        let partial_rows = partial_layers * heads * rows;
        let mut partials = device.allocate::<f32>(partial_rows.saturating_mul(size.max(1)))?;
        let mut totals = device.allocate::<f32>(2 * partial_rows)?;
        let (no_lengths, mut unused) = (device.allocate(0)?, device.allocate(0)?);
        let log_sum_exp = log_sum_exp.unwrap_or(&mut unused);
        let problem = self.problem(shape);
        (tiling.kernel)(
            q,
            self.k,
            self.v,
            self.lengths.unwrap_or(&no_lengths),
            self.score_function(),
            problem,
            splits as u32,
            mode,
            out.reborrow(),
            partials.tensor_mut([partial_layers, heads, rows, size]),
            if mode.is_split { &mut totals } else { &mut *log_sum_exp },
        )
        .tile_path(path)
        .launch(tiling.grid(self, path, shape, [batch * splits * heads, rows]))?;
        if mode.is_split {
            attention_merge::<T>(&partials, &totals.reinterpret(), splits, problem, mode, out, log_sum_exp)
                .launch(shape.rows() * size.max(1))?;
        }
        Ok(())
    }

    /// As many as make one wave of workgroups, if there are so many `blocks` of queries.
    fn split_count(
        &self,
        tiling: &AttentionTiling<ForwardKernel<T>>,
        path: TilePath,
        shape: AttentionShape,
        blocks: usize,
    ) -> usize {
        let device = self.device();
        let at_once = (device.limits().shared_bytes() / tiling.shared_bytes::<T>(path, 1)).min(4);
        let slots =
            if device.info().target.traits().is_gpu { at_once * multiprocessors(device) } else { CPU_SLOTS };
        let to_fill = (slots / blocks).min(shape.keys / FEWEST_KEYS_IN_SPLIT);
        self.splits.unwrap_or(to_fill).min(shape.keys.div_ceil(tiling.columns)).max(1)
    }
}
