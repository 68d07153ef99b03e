//! Llama, and the models of its shape, such as SmolLM2.

use kernmill::Result;
use kernmill::prelude::*;

use super::decoder::{Decoder, Sequence};
use super::heads::{merge_heads, split_heads};
use crate::{Embedding, Init, KvCache, Linear, Real, RmsNorm, Rotary, Rotation, Weights, linear, silu};

/// The sizes of a [`Llama`]. The default is Llama 3.2 1B's.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct LlamaConfig {
    /// How many tokens there are.
    pub vocabulary: usize,
    /// How many numbers each token has between the blocks.
    pub width: usize,
    /// How many it has within a block's second half.
    pub inner_width: usize,
    /// How many blocks there are.
    pub layers: usize,
    /// How many heads of queries each has.
    pub heads: usize,
    /// How many heads of keys and values.
    pub key_heads: usize,
    /// The size of one head.
    pub head_size: usize,
    /// That of the norms.
    pub epsilon: f64,
    /// That of the [`Rotary`] embedding.
    pub rotary_base: f64,
    /// Whether the head shares the tokens' embedding.
    pub ties_head: bool,
}

impl Default for LlamaConfig {
    fn default() -> Self {
        Self {
            vocabulary: 128_256,
            width: 2048,
            inner_width: 8192,
            layers: 16,
            heads: 32,
            key_heads: 8,
            head_size: 64,
            epsilon: 1e-5,
            rotary_base: 500_000.0,
            ties_head: true,
        }
    }
}

/// A decoder with RMS norms, rotary embedding, grouped heads and a gated SiLU, by Touvron and others.
#[derive(Clone, Debug, Params)]
pub struct Llama<T: Real> {
    tokens: Embedding<T>,
    blocks: Vec<LlamaBlock<T>>,
    norm: RmsNorm<T>,
    head: Option<Linear<T>>,
    rotary: Rotary,
    config: Setting<LlamaConfig>,
}

#[derive(Clone, Debug, Params)]
struct LlamaBlock<T: Real> {
    attention_norm: RmsNorm<T>,
    qkv: Linear<T>,
    out: Linear<T>,
    mlp_norm: RmsNorm<T>,
    gate: Linear<T>,
    up: Linear<T>,
    down: Linear<T>,
}

impl<T: Real> LlamaBlock<T> {
    fn new(weights: &Weights, config: LlamaConfig) -> Result<Self> {
        let LlamaConfig { width, inner_width, heads, key_heads, head_size, epsilon, .. } = config;
        let linear = |name, inputs, outputs| Linear::without_bias(&weights.under(name), inputs, outputs);
        let projection = |name, heads: usize| linear(name, width, heads * head_size);
        Ok(Self {
            attention_norm: RmsNorm::new(&weights.under("input_layernorm"), width, epsilon)?,
            qkv: Linear::packed(
                projection("self_attn.q_proj", heads)?,
                [projection("self_attn.k_proj", key_heads)?, projection("self_attn.v_proj", key_heads)?],
            )?,
            out: linear("self_attn.o_proj", heads * head_size, width)?,
            mlp_norm: RmsNorm::new(&weights.under("post_attention_layernorm"), width, epsilon)?,
            gate: linear("mlp.gate_proj", width, inner_width)?,
            up: linear("mlp.up_proj", width, inner_width)?,
            down: linear("mlp.down_proj", inner_width, width)?,
        })
    }

    fn forward(
        &self,
        x: &Array<T>,
        config: LlamaConfig,
        rotation: &Rotation<T>,
        attend: impl FnOnce([&Array<T>; 3]) -> Array<T>,
    ) -> Array<T> {
        let LlamaConfig { heads, key_heads, .. } = config;
        let [qk, v] =
            split_heads(&self.qkv.forward(&self.attention_norm.forward(x)), [heads + key_heads, key_heads]);
        let qk = rotation.apply(&qk);
        let x = x + self.out.forward(&merge_heads(&attend([
            &qk.slice_axis(1, ..heads),
            &qk.slice_axis(1, heads..),
            &v,
        ])));
        let normalised = self.mlp_norm.forward(&x);
        x + self.down.forward(&(silu(&self.gate.forward(&normalised)) * self.up.forward(&normalised)))
    }
}

