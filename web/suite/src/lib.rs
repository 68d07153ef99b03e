//! The conformance suite, and cases of each part of the library, for a browser to run.

mod library;

use kernmill::Device;
use kernmill_testkit::Case;
use wasm_bindgen::prelude::*;

fn cases() -> impl Iterator<Item = &'static Case> {
    kernmill_conformance::CASES.iter().copied().flatten().chain(library::CASES)
}

#[wasm_bindgen]
extern "C" {
    /// The driver's. A panic cannot be caught, so it must load the module afresh.
    fn onPanic(message: &str);
}

#[wasm_bindgen]
pub fn names() -> Vec<String> {
    cases().map(|case| case.name().into()).collect()
}

/// Gives `false` if the case does not apply to the device.
#[wasm_bindgen]
pub async fn run(number: usize, device: &str) -> Result<bool, JsError> {
    std::panic::set_hook(Box::new(|panic| onPanic(&panic.to_string())));
    let case = cases().nth(number).ok_or(JsError::new("there is no such case"))?;
    let device = Device::open_async(device).await?;
    Ok((case.applies)(&device) && (case.run)(device).await.map(|()| true)?)
}
