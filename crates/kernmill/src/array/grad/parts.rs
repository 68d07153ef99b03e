//! Putting together the cotangents of an array's slices.
//!
//! Padding each to the whole array and adding them would take that array's size for every slice. Instead, slices that
//! do not overlap are written side by side into one array, as those of a packed projection or of a sequence's steps are.

use std::ops::Range;
use std::sync::Arc;

use kernmill_compiler::sorting::{sort_and_dedup, sort_by_key};

use super::fetch::Gathered;
use crate::array::graph::node::{Node, NodeOp};
use crate::array::graph::rule::{Cotangent, Marks};
use crate::array::graph::strided::{Strided, StridedView};
use crate::array::rules::cotangent::has_halves;

/// What one use of a node adds to its cotangent.
pub enum Term {
    Whole(Cotangent),
    Part(Part),
    Gathered(Gathered),
}

/// The cotangent of some of a node's elements.
pub struct Part {
    pub cotangent: Cotangent,
    /// From its positions to the node's flat indices.
    pub place: Strided,
    /// The marks for a cotangent that leaves the other elements out.
    pub gaps: Marks,
}

impl Part {
    /// What it spans of one `axis` of the node's `shape`, or without an axis of its flat indices.
    fn span(&self, shape: &[usize], axis: Option<usize>) -> Range<i64> {
        let own = &self.cotangent.node.shape;
        let coordinate = match axis {
            None => Some(self.place.clone()),
            Some(axis) => {
                let map = Strided {
                    offset: 0,
                    strides: (0..shape.len()).map(|other| i64::from(other == axis)).collect(),
                };
                self.place.then(own, &StridedView { shape: shape.into(), map })
            }
        };
        coordinate.map_or(0..i64::MAX, |Strided { offset, strides }| {
            let reaches = || strides.iter().zip(own).map(|(stride, &len)| stride * (len as i64 - 1));
            offset + reaches().filter(|&reach| reach < 0).sum::<i64>()
                ..offset + reaches().filter(|&reach| reach > 0).sum::<i64>() + 1
        })
    }
}

/// `whole`, with those of the `parts` added in place that can be. That keeps a loop of small updates linear.
pub fn added_in_place(mut whole: Cotangent, parts: &mut Vec<Part>) -> Cotangent {
    parts.retain(|Part { cotangent, place, .. }| {
        let is_added = whole.node.is_updated() && whole.node.suits_window(cotangent.node.len);
        if is_added {
            let earlier = whole.moved(|node| node.window(&cotangent.node.shape, place));
            let sum = earlier.plus(&cotangent.clone().with_marks(whole.marks)).narrowed(whole.node.ty);
            whole = whole.moved(|node| node.updated(&sum, place.clone()));
        }
        !is_added
    });
    whole
}

/// Cotangents of the whole `node`, which add up to all its `parts`.
pub fn assembled(node: &Node, parts: Vec<Part>) -> impl Iterator<Item = Cotangent> {
    disjoint_layers(&node.shape, parts).into_iter().map(|layer| side_by_side(node, layer))
}

/// Deals the parts into few layers, in each of which none overlap. It goes by the axis on which they start in most places.
fn disjoint_layers(shape: &[usize], parts: Vec<Part>) -> Vec<Vec<Part>> {
    if parts.len() < 2 {
        return parts.into_iter().map(|part| vec![part]).collect();
    }
    let distinct_starts = |&axis: &Option<usize>| {
        let mut starts = Vec::from_iter(parts.iter().map(|part| part.span(shape, axis).start));
        sort_and_dedup(&mut starts);
        starts.len()
    };
    let axis = [None].into_iter().chain((0..shape.len()).map(Some)).max_by_key(distinct_starts).flatten();
    let mut spanned = Vec::from_iter(parts.into_iter().map(|part| (part.span(shape, axis), part)));
    sort_by_key(&mut spanned, |(span, _)| span.start);
    let mut layers: Vec<(i64, Vec<Part>)> = vec![];
    for (span, part) in spanned {
        match layers.iter_mut().find(|(end, _)| *end <= span.start) {
            Some((end, layer)) => {
                *end = span.end;
                layer.push(part);
            }
            None => layers.push((span.end, vec![part])),
        }
    }
    layers.into_iter().map(|(_, layer)| layer).collect()
}

fn side_by_side(node: &Node, parts: Vec<Part>) -> Cotangent {
    let covers_all = parts.iter().map(|part| part.cotangent.node.len).sum::<usize>() == node.len;
    let own_marks = parts.iter().map(|part| part.cotangent.marks).max();
    let marks = own_marks.filter(|_| covers_all).unwrap_or(parts[0].gaps);
    let is_narrow = parts.iter().all(|part| has_halves(part.cotangent.node.ty));
    let alike = |part: &Part| {
        if is_narrow { part.cotangent.clone() } else { part.cotangent.widened() }.with_marks(marks)
    };
    let pieces = Vec::from_iter(parts.iter().map(alike));
    let nodes = pieces.iter().map(|piece| piece.node.clone());
    let places = parts.iter().map(|part| part.place.clone());
    pieces[0].moved(|first| {
        if !covers_all {
            let places = [Strided::dense(&node.shape)].into_iter().chain(places).collect();
            return first.like(
                &node.shape,
                NodeOp::Assemble(places),
                [pieces[0].gaps(&node.shape)].into_iter().chain(nodes),
            );
        }
        match in_source(node, &parts) {
            Some((view, source, places)) => {
                let whole = first.like(&source.shape, NodeOp::Assemble(places), nodes);
                whole.like(&node.shape, NodeOp::View(view.clone()), [whole.clone()])
            }
            None => first.like(&node.shape, NodeOp::Assemble(places.collect()), nodes),
        }
    })
}

/// If the node is a permutation: its view, its source, and the parts' places in that. Written there, the cotangent needs no
/// second copy to become the source's.
fn in_source<'a>(node: &'a Node, parts: &[Part]) -> Option<(&'a StridedView, Arc<Node>, Vec<Strided>)> {
    let (view, source) = node.source_order().and_then(|_| node.as_view())?;
    let places = parts.iter().map(|part| part.place.then(&part.cotangent.node.shape, view));
    Some((view, source, places.collect::<Option<_>>()?))
}
