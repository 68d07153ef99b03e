//! One suite for every device. The cases use only the async calls, so that `web/suite` can run them in a browser.

#![cfg(feature = "cases")]

/// Asserts that a function of `u32` is refused with `message`, on the line where it is written.
macro_rules! refused {
    ($device:ident, $message:literal, $($function:tt)*) => {
        let result: Result<Vec<u32>> = map(&$device, &[1u32], device_fn!($($function)*)).await;
        fails(result, ErrorKind::Compile, &[$message, &format!("{}:{}:", file!(), line!())]);
    };
}

mod borrows;
mod buffers;
mod calls;
mod control;
mod cooperation;
mod enums;
mod faults;
mod fragments;
mod functions;
#[cfg(not(target_family = "wasm"))]
mod inline_ptx;
mod iterators;
mod known;
mod launches;
mod loop_checks;
mod names;
mod numbers;
mod panics;
mod patterns;
mod profiles;
#[cfg(not(target_family = "wasm"))]
mod raw_cuda;
mod raw_wgsl;
mod real_calls;
mod refusals;
mod rounding;
mod scalars;
mod shortcuts;
mod stacks;
mod tables;
mod traits;
mod types;
mod widths;
mod workgroups;

use kernmill_testkit::Case;

/// Every case, by module.
pub static CASES: &[&[Case]] = &[
    borrows::CASES,
    buffers::CASES,
    calls::CASES,
    control::CASES,
    cooperation::CASES,
    enums::CASES,
    faults::CASES,
    fragments::CASES,
    functions::CASES,
    #[cfg(not(target_family = "wasm"))]
    inline_ptx::CASES,
    iterators::CASES,
    known::CASES,
    launches::CASES,
    loop_checks::CASES,
    names::CASES,
    numbers::CASES,
    panics::CASES,
    patterns::CASES,
    profiles::CASES,
    #[cfg(not(target_family = "wasm"))]
    raw_cuda::CASES,
    raw_wgsl::CASES,
    real_calls::CASES,
    refusals::CASES,
    rounding::CASES,
    scalars::CASES,
    shortcuts::CASES,
    stacks::CASES,
    tables::CASES,
    traits::CASES,
    types::CASES,
    widths::CASES,
    workgroups::CASES,
];

/// The cases whose code differs on a device that has no optional features.
pub static ARITHMETIC: &[&[Case]] =
    &[real_calls::CASES, rounding::CASES, scalars::CASES, tables::CASES, widths::CASES];
