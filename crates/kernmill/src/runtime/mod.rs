//! Devices, buffers and launches, the same on every back end.

pub mod buffer;
pub mod bytes;
pub mod cache;
pub mod call;
pub mod caller;
pub mod choices;
pub mod device;
pub mod discovery;
#[cfg(not(target_family = "wasm"))]
pub mod disk;
#[cfg(not(target_family = "wasm"))]
pub mod file;
pub mod grid;
pub mod host;
pub mod ledger;
pub mod memory;
mod pool;
pub mod profile;
pub mod queue;
mod read;
pub mod recording;
mod report;
pub mod source;
mod tables;
pub mod verdict;
pub mod watch;
mod write;
