//! The kernels of the backward pass. With the softmax's weights P, and the output O and its gradient dO:
//!
//! ```text
//! dV = Pᵀ dO        dS = P * (dO Vᵀ - sum_rows(O * dO))        dQ = dS K        dK = dSᵀ Q
//! ```
//!
//! One kernel keeps a block of queries and adds up dQ. Another keeps a block of keys and adds up dK and dV. Both compute
//! P and dS, which takes two products more than one kernel would, but needs no atomics.

use super::mask::{Mask, Problem, ProblemMode, Scaling};
use super::order::Block;
use crate::tile::{self, Columns, Multiplicand, Rows, Tensor, TensorMut, Tile};
use crate::{Arguments, Element, Number, device, kernel, workgroup};

/// The queries of a workgroup of [`attention_row_terms`], and the columns that it loads at a time.
pub const TERM_ROWS: usize = 64;
const TERM_COLUMNS: usize = 64;
/// From here on a log-sum-exp has no bits below the units, and so the weights cannot be told from it.
const LARGEST_LOG_SUM_EXP: f32 = 8_388_608.0;

#[derive(Clone, Copy, Element)]
#[repr(C)]
pub struct BackwardMode {
    pub problem: ProblemMode,
    pub is_grouped: bool,
    pub wants_keys: bool,
    pub wants_values: bool,
    pub stages: u32,
}

/// What both kernels read.
#[derive(Arguments)]
pub struct BackwardInputs<'a, T: Number> {
    pub q: Tensor<'a, T, 4>,
    pub k: Tensor<'a, T, 4>,
    pub v: Tensor<'a, T, 4>,
    pub out_gradient: Tensor<'a, T, 4>,
    pub lengths: &'a [u32],
    pub problem: Problem,
    /// How many row terms each head has. They are padded to whole tiles of the kernel for keys.
    pub terms_in_head: usize,
}

/// Writes two numbers for each query: the logit whose weight would be one, and `sum_rows(O * dO)`.
#[kernel]
pub fn attention_row_terms<T: Multiplicand>(
    out: Tensor<T, 4>,
    out_gradient: Tensor<T, 4>,
    log_sum_exp: &[f32],
    problem: Problem,
    #[constant] mode: ProblemMode,
    terms_in_head: usize,
    terms: &mut [[f32; 2]],
) {
    let [_, heads, _] = workgroup::count();
    let [block, head, batch] = workgroup::position();
    let [_, _, queries, size] = out.shape();
    let matrix = batch * heads + head;
    let levels = Rows::<f32, TERM_ROWS>::from_fn(|i| {
        let query = TERM_ROWS * block + i;
        if query < queries { log_sum_exp[matrix * queries + query] } else { f32::NEG_INFINITY }
    });
    let mut products = Rows::<f32, TERM_ROWS>::splat(0.0);
    let mut magnitudes = products;
    for part in 0..size.div_ceil(TERM_COLUMNS) {
        let origin = [batch, head, TERM_ROWS * block, TERM_COLUMNS * part];
        let gradient = out_gradient.region::<TERM_ROWS, TERM_COLUMNS>(origin).load();
        let own = out.region(origin).load().zip(&gradient, |x, by| x.cast::<f32>() * by.cast::<f32>());
        products = products.zip(&own.sum_rows(), |sum, x| sum + x);
        magnitudes = magnitudes.zip(&gradient.map(|x| x.cast::<f32>().abs()).sum_rows(), |sum, x| sum + x);
    }
    let unit = Scaling::new(problem, mode).unit;
    let sums = products.zip(&magnitudes, |product, magnitude| [product, magnitude]);
    let rows = sums.zip(&levels, |[product, magnitude], own| [product, magnitude, own]);
    rows.for_each(|[product, magnitude, own], i| {
        let query = TERM_ROWS * block + i;
        let level = if own == f32::NEG_INFINITY || magnitude == 0.0 {
            // The row has no gradient to pass on, and this makes each of its weights zero.
            f32::INFINITY
        } else if own.abs() < LARGEST_LOG_SUM_EXP {
            own / unit
        } else {
            f32::NAN
        };
        if query < terms_in_head {
            terms[matrix * terms_in_head + query] =
                [level, if level == f32::INFINITY { 0.0 } else { product }];
        }
    });
}

/// The score function and its derivative.
struct Scores<F, G> {
    scaling: Scaling,
    function: F,
    pullback: G,
}

#[device]
impl<F: Fn(f32, [usize; 4]) -> f32, G: Fn(f32, [usize; 4], f32) -> f32> Scores<F, G> {
    /// The weight and the gradient of the scaled score at `place`, from that place's elements of `Q Kᵀ` and `dO Vᵀ`.
    #[inline(always)]
    fn at(&self, place: [usize; 4], [product, upstream]: [f32; 2], [level, mean]: [f32; 2]) -> [f32; 2] {
        let score = self.scaling.score(product);
        let weight = self.scaling.exp((self.function)(score, place) - level);
        [weight, (self.pullback)(score, place, weight * (upstream - mean))]
    }
}

#[kernel]
pub fn attention_query_gradient<
    T: Multiplicand<Accumulator = f32>,
    const M: usize,
    const N: usize,
    const D: usize,
