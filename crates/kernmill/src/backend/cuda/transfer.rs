//! Copies from and to pinned memory on streams of their own, so that both directions overlap with kernels.

use std::ptr::null_mut;
use std::sync::Arc;

use super::driver::{CudaContext, Event, PinnedMemory, call, thread_safe};
use super::staging::Downloads;
use super::sys::{self, CUstream};
use crate::Result;
use crate::backend::{CopyDirection, Download, Mapped};

/// A smaller copy takes less time than handing over from one stream to another does.
const SMALLEST_APART: usize = 64 << 10;

/// The stream for one direction.
pub struct CopyStream {
    context: Arc<CudaContext>,
    stream: CUstream,
    handover: Event,
}

impl CopyStream {
    /// This and the rest are for when the context has been entered.
    pub fn new(context: &Arc<CudaContext>) -> Result<Arc<Self>> {
        let mut stream = null_mut();
        let handover = Event::new(context, false)?;
        // SAFETY: the pointer is to a local.
        unsafe { call!(cuStreamCreate(&mut stream, sys::CU_STREAM_NON_BLOCKING))? };
        Ok(Arc::new(Self { context: context.clone(), stream, handover }))
    }

    /// Has the second stream wait for what the first has now.
    fn hand_over(&self, from: CUstream, to: CUstream) -> Result<()> {
        if from == to {
            Ok(())
        } else {
            self.handover.record_on(from).and_then(|()| self.handover.hold_up(to))
        }
    }
}

impl Drop for CopyStream {
    fn drop(&mut self) {
        // SAFETY: the driver keeps a stream until its work is done.
        self.context.release(|| unsafe { sys::cuStreamDestroy_v2(self.stream) });
    }
}

pub struct CudaMapped {
    copies: Arc<CopyStream>,
    memory: PinnedMemory,
    direction: CopyDirection,
}

impl CudaMapped {
    pub fn new(copies: &Arc<CopyStream>, bytes: usize, direction: CopyDirection) -> Result<Self> {
        let memory = PinnedMemory::new(&copies.context, bytes)?;
        // SAFETY: it has that many bytes.
        unsafe { memory.start.write_bytes(0, bytes) };
        // The buffers' last owners may still have work in flight.
        copies.hand_over(copies.context.stream, copies.stream).map(|()| Self {
            copies: copies.clone(),
            memory,
            direction,
        })
    }

    pub fn run(
        &mut self,
        downloads: &Arc<Downloads>,
        address: u64,
        len: usize,
    ) -> Result<Option<Arc<dyn Download>>> {
        let main = self.copies.context.stream;
        let host = self.memory.start.cast();
        let stream = if len < SMALLEST_APART { main } else { self.copies.stream };
        if self.direction == CopyDirection::ToDevice {
            // SAFETY: both sides are that long, and outlive the copy.
            unsafe { call!(cuMemcpyHtoDAsync_v2(address, host, len, stream))? };
            return self.copies.hand_over(stream, main).map(|()| None);
        }
        self.copies.hand_over(main, stream)?;
        // SAFETY: as above.
        unsafe { call!(cuMemcpyDtoHAsync_v2(host, address, len, stream))? };
        downloads.fence(stream).map(Some)
    }
}

impl Mapped for CudaMapped {
    fn open(&mut self) -> Result<*mut u8> {
        Ok(self.memory.start)
    }
}

impl Drop for CudaMapped {
    fn drop(&mut self) {
        // SAFETY: the stream is alive.
        self.copies.context.release(|| unsafe { sys::cuStreamSynchronize(self.copies.stream) });
    }
}

thread_safe!(CopyStream);
