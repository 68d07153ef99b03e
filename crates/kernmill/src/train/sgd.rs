//! Gradient descent with momentum.

use std::panic::Location;
use std::sync::Arc;

use kernmill_lang::number::Arithmetic;

use super::optimiser::{Optimiser, State, masters, step, unless_skipped, validate_decay, weight, zeros};
use super::update::{Formula, Progress, Trained};
use crate::array::graph::node::Node;
use crate::array::{Operand, Setting};
use crate::{Float, Number, Params, Result, device_fn};

/// Gradient descent with momentum: `velocity = momentum * velocity + gradient`, and a step of
/// `-rate * velocity`.
///
/// It is [`Params`] itself, so it can go through a [`compile`](crate::compile)d function, and be saved.
///
/// ```
/// # use kernmill::prelude::*;
/// let mut x = Device::best()?.array(&[4.0f32], [1]);
/// let mut sgd = kernmill::train::Sgd::new(&x, 0.9);
/// let gradient = grad(&x, |x| x.square().sum());
/// sgd.step(&mut x, &gradient, 0.25)?;
/// assert_eq!(x.to_vec()?, [2.0]);
/// # Ok::<(), kernmill::Error>(())
/// ```
#[derive(Clone, Params)]
pub struct Sgd {
    velocity: Vec<Arc<Node>>,
    /// It is empty unless it was asked for.
    master: Vec<Arc<Node>>,
    momentum: Setting<f64>,
    /// It is infinite for no clipping.
    clip_norm: Setting<f32>,
}

impl Sgd {
    /// For arrays like those of `params`. The `momentum` is at least 0 and less than 1.
    pub fn new(params: &impl Params, momentum: f64) -> Self {
        Self {
            velocity: zeros(params),
            master: vec![],
            momentum: Setting(momentum),
            clip_norm: Setting(f32::INFINITY),
        }
    }

    /// Has each step first scale the gradient down, if need be, so that its [`global_norm`](super::global_norm) is at most `most`.
    #[must_use]
    pub fn clip_norm(self, most: f32) -> Self {
        Self { clip_norm: Setting(most), ..self }
    }

    /// Keeps an `f32` copy of each 16-bit array of `params`, for training in mixed precision. A step moves the copy, and rounds
    /// that to give the parameter, so updates that are smaller than the parameter's last bit still add up.
    ///
    /// An element that you change between steps starts again from its new value.
    #[must_use]
    pub fn master_weights(self, params: &impl Params) -> Self {
        Self { master: masters(params), ..self }
    }

    /// Moves `params` against their gradient, and enqueues that work. `rate` is a number, or an array with no
    /// axes. After an `Err`, both they and this are as they were.
    ///
    /// If a fault, such as a bad label, has spoiled the gradient, the step changes nothing, and training can
    /// go on. This call does not wait to find out. The skipped step is logged, and the fault comes from a
    /// read of the loss or from [`Device::sync`](crate::Device::sync).
    #[track_caller]
    pub fn step<P: Params>(&mut self, params: &mut P, gradient: &P, rate: impl Operand<f32>) -> Result<()> {
        step("Sgd::step", self, params, gradient, rate, Location::caller())
    }
}

impl Optimiser for Sgd {
    fn state(&self) -> State<&[Arc<Node>]> {
        [&self.velocity, &[], &self.master]
    }

    fn state_mut(&mut self) -> State<Option<&mut Vec<Arc<Node>>>> {
        [Some(&mut self.velocity), None, Some(&mut self.master)]
    }

    fn validate(&self, _: usize) -> Result<(), String> {
        validate_decay("the momentum", self.momentum.0)
    }

    fn most_norm(&self) -> f32 {
        self.clip_norm.0
    }

    fn formula<T: Float>(&self, _: bool, has_master: bool) -> Formula<T, T::Working> {
        let momentum: T::Working = self.momentum.0.cast();
        device_fn!(|param: T,
                    first: T::Working,
                    second: T::Working,
                    master: T::Working,
                    gradient: T,
                    progress: Progress<T::Working>| {
            let old = Trained { param, first, second, master };
            let gradient = gradient.cast::<T::Working>() * progress.scale;
            // Zero times an infinity would stay for good.
            let velocity =
                if momentum == T::Working::ZERO { gradient } else { first.mul_add(momentum, gradient) };
            unless_skipped(
                old,
                [weight(old, has_master) - progress.rate * velocity, velocity, second],
                progress,
            )
        })
    }
}

impl std::fmt::Debug for Sgd {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Sgd").field("momentum", &self.momentum.0).finish_non_exhaustive()
    }
}
