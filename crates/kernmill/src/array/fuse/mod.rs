//! From a graph to few kernels.
//!
//! `schedule` decides which nodes are stored, and gathers the rest into a [`Group`] for each. `plan` lays a
//! group on a device's threads, and `generate` writes its IR, which happens only if no earlier plan was the
//! same.
//!
//! A node that is not stored may be computed more than once, and must have the same bits each time. Elementwise
//! steps do, since they round as written. A reduction remembers its [`Order`], and a matrix product its plan. Whatever
//! else has no fixed order, such as a custom operation, is always stored, and only its first value is ever seen.

mod follow;
mod forecast;
mod generate;
mod group;
mod layout;
mod order;
mod plan;
mod schedule;

use std::cell::RefCell;
use std::sync::Arc;

pub use follow::Following;
use group::{Group, Step};
use kernmill_compiler::lang::types::Type;
pub use order::Order;
use order::Outcome;
use schedule::{Task, Work};
use smallvec::SmallVec;

use super::node::{Node, Op, Operator};
use super::strided::{Strided, View};
use crate::backend::Sum;
use crate::ops::blame;
use crate::runtime::recording::recorder;
use crate::runtime::{caller, rehearsal};
use crate::{Buffer, Error, Result, Slice};

/// Enqueues all that `roots` need. Each temporary goes back to the pool after its last use.
pub fn evaluate(roots: &[&Arc<Node>]) -> Result<()> {
    if roots.iter().any(|root| root.trace != 0 && root.trace != recorder::trace()) {
        return Err(Error::invalid(
            "an array that was made within a compiled function was used outside it: return it",
        ));
    }
    if roots.iter().any(|root| root.value.get().is_none()) {
        let mut tasks: SmallVec<[Task; 2]> = schedule::tasks(roots).collect();
        tasks.reverse();
        // The next is last. Each stays until it is done, so that a forecast made in the middle of it includes it.
        let tasks = RefCell::new(tasks);
        let forecast = || forecast::launches(tasks.borrow().iter().rev());
        rehearsal::with_upcoming(&roots[0].device, &forecast, || -> Result<()> {
            while tasks.borrow().last().map(run_task).transpose()?.is_some() {
                tasks.borrow_mut().pop();
            }
            Ok(())
        })?;
    }
    roots.iter().try_for_each(|root| root.bytes().map(drop))
}

fn run_task(Task { node, work }: &Task) -> Result<()> {
    if node.value.get().is_none() && !matches!(work, Work::Product { is_left: true }) {
        match on_behalf_of(node, || perform(node, work))? {
            Some(bytes) => node.settle(Ok(bytes)),
            // A reduction is fused only once, so the new schedule stores the one that was in dispute.
            None => evaluate(&[node])?,
        }
    }
    Ok(())
}

/// A node that does not come from a trace's inputs keeps its value, so its work is done now, and never recorded.
fn on_behalf_of<T>(node: &Node, work: impl FnOnce() -> T) -> T {
    if node.trace == 0 { recorder::unrecorded(work) } else { work() }
}

/// The node's bytes, or `None` if its work was [overtaken](Outcome::Overtaken).
fn perform(node: &Node, work: &Work) -> Result<Option<Buffer<u8>>> {
    match work {
        Work::Alias(input) => Ok(Some(input.bytes()?.alias())),
        Work::Product { .. } => follow::store(node).and_then(|()| Ok(Some(node.bytes()?.alias()))),
        Work::Kernels(groups) => {
            if let Some(output) = follow::products(groups, node)? {
                return Ok(Some(output));
            }
            run_kernels(groups, node).map_err(|error| blame("array", caller::line(), error))
        }
        Work::Custom(custom, inputs) => custom(inputs).map(Some),
    }
}

fn run_kernels(groups: &[Group], node: &Node) -> Result<Option<Buffer<u8>>> {
    let output = node.device.allocate_bytes(node.ty, node.len)?;
    for group in groups {
        if let Some(added) = add_natively(group, node, &output) {
            added?;
        } else if plan::launch(group, node, &output)? == Outcome::Overtaken {
            return Ok(None);
        }
    }
    Ok(Some(output))
}

/// Hands the back end a sum of stored elements along neighbouring axes, if it is that and the device wants it.
fn add_natively(group: &Group, node: &Node, output: &Slice<u8>) -> Option<Result<()>> {
    let (Op::Reduce(reduce), &Type::Scalar(scalar), [_, (_, input, Step::Load(access))]) =
        (&node.op, node.ty, &group.steps[..])
    else {
        return None;
    };
    if reduce.operator != Operator::Add || !node.device.info().native.sum || order::required(node).is_some() {
        return None;
    }
    let reduced = View::new(&reduce.reduced.0, &reduce.reduced.1);
    let in_order = Group { space: node.shape.clone(), ..Group::default() }
        .admit(reduce, &Strided::dense(&node.shape).into());
    let (&[len], &[inner], true) =
        (&reduced.shape[..], &reduced.map.strides[..], in_order.as_ref() == Some(access))
    else {
        return None;
    };
    let (inner, part) = (inner as usize, reduce.parts.map_or(len, |(_, part)| part));
    Some(input.bytes().and_then(|input| {
        node.device.run_own(
            "array::reduce",
            &[input.touch(false)?, output.touch(true)?],
            move |backend, spans| {
                backend.sum(&Sum { scalar, input: spans[0], output: spans[1], len, inner, part })
            },
        )
    }))
}
