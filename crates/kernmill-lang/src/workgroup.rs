//! Threads that share memory and can wait for each other.
//!
//! A kernel that uses this module runs whole workgroups, so it is launched with a `Grid`. These
//! functions mean something only in a kernel, and panic on the host.
//!
//! ```
//! # use kernmill::prelude::*;
//! #[kernel(workgroup = 4)]
//! fn reverse_fours(x: &mut [u32]) {
//!     let tile = workgroup::shared::<[u32; 4]>();
//!     let i = thread::index();
//!     let t = workgroup::thread_index();
//!     tile[t] = x[i];
//!     workgroup::barrier();
//!     x[i] = tile[3 - t];
//! }
//!
//! let mut x = Device::best()?.upload(&[1u32, 2, 3, 4, 5, 6, 7, 8])?;
//! reverse_fours(&mut x).launch(Grid::workgroups(2))?;
//! assert_eq!(x.read()?, [4, 3, 2, 1, 8, 7, 6, 5]);
//! # Ok::<(), kernmill::Error>(())
//! ```

use crate::abi::built_in::intrinsics;
use crate::atomic::Shareable;
use crate::data::Data;

intrinsics! {
    /// The workgroup's position in the grid, flattened.
    Thread::WorkgroupIndex:
    pub fn workgroup::index[]() -> usize;

    /// The workgroup's position along each of `N` axes.
    Thread::WorkgroupPosition:
    pub fn workgroup::position[const N: usize]() -> [usize; N] => [u32; N];

    /// How many workgroups the grid has along each of `N` axes.
    Thread::WorkgroupCount:
    pub fn workgroup::count[const N: usize]() -> [usize; N] => [u32; N];

    /// How many threads a workgroup has along each of `N` axes.
    Thread::WorkgroupSize:
    pub fn workgroup::size[const N: usize]() -> [usize; N] => [u32; N];

    /// The thread's position in its workgroup, flattened.
    Thread::LocalIndex:
    pub fn workgroup::thread_index[]() -> usize;

    /// The thread's position in its workgroup along each of `N` axes.
    Thread::LocalPosition:
    pub fn workgroup::thread_position[const N: usize]() -> [usize; N] => [u32; N];

    /// Waits for every thread of the workgroup, after which each sees what the others wrote, in
    /// shared memory and in buffers. All of them must reach it together.
    Thread::Barrier:
    pub fn workgroup::barrier[]() -> ();

    /// Zeroed memory that the workgroup's threads share. Declare it outside loops and branches.
    Thread::Shared:
    pub fn workgroup::shared[T: Shareable]() -> &'static mut T => T;

    /// As [`shared()`], with a length that comes from the kernel's arguments.
    Thread::SharedSlice:
    pub fn workgroup::shared_slice[T: Shareable](len: usize) -> &'static mut [T] => T;

    /// The `value` of the workgroup's first thread. It is a barrier too, and its result may decide
    /// whether another barrier is reached.
    Thread::Broadcast:
    pub fn workgroup::broadcast[T: Data](value: T) -> T;
}
