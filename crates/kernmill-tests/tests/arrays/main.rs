//! Arrays on every device, against ndarray and plain Rust.

#[macro_use]
#[allow(dead_code, unused_macros, reason = "the kernels' suite uses the rest")]
#[path = "../conformance/support.rs"]
mod support;

mod bits;
mod causes;
mod elementwise;
mod errors;
mod extremes;
mod fusion;
mod host;
mod known;
mod making;
mod matmul;
mod programs;
mod reductions;
#[path = "../conformance/runner.rs"]
mod runner;
#[path = "../gradients/smooth.rs"]
mod smooth;
mod totals;

fn main() -> std::process::ExitCode {
    runner::run(&[
        bits::CASES,
        causes::CASES,
        elementwise::CASES,
        errors::CASES,
        extremes::CASES,
        fusion::CASES,
        known::CASES,
        making::CASES,
        matmul::CASES,
        programs::CASES,
        reductions::CASES,
        totals::CASES,
    ])
}
