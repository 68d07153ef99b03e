//! What the optimisers share. They have PyTorch's formulas, and keep their state in `f32`, or in `f64` for
//! `f64` parameters. An array of vectors is updated as the array of its
//! [components](crate::array::build::components).
//!
//! A step on a faulted gradient must change nothing, and the host does not wait to learn of faults. So a step
//! begins by having the device give a [verdict](crate::runtime::recording::verdict) on all of its inputs. If
//! any is spoiled, each of the step's kernels copies the old values.

use std::sync::Arc;

use kernmill_lang::abi::types::{Scalar, Type};

use crate::array::build::components::{VectorLayout, only_float};
use crate::array::build::params::{Parts, name_among, replaced};
use crate::array::grad::validate_alike;
use crate::array::graph::node::Node;
use crate::array::{Operand, eval};
use crate::runtime::buffer::Storage;
use crate::runtime::recording::trace::TraceId;
use crate::runtime::recording::verdict::Guarded;
use crate::support::caller::{self, Line, blame};
use crate::{Array, Error, Float, Params, Result, bf16, f16};

pub trait Optimiser: Params + Clone {
    const NAME: &str;

    /// An array for each parameter.
    fn state(&self) -> &Vec<Arc<Node>>;

    /// Checks its settings.
    fn validate(&self) -> Result<(), String>;

    /// Counts a step, unless it is skipped. It comes after the updates, so that they need not wait for it.
    fn count(&mut self, _skip: &Array<u32>) {}

    /// Takes in the gradient of parameter `k`, and returns that parameter's new value.
    fn update<T: Float>(
        &mut self,
        k: usize,
        param: &Array<T>,
        gradient: &Array<T>,
        step: &StepInputs,
    ) -> Array<T>;
}

/// What is the same for every parameter in one step.
pub struct StepInputs {
    pub rate: Array<f32>,
    /// It is 1 if the step must change nothing, and otherwise 0.
    pub skip: Array<u32>,
}

/// An array of zeros for each parameter, in the type of its state.
pub fn zeros(params: &impl Params) -> Vec<Arc<Node>> {
    let state = |node: &Arc<Node>| {
        let of_components = VectorLayout::of(node.ty).map(|layout| layout.shape_of_components(&node.shape));
        let shape = of_components.as_ref().unwrap_or(&node.shape);
        match only_float(node.ty) {
            Some(Scalar::F64) => Array::<f64>::zeros(&node.device, shape).node,
            _ => Array::<f32>::zeros(&node.device, shape).node,
        }
    };
    Parts::of(params).nodes.into_iter().map(state).collect()
}

pub fn validate_decay(name: &str, decay: f64) -> Result<(), String> {
    if (0.0..1.0).contains(&decay) {
        Ok(())
    } else {
        Err(format!("{name} is {decay}, and must be at least 0 and less than 1"))
    }
}

pub fn step<O: Optimiser, P: Params>(
    optimiser: &mut O,
    params: &mut P,
    gradient: &P,
    rate: impl Operand<f32>,
    line: Line,
) -> Result<()> {
    Parts::of(params).check().and(Parts::of(gradient).check())?;
    let Some(device) = Parts::of(params).nodes.first().map(|node| node.device.clone()) else { return Ok(()) };
    let rate = rate.into_array(&device, &[]);
    rate.check()?;
    let updates =
        validate(optimiser, params, gradient, &rate).map_err(|error| blame(O::NAME, line, error))?;

    let _caller = caller::enter(line);
    let old = TrainingState { params: nodes_of(params), optimiser: optimiser.clone() };
    let gradient = nodes_of(gradient);
    let inputs = [&nodes_of(&old)[..], &gradient, &nodes_of(&rate)].concat();
    // As with any arrays, what does not come from a trace's inputs is computed at once.
    let trace = inputs.iter().fold(TraceId::NONE, |trace, input| trace.joined(input.trace));
    let new = trace.run(|| {
        eval(&inputs)?;
        let verdict = device.verdict(Guarded { operation: O::NAME, line }, &storage_of(&inputs)?)?;
        old.advanced(&gradient, &updates, &StepInputs { rate, skip: Array::stored(verdict, &[]) })
    })?;
    *params = replaced(params, new.params);
    *optimiser = new.optimiser;
    Ok(())
}

