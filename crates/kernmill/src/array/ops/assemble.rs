//! Arrays that are put together from pieces. Each piece is computed straight into its place.

use std::borrow::Borrow;

use super::map::Operand;
use super::selection::Selection;
use super::selection::sealed::Selection as _;
use crate::array::build::handle::{Made, validate_shape};
use crate::array::graph::node::NodeOp;
use crate::{Array, Device, Element};

impl<T: Element> Array<T> {
    /// The pieces one after another along `axis`. There must be at least one, on `device`, and their other
    /// axes must match.
    #[track_caller]
    pub fn concatenate(device: &Device, pieces: impl IntoIterator<Item: Borrow<Self>>, axis: isize) -> Self {
        Self::joined("concatenate", device, pieces, |pieces| concatenate(pieces, axis))
    }

    /// The pieces, which have one shape, along a new axis.
    #[track_caller]
    pub fn stack(device: &Device, pieces: impl IntoIterator<Item: Borrow<Self>>, axis: isize) -> Self {
        Self::joined("stack", device, pieces, |pieces| {
            match pieces.iter().position(|piece| piece.shape() != pieces[0].shape()) {
                Some(k) => Err(format!(
                    "piece {k} has the shape {:?}, and all must have one shape",
                    pieces[k].shape()
                )
                .into()),
                None => concatenate(
                    &pieces.iter().map(|piece| piece.expanded(axis)).collect::<Result<Vec<_>, _>>()?,
                    axis,
                ),
            }
        })
    }

    #[track_caller]
    pub(super) fn joined(
        operation: &'static str,
        device: &Device,
        pieces: impl IntoIterator<Item: Borrow<Self>>,
        join: impl FnOnce(&[Self]) -> Made<T>,
    ) -> Self {
        let pieces: Vec<Self> = pieces.into_iter().map(|piece| piece.borrow().clone()).collect();
        let nodes: Vec<_> = pieces.iter().map(|piece| &piece.node).collect();
        Self::attempt(operation, device, &nodes, || {
            if pieces.is_empty() { Err("there must be at least one piece".into()) } else { join(&pieces) }
        })
    }

    /// A copy in which the part that [`slice`](Self::slice) would take is `values`, which are broadcast to
    /// it.
    ///
    /// A small part of a large array is written in place, if by then nothing else has the array.
    #[track_caller]
    pub fn slice_update(&self, selection: impl Selection, values: impl Operand<T>) -> Self {
        let values = values.into_array(self.device(), &[]);
        Self::attempt("slice_update", self.device(), &[&self.node, &values.node], || {
            let (shape, place) = selection.locate(self.shape(), 0)?;
            Ok(Self::of(self.node.updated(&values.stretched(&shape)?.node, place)))
        })
    }
}

fn concatenate<T: Element>(pieces: &[Array<T>], axis: isize) -> Made<T> {
    let axis = pieces[0].axis(axis)?;
    let mut shape = pieces[0].node.shape.clone();
    let fits = |piece: &Array<T>| {
        piece.rank() == shape.len()
            && (0..shape.len()).all(|other| other == axis || piece.shape()[other] == shape[other])
    };
    if let Some(k) = pieces.iter().position(|piece| !fits(piece)) {
        return Err(format!(
            "piece {k} has the shape {:?}, which must match the first's on all but axis {axis}",
            pieces[k].shape()
        )
        .into());
    }
    shape[axis] = pieces.iter().fold(0, |len: usize, piece| len.saturating_add(piece.shape()[axis]));
    validate_shape(&shape)?;
    let mut end = 0;
    let place = |piece: &Array<T>| {
        end += piece.shape()[axis];
        (end - piece.shape()[axis]..end).locate(&shape, axis).map(|(_, place)| place)
    };
    let places = pieces.iter().map(place).collect::<Result<_, _>>()?;
    Ok(Array::lazy(
        pieces[0].device(),
        &shape,
        NodeOp::Assemble(places),
        pieces.iter().map(|piece| piece.node.clone()),
    ))
}
