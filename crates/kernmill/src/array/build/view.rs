//! Nodes that only move elements: reshapes, permutations, broadcasts and overlays.

use std::sync::Arc;

use kernmill_compiler::sorting::sort_by_key;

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

    /// If this undoes an earlier permutation, it gives what that was made from.
    pub fn permuted(self: &Arc<Self>, axes: &[usize]) -> Arc<Self> {
        let (shape, map) = self.permutation(axes);
        self.source_at(&shape, &map).unwrap_or_else(|| self.view(&shape, &map))
    }

    fn permutation(&self, axes: &[usize]) -> (Dims, Strided) {
        let dense = Strided::dense(&self.shape).strides;
        let (shape, strides) = axes.iter().map(|&axis| (self.shape[axis], dense[axis])).unzip();
        (shape, Strided { offset: 0, strides })
    }

    /// If it is a view that has no value yet, and waits for nothing else: that view, and the node that it is of.
    pub fn as_view(&self) -> Option<(&StridedView, Arc<Self>)> {
        let NodeOp::View(view) = &self.op else { return None };
        let pending = self.pending()?;
        let [source] = pending.inputs() else { return None };
        Some((view, source.clone()))
    }

    /// The same, unless the view keeps each element in its place. Only such a one can have a rule of its own.
    fn as_moving_view(&self) -> Option<(&StridedView, Arc<Self>)> {
        self.as_view()
            .filter(|(view, source)| source.len == self.len && self.len > 0 && !view.is_identity(source.len))
    }

    /// The node that it is a view of, if a further view by `map` would give that again.
    fn source_at(&self, shape: &[usize], map: &Strided) -> Option<Arc<Self>> {
        let (view, source) = self.as_moving_view()?;
        (source.shape[..] == *shape && map.then(shape, view)? == Strided::dense(shape)).then_some(source)
    }

    /// If it is only a permutation of another node, the axes by which [`permuted`](Self::permuted) gives that.
    pub fn source_order(&self) -> Option<Dims> {
        let (view, source) = self.as_moving_view()?;
        let map = Strided::dense(&self.shape).then(&self.shape, view)?;
        let (mut long, short): (Dims, Dims) = (0..self.shape.len()).partition(|&axis| self.shape[axis] > 1);
        sort_by_key(&mut long, |&axis| -map.stride(axis));
        let (mut long, mut short) = (long.into_iter(), short.into_iter());
        let order: Dims = source
            .shape
            .iter()
            .map(|&len| if len > 1 { long.next() } else { short.next() })
            .collect::<Option<_>>()?;
        let (shape, map) = self.permutation(&order);
        (order.len() == self.shape.len() && self.source_at(&shape, &map).is_some()).then_some(order)
    }

    /// The furthest node, looking back through views, for which `accept` takes the map from this one's positions to that
    /// one's elements. A primitive can read that, so that the views need not be stored.
    pub fn furthest_source<L>(
        self: &Arc<Self>,
        accept: impl Fn(&Strided) -> Option<L>,
    ) -> Option<(Arc<Self>, L)> {
        let mut node = self.clone();
        let mut map = Strided::dense(&self.shape);
        let mut found = accept(&map).map(|layout| (node.clone(), layout));
        while let Some((both, source)) =
            node.as_view().and_then(|(view, source)| Some((map.then(&self.shape, view)?, source)))
        {
            (node, map) = (source, both);
            found = accept(&map).map(|layout| (node.clone(), layout)).or(found);
        }
        found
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

/// The permutation that undoes `axes`.
pub fn inverse_permutation(axes: &[usize]) -> Dims {
    let mut back = Dims::from_iter(0..axes.len());
    sort_by_key(&mut back, |&place| axes[place]);
    back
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
