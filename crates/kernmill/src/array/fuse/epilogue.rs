//! Epilogue fusion: doing the elementwise steps that follow a primitive within the primitive's own kernel.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use kernmill_lang::abi::types::Type;
use kernmill_lang::device_fn::{Operands, operands};

use super::group::{AccessPath, FusedStep, Group, StepKind};
use super::store_primitive;
use crate::array::graph::node::{Node, NodeOp};
use crate::array::graph::primitive::{FusedAddend, FusedEpilogue};
use crate::array::graph::strided::{Strided, StridedView};
use crate::ops::matmul::MOST_ADDENDS;
use crate::{Buffer, Result};

/// A matrix product's kernel has up to 64 copies of its epilogue, and its compile time grows with that.
const MOST_STEPS: usize = 16;

/// Whether a node that a kernel loads is a primitive's output that has been left for that kernel.
pub fn is_deferred(node: &Node) -> bool {
    matches!(node.op, NodeOp::Primitive(..)) && node.value.get().is_none()
}

/// Computes the deferred outputs that `groups` load. If the groups, which make `root`, can be the epilogue of
/// the first, that gives the root's bytes. Otherwise all are stored, and the groups are still to be run.
pub fn compute_deferred(groups: &[Group], root: &Node) -> Result<Option<Buffer<u8>>> {
    let nodes = groups.iter().flat_map(|group| &group.steps).map(|step| &step.node);
    let mut deferred = nodes.filter(|node| is_deferred(node));
    let Some(first) = deferred.next() else { return Ok(None) };
    deferred.try_for_each(|other| store_primitive(other))?;
    if let [only] = groups
        && let Some(epilogue) = as_epilogue(only, root, first)
        && let Some(call) = first.primitive()
        && let Some(bytes) = call.compute_with(epilogue)?
    {
        first.was_fused.store(true, Relaxed);
        return Ok(Some(bytes));
    }
    store_primitive(first).map(|()| None)
}

/// `group` as an epilogue, if it is an elementwise function of a primitive's `output` and of a few
/// other arrays. The root may have another shape, if it has the elements in the same order.
pub fn as_epilogue(group: &Group, root: &Node, output: &Arc<Node>) -> Option<FusedEpilogue> {
    let has_its_type =
        |node: &Node| matches!((node.ty, output.ty), (Type::Scalar(a), Type::Scalar(b)) if a == b);
    let dense = Strided::dense(&root.shape);
    if root.len != output.len || group.space != root.shape || group.store != dense || !has_its_type(root) {
        return None;
    }
    let mut epilogue = FusedEpilogue::default();
    // Each slot's number among the chain's values: 0 is the output, and the addends and then the steps'
    // results follow.
    let mut values = vec![0; group.slots.len()];
    for FusedStep { slot, node, kind } in group.steps.iter().rev() {
        values[usize::from(*slot)] = match (kind, &node.op) {
            (StepKind::Load(access), _) if Arc::ptr_eq(node, output) => {
                (*access == AccessPath::from(dense.clone())).then_some(0)?
            }
            (StepKind::Load(access), _)
                if epilogue.addends.len() < MOST_ADDENDS && access.views.is_empty() && has_its_type(node) =>
            {
                let map = Strided::dense(&output.shape)
                    .then(&output.shape, &StridedView::new(&root.shape, &access.first))?;
                epilogue.addends.push(FusedAddend { node: node.clone(), shape: output.shape.clone(), map });
                epilogue.addends.len() as u8
            }
            // An epilogue cannot blame a fault on a step's line. But a device that checks for overflow gives
            // every integer step a line, and must still fuse as others do.
            (StepKind::Map(slots), NodeOp::Map(function, line))
                if (line.is_none() || root.device.info().checks)
                    && epilogue.steps.len() < MOST_STEPS
                    && slots.len() <= size_of::<Operands>() =>
            {
                let inputs = operands(slots.iter().map(|&slot| values[usize::from(slot)]));
                epilogue.steps.push((function.clone(), inputs));
                (MOST_ADDENDS + epilogue.steps.len()) as u8
            }
            _ => return None,
        };
    }
    Some(epilogue)
}