>(
    inputs: BackwardInputs<T>,
    terms: &[[f32; 2]],
    function: impl Fn(f32, [usize; 4]) -> f32,
    pullback: impl Fn(f32, [usize; 4], f32) -> f32,
    #[constant] mode: BackwardMode,
    mut gradient: TensorMut<T, 4>,
) {
    let BackwardInputs { q, k, v, out_gradient, lengths, problem, terms_in_head } = inputs;
    let heads = q.shape()[1];
    let Block { layer: batch, head, from_last, .. } = Block::own(heads);
    let first = M * from_last;
    let [key_head, _] = problem.group.divide(head);
    let mask = Mask::new(problem, mode.problem, lengths, batch);
    let scores = Scores { scaling: Scaling::new(problem, mode.problem), function, pullback };
    let own_terms =
        |query: usize| terms[(batch * heads + head) * terms_in_head + query.min(terms_in_head - 1)];
    let terms = Rows::<[f32; 2], M>::from_fn(|i| own_terms(first + i));
    let q = q.region::<M, D>([batch, head, first, 0]).load_resident();
    let out_gradient = out_gradient.region::<M, D>([batch, head, first, 0]).load_resident();

    let mut sum = Tile::<f32, M, D>::splat(0.0);
    tile::pipeline(
        mode.stages as usize,
        mask.key_tiles(first..first + M, N),
        |n| {
            let origin = [batch, key_head, N * n, 0];
            (k.region::<N, D>(origin).first_rows(mask.keys_from(N * n)), v.region::<N, D>(origin))
        },
        |n, (k, v)| {
            let upstream = tile::matmul(&out_gradient, v.transposed());
            let inputs = tile::matmul(&q, k.transposed())
                .zip(&upstream, |a, b| [a, b])
                .zip_rows(&terms, |a, b| [a, b]);
            let score_gradients = |is_masked: bool| {
                inputs.map_indexed(|[products, terms], [i, j]| {
                    let (query, key) = (first + i, N * n + j);
                    if !is_masked || mask.sees(query, key) {
                        scores.at([batch, head, query, key], products, terms)[1]
                    } else {
                        0.0
                    }
                })
            };
            let sees_all = mask.sees_all(first..first + M, N * n..N * n + N);
            let score_gradients = if sees_all { score_gradients(false) } else { score_gradients(true) };
            sum.add_matmul(&score_gradients.cast::<T>(), k);
        },
    );
    gradient.store([batch, head, first, 0], &sum.map(|x| (x * problem.scale).cast()));
}

/// Its tiles of scores are transposed, with a row for each key. It goes through every query head of its group.
#[kernel]
pub fn attention_key_gradients<
    T: Multiplicand<Accumulator = f32>,
    const M: usize,
    const N: usize,
    const D: usize,
>(
    inputs: BackwardInputs<T>,
    terms: &[[[f32; 2]; N]],
    function: impl Fn(f32, [usize; 4]) -> f32,
    pullback: impl Fn(f32, [usize; 4], f32) -> f32,
    #[constant] mode: BackwardMode,
    mut key_gradient: TensorMut<T, 4>,
    mut value_gradient: TensorMut<T, 4>,
) {
    let BackwardInputs { q, k, v, out_gradient, lengths, problem, terms_in_head } = inputs;
    let Block { layer: batch, head: key_head, from_first, .. } = Block::own(k.shape()[1]);
    let heads = q.shape()[1];
    let first = M * from_first;
    let mask = Mask::new(problem, mode.problem, lengths, batch);
    let scores = Scores { scaling: Scaling::new(problem, mode.problem), function, pullback };
    let group = if mode.is_grouped { problem.group.get() } else { 1 };
    let tiles = mask.query_tiles(first..first + M, N);
    let head_and_tile = |n: usize| {
        let [tile, member] = if mode.is_grouped { problem.group.divide(n) } else { [n, 0] };
        [key_head * group + member, tile]
    };
    let origin = [batch, key_head, first, 0];
    let k = k.region::<M, D>(origin).load_resident();
    let v = v.region::<M, D>(origin).load_resident();

    let mut key_sum = Tile::<f32, M, D>::splat(0.0);
    let mut value_sum = key_sum;
    tile::pipeline(
        mode.stages as usize,
        tiles.start * group..tiles.end * group,
        |n| {
            let [head, tile] = head_and_tile(n);
            (
                q.region::<N, D>([batch, head, N * tile, 0]),
                out_gradient.region::<N, D>([batch, head, N * tile, 0]),
            )
        },
        |n, (q, out_gradient)| {
            let [head, tile] = head_and_tile(n);
            let own_terms = &terms[(batch * heads + head) * (terms_in_head / N) + tile];
            let terms = Columns::<[f32; 2], N>::from_fn(|j| own_terms[j]);
            let products = tile::matmul(&k, q.transposed());
            let upstream =
                if mode.wants_keys { tile::matmul(&v, out_gradient.transposed()) } else { products };
            let inputs = products.zip(&upstream, |a, b| [a, b]).zip_columns(&terms, |a, b| [a, b]);
            let results = |is_masked: bool| {
                inputs.map_indexed(|[products, terms], [i, j]| {
                    let (query, key) = (N * tile + j, first + i);
                    if !is_masked || mask.is_seen_by(key, query) {
                        scores.at([batch, head, query, key], products, terms)
                    } else {
                        [0.0; 2]
                    }
                })
            };
            let sees_all = mask.sees_all(N * tile..N * tile + N, first..first + M);
            let results = if sees_all { results(false) } else { results(true) };
            let weights = results.map(|[weight, _]| weight.cast::<T>());
            let score_gradients = results.map(|[_, gradient]| gradient.cast::<T>());
            if mode.wants_values {
                value_sum.add_matmul(&weights, out_gradient);
            }
            if mode.wants_keys {
                key_sum.add_matmul(&score_gradients, q);
            }
        },
    );
    if mode.wants_keys {
        key_gradient.store(origin, &key_sum.map(|x| (x * problem.scale).cast()));
    }
    if mode.wants_values {
        value_gradient.store(origin, &value_sum.cast());
    }
}
