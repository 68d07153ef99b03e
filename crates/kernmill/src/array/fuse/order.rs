//! The order in which a reduction combines its elements, which decides how it rounds.
//!
//! A kernel lays out its rows to suit all that it computes, so the order depends on what a reduction is fused
//! with. A reduction that is computed within another array's kernel is not stored, and may be needed again.
//! It therefore remembers the order, and the kernel that computes it the second time, and stores it, follows
//! that.

use super::group::Group;
use crate::array::graph::node::{Node, NodeOp};
use crate::array::graph::reduce::ReductionOrder;

/// Whether a kernel's work was done.
#[derive(PartialEq)]
pub enum Outcome {
    Enqueued,
    /// Since the kernel was scheduled, another evaluation has taken up one of its reductions.
    Overtaken,
}

/// The order that must be followed by the kernel that stores `root`, if it is a reduction that was computed
/// before.
pub fn required(root: &Node) -> Option<&ReductionOrder> {
    let NodeOp::Reduce(reduce) = &root.op else { return None };
    reduce.order.get_or_init(|| None).as_ref()
}

/// Notes `order` in each reduction that `group` computes on its way to `root`, unless one already has its
/// own.
pub fn remember(group: &Group, root: &Node, order: &ReductionOrder) -> Outcome {
    if group.is_rehearsal {
        return Outcome::Enqueued;
    }
    for (node, reduce) in group.reductions().rev() {
        if !std::ptr::eq(node, root) && reduce.order.set(Some(order.clone())).is_err() {
            return Outcome::Overtaken;
        }
    }
    Outcome::Enqueued
}
