//! One suite for every device. The cases use only the async calls, so that a browser can run them too.

#[macro_use]
mod support;

mod borrows;
mod buffers;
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
mod profiles;
mod raw_cuda;
mod raw_wgsl;
mod refusals;
mod runner;
mod scalars;
mod traits;
mod types;
mod workgroups;

use support::Case;

const CASES: &[&[Case]] = &[
    borrows::CASES,
    buffers::CASES,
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
    scalars::CASES,
    traits::CASES,
    types::CASES,
    workgroups::CASES,
];

fn main() -> std::process::ExitCode {
    runner::run(CASES)
}
