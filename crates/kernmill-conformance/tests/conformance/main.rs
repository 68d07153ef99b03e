//! Runs the conformance cases on every device, outside a browser.

mod plain_wgpu;

use kernmill_testkit::runner::{self, Arguments};

fn main() -> std::process::ExitCode {
    let mut trials = runner::trials(kernmill_conformance::CASES);
    trials.extend(plain_wgpu::trials(kernmill_conformance::ARITHMETIC));
    runner::run_trials(&Arguments::from_args(), trials)
}
