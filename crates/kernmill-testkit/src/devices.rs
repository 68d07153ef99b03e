//! The devices that tests run on, outside a browser.

use kernmill::{Device, Error, ErrorKind, Result};

use crate::required::required;
use crate::skip;

const BACKENDS: [&str; 3] = ["cuda", "wgpu", "cpu"];

/// Any other required name is a device's, so that a misspelt one fails.
const TOOLS: [&str; 2] = ["nvrtc", "numpy"];

/// The back ends and the required devices that do not open, each with its reason.
pub(crate) fn absent() -> Vec<(String, Error)> {
    let is_listed = |name: &String| BACKENDS.contains(&&**name) || TOOLS.contains(&&**name);
    let others = required().into_iter().filter(|name| !is_listed(name));
    let names = BACKENDS.map(String::from).into_iter().chain(others);
    names.filter_map(|name| Device::open(&name).err().map(|reason| (name, reason))).collect()
}

/// Every device that is present. The back ends that have none are [skipped](skip).
pub fn devices() -> Vec<Device> {
    let present = Device::all();
    absent().iter().for_each(|(name, reason)| skip(name, reason));
    present
}

/// What was found, or `None` if the device or tool called `name` is unavailable, and so [skipped](skip).
#[track_caller]
pub fn unless_absent<T>(name: &str, found: Result<T>) -> Option<T> {
    match found {
        Err(reason) if reason.kind() == ErrorKind::Unavailable => {
            skip(name, reason);
            None
        }
        found => Some(found.unwrap()),
    }
}

/// The device of this name, [unless it is absent](unless_absent).
#[track_caller]
pub fn open(name: &str) -> Option<Device> {
    unless_absent(name, Device::open(name))
}
