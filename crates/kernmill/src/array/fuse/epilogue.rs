//! Epilogue fusion: doing the elementwise steps that follow a matrix product within the product's own kernel.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use kernmill_lang::abi::types::Type;
use kernmill_lang::device_fn::{Operands, operands};

use super::group::{Access, FusedStep, Group, StepKind};
use crate::array::graph::node::{Node, Op};
use crate::array::graph::product::{FusedBias, FusedEpilogue, MatrixLayout};
use crate::array::graph::strided::Strided;
use crate::{Buffer, Result};

/// A product's kernel has up to 64 copies of its epilogue, and its compile time grows with that.
const MOST_STEPS: usize = 16;

/// Whether it is a product that has been left for the kernel that loads it.
pub fn is_deferred(node: &Node) -> bool {
    matches!(node.op, Op::Product(_)) && node.value.get().is_none()
}

/// Computes the deferred products that `groups` load. If the groups, which make `root`, can be the epilogue
/// of one of those, that gives the root's bytes. Otherwise the products are stored, and the groups are still
/// to be run.
pub fn compute_products(groups: &[Group], root: &Node) -> Result<Option<Buffer<u8>>> {
    let nodes = groups.iter().flat_map(|group| &group.steps).map(|step| &step.node);
    let mut deferred = nodes.filter(|node| is_deferred(node));
    let Some(first) = deferred.next() else { return Ok(None) };
    deferred.try_for_each(|other| store_product(other))?;
    if let [only] = groups
        && let Some(epilogue) = as_epilogue(only, root, first)
        && matches!(&first.op, Op::Product(product) if product.can_take(&epilogue))
        && let Some(output) = multiply(first, epilogue)
    {
        first.was_fused.store(true, Relaxed);
        return output.map(Some);
    }
    store_product(first).map(|()| None)
}

/// Gives a product its value.
pub fn store_product(product: &Node) -> Result<()> {
    super::on_behalf_of(product, || multiply(product, FusedEpilogue::default()))
        .map_or(Ok(()), |output| output.map(|bytes| product.settle(Ok(bytes))))
}

/// What `epilogue` makes of a product. `None` if another thread has given the product a value.
fn multiply(product: &Node, epilogue: FusedEpilogue) -> Option<Result<Buffer<u8>>> {
    let (Op::Product(own), Some(pending)) = (&product.op, product.pending()) else { return None };
    let output = product.device.allocate_bytes(product.ty, product.len);
    Some(output.and_then(|output| own.launch(&pending.inputs, epilogue, output.alias()).map(|()| output)))
}

/// `group` as the epilogue of `product`, if it is an elementwise function of that and of at most one other
/// array.
pub fn as_epilogue(group: &Group, root: &Node, product: &Arc<Node>) -> Option<FusedEpilogue> {
    let has_its_type =
        |node: &Node| matches!((node.ty, product.ty), (Type::Scalar(a), Type::Scalar(b)) if a == b);
    let dense = Strided::dense(&product.shape);
    if root.shape != product.shape || group.space != root.shape || group.store != dense || !has_its_type(root)
    {
        return None;
    }
    let mut epilogue = FusedEpilogue::default();
    // Each slot's number among the chain's values: 0 is the product, 1 the bias, and the steps' results
    // follow.
    let mut values = vec![0; group.slots.len()];
    for FusedStep { slot, node, kind } in group.steps.iter().rev() {
        values[usize::from(*slot)] = match (kind, &node.op) {
            (StepKind::Load(access), _) if Arc::ptr_eq(node, product) => {
                (*access == Access::from(dense.clone())).then_some(0)?
            }
            (StepKind::Load(access), _)
                if epilogue.bias.is_none() && access.views.is_empty() && has_its_type(node) =>
            {
                let layout = MatrixLayout::of(&product.shape, &access.first)?;
                epilogue.bias = Some(FusedBias { node: node.clone(), layout });
                1
            }
            // An epilogue cannot blame a fault on a step's line. But a device that checks for overflow gives
            // every integer step a line, and must still fuse as others do.
            (StepKind::Map(slots), Op::Map(function, line))
                if (line.is_none() || root.device.info().checks)
                    && epilogue.steps.len() < MOST_STEPS
                    && slots.len() <= size_of::<Operands>() =>
            {
                let inputs = operands(slots.iter().map(|&slot| values[usize::from(slot)]));
                epilogue.steps.push((function.clone(), inputs));
                1 + epilogue.steps.len() as u8
            }
            _ => return None,
        };
    }
    Some(epilogue)
}
