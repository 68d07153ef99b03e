//! What the test suites share: the runner, the devices and the oracles.
//!
//! A suite's module lists its cases with [`cases!`], and its `main` hands them to [`runner::run`], which gives each
//! case to each device. Whatever is absent is printed as skipped, unless `KERNMILL_REQUIRE` lists it.

pub mod layers;
mod random;
mod required;
mod seeds;

pub use random::Random;
pub use required::{is_required, say, skip};
pub use seeds::seeds;

#[cfg(feature = "devices")]
mod conditions;
#[cfg(feature = "devices")]
mod errors;

#[cfg(feature = "devices")]
pub use {conditions::*, errors::*};

#[cfg(all(feature = "devices", not(target_family = "wasm")))]
mod devices;

#[cfg(all(feature = "devices", not(target_family = "wasm")))]
pub use devices::*;

#[cfg(feature = "suites")]
pub mod arrays;
#[cfg(feature = "suites")]
mod case;
#[cfg(feature = "suites")]
pub mod gradients;
#[cfg(feature = "suites")]
mod kernels;
#[cfg(feature = "suites")]
mod sweep;

#[cfg(feature = "suites")]
pub use {case::*, kernels::*, sweep::*};

#[cfg(all(feature = "suites", not(target_family = "wasm")))]
pub mod accuracy;
#[cfg(all(feature = "suites", not(target_family = "wasm")))]
pub mod draw;
#[cfg(all(feature = "suites", not(target_family = "wasm")))]
pub mod fourier;
#[cfg(all(feature = "suites", not(target_family = "wasm")))]
pub mod runner;
