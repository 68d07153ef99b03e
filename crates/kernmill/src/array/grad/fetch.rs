//! The cotangent of a gather, which is a scatter-add.

use std::sync::Arc;

use kernmill_lang::abi::types::Scalar;
use kernmill_lang::device_fn::{Erased, Pull};

use crate::array::graph::node::{Node, NodeOp};
use crate::array::graph::rule::{Cotangent, Marks, Wanted};
use crate::array::rules::cotangent::floats;
use crate::{Array, Number};

/// The cotangent of the `source` of a fetch.
pub fn of_source(source: &Node, places: &Arc<Node>, seed: &Cotangent, wanted: Wanted) -> Cotangent {
    let seed = seed.widened().with_marks(wanted.marks);
    let has_doubles = floats(seed.node.ty).any(|scalar| scalar == Scalar::F64);
    let scattered = if has_doubles { scattered::<f64> } else { scattered::<f32> };
    let parts =
        (0..floats(seed.node.ty).count()).map(|which| scattered(&source.shape, places, &seed, which as u32));
    parts.reduce(|sum, part| sum.plus(&part)).unwrap_or_else(|| seed.moved(|_| seed.gaps(&source.shape)))
}

/// Scatters the float number `which` of each element of `seed` into an array of this `shape`, adding in `W`.
/// The elements' other floats are left out.
fn scattered<W: Number>(shape: &[usize], places: &Arc<Node>, seed: &Cotangent, which: u32) -> Cotangent {
    let device = &places.device;
    let is_marked = seed.marks != Marks::None;
    let float = Erased::float(if size_of::<W>() == 8 { Scalar::F64 } else { Scalar::F32 });
    let number = |shape| Array::constant(device, shape, which).node;
    let operands = [seed.node.clone(), number(&places.shape)];
    let values = Array::lazy(device, &places.shape, NodeOp::Map(float.clone(), None), operands);
    let gaps = Array::<W>::constant(device, shape, if is_marked { -0.0f32 } else { 0.0 }.cast());
    let sums = match places.ty.size() {
        4 => gaps.add_at::<u32>(&Array::of(places.clone()), &values),
        _ => gaps.add_at::<u64>(&Array::of(places.clone()), &values),
    };
    // The pullback of picking a float builds an element that has only that float.
    let placing = float.pulled_back(Pull { argument: 0, is_marked }).expect("it is of the first order");
    seed.moved(|node| {
        node.like(shape, NodeOp::Map(placing, None), [node.zeros(shape), number(shape), sums.node])
    })
}
