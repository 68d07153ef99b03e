//! Layers: small structs of weights, whose fields have the names and shapes of PyTorch's.

use kernmill::array::{Frozen, map};
use kernmill::prelude::*;
use kernmill::{Integer, Result};

use crate::conv::{Conv, conv_transpose1d, conv_transpose2d, conv1d, conv2d};
use crate::images::{Sides, channels_first, channels_last};
use crate::linear::{embedding, linear};
use crate::norm::{Norm, group_norm, layer_norm, rms_norm, validate_channels, validate_epsilon};
use crate::real::{Real, Wide};
use crate::weights::{Init, Weights};

/// A weight of this shape, and perhaps a bias of so many `outputs`. Both start as PyTorch's do.
#[track_caller]
fn weight_and_bias<T: Real>(
    weights: &Weights,
    shape: &[usize],
    outputs: Option<usize>,
) -> Result<(Array<T>, Option<Array<T>>)> {
    let init = Init::Uniform((shape[1..].iter().product::<usize>().max(1) as f64).sqrt().recip());
    let weight = weights.get("weight", shape, init)?;
    match outputs {
        Some(outputs) => Ok((weight, Some(weights.get("bias", [outputs], init)?))),
        None => weights.refuse("bias").map(|()| (weight, None)),
    }
}

/// A norm's weight and bias. The first BERT checkpoints call them `gamma` and `beta`.
#[track_caller]
fn scale_and_shift<T: Real>(weights: &Weights, size: usize) -> Result<[Array<T>; 2]> {
    let [weight, bias] = if weights.has("gamma") { ["gamma", "beta"] } else { ["weight", "bias"] };
    Ok([weights.get(weight, [size], Init::Constant(1.0))?, weights.get(bias, [size], Init::Constant(0.0))?])
}

/// A [`linear`] map.
#[derive(Clone, Debug, Params)]
pub struct Linear<T: Real> {
    /// `[outputs, inputs]`.
    pub weight: Array<T>,
    /// `[outputs]`.
    pub bias: Option<Array<T>>,
}

impl<T: Real> Linear<T> {
    /// Takes `weight` and `bias`.
    #[track_caller]
    pub fn new(weights: &Weights, inputs: usize, outputs: usize) -> Result<Self> {
        weight_and_bias(weights, &[outputs, inputs], Some(outputs))
            .map(|(weight, bias)| Self { weight, bias })
    }

    /// Takes only `weight`. It is an error if the checkpoint has a bias.
    #[track_caller]
    pub fn without_bias(weights: &Weights, inputs: usize, outputs: usize) -> Result<Self> {
        weight_and_bias(weights, &[outputs, inputs], None).map(|(weight, bias)| Self { weight, bias })
    }

    /// One layer that gives the outputs of all of these side by side, and so takes one product for several.
    #[track_caller]
    pub fn packed(first: Self, others: impl IntoIterator<Item = Self>) -> Result<Self> {
        let device = first.weight.device().clone();
        let all = Vec::from_iter([first].into_iter().chain(others));
        let weight = Array::concatenate(&device, all.iter().map(|layer| &layer.weight), 0);
        weight.check()?;
        let biases = all.iter().map(|layer| {
            layer.bias.clone().unwrap_or_else(|| Array::zeros(&device, &layer.weight.shape()[..1]))
        });
        let packed = Self {
            weight,
            bias: all
                .iter()
                .any(|layer| layer.bias.is_some())
                .then(|| Array::concatenate(&device, biases, 0)),
        };
        eval(&packed).map(|()| packed)
    }

    /// Takes `[.., inputs]` to `[.., outputs]`.
    #[track_caller]
    pub fn forward(&self, x: &Array<T>) -> Array<T> {
        linear(x, &self.weight, self.bias.as_ref())
    }
}

/// A table with a row for each token.
#[derive(Clone, Debug, Params)]
pub struct Embedding<T: Real> {
    /// `[count, size]`.
    pub weight: Array<T>,
}

impl<T: Real> Embedding<T> {
    /// Takes `weight`.
    #[track_caller]
    pub fn new(weights: &Weights, count: usize, size: usize) -> Result<Self> {
        Ok(Self { weight: weights.get("weight", [count, size], Init::Normal(1.0))? })
    }

    /// The row of each index, as [`embedding`] gives it.
    #[track_caller]
    pub fn forward<I: Integer>(&self, indices: &Array<I>) -> Array<T> {
        embedding(indices, &self.weight)
    }
}

