//! Scaled dot-product attention on arrays.
//!
//! [`kernmill::ops::Attention`] computes it without storing the scores. What that cannot do is written out in array operations.

use kernmill::array::{Custom, Output, with_backward};
use kernmill::ops::{self, AttentionGradients};
use kernmill::prelude::*;
use kernmill::tile::{Multiplicand, SliceTensor, SliceTensorMut};

use crate::dropout::dropped;
use crate::images::dims;
use crate::real::{Real, Wide};

/// The largest head that the library's kernels take.
const LARGEST_FUSED: usize = 256;

/// The options of [`attention`]. By default every query sees every key, and the scale is one over the root of their size.
///
/// Memory is linear in the length, unless there is a [`mask`](Self::mask), a [`bias`](Self::bias) or [`dropout`](Self::dropout).
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Attention {
    window: Window,
    lengths: Option<Array<u32>>,
    mask: Option<Array<bool>>,
    bias: Option<Array<f32>>,
    dropout: Option<(f32, Array<RandomKey>)>,
}

/// The options that are no arrays.
#[derive(Clone, Copy, Debug)]
struct Window {
    scale: Option<f32>,
    before: usize,
    after: usize,
    has_queries_last: bool,
}

impl Default for Window {
    fn default() -> Self {
        Self { scale: None, before: usize::MAX, after: usize::MAX, has_queries_last: false }
    }
}

impl Attention {
    /// The scores' factor.
    pub fn scale(mut self, scale: f32) -> Self {
        self.window.scale = Some(scale);
        self
    }

    /// A query sees no key that comes after it.
    pub fn causal(self) -> Self {
        self.window(usize::MAX, 0)
    }

    /// A query sees the key at its own position, and at most so many `before` and `after` that.
    pub fn window(mut self, before: usize, after: usize) -> Self {
        self.window.before = self.window.before.min(before);
        self.window.after = self.window.after.min(after);
        self
    }

    /// For those two, the last query has the position of the last key that is not padding, as when decoding over a cache. Without
    /// this, the first query has the position of the first key, as in PyTorch.
    pub fn queries_last(mut self) -> Self {
        self.window.has_queries_last = true;
        self
    }

    /// How many keys each sequence has, as `[batch]` or one number for all. The rest are padding, which may hold anything. A length
    /// beyond the keys is a fault.
    pub fn lengths(self, lengths: &Array<u32>) -> Self {
        Self { lengths: Some(lengths.clone()), ..self }
    }

    pub(crate) fn has_lengths(&self) -> bool {
        self.lengths.is_some()
    }

    /// A query sees only the keys for which this, and any earlier mask, is true. It broadcasts to `[batch, heads, queries, keys]`.
    #[track_caller]
    pub fn mask(self, mask: &Array<bool>) -> Self {
        Self {
            mask: Some(if let Some(earlier) = &self.mask { earlier & mask } else { mask.clone() }),
            ..self
        }
    }

    /// What is added to the scaled scores, with any earlier bias. It broadcasts as a mask does, and has a gradient.
    #[track_caller]
    pub fn bias<T: Real>(self, bias: &Array<T>) -> Self {
        let bias = bias.cast::<f32>();
        Self { bias: Some(if let Some(earlier) = &self.bias { earlier + bias } else { bias }), ..self }
    }

    /// Drops the softmax's weights with the probability `p`, by a key that is an array with no axes.
    pub fn dropout(self, p: f32, key: &Array<RandomKey>) -> Self {
        Self { dropout: Some((p, key.clone())).filter(|_| p != 0.0), ..self }
    }
}

