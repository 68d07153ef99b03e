//! How kernels read the two sides of a product.

use super::Matrix;
use crate::{Element, Number, Slice, device};

/// How the elements of one side are fetched, four to a thread.
#[derive(Clone, Copy, Element)]
#[repr(C)]
pub struct Fetch {
    /// The four lie along the inner axis, and not across it.
    pub inner: bool,
    /// They lie side by side from a multiple of four, and are all in the matrix or all out of it.
    pub wide: bool,
}

/// One side: its outer length, and its strides along the batch, the outer axis and the inner one. If it is
/// fetched wide, all but the stride of 1 count fours.
pub type Side = (usize, [usize; 3]);

/// The inner size, the length of one part of it, and the batch. A grid's z counts the batch and then the parts,
/// each of which has an output of its own.
pub type Inner = [usize; 3];

/// A side, with its outer axis before its inner one.
pub type Input<'a, T> = Matrix<&'a Slice<T>>;

impl<T: Number> Input<'_, T> {
    /// Whether neighbours along the inner axis are nearer than those across it.
    pub(super) fn runs_inward(&self) -> bool {
        let [_, outer, inner] = self.steps();
        outer != 1 && (inner == 1 || outer == 0 || inner != 0 && inner < outer)
    }

    pub(super) fn fetched(&self, inner: bool) -> (Side, Fetch) {
        let wide = self.lies_in_fours(1 + usize::from(inner));
        (
            (self.shape[1], self.steps().map(|stride| if wide { stride / 4 } else { stride })),
            Fetch { inner, wide },
        )
    }
}

/// Both sides, each fetched in the direction that suits it.
pub fn describe<T: Number>(inputs: [Input<T>; 2]) -> ([Side; 2], [Fetch; 2]) {
    let [(a, from_a), (b, from_b)] = inputs.map(|input| input.fetched(input.runs_inward()));
    ([a, b], [from_a, from_b])
}

/// The batch that a workgroup's `z` is in, and the range of its part.
#[device]
pub fn locate(z: usize, [len, part, batches]: Inner) -> (usize, usize, usize) {
    let start = z / batches.max(1) * part;
    (z % batches.max(1), start, len.min(start + part).max(start))
}

/// Four elements from `(outer, inner)` on. Beyond `end` they are zero. Beyond the outer length they are any, since
/// their products are never stored.
#[device]
pub fn fetch<T: Number, S: Number>(
    x: &[T],
    (len, strides): Side,
    how: Fetch,
    batch: usize,
    (outer, inner): (usize, usize),
    end: usize,
) -> [S; 4] {
    std::array::from_fn(|j| {
        let (i, k) = if how.wide {
            (outer, inner)
        } else if how.inner {
            (outer, inner + j)
        } else {
            (outer + j, inner)
        };
        let at = match (how.wide, how.inner) {
            (true, true) => 4 * (batch * strides[0] + i.min(len - 1) * strides[1] + k.min(end - 1) / 4) + j,
            (true, false) => 4 * (batch * strides[0] + i.min(len - 1) / 4 + k.min(end - 1) * strides[2]) + j,
            _ => batch * strides[0] + i.min(len - 1) * strides[1] + k.min(end - 1) * strides[2],
        };
        // SAFETY: both coordinates are within the matrix, which the host has found to be within `x`.
        let element = unsafe { *x.get_unchecked(at) };
        if k < end { element.cast() } else { S::ZERO }
    })
}
