//! Gradients, training and replay, on every device. Each operation's rule is checked in that operation's own table.

#[macro_use]
#[allow(dead_code, unused_macros, reason = "the kernels' suite uses the rest")]
#[path = "../conformance/support.rs"]
mod support;

mod compiled;
mod errors;
mod functions;
mod known;
mod recordings;
#[path = "../conformance/runner.rs"]
mod runner;
mod skipped_steps;
mod smooth;
mod training;
mod zeros;

fn main() -> std::process::ExitCode {
    runner::run(&[
        compiled::CASES,
        errors::CASES,
        functions::CASES,
        known::CASES,
        recordings::CASES,
        skipped_steps::CASES,
        training::CASES,
        zeros::CASES,
    ])
}
