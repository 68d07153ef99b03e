//! Devices, buffers and launches, the same on every back end.

pub mod buffer;
mod bytes;
mod cache;
pub mod call;
pub mod device;
mod discovery;
pub mod grid;
mod ledger;
mod pool;
pub mod queue;
mod read;
mod report;
pub mod source;
mod write;
