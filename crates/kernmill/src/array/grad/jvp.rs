//! Jacobian-vector products.
//!
//! A vector-Jacobian product is linear in its seed, so its own gradient with respect to that seed is the Jacobian-vector product. Every
//! operation's rule thus serves both. The first backward pass is only a graph, most of which never runs.

use std::sync::Arc;

use super::{on_outer_tapes, validate_alike, validate_floats};
use crate::array::build::node::{as_one_graph, evaluate_if_any_is_deep};
use crate::array::build::params::{Parts, name_among, nodes_of, replaced, watched};
use crate::array::graph::node::Node;
use crate::array::graph::tape::Tape;
use crate::support::caller::{self, blame};
use crate::{Array, Params};

/// The result of `function`, which may be any arrays, and its derivative when `params` move along `tangent`: the Jacobian-vector product.
///
/// ```
/// # use kernmill::prelude::*;
/// let device = Device::best()?;
/// let (x, tangent) = (device.array(&[1.0f32, 2.0], [2]), device.array(&[1.0f32, 10.0], [2]));
/// let (total, change) = kernmill::jvp(&x, &tangent, |x| x.square().sum());
/// assert_eq!((total.item()?, change.item()?), (5.0, 42.0));
/// # Ok::<(), kernmill::Error>(())
/// ```
#[track_caller]
pub fn jvp<P: Params, R: Params>(params: &P, tangent: &P, function: impl FnOnce(&P) -> R) -> (R, R) {
    let line = std::panic::Location::caller();
    let _caller = caller::enter(line);
    let both = as_one_graph(|| {
        let tape = Arc::<Tape>::default();
        let watched = watched(params, &tape);
        let result = function(&watched);
        let [parameters, results] = [Parts::of(&watched), Parts::of(&result)];
        let walk_twice = || {
            validate_floats(&parameters, &|array| name_among(params, array))?;
            validate_alike("parameters", params, "tangent", tangent)?;
            let transposing = Arc::<Tape>::default();
            let seeds = Vec::from_iter(results.nodes.iter().map(|node| any_seed(node, &transposing)));
            let gradients = tape.walk(&results.nodes, &seeds, &parameters.nodes)?;
            transposing.walk(&Vec::from_iter(&gradients), &nodes_of(tangent), &Vec::from_iter(&seeds))
        };
        let checked = parameters.check().and(results.check()).and(Parts::of(tangent).check());
        match checked.and_then(|()| walk_twice().map_err(|error| blame("jvp", line, error))) {
            Ok(tangents) => (result.__changed(&mut on_outer_tapes), replaced(&result, tangents)),
            Err(error) => (result.__spoiled(&error), result.__spoiled(&error)),
        }
    });
    evaluate_if_any_is_deep(&Parts::of(&both).nodes);
    both
}

/// A cotangent of `result` that leaves nothing out, as a parameter of `tape`.
fn any_seed(result: &Node, tape: &Arc<Tape>) -> Arc<Node> {
    if result.ty.has_floats() {
        Array::constant(&result.device, &result.shape, 1.0f32).node.converted(result.ty).watched(tape)
    } else {
        result.zeros(&result.shape)
    }
}
