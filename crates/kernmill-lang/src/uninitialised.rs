//! Shared memory for the library's kernels that write it before they read it.

use crate::abi::built_in::intrinsics;
use crate::atomic::Shareable;

intrinsics! {
    /// As [`shared_slice`](super::workgroup::shared_slice), without the stores and the barrier that zero it.
    ///
    /// # Safety
    /// No element is read before it is written.
    Thread::UninitialisedSlice:
    pub [unsafe] fn workgroup::uninitialised_slice[T: Shareable](len: usize) -> &'static mut [T] => T;
}
