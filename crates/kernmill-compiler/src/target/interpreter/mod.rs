//! Runs a kernel on the CPU, each instruction over a whole batch of threads with SIMD.
//!
//! A [`Plan`] is a kernel with its registers allotted and each operation's loop chosen. [`Batches`] cuts a launch's grid
//! into batches, which the caller spreads over its cores. A [`Checker`] can watch them for races and runaway loops.

mod analysis;
mod arithmetic;
mod batch;
mod check;
mod fusion;
mod memory;
mod plan;
mod registers;
mod simd;
mod windows;

pub use batch::{Batches, NoMemory};
pub use check::{Checker, Report};
pub use plan::Plan;
pub use registers::MOST_LANES;
pub use simd::Simd;
