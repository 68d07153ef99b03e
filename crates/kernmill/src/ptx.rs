//! NVIDIA's own instructions within a kernel, for what the language has no word for.
//!
//! A kernel that uses this module runs only on `cuda`. Its functions mean something only in a kernel, and
//! panic on the host.
//!
//! ```
//! # use kernmill::prelude::*;
//! use kernmill::ptx;
//!
//! #[kernel]
//! fn swap_bytes(x: &mut [u32]) {
//!     let mut word = x[thread::index()];
//!     // SAFETY: it touches no memory.
//!     unsafe { ptx::inline("prmt.b32 $0, $0, 0, $1;", (&mut word, 0x0123u32)) };
//!     x[thread::index()] = word;
//! }
//!
//! let device = Device::best()?;
//! if device.runs_ptx("sm_50", "6.0") {
//!     let mut x = device.upload(&[0x1122_3344])?;
//!     swap_bytes(&mut x).launch_each()?;
//!     assert_eq!(x.read()?, [0x4433_2211]);
//! }
//! # Ok::<(), kernmill::Error>(())
//! ```

use kernmill_compiler::ir::Architecture;
pub use kernmill_lang::ptx::{directive, inline, require, shared};

use crate::backend::Tensor;
use crate::{Device, Element, Error, ErrorKind, Number, Result, Slice};

impl Device {
    /// Whether it runs kernels that [`require`] this `target` and `version`.
    pub fn runs_ptx(&self, target: &str, version: &str) -> bool {
        self.info().ptx.zip(Architecture::parse(target, version)).is_some_and(|(own, code)| own.runs(code))
    }
}

/// How Hopper's TMA, `cp.async.bulk.tensor`, sees a slice. A kernel takes it by value.
///
/// It holds the slice's address and borrows nothing. Pass the slice to the same launch, which keeps it alive
/// and carries its faults on.
#[derive(Clone, Copy, Debug, Element)]
#[repr(C, align(64))]
pub struct TensorMap {
    /// The compiler knows it by this name.
    __opaque: [u32; 32],
}

impl TensorMap {
    /// `slice` as a tensor of up to five axes, **the fastest first**, that is copied a `tile` at a time. What
    /// lies outside `shape` reads as zero.
    ///
    /// `strides` count elements. The first is 1. The others, the slice's start and a tile's rows are
    /// multiples of 16 bytes, and no side of a tile is above 256.
    pub fn new<T: Number, const N: usize>(
        slice: &Slice<T>,
        shape: [usize; N],
        strides: [usize; N],
        tile: [usize; N],
    ) -> Result<Self> {
        Self::unpinned(slice, [shape, strides, tile], false).inspect(|_| slice.storage().pin())
    }

    /// As [`new`](Self::new). A tile's rows have 32, 64 or 128 bytes, and are swizzled by that many in shared
    /// memory.
    pub fn swizzled<T: Number, const N: usize>(
        slice: &Slice<T>,
        shape: [usize; N],
        strides: [usize; N],
        tile: [usize; N],
    ) -> Result<Self> {
        Self::unpinned(slice, [shape, strides, tile], true).inspect(|_| slice.storage().pin())
    }

    /// One that the caller passes by [`Call::pass_tensor_map`](crate::Call), so that a replay can still move the slice.
    pub(crate) fn unpinned<T: Number, const N: usize>(
        slice: &Slice<T>,
        [shape, strides, tile]: [[usize; N]; 3],
        swizzled: bool,
    ) -> Result<Self> {
        let device = slice.device();
        let span = slice.span()?;
        let element = size_of::<T>();
        if !device.runs_ptx("sm_90", "8.0") {
            let message =
                format!("a tensor map needs compute capability 9.0 and CUDA 12, which {device} lacks");
            return Err(Error::new(ErrorKind::Unsupported, message));
        }
        let last = shape.iter().zip(strides).try_fold(0usize, |last, (len, stride)| {
            last.checked_add(len.checked_sub(1)?.checked_mul(stride)?)
        });
        let is_aligned = |len: &usize| len.is_multiple_of(16 / element);
        let rule = if !(1..=5).contains(&N) || strides[0] != 1 {
            "it must have from one to five axes, and a first stride of 1"
        } else if last.is_none_or(|last| last >= slice.len()) {
            "it must not be empty, or leave its slice"
        } else if !strides[1..].iter().chain(&tile[..1]).all(is_aligned) {
            "its other strides and its tile's rows must be multiples of 16 bytes"
        } else if tile.iter().any(|side| !(1..=256).contains(side)) {
            "each side of its tile must be from 1 to 256"
        } else if swizzled && ![32, 64, 128].contains(&(tile[0] * element)) {
            "a swizzled tile's rows must have 32, 64 or 128 bytes"
        } else if !slice.address()?.is_multiple_of(16) {
            "its slice must start on a multiple of 16 bytes"
        } else {
            let tensor = Tensor { span, element, shape: &shape, strides: &strides, tile: &tile, swizzled };
            return device
                .with_queue(|queue| queue.backend.tensor_map(&tensor))
                .map(|words| Self { __opaque: words });
        };
        Err(Error::invalid(format!(
            "a tensor map of {shape:?} with the strides {strides:?} and the tile {tile:?}: {rule}"
        )))
    }
}
