//! Runs a kernel for `check`, and wherever there is no machine code for it. It runs each instruction over a whole *batch* of threads with SIMD.
//!
//! A register holds one value for each thread of the batch, or just one if it is the same in all of them. A thread's
//! place in its batch is its *lane*. Where lanes disagree on a branch, each side runs under a mask.
//!
//! ```text
//! v0: Bool = Lt(Index, word20 U32)     Compute   r2[lane] = r0[lane] < r1, for all 512 lanes
//! if(v0)                               If        keep running the lanes where r2 is true
//!   v1: F32 = load m0 4(Index, true)     Load      r3[lane] = m0[r0[lane]], for those lanes
//!   v2: F32 = Sqrt(v1)                   Compute   r4[lane] = r3[lane].sqrt()
//! ```
//!
//! A batch is made of *blocks* of 64 lanes, which are skipped when none of their lanes is running. A block is made of
//! *chunks* of 16 lanes, each of which takes a few vector instructions.
//!
//! A [`Plan`] is a kernel with its registers allocated and each operation's loop chosen. A [`Checker`] can watch for races and runaway loops.

mod allocation;
mod arithmetic;
mod atomic;
mod check;
mod chunks;
mod lifetimes;
mod mask;
mod memory;
mod plan;
mod planner;
mod registers;
mod routine;
mod shadow;
mod sharing;
mod variation;
mod worker;

pub use check::{Checker, Diagnosis};
pub use plan::Plan;
pub use registers::MOST_LANES;
