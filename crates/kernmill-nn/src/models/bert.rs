//! BERT, and the models of its shape, such as MiniLM.

use kernmill::Result;
use kernmill::prelude::*;

use super::heads::{merge_heads, split_heads, token_count};
use crate::{Attention, Embedding, LayerNorm, Linear, Real, Weights, attention};

/// The sizes of a [`Bert`]. The default is BERT-base's.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct BertConfig {
    /// How many tokens there are.
    pub vocabulary: usize,
    /// The longest sequence.
    pub positions: usize,
    /// How many kinds of segment there are.
    pub segments: usize,
    /// How many numbers each token has between the blocks.
    pub width: usize,
    /// How many it has within a block's second half.
    pub inner_width: usize,
    /// How many blocks there are.
    pub layers: usize,
    /// How many heads each has.
    pub heads: usize,
    /// That of the norms.
    pub epsilon: f64,
}

impl Default for BertConfig {
    fn default() -> Self {
        Self {
            vocabulary: 30522,
            positions: 512,
            segments: 2,
            width: 768,
            inner_width: 3072,
            layers: 12,
            heads: 12,
            epsilon: 1e-12,
        }
    }
}

/// An encoder with a norm after each half of a block, by Devlin and others.
#[derive(Clone, Debug, Params)]
pub struct Bert<T: Real> {
    tokens: Embedding<T>,
    positions: Embedding<T>,
    segments: Embedding<T>,
    norm: LayerNorm<T>,
    blocks: Vec<BertBlock<T>>,
    config: Setting<BertConfig>,
}

#[derive(Clone, Debug, Params)]
struct BertBlock<T: Real> {
    qkv: Linear<T>,
    out: Linear<T>,
    attention_norm: LayerNorm<T>,
    up: Linear<T>,
    down: Linear<T>,
    mlp_norm: LayerNorm<T>,
}

impl<T: Real> BertBlock<T> {
    fn new(weights: &Weights, BertConfig { width, inner_width, epsilon, .. }: BertConfig) -> Result<Self> {
        let square = |name| Linear::new(&weights.under("attention").under(name), width, width);
        Ok(Self {
            qkv: Linear::packed(square("self.query")?, [square("self.key")?, square("self.value")?])?,
            out: square("output.dense")?,
            attention_norm: LayerNorm::new(&weights.under("attention.output.LayerNorm"), width, epsilon)?,
            up: Linear::new(&weights.under("intermediate.dense"), width, inner_width)?,
            down: Linear::new(&weights.under("output.dense"), inner_width, width)?,
            mlp_norm: LayerNorm::new(&weights.under("output.LayerNorm"), width, epsilon)?,
        })
    }

    fn forward(&self, x: &Array<T>, heads: usize, lengths: &Array<u32>) -> Array<T> {
        let [q, k, v] = split_heads(&self.qkv.forward(x), [heads; 3]);
        let attended = merge_heads(&attention(&q, &k, &v, Attention::default().lengths(lengths)));
        let x = self.attention_norm.forward(&(x + self.out.forward(&attended)));
        self.mlp_norm.forward(&(&x + self.down.forward(&self.up.forward(&x).gelu())))
    }
}

impl<T: Real> Bert<T> {
    /// Takes the weights by Hugging Face's names.
    pub fn new(weights: &Weights, config: BertConfig) -> Result<Self> {
        let weights = if weights.has("bert.embeddings.word_embeddings.weight") {
            &weights.under("bert")
        } else {
            weights
        };
        let embedding =
            |name, count| Embedding::new(&weights.under("embeddings").under(name), count, config.width);
        weights.refuse(&format!("encoder.layer.{}.output.dense.weight", config.layers))?;
        let block = |layer| BertBlock::new(&weights.under("encoder.layer").under(layer), config);
        Ok(Self {
            tokens: embedding("word_embeddings", config.vocabulary)?,
            positions: embedding("position_embeddings", config.positions)?,
            segments: embedding("token_type_embeddings", config.segments)?,
            norm: LayerNorm::new(&weights.under("embeddings.LayerNorm"), config.width, config.epsilon)?,
            blocks: (0..config.layers).map(block).collect::<Result<_>>()?,
            config: Setting(config),
        })
    }

    /// From a folder with `config.json` and the weights.
    #[cfg(all(feature = "files", not(target_family = "wasm")))]
    pub fn load(device: &Device, folder: impl AsRef<std::path::Path>) -> Result<Self> {
        let file = super::config::ConfigFile::open(folder.as_ref(), "bert")?;
        file.require("hidden_act", "gelu")?;
        file.require("position_embedding_type", "absolute")?;
        file.require("is_decoder", false)?;
        let base = BertConfig::default();
        let config = BertConfig {
            vocabulary: file.size("vocab_size", Some(base.vocabulary))?,
            positions: file.size("max_position_embeddings", Some(base.positions))?,
            segments: file.size("type_vocab_size", Some(base.segments))?,
            width: file.size("hidden_size", Some(base.width))?,
            inner_width: file.size("intermediate_size", Some(base.inner_width))?,
            layers: file.size("num_hidden_layers", Some(base.layers))?,
            heads: file.size("num_attention_heads", Some(base.heads))?,
            epsilon: file.number("layer_norm_eps", base.epsilon)?,
        };
        Self::new(&Weights::open(device, folder)?, config)
    }

    /// Its sizes.
    pub fn config(&self) -> BertConfig {
        self.config.0
    }

    /// Takes `[batch, tokens]` to `[batch, tokens, width]`. Each sequence has so many tokens as `lengths` says, and then padding.
    /// Without `segments`, which have the tokens' shape, all are in the first.
    #[track_caller]
    pub fn hidden(
        &self,
        tokens: &Array<u32>,
        lengths: &Array<u32>,
        segments: Option<&Array<u32>>,
    ) -> Array<T> {
        let device = tokens.device();
        let positions =
            Array::operation("bert", tokens, || Ok(Array::arange(device, 0, token_count(tokens)? as u32, 1)));
        let x = self.positions.forward(&positions)
            + self.tokens.forward(tokens)
            + self.segments.forward(segments.unwrap_or(&device.scalar(0)));
        self.blocks
            .iter()
            .fold(self.norm.forward(&x), |x, block| block.forward(&x, self.config().heads, lengths))
    }

    /// A vector of length 1 for each sequence, from the mean of its tokens' states, as sentence-transformers gives it.
    #[track_caller]
    pub fn embed(&self, tokens: &Array<u32>, lengths: &Array<u32>) -> Array<f32> {
        let hidden = self.hidden(tokens, lengths, None);
        Array::operation("embed", &hidden, || {
            let is_token =
                Array::arange(tokens.device(), 0, hidden.shape()[1] as u32, 1).less(lengths.expand_dims(-1));
            let sums = is_token.expand_dims(-1).select(hidden.cast::<f32>(), 0.0).sum_axis(1);
            Ok(&sums / sums.square().sum_axis(Keep(-1)).sqrt().maximum(1e-12))
        })
    }
}
