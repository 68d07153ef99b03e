//! Kernels written in WGSL, CUDA C or PTX, with their arguments checked before each launch.
//!
//! ```no_run
//! # #[cfg(feature = "wgpu")]
//! # fn main() -> kernmill::Result<()> {
//! use kernmill::prelude::*;
//!
//! let device = Device::open("wgpu")?;
//! let source = "
//!     @group(0) @binding(0) var<storage, read_write> x: array<f32>;
//!     @compute @workgroup_size(64)
//!     fn main(@builtin(global_invocation_id) id: vec3u) {
//!         if id.x < arrayLength(&x) { x[id.x] *= 2.0; }
//!     }";
//! let double = device.wgsl(source).build("main")?;
//! let mut x = device.upload(&[1.0f32, 2.0])?;
//! double.call((&mut x,)).launch(Grid::covering(2))?;
//! assert_eq!(x.read()?, [2.0, 4.0]);
//! # Ok(())
//! # }
//! # #[cfg(not(feature = "wgpu"))]
//! # fn main() {}
//! ```

mod argument;
#[cfg(all(feature = "cuda", not(target_family = "wasm")))]
mod cuda;
mod extent;
mod foreign_type;
mod signature;
#[cfg(feature = "wgpu")]
mod wgsl;

pub use argument::{Argument, Arguments};
#[cfg(all(feature = "cuda", not(target_family = "wasm")))]
pub use cuda::{CudaCall, CudaKernel, CudaSource, JitOption};
pub use signature::Parameter;
#[cfg(feature = "wgpu")]
pub use wgsl::{WgslCall, WgslKernel, WgslSource};

use crate::{Device, Error, ErrorKind, Result};

const LONGEST_SOURCE: usize = 16 << 20;

/// Source text as a compiler takes it: without a byte-order mark, and with no NUL to end it early.
fn validate_source<'a>(name: &str, text: &'a str) -> Result<&'a str> {
    if text.len() > LONGEST_SOURCE {
        let message = format!("`{name}` has {} bytes, and a source may have 16 MiB", text.len());
        return Err(Error::new(ErrorKind::Limit, message));
    }
    match text.split_once('\0') {
        Some((before, _)) => Err(Error::invalid(format!(
            "`{name}` has a NUL byte on line {}. If it was saved as UTF-16, save it as UTF-8",
            before.matches('\n').count() + 1
        ))),
        None => Ok(text.strip_prefix('\u{feff}').unwrap_or(text)),
    }
}

fn wrong_device(device: &Device, language: &str, able: &str) -> Error {
    let message = format!(
        "{language} cannot run on {}: it needs a `{able}` device. Use `Device::open(\"{able}\")`, or set \
         KERNMILL_DEVICE={able}",
        device.name()
    );
    Error::new(ErrorKind::Unsupported, message)
}

fn no_such_entry(entry: &str, known: &[String]) -> Error {
    Error::invalid(format!("there is no kernel `{entry}` in the source, which has {}", listed(known)))
}

fn listed(names: &[String]) -> String {
    if names.is_empty() { "none".into() } else { format!("`{}`", names.join("`, `")) }
}
