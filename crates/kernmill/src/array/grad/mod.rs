//! Reverse-mode differentiation, as graphs that are made from graphs.
//!
//! The function runs with its parameters on a tape, and `backward` then walks that tape. Each kind of node
//! has a rule: `views` has those of moves, `fetch` that of gathers, and `rules::pullback` that of elementwise
//! functions. An operation may have `recorded` a rule of its own in their place, which is then beside the
//! operation. The cotangents of an array's slices are put together by `parts`.
//!
//! This comes after `ops` because a gradient is itself made of array operations.

mod backward;
mod check;
mod fetch;
mod jvp;
mod parts;
mod recompute;
mod recorded;
mod rows;
mod views;

use std::panic::Location;
use std::sync::Arc;

#[cfg(not(target_family = "wasm"))]
pub use check::check_gradient;
pub use check::check_gradient_async;
pub use jvp::jvp;
use kernmill_lang::number::Arithmetic;
pub use recompute::{recompute, recompute_loop};

use super::build::node::{as_one_graph, evaluate_if_any_is_deep};
use super::build::params::{Parts, name_among, nodes_of, replaced, watched};
use super::graph::node::Node;
use super::graph::strided::Strided;
use super::graph::tape::Tape;
use crate::support::caller::{self, Line, blame};
use crate::{Array, Error, Float, Params, Result};

/// The gradient of a scalar `loss` with respect to each array of `params`, in their place.
///
/// It is as lazy as any array, and carries any error. It may be taken within another's function.
///
/// ```
/// # use kernmill::prelude::*;
/// let x = Device::best()?.array(&[1.0f32, 2.0], [2]);
/// assert_eq!(grad(&x, |x| x.powi(3).sum()).to_vec()?, [3.0, 12.0]);
/// assert_eq!(grad(&x, |x| grad(x, |x| x.powi(3).sum()).sum()).to_vec()?, [6.0, 12.0]);
/// # Ok::<(), kernmill::Error>(())
/// ```
#[track_caller]
pub fn grad<P: Params, T: Float>(params: &P, loss: impl FnOnce(&P) -> Array<T>) -> P {
    of_loss("grad", Location::caller(), params, loss).1
}

/// What [`value_and_grad`] takes from its function: a scalar, or a pair of that and any other `Params`.
pub trait Loss: Params + sealed::Loss {}

mod sealed {
    pub trait Loss {
        type Scalar: super::Float;

        fn scalar(&self) -> &super::Array<Self::Scalar>;
    }
}

impl<T: Float> Loss for Array<T> {}

impl<T: Float> sealed::Loss for Array<T> {
    type Scalar = T;

    fn scalar(&self) -> &Self {
        self
    }
}

impl<T: Float, E: Params> Loss for (Array<T>, E) {}

impl<T: Float, E: Params> sealed::Loss for (Array<T>, E) {
    type Scalar = T;

    fn scalar(&self) -> &Array<T> {
        &self.0
    }
}

/// Both the loss and its [`grad`].
///
/// The function may give a pair of the loss and anything else that it has computed, such as predictions or new running
/// statistics. That pair then takes the loss's place in the result.
///
/// ```
/// # use kernmill::prelude::*;
/// #[derive(Params)]
/// struct Line {
///     slope: Array<f32>,
///     offset: Array<f32>,
/// }
///
/// let device = Device::best()?;
/// let x = device.array(&[1.0f32, 2.0], [2]);
/// let line = Line { slope: device.scalar(3.0), offset: device.scalar(1.0) };
/// let (total, gradient) = value_and_grad(&line, |line| (&x * &line.slope + &line.offset).sum());
/// assert_eq!((total.item()?, gradient.slope.item()?, gradient.offset.item()?), (11.0, 3.0, 2.0));
/// # Ok::<(), kernmill::Error>(())
/// ```
#[track_caller]
pub fn value_and_grad<P: Params, L: Loss>(params: &P, loss: impl FnOnce(&P) -> L) -> (L, P) {
    of_loss("value_and_grad", Location::caller(), params, loss)
}

/// The result of `function`, which may be any arrays, and the [`grad`] of their sum when each element is
/// weighted by its own in `seed`: the vector-Jacobian product.
///
/// ```
/// # use kernmill::prelude::*;
/// let device = Device::best()?;
/// let (x, seed) = (device.array(&[1.0f32, 2.0], [2]), device.array(&[1.0f32, 10.0], [2]));
/// let (squares, gradient) = vjp(&x, &seed, |x| x.square());
/// assert_eq!(squares.to_vec()?, [1.0, 4.0]);
/// assert_eq!(gradient.to_vec()?, [2.0, 40.0]);
/// # Ok::<(), kernmill::Error>(())
/// ```
#[track_caller]
pub fn vjp<P: Params, R: Params>(params: &P, seed: &R, function: impl FnOnce(&P) -> R) -> (R, P) {
    pull("vjp", Location::caller(), params, &|array| name_among(params, array), function, |result| {
        Parts::of(seed).check()?;
        validate_alike("result", result, "seed", seed).map(|()| nodes_of(seed))
    })
}

