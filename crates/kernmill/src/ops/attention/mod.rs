//! Scaled dot-product attention, on [tiles](crate::tile), by the method of FlashAttention-2.
//!
//! The scores are never stored. `forward` keeps a running maximum and sum for each query, and the backward pass, in
//! `gradients`, computes the scores again. `mask` says which keys a query sees, `sizes` chooses the tiles, and `order`
//! deals them out.

mod backward;
mod forward;
mod gradients;
mod mask;
mod order;
mod sizes;
mod validation;

use crate::support::caller::attempt;
use crate::tile::{Multiplicand, SliceTensor, SliceTensorMut, TilePath};
use crate::{DeviceFn, Result, Slice};

/// A function of a scaled score and its `[batch, head, query, key]`.
type ScoreFunction = DeviceFn<fn(f32, [usize; 4]) -> f32>;

/// `softmax(scale * q * kᵀ) * v` for each head, in `f16`, `bf16` or `f32`, and in memory that is linear in the length.
///
/// Each tensor has the axes `[batch, heads, tokens, size]`, with any strides. A size is at most 256. With fewer heads of
/// keys and values than of queries, each serves a group of neighbouring query heads. A query that sees no key gives zeros.
///
/// ```
/// # use kernmill::prelude::*;
/// use kernmill::ops::Attention;
///
/// let device = Device::best()?;
/// let (qk, v) = (device.zeros::<f32>(3)?, device.upload(&[2.0, 4.0, 9.0])?);
/// let (shape, mut out) = ([1, 1, 3, 1], device.zeros(3)?);
/// Attention::new(qk.tensor(shape), qk.tensor(shape), v.tensor(shape)).causal().launch(out.tensor_mut(shape))?;
/// assert_eq!(out.read()?[..2], [2.0, 3.0]);
/// # Ok::<(), kernmill::Error>(())
/// ```
#[derive(Clone)]
#[must_use = "attention is computed only when it is launched"]
pub struct Attention<'a, T> {
    q: SliceTensor<'a, T, 4>,
    k: SliceTensor<'a, T, 4>,
    v: SliceTensor<'a, T, 4>,
    scale: f32,
    /// How far back a query sees.
    before: usize,
    /// How far ahead it sees.
    after: usize,
    has_queries_last: bool,
    lengths: Option<&'a Slice<u32>>,
    score: Option<ScoreFunction>,
    path: Option<TilePath>,
    splits: Option<usize>,
}

/// Where [`Attention::backward`] writes. Each has the shape of the input that it is named for.
#[derive(Debug)]
pub struct AttentionGradients<'a, T> {
    /// For the queries.
    pub q: SliceTensorMut<'a, T, 4>,
    /// For the keys.
    pub k: SliceTensorMut<'a, T, 4>,
    /// For the values.
    pub v: SliceTensorMut<'a, T, 4>,
}

impl<'a, T: Multiplicand<Accumulator = f32>> Attention<'a, T> {
    /// Every query sees every key, and the scale is one over the square root of their size.
    pub fn new(q: SliceTensor<'a, T, 4>, k: SliceTensor<'a, T, 4>, v: SliceTensor<'a, T, 4>) -> Self {
        Self {
            q,
            k,
            v,
            scale: (q.shape()[3].max(1) as f32).sqrt().recip(),
            before: usize::MAX,
            after: usize::MAX,
            has_queries_last: false,
            lengths: None,
            score: None,
            path: None,
            splits: None,
        }
    }

    /// The scores' factor.
    pub fn scale(self, scale: f32) -> Self {
        Self { scale, ..self }
    }

    /// A query sees no key that comes after it.
    pub fn causal(self) -> Self {
        Self { after: 0, ..self }
    }

    /// A query sees the key at its own position, and at most so many `before` and `after` that.
    pub fn window(self, before: usize, after: usize) -> Self {
        Self { before: self.before.min(before), after: self.after.min(after), ..self }
    }

    /// For a mask, the last query has the position of the last key that is not padding, as when decoding over a cache.
    /// Without this, the first query has the position of the first key, as in PyTorch.
    pub fn queries_last(self) -> Self {
        Self { has_queries_last: true, ..self }
    }

    /// How many keys each sequence of the batch has. The rest are padding, which may hold anything and gets a gradient
    /// of zero. A length beyond the tensor's is a fault.
    pub fn lengths(self, lengths: &'a Slice<u32>) -> Self {
        Self { lengths: Some(lengths), ..self }
    }

    /// What each scaled score goes through before the softmax, with its `[batch, head, query, key]`. Negative infinity
    /// hides that key. It is not called where a mask has already done so, and the backward pass differentiates it.
    pub fn score(self, function: DeviceFn<fn(f32, [usize; 4]) -> f32>) -> Self {
        Self { score: Some(function), ..self }
    }

    /// Forces a path. One that the device lacks is an error.
    pub fn path(self, path: TilePath) -> Self {
        Self { path: Some(path), ..self }
    }

    /// Among how many workgroups the forward pass splits each query's keys. Without this, it splits them if the queries
    /// are too few to fill the device.
    pub fn splits(self, splits: usize) -> Self {
        Self { splits: Some(splits), ..self }
    }

    /// Enqueues it. `out` has the queries' shape, but the values' size.
    #[track_caller]
    pub fn launch(&self, out: SliceTensorMut<T, 4>) -> Result<()> {
        attempt("attention", || self.enqueue_forward(out, None))
    }

    /// As [`launch`](Self::launch), and keeps what the backward pass needs: for each `[batch, head, query]`, the logarithm
    /// of the softmax's denominator.
    #[track_caller]
    pub fn launch_with_log_sum_exp(
        &self,
        out: SliceTensorMut<T, 4>,
        log_sum_exp: &mut Slice<f32>,
    ) -> Result<()> {
        attempt("attention", || self.enqueue_forward(out, Some(log_sum_exp)))
    }

    /// Enqueues the backward pass, from what the forward pass wrote and the gradient of its output. It uses no
    /// atomics, so it is repeatable.
    #[track_caller]
    pub fn backward(
        &self,
        out: SliceTensor<T, 4>,
        log_sum_exp: &Slice<f32>,
        out_gradient: SliceTensor<T, 4>,
        gradients: AttentionGradients<T>,
    ) -> Result<()> {
        attempt("attention's backward pass", || {
            self.enqueue_backward(out, log_sum_exp, out_gradient, gradients)
        })
    }
}

impl<T> std::fmt::Debug for Attention<'_, T> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Attention")
            .field("q", &self.q)
            .field("k", &self.k)
            .field("v", &self.v)
            .finish_non_exhaustive()
    }
}
