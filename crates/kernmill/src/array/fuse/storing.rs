//! Reasons to store a node which could be computed within the kernels that use it.

use super::group::{AccessPath, Group};
use super::schedule::ScheduledNode;
use crate::array::graph::node::{NodeOp, Pending, is_same_type};
use crate::array::graph::reduce::Reduce;
use crate::array::graph::strided::StridedView;

/// How many nodes a search goes back through.
const REACH: usize = 12;
/// In a smaller kernel, repeated work costs less than one more launch.
const LARGE_KERNEL: usize = 1 << 18;
const MANY_REPEATS: usize = 32;

/// Whether a product or a reduction that nothing else uses could write this node in place of its own result, as it can
/// after a bias and a residual. Storing the node then costs nothing.
pub fn ends_epilogue(entries: &[ScheduledNode], number: usize) -> bool {
    let end = &entries[number].node;
    let is_private = |input: &ScheduledNode| input.consumers == 1 && input.node.len == end.len;
    any_ancestor(entries, number, &is_private, &|ancestor| match (&ancestor.node.op, &ancestor.pending) {
        (NodeOp::Reduce(reduce), _) => reduce.split.is_none(),
        (_, Some(Pending::Primitive(call))) => {
            call.primitive.has_epilogue() && is_same_type(ancestor.node.ty, end.ty)
        }
        _ => false,
    })
}

/// Whether a large `group` broadcasts the node, and would compute each of its elements many times.
pub fn is_much_repeated(
    entries: &[ScheduledNode],
    number: usize,
    group: &Group,
    access: &AccessPath,
) -> bool {
    let ScheduledNode { node, inputs, weight, .. } = &entries[number];
    let positions = group.positions();
    if positions < LARGE_KERNEL || node.len <= 1 || positions / node.len < MANY_REPEATS {
        return false;
    }
    // One step on one array costs no more than a load of its result. After other steps too, one that widens is better repeated.
    let mut arrays = inputs.iter().map(|&input| &entries[input]).filter(|input| !input.is_constant());
    let is_one_step = match (arrays.next(), arrays.next()) {
        (Some(only), None) => *weight <= 1 || only.node.ty.size() < node.ty.size(),
        (first, _) => first.is_none(),
    };
    if is_one_step {
        return false;
    }
    // What is the same along a reduction's rows is computed once for each, as a softmax's divisor is.
    if group.inner.is_empty() {
        let fits_group = |ancestor: &ScheduledNode| {
            matches!(&ancestor.node.op, NodeOp::Reduce(reduce) if reduce.split.is_none())
                && entries[ancestor.inputs[0]].node.len == positions
        };
        !any_ancestor(entries, number, &|input| input.node.len == node.len, &fits_group)
    } else {
        group.inner.iter().any(|&axis| access.first.stride(axis) != 0)
    }
}

/// Whether a large `group` would write whole rows that this reduction reads from a transposed array, as in a softmax of one. No
/// layout of rows suits both, whereas an elementwise kernel transposes in tiles.
pub fn transposes_rows(entries: &[ScheduledNode], number: usize, reduce: &Reduce, group: &Group) -> bool {
    let len = entries[entries[number].inputs[0]].node.len;
    let is_transpose = |ancestor: &ScheduledNode| {
        matches!(&ancestor.node.op, NodeOp::View(view)
            if matches!(view.map.strides[..], [.., 1, last] if last > 1))
    };
    len >= 4 * LARGE_KERNEL
        && group.root_len == len
        && StridedView::new(&reduce.reduced_lens, &reduce.reduced_map).map.strides[..] == [1]
        && any_ancestor(entries, number, &|input| input.node.len == len, &is_transpose)
}

type Test<'a> = &'a dyn Fn(&ScheduledNode) -> bool;

/// Whether a node with no value yet `is_wanted`, among those that elementwise steps lead back to and that `may_pass`.
fn any_ancestor(entries: &[ScheduledNode], number: usize, may_pass: Test, is_wanted: Test) -> bool {
    let mut unseen = entries[number].inputs.clone();
    let mut steps = 0;
    while let Some(ancestor) = unseen.pop().map(|number| &entries[number]).filter(|_| steps < REACH) {
        if ancestor.pending.is_none() || !may_pass(ancestor) {
            continue;
        }
        match &ancestor.node.op {
            NodeOp::Map(..) => unseen.extend_from_slice(&ancestor.inputs),
            NodeOp::View(view) if view.is_identity(entries[ancestor.inputs[0]].node.len) => {
                unseen.push(ancestor.inputs[0])
            }
            _ if is_wanted(ancestor) => return true,
            _ => {}
        }
        steps += usize::from(!ancestor.inputs.is_empty());
    }
    false
}
