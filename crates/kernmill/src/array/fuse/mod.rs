//! Operator fusion: from a graph to few kernels.
//!
//! `schedule` decides which nodes are stored, and gathers the rest into a [`Group`] for each. `layout` deals
//! a group's elements out to threads, `plan` turns that into a kernel's key and arguments, and `generate`
//! writes the IR, which happens only for a key that is new. A group that follows a primitive, such as a
//! matrix product, may become its `epilogue` instead. `storing` has the schedule's reasons for storing a node that could be
//! fused, `pieces` copies many arrays in one launch, `sequence` orders its tasks to save memory, and `label` describes them to a profile.
//!
//! A node that is not stored may be computed more than once, and must have the same bits each time.
//! Elementwise steps do, since they round as written. A reduction remembers its `order`, and a matrix product
//! its configuration. Whatever else has no fixed order, such as a custom operation, is always stored, and
//! only its first value is ever seen.

pub mod batch;
mod epilogue;
mod forecast;
mod generate;
mod group;
mod label;
mod layout;
mod order;
mod pieces;
mod plan;
mod schedule;
mod sequence;
mod storing;

use std::cell::{Cell, RefCell};
use std::sync::Arc;

use group::{FusedStep, Group, StepKind};
use kernmill_lang::abi::types::Type;
use order::Outcome;
use schedule::{Task, TaskKind};
use smallvec::SmallVec;

use super::graph::node::{Node, NodeOp};
use super::graph::reduce::Algebra;
use super::graph::strided::{Strided, StridedView};
use crate::backend::Sum;
use crate::runtime::recording::rehearsal;
use crate::runtime::recording::trace::TraceId;
use crate::support::caller::{self, blame};
use crate::{Buffer, Error, Result, Slice};

thread_local! {
    static EVALUATIONS: Cell<u64> = const { Cell::new(0) };
}

/// How many of this thread's evaluations have had work to do.
pub fn evaluations() -> u64 {
    EVALUATIONS.get()
}

/// Enqueues all that `roots` need. Each temporary goes back to the pool after its last use.
pub fn evaluate(roots: &[&Arc<Node>]) -> Result<()> {
    if roots.iter().any(|root| root.trace != TraceId::NONE && !root.trace.is_current()) {
        return Err(Error::invalid(
            "an array that was made within a compiled function was used outside it: return it",
        ));
    }
    if roots.iter().any(|root| root.value.get().is_none()) {
        EVALUATIONS.set(evaluations() + 1);
        let mut tasks: SmallVec<[Task; 2]> = schedule::tasks(roots).collect();
        sequence::free_memory_early(&mut tasks);
        tasks.reverse();
        // The next is last. Each stays until it is done, so that a forecast made in the middle of it includes
        // it.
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

fn run_task(task @ Task { node, kind }: &Task) -> Result<()> {
    if task.is_due() && node.trace.run(|| perform(node, kind))? == Outcome::Overtaken {
        // Another evaluation has fused one of its reductions. A new schedule will store that one.
        evaluate(&[node])?;
    }
    Ok(())
}

/// Gives the node its value, unless it is overtaken.
fn perform(node: &Node, kind: &TaskKind) -> Result<Outcome> {
    let _label = crate::runtime::label::set(|| label::of_task(node, kind));
    let bytes = match kind {
        TaskKind::Alias(input) => Some(input.bytes()?.alias()),
        TaskKind::Primitive { .. } => return store_primitive(node).map(|()| Outcome::Enqueued),
        TaskKind::Kernels(groups) => match epilogue::compute_deferred(groups, node)? {
            Some(bytes) => Some(bytes),
            None => run_kernels(groups, node).map_err(|error| blame("array", caller::line(), error))?,
        },
    };
    let Some(bytes) = bytes else { return Ok(Outcome::Overtaken) };
    node.settle(Ok(bytes));
    Ok(Outcome::Enqueued)
}

/// Gives values to an output of a primitive and to its other outputs, unless another thread has.
fn store_primitive(output: &Node) -> Result<()> {
    let _label = crate::runtime::label::set(|| label::describe([output], output));
    output.primitive().map_or(Ok(()), |call| output.trace.run(|| call.store()))
}

/// The node's bytes, or `None` if its work was [overtaken](Outcome::Overtaken).
fn run_kernels(groups: &[Group], node: &Node) -> Result<Option<Buffer<u8>>> {
    let output = node.device.allocate_bytes(node.ty, node.len)?;
    for group in pieces::copy_in_batches(groups, node, &output)? {
        if let Some(added) = add_natively(group, node, &output) {
            added?;
        } else if plan::launch(group, node, &output)? == Outcome::Overtaken {
            return Ok(None);
        }
    }
    Ok(Some(output))
}

/// Copies an element for each position in `shape`, from its place in the evaluated `source` to its place in `target`.
pub fn copy(
    shape: &[usize],
    source: &Arc<Node>,
    from: Strided,
    target: Buffer<u8>,
    to: Strided,
) -> Result<()> {
    let load = FusedStep { slot: 0, node: source.clone(), kind: StepKind::Load(from.into()) };
    let group =
        Group { space: shape.into(), store: to, steps: [load].into_iter().collect(), ..Group::default() };
    let len = target.len() / source.ty.size().max(1);
    let target = Node::given(&source.device, [len].as_slice().into(), source.ty, Ok(target));
    if len == 0 { Ok(()) } else { plan::launch(&group, &target, target.bytes()?).map(drop) }
}

/// Has the back end's own routine do the group, if there is one and the group only sums a stored array along
/// neighbouring axes.
fn add_natively(group: &Group, node: &Node, output: &Slice<u8>) -> Option<Result<()>> {
    let NodeOp::Reduce(reduce) = &node.op else { return None };
    let &Type::Scalar(scalar) = node.ty else { return None };
    let [_, FusedStep { node: input, kind: StepKind::Load(access), .. }] = &group.steps[..] else {
        return None;
    };
    if reduce.algebra != Algebra::Add || !node.device.info().native.sum || order::required(node).is_some() {
        return None;
    }
    let reduced = StridedView::new(&reduce.reduced_lens, &reduce.reduced_map);
    let in_order = Group { space: node.shape.clone(), ..Group::default() }
        .insert_reduction(reduce, &Strided::dense(&node.shape).into());
    if in_order.as_ref() != Some(access) {
        return None;
    }
    let (&[len], &[inner]) = (&reduced.shape[..], &reduced.map.strides[..]) else { return None };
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
