//! Launches the [kernels](super::gradients) of the backward pass.

use std::cell::RefCell;

use kernmill_lang::device_fn::{Erased, Pull, chain, operands};

use super::gradients::{
    BackwardInputsArguments, BackwardMode, TERM_ROWS, attention_key_gradients, attention_query_gradient,
    attention_row_terms,
};
use super::sizes::{AttentionTiling, tilings};
use super::validation::AttentionShape;
use super::{Attention, AttentionGradients, ScoreFunction};
use crate::runtime::recording::rehearsal::with_upcoming;
use crate::tile::{Multiplicand, SliceTensor, TilePath};
use crate::{Buffer, DeviceFn, Grid, Result, Slice, device_fn};

/// How many buffers the kernel for keys binds, if it adds up both gradients.
const BUFFERS_FOR_BOTH: usize = 8;

/// Takes a score function's arguments and the gradient of its result, and gives that of the score.
type ScorePullback = DeviceFn<fn(f32, [usize; 4], f32) -> f32>;

/// What a launch of either kernel takes.
struct BackwardJob<'a, T: Multiplicand> {
    inputs: BackwardInputsArguments<'a, T>,
    terms: &'a Slice<[f32; 2]>,
    function: ScoreFunction,
    pullback: ScorePullback,
    path: TilePath,
}

type BackwardLaunch<T> = fn(&BackwardJob<T>, BackwardMode, &mut AttentionGradients<T>, Grid) -> Result<()>;

fn launch_for_queries<T: Multiplicand<Accumulator = f32>, const M: usize, const N: usize, const D: usize>(
    job: &BackwardJob<T>,
    mode: BackwardMode,
    gradients: &mut AttentionGradients<T>,
    grid: Grid,
) -> Result<()> {
    let (function, pullback) = (job.function.clone(), job.pullback.clone());
    let gradient = gradients.q.reborrow();
    attention_query_gradient::<T, M, N, D>(job.inputs, job.terms, function, pullback, mode, gradient)
        .tile_path(job.path)
        .launch(grid)
}

fn launch_for_keys<T: Multiplicand<Accumulator = f32>, const M: usize, const N: usize, const D: usize>(
    job: &BackwardJob<T>,
    mode: BackwardMode,
    gradients: &mut AttentionGradients<T>,
    grid: Grid,
) -> Result<()> {
    let (function, pullback) = (job.function.clone(), job.pullback.clone());
    let terms = &job.terms.reinterpret();
    let (of_keys, of_values) = (gradients.k.reborrow(), gradients.v.reborrow());
    attention_key_gradients::<T, M, N, D>(job.inputs, terms, function, pullback, mode, of_keys, of_values)
        .tile_path(job.path)
        .launch(grid)
}

fn query_tilings<T: Multiplicand<Accumulator = f32>>() -> impl AsRef<[AttentionTiling<BackwardLaunch<T>>]> {
    // The path, the size of a head, queries by keys, bands and stages.
    tilings! { launch_for_queries as BackwardLaunch<T>;
        Plain, 32, 64 x 32, 1, 2;
        Mma, 64, 64 x 64, 1, 2;
        Plain, 64, 64 x 32, 1, 2;
        Hopper, 128, 192 x 64, 1, 4;
        Mma, 128, 128 x 32, 2, 2;
        Mma, 128, 64 x 64, 1, 2;
        Cooperative, 128, 128 x 32, 1, 1;
        Plain, 128, 64 x 16, 1, 2;
        Mma, 256, 64 x 64, 1, 2;
        Plain, 256, 64 x 8, 1, 1;
    }
}

fn key_tilings<T: Multiplicand<Accumulator = f32>>() -> impl AsRef<[AttentionTiling<BackwardLaunch<T>>]> {
    // The path, the size of a head, keys by queries, bands and stages.
    tilings! { launch_for_keys as BackwardLaunch<T>;
        Plain, 32, 64 x 32, 1, 2;
        Mma, 64, 64 x 64, 1, 2;
        Plain, 64, 64 x 32, 1, 2;
        Mma, 128, 64 x 64, 1, 2;
        Cooperative, 128, 128 x 32, 1, 1;
        Plain, 128, 64 x 16, 1, 2;
        Mma, 256, 64 x 64, 1, 2;
        Plain, 256, 64 x 8, 1, 1;
    }
}

struct BackwardPlan<'a, T: Multiplicand> {
    attention: &'a Attention<'a, T>,
    shape: AttentionShape,
    path: TilePath,
    for_queries: AttentionTiling<BackwardLaunch<T>>,
    for_keys: AttentionTiling<BackwardLaunch<T>>,
}

