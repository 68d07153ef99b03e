//! Rotary position embedding.

use kernmill::array::map;
use kernmill::prelude::*;

use crate::real::{Real, Wide};

/// Turns each pair of a head's elements by an angle that grows with the token's position, as in Llama.
///
/// ```
/// # use kernmill::prelude::*;
/// let device = Device::best()?;
/// let rotation = kernmill_nn::Rotary::new(2, 10_000.0).at::<f32>(&device.array(&[0, 1], [2]));
/// let turned = rotation.apply(&device.array(&[1.0, 0.0, 1.0, 0.0], [1, 1, 2, 2]));
/// assert!(turned.flatten().allclose(device.array(&[1.0, 0.0, 1f32.cos(), 1f32.sin()], [4]), 0.0, 1e-6)?);
/// # Ok::<(), kernmill::Error>(())
/// ```
#[derive(Clone, Debug, Params)]
#[must_use]
pub struct Rotary {
    frequencies: Setting<Vec<f64>>,
    is_interleaved: Setting<bool>,
    /// That is an error, which comes from [`at`](Self::at).
    has_odd_size: Setting<bool>,
}

impl Rotary {
    /// For the first `size` elements of each head. Pair `i` turns by `base` to the power `-2 * i / size` at each position. It is element `i` and
    /// element `i + size / 2`, as in Hugging Face's models.
    /// The size must be even.
    pub fn new(size: usize, base: f64) -> Self {
        let frequencies = (0..size / 2).map(|pair| base.powf(-2.0 * pair as f64 / size as f64));
        Self { has_odd_size: Setting(size % 2 == 1), ..Self::with_frequencies(frequencies.collect()) }
    }

    /// Each pair's angle for one position.
    pub fn with_frequencies(frequencies: Vec<f64>) -> Self {
        Self {
            frequencies: Setting(frequencies),
            is_interleaved: Setting(false),
            has_odd_size: Setting(false),
        }
    }

    /// Those angles.
    pub fn frequencies(&self) -> &[f64] {
        &self.frequencies.0
    }

    /// Pairs neighbouring elements, as GPT-J does.
    pub fn interleaved(self) -> Self {
        Self { is_interleaved: Setting(true), ..self }
    }

    /// The rotation for these `positions`, which are `[tokens]` or `[batch, tokens]`. One serves every layer.
    #[track_caller]
    pub fn at<T: Real>(&self, positions: &Array<u32>) -> Rotation<T> {
        let turns = Array::operation("rotary", positions, || {
            if self.has_odd_size.0 {
                return Err("the size must be even".into());
            }
            let (batch, tokens) = match *positions.shape() {
                [tokens] => (1, tokens),
                [batch, tokens] => (batch, tokens),
                _ => return Err("the positions must be `[tokens]` or `[batch, tokens]`".into()),
            };
            let frequencies =
                Vec::from_iter(self.frequencies().iter().map(|frequency| frequency.cast::<Wide<T>>()));
            let frequencies = positions.device().array(&frequencies, [frequencies.len()]);
            let angles = positions.reshape([batch, 1, tokens, 1]).cast::<Wide<T>>() * frequencies;
            Ok(angles.map(device_fn!(|angle: Wide<T>| [angle.cos(), angle.sin()])))
        });
        Rotation { turns, is_interleaved: self.is_interleaved }
    }
}

/// The angles of a [`Rotary`] at some positions.
#[derive(Clone, Debug, Params)]
pub struct Rotation<T: Real> {
    /// A cosine and a sine for each of `[batch, 1, tokens, pairs]`.
    turns: Array<[Wide<T>; 2]>,
    is_interleaved: Setting<bool>,
}

impl<T: Real> Rotation<T> {
    /// Turns `x`, which is `[batch, heads, tokens, size]`.
    #[track_caller]
    pub fn apply(&self, x: &Array<T>) -> Array<T> {
        Array::operation("rotary", (x, &self.turns), || {
            let (&[batch, heads, tokens, size], &[own_batch, _, own_tokens, pairs]) =
                (x.shape(), self.turns.shape())
            else {
                return Err("the input must be `[batch, heads, tokens, size]`".into());
            };
            if tokens != own_tokens || ![1, batch].contains(&own_batch) || size < 2 * pairs {
                return Err(format!(
                    "the input must have the positions' batch and tokens, and a size of at least {}",
                    2 * pairs
                ));
            }
            // The two elements of a pair get an axis, so that each finds the other by a flip.
            let (axis, split, sides) =
                if self.is_interleaved.0 { (-1, [pairs, 2], [1, 2]) } else { (-2, [2, pairs], [2, 1]) };
            let paired = x.slice_axis(3, ..2 * pairs).reshape([batch, heads, tokens, split[0], split[1]]);
            let sides = Array::arange(x.device(), 0u32, 2, 1).reshape(sides);
            let turn = device_fn!(|own: T, other: T, turn: [Wide<T>; 2], side: u32| {
                let sine = turn[1] * (2.0 * side as f32 - 1.0).cast::<Wide<T>>();
                own.cast::<Wide<T>>().mul_add(turn[0], other.cast::<Wide<T>>() * sine).cast::<T>()
            });
            let turned = map((&paired, &paired.flip(axis), &self.turns.expand_dims(axis), &sides), turn);
            let turned = turned.reshape([batch, heads, tokens, 2 * pairs]);
            Ok(if size == 2 * pairs {
                turned
            } else {
                Array::concatenate(x.device(), [turned, x.slice_axis(3, 2 * pairs..)], 3)
            })
        })
    }
}
