//! Pipelines on every device, against processing everything at once on the host.

#[macro_use]
#[allow(dead_code, unused_macros, reason = "the kernels' suite uses the rest")]
#[path = "../conformance/support.rs"]
mod support;

#[allow(dead_code, reason = "the primitives' suite uses the rest")]
#[path = "../primitives/draw.rs"]
mod draw;
mod ends;
mod failures;
mod flows;
#[path = "../conformance/runner.rs"]
mod runner;

fn main() -> std::process::ExitCode {
    runner::run(&[ends::CASES, failures::CASES, flows::CASES])
}
