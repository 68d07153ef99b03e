//! Runs cases on every device, outside a browser.
//!
//! An absent back end's cases are listed as ignored. `KERNMILL_REQUIRE=wgpu,cuda` makes its absence
//! a failure.

use kernmill::Device;
use libtest_mimic::{Arguments, Failed, Trial};

use crate::support::Case;

#[allow(dead_code, reason = "a suite with trials of its own calls `trials`")]
pub fn run(cases: &'static [&[Case]]) -> std::process::ExitCode {
    run_with(Arguments::from_args(), cases)
}

pub fn run_with(arguments: Arguments, cases: &'static [&[Case]]) -> std::process::ExitCode {
    libtest_mimic::run(&arguments, trials(cases)).exit_code()
}

pub fn trials(cases: &'static [&[Case]]) -> Vec<Trial> {
    let required = std::env::var("KERNMILL_REQUIRE").unwrap_or_default();
    let mut devices = Device::all();
    devices.extend(Device::open("check"));
    let mut trials = vec![];
    for device in &devices {
        println!("testing {device}");
        trials.extend(cases.iter().copied().flatten().map(|case| trial(device, case)));
    }

    let mut backends = vec!["cuda", "wgpu", "cpu"];
    backends.extend(
        required
            .split(',')
            .map(str::trim)
            .filter(|name| !["", "cuda", "wgpu", "cpu", "nvrtc", "numpy"].contains(name)),
    );
    for name in backends {
        let Err(reason) = Device::open(name) else { continue };
        let optional = !required.split(',').any(|required| required.trim() == name);
        println!("skipped {name}: {reason}");
        trials.push(
            Trial::test(format!("{name}::every_case"), move || Err(reason.into()))
                .with_ignored_flag(optional),
        );
    }
    trials
}

/// Each case gets the device afresh, so that it sees no other's faults or memory.
fn trial(device: &Device, case: &'static Case) -> Trial {
    let name = device.name().to_string();
    let title = format!("{name}::{}", case.name.split_once("::").unwrap().1);
    let run = move || {
        pollster::block_on(async { (case.run)(Device::open_async(&name).await?).await }).map_err(Failed::from)
    };
    Trial::test(title, run).with_ignored_flag(!(case.applies)(device))
}
