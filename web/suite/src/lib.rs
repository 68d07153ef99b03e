//! The conformance suite, and cases of each part of the library, for a browser to run.

#[macro_use]
#[allow(dead_code, reason = "the other suites use the rest")]
#[path = "../../../crates/kernmill-tests/tests/conformance/support.rs"]
mod support;

#[path = "../../../crates/kernmill-tests/tests/conformance/borrows.rs"]
mod borrows;
#[path = "../../../crates/kernmill-tests/tests/conformance/buffers.rs"]
mod buffers;
#[path = "../../../crates/kernmill-tests/tests/conformance/control.rs"]
mod control;
#[path = "../../../crates/kernmill-tests/tests/conformance/cooperation.rs"]
mod cooperation;
#[path = "../../../crates/kernmill-tests/tests/conformance/faults.rs"]
mod faults;
#[path = "../../../crates/kernmill-tests/tests/conformance/fragments.rs"]
mod fragments;
#[path = "../../../crates/kernmill-tests/tests/gradients/functions.rs"]
mod functions;
#[allow(dead_code, reason = "the arrays' suite uses the rest")]
#[path = "../../../crates/kernmill-tests/tests/arrays/host.rs"]
mod host;
#[path = "../../../crates/kernmill-tests/tests/conformance/iterators.rs"]
mod iterators;
#[path = "../../../crates/kernmill-tests/tests/arrays/known.rs"]
mod known;
#[path = "../../../crates/kernmill-tests/tests/conformance/launches.rs"]
mod launches;
mod library;
#[path = "../../../crates/kernmill-tests/tests/conformance/names.rs"]
mod names;
#[path = "../../../crates/kernmill-tests/tests/conformance/numbers.rs"]
mod numbers;
#[path = "../../../crates/kernmill-tests/tests/conformance/panics.rs"]
mod panics;
#[path = "../../../crates/kernmill-tests/tests/conformance/patterns.rs"]
mod patterns;
#[path = "../../../crates/kernmill-tests/tests/conformance/profiles.rs"]
mod profiles;
#[path = "../../../crates/kernmill-tests/tests/conformance/raw_wgsl.rs"]
mod raw_wgsl;
#[path = "../../../crates/kernmill-tests/tests/conformance/refusals.rs"]
mod refusals;
#[path = "../../../crates/kernmill-tests/tests/conformance/rounding.rs"]
mod rounding;
#[path = "../../../crates/kernmill-tests/tests/conformance/scalars.rs"]
mod scalars;
#[path = "../../../crates/kernmill-tests/tests/gradients/smooth.rs"]
mod smooth;
#[path = "../../../crates/kernmill-tests/tests/conformance/traits.rs"]
mod traits;
#[path = "../../../crates/kernmill-tests/tests/conformance/types.rs"]
mod types;
#[path = "../../../crates/kernmill-tests/tests/conformance/widths.rs"]
mod widths;
#[path = "../../../crates/kernmill-tests/tests/conformance/workgroups.rs"]
mod workgroups;

use kernmill::Device;
use wasm_bindgen::prelude::*;

const CASES: &[&[support::Case]] = &[
    borrows::CASES,
    buffers::CASES,
    control::CASES,
    cooperation::CASES,
    faults::CASES,
    fragments::CASES,
    iterators::CASES,
    launches::CASES,
    names::CASES,
    numbers::CASES,
    panics::CASES,
    patterns::CASES,
    profiles::CASES,
    raw_wgsl::CASES,
    refusals::CASES,
    rounding::CASES,
    scalars::CASES,
    traits::CASES,
    types::CASES,
    widths::CASES,
    workgroups::CASES,
    known::CASES,
    functions::CASES,
    library::CASES,
];

#[wasm_bindgen]
extern "C" {
    /// The driver's. A panic cannot be caught, so it must load the module afresh.
    fn onPanic(message: &str);
}

#[wasm_bindgen]
pub fn names() -> Vec<String> {
    CASES.iter().copied().flatten().map(|case| case.name.into()).collect()
}

/// Gives `false` if the case does not apply to the device.
#[wasm_bindgen]
pub async fn run(number: usize, device: &str) -> Result<bool, JsError> {
    std::panic::set_hook(Box::new(|panic| onPanic(&panic.to_string())));
    let case = CASES.iter().copied().flatten().nth(number).ok_or(JsError::new("there is no such case"))?;
    let device = Device::open_async(device).await?;
    Ok((case.applies)(&device) && (case.run)(device).await.map(|()| true)?)
}
