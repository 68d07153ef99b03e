//! Gradient descent with momentum.

use std::panic::Location;
use std::sync::Arc;

use kernmill_lang::number::Arithmetic;

use super::optimiser::{Optimiser, StepInputs, step, validate_decay, zeros};
use crate::array::build::primitive::{ArrayType, PrimitiveSignature};
use crate::array::graph::node::Node;
use crate::array::graph::primitive::PrimitiveLaunch;
use crate::array::{Operand, Setting, map};
use crate::{Array, Element, Float, Number, Params, Result, device_fn, kernel, thread};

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
    momentum: Setting<f64>,
}

impl Sgd {
    /// For arrays like those of `params`. The `momentum` is at least 0 and less than 1.
    pub fn new(params: &impl Params, momentum: f64) -> Self {
        Self { velocity: zeros(params), momentum: Setting(momentum) }
    }

    /// Moves `params` against their gradient, and enqueues that work. `rate` is a number, or an array with no
    /// axes. After an `Err`, both they and this are as they were.
    ///
    /// If a fault, such as a bad label, has spoiled the gradient, the step changes nothing, and training can
    /// go on. This call does not wait to find out. The skipped step is logged, and the fault comes from a
    /// read of the loss or from [`Device::sync`](crate::Device::sync).
    #[track_caller]
    pub fn step<P: Params>(&mut self, params: &mut P, gradient: &P, rate: impl Operand<f32>) -> Result<()> {
        step(self, params, gradient, rate, Location::caller())
    }
}

#[kernel]
#[allow(clippy::too_many_arguments, reason = "one launch reads and writes all of a parameter's arrays")]
fn sgd_step<T: Element, W: Element>(
    param: &[T],
    gradient: &[T],
    velocity: &[W],
    rate: &[f32],
    skip: &[u32],
    new_param: &mut [T],
    new_velocity: &mut [W],
    accelerate: impl Fn(W, T, u32) -> W,
    descend: impl Fn(T, W, f32, u32) -> T,
) {
    let i = thread::index();
    let velocity = accelerate(velocity[i], gradient[i], skip[0]);
    new_velocity[i] = velocity;
    new_param[i] = descend(param[i], velocity, rate[0], skip[0]);
}

impl Optimiser for Sgd {
    const NAME: &str = "Sgd::step";

    fn state(&self) -> &Vec<Arc<Node>> {
        &self.velocity
    }

    fn validate(&self) -> Result<(), String> {
        validate_decay("the momentum", self.momentum.0)
    }

    fn update<T: Float>(
        &mut self,
        k: usize,
        param: &Array<T>,
        gradient: &Array<T>,
        StepInputs { rate, skip }: &StepInputs,
    ) -> Array<T> {
        let momentum: T::Working = self.momentum.0.cast();
        let accelerate = device_fn!(|velocity: T::Working, gradient: T, skip: u32| {
            if skip != 0 {
                velocity
            } else if momentum == T::Working::ZERO {
                // Zero times an infinity would stay for good.
                gradient.cast::<T::Working>()
            } else {
                velocity.mul_add(momentum, gradient.cast::<T::Working>())
            }
        });
        let descend = device_fn!(|param: T, velocity: T::Working, rate: f32, skip: u32| {
            let moved = param.cast::<T::Working>() - rate.cast::<T::Working>() * velocity;
            if skip != 0 { param } else { moved.cast::<T>() }
        });
        let velocity = Array::<T::Working>::of(self.velocity[k].clone());
        let signature = PrimitiveSignature {
            name: Self::NAME,
            inputs: &[&param.node, &gradient.node, &velocity.node, &rate.node, &skip.node],
            outputs: [ArrayType::of::<T>(param.shape()), ArrayType::of::<T::Working>(param.shape())],
        };
        let launch = {
            let accelerate = accelerate.clone();
            let descend = descend.clone();
            move |call: &PrimitiveLaunch| {
                sgd_step::<T, T::Working>(
                    &call.input(0)?,
                    &call.input(1)?,
                    &call.input(2)?,
                    &call.input(3)?,
                    &call.input(4)?,
                    &mut call.output(0),
                    &mut call.output(1),
                    accelerate.clone(),
                    descend.clone(),
                )
                .launch_each()
            }
        };
        let [new_param, new_velocity] = signature.call_or(launch, || {
            let velocity = map((&velocity, gradient, skip), accelerate);
            [map((param, &velocity, rate, skip), descend).node, velocity.node]
        });
        self.velocity[k] = new_velocity;
        Array::of(new_param)
    }
}

impl std::fmt::Debug for Sgd {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Sgd").field("momentum", &self.momentum.0).finish_non_exhaustive()
    }
}
