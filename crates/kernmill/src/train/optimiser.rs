//! What the optimisers share. They have PyTorch's formulas, and keep their state in `f32`, or in `f64` for
//! `f64` parameters.
//!
//! A step on a faulted gradient must change nothing, and the host does not wait to learn of faults. So a step
//! begins by having the device give a [verdict](crate::runtime::recording::verdict) on all of its inputs. If
//! any is spoiled, the step's kernels write the old values again.

use std::sync::Arc;

use kernmill_lang::abi::types::Scalar;
use kernmill_lang::device_fn::Erased;

use super::clip::{clipping_scale, norm_of, validate_most};
use super::floats::{FloatArrays, for_float};
use super::update::{self, Formula, Progress, SLOTS, Slots, Trained, Update};
use crate::array::build::components::{VectorLayout, only_float};
use crate::array::build::params::{Parts, nodes_of, replaced};
use crate::array::grad::validate_alike;
use crate::array::graph::node::Node;
use crate::array::{Operand, eval, map};
use crate::runtime::buffer::Storage;
use crate::runtime::recording::trace::TraceId;
use crate::runtime::recording::verdict::Guarded;
use crate::support::caller::{self, Line, blame};
use crate::{Array, Buffer, Error, Float, Number, Params, Result, device, device_fn};

/// For each slot after the parameter's, an array for each parameter, or none at all.
pub type State<A> = [A; SLOTS - 1];

pub trait Optimiser: Params + Clone {
    fn state(&self) -> State<&[Arc<Node>]>;

    fn state_mut(&mut self) -> State<Option<&mut Vec<Arc<Node>>>>;

    /// Checks its settings, for so many parameters.
    fn validate(&self, params: usize) -> Result<(), String>;

    /// The global norm to clip the gradient to, or infinity.
    fn most_norm(&self) -> f32;

    /// The count of steps so far, and the logarithms of the betas whose bias is corrected by that.
    fn bias(&self) -> Option<(&Array<u32>, [f64; 2])> {
        None
    }

    /// Counts a step, unless it is skipped. It comes after the updates, so that they need not wait for it.
    fn count(&mut self, _skip: &Array<u32>) {}

    /// Whether the parameter of this number has weight decay.
    fn decays(&self, _param: usize) -> bool {
        false
    }

    fn formula<T: Float>(&self, decays: bool, has_master: bool) -> Formula<T, T::Working>;
}

/// The weight that a step starts from. A master copy counts only while the parameter is still its rounding, so that a change to
/// the parameter from outside is never undone.
#[device]
pub fn weight<T: Float>(old: Trained<T, T::Working>, has_master: bool) -> T::Working {
    if has_master && old.master.cast::<T>() == old.param {
        old.master
    } else {
        old.param.cast::<T::Working>()
    }
}

/// The result of a step that has come to this `weight` and these moments.
#[device]
pub fn unless_skipped<T: Float>(
    old: Trained<T, T::Working>,
    [weight, first, second]: [T::Working; 3],
    progress: Progress<T::Working>,
) -> Trained<T, T::Working> {
    if progress.skip != 0 {
        old
    } else {
        Trained { param: weight.cast::<T>(), first, second, master: weight }
    }
}

/// An array of zeros for each parameter, in the type of its state.
pub fn zeros(params: &impl Params) -> Vec<Arc<Node>> {
    Parts::of(params).nodes.into_iter().map(|node| zeros_for(node)).collect()
}

fn zeros_for(node: &Node) -> Arc<Node> {
    let of_components = VectorLayout::of(node.ty).map(|layout| layout.shape_of_components(&node.shape));
    let shape = of_components.as_ref().unwrap_or(&node.shape);
    match only_float(node.ty) {
        Some(Scalar::F64) => Array::<f64>::zeros(&node.device, shape).node,
        _ => Array::<f32>::zeros(&node.device, shape).node,
    }
}

/// A master copy for each parameter of 16 bits, and an empty array for each other. It starts as zeros, which [`weight`] passes over.
pub fn masters(params: &impl Params) -> Vec<Arc<Node>> {
    let master = |node: &Arc<Node>| match only_float(node.ty) {
        Some(Scalar::F16 | Scalar::Bf16) => zeros_for(node),
        _ => Array::<f32>::zeros(&node.device, [0]).node,
    };
    Parts::of(params).nodes.into_iter().map(master).collect()
}

