//! One suite for every device. The cases use only the async calls, so that `web/suite` can run them in a browser.

#![cfg(feature = "cases")]

/// Asserts that a function of `u32` is refused with `message`, on the line where it is written.
macro_rules! refused {
    ($device:ident, $message:literal, $($function:tt)*) => {
        let result: Result<Vec<u32>> = map(&$device, &[1u32], device_fn!($($function)*)).await;
        fails(result, ErrorKind::Compile, &[$message, &format!("{}:{}:", file!(), line!())]);
    };
}

mod atomics;
mod borrows;
mod buffers;
mod calls;
mod choices;
mod control;
mod cooperation;
mod enums;
mod faults;
mod foreign;
mod functions;
mod halves;
mod indirect;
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
mod short_loops;
mod shortcuts;
mod slice_reductions;
mod slice_structs;
mod stacks;
mod std_functions;
mod std_traits;
mod strides;
mod tables;
mod traits;
mod types;
mod vector_arrays;
mod widths;
mod workgroups;

use kernmill_testkit::Case;

/// Every case, by module.
pub static CASES: &[&[Case]] = &[
    atomics::CASES,
    borrows::CASES,
    buffers::CASES,
    calls::CASES,
    choices::CASES,
    control::CASES,
    cooperation::CASES,
    enums::CASES,
    faults::CASES,
    foreign::CASES,
    functions::CASES,
    halves::CASES,
    indirect::CASES,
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
    short_loops::CASES,
    strides::CASES,
    shortcuts::CASES,
    slice_reductions::CASES,
    slice_structs::CASES,
    stacks::CASES,
    std_functions::CASES,
    std_traits::CASES,
    tables::CASES,
    traits::CASES,
    types::CASES,
    vector_arrays::CASES,
    widths::CASES,
    workgroups::CASES,
];

/// The cases whose code differs on a device that has no optional features.
pub static ARITHMETIC: &[&[Case]] =
    &[real_calls::CASES, rounding::CASES, scalars::CASES, tables::CASES, widths::CASES];