impl<T: Multiplicand<Accumulator = f32>> BackwardPlan<'_, T> {
    fn terms_in_head(&self) -> usize {
        self.shape.queries.next_multiple_of(self.for_keys.columns)
    }

    fn row_terms(
        &self,
        out: SliceTensor<T, 4>,
        out_gradient: SliceTensor<T, 4>,
        log_sum_exp: &Slice<f32>,
    ) -> Result<Buffer<[f32; 2]>> {
        let Self { attention, shape, path, .. } = *self;
        let in_head = self.terms_in_head();
        let mut terms = attention.device().allocate(shape.batch * shape.heads * in_head)?;
        let grid = Grid::workgroups([in_head.div_ceil(TERM_ROWS), shape.heads, shape.batch]);
        let problem = attention.problem(shape);
        attention_row_terms::<T>(
            out,
            out_gradient,
            log_sum_exp,
            problem,
            attention.mode(),
            in_head,
            &mut terms,
        )
        .tile_path(path)
        .launch(grid.of_size([path.threads(TERM_ROWS), 1, 1]))?;
        Ok(terms)
    }

    fn gradients(
        &self,
        out_gradient: SliceTensor<T, 4>,
        terms: &Slice<[f32; 2]>,
        gradients: &mut AttentionGradients<T>,
    ) -> Result<()> {
        let Self { attention, shape, path, for_queries, for_keys } = *self;
        let device = attention.device();
        let no_lengths = device.allocate(0)?;
        let inputs = BackwardInputsArguments {
            q: attention.q,
            k: attention.k,
            v: attention.v,
            out_gradient,
            lengths: attention.lengths.unwrap_or(&no_lengths),
            problem: attention.problem(shape),
            terms_in_head: self.terms_in_head(),
        };
        let function = attention.score_function();
        let job = BackwardJob { inputs, terms, function, pullback: attention.score_pullback(), path };
        let mode = |stages: usize, [wants_keys, wants_values]: [bool; 2]| BackwardMode {
            problem: attention.mode(),
            is_grouped: shape.group() > 1,
            wants_keys,
            wants_values,
            stages: stages as u32,
        };
        let grid = for_queries.grid(attention, path, shape, [shape.batch * shape.heads, shape.queries]);
        (for_queries.kernel)(&job, mode(for_queries.stages, [false; 2]), gradients, grid)?;

        // Two sums of the largest heads would not fit in the registers.
        let can_do_both = for_keys.size <= 128 && device.limits().buffers() >= BUFFERS_FOR_BOTH;
        let passes: &[_] = if can_do_both { &[[true, true]] } else { &[[true, false], [false, true]] };
        let grid = for_keys.grid(attention, path, shape, [shape.batch * shape.key_heads, shape.keys]);
        passes
            .iter()
            .try_for_each(|&wanted| (for_keys.kernel)(&job, mode(for_keys.stages, wanted), gradients, grid))
    }
}

impl<T: Multiplicand<Accumulator = f32>> Attention<'_, T> {
    pub(super) fn enqueue_backward(
        &self,
        out: SliceTensor<T, 4>,
        log_sum_exp: &Slice<f32>,
        out_gradient: SliceTensor<T, 4>,
        gradients: AttentionGradients<T>,
    ) -> Result<()> {
        let (shape, path) = self.validate()?;
        let device = self.device();
        self.validate_tensor("out", out.slice, &out.layout, shape.of_output(), false)?;
        self.validate_tensor(
            "out_gradient",
            out_gradient.slice,
            &out_gradient.layout,
            shape.of_output(),
            false,
        )?;
        log_sum_exp.validate("log_sum_exp", device, shape.rows())?;
        let AttentionGradients { q, k, v } = &gradients;
        for (name, gradient, input) in
            [("gradients.q", q, self.q), ("gradients.k", k, self.k), ("gradients.v", v, self.v)]
        {
            self.validate_tensor(name, gradient.slice, &gradient.layout, input.shape(), true)?;
        }
        let for_queries =
            AttentionTiling::choose(query_tilings().as_ref(), self, path, shape, 2, shape.queries)?;
        let for_keys = AttentionTiling::choose(key_tilings().as_ref(), self, path, shape, 2, shape.keys)?;

        let plan = BackwardPlan { attention: self, shape, path, for_queries, for_keys };
        let row_terms = || plan.row_terms(out, out_gradient, log_sum_exp);
        let gradients = RefCell::new(gradients);
        let finish =
            |terms: Buffer<[f32; 2]>| plan.gradients(out_gradient, &terms, &mut gradients.borrow_mut());
        // This compiles the three kernels side by side.
        let terms = with_upcoming(device, &|| _ = row_terms().and_then(finish), row_terms)?;
        finish(terms)
    }

    fn score_pullback(&self) -> ScorePullback {
        kernmill_compiler::lower::pullback::enable();
        let pulled = self.score.iter().filter_map(|score| Erased::new(score).pulled_back(Pull::default()));
        let steps = pulled.map(|pullback| (pullback, operands([0, 1, 2]))).collect();
        chain(steps, device_fn!(|_: f32, _: [usize; 4], gradient: f32| gradient))
    }
}
