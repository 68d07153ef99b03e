//! Small updates of a large array, which cost only their own size, so that a loop of them is linear.
//!
//! An update is made in place if nothing else has the old array by then. A view would keep that alive, so a small slice of an
//! updated array is a *window*: a copy, which is made at the latest just before the next update.

use std::sync::Arc;

use crate::array::build::primitive::{ArrayType, PrimitiveSignature};
use crate::array::fuse;
use crate::array::graph::node::Node;
use crate::array::graph::primitive::{PrimitiveLaunch, Updating};
use crate::array::graph::rule::{Cotangent, Rule, Wanted};
use crate::array::graph::strided::{Dims, Strided, StridedView};

/// A smaller array is copied in less time than a launch takes.
const FEWEST_ELEMENTS: usize = 1 << 13;
/// A window is at most this part of its array.
const LEAST_PARTS: usize = 16;

impl Node {
    /// Whether so many of its elements are a small part of a large array.
    pub fn suits_window(&self, len: usize) -> bool {
        self.len >= FEWEST_ELEMENTS && (1..=self.len / LEAST_PARTS).contains(&len)
    }

    /// As [`overlaid`](Self::overlaid), in place if that pays.
    pub fn updated(self: &Arc<Self>, piece: &Arc<Self>, place: Strided) -> Arc<Self> {
        if !self.suits_window(piece.len) {
            return self.overlaid(piece, place);
        }
        let (shape, target) = (piece.shape.clone(), place.clone());
        let write = move |call: &PrimitiveLaunch| {
            let piece = &call.inputs[1];
            fuse::copy(
                &piece.shape,
                piece,
                Strided::dense(&piece.shape),
                call.output_bytes(0),
                target.clone(),
            )
        };
        let outputs = [ArrayType::new(self.ty, &self.shape)];
        let [updated] = PrimitiveSignature { name: "slice_update", inputs: &[self, piece], outputs }
            .call(Updating(write));
        let rule = move |_: &Arc<Self>, seed: &Cotangent, wanted: Wanted| {
            Ok(Some(cotangent(&shape, &place, seed, wanted)))
        };
        let updated = updated.with_rule(&[self, piece], || Rule::Direct(Arc::new(rule)));
        updated.mark_updated();
        updated
    }

    /// As [`view`](Self::view), or a window if it must not keep this array alive.
    pub fn window(self: &Arc<Self>, shape: &[usize], map: &Strided) -> Arc<Self> {
        if !self.is_updated() || !self.suits_window(shape.iter().product()) {
            return self.view(shape, map);
        }
        let (own_shape, own_map) = (Dims::from(shape), map.clone());
        let read = move |call: &PrimitiveLaunch| {
            fuse::copy(
                &own_shape,
                &call.inputs[0],
                own_map.clone(),
                call.output_bytes(0),
                Strided::dense(&own_shape),
            )
        };
        let outputs = [ArrayType::new(self.ty, shape)];
        let [window] = PrimitiveSignature { name: "slice", inputs: &[self], outputs }.call(read);
        self.add_window(&window);
        window.with_rule(&[self], || Rule::View(StridedView::new(shape, map)))
    }
}

/// The cotangent of the old array, or of the piece of this `shape` that was written over it at `place`.
pub fn cotangent(shape: &[usize], place: &Strided, seed: &Cotangent, wanted: Wanted) -> Cotangent {
    if wanted.number == 1 {
        return seed.moved(|node| node.window(shape, place));
    }
    let seed = seed.clone().with_marks(wanted.marks);
    seed.moved(|node| node.updated(&seed.gaps(shape), place.clone()))
}