/// `softmax(scale * q * kᵀ) * v` for each head, as PyTorch's `scaled_dot_product_attention`.
///
/// Each array is `[batch, heads, tokens, size]`, and is read in place if it is a view of a packed projection. With fewer heads of keys
/// and values than of queries, each serves a group of neighbouring query heads. A query that sees no key gives zeros. The result
/// lies by tokens, so merging its heads takes no copy.
///
/// ```
/// # use kernmill::prelude::*;
/// use kernmill_nn as nn;
///
/// let device = Device::best()?;
/// let (qk, v) = (Array::<f32>::zeros(&device, [1, 1, 2, 1]), device.array(&[2.0, 4.0], [1, 1, 2, 1]));
/// assert_eq!(nn::attention(&qk, &qk, &v, nn::Attention::default().causal()).to_vec()?, [2.0, 3.0]);
/// # Ok::<(), kernmill::Error>(())
/// ```
#[track_caller]
pub fn attention<T: Real>(q: &Array<T>, k: &Array<T>, v: &Array<T>, options: Attention) -> Array<T> {
    let Attention { lengths, mask, bias, dropout, .. } = &options;
    Array::operation("attention", (q, k, v, lengths, mask, bias), || {
        let (&[batch, heads, queries, size], &[_, key_heads, keys, _], &[.., value_size]) =
            (q.shape(), k.shape(), v.shape())
        else {
            return Err("each must be `[batch, heads, tokens, size]`".into());
        };
        if k.shape() != [batch, key_heads, keys, size] || v.shape() != [batch, key_heads, keys, value_size] {
            return Err("the keys must have the queries' batch and size, and the values must have the keys' batch, heads and tokens".into());
        }
        if !heads.is_multiple_of(key_heads) || heads < key_heads {
            return Err(format!(
                "the {heads} heads of the queries must be whole groups for the {key_heads} of the keys"
            ));
        }
        if lengths.as_ref().is_some_and(|lengths| lengths.rank() > 0 && lengths.shape() != [batch]) {
            return Err("there must be a length for each sequence, or one for all".into());
        }
        if options.window.scale.is_some_and(|scale| !scale.is_finite()) {
            return Err("the scale must be finite".into());
        }
        let shape = [batch, heads, queries, value_size];
        if keys == 0 || shape.contains(&0) {
            return Ok(Array::zeros(q.device(), shape));
        }
        let can_fuse = mask.is_none()
            && bias.is_none()
            && dropout.is_none()
            && size > 0
            && size.max(value_size) <= LARGEST_FUSED;
        let fused = can_fuse.then(|| T::fused_attention([q, k, v], &options)).flatten();
        Ok(fused.unwrap_or_else(|| by_arrays([q, k, v], &options)))
    })
}

impl Window {
    /// `lengths` is empty if there are none.
    fn of<'a, T: Multiplicand<Accumulator = f32>>(
        self,
        [q, k, v]: [SliceTensor<'a, T, 4>; 3],
        lengths: &'a Slice<u32>,
    ) -> ops::Attention<'a, T> {
        let attention = ops::Attention::new(q, k, v).window(self.before, self.after);
        let attention = if self.has_queries_last { attention.queries_last() } else { attention };
        let attention = if lengths.is_empty() { attention } else { attention.lengths(lengths) };
        if let Some(scale) = self.scale { attention.scale(scale) } else { attention }
    }
}

/// The shape in which an array of heads is stored, with the heads of one token side by side.
fn by_tokens([batch, heads, tokens, size]: [usize; 4]) -> [usize; 4] {
    [batch, tokens, heads, size]
}

fn heads_of<T: Number>(elements: &mut Slice<T>, shape: [usize; 4]) -> SliceTensorMut<'_, T, 4> {
    elements.tensor_mut(by_tokens(shape)).permute([0, 2, 1, 3])
}

