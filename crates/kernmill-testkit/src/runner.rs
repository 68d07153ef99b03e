//! Runs cases on every device, outside a browser. Their names are like `cuda:0::module::function`.

use std::process::ExitCode;

use kernmill::{Device, Result};
use libtest_mimic::Failed;
pub use libtest_mimic::{Arguments, Trial};

use crate::devices::absent;
use crate::{Case, is_required};

/// The `main` of a suite.
pub fn run(cases: &'static [&[Case]]) -> ExitCode {
    run_trials(&Arguments::from_args(), trials(cases))
}

/// The `main` of a suite that has arguments or trials of its own.
pub fn run_trials(arguments: &Arguments, trials: Vec<Trial>) -> ExitCode {
    libtest_mimic::run(arguments, trials).exit_code()
}

/// Each case on each device, and on `check`. An absent back end gets one trial, which fails if it is required.
pub fn trials(cases: &'static [&[Case]]) -> Vec<Trial> {
    let mut trials = vec![];
    for device in Device::all().into_iter().chain(Device::open("check")) {
        println!("testing {device}");
        let name = device.name().to_string();
        trials.extend(trials_on(device.name(), &device, move || Device::open(&name), cases));
    }
    for (name, reason) in absent() {
        println!("skipped {name}: {reason}");
        let trial = Trial::test(format!("{name}::every_case"), move || Err(reason.into()));
        trials.push(trial.with_ignored_flag(!is_required(&name)));
    }
    trials
}

/// Each case that applies to `device` gets it afresh from `open`, so that it sees no other's faults or memory.
pub fn trials_on(
    title: &str,
    device: &Device,
    open: impl Fn() -> Result<Device> + Clone + Send + 'static,
    cases: &'static [&[Case]],
) -> Vec<Trial> {
    let trial = |case: &'static Case| {
        let open = open.clone();
        let run = move || pollster::block_on((case.run)(open()?)).map_err(Failed::from);
        Trial::test(format!("{title}::{}", case.name()), run).with_ignored_flag(!(case.applies)(device))
    };
    cases.iter().copied().flatten().map(trial).collect()
}
