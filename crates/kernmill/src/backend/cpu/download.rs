//! Bytes that are read from the CPU, and so are ready from the start.

use std::sync::{Arc, Mutex};
use std::task::Waker;

use crate::Result;
use crate::backend::Download;
use crate::support::lock;

const SPARE_COPIES: usize = 4;

pub enum CpuDownload {
    /// Its memory is used again, since fresh pages cost more than the copy does.
    Copy { bytes: Vec<u8>, spare: Arc<Mutex<Vec<Vec<u8>>>> },
    /// A buffer's own bytes, on the terms of [`Backend::lend`](crate::backend::Backend::lend).
    Lent { address: usize, len: usize },
}

impl Drop for CpuDownload {
    fn drop(&mut self) {
        if let Self::Copy { bytes, spare } = self
            && let mut spare = lock(spare)
            && spare.len() < SPARE_COPIES
        {
            spare.push(std::mem::take(bytes));
        }
    }
}

impl Download for CpuDownload {
    fn is_ready(&self) -> bool {
        true
    }

    fn wait(&self) {}

    fn wake_when_ready(self: Arc<Self>, waker: Waker) {
        waker.wake();
    }

    fn with_bytes(&self, take: &mut dyn FnMut(&[u8])) -> Result<()> {
        take(match *self {
            Self::Copy { ref bytes, .. } => bytes,
            // SAFETY: whoever borrowed them keeps them alive and unchanged.
            Self::Lent { address, len } => unsafe {
                std::slice::from_raw_parts(std::ptr::with_exposed_provenance(address), len)
            },
        });
        Ok(())
    }
}
