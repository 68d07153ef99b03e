//! Copies from and to pinned memory on streams of their own, so that both ways overlap with kernels.

use std::ptr::null_mut;
use std::sync::Arc;

use cudarc::driver::sys::{self, CUstream};

use super::driver::{Context, Event, Pinned, call, thread_safe};
use super::staging::Downloads;
use crate::Result;
use crate::backend::{Download, Mapped, Way};

/// A smaller copy takes less time than handing over from one stream to another does.
const SMALLEST_APART: usize = 64 << 10;

/// The stream for one way.
pub struct Lane {
    context: Arc<Context>,
    stream: CUstream,
    handover: Event,
}

impl Lane {
    /// This and the rest are for when the context has been entered.
    pub fn new(context: &Arc<Context>) -> Result<Arc<Self>> {
        let (mut stream, handover) = (null_mut(), Event::new(context, false)?);
        // SAFETY: the pointer is to a local.
        unsafe { call!(cuStreamCreate(&mut stream, sys::CUstream_flags::CU_STREAM_NON_BLOCKING as u32))? };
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

impl Drop for Lane {
    fn drop(&mut self) {
        // SAFETY: the driver keeps a stream until its work is done.
        self.context.release(|| unsafe { sys::cuStreamDestroy_v2(self.stream) });
    }
}

pub struct Shuttle {
    lane: Arc<Lane>,
    memory: Pinned,
    way: Way,
}

impl Shuttle {
    pub fn new(lane: &Arc<Lane>, bytes: usize, way: Way) -> Result<Self> {
        let memory = Pinned::new(&lane.context, bytes)?;
        // SAFETY: it has that many bytes.
        unsafe { memory.start.write_bytes(0, bytes) };
        // The buffers' last owners may still have work in flight.
        lane.hand_over(lane.context.stream, lane.stream).map(|()| Self { lane: lane.clone(), memory, way })
    }

    pub fn run(
        &mut self,
        downloads: &Arc<Downloads>,
        address: u64,
        len: usize,
    ) -> Result<Option<Arc<dyn Download>>> {
        let (main, host) = (self.lane.context.stream, self.memory.start.cast());
        let stream = if len < SMALLEST_APART { main } else { self.lane.stream };
        if self.way == Way::Up {
            // SAFETY: both sides are that long, and outlive the copy.
            unsafe { call!(cuMemcpyHtoDAsync_v2(address, host, len, stream))? };
            return self.lane.hand_over(stream, main).map(|()| None);
        }
        self.lane.hand_over(main, stream)?;
        // SAFETY: as above.
        unsafe { call!(cuMemcpyDtoHAsync_v2(host, address, len, stream))? };
        downloads.fence(stream).map(Some)
    }
}

impl Mapped for Shuttle {
    fn open(&mut self) -> Result<*mut u8> {
        Ok(self.memory.start)
    }
}

impl Drop for Shuttle {
    fn drop(&mut self) {
        // SAFETY: the stream is alive.
        self.lane.context.release(|| unsafe { sys::cuStreamSynchronize(self.lane.stream) });
    }
}

thread_safe!(Lane);
