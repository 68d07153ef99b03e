//! The cotangent of a gather, which is a scatter-add.
//!
//! That takes a whole array of the source's size, however little was gathered. So the small gathers from one source, such as a
//! loop's, are joined and scattered together.

use std::sync::Arc;

use kernmill_compiler::sorting::sort_by_key;
use kernmill_lang::abi::types::Scalar;
use kernmill_lang::device_fn::{Erased, Pull};

use super::parts::Term;
use super::rows;
use crate::array::graph::node::{Node, NodeOp};
use crate::array::graph::rule::{Cotangent, Marks, Wanted};
use crate::array::graph::strided::Strided;
use crate::array::rules::cotangent::floats;
use crate::{Array, Number, Result};

/// The cotangent of elements that were gathered from some node.
pub struct Gathered {
    /// That along which whole rows were taken. Without one, the indices are flat.
    axis: Option<usize>,
    indices: Arc<Node>,
    /// It is wide, and has the marks that the source's cotangent needs.
    pub seed: Cotangent,
}

impl Gathered {
    pub fn new(axis: Option<usize>, indices: &Arc<Node>, seed: &Cotangent, wanted: Wanted) -> Self {
        Self { axis, indices: indices.clone(), seed: seed.widened().with_marks(wanted.marks) }
    }

    pub fn into_term(self, source: &Node) -> Result<Term> {
        if self.seed.node.len < source.len {
            Ok(Term::Gathered(self))
        } else {
            of_source(source, &[self]).map(Term::Whole)
        }
    }
}

/// Cotangents of the whole `source`, which add up to those of `all` its gathers.
pub fn scattered_together(source: &Node, mut all: Vec<Gathered>) -> Result<Vec<Cotangent>> {
    sort_by_key(&mut all, |gathered| gathered.axis);
    all.chunk_by(|a, b| a.axis == b.axis).map(|alike| of_source(source, alike)).collect()
}

/// The gathers are along one axis.
fn of_source(source: &Node, gathers: &[Gathered]) -> Result<Cotangent> {
    let Gathered { axis, seed, .. } = &gathers[0];
    let around =
        |axis: usize| [&source.shape[..axis], &source.shape[axis + 1..]].map(|lens| lens.iter().product());
    let [outer, inner] = axis.map_or([1, 1], around);
    let indices = joined(gathers.iter().map(|own| &own.indices), [1, 1]);
    let seed = seed.moved(|_| joined(gathers.iter().map(|own| &own.seed.node), [outer, inner]));
    let sums = match *axis {
        None => of_elements(source, &indices, &seed),
        Some(axis) if seed.node.ty.size() == 8 => of_rows::<f64>(source, axis, &indices, &seed),
        Some(axis) => of_rows::<f32>(source, axis, &indices, &seed),
    };
    sums.node.check().map(|()| sums)
}

/// The pieces, each as `[outer, _, inner]`, one after another along the middle axis.
fn joined<'a>(pieces: impl Iterator<Item = &'a Arc<Node>>, [outer, inner]: [usize; 2]) -> Arc<Node> {
    let pieces =
        Vec::from_iter(pieces.map(|piece| piece.reshaped(&[outer, piece.len / (outer * inner), inner])));
    if let [only] = &pieces[..] {
        return only.clone();
    }
    let shape = [outer, pieces.iter().map(|piece| piece.shape[1]).sum(), inner];
    let mut offset = 0;
    let place = |piece: &Arc<Node>| {
        let mut place = Strided { offset, ..Strided::dense(&shape) };
        place.strides[1] *= i64::from(piece.shape[1] > 1);
        offset += (piece.shape[1] * inner) as i64;
        place
    };
    pieces[0].like(&shape, NodeOp::Assemble(pieces.iter().map(place).collect()), pieces.iter().cloned())
}

/// It adds in `W`.
fn of_rows<W: Number>(source: &Node, axis: usize, rows: &Arc<Node>, seed: &Cotangent) -> Cotangent {
    let zero = if seed.marks == Marks::None { 0.0f32 } else { -0.0 };
    let rows = Array::of(rows.reshaped(&[rows.len]));
    seed.moved(|terms| {
        rows::added::<W>(&Array::of(terms.clone()), &rows, source.shape[axis], zero.cast())
            .reshape(&source.shape)
            .node
    })
}

fn of_elements(source: &Node, places: &Arc<Node>, seed: &Cotangent) -> Cotangent {
    let has_doubles = floats(seed.node.ty).any(|scalar| scalar == Scalar::F64);
    let scattered = if has_doubles { scattered::<f64> } else { scattered::<f32> };
    let parts =
        (0..floats(seed.node.ty).count()).map(|which| scattered(&source.shape, places, seed, which as u32));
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
        4 => gaps.added_at::<u32>(&Array::of(places.clone()), &values),
        _ => gaps.added_at::<u64>(&Array::of(places.clone()), &values),
    };
    // The pullback of picking a float builds an element that has only that float.
    kernmill_compiler::lower::pullback::enable();
    let placing = float.pulled_back(Pull { argument: 0, is_marked }).expect("it is of the first order");
    seed.moved(|node| {
        node.like(shape, NodeOp::Map(placing, None), [node.zeros(shape), number(shape), sums.node])
    })
}
