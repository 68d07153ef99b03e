//! Devices under a crowd, lost, full, and beyond 32 bits.
//!
//! `STRESS_SECONDS` sets how long the crowd works. `STRESS_WHOLE_GPU=1` adds the cases that take all of a GPU's memory.

mod crowd;
mod jobs;
mod limits;

use std::process::{Command, ExitCode};

use kernmill::Device;
use kernmill_testkit::runner::{self, Arguments};

fn main() -> ExitCode {
    let arguments = Arguments { test_threads: Some(1), ..Arguments::from_args() };
    runner::run_trials(&arguments, runner::trials(&[crowd::CASES, limits::CASES]))
}

/// Runs this case in a new process, after a shell's `prelude`. In that process it gives `false`, and the case goes on.
fn ran_apart(device: &Device, case: &str, prelude: &str) -> bool {
    if std::env::var_os("STRESS_APART").is_some() {
        return false;
    }
    let mut shell = Command::new("sh");
    shell.args(["-c", &format!("{prelude} exec \"$0\" --exact {}::{case}", device.name())]);
    shell.arg(std::env::current_exe().unwrap()).env("STRESS_APART", "1");
    let output = shell.output().unwrap();
    let [said, complained] = [output.stdout, output.stderr].map(|text| String::from_utf8(text).unwrap());
    assert!(output.status.success() && said.contains("1 passed"), "{said}{complained}");
    true
}
