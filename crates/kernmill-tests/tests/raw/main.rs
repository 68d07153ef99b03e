//! Raw kernels and interop, where a test needs another process, NVRTC alone, or another library.

mod dlpack;
mod nvrtc;
mod spans;
mod wgpu;

use kernmill::{Device, ErrorKind, Result};

/// Prints why `name` is skipped, unless `KERNMILL_REQUIRE` lists it.
fn unless_absent<T>(name: &str, found: Result<T>) -> Option<T> {
    let required = std::env::var("KERNMILL_REQUIRE").is_ok_and(|names| names.contains(name));
    match found {
        Err(reason) if !required && reason.kind() == ErrorKind::Unavailable => {
            _ = std::io::Write::write_all(
                &mut std::io::stderr(),
                format!("skipped {name}: {reason}\n").as_bytes(),
            );
            None
        }
        found => Some(found.unwrap()),
    }
}

fn open(name: &str) -> Option<Device> {
    unless_absent(name, Device::open(name))
}

#[track_caller]
fn fails<T>(result: Result<T>, parts: &[&str]) {
    let Err(error) = result else { panic!("expected an error with {parts:?}") };
    parts.iter().for_each(|part| assert!(error.to_string().contains(part), "`{part}` is not in: {error}"));
}
