//! GPT-2.

use kernmill::Result;
use kernmill::prelude::*;

use super::decoder::{Decoder, Sequence};
use super::heads::{merge_heads, split_heads};
use crate::{Embedding, Init, KvCache, LayerNorm, Linear, Real, Weights, gelu_tanh, linear};

/// The sizes of a [`Gpt2`]. The default is GPT-2 small.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Gpt2Config {
    /// How many tokens there are.
    pub vocabulary: usize,
    /// The longest sequence.
    pub positions: usize,
    /// How many numbers each token has between the blocks.
    pub width: usize,
    /// How many blocks there are.
    pub layers: usize,
    /// How many heads each has.
    pub heads: usize,
    /// That of the norms.
    pub epsilon: f64,
}

impl Default for Gpt2Config {
    fn default() -> Self {
        Self { vocabulary: 50257, positions: 1024, width: 768, layers: 12, heads: 12, epsilon: 1e-5 }
    }
}

/// GPT-2, by Radford and others. Its head shares the tokens' embedding.
#[derive(Clone, Debug, Params)]
pub struct Gpt2<T: Real> {
    tokens: Embedding<T>,
    positions: Embedding<T>,
    blocks: Vec<Gpt2Block<T>>,
    norm: LayerNorm<T>,
    config: Setting<Gpt2Config>,
}

/// A transformer block with a norm before each half.
#[derive(Clone, Debug, Params)]
pub struct Gpt2Block<T: Real> {
    attention_norm: LayerNorm<T>,
    qkv: Linear<T>,
    out: Linear<T>,
    mlp_norm: LayerNorm<T>,
    up: Linear<T>,
    down: Linear<T>,
    heads: Setting<usize>,
}

/// GPT-2's checkpoints have each weight as `[inputs, outputs]`.
fn transposed_linear<T: Real>(weights: &Weights, inputs: usize, outputs: usize) -> Result<Linear<T>> {
    let weight = weights.get("weight", [inputs, outputs], Init::Normal(0.02))?.transpose();
    eval(&weight)?;
    Ok(Linear { weight, bias: Some(weights.get("bias", [outputs], Init::Constant(0.0))?) })
}

impl<T: Real> Gpt2Block<T> {
    /// Takes the weights of one of Hugging Face's, such as those under `h.0`.
    pub fn new(weights: &Weights, Gpt2Config { width, heads, epsilon, .. }: Gpt2Config) -> Result<Self> {
        Ok(Self {
            attention_norm: LayerNorm::new(&weights.under("ln_1"), width, epsilon)?,
            qkv: transposed_linear(&weights.under("attn.c_attn"), width, 3 * width)?,
            out: transposed_linear(&weights.under("attn.c_proj"), width, width)?,
            mlp_norm: LayerNorm::new(&weights.under("ln_2"), width, epsilon)?,
            up: transposed_linear(&weights.under("mlp.c_fc"), width, 4 * width)?,
            down: transposed_linear(&weights.under("mlp.c_proj"), 4 * width, width)?,
            heads: Setting(heads),
        })
    }

    /// For `[batch, tokens, width]`. `attend` takes the queries, the keys and the values.
    pub fn forward(&self, x: &Array<T>, attend: impl FnOnce([&Array<T>; 3]) -> Array<T>) -> Array<T> {
        let qkv = split_heads(&self.qkv.forward(&self.attention_norm.forward(x)), [self.heads.0; 3]);
        let x = x + self.out.forward(&merge_heads(&attend(qkv.each_ref())));
        &x + self.down.forward(&gelu_tanh(&self.up.forward(&self.mlp_norm.forward(&x))))
    }
}

impl<T: Real> Gpt2<T> {
    /// Takes the weights by Hugging Face's names.
    pub fn new(weights: &Weights, config: Gpt2Config) -> Result<Self> {
        let whole = weights;
        let weights =
            if weights.has("transformer.wte.weight") { &weights.under("transformer") } else { weights };
        let embedding = |name, count| {
            weights.get(name, [count, config.width], Init::Normal(0.02)).map(|weight| Embedding { weight })
        };
        weights.refuse(&format!("h.{}.ln_1.weight", config.layers))?;
        let tokens = embedding("wte.weight", config.vocabulary)?;
        if whole.has_untied("lm_head.weight", &tokens.weight)? {
            whole.refuse("lm_head.weight")?;
        }
        Ok(Self {
            tokens,
            positions: embedding("wpe.weight", config.positions)?,
            blocks: (0..config.layers)
                .map(|layer| Gpt2Block::new(&weights.under("h").under(layer), config))
                .collect::<Result<_>>()?,
            norm: LayerNorm::new(&weights.under("ln_f"), config.width, config.epsilon)?,
            config: Setting(config),
        })
    }

    /// From a folder with `config.json` and the weights.
    #[cfg(all(feature = "files", not(target_family = "wasm")))]
    pub fn load(device: &Device, folder: impl AsRef<std::path::Path>) -> Result<Self> {
        let file = super::config::ConfigFile::open(folder.as_ref(), "gpt2")?;
        file.require("activation_function", "gelu_new")?;
        file.require("scale_attn_weights", true)?;
        file.require("scale_attn_by_inverse_layer_idx", false)?;
        file.require("tie_word_embeddings", true)?;
        let small = Gpt2Config::default();
        let config = Gpt2Config {
            vocabulary: file.size("vocab_size", Some(small.vocabulary))?,
            positions: file.size("n_positions", Some(small.positions))?,
            width: file.size("n_embd", Some(small.width))?,
            layers: file.size("n_layer", Some(small.layers))?,
            heads: file.size("n_head", Some(small.heads))?,
            epsilon: file.number("layer_norm_epsilon", small.epsilon)?,
        };
        file.require("n_inner", 4 * config.width)?;
        Self::new(&Weights::open(device, folder)?, config)
    }

    /// Its sizes.
    pub fn config(&self) -> Gpt2Config {
        self.config.0
    }
}

impl<T: Real> Decoder for Gpt2<T> {
    type Element = T;

    fn cache(&self, batch: usize, capacity: usize) -> KvCache<T> {
        let Gpt2Config { width, layers, heads, .. } = self.config();
        KvCache::new(self.tokens.weight.device(), layers, [batch, heads, capacity, width / heads.max(1)])
    }

    #[track_caller]
    fn hidden(&self, tokens: &Array<u32>, cache: Option<&mut KvCache<T>>) -> Array<T> {
        let (mut sequence, positions) = Sequence::new(tokens, cache);
        let mut x = self.positions.forward(&positions) + self.tokens.forward(tokens);
        for (layer, block) in self.blocks.iter().enumerate() {
            x = block.forward(&x, |qkv| sequence.attend(layer, qkv));
        }
        sequence.finish();
        self.norm.forward(&x)
    }

    #[track_caller]
    fn head(&self, hidden: &Array<T>) -> Array<T> {
        linear(hidden, &self.tokens.weight, None)
    }
}
