//! Gradients, training and replay, on every device. Each operation's rule is checked in that operation's own table.

mod compiled;
mod errors;
mod known;
mod recordings;
mod skipped_steps;
mod training;
mod zeros;

fn main() -> std::process::ExitCode {
    kernmill_testkit::runner::run(&[
        compiled::CASES,
        errors::CASES,
        known::CASES,
        recordings::CASES,
        skipped_steps::CASES,
        training::CASES,
        zeros::CASES,
    ])
}