impl<T: Real> Llama<T> {
    /// Takes the weights by Hugging Face's names.
    pub fn new(weights: &Weights, config: LlamaConfig) -> Result<Self> {
        let LlamaConfig { vocabulary, width, .. } = config;
        let body = weights.under("model");
        body.refuse(&format!("layers.{}.input_layernorm.weight", config.layers))?;
        let weight = body.get("embed_tokens.weight", [vocabulary, width], Init::Normal(0.02))?;
        // As in transformers, a head of the checkpoint's own wins over the configuration.
        let config = LlamaConfig {
            ties_head: config.ties_head && !weights.has_untied("lm_head.weight", &weight)?,
            ..config
        };
        Ok(Self {
            tokens: Embedding { weight },
            blocks: (0..config.layers)
                .map(|layer| LlamaBlock::new(&body.under("layers").under(layer), config))
                .collect::<Result<_>>()?,
            norm: RmsNorm::new(&body.under("norm"), width, config.epsilon)?,
            head: (!config.ties_head)
                .then(|| Linear::without_bias(&weights.under("lm_head"), width, vocabulary))
                .transpose()?,
            rotary: Rotary::new(config.head_size, config.rotary_base),
            config: Setting(config),
        })
    }

    /// Its sizes.
    pub fn config(&self) -> LlamaConfig {
        self.config.0
    }
}

#[cfg(all(feature = "files", not(target_family = "wasm")))]
impl<T: Real> Llama<T> {
    /// From a folder with `config.json` and the weights.
    pub fn load(device: &Device, folder: impl AsRef<std::path::Path>) -> Result<Self> {
        let file = super::config::ConfigFile::open(folder.as_ref(), "llama")?;
        file.require("hidden_act", "silu")?;
        let (width, heads) = (file.size("hidden_size", None)?, file.size("num_attention_heads", None)?);
        if !file.json["rope_parameters"].is_null() && !file.json["rope_scaling"].is_null() {
            file.require("rope_scaling", file.json["rope_parameters"].clone())?;
        }
        // Newer files keep all that is rotary under one key.
        let rotary = &file.json
            [if file.json["rope_parameters"].is_null() { "rope_scaling" } else { "rope_parameters" }];
        let config = LlamaConfig {
            vocabulary: file.size("vocab_size", None)?,
            width,
            inner_width: file.size("intermediate_size", None)?,
            layers: file.size("num_hidden_layers", None)?,
            heads,
            key_heads: file.size("num_key_value_heads", Some(heads))?,
            head_size: file.size("head_dim", Some(width / heads))?,
            epsilon: file.number("rms_norm_eps", 1e-6)?,
            rotary_base: file.number("rope_theta", rotary["rope_theta"].as_f64().unwrap_or(10_000.0))?,
            ties_head: file.json["tie_word_embeddings"] == true,
        };
        let plain = Rotary::new(config.head_size, config.rotary_base);
        let rotary = scaled(plain, rotary)
            .ok_or_else(|| file.error(format!("the rotary scaling {rotary} is not supported")))?;
        Ok(Self { rotary, ..Self::new(&Weights::open(device, folder)?, config)? })
    }
}

/// Llama 3 slows the pairs that turn only a few times within the length that it was first trained on.
#[cfg(all(feature = "files", not(target_family = "wasm")))]
fn scaled(plain: Rotary, scaling: &serde_json::Value) -> Option<Rotary> {
    if scaling.is_null() || scaling["rope_type"] == "default" {
        return Some(plain);
    }
    let number = |key: &str| scaling[key].as_f64().filter(|_| scaling["rope_type"] == "llama3");
    let (factor, length) = (number("factor")?, number("original_max_position_embeddings")?);
    let (fewest, most) = (number("low_freq_factor")?, number("high_freq_factor")?);
    let slowed = |frequency: &f64| {
        let turns = length * frequency / std::f64::consts::TAU;
        let kept = ((turns - fewest) / (most - fewest)).clamp(0.0, 1.0);
        frequency * (kept + (1.0 - kept) / factor)
    };
    Some(Rotary::with_frequencies(plain.frequencies().iter().map(slowed).collect()))
}

impl<T: Real> Decoder for Llama<T> {
    type Element = T;

    fn cache(&self, batch: usize, capacity: usize) -> KvCache<T> {
        let LlamaConfig { layers, key_heads, head_size, .. } = self.config();
        KvCache::new(self.tokens.weight.device(), layers, [batch, key_heads, capacity, head_size])
    }

    #[track_caller]
    fn hidden(&self, tokens: &Array<u32>, cache: Option<&mut KvCache<T>>) -> Array<T> {
        let (mut sequence, positions) = Sequence::new(tokens, cache);
        let rotation = self.rotary.at(&positions);
        let mut x = self.tokens.forward(tokens);
        for (layer, block) in self.blocks.iter().enumerate() {
            x = block.forward(&x, self.config(), &rotation, |qkv| sequence.attend(layer, qkv));
        }
        sequence.finish();
        self.norm.forward(&x)
    }

    #[track_caller]
    fn head(&self, hidden: &Array<T>) -> Array<T> {
        linear(hidden, self.head.as_ref().map_or(&self.tokens.weight, |head| &head.weight), None)
    }
}
