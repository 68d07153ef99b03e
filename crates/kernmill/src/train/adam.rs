//! Adam: a step along the gradient's running mean, divided by the root of its running mean square.

use std::panic::Location;
use std::sync::Arc;

use super::optimiser::{Optimiser, StepInputs, step, validate_decay, zeros};
use crate::array::build::primitive::{ArrayType, PrimitiveSignature};
use crate::array::graph::node::Node;
use crate::array::graph::primitive::PrimitiveLaunch;
use crate::array::{Operand, Setting, map};
use crate::{Array, Element, Float, Number, Params, Result, device_fn, kernel, thread};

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
    betas: Setting<[f64; 2]>,
    epsilon: Setting<f64>,
}

impl Adam {
    /// For arrays like those of `params`.
    pub fn new(params: &impl Params) -> Self {
        let mean = zeros(params);
        let steps = mean.first().map(|node| node.device.scalar(0));
        Self { square: mean.clone(), mean, steps, betas: Setting([0.9, 0.999]), epsilon: Setting(1e-8) }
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

    /// As [`Sgd::step`](super::Sgd::step).
    #[track_caller]
    pub fn step<P: Params>(&mut self, params: &mut P, gradient: &P, rate: impl Operand<f32>) -> Result<()> {
        step(self, params, gradient, rate, Location::caller())
    }
}

#[kernel]
#[allow(clippy::too_many_arguments, reason = "one launch reads and writes all of a parameter's arrays")]
fn adam_step<T: Element, W: Element>(
    param: &[T],
    gradient: &[T],
    mean: &[W],
    square: &[W],
    steps: &[u32],
    rate: &[f32],
    skip: &[u32],
    new_param: &mut [T],
    new_mean: &mut [W],
    new_square: &mut [W],
    average: impl Fn(W, T, u32) -> W,
    average_square: impl Fn(W, T, u32) -> W,
    descend: impl Fn(T, W, W, u32, f32, u32) -> T,
) {
    let i = thread::index();
    let mean = average(mean[i], gradient[i], skip[0]);
    let square = average_square(square[i], gradient[i], skip[0]);
    new_mean[i] = mean;
    new_square[i] = square;
    new_param[i] = descend(param[i], mean, square, steps[0], rate[0], skip[0]);
}

impl Optimiser for Adam {
    const NAME: &str = "Adam::step";

    fn state(&self) -> &Vec<Arc<Node>> {
        &self.mean
    }

    fn validate(&self) -> Result<(), String> {
        self.betas.0.iter().try_for_each(|&beta| validate_decay("a beta", beta))?;
        if self.epsilon.0 >= 0.0 {
            Ok(())
        } else {
            Err(format!("epsilon is {}, and must be 0 or more", self.epsilon.0))
        }
    }

    fn count(&mut self, skip: &Array<u32>) {
        let count =
            device_fn!(|steps: u32, skip: u32| if skip != 0 { steps } else { steps.saturating_add(1) });
        self.steps = self.steps.as_ref().map(|steps| map((steps, skip), count));
    }

    fn update<T: Float>(
        &mut self,
        k: usize,
        param: &Array<T>,
        gradient: &Array<T>,
        StepInputs { rate, skip }: &StepInputs,
    ) -> Array<T> {
        let [mean_share, square_share]: [T::Working; 2] = self.betas.0.map(|beta| (1.0 - beta).cast());
        let average = device_fn!(|mean: T::Working, gradient: T, skip: u32| {
            if skip != 0 { mean } else { mean + mean_share * (gradient.cast::<T::Working>() - mean) }
        });
        let average_square = device_fn!(|square: T::Working, gradient: T, skip: u32| {
            let wide = gradient.cast::<T::Working>();
            // A square that has overflowed stays infinite, as in PyTorch. The difference would make it NaN.
            let next = square + (square_share * wide * wide - square_share * square);
            if skip != 0 || square.is_infinite() { square } else { next }
        });
        // The bias correction `1 - beta.powi(steps)` would lose most of its digits in the first steps, so it
        // is computed from logarithms.
        let logs: [T::Working; 2] = self.betas.0.map(|beta| beta.ln().max(-1e3).cast());
        let epsilon: T::Working = self.epsilon.0.cast();
        let descend =
            device_fn!(|param: T, mean: T::Working, square: T::Working, steps: u32, rate: f32, skip: u32| {
                let with_this_step = steps.saturating_add(1).cast::<T::Working>();
                let [mean_correction, square_correction] = logs.map(|log| -(log * with_this_step).exp_m1());
                let direction = mean / mean_correction / ((square / square_correction).sqrt() + epsilon);
                let moved = param.cast::<T::Working>() - rate.cast::<T::Working>() * direction;
                if skip != 0 { param } else { moved.cast::<T>() }
            });

        let steps = self.steps.as_ref().expect("there is a parameter, so there is a count");
        let mean = Array::<T::Working>::of(self.mean[k].clone());
        let square = Array::<T::Working>::of(self.square[k].clone());
        let state = ArrayType::of::<T::Working>(param.shape());
        let signature = PrimitiveSignature {
            name: Self::NAME,
            inputs: &[
                &param.node,
                &gradient.node,
                &mean.node,
                &square.node,
                &steps.node,
                &rate.node,
                &skip.node,
            ],
            outputs: [ArrayType::of::<T>(param.shape()), state, state],
        };
        let launch = {
            let average = average.clone();
            let average_square = average_square.clone();
            let descend = descend.clone();
            move |call: &PrimitiveLaunch| {
                adam_step::<T, T::Working>(
                    &call.input(0)?,
                    &call.input(1)?,
                    &call.input(2)?,
                    &call.input(3)?,
                    &call.input(4)?,
                    &call.input(5)?,
                    &call.input(6)?,
                    &mut call.output(0),
                    &mut call.output(1),
                    &mut call.output(2),
                    average.clone(),
                    average_square.clone(),
                    descend.clone(),
                )
                .launch_each()
            }
        };
        let [new_param, new_mean, new_square] = signature.call_or(launch, || {
            let mean = map((&mean, gradient, skip), average);
            let square = map((&square, gradient, skip), average_square);
            let param = map((param, &mean, &square, steps, rate, skip), descend);
            [param.node, mean.node, square.node]
        });
        self.mean[k] = new_mean;
        self.square[k] = new_square;
        Array::of(new_param)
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
