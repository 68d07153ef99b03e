//! A user's own backward function, for a result of any number of arrays.

use std::sync::{Arc, OnceLock};

use super::joint;
use crate::array::build::handle::attempt_operation;
use crate::array::build::params::{Parts, nodes_of, replaced};
use crate::array::graph::node::{Inputs, Node};
use crate::array::graph::rule::{Cotangent, Rule};
use crate::support::caller::{self, Line, blame};
use crate::{Error, Params};

/// `result`, with the gradient that `backward` gives in place of its own. It may be any arrays that were made from `inputs`,
/// such as the outputs of a [`Custom`](crate::array::Custom) operation.
///
/// `backward` takes the inputs, the result and the result's gradient, and gives the inputs' gradients, each in its input's shape.
/// For an input with no floats it may give anything. The result's gradient is zero wherever later steps leave the result out.
///
/// It is an error if a gradient is being taken through some other array that `result` was made from, since that would be missed.
///
/// ```
/// # use kernmill::prelude::*;
/// // The straight-through estimator.
/// fn rounded(x: &Array<f32>) -> Array<f32> {
///     kernmill::array::with_backward("rounded", x, x.round(), |_, _, seed| seed.clone())
/// }
///
/// let x = Device::best()?.array(&[0.75f32, 2.25], [2]);
/// assert_eq!(grad(&x, |x| rounded(x).square().sum()).to_vec()?, [2.0, 4.0]);
/// # Ok::<(), kernmill::Error>(())
/// ```
#[track_caller]
pub fn with_backward<P, R>(
    name: &'static str,
    inputs: &P,
    result: R,
    backward: impl Fn(&P, &R, &R) -> P + Send + Sync + 'static,
) -> R
where
    P: Params + Send + Sync + 'static,
    R: Params + Send + Sync + 'static,
{
    let input_nodes = Parts::of(inputs).nodes;
    let result_nodes = nodes_of(&result);
    if !input_nodes.iter().copied().chain(&result_nodes).any(|node| node.is_tracked()) {
        return result;
    }
    if let Err(error) = Parts::of(inputs).check().and(Parts::of(&result).check()) {
        return result.__spoiled(&error);
    }
    let line = caller::line();
    let owned = inputs.__changed(&mut Arc::clone);
    let form = result.__changed(&mut |node| node.zeros(&node.shape));
    let gradients = move |results: Vec<Arc<Node>>, seeds: Vec<Arc<Node>>| {
        let gradients = backward(&owned, &replaced(&form, results), &replaced(&form, seeds));
        validated(name, line, &Parts::of(&owned), &Parts::of(&gradients))
    };
    let Some(first) = result_nodes.first() else { return result };
    let recorded = attempt_operation(name, &first.device, &input_nodes, || {
        if result_nodes.iter().all(|node| node.is_tracked_only_through(&input_nodes)) {
            Ok(record(&input_nodes, &result_nodes, Box::new(gradients)))
        } else {
            Err("a gradient is being taken through an array that it uses, and that is not among its inputs: \
                 make it one of those, or use its `stop_gradient()`"
                .into())
        }
    });
    recorded.map_or_else(|error| result.__spoiled(&error), |nodes| replaced(&result, nodes))
}

/// Takes the results and their gradients to those of the inputs.
type Gradients = dyn Fn(Vec<Arc<Node>>, Vec<Arc<Node>>) -> Inputs + Send + Sync;

/// The results, on the inputs' tapes.
fn record(inputs: &[&Arc<Node>], results: &[Arc<Node>], gradients: Box<Gradients>) -> Vec<Arc<Node>> {
    if let [only] = results {
        let rule =
            move |result: &Arc<Node>, seed: &Arc<Node>| gradients(vec![result.clone()], vec![seed.clone()]);
        return vec![only.clone().with_rule(inputs, || Rule::Backward(Arc::new(rule)))];
    }
    let recorded = Arc::new(OnceLock::<Vec<Arc<Node>>>::new());
    let of_hub = |seeds: joint::Seeds| {
        let recorded = recorded.clone();
        Rule::Backward(Arc::new(move |_: &Arc<Node>, _: &Arc<Node>| {
            let results = recorded.get().cloned().unwrap_or_default();
            let or_zeros = |(seed, result): (Option<Cotangent>, &Arc<Node>)| {
                seed.map_or_else(|| result.zeros(&result.shape), |seed| seed.into_plain(result.ty))
            };
            let seeds = seeds.take().into_iter().zip(&results).map(or_zeros).collect();
            gradients(results, seeds)
        }))
    };
    let nodes = joint::record(inputs, results, of_hub);
    recorded.get_or_init(|| nodes).clone()
}

/// Each of the `gradients`, or an error if it does not match its input.
fn validated(name: &str, line: Line, inputs: &Parts, gradients: &Parts) -> Inputs {
    let of_input = |(k, input): (usize, &&Arc<Node>)| {
        let rule = match (gradients.error, gradients.nodes.get(k)) {
            (Some(error), _) => return input.failed(error.clone()),
            (_, Some(&gradient)) if gradients.lens == inputs.lens => {
                if gradient.is_alike(input) || gradient.error().is_some() {
                    return gradient.clone();
                }
                format!(
                    "its backward function gives {gradient} for input {k}, which is {input}: they must match"
                )
            }
            _ => "its backward function must give an array in the place of each input".into(),
        };
        input.failed(blame(name, line, Error::invalid(rule)))
    };
    inputs.nodes.iter().enumerate().map(of_input).collect()
}
