//! Arrays on every device, against ndarray and plain Rust.

#[macro_use]
#[allow(dead_code, unused_macros, reason = "the kernels' suite uses the rest")]
#[path = "../conformance/support.rs"]
mod support;

mod elementwise;
mod errors;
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

fn main() -> std::process::ExitCode {
    runner::run(&[
        elementwise::CASES,
        errors::CASES,
        fusion::CASES,
        known::CASES,
        making::CASES,
        matmul::CASES,
        programs::CASES,
        reductions::CASES,
    ])
}