/// A [`layer_norm`] of the last axis.
#[derive(Clone, Debug, Params)]
pub struct LayerNorm<T: Real> {
    /// `[size]`.
    pub weight: Array<T>,
    /// `[size]`.
    pub bias: Array<T>,
    epsilon: Setting<f64>,
}

impl<T: Real> LayerNorm<T> {
    /// Takes `weight` and `bias`. PyTorch's default `epsilon` is 1e-5.
    #[track_caller]
    pub fn new(weights: &Weights, size: usize, epsilon: f64) -> Result<Self> {
        scale_and_shift(weights, size).map(|[weight, bias]| Self { weight, bias, epsilon: Setting(epsilon) })
    }

    /// For `[.., size]`.
    #[track_caller]
    pub fn forward(&self, x: &Array<T>) -> Array<T> {
        layer_norm(x, Some(&self.weight), Some(&self.bias), self.epsilon.0)
    }
}

/// An [`rms_norm`] of the last axis.
#[derive(Clone, Debug, Params)]
pub struct RmsNorm<T: Real> {
    /// `[size]`.
    pub weight: Array<T>,
    epsilon: Setting<f64>,
}

impl<T: Real> RmsNorm<T> {
    /// Takes `weight`.
    #[track_caller]
    pub fn new(weights: &Weights, size: usize, epsilon: f64) -> Result<Self> {
        Ok(Self { weight: weights.get("weight", [size], Init::Constant(1.0))?, epsilon: Setting(epsilon) })
    }

    /// For `[.., size]`.
    #[track_caller]
    pub fn forward(&self, x: &Array<T>) -> Array<T> {
        rms_norm(x, Some(&self.weight), self.epsilon.0)
    }
}

/// A [`group_norm`].
#[derive(Clone, Debug, Params)]
pub struct GroupNorm<T: Real> {
    /// `[channels]`.
    pub weight: Array<T>,
    /// `[channels]`.
    pub bias: Array<T>,
    groups: Setting<usize>,
    epsilon: Setting<f64>,
}

impl<T: Real> GroupNorm<T> {
    /// Takes `weight` and `bias`.
    #[track_caller]
    pub fn new(weights: &Weights, groups: usize, channels: usize, epsilon: f64) -> Result<Self> {
        scale_and_shift(weights, channels).map(|[weight, bias]| Self {
            weight,
            bias,
            groups: Setting(groups),
            epsilon: Setting(epsilon),
        })
    }

    /// For `[batch, channels, ..]`.
    #[track_caller]
    pub fn forward(&self, x: &Array<T>) -> Array<T> {
        group_norm(x, self.groups.0, Some(&self.weight), Some(&self.bias), self.epsilon.0)
    }
}

/// Normalises each channel of `[batch, channels, ..]`: in training by the batch's own statistics, and afterwards by their running means.
#[derive(Clone, Debug, Params)]
pub struct BatchNorm<T: Real> {
    /// `[channels]`.
    pub weight: Array<T>,
    /// `[channels]`.
    pub bias: Array<T>,
    /// `[channels]`, in at least 32 bits.
    pub running_mean: Frozen<Array<T::Accumulator>>,
    /// The same.
    pub running_var: Frozen<Array<T::Accumulator>>,
    epsilon: Setting<f64>,
    momentum: Setting<f64>,
}

impl<T: Real> BatchNorm<T> {
    /// Takes `weight`, `bias`, `running_mean` and `running_var`.
    #[track_caller]
    pub fn new(weights: &Weights, channels: usize, epsilon: f64) -> Result<Self> {
        let [weight, bias] = scale_and_shift(weights, channels)?;
        let running_mean = Frozen(weights.get("running_mean", [channels], Init::Constant(0.0))?);
        let running_var = Frozen(weights.get("running_var", [channels], Init::Constant(1.0))?);
        Ok(Self {
            weight,
            bias,
            running_mean,
            running_var,
            epsilon: Setting(epsilon),
            momentum: Setting(0.1),
        })
    }

    /// The share of a batch's statistics in the new running ones, in place of 0.1.
    #[must_use]
    pub fn momentum(self, momentum: f64) -> Self {
        Self { momentum: Setting(momentum), ..self }
    }

    /// Normalises by the running statistics.
    #[track_caller]
    pub fn forward(&self, x: &Array<T>) -> Array<T> {
        Array::operation("batch_norm", (x, self), || {
            let epsilon: Wide<T> = self.validate(x)?.cast();
            // In the input's type, these two can join a product's epilogue. The shift allows for the scale's rounding.
            let scale = device_fn!(|weight: T, variance: Wide<T>| (weight.cast::<Wide<T>>()
                / (variance + epsilon).sqrt())
            .cast::<T>());
            let scale = map((&self.weight, &self.running_var.0), scale);
            let shift = device_fn!(|bias: T, mean: Wide<T>, scale: T| (bias.cast::<Wide<T>>()
                - mean * scale.cast::<Wide<T>>())
            .cast::<T>());
            let shift = map((&self.bias, &self.running_mean.0, &scale), shift);
            Ok(channels_first(&channels_last(x).mul_add(scale, shift)))
        })
    }

