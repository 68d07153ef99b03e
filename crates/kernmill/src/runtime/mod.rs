//! Devices, buffers and launches, the same on every back end.
//!
//! A [`Device`](device::Device) is a `context`, which its threads share freely, and a [`queue`] behind one
//! lock. A launch is a [`call`], which finds its code in the [`cache`] and becomes a [`command`]. That either
//! runs, and is logged in the [`ledger`], or joins this thread's [`recording`].

pub mod buffer;
pub mod bytes;
pub mod cache;
pub mod call;
pub mod caller;
pub mod command;
mod context;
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
pub mod rehearsal;
mod report;
pub mod source;
mod tables;
pub mod tuning;
pub mod verdict;
pub mod watch;
mod write;