pub fn validate_decay(name: &str, decay: f64) -> Result<(), String> {
    if (0.0..1.0).contains(&decay) {
        Ok(())
    } else {
        Err(format!("{name} is {decay}, and must be at least 0 and less than 1"))
    }
}

pub fn step<O: Optimiser, P: Params>(
    name: &'static str,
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
    let _caller = caller::enter(line);
    validate(optimiser, params, gradient, &rate).map_err(|error| blame(name, line, error))?;

    // As with any arrays, what does not come from a trace's inputs is computed at once.
    let trace = {
        let inputs = [Parts::of(params), Parts::of(optimiser), Parts::of(gradient), Parts::of(&rate)];
        inputs
            .iter()
            .flat_map(|parts| &parts.nodes)
            .fold(TraceId::NONE, |trace, input| trace.joined(input.trace))
    };
    let (new_params, new_optimiser) = trace.run(|| -> Result<_> {
        eval((&*params, &*optimiser, gradient, &rate))?;
        // Outside a trace, an error must leave the old arrays as they were.
        let own = if trace == TraceId::NONE {
            vec![]
        } else {
            unshared(&Parts::of(params).nodes, optimiser.state())
        };
        let (floats, gradient_floats) = (FloatArrays::of(name, params)?, FloatArrays::of(name, gradient)?);
        let old = (nodes_of(params), optimiser.clone());
        let inputs = [storage_of(&old)?, storage_of(gradient)?, storage_of(&rate)?].concat();
        let skip = Array::stored(device.verdict(Guarded { operation: name, line }, &inputs)?, &[]);

        let mut new_optimiser = optimiser.clone();
        let parts = Parts::of(params);
        let step = OptimiserStep {
            params: &floats.components,
            is_frozen: &|k| parts.is_frozen(k),
            gradient: &gradient_floats.components,
            rate: &rate,
            skip: &skip,
        };
        let components = step.advance(&mut new_optimiser, own)?;
        let new = (floats.repacked(components), new_optimiser);
        eval(&new)?;
        device.inherit(&storage_of(&old)?, &storage_of(&new)?)?;
        Ok(new)
    })?;
    *params = replaced(params, new_params);
    *optimiser = new_optimiser;
    Ok(())
}

type OwnMemory = [Option<Buffer<u8>>; SLOTS];

/// For each parameter, the memory of those of its arrays that nothing else has. Vectors are unpacked first, so theirs does not serve.
fn unshared(params: &[&Arc<Node>], state: State<&[Arc<Node>]>) -> Vec<OwnMemory> {
    let of_param = |(k, param): (usize, &&Arc<Node>)| {
        let [first, second, master] = state.map(|arrays| arrays.get(k).and_then(Node::unshared_bytes));
        [param.unshared_bytes().filter(|_| VectorLayout::of(param.ty).is_none()), first, second, master]
    };
    params.iter().enumerate().map(of_param).collect()
}

/// Its arrays are of plain floats.
struct OptimiserStep<'a> {
    params: &'a [Arc<Node>],
    is_frozen: &'a dyn Fn(usize) -> bool,
    gradient: &'a [Arc<Node>],
    rate: &'a Array<f32>,
    /// It is 1 if the step must change nothing, and otherwise 0.
    skip: &'a Array<u32>,
}

