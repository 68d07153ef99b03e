//! One chunk's memory on the host and on the device, and what must be done before the host may use it.

use std::sync::Arc;
use std::task::{Context, Poll};

use smallvec::SmallVec;

use crate::backend::waiter::Wait;
use crate::backend::{CopyDirection, Download, Mapped};
use crate::runtime::ledger::Spoilage;
use crate::{Buffer, Device, Element, Error, ErrorKind, Result};

pub struct Slot {
    /// It is dropped first, which waits for its copies.
    mapped: Box<dyn Mapped>,
    buffer: Buffer<u8>,
    /// An item's bytes.
    size: usize,
    /// Where its items are, while it is open.
    start: HostAddress,
}

struct HostAddress(*mut u8);

// SAFETY: it is only an address within `mapped`.
unsafe impl Send for HostAddress {}
// SAFETY: as above.
unsafe impl Sync for HostAddress {}

impl Slot {
    pub fn new<T: Element>(device: &Device, len: usize, direction: CopyDirection) -> Result<Self> {
        let size = size_of::<T>();
        let buffer = device.zeros::<T>(len)?;
        let mapped = device.with_queue(|queue| queue.backend.mapped(len * size, direction))?;
        Ok(Self {
            mapped,
            buffer: buffer.retyped_as(len * size),
            size,
            start: HostAddress(std::ptr::null_mut()),
        })
    }

    /// The device's side of its first items.
    pub fn elements<T>(&self, len: usize) -> Buffer<T> {
        self.buffer.alias().retyped_as(len)
    }

    /// Has the device's side read as zeros. That costs nothing if the next launch overwrites it.
    pub fn clear(&self) -> Result<()> {
        let span = self.buffer.span()?;
        self.buffer.device().with_queue(|queue| {
            queue.owed_zeros = Some(span).filter(|span| span.len > 0);
            Ok(())
        })
    }

    /// The host's side of it, as the type that it was made for. No copy may be under way.
    pub fn open<T>(&mut self) -> Result<()> {
        self.start = HostAddress(self.mapped.open()?);
        match self.start::<T>().is_aligned() {
            true => Ok(()),
            false => Err(Error::new(
                ErrorKind::Unsupported,
                "the device's mapped memory is not aligned for these items",
            )),
        }
    }

    pub fn start<T>(&self) -> *mut T {
        self.start.0.cast()
    }

    pub fn close(&mut self) {
        self.mapped.close();
    }

    /// Enqueues the copy of its first items, whichever way that goes.
    pub fn transfer(&mut self, len: usize, fence: &mut Fence) -> Result<()> {
        let span = self.buffer.span()?.part(0, len * self.size);
        fence.downloads.extend(
            self.buffer.device().with_queue(|queue| queue.backend.transfer(&mut *self.mapped, span))?,
        );
        Ok(())
    }

    /// Has `fence` give any fault that has spoiled it so far.
    pub fn seal(&self, fence: &mut Fence) -> Result<()> {
        self.buffer.device().with_queue(|queue| {
            queue.note_copy(Some(&self.buffer.storage().spoilage), &fence.spoilage, true)?;
            fence.log = queue
                .ledger
                .is_waiting()
                .then(|| queue.ledger.close(&mut *queue.backend, None))
                .transpose()?;
            Ok(())
        })
    }
}

/// The end of one chunk's work.
#[derive(Clone, Default)]
pub struct Fence {
    downloads: SmallVec<[Arc<dyn Download>; 2]>,
    /// How far the ledger must have replayed for `spoilage` to be known.
    log: Option<u64>,
    spoilage: Spoilage,
}

impl Fence {
    /// With no way to `wait`, it only looks.
    pub fn poll(&self, device: &Device, context: &Context, wait: Option<Wait>) -> Poll<Result<()>> {
        let is_ready = |download: &Arc<dyn Download>| match wait {
            Some(Wait::Blocking) => {
                download.wait();
                true
            }
            _ if download.is_ready() => true,
            Some(Wait::Async) => {
                download.clone().wake_when_ready(context.waker().clone());
                false
            }
            None => false,
        };
        for download in self.downloads.iter().rev() {
            if !is_ready(download) {
                return Poll::Pending;
            }
            download.with_bytes(&mut |_| {}).or_else(|error| device.with_queue(|_| Err(error)))?;
        }
        while let Some(log) = self.log
            && let Some(download) = device.with_queue(|queue| queue.ledger.settle(log))?
        {
            if !is_ready(&download) {
                return Poll::Pending;
            }
        }
        Poll::Ready(self.spoilage.report())
    }
}
