//! Whole networks. Each is built from a configuration and some [`Weights`](crate::Weights), and loads from a folder as Hugging
//! Face's hub has it.

mod bert;
#[cfg(all(feature = "files", not(target_family = "wasm")))]
mod config;
mod decoder;
mod gpt2;
mod heads;
mod llama;
mod resnet;

pub use bert::{Bert, BertConfig};
pub use decoder::Decoder;
#[cfg(not(target_family = "wasm"))]
pub use decoder::{Sampling, generate};
pub use gpt2::{Gpt2, Gpt2Block, Gpt2Config};
pub use heads::{merge_heads, split_heads};
pub use llama::{Llama, LlamaConfig};
pub use resnet::{ResNet, ResNetConfig};
