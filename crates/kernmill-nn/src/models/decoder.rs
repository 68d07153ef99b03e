//! What language models share, and generating text with one.

use kernmill::prelude::*;

use crate::attention::{Attention, attention};
use crate::cache::KvCache;
use crate::real::Real;

/// A model that predicts each next token.
pub trait Decoder: Params + Clone + 'static {
    /// The type of its weights.
    type Element: Real;

    /// An empty cache, for so many sequences of up to `capacity` tokens.
    fn cache(&self, batch: usize, capacity: usize) -> KvCache<Self::Element>;

    /// Takes `[batch, tokens]` to `[batch, tokens, width]`. With a cache, the tokens follow those in it, and are added to it.
    fn hidden(&self, tokens: &Array<u32>, cache: Option<&mut KvCache<Self::Element>>)
    -> Array<Self::Element>;

    /// Takes `[.., width]` to a logit for each token of the vocabulary.
    fn head(&self, hidden: &Array<Self::Element>) -> Array<Self::Element>;

    /// Takes `[batch, tokens]` to `[batch, tokens, vocabulary]`.
    #[track_caller]
    fn logits(&self, tokens: &Array<u32>) -> Array<Self::Element> {
        self.head(&self.hidden(tokens, None))
    }
}

/// The tokens that one call of a decoder takes, after any in its cache.
pub struct Sequence<'a, T: Real> {
    len: usize,
    cache: Option<&'a mut KvCache<T>>,
}

impl<'a, T: Real> Sequence<'a, T> {
    /// It gives their positions too, which carry any error.
    #[track_caller]
    pub fn new(tokens: &Array<u32>, cache: Option<&'a mut KvCache<T>>) -> (Self, Array<u32>) {
        let mut len = 0;
        let positions = Array::operation("decoder", tokens, || {
            len = super::heads::token_count(tokens)?;
            Ok(cache.as_ref().map_or_else(
                || Array::arange(tokens.device(), 0, len as u32, 1),
                |cache| cache.positions(len),
            ))
        });
        (Self { len, cache }, positions)
    }

    /// Causal attention, over the cache's `layer` too.
    pub fn attend(&mut self, layer: usize, [q, k, v]: [&Array<T>; 3]) -> Array<T> {
        match &mut self.cache {
            Some(cache) => cache.attend(layer, [q, k, v], Attention::default()),
            None => attention(q, k, v, Attention::default().causal()),
        }
    }

    /// For once every layer has attended.
    pub fn finish(self) {
        self.cache.into_iter().for_each(|cache| cache.advance(self.len));
    }
}

#[cfg(not(target_family = "wasm"))]
pub use generating::{Sampling, generate};

#[cfg(not(target_family = "wasm"))]
mod generating {
    use kernmill::Result;
    use kernmill::array::map;

    use super::*;

    /// How [`generate`] chooses each token.
    #[derive(Clone, Copy, Debug, PartialEq)]
    #[non_exhaustive]
    pub enum Sampling {
        /// The likeliest.
        Greedy,
        /// At random, by the softmax of the logits over this temperature.
        Temperature(f32, RandomKey),
    }

    #[derive(Params)]
    struct Generation<M: Decoder> {
        cache: KvCache<M::Element>,
        /// Those that the model has yet to see.
        tokens: Array<u32>,
        key: Array<RandomKey>,
        temperature: Setting<f32>,
    }

    impl<M: Decoder> Generation<M> {
        fn step((model, mut this): (M, Self)) -> Self {
            let hidden = model.hidden(&this.tokens, Some(&mut this.cache));
            let mut logits = model.head(&hidden.flip(1).slice_axis(1, ..1)).cast::<f32>();
            if this.temperature.0 > 0.0 && logits.check().is_ok() {
                // The greatest after Gumbel noise is a draw from the softmax.
                let [now, later] = this.key.split_keys();
                let noise = -(-Array::<f32>::uniform(logits.device(), logits.shape(), now).ln()).ln();
                (logits, this.key) = (logits + noise * this.temperature.0, later);
            }
            let unless_nan = device_fn!(|token: u32, logit: f32| {
                assert!(!logit.is_nan(), "the model gave a logit that is NaN, so no token is the likeliest");
                token
            });
            Self { tokens: map((&logits.argmax_axis(-1), &logits.max_axis(-1)), unless_nan), ..this }
        }
    }

    /// The next `count` tokens after a `prompt`, which is `[batch, tokens]`. Each item has one for each sequence.
    ///
    /// After the prompt, every token is one replay of a compiled step, and the device works on it while you take the one before.
    #[track_caller]
    pub fn generate<M: Decoder>(
        model: &M,
        prompt: &Array<u32>,
        count: usize,
        sampling: Sampling,
    ) -> impl Iterator<Item = Result<Vec<u32>>> + use<M> {
        let (temperature, key) = match sampling {
            Sampling::Greedy => (0.0, RandomKey::new(0)),
            Sampling::Temperature(temperature, key) => (temperature, key),
        };
        let mut shape = [1, 1];
        let tokens = Array::operation("generate", prompt, || match *prompt.shape() {
            _ if !(0.0..f32::INFINITY).contains(&temperature) => {
                Err(format!("the temperature is {temperature}, and must be 0 or more"))
            }
            [batch, len @ (1..)] => {
                shape = [batch, len];
                Ok(prompt.clone())
            }
            _ => Err("the prompt must be `[batch, tokens]`, with at least one token".into()),
        });
        let cache = model.cache(shape[0], shape[1].saturating_add(count));
        let start = Generation::<M> {
            cache,
            tokens,
            key: prompt.device().scalar(key),
            temperature: Setting(temperature),
        };
        let (model, step) = (model.clone(), compile(Generation::step));
        let mut next = Some(Generation::step((model.clone(), start)));
        (1..=count).map_while(move |number| {
            let current = next.take()?;
            let evaluated = eval(&current);
            let reading = current.tokens.to_vec_async();
            next = (number < count && evaluated.is_ok()).then(|| step((model.clone(), current)));
            let tokens = evaluated.and(pollster::block_on(reading));
            next.take_if(|_| tokens.is_err());
            Some(tokens)
        })
    }
}