/// All that a step changes.
#[derive(Params)]
struct TrainingState<O: Optimiser> {
    params: Vec<Arc<Node>>,
    optimiser: O,
}

impl<O: Optimiser> TrainingState<O> {
    /// The state after one step, evaluated. A fault has spoiled each of its arrays only if it had spoiled the
    /// old one.
    fn advanced(&self, gradient: &[Arc<Node>], updates: &[Update<O>], step: &StepInputs) -> Result<Self> {
        let mut optimiser = self.optimiser.clone();
        let update = |(k, param): (usize, &Arc<Node>)| {
            let Some(layout) = VectorLayout::of(param.ty) else {
                return Ok(updates[k](&mut optimiser, k, param, &gradient[k], step));
            };
            let [param, gradient] = [param, &gradient[k]].map(|vectors| layout.components(vectors));
            let components = updates[k](&mut optimiser, k, &param, &gradient, step);
            // Once they are stored, they need no copy to become vectors, unless those have padding.
            eval(&components).map(|()| layout.vectors(&components))
        };
        let params = self.params.iter().enumerate().map(update).collect::<Result<_>>()?;
        optimiser.count(&step.skip);
        let new = Self { params, optimiser };
        eval(&new)?;
        step.skip.device().inherit(&storage_of(self)?, &storage_of(&new)?)?;
        Ok(new)
    }
}

/// Validates a step's arguments, and returns the update for each parameter's type.
fn validate<O: Optimiser, P: Params>(
    optimiser: &O,
    params: &P,
    gradient: &P,
    rate: &Array<f32>,
) -> Result<Vec<Update<O>>> {
    validate_alike("parameters", params, "gradient", gradient)?;
    let state = zeros(params);
    Parts::of(&state).check()?;
    validate_alike("parameters' state", &state, "optimiser", optimiser.state())?;
    let nodes = Parts::of(params).nodes;
    let device = &nodes[0].device;
    if let Some(k) = nodes.iter().chain([&&rate.node]).position(|node| node.device != *device) {
        let (name, other) = match nodes.get(k) {
            Some(node) => (name_among(params, k), &node.device),
            None => ("the rate".into(), rate.device()),
        };
        let other = other.in_place_of(device);
        return Err(Error::invalid(format!("{name} is on {other}: one optimiser takes one device")));
    }
    if rate.rank() > 0 {
        return Err(Error::invalid(format!(
            "the rate has the shape {:?}, and must have no axes",
            rate.shape()
        )));
    }
    optimiser.validate().map_err(Error::invalid)?;
    let update = |(k, node): (usize, &&Arc<Node>)| {
        update_for(node.ty).ok_or_else(|| {
            Error::invalid(format!(
                "{} is of `{}`, and must be made of floats of one type",
                name_among(params, k),
                node.ty
            ))
        })
    };
    nodes.iter().enumerate().map(update).collect()
}

fn nodes_of(params: &impl Params) -> Vec<Arc<Node>> {
    Parts::of(params).nodes.into_iter().cloned().collect()
}

/// For once they have been evaluated.
fn storage_of(params: &impl Params) -> Result<Vec<&Arc<Storage>>> {
    Parts::of(params).nodes.into_iter().map(|node| Ok(node.bytes()?.storage())).collect()
}

/// [`Optimiser::update`] for one type of parameter.
type Update<O> = fn(&mut O, usize, &Arc<Node>, &Arc<Node>, &StepInputs) -> Arc<Node>;

fn update_for<O: Optimiser>(ty: &Type) -> Option<Update<O>> {
    fn typed<O: Optimiser, T: Float>(
        optimiser: &mut O,
        k: usize,
        param: &Arc<Node>,
        gradient: &Arc<Node>,
        step: &StepInputs,
    ) -> Arc<Node> {
        optimiser.update::<T>(k, &Array::of(param.clone()), &Array::of(gradient.clone()), step).node
    }
    Some(match only_float(ty)? {
        Scalar::F16 => typed::<O, f16>,
        Scalar::Bf16 => typed::<O, bf16>,
        Scalar::F32 => typed::<O, f32>,
        _ => typed::<O, f64>,
    })
}