    /// Normalises by the batch's own statistics, and moves the running ones toward those.
    #[track_caller]
    pub fn train(&mut self, x: &Array<T>) -> Array<T> {
        Array::operation("batch_norm", (x, &self.clone()), || {
            let epsilon = self.validate(x)?;
            let count = x.len() / self.weight.len().max(1);
            if count < 2 {
                return Err("training needs more than one value for each channel".into());
            }
            let axes = Vec::from_iter(0..x.rank() as isize - 1);
            let norm = Norm { shared_axes: axes.clone(), axes, epsilon, centres: true };
            let normalised =
                norm.apply(&channels_last(x), [Some(self.weight.clone()), Some(self.bias.clone())])?;
            let momentum = self.momentum.0;
            let moved = |running: &Array<Wide<T>>, own: Array<Wide<T>>, factor: f64| {
                let own = own.stop_gradient().flatten() * (momentum * factor).cast::<Wide<T>>();
                Frozen(kernmill::train::unless_faulted(
                    &(running * (1.0 - momentum).cast::<Wide<T>>() + own),
                    running,
                ))
            };
            self.running_mean = moved(&self.running_mean.0, normalised.mean, 1.0);
            self.running_var =
                moved(&self.running_var.0, normalised.variance, count as f64 / (count - 1) as f64);
            Ok(channels_first(&normalised.output))
        })
    }

    /// Gives epsilon.
    fn validate(&self, x: &Array<T>) -> Result<f64, String> {
        let shapes =
            [self.weight.shape(), self.bias.shape(), self.running_mean.0.shape(), self.running_var.0.shape()];
        validate_channels(x, shapes.into_iter()).and(validate_epsilon(self.epsilon.0))
    }
}

macro_rules! convolutions {
    ($($name:ident, $function:ident, $size:ty, $axes:literal, $is_transposed:literal;)*) => {$(
        #[doc = concat!("A [`", stringify!($function), "`] and a bias.")]
        #[derive(Clone, Debug, Params)]
        pub struct $name<T: Real> {
            /// In the shape that its function takes.
            pub weight: Array<T>,
            /// One for each output channel.
            pub bias: Option<Array<T>>,
            options: Setting<Conv>,
        }

        impl<T: Real> $name<T> {
            /// Takes `weight` and `bias`, for so many channels of `inputs` and of `outputs`, and windows of this `size`.
            #[track_caller]
            pub fn new(weights: &Weights, inputs: usize, outputs: usize, size: $size, options: Conv) -> Result<Self> {
                let shape = filter_shape([inputs, outputs], &size.sides()[..$axes], options, $is_transposed);
                weight_and_bias(weights, &shape, Some(outputs)).map(|(weight, bias)| Self { weight, bias, options: Setting(options) })
            }

            /// Takes only `weight`. It is an error if the checkpoint has a bias.
            #[track_caller]
            pub fn without_bias(weights: &Weights, inputs: usize, outputs: usize, size: $size, options: Conv) -> Result<Self> {
                let shape = filter_shape([inputs, outputs], &size.sides()[..$axes], options, $is_transposed);
                weight_and_bias(weights, &shape, None).map(|(weight, bias)| Self { weight, bias, options: Setting(options) })
            }

            /// Convolves `x`.
            #[track_caller]
            pub fn forward(&self, x: &Array<T>) -> Array<T> {
                let y = $function(x, &self.weight, self.options.0);
                let Some(bias) = &self.bias else { return y };
                y + (0..$axes).fold(bias.clone(), |bias, _| bias.expand_dims(-1))
            }
        }
    )*};
}

convolutions! {
    Conv1d, conv1d, usize, 1, false;
    Conv2d, conv2d, impl Sides, 2, false;
    ConvTranspose1d, conv_transpose1d, usize, 1, true;
    ConvTranspose2d, conv_transpose2d, impl Sides, 2, true;
}

fn filter_shape(
    [inputs, outputs]: [usize; 2],
    size: &[usize],
    options: Conv,
    is_transposed: bool,
) -> Vec<usize> {
    let [whole, grouped] = if is_transposed { [inputs, outputs] } else { [outputs, inputs] };
    [&[whole, grouped / options.groups.max(1)], size].concat()
}
