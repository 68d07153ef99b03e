//! `Gemm` on every path of every device, against a loop in `f64`.

#[macro_use]
#[allow(dead_code, unused_macros, reason = "the kernels' suite uses the rest")]
#[path = "../conformance/support.rs"]
mod support;

mod accuracy;
mod choices;
mod problem;
mod ragged;
#[path = "../conformance/runner.rs"]
mod runner;

fn main() -> std::process::ExitCode {
    runner::run(&[accuracy::CASES, choices::CASES, ragged::CASES])
}
