//! From a graph to few kernels.
//!
//! `schedule` decides which nodes are stored, and gathers the rest into a [`Group`] for each. `plan` lays a
//! group on a device's threads, and `generate` writes its IR, which happens only if no earlier plan was the
//! same.

mod follow;
mod generate;
mod group;
mod layout;
mod plan;
mod schedule;

use std::sync::Arc;

pub use follow::Following;
use group::{Group, Step};
use kernmill_compiler::lang::types::Type;
use schedule::{Task, Work};

use super::node::{Node, Op, Operator};
use super::strided::{Strided, View};
use crate::backend::Sum;
use crate::ops::blame;
use crate::runtime::caller;
use crate::runtime::recording::recorder;
use crate::{Buffer, Error, Result, Slice};

/// Enqueues all that `roots` need. Each temporary goes back to the pool after its last use.
pub fn evaluate(roots: &[&Arc<Node>]) -> Result<()> {
    if roots.iter().any(|root| root.trace != 0 && root.trace != recorder::trace()) {
        return Err(Error::invalid(
            "an array that was made within a compiled function was used outside it: return it",
        ));
    }
    if roots.iter().any(|root| root.value.get().is_none()) {
        for Task { node, work } in schedule::tasks(roots) {
            if node.value.get().is_none() && !matches!(work, Work::Product { is_left: true }) {
                let bytes = on_behalf_of(&node, || perform(&node, work))?;
                node.settle(Ok(bytes));
            }
        }
    }
    roots.iter().try_for_each(|root| root.bytes().map(drop))
}

/// A node that does not come from a trace's inputs keeps its value, so its work is done now, and never recorded.
fn on_behalf_of<T>(node: &Node, work: impl FnOnce() -> T) -> T {
    if node.trace == 0 { recorder::unrecorded(work) } else { work() }
}

fn perform(node: &Node, work: Work) -> Result<Buffer<u8>> {
    let allocate = || node.device.allocate_bytes(node.ty, node.len);
    match work {
        Work::Alias(input) => Ok(input.bytes()?.alias()),
        Work::Product { .. } => follow::store(node).and_then(|()| node.bytes().map(Buffer::alias)),
        Work::Kernels(groups) => {
            if let Some(output) = follow::products(&groups, node)? {
                return Ok(output);
            }
            let blamed = |error| blame("array", caller::line(), error);
            let output = allocate().map_err(blamed)?;
            let run = |group| {
                add_natively(&group, node, &output).unwrap_or_else(|| plan::launch(&group, node, &output))
            };
            groups.into_iter().try_for_each(run).map(|()| output).map_err(blamed)
        }
        Work::Custom(custom, inputs) => custom(&inputs),
    }
}

/// Hands the back end a sum of stored elements along neighbouring axes, if it is that and the device wants it.
fn add_natively(group: &Group, node: &Node, output: &Slice<u8>) -> Option<Result<()>> {
    let (Op::Reduce(reduce), &Type::Scalar(scalar), [_, (_, input, Step::Load(access))]) =
        (&node.op, node.ty, &group.steps[..])
    else {
        return None;
    };
    if reduce.operator != Operator::Add || !node.device.info().overrides {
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
