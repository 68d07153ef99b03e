//! Adam: a step along the gradient's running mean, divided by the root of its running mean square.

use std::panic::Location;
use std::sync::Arc;

use kernmill_lang::number::Arithmetic;

use super::optimiser::{Optimiser, State, masters, step, unless_skipped, validate_decay, weight, zeros};
use super::update::{Formula, Progress, Trained};
use crate::array::build::params::{Change, Parts};
use crate::array::graph::node::Node;
use crate::array::{Operand, Setting, map};
use crate::{Array, Float, Number, Params, Result, device_fn};

/// Adam, by Kingma and Ba.
///
/// It is [`Params`] itself, so it can go through a [`compile`](crate::compile)d function, and be saved.
#[derive(Clone, Params)]
pub struct Adam {
    // These fields' names are the names of arrays in checkpoints.
    mean: Vec<Arc<Node>>,
    square: Vec<Arc<Node>>,
    /// It is `None` if there are no parameters.
    steps: Option<Array<u32>>,
    /// It is empty unless it was asked for.
    master: Vec<Arc<Node>>,
    betas: Setting<[f64; 2]>,
    epsilon: Setting<f64>,
    /// It is infinite for no clipping.
    clip_norm: Setting<f32>,
    weight_decay: Setting<f64>,
    /// For each parameter, if it is not empty.
    decays: Setting<Vec<bool>>,
}

/// Adam with decoupled weight decay, by Loshchilov and Hutter. Its checkpoints are those of [`Adam`].
///
/// ```
/// # use kernmill::prelude::*;
/// use kernmill::train::AdamW;
///
/// let device = Device::best()?;
/// let mut layer = (Array::<bf16>::ones(&device, [2, 2]), Array::<bf16>::ones(&device, [2]));
/// let mut adam = AdamW::new(&layer)
///     .weight_decay(0.5)
///     .decay_only(&layer, |_name, shape| shape.len() > 1)
///     .clip_norm(1.0)
///     .master_weights(&layer);
/// let no_gradient = layer.map_arrays(|_, x: &Array<bf16>| x - x);
/// adam.step(&mut layer, &no_gradient, 0.5)?;
/// assert_eq!((layer.0.max().item()?.to_f32(), layer.1.max().item()?.to_f32()), (0.75, 1.0));
/// # Ok::<(), kernmill::Error>(())
/// ```
#[derive(Clone)]
pub struct AdamW(Adam);

impl Adam {
    /// For arrays like those of `params`.
    pub fn new(params: &impl Params) -> Self {
        let mean = zeros(params);
        Self {
            steps: mean.first().map(|node| node.device.scalar(0)),
            mean,
            square: zeros(params),
            master: vec![],
            betas: Setting([0.9, 0.999]),
            epsilon: Setting(1e-8),
            clip_norm: Setting(f32::INFINITY),
            weight_decay: Setting(0.0),
            decays: Setting(vec![]),
        }
    }

    /// How much of the gradient's mean, and of its square's, is kept at each step, in place of 0.9 and 0.999.
    #[must_use]
    pub fn betas(self, mean: f64, square: f64) -> Self {
        Self { betas: Setting([mean, square]), ..self }
    }

    /// What is added to each divisor, in place of 1e-8.
    #[must_use]
    pub fn epsilon(self, epsilon: f64) -> Self {
        Self { epsilon: Setting(epsilon), ..self }
    }

    /// As [`Sgd::clip_norm`](super::Sgd::clip_norm).
    #[must_use]
    pub fn clip_norm(self, most: f32) -> Self {
        Self { clip_norm: Setting(most), ..self }
    }

    /// As [`Sgd::master_weights`](super::Sgd::master_weights).
    #[must_use]
    pub fn master_weights(self, params: &impl Params) -> Self {
        Self { master: masters(params), ..self }
    }

    /// As [`Sgd::step`](super::Sgd::step).
    #[track_caller]
    pub fn step<P: Params>(&mut self, params: &mut P, gradient: &P, rate: impl Operand<f32>) -> Result<()> {
        step("Adam::step", self, params, gradient, rate, Location::caller())
    }
}

impl AdamW {
    /// For arrays like those of `params`, with a weight decay of 0.01 on each.
    pub fn new(params: &impl Params) -> Self {
        Self(Adam::new(params)).weight_decay(0.01)
    }

    /// Each step also takes this times the rate, as a share, from each weight.
    #[must_use]
    pub fn weight_decay(self, decay: f64) -> Self {
        Self(Adam { weight_decay: Setting(decay), ..self.0 })
    }

    /// Decays only those arrays of `params` that `decays` chooses by their names and shapes. It is usual to spare biases and norms.
    #[must_use]
    pub fn decay_only(self, params: &impl Params, mut decays: impl FnMut(&str, &[usize]) -> bool) -> Self {
        let parts = Parts::named(params);
        let chosen = parts.names.iter().zip(parts.nodes).map(|(name, node)| decays(name, &node.shape));
        Self(Adam { decays: Setting(chosen.collect()), ..self.0 })
    }

