//! Pipelines on every device, against processing everything at once on the host.

mod ends;
mod failures;
mod flows;

fn main() -> std::process::ExitCode {
    kernmill_testkit::runner::run(&[ends::CASES, failures::CASES, flows::CASES])
}
