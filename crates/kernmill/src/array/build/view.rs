//! Nodes that only move elements: reshapes, permutations, broadcasts and overlays.

use std::sync::Arc;

use super::handle::validate_shape;
use crate::array::graph::node::{Node, NodeOp};
use crate::array::graph::strided::{Dims, Strided, StridedView};

impl Node {
    pub fn view(self: &Arc<Self>, shape: &[usize], map: &Strided) -> Arc<Self> {
        self.like(shape, NodeOp::View(StridedView::new(shape, map)), [self.clone()])
    }

    /// `shape` has as many elements.
    pub fn reshaped(self: &Arc<Self>, shape: &[usize]) -> Arc<Self> {
        if self.shape[..] == *shape { self.clone() } else { self.view(shape, &Strided::dense(shape)) }
    }

    pub fn permuted(self: &Arc<Self>, axes: &[usize]) -> Arc<Self> {
        let dense = Strided::dense(&self.shape).strides;
        let (shape, strides): (Dims, _) = axes.iter().map(|&axis| (self.shape[axis], dense[axis])).unzip();
        self.view(&shape, &Strided { offset: 0, strides })
    }

    /// A copy with `piece` written over it at `place`.
    pub fn overlaid(self: &Arc<Self>, piece: &Arc<Self>, place: Strided) -> Arc<Self> {
        self.like(
            &self.shape,
            NodeOp::Assemble(vec![Strided::dense(&self.shape), place]),
            [self.clone(), piece.clone()],
        )
    }
}

/// The shape that both broadcast to.
pub fn broadcast(mut shape: Dims, other: &[usize]) -> Result<Dims, String> {
    if shape[..] == *other {
        return Ok(shape);
    }
    shape.insert_many(0, std::iter::repeat_n(1, other.len().saturating_sub(shape.len())));
    for (own, &other) in shape.iter_mut().rev().zip(other.iter().rev()) {
        if *own != other && *own != 1 && other != 1 {
            return Err(format!(
                "the lengths {own} and {other} do not broadcast: counted from the last axis, \
                 they must match or be 1"
            ));
        }
        *own = if *own == 1 { other } else { *own };
    }
    validate_shape(&shape).map(|_| shape)
}

/// `node`, broadcast to `shape`, which it is known to fit.
pub fn stretch(node: &Arc<Node>, shape: &[usize]) -> Arc<Node> {
    if node.shape[..] == *shape {
        return node.clone();
    }
    let mut map = Strided::dense(&node.shape);
    map.strides.insert_many(0, std::iter::repeat_n(0, shape.len() - node.shape.len()));
    node.view(shape, &map)
}