    /// As [`Adam::betas`].
    #[must_use]
    pub fn betas(self, mean: f64, square: f64) -> Self {
        Self(self.0.betas(mean, square))
    }

    /// As [`Adam::epsilon`].
    #[must_use]
    pub fn epsilon(self, epsilon: f64) -> Self {
        Self(self.0.epsilon(epsilon))
    }

    /// As [`Sgd::clip_norm`](super::Sgd::clip_norm).
    #[must_use]
    pub fn clip_norm(self, most: f32) -> Self {
        Self(self.0.clip_norm(most))
    }

    /// As [`Sgd::master_weights`](super::Sgd::master_weights).
    #[must_use]
    pub fn master_weights(self, params: &impl Params) -> Self {
        Self(self.0.master_weights(params))
    }

    /// As [`Sgd::step`](super::Sgd::step).
    #[track_caller]
    pub fn step<P: Params>(&mut self, params: &mut P, gradient: &P, rate: impl Operand<f32>) -> Result<()> {
        step("AdamW::step", &mut self.0, params, gradient, rate, Location::caller())
    }
}

/// Derived, its arrays' names would start with `0.`.
#[diagnostic::do_not_recommend]
impl Params for AdamW {
    fn __visit<'a>(&'a self, parts: &mut Parts<'a>) {
        self.0.__visit(parts);
    }

    fn __changed(&self, change: &mut Change) -> Self {
        Self(self.0.__changed(change))
    }
}

impl Optimiser for Adam {
    fn state(&self) -> State<&[Arc<Node>]> {
        [&self.mean, &self.square, &self.master]
    }

    fn state_mut(&mut self) -> State<Option<&mut Vec<Arc<Node>>>> {
        [&mut self.mean, &mut self.square, &mut self.master].map(Some)
    }

    fn validate(&self, params: usize) -> Result<(), String> {
        self.betas.0.iter().try_for_each(|&beta| validate_decay("a beta", beta))?;
        for (name, value) in [("epsilon", self.epsilon.0), ("the weight decay", self.weight_decay.0)] {
            if value.is_nan() || value < 0.0 {
                return Err(format!("{name} is {value}, and must be 0 or more"));
            }
        }
        match self.decays.0.len() {
            len if len == 0 || len == params => Ok(()),
            len => Err(format!("`decay_only` was given {len} arrays, and there are {params} parameters")),
        }
    }

    fn most_norm(&self) -> f32 {
        self.clip_norm.0
    }

    fn bias(&self) -> Option<(&Array<u32>, [f64; 2])> {
        Some((self.steps.as_ref()?, self.betas.0.map(f64::ln)))
    }

    fn count(&mut self, skip: &Array<u32>) {
        let count =
            device_fn!(|steps: u32, skip: u32| if skip != 0 { steps } else { steps.saturating_add(1) });
        self.steps = self.steps.as_ref().map(|steps| map((steps, skip), count));
    }

    fn decays(&self, param: usize) -> bool {
        self.decays.0.get(param).is_none_or(|&decays| decays)
    }

    fn formula<T: Float>(&self, decays: bool, has_master: bool) -> Formula<T, T::Working> {
        let [mean_share, square_share]: [T::Working; 2] = self.betas.0.map(|beta| (1.0 - beta).cast());
        let epsilon: T::Working = self.epsilon.0.cast();
        let decay: T::Working = if decays { self.weight_decay.0 } else { 0.0 }.cast();
        device_fn!(|param: T,
                    first: T::Working,
                    second: T::Working,
                    master: T::Working,
                    gradient: T,
                    progress: Progress<T::Working>| {
            let old = Trained { param, first, second, master };
            let gradient = gradient.cast::<T::Working>() * progress.scale;
            let mean = first + mean_share * (gradient - first);
            // A square that has overflowed stays infinite, as in PyTorch. The difference would make it NaN.
            let square = if second.is_infinite() {
                second
            } else {
                second + (square_share * gradient * gradient - square_share * second)
            };
            let [mean_correction, square_correction] = progress.corrections;
            let direction = mean / mean_correction / ((square / square_correction).sqrt() + epsilon);
            let kept = weight(old, has_master) * (T::Working::ONE - progress.rate * decay);
            unless_skipped(old, [kept - progress.rate * direction, mean, square], progress)
        })
    }
}

impl std::fmt::Debug for Adam {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Adam")
            .field("betas", &self.betas.0)
            .field("epsilon", &self.epsilon.0)
            .finish_non_exhaustive()
    }
}

impl std::fmt::Debug for AdamW {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("AdamW").field("adam", &self.0).field("weight_decay", &self.0.weight_decay.0).finish()
    }
}
