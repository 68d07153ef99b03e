//! Gradients, training and replay, on every device. Each operation's rule is checked in that operation's own table.

mod compiled;
mod custom;
mod errors;
mod in_place;
mod kernels;
mod known;
mod launches;
mod memory;
mod params;
mod recordings;
mod skipped_steps;
mod training;
mod zeros;

fn main() -> std::process::ExitCode {
    kernmill_testkit::runner::run(&[
        compiled::CASES,
        custom::CASES,
        errors::CASES,
        in_place::CASES,
        kernels::CASES,
        launches::CASES,
        memory::CASES,
        params::CASES,
        known::CASES,
        recordings::CASES,
        skipped_steps::CASES,
        training::CASES,
        zeros::CASES,
    ])
}
