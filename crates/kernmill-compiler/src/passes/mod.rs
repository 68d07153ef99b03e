//! Changes to the IR. Each pass takes a kernel and gives another that does the same.
//!
//! [`pipeline`](crate::pipeline) has their order. Each opens with a sketch of what it does, which leaves out types and
//! guards where they do not matter. `tests/compiler/passes/` has an exact input and output for each.

pub mod atomic_floats;
pub mod combine;
pub mod confine;
pub mod constant_division;
pub mod contract;
pub mod dead_code;
pub mod dead_fills;
pub mod expand_math;
pub mod faults;
pub mod hot_arrays;
pub mod indirect;
pub mod inline;
pub mod lanes;
pub mod merge_calls;
pub mod narrow;
pub mod offsets;
pub mod overlap;
pub mod pairs;
mod preheader;
pub mod promote;
pub mod schedule;
pub mod shared;
pub mod shuffle_words;
pub mod simplify;
pub mod sink;
pub mod trials;
pub mod unroll;
pub mod untangle;
pub mod vector_atomics;
pub mod vectorise;
pub mod version_loops;
pub mod wide_cells;
pub mod windows;

use self::simplify::SmallBranches;
use crate::ir::{self, Kernel};

/// Each round opens chances for the next. Few kernels need more than three.
const MOST_ROUNDS: usize = 6;

/// Repeats the general clean-ups until they find nothing more.
pub fn optimise(kernel: Kernel) -> Kernel {
    rounds(kernel, SmallBranches::BecomeSelects)
}

/// As [`optimise`], but branches stay branches. Those that note a fault are hardly ever taken, so a select would cost
/// more.
pub fn tidy(kernel: Kernel) -> Kernel {
    rounds(kernel, SmallBranches::Stay)
}

fn rounds(mut kernel: Kernel, small_branches: SmallBranches) -> Kernel {
    for _ in 0..MOST_ROUNDS {
        let before = ir::size(&kernel.body);
        untangle::untangle(&mut kernel.body);
        kernel = simplify::simplify(&kernel, small_branches);
        dead_code::remove(&mut kernel);
        match promote::promote(&kernel) {
            Some(promoted) => kernel = promoted,
            None if ir::size(&kernel.body) == before => break,
            None => {}
        }
    }
    kernel
}
