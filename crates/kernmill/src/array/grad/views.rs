//! The cotangents of nodes that only move elements: views, and arrays that are put together from pieces.

use std::sync::Arc;

use kernmill_compiler::sorting::sort_by_key;

use super::parts::{Part, Term};
use crate::array::build::reduce::AxisSet;
use crate::array::graph::node::{Node, NodeOp};
use crate::array::graph::rule::{Cotangent, Marks, Wanted};
use crate::array::graph::strided::{Dims, Strided, StridedView};
use crate::array::rules::update;

/// The cotangent of a view's `input`. A view repeats elements only along axes of stride 0.
pub fn of_viewed(
    view @ StridedView { shape, map }: &StridedView,
    input: &Node,
    seed: &Cotangent,
    wanted: Wanted,
) -> Term {
    let repeated = AxisSet::those(shape.len(), |axis| map.stride(axis) == 0);
    if repeated.count(shape) == 1 && seed.node.len == input.len && shape.len() <= 1 && map.offset == 0 {
        return Term::Whole(seed.moved(|node| node.reshaped(&input.shape)));
    }
    // The view has merged what axes it could. The slice's own are more likely to line up with its input's.
    if repeated.count(shape) == 1
        && seed.node.len < input.len
        && let Some(place) = Strided::dense(&seed.node.shape).then(&seed.node.shape, view)
    {
        return Term::Part(Part { cotangent: seed.clone(), place, gaps: wanted.marks });
    }
    let sums = seed.moved(|node| node.reshaped(shape)).summed(repeated, wanted.marks != Marks::None);
    let strides = map.strides.iter().copied().filter(|&stride| stride != 0);
    let place = Strided { offset: map.offset, strides: strides.collect() };
    if sums.node.len < input.len {
        return Term::Part(Part { cotangent: sums, place, gaps: wanted.marks });
    }
    Term::Whole(
        sums.moved(|node| {
            node.like(&input.shape, NodeOp::View(inverse(&node.shape, &place)), [node.clone()])
        }),
    )
}

/// The view that undoes `place`, which permutes and flips the axes of `shape`.
fn inverse(shape: &[usize], place: &Strided) -> StridedView {
    let dense = Strided::dense(shape).strides;
    let mut order = Dims::from_iter(0..shape.len());
    sort_by_key(&mut order, |&axis| -place.strides[axis].abs());
    let backwards = order.iter().filter(|&&axis| place.strides[axis] < 0);
    let back = Strided {
        offset: backwards.map(|&axis| dense[axis] * (shape[axis] as i64 - 1)).sum(),
        strides: order.iter().map(|&axis| dense[axis] * place.strides[axis].signum()).collect(),
    };
    StridedView::new(&Dims::from_iter(order.iter().map(|&axis| shape[axis])), &back)
}

/// The cotangent of one of `pieces`. They overlap only when a second is laid over a first that covers all.
pub fn of_piece(places: &[Strided], pieces: &[Arc<Node>], seed: &Cotangent, wanted: Wanted) -> Cotangent {
    match pieces {
        [whole, over] if wanted.number == 0 && whole.len == seed.node.len && over.len > 0 => {
            update::cotangent(&over.shape, &places[1], seed, wanted)
        }
        _ => seed.moved(|node| node.view(&pieces[wanted.number].shape, &places[wanted.number])),
    }
}
