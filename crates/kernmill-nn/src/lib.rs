//! Neural network layers and models for [`kernmill`], with PyTorch's names, shapes and meanings.
//!
//! Functions such as [`conv2d`] and [`attention`] take arrays and give arrays, which carry any error and have gradients.
//! Layers such as [`Linear`] hold their weights, which they take by name from some [`Weights`]. [`models`] has whole
//! networks that load from Hugging Face's checkpoints.
//!
//! ```
//! use kernmill::prelude::*;
//! use kernmill_nn as nn;
//!
//! let device = Device::best()?;
//! let images = Array::<f32>::ones(&device, [1, 2, 4, 4]);
//! let weight = Array::ones(&device, [1, 2, 3, 3]);
//! let sums = nn::conv2d(&images, &weight, nn::Conv::default().stride(2).padding(1));
//! assert_eq!(sums.to_vec()?, [8.0, 12.0, 12.0, 18.0]);
//! # Ok::<(), kernmill::Error>(())
//! ```

mod activation;
mod attention;
mod cache;
mod conv;
mod dropout;
mod images;
mod layers;
mod linear;
pub mod models;
mod norm;
mod pool;
mod real;
mod resample;
mod resize;
mod rotary;
mod weights;

pub use activation::{
    elu, gelu, gelu_tanh, hardsigmoid, hardswish, leaky_relu, mish, relu, relu6, silu, softplus,
};
pub use attention::{Attention, attention};
pub use cache::KvCache;
pub use conv::{Conv, conv_transpose1d, conv_transpose2d, conv1d, conv2d};
pub use dropout::dropout;
pub use images::Sides;
pub use layers::{
    BatchNorm, Conv1d, Conv2d, ConvTranspose1d, ConvTranspose2d, Embedding, GroupNorm, LayerNorm, Linear,
    RmsNorm,
};
pub use linear::{embedding, linear};
pub use norm::{group_norm, layer_norm, rms_norm};
pub use pool::{Pool, adaptive_avg_pool2d, avg_pool1d, avg_pool2d, max_pool1d, max_pool2d};
pub use real::Real;
pub use resize::{Resize, interpolate};
pub use rotary::{Rotary, Rotation};
pub use weights::{Init, Weights};
