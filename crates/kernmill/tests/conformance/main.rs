//! One suite for every device. The cases use only the async calls, so that a browser can run them
//! too; this file is their native runner.
//!
//! An absent back end's cases are listed as ignored. `KERNMILL_REQUIRE=wgpu,cuda` makes its absence
//! a failure.

#[macro_use]
mod support;

mod borrows;
mod buffers;
mod control;
mod cooperation;
mod faults;
mod iterators;
mod launches;
mod names;
mod numbers;
mod panics;
mod patterns;
mod profiles;
mod raw_cuda;
mod raw_wgsl;
mod refusals;
mod scalars;
mod traits;
mod types;
mod workgroups;

use kernmill::Device;
use libtest_mimic::{Arguments, Failed, Trial};
use support::Case;

const CASES: &[&[Case]] = &[
    borrows::CASES,
    buffers::CASES,
    control::CASES,
    cooperation::CASES,
    faults::CASES,
    iterators::CASES,
    launches::CASES,
    names::CASES,
    numbers::CASES,
    panics::CASES,
    patterns::CASES,
    profiles::CASES,
    raw_cuda::CASES,
    raw_wgsl::CASES,
    refusals::CASES,
    scalars::CASES,
    traits::CASES,
    types::CASES,
    workgroups::CASES,
];

fn main() -> std::process::ExitCode {
    let required = std::env::var("KERNMILL_REQUIRE").unwrap_or_default();
    let mut devices = Device::all();
    devices.extend(Device::open("check"));
    let mut trials = vec![];
    for device in &devices {
        println!("testing {device}");
        trials.extend(CASES.iter().copied().flatten().map(|case| trial(device, case)));
    }

    let mut backends = vec!["cuda", "wgpu", "cpu"];
    backends.extend(
        required
            .split(',')
            .map(str::trim)
            .filter(|name| !["", "cuda", "wgpu", "cpu", "nvrtc"].contains(name)),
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
    libtest_mimic::run(&Arguments::from_args(), trials).exit_code()
}

/// Each case gets the device afresh, so that it sees no other's faults or memory.
fn trial(device: &Device, case: &'static Case) -> Trial {
    let name = device.name().to_string();
    let title = format!("{name}::{}", case.name.trim_start_matches("conformance::"));
    let run = move || {
        pollster::block_on(async { (case.run)(Device::open_async(&name).await?).await }).map_err(Failed::from)
    };
    Trial::test(title, run).with_ignored_flag(!(case.applies)(device))
}
