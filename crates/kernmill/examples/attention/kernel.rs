//! Attention's forward pass by the method of FlashAttention.

use kernmill::prelude::*;
use kernmill::tile::{self, Rows, Tensor, TensorMut, Tile};

/// Each tensor is `[heads, tokens, D]`. A workgroup keeps `M` queries, and takes `N` keys at a time.
#[kernel]
pub fn attention<const M: usize, const N: usize, const D: usize>(
    q: Tensor<bf16, 3>,
    k: Tensor<bf16, 3>,
    v: Tensor<bf16, 3>,
    mut out: TensorMut<bf16, 3>,
) {
    let [block, head] = workgroup::position();
    let keys = k.shape()[1];
    let exp = |x: f32| fast::exp2(x * (std::f32::consts::LOG2_E / (D as f32).sqrt()));
    let q = q.region::<M, D>([head, M * block, 0]).load_resident();
    let mut weighted = Tile::<f32, M, D>::splat(0.0);
    let mut max = Rows::<f32, M>::splat(f32::MIN);
    let mut sum = Rows::<f32, M>::splat(0.0);
    tile::pipeline(
        2,
        0..keys.div_ceil(N),
        |n| (k.region::<N, D>([head, N * n, 0]), v.region::<N, D>([head, N * n, 0])),
        |n, (k, v)| {
            let mut scores = tile::matmul(&q, k.transposed());
            if N * n + N > keys {
                scores = scores.map_indexed(|x, [_, j]| if N * n + j < keys { x } else { f32::MIN });
            }
            let new_max = max.zip(&scores.max_rows(), f32::max);
            let weights = scores.zip_rows(&new_max, |x, max| exp(x - max));
            let rescale = max.zip(&new_max, |old, new| exp(old - new));
            sum = sum.zip(&rescale, |sum, by| sum * by).zip(&weights.sum_rows(), |old, new| old + new);
            weighted = weighted.zip_rows(&rescale, |x, by| x * by);
            weighted.add_matmul(&weights.cast::<bf16>(), v);
            max = new_max;
        },
    );
    let result = weighted.zip_rows(&sum.map(f32::recip), |x, by| x * by);
    out.store([head, M * block, 0], &result.cast());
}
