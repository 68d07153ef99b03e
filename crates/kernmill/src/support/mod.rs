//! What the rest of the crate needs that has nothing to do with a device: errors, the caller's line, and the
//! host's memory, files and console.

pub mod caller;
#[cfg(not(target_family = "wasm"))]
pub mod disk;
pub mod dump;
pub mod error;
#[cfg(not(target_family = "wasm"))]
pub mod file;
pub mod host;
pub mod memory;

use std::sync::{Mutex, MutexGuard, PoisonError};

/// A panic on another thread leaves nothing half done that these locks guard.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