fn of_loss<P: Params, L: Loss>(name: &str, line: Line, params: &P, loss: impl FnOnce(&P) -> L) -> (L, P) {
    pull(name, line, params, &|array| name_among(params, array), loss, |loss| match loss.scalar().shape() {
        [] => Ok(vec![Array::constant(loss.scalar().device(), &[], <L::Scalar as Arithmetic>::ONE).node]),
        shape => Err(Error::invalid(format!(
            "the loss has the shape {shape:?}, and must be a scalar: take its `sum` or `mean`, or use `vjp`"
        ))),
    })
}

/// The result of `function` and its vector-Jacobian product. `seed` gives the cotangents of the result's first
/// arrays, and `name_of` says what a message calls an array of `params`.
fn pull<P: Params, R: Params>(
    operation: &str,
    line: Line,
    params: &P,
    name_of: &dyn Fn(usize) -> String,
    function: impl FnOnce(&P) -> R,
    seed: impl FnOnce(&R) -> Result<Vec<Arc<Node>>>,
) -> (R, P) {
    let _caller = caller::enter(line);
    let both = as_one_graph(|| pull_lazily(operation, line, params, name_of, function, seed));
    evaluate_if_any_is_deep(&Parts::of(&both).nodes);
    both
}

fn pull_lazily<P: Params, R: Params>(
    operation: &str,
    line: Line,
    params: &P,
    name_of: &dyn Fn(usize) -> String,
    function: impl FnOnce(&P) -> R,
    seed: impl FnOnce(&R) -> Result<Vec<Arc<Node>>>,
) -> (R, P) {
    let tape = Arc::<Tape>::default();
    let watched = watched(params, &tape);
    let result = function(&watched);
    let parameters = Parts::of(&watched);
    let results = Parts::of(&result);
    let walk = || {
        validate_floats(&parameters, name_of)?;
        tape.walk(&results.nodes, &seed(&result)?, &parameters.nodes)
    };
    let gradients = match parameters.check().and(results.check()) {
        Ok(()) => walk().map_err(|error| blame(operation, line, error)),
        Err(error) => Err(error),
    };
    match gradients {
        Ok(gradients) => (result.__changed(&mut on_outer_tapes), replaced(params, gradients)),
        Err(error) => (result.__spoiled(&error), params.__spoiled(&error)),
    }
}

fn has_gradient(node: &Node) -> bool {
    node.ty.has_floats() && node.error().is_none()
}

fn validate_floats(parameters: &Parts, name_of: &dyn Fn(usize) -> String) -> Result<()> {
    let Some(array) = parameters.nodes.iter().position(|node| !has_gradient(node)) else { return Ok(()) };
    Err(Error::invalid(format!(
        "{} among the parameters is of `{}`, and only floats have gradients: cast it, or leave it out",
        name_of(array),
        parameters.nodes[array].ty
    )))
}

/// A result as a new node, which is on only the tapes that are still open.
fn on_outer_tapes(node: &Arc<Node>) -> Arc<Node> {
    if node.tapes.is_empty() { node.clone() } else { node.view(&node.shape, &Strided::dense(&node.shape)) }
}

/// Checks that `second` has the arrays of `first`, in shape, type and device. Each comes after what a message
/// calls it.
pub(crate) fn validate_alike(
    own: &str,
    first: &impl Params,
    other: &str,
    second: &impl Params,
) -> Result<()> {
    let wanted = Parts::of(first);
    let found = Parts::of(second);
    if wanted.nodes.len() != found.nodes.len() {
        let [wanted, found] = [wanted, found].map(|parts| parts.nodes.len());
        return Err(Error::invalid(format!(
            "there are {found} arrays in the {other}, and {wanted} in the {own}"
        )));
    }
    match wanted.nodes.iter().zip(&found.nodes).position(|(wanted, found)| !wanted.is_alike(found)) {
        None if wanted.lens == found.lens => Ok(()),
        None => {
            Err(Error::invalid(format!("the {other} and the {own} hold their arrays in different places")))
        }
        Some(k) if found.nodes[k].device != wanted.nodes[k].device => Err(Error::invalid(format!(
            "{} of the {other} is on {}: it must match the {own}",
            name_among(first, k),
            found.nodes[k].device.in_place_of(&wanted.nodes[k].device),
        ))),
        Some(k) => Err(Error::invalid(format!(
            "{} is {} in the {other}, and {} in the {own}: they must match",
            name_among(first, k),
            found.nodes[k],
            wanted.nodes[k]
        ))),
    }
}
