//! How kernels load the operands A and B, a vec4 at a time.
//!
//! Both are seen as `[batch, outer, K]`, where the *outer* axis is M for A and N for B, so one loader serves
//! both.

use super::Matrix;
use crate::tile::SliceTensor;
use crate::{Element, Number, Slice, device};

/// A, or the transpose of B.
pub type GemmOperand<'a, T> = Matrix<&'a Slice<T>>;

/// What is compiled in about how an operand is loaded.
#[derive(Clone, Copy, Element)]
#[repr(C)]
pub struct LoadMode {
    /// A thread's four elements lie along K, and not along the outer axis.
    pub k_major: bool,
    /// They are one aligned vec4 in memory, and are all inside the matrix or all outside it.
    pub vec4: bool,
}

/// The fields of a [`Loader`] that travel with a launch: the outer length and the three strides. Kernels
/// cannot take a struct of `usize`s.
pub type LoaderArgument = [usize; 4];

impl<'a, T: Number> GemmOperand<'a, T> {
    pub(super) fn tensor(&self) -> SliceTensor<'a, T, 3> {
        self.slice.tensor(self.shape).strides(self.strides)
    }

    /// Whether neighbours along K are nearer in memory than neighbours along the outer axis.
    pub(super) fn is_k_major(&self) -> bool {
        let [_, outer, k] = self.broadcast_strides();
        outer != 1 && (k == 1 || outer == 0 || k != 0 && k < outer)
    }

    /// The mode that suits its layout.
    pub(super) fn load_mode(&self) -> LoadMode {
        self.load_mode_along(self.is_k_major())
    }

    pub(super) fn load_mode_along(&self, k_major: bool) -> LoadMode {
        LoadMode { k_major, vec4: self.is_vec4_along(1 + usize::from(k_major)) }
    }

    pub(super) fn loader_argument(&self, mode: LoadMode) -> LoaderArgument {
        let unit = if mode.vec4 { 4 } else { 1 };
        let [batch_stride, outer_stride, k_stride] = self.broadcast_strides().map(|stride| stride / unit);
        [self.shape[1], batch_stride, outer_stride, k_stride]
    }
}

/// An operand, as a kernel sees it. In vec4 mode the strides count vec4s, and the contiguous axis's is
/// unused.
pub struct Loader<'a, T> {
    elements: &'a [T],
    pub mode: LoadMode,
    pub outer_len: usize,
    batch_stride: usize,
    outer_stride: usize,
    k_stride: usize,
}

#[device]
impl<'a, T: Number> Loader<'a, T> {
    pub fn new(elements: &'a [T], argument: LoaderArgument, mode: LoadMode) -> Self {
        let [outer_len, batch_stride, outer_stride, k_stride] = argument;
        Self { elements, mode, outer_len, batch_stride, outer_stride, k_stride }
    }

    /// Four elements from `(outer, k)` on. From `k_end` on they are zero. Beyond the outer length they are
    /// arbitrary, since their products are never stored.
    pub fn load_vec4<S: Number>(&self, batch: usize, outer: usize, k: usize, k_end: usize) -> [S; 4] {
        std::array::from_fn(|j| {
            let (outer, k) = if self.mode.vec4 {
                (outer, k)
            } else if self.mode.k_major {
                (outer, k + j)
            } else {
                (outer + j, k)
            };
            let matrix = batch * self.batch_stride;
            let clamped_outer = outer.min(self.outer_len - 1);
            let index = if !self.mode.vec4 {
                matrix + clamped_outer * self.outer_stride + k.min(k_end - 1) * self.k_stride
            } else if self.mode.k_major {
                4 * (matrix + clamped_outer * self.outer_stride + k.min(k_end - 1) / 4) + j
            } else {
                4 * (matrix + clamped_outer / 4 + k.min(k_end - 1) * self.k_stride) + j
            };
            // SAFETY: both coordinates are clamped to the matrix, which the host has found to be within its
            // slice.
            let element = unsafe { *self.elements.get_unchecked(index) };
            if k < k_end { element.cast() } else { S::ZERO }
        })
    }
}
