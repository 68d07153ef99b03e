//! Changes to the IR. Each takes a kernel and gives another that does the same.

pub mod atomic_floats;
pub mod combine;
pub mod contract;
pub mod dead_code;
pub mod expand_math;
pub mod faults;
pub mod inline;
pub mod lanes;
pub mod merge_calls;
pub mod narrow;
pub mod pairs;
pub mod promote;
pub mod schedule;
pub mod shared;
pub mod simplify;
pub mod untangle;

use crate::ir::{self, Kernel, Pass};

/// Each round opens chances for the next. Few kernels need more than three.
const MOST_ROUNDS: usize = 6;

pub fn optimise(kernel: Kernel) -> Kernel {
    rounds(kernel, true)
}

/// As [`optimise`], but branches stay branches. It suits those that note a fault, which are never taken.
pub fn tidy(kernel: Kernel) -> Kernel {
    rounds(kernel, false)
}

fn rounds(mut kernel: Kernel, selects: bool) -> Kernel {
    for _ in 0..MOST_ROUNDS {
        let before = ir::size(&kernel.body);
        untangle::untangle(&mut kernel.body);
        kernel = simplify::Simplify::new(selects).run(&kernel);
        dead_code::remove(&mut kernel);
        match promote::promote(&kernel) {
            Some(promoted) => kernel = promoted,
            None if ir::size(&kernel.body) == before => break,
            None => {}
        }
    }
    kernel
}
