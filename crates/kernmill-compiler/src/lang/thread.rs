//! Where a thread is in the grid. Axes run x first, and x fastest.
//!
//! These functions mean something only in a kernel, and panic on the host.

use super::intrinsic::intrinsics;

intrinsics! {
    /// The thread's position, flattened.
    pub fn thread::index[]() -> usize;

    /// The thread's position along each of `N` axes: `let [x, y] = thread::position();`.
    pub fn thread::position[const N: usize]() -> [usize; N] => [u32; N];

    /// How many threads the grid has along each of `N` axes.
    pub fn thread::extent[const N: usize]() -> [usize; N] => [u32; N];
}
