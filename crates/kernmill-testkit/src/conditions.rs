//! What a case may ask of a device before it runs there.

use kernmill::prelude::*;

/// For cases that need an optional feature.
pub fn has(feature: Feature) -> impl Fn(&Device) -> bool {
    move |device| device.supports(feature)
}

/// For raw kernels, whose language only one back end runs.
pub fn runs(backend: &str) -> impl Fn(&Device) -> bool {
    move |device| device.name().starts_with(backend)
}

/// For cases that overflow or race on purpose, or are too large to shadow.
pub fn unchecked(device: &Device) -> bool {
    !runs("check")(device)
}

/// For sizes that only real hardware gets through in good time.
pub fn is_gpu(device: &Device) -> bool {
    !device.is_emulated() && (runs("cuda")(device) || runs("wgpu")(device))
}
