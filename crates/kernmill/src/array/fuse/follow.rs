//! Does the elementwise steps that follow a matrix product within the product's own kernel.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use kernmill_compiler::lang::device_fn::{Erased, Operands, operands};
use kernmill_compiler::lang::types::Type;

use super::group::{Access, Group, Step};
use crate::array::matmul::Place;
use crate::array::node::{Node, Op};
use crate::array::strided::Strided;
use crate::{Buffer, Result};

/// A product's kernel has up to 64 copies of them, and its compile time grows with that.
const MOST_STEPS: usize = 16;

/// A function of a product and of at most one other stored array.
#[derive(Default)]
pub struct Following {
    pub steps: Vec<(Erased, Operands)>,
    pub bias: Option<(Arc<Node>, Place)>,
}

/// Whether it is a product that has been left for the kernel that loads it.
pub fn is_left(node: &Node) -> bool {
    matches!(node.op, Op::Product(_)) && node.value.get().is_none()
}

/// Computes the products that were left for `groups`, which make `root`. If that does their work too, it gives
/// the result.
pub fn products(groups: &[Group], root: &Node) -> Result<Option<Buffer<u8>>> {
    let nodes = groups.iter().flat_map(|group| &group.steps).map(|(_, node, _)| node);
    let mut left = nodes.filter(|node| is_left(node));
    let Some(first) = left.next() else { return Ok(None) };
    left.try_for_each(|other| store(other))?;
    if let [only] = groups
        && let Some(following) = following(only, root, first)
        && matches!(&first.op, Op::Product(product) if product.can_take(&following))
        && let Some(output) = multiply(first, following)
    {
        first.recurs.store(true, Relaxed);
        return output.map(Some);
    }
    store(first).map(|()| None)
}

/// Gives a product its value.
pub fn store(product: &Node) -> Result<()> {
    super::on_behalf_of(product, || multiply(product, Following::default()))
        .map_or(Ok(()), |output| output.map(|bytes| product.settle(Ok(bytes))))
}

/// What `following` makes of a product, unless another thread has given that a value.
fn multiply(product: &Node, following: Following) -> Option<Result<Buffer<u8>>> {
    let (Op::Product(own), Some(pending)) = (&product.op, product.pending()) else { return None };
    let output = product.device.allocate_bytes(product.ty, product.len);
    Some(output.and_then(|output| own.launch(&pending.inputs, following, output.alias()).map(|()| output)))
}

/// `group` as what follows `product`, if it is that.
pub fn following(group: &Group, root: &Node, product: &Arc<Node>) -> Option<Following> {
    let is_alike =
        |node: &Node| matches!((node.ty, product.ty), (Type::Scalar(a), Type::Scalar(b)) if a == b);
    let (dense, mut found) = (Strided::dense(&product.shape), Following::default());
    if root.shape != product.shape || group.space != root.shape || group.store != dense || !is_alike(root) {
        return None;
    }
    // Where each slot is among the chain's values.
    let mut values = vec![0; group.slots.len()];
    for (slot, node, step) in group.steps.iter().rev() {
        values[usize::from(*slot)] = match (step, &node.op) {
            (Step::Load(access), _) if Arc::ptr_eq(node, product) => {
                (*access == Access::from(dense.clone())).then_some(0)?
            }
            (Step::Load(access), _) if found.bias.is_none() && access.stages.is_empty() && is_alike(node) => {
                found.bias = Some((node.clone(), Place::of(&product.shape, &access.first)?));
                1
            }
            // A device that checks for overflow gives every integer step a line, and must still fuse as others do.
            (Step::Map(slots), Op::Map(function, line))
                if (line.is_none() || root.device.info().checks)
                    && found.steps.len() < MOST_STEPS
                    && slots.len() <= size_of::<Operands>() =>
            {
                found
                    .steps
                    .push((function.clone(), operands(slots.iter().map(|&slot| values[usize::from(slot)]))));
                1 + found.steps.len() as u8
            }
            _ => return None,
        };
    }
    Some(found)
}