impl OptimiserStep<'_> {
    /// Replaces the optimiser's state, and gives the new parameters.
    fn advance<O: Optimiser>(&self, optimiser: &mut O, own: Vec<OwnMemory>) -> Result<Vec<Arc<Node>>> {
        fn formula<T: Float, O: Optimiser>(optimiser: &O, decays: bool, has_master: bool) -> Erased {
            Erased::new(&optimiser.formula::<T>(decays, has_master))
        }
        fn by_arrays<T: Float, O: Optimiser>(optimiser: &O, update: &Update) -> Slots {
            let formula = optimiser.formula::<T>(update.decays, update.old[SLOTS - 1].is_some());
            update::by_arrays(&update.old, &update.gradient, &update.progress, formula)
        }
        let scale = match optimiser.most_norm() {
            f32::INFINITY => self.rate.device().scalar(1.0),
            most => norm_of(self.gradient).map(device_fn!(|norm: f32| clipping_scale(norm, most))),
        };
        let (narrow, wide) =
            (self.progress::<f32>(optimiser, &scale), self.progress::<f64>(optimiser, &scale));
        let mut own = own.into_iter();
        let update = |(k, param): (usize, &Arc<Node>)| {
            let of_param =
                |arrays: &[Arc<Node>]| arrays.get(k).filter(|array| array.len == param.len).cloned();
            let [first, second, master] = optimiser.state().map(of_param);
            let decays = optimiser.decays(k) && !(self.is_frozen)(k);
            Update {
                formula: for_float!(param.ty, formula, O)(optimiser, decays, master.is_some()),
                old: [Some(param.clone()), first, second, master.filter(|_| param.ty.size() == 2)],
                own: own.next().unwrap_or_default(),
                gradient: self.gradient[k].clone(),
                progress: if param.ty.size() == 8 { wide.clone() } else { narrow.clone() },
                decays,
            }
        };
        let updates = Vec::from_iter(self.params.iter().enumerate().map(update));
        let inputs = Vec::from_iter(
            updates
                .iter()
                .flat_map(|update| update.old.iter().flatten().chain([&update.gradient, &update.progress]))
                .cloned(),
        );
        let new = if inputs.iter().any(|input| input.is_tracked())
            || !updates.iter().all(|update| update::can_batch(&update.old))
        {
            updates
                .iter()
                .map(|update| for_float!(update.gradient.ty, by_arrays, O)(optimiser, update))
                .collect()
        } else {
            eval(&inputs).and_then(|()| update::launch(&updates))?
        };

        let mut params = vec![];
        for (k, [param, state @ ..]) in new.into_iter().enumerate() {
            params.extend(param);
            for (arrays, new) in optimiser.state_mut().into_iter().zip(state) {
                arrays.into_iter().zip(new).for_each(|(arrays, new)| arrays[k] = new);
            }
        }
        optimiser.count(self.skip);
        // Once they are stored, components need no copy to become vectors, unless those have padding.
        eval(&params).map(|()| params)
    }

    fn progress<W: Float>(&self, optimiser: &impl Optimiser, scale: &Array<f32>) -> Arc<Node> {
        let no_steps = self.rate.device().scalar(0);
        let (steps, logs) = optimiser.bias().unwrap_or((&no_steps, [0.0; 2]));
        let logs: [W; 2] = logs.map(|log| log.max(-1e3).cast());
        let progress = device_fn!(|rate: f32, scale: f32, steps: u32, skip: u32| {
            // `1 - beta.powi(steps)` would lose most of its digits in the first steps.
            let with_this_step = steps.saturating_add(1).cast::<W>();
            let corrections = logs.map(|log| -(log * with_this_step).exp_m1());
            Progress { rate: rate.cast::<W>(), scale: scale.cast::<W>(), corrections, skip }
        });
        map((self.rate, scale, steps, self.skip), progress).node
    }
}

fn validate<O: Optimiser, P: Params>(
    optimiser: &O,
    params: &P,
    gradient: &P,
    rate: &Array<f32>,
) -> Result<()> {
    validate_alike("parameters", params, "gradient", gradient)?;
    let state = zeros(params);
    Parts::of(&state).check()?;
    let [first, _, master] = optimiser.state();
    validate_alike("parameters' state", &state, "optimiser", &first.to_vec())?;
    if !master.is_empty() {
        validate_alike("parameters' master weights", &masters(params), "optimiser", &master.to_vec())?;
    }
    let device = &state[0].device;
    if rate.device() != device {
        let other = rate.device().in_place_of(device);
        return Err(Error::invalid(format!("the rate is on {other}: one optimiser takes one device")));
    }
    if rate.rank() > 0 {
        return Err(Error::invalid(format!(
            "the rate has the shape {:?}, and must have no axes",
            rate.shape()
        )));
    }
    validate_most(optimiser.most_norm()).and(optimiser.validate(state.len())).map_err(Error::invalid)
}

/// For once they have been evaluated.
fn storage_of(params: &impl Params) -> Result<Vec<&Arc<Storage>>> {
    Parts::of(params).nodes.into_iter().map(|node| Ok(node.bytes()?.storage())).collect()
}
