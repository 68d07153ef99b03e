//! Trading time for memory: computing a block again in the backward pass.

use std::sync::Arc;

use crate::array::build::params::{Parts, nodes_of, replaced, watched};
use crate::array::graph::tape::Tape;
use crate::array::rules::backward::with_backward;
use crate::support::caller::{self, blame};
use crate::{Error, Params};

/// `function(inputs)`, whose gradient keeps nothing that the function computes, and calls it again in the backward pass.
/// PyTorch calls this a checkpoint.
///
/// The function must give the same result each time. Every array that a gradient is being taken through must be among the
/// `inputs`, and it is an error to capture one.
///
/// ```
/// # use kernmill::prelude::*;
/// let device = Device::best()?;
/// let (w, x) = (device.array(&[2.0f32], [1, 1]), device.array(&[3.0f32], [1, 1]));
/// let gradient = grad(&w, |w| kernmill::recompute(&(w.clone(), x), |(w, x)| x.matmul(w).square()).sum());
/// assert_eq!(gradient.to_vec()?, [36.0]);
/// # Ok::<(), kernmill::Error>(())
/// ```
#[track_caller]
pub fn recompute<P, R>(inputs: &P, function: impl Fn(&P) -> R + Send + Sync + 'static) -> R
where
    P: Params + Send + Sync + 'static,
    R: Params + Send + Sync + 'static,
{
    let result = function(&inputs.__changed(&mut |node| node.detached()));
    // The inputs were detached, so whatever has put a result on a tape was captured.
    if Parts::of(&result).nodes.iter().any(|node| node.is_tracked()) {
        let rule = "a gradient is being taken through an array that it uses, and that is not among its inputs: \
                    make it one of those, or use its `stop_gradient()`";
        return result.__spoiled(&blame("recompute", caller::line(), Error::invalid(rule)));
    }
    with_backward("recompute", inputs, result, move |inputs, _, seed| {
        // The block's own operations have their own names.
        let _operation = caller::switch_to(None);
        let seeds = nodes_of(seed);
        let tape = Arc::<Tape>::default();
        // Otherwise every block could be computed again before the first gradient is.
        let late = inputs.__changed(&mut |node| {
            if node.is_tracked() { node.clone() } else { node.after(&Vec::from_iter(&seeds)) }
        });
        // A frozen input is watched too, since a gradient may pass through it.
        let watched = replaced(&late, watched(&nodes_of(&late), &tape));
        let again = function(&watched);
        let results = Parts::of(&again);
        match results.check().and_then(|()| tape.walk(&results.nodes, &seeds, &Parts::of(&watched).nodes)) {
            Ok(gradients) => replaced(inputs, gradients),
            Err(error) => inputs.__spoiled(&error),
        }
    })
}

/// The state after `steps` calls of `step`, which gets the step's number and the state before it. A gradient's memory grows only as the
/// square root of `steps`.
///
/// It keeps the state at the start of each stretch of √`steps` steps, and [`recompute`]s one stretch at a time. So each step runs twice, and
/// every array that a gradient is being taken through must be a part of the state.
///
/// ```
/// # use kernmill::prelude::*;
/// let x = Device::best()?.scalar(1.0f32);
/// let gradient = grad(&x, |x| kernmill::recompute_loop(x, 10, |_, x| x * 2.0));
/// assert_eq!(gradient.item()?, 1024.0);
/// # Ok::<(), kernmill::Error>(())
/// ```
#[track_caller]
pub fn recompute_loop<S>(state: &S, steps: usize, step: impl Fn(usize, &S) -> S + Send + Sync + 'static) -> S
where
    S: Params + Send + Sync + 'static,
{
    let _caller = caller::enter(caller::line());
    let step = Arc::new(step);
    let stretch = steps.isqrt().max(1);
    (0..steps).step_by(stretch).fold(state.__changed(&mut Arc::clone), |state, first| {
        let step = step.clone();
        let rest = first + 1..steps.min(first + stretch);
        recompute(&state, move |state| {
            rest.clone().fold(step(first, state), |state, number| step(number, &state))
        })
    })
}
