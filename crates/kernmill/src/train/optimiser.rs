//! Optimisers, with PyTorch's formulas. Their state is in `f32`, or in `f64` for parameters that are.

use std::panic::Location;
use std::sync::Arc;

use kernmill_compiler::lang::types::{Scalar, Type};

use crate::array::grad::admit_alike;
use crate::array::node::{Line, Node};
use crate::array::params::{Parts, name_among, replaced};
use crate::array::{Operand, Setting, eval, map};
use crate::ops::blame;
use crate::{Array, Error, Float, Number, Params, Result, bf16, device_fn, f16};

/// Gradient descent with momentum: `velocity = momentum * velocity + slope`, and a step of `-rate * velocity`.
///
/// It is [`Params`] itself, so it can go through a [`compile`](crate::compile)d function, and be saved.
///
/// ```
/// # use kernmill::prelude::*;
/// let mut x = Device::best()?.array(&[4.0f32], [1]);
/// let mut sgd = kernmill::train::Sgd::new(&x, 0.9);
/// let slopes = grad(&x, |x| x.square().sum());
/// sgd.step(&mut x, &slopes, 0.25)?;
/// assert_eq!(x.to_vec()?, [2.0]);
/// # Ok::<(), kernmill::Error>(())
/// ```
#[derive(Clone, Params)]
pub struct Sgd {
    velocity: Vec<Arc<Node>>,
    momentum: Setting<f64>,
}

/// Adam, by Kingma and Ba.
///
/// It is [`Params`] itself, so it can go through a [`compile`](crate::compile)d function, and be saved.
#[derive(Clone, Params)]
pub struct Adam {
    mean: Vec<Arc<Node>>,
    square: Vec<Arc<Node>>,
    /// It is `None` if there are no parameters.
    steps: Option<Array<u32>>,
    betas: Setting<[f64; 2]>,
    epsilon: Setting<f64>,
}

impl Sgd {
    /// For arrays like those of `params`. The `momentum` is at least 0 and less than 1.
    pub fn new(params: &impl Params, momentum: f64) -> Self {
        Self { velocity: zeros(params), momentum: Setting(momentum) }
    }

    /// Moves `params` against their gradient, and enqueues that work. After an `Err`, both they and this are as they
    /// were. A fault in the gradient comes at a later read, and spoils both. `rate` is a number, or an array with no axes.
    #[track_caller]
    pub fn step<P: Params>(&mut self, params: &mut P, slopes: &P, rate: impl Operand<f32>) -> Result<()> {
        step(self, params, slopes, rate, Location::caller())
    }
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

    /// As [`Sgd::step`].
    #[track_caller]
    pub fn step<P: Params>(&mut self, params: &mut P, slopes: &P, rate: impl Operand<f32>) -> Result<()> {
        step(self, params, slopes, rate, Location::caller())
    }
}

fn zeros(params: &impl Params) -> Vec<Arc<Node>> {
    let state = |node: &Arc<Node>| match node.ty {
        Type::Scalar(Scalar::F64) => node.zeros(&node.shape),
        _ => Array::<f32>::zeros(&node.device, &node.shape).node,
    };
    Parts::of(params).nodes.into_iter().map(state).collect()
}

trait Optimiser: Params + Clone {
    const NAME: &str;

    /// An array for each parameter.
    fn state(&self) -> &Vec<Arc<Node>>;

    /// Checks its settings, and counts a step.
    fn begin(&mut self) -> Result<(), String>;

    /// Takes in the gradient of parameter `k`, and gives that parameter's step at a rate of 1.
    fn direction<T: Float>(&mut self, k: usize, slope: &Array<T>) -> Array<T>;
}

fn admit_share(name: &str, share: f64) -> Result<(), String> {
    if (0.0..1.0).contains(&share) {
        Ok(())
    } else {
        Err(format!("{name} is {share}, and must be at least 0 and less than 1"))
    }
}

impl Optimiser for Sgd {
    const NAME: &str = "Sgd::step";

    fn state(&self) -> &Vec<Arc<Node>> {
        &self.velocity
    }

    fn begin(&mut self) -> Result<(), String> {
        admit_share("the momentum", self.momentum.0)
    }

    fn direction<T: Float>(&mut self, k: usize, slope: &Array<T>) -> Array<T> {
        // Zero times an infinity would stay for good.
        let velocity = match self.momentum.0 {
            0.0 => slope.clone(),
            momentum => Array::<T>::of(self.velocity[k].clone()).mul_add(momentum.cast::<T>(), slope),
        };
        self.velocity[k] = velocity.node.clone();
        velocity
    }
}

impl Optimiser for Adam {
    const NAME: &str = "Adam::step";

    fn state(&self) -> &Vec<Arc<Node>> {
        &self.mean
    }

