//! Copies between host and device, by way of pinned memory.

use std::collections::VecDeque;
use std::mem::MaybeUninit;
use std::sync::{Arc, Mutex, OnceLock};
use std::task::Waker;

use super::driver::{CudaContext, Event, PinnedMemory, call};
use crate::Result;
use crate::backend::waiter::Waiter;
use crate::backend::{Download, parallel};
use crate::support::lock;

const CHUNK: usize = 8 << 20;
/// The host fills one chunk while the device empties the others.
const CHUNKS: usize = 4;
/// The bytes of idle download staging that are kept.
const KEPT: usize = 64 << 20;

/// Pinned memory, and the event after its last use.
struct StagingBuffer {
    memory: PinnedMemory,
    done: Event,
}

impl StagingBuffer {
    fn new(context: &Arc<CudaContext>, len: usize) -> Result<Self> {
        Ok(Self { memory: PinnedMemory::new(context, len)?, done: Event::new(context, false)? })
    }
}

/// A ring of chunks. Small uploads share the last one.
#[derive(Default)]
pub struct Uploads {
    ring: VecDeque<StagingBuffer>,
    used: usize,
}

impl Uploads {
    pub fn send(&mut self, context: &Arc<CudaContext>, mut address: u64, bytes: &[u8]) -> Result<()> {
        for piece in bytes.chunks(CHUNK) {
            if self.ring.is_empty() || self.used + piece.len() > CHUNK {
                self.advance(context)?;
            }
            let stage = &self.ring[self.ring.len() - 1];
            // SAFETY: the piece fits after `used`, where no copy in flight reads, and the runtime
            // has checked the destination.
            unsafe {
                let start = stage.memory.start.add(self.used);
                parallel::copy(
                    piece,
                    std::slice::from_raw_parts_mut(start.cast::<MaybeUninit<u8>>(), piece.len()),
                );
                call!(cuMemcpyHtoDAsync_v2(address, start.cast(), piece.len(), context.stream))?;
            }
            self.used += piece.len().next_multiple_of(64);
            address += piece.len() as u64;
        }
        Ok(())
    }

    fn advance(&mut self, context: &Arc<CudaContext>) -> Result<()> {
        self.ring.back().map_or(Ok(()), |full| full.done.record())?;
        if self.ring.len() < CHUNKS {
            self.ring.push_back(StagingBuffer::new(context, CHUNK)?);
        } else {
            self.ring[0].done.wait()?;
            self.ring.rotate_left(1);
        }
        self.used = 0;
        Ok(())
    }
}

pub struct Downloads {
    context: Arc<CudaContext>,
    /// One may still be the target of an abandoned copy, which the stream puts before the next.
    idle: Mutex<Vec<StagingBuffer>>,
    waiter: Waiter,
}

impl Downloads {
    pub fn new(context: &Arc<CudaContext>) -> Arc<Self> {
        Arc::new(Self { context: context.clone(), idle: Mutex::default(), waiter: Waiter::default() })
    }

    pub fn trim(&self) {
        lock(&self.idle).clear();
    }

    fn stage(&self, len: usize) -> Result<StagingBuffer> {
        let size = len.next_power_of_two().max(4096);
        let mut idle = lock(&self.idle);
        let stage = idle.iter().rposition(|stage| stage.memory.len == size).map(|k| idle.swap_remove(k));
        drop(idle);
        stage.map_or_else(|| StagingBuffer::new(&self.context, size), Ok)
    }

    /// It has no bytes, and is ready when `stream` has done what it has now.
    pub fn fence(self: &Arc<Self>, stream: super::sys::CUstream) -> Result<Arc<dyn Download>> {
        let stage = self.stage(0)?;
        stage.done.record_on(stream)?;
        Ok(Arc::new(CudaDownload {
            owner: self.clone(),
            stage: Some(stage),
            len: 0,
            timer: vec![],
            outcome: OnceLock::new(),
        }))
    }

    /// With a `timer`, the bytes are the seconds from its first event to each of the others.
    pub fn fetch(self: &Arc<Self>, address: u64, len: usize, timer: Vec<Event>) -> Result<Arc<dyn Download>> {
        let stage = self.stage(len)?;
        if len > 0 {
            // SAFETY: the stage is large enough, and outlives the copy.
            unsafe {
                call!(cuMemcpyDtoHAsync_v2(stage.memory.start.cast(), address, len, self.context.stream))?
            };
        }
        stage.done.record()?;
        Ok(Arc::new(CudaDownload {
            owner: self.clone(),
            stage: Some(stage),
            len,
            timer,
            outcome: OnceLock::new(),
        }))
    }
}

struct CudaDownload {
    owner: Arc<Downloads>,
    stage: Option<StagingBuffer>,
    len: usize,
    timer: Vec<Event>,
    outcome: OnceLock<Result<()>>,
}

impl CudaDownload {
    fn settle(&self, ask: impl FnOnce(&Event) -> Option<Result<()>>) -> Option<&Result<()>> {
        if self.outcome.get().is_none() {
            let outcome = match self.owner.context.enter() {
                Ok(_entered) => ask(&self.stage.as_ref()?.done)?,
                Err(error) => Err(error),
            };
            self.outcome.get_or_init(|| outcome);
        }
        self.outcome.get()
    }
}

impl Download for CudaDownload {
    fn is_ready(&self) -> bool {
        self.settle(Event::outcome).is_some()
    }

    fn wait(&self) {
        self.settle(|done| Some(done.wait()));
    }

    fn wake_when_ready(self: Arc<Self>, waker: Waker) {
        self.owner.waiter.wake_after(self.clone(), waker);
    }

    fn with_bytes(&self, take: &mut dyn FnMut(&[u8])) -> Result<()> {
        self.settle(|done| Some(done.wait())).cloned().transpose()?;
        if !self.timer.is_empty() {
            let _entered = self.owner.context.enter()?;
            let mut seconds = 0.0;
            let mut bytes = vec![];
            // The driver gives `f32`s, which over a long time would blur a short kernel.
            for pair in self.timer.windows(2) {
                seconds += pair[1].seconds_since(&pair[0])?;
                bytes.extend(seconds.to_ne_bytes());
            }
            take(&bytes);
        } else if let Some(stage) = &self.stage {
            // SAFETY: the copy of these bytes has finished, and nothing else has the stage.
            take(unsafe { std::slice::from_raw_parts(stage.memory.start, self.len) });
        }
        Ok(())
    }
}

impl Drop for CudaDownload {
    fn drop(&mut self) {
        let mut idle = lock(&self.owner.idle);
        if idle.iter().map(|stage| stage.memory.len).sum::<usize>() < KEPT {
            idle.extend(self.stage.take());
        }
    }
}