pub fn fused<T: Real<Accumulator = f32>>([q, k, v]: [&Array<T>; 3], options: &Attention) -> Array<T> {
    let shapes @ [[batch, heads, queries, _], _, [.., size]] = [q, k, v].map(dims::<T, 4>);
    let (shape, window) = ([batch, heads, queries, size], options.window);
    let lengths = options
        .lengths
        .as_ref()
        .map_or_else(|| Array::zeros(q.device(), [0]), |lengths| lengths.broadcast_to([batch]));
    let inputs = (q.as_tensor(), k.as_tensor(), v.as_tensor(), &lengths);
    let outputs = (Output::new(by_tokens(shape)), Output::new([batch, heads, queries]));
    let (out, log_sum_exp) = Custom::new("attention", inputs, outputs).pure().compute(
        move |(q, k, v, lengths), (out, log_sum_exp)| {
            window.of([q, k, v], lengths).launch_with_log_sum_exp(heads_of(out, shape), log_sum_exp)
        },
    );

    let backward = move |[q, k, v]: &[Array<T>; 3], out: &Array<T>, seed: &Array<T>| {
        let [out, seed] = [out, seed].map(|by_tokens| by_tokens.swap_axes(1, 2));
        let inputs = (
            (q.as_tensor(), k.as_tensor(), v.as_tensor(), &lengths),
            out.as_tensor(),
            &log_sum_exp,
            seed.as_tensor(),
        );
        let [of_q, of_k, of_v] = shapes.map(|shape| Output::new(by_tokens(shape)));
        let launch = Custom::new("attention's backward pass", inputs, (of_q, of_k, of_v)).pure();
        let gradients =
            launch.compute(move |((q, k, v, lengths), out, log_sum_exp, seed), (of_q, of_k, of_v)| {
                let gradients = AttentionGradients {
                    q: heads_of(of_q, shapes[0]),
                    k: heads_of(of_k, shapes[1]),
                    v: heads_of(of_v, shapes[2]),
                };
                window.of([q, k, v], lengths).backward(out, log_sum_exp, seed, gradients)
            });
        <[_; 3]>::from(gradients).map(|by_tokens: Array<T>| by_tokens.swap_axes(1, 2))
    };
    with_backward("attention", &[q, k, v].map(Array::clone), out, backward).swap_axes(1, 2)
}

/// It stores the scores.
fn by_arrays<T: Real>([q, k, v]: [&Array<T>; 3], options: &Attention) -> Array<T> {
    let device = q.device();
    let ([batch, heads, queries, size], [_, key_heads, keys, value_size]) = (dims(q), dims(v));
    let (zero, hidden): (Wide<T>, Wide<T>) = (0.cast(), f32::NEG_INFINITY.cast());
    let places = |len: usize| Array::arange(device, 0, len as i32, 1);
    // Taking each length from among those that are allowed makes any other a fault.
    let lengths = match &options.lengths {
        Some(lengths) => places(keys + 1).take(&lengths.broadcast_to([batch]), 0).reshape([batch, 1, 1, 1]),
        None => device.scalar(keys as i32),
    };
    let without_padding = |x: &Array<T>| match options.lengths {
        Some(_) => places(keys).expand_dims(1).less(&lengths).select(x.cast::<Wide<T>>(), zero),
        None => x.cast(),
    };

    let Window { scale, before, after, has_queries_last } = options.window;
    let scale: Wide<T> = scale.map_or((size.max(1) as f64).sqrt().recip(), f64::from).cast();
    let grouped = q.cast::<Wide<T>>().reshape([batch, key_heads, heads / key_heads * queries, size]);
    let shape = [batch, heads, queries, keys];
    let mut scores = grouped.matmul(&without_padding(k).swap_axes(2, 3)).reshape(shape) * scale;
    let positions = places(queries).expand_dims(1)
        + if has_queries_last { &lengths - queries as i32 } else { device.scalar(0) };
    let ahead = places(keys) - positions;
    let [before, after] = [before, after].map(|reach| reach.min(i32::MAX as usize) as i32);
    let mut sees = places(keys).less(&lengths) & ahead.greater_equal(-before) & ahead.less_equal(after);
    if let Some(mask) = &options.mask {
        sees = mask.broadcast_to(shape) & sees;
    }
    if let Some(bias) = &options.bias {
        sees = bias.not_equal(f32::NEG_INFINITY) & sees;
        scores += bias.broadcast_to(shape).cast::<Wide<T>>();
    }
    let sees_any = sees.any_axis(Keep(-1));
    let weights = sees_any.select(sees.select(scores, sees_any.select(hidden, zero)).softmax(-1), zero);
    let weights =
        options.dropout.as_ref().map_or(weights.clone(), |(p, key)| dropped::<_, Wide<T>>(&weights, *p, key));
    let weighted =
        weights.reshape([batch, key_heads, heads / key_heads * queries, keys]).matmul(&without_padding(v));
    weighted.reshape([batch, heads, queries, value_size]).cast()
}
