//! `KERNMILL_REQUIRE=wgpu,nvrtc` lists the devices and tools whose absence is a failure.

use std::fmt::Display;
use std::io::Write;

pub(crate) fn required() -> Vec<String> {
    let list = std::env::var("KERNMILL_REQUIRE").unwrap_or_default();
    list.split(',').map(str::trim).filter(|name| !name.is_empty()).map(String::from).collect()
}

/// Whether the absence of this device or tool is a failure.
pub fn is_required(name: &str) -> bool {
    required().iter().any(|required| required == name)
}

/// Prints why a device or tool is skipped, or panics if it is required.
#[track_caller]
pub fn skip(name: &str, reason: impl Display) {
    assert!(!is_required(name), "KERNMILL_REQUIRE lists {name}: {reason}");
    say(format_args!("skipped {name}: {reason}"));
}

/// Unlike `eprintln!`, this shows in a test that passes.
pub fn say(line: impl Display) {
    _ = writeln!(std::io::stderr().lock(), "{line}");
}
