//! Devices, buffers and launches, the same on every back end.
//!
//! A [`Device`](device::Device) is a `context`, which its threads share freely, and a [`queue`] behind one
//! lock. A launch is a [`call`], which finds its code in the [`cache`] and becomes a [`command`]. That either
//! runs, and is logged in the [`ledger`], or joins this thread's [`recording`]. A [`journal`] keeps the launches of
//! a custom operation for its gradient.

pub mod buffer;
pub mod bytes;
pub mod cache;
pub mod call;
pub mod command;
mod context;
pub mod device;
pub mod discovery;
pub mod grid;
pub mod journal;
pub mod label;
pub mod ledger;
pub mod observer;
mod pool;
pub mod profile;
pub mod queue;
mod read;
pub mod recording;
mod report;
pub mod source;
mod tables;
pub mod tuning;
pub mod watch;
mod write;
