//! Sharing devices and memory with other libraries, without copies.

#[cfg(all(feature = "cuda", not(target_family = "wasm")))]
mod cuda;
#[cfg(not(target_family = "wasm"))]
pub mod dlpack;
#[cfg(not(target_family = "wasm"))]
pub mod untyped;
#[cfg(feature = "wgpu-31")]
mod wgpu;

use crate::{Device, Error, ErrorKind};

fn needs(operation: &str, able: &str, device: &Device) -> Error {
    Error::new(ErrorKind::Unsupported, format!("{operation}: it needs {able}, and this is {}", device.name()))
}
