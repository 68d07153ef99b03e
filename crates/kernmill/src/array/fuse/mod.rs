//! Operator fusion: from a graph to few kernels.
//!
//! `schedule` decides which nodes are stored, and gathers the rest into a [`Group`] for each. `layout` deals
//! a group's elements out to threads, `plan` turns that into a kernel's key and arguments, and `generate`
//! writes the IR, which happens only for a key that is new. A group that follows a matrix product may become
//! its `epilogue` instead.
//!
//! A node that is not stored may be computed more than once, and must have the same bits each time.
//! Elementwise steps do, since they round as written. A reduction remembers its `order`, and a matrix product
//! its configuration. Whatever else has no fixed order, such as a custom operation, is always stored, and
//! only its first value is ever seen.

mod epilogue;
mod forecast;
mod generate;
mod group;
mod layout;
mod order;
mod plan;
mod schedule;

use std::cell::RefCell;
use std::sync::Arc;

use group::{FusedStep, Group, StepKind};
use kernmill_lang::abi::types::Type;
use order::Outcome;
use schedule::{Task, TaskKind};
use smallvec::SmallVec;

use super::graph::node::{Node, Op};
use super::graph::reduce::Algebra;
use super::graph::strided::{Strided, StridedView};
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

fn run_task(Task { node, kind }: &Task) -> Result<()> {
    if node.value.get().is_none() && !matches!(kind, TaskKind::Product { is_deferred: true }) {
        match on_behalf_of(node, || perform(node, kind))? {
            Some(bytes) => node.settle(Ok(bytes)),
            // Another evaluation has fused one of its reductions. A new schedule will store that one.
            None => evaluate(&[node])?,
        }
    }
    Ok(())
}

/// Does a node's work. Unless the node comes from a trace's inputs, it will keep its value, so the work must
/// be done now and not recorded.
fn on_behalf_of<T>(node: &Node, work: impl FnOnce() -> T) -> T {
    if node.trace == 0 { recorder::unrecorded(work) } else { work() }
}

/// The node's bytes, or `None` if its work was [overtaken](Outcome::Overtaken).
fn perform(node: &Node, kind: &TaskKind) -> Result<Option<Buffer<u8>>> {
    match kind {
        TaskKind::Alias(input) => Ok(Some(input.bytes()?.alias())),
        TaskKind::Product { .. } => {
            epilogue::store_product(node).and_then(|()| Ok(Some(node.bytes()?.alias())))
        }
        TaskKind::Kernels(groups) => {
            if let Some(output) = epilogue::compute_products(groups, node)? {
                return Ok(Some(output));
            }
            run_kernels(groups, node).map_err(|error| blame("array", caller::line(), error))
        }
        TaskKind::Custom(custom, inputs) => custom(inputs).map(Some),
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

/// Has the back end's own routine do the group, if there is one and the group only sums a stored array along
/// neighbouring axes.
fn add_natively(group: &Group, node: &Node, output: &Slice<u8>) -> Option<Result<()>> {
    let (
        Op::Reduce(reduce),
        &Type::Scalar(scalar),
        [_, FusedStep { node: input, kind: StepKind::Load(access), .. }],
    ) = (&node.op, node.ty, &group.steps[..])
    else {
        return None;
    };
    if reduce.algebra != Algebra::Add || !node.device.info().native.sum || order::required(node).is_some() {
        return None;
    }
    let reduced = StridedView::new(&reduce.reduced_lens, &reduce.reduced_map);
    let in_order = Group { space: node.shape.clone(), ..Group::default() }
        .insert_reduction(reduce, &Strided::dense(&node.shape).into());
    let (&[len], &[inner], true) =
        (&reduced.shape[..], &reduced.map.strides[..], in_order.as_ref() == Some(access))
    else {
        return None;
    };
    let inner = inner as usize;
    let part = reduce.split.map_or(len, |split| split.part_len);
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
