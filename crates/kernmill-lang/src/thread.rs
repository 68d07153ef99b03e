//! Where a thread is in the grid. Axes run x first, and x fastest.
//!
//! These functions mean something only in a kernel, and panic on the host.
//!
//! ```
//! # use kernmill::prelude::*;
//! #[kernel]
//! fn number(out: &mut [u32]) {
//!     let [x, y] = thread::position();
//!     out[thread::index()] = (10 * y + x) as u32;
//! }
//!
//! let mut out = Device::best()?.zeros::<u32>(6)?;
//! number(&mut out).launch([3, 2])?;
//! assert_eq!(out.read()?, [0, 1, 2, 10, 11, 12]);
//! # Ok::<(), kernmill::Error>(())
//! ```

use crate::abi::built_in::intrinsics;

intrinsics! {
    /// The thread's position, flattened.
    Thread::Index:
    pub fn thread::index[]() -> usize;

    /// The thread's position along each of `N` axes: `let [x, y] = thread::position();`.
    Thread::Position:
    pub fn thread::position[const N: usize]() -> [usize; N] => [u32; N];

    /// How many threads the grid has along each of `N` axes.
    Thread::Extent:
    pub fn thread::extent[const N: usize]() -> [usize; N] => [u32; N];
}
