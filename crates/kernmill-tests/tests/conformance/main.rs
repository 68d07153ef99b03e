//! One suite for every device. The cases use only the async calls, so that a browser can run them too.

#[macro_use]
mod support;

mod borrows;
mod buffers;
mod calls;
mod control;
mod cooperation;
mod faults;
mod fragments;
mod inline_ptx;
mod iterators;
mod launches;
mod names;
mod numbers;
mod panics;
mod patterns;
mod plain_wgpu;
mod profiles;
mod raw_cuda;
mod raw_wgsl;
mod refusals;
mod rounding;
mod runner;
mod scalars;
mod traits;
mod types;
mod widths;
mod workgroups;

use support::Case;

const CASES: &[&[Case]] = &[
    borrows::CASES,
    buffers::CASES,
    calls::CASES,
    control::CASES,
    cooperation::CASES,
    faults::CASES,
    fragments::CASES,
    inline_ptx::CASES,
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
    rounding::CASES,
    scalars::CASES,
    traits::CASES,
    types::CASES,
    widths::CASES,
    workgroups::CASES,
];

fn main() -> std::process::ExitCode {
    let mut trials = runner::trials(CASES);
    trials.extend(plain_wgpu::trials(&[rounding::CASES, scalars::CASES, widths::CASES]));
    libtest_mimic::run(&libtest_mimic::Arguments::from_args(), trials).exit_code()
}