    fn begin(&mut self) -> Result<(), String> {
        self.steps =
            self.steps.as_ref().map(|steps| steps.map(device_fn!(|steps: u32| steps.saturating_add(1))));
        self.betas.0.iter().try_for_each(|&beta| admit_share("a beta", beta))?;
        if self.epsilon.0 >= 0.0 {
            Ok(())
        } else {
            Err(format!("epsilon is {}, and must be 0 or more", self.epsilon.0))
        }
    }

    fn direction<T: Float>(&mut self, k: usize, slope: &Array<T>) -> Array<T> {
        let average = |state: &mut Arc<Node>, beta: f64, latest: &Array<T>| {
            let share: T = (1.0 - beta).cast();
            let average = map(
                (&Array::of(state.clone()), latest),
                device_fn!(|old: T, new: T| old + share * (new - old)),
            );
            *state = average.node.clone();
            average
        };
        let Setting([first, second]) = self.betas;
        let (mean, square) =
            (average(&mut self.mean[k], first, slope), average(&mut self.square[k], second, &slope.square()));
        // `1 - beta.powi(steps)` would lose most of its digits in the first steps.
        let (logs, epsilon): ([T; 2], T) =
            ([first, second].map(|beta| beta.ln().max(-1e3).cast()), self.epsilon.0.cast());
        let direction = device_fn!(|mean: T, square: T, steps: u32| {
            let [first, second] = logs.map(|log| -(log * steps.cast::<T>()).exp_m1());
            mean / first / ((square / second).sqrt() + epsilon)
        });
        self.steps.as_ref().map_or(mean.clone(), |steps| map((&mean, &square, steps), direction))
    }
}

fn step<O: Optimiser, P: Params>(
    optimiser: &mut O,
    params: &mut P,
    slopes: &P,
    rate: impl Operand<f32>,
    line: Line,
) -> Result<()> {
    let (old, given) = (Parts::of(params), Parts::of(slopes));
    old.check().and(given.check())?;
    let Some(first) = old.nodes.first() else { return Ok(()) };
    let (rate, mut next) = (rate.into_array(&first.device, &[]), optimiser.clone());
    rate.check()?;
    let moved = (|| {
        admit_alike(("parameters", &*params), ("gradient", slopes))?;
        admit_alike(("parameters' state", &zeros(params)), ("optimiser", optimiser.state()))?;
        if let Some(k) = old.nodes.iter().position(|node| node.device != first.device) {
            let (name, device) = (name_among(params, k), old.nodes[k].device.in_place_of(&first.device));
            return Err(Error::invalid(format!("{name} is on {device}: one optimiser takes one device")));
        }
        if rate.rank() > 0 {
            return Err(Error::invalid(format!(
                "the rate has the shape {:?}, and must have no axes",
                rate.shape()
            )));
        }
        next.begin().map_err(Error::invalid)?;
        let one = |(k, (node, slope)): (usize, (&&Arc<Node>, &&Arc<Node>))| match mover::<O>(node.ty) {
            Some(mover) => Ok(mover(&mut next, k, [node, slope], &rate)),
            None => Err(Error::invalid(format!(
                "{} is of `{}`, and must be of real floats",
                name_among(params, k),
                node.ty
            ))),
        };
        old.nodes.iter().zip(&given.nodes).enumerate().map(one).collect::<Result<Vec<_>>>()
    })();
    let next = (replaced(params, moved.map_err(|error| blame(O::NAME, line, error))?), next);
    drop(old);
    eval(&next).map(|()| (*params, *optimiser) = next)
}

type Mover<O> = fn(&mut O, usize, [&Arc<Node>; 2], &Array<f32>) -> Arc<Node>;

/// What moves a parameter of this type against its gradient.
fn mover<O: Optimiser>(ty: &Type) -> Option<Mover<O>> {
    fn moved<O: Optimiser, T: Float>(
        optimiser: &mut O,
        k: usize,
        nodes: [&Arc<Node>; 2],
        rate: &Array<f32>,
    ) -> Arc<Node> {
        let [own, slope] = nodes.map(|node| Array::<T>::of(node.clone()));
        let step = device_fn!(|own: T, direction: T::Working, rate: f32| {
            (own.cast::<T::Working>() - rate.cast::<T::Working>() * direction).cast::<T>()
        });
        map((&own, &optimiser.direction(k, &slope.cast()), rate), step).node
    }
    Some(match ty {
        Type::Scalar(Scalar::F16) => moved::<O, f16>,
        Type::Scalar(Scalar::Bf16) => moved::<O, bf16>,
        Type::Scalar(Scalar::F32) => moved::<O, f32>,
        Type::Scalar(Scalar::F64) => moved::<O, f64>,
        _ => return None,
    })
}

impl std::fmt::Debug for Sgd {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Sgd").field("momentum", &self.momentum.0).finish_non_exhaustive()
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
