//! Reading buffers back, through staging buffers that are mapped and used again.

use std::ops::Range;
use std::sync::{Arc, Mutex, OnceLock};
use std::task::Waker;

use super::device::{SharedDevice, lost};
use crate::Result;
use crate::backend::Download;
use crate::support::lock;

/// The bytes of idle staging that are kept.
const KEPT: u64 = 64 << 20;

#[derive(Default)]
struct Mapping {
    outcome: OnceLock<Result<()>>,
    wakers: Mutex<Vec<Waker>>,
}

pub struct WgpuDownload {
    pub staging: wgpu::Buffer,
    /// The part that was asked for, since copies go by whole words.
    wanted: Range<usize>,
    /// If set, the bytes are timestamps in units of this many seconds.
    tick: Option<f64>,
    /// If set, it has no bytes, and only maps a buffer that is another's.
    only_maps: Option<wgpu::MapMode>,
    submission: OnceLock<Option<wgpu::SubmissionIndex>>,
    mapping: Arc<Mapping>,
    /// It is [dropped last](super::lifecycle).
    shared: Arc<SharedDevice>,
}

impl WgpuDownload {
    pub fn new(
        shared: &Arc<SharedDevice>,
        staging: wgpu::Buffer,
        wanted: Range<usize>,
        tick: Option<f64>,
    ) -> Arc<Self> {
        Arc::new(Self {
            shared: shared.clone(),
            staging,
            wanted,
            tick,
            only_maps: None,
            submission: OnceLock::new(),
            mapping: Arc::default(),
        })
    }

    pub fn mapping(shared: &Arc<SharedDevice>, staging: wgpu::Buffer, mode: wgpu::MapMode) -> Arc<Self> {
        Arc::new(Self {
            shared: shared.clone(),
            staging,
            wanted: 0..0,
            tick: None,
            only_maps: Some(mode),
            submission: OnceLock::new(),
            mapping: Arc::default(),
        })
    }

    /// For once its copy has been submitted.
    pub fn map(&self, submission: Option<wgpu::SubmissionIndex>) {
        self.submission.get_or_init(|| submission);
        let mapping = self.mapping.clone();
        self.staging.map_async(self.only_maps.unwrap_or(wgpu::MapMode::Read), .., move |outcome| {
            mapping.outcome.get_or_init(|| outcome.map_err(lost));
            let wakers = std::mem::take(&mut *lock(&mapping.wakers));
            wakers.into_iter().for_each(Waker::wake);
        });
    }

    fn is_settled(&self) -> bool {
        self.mapping.outcome.get().is_some() || self.shared.failure.get().is_some()
    }
}

impl Download for WgpuDownload {
    fn is_ready(&self) -> bool {
        if !self.is_settled() {
            self.shared.poll(wgpu::PollType::Poll);
        }
        self.is_settled()
    }

    fn wait(&self) {
        while !self.is_settled() {
            let submission_index = self.submission.get().cloned().flatten();
            self.shared.poll(wgpu::PollType::Wait { submission_index, timeout: None });
            // Another thread's poll may be about to run the callback.
            if !self.is_settled() {
                std::thread::yield_now();
            }
        }
    }

    fn wake_when_ready(self: Arc<Self>, waker: Waker) {
        if !cfg!(target_family = "wasm") {
            return self.shared.waiter.wake_after(self.clone(), waker);
        }
        // A browser calls back by itself, and not before this task yields.
        lock(&self.mapping.wakers).push(waker);
    }

    fn with_bytes(&self, take: &mut dyn FnMut(&[u8])) -> Result<()> {
        self.wait();
        self.shared.health()?;
        self.mapping.outcome.get().cloned().transpose()?;
        if self.only_maps.is_some() {
            return Ok(());
        }
        let open = self.shared.view(|| self.staging.get_mapped_range(..))?;
        let bytes = &open.view[self.wanted.clone()];
        match self.tick {
            Some(tick) => {
                let stamps: Vec<_> =
                    bytes.as_chunks().0.iter().map(|stamp| u64::from_le_bytes(*stamp)).collect();
                let seconds: Vec<_> =
                    stamps[1..].iter().map(|stamp| stamp.saturating_sub(stamps[0]) as f64 * tick).collect();
                take(bytemuck::cast_slice(&seconds));
            }
            None => take(bytes),
        }
        Ok(())
    }
}

impl Drop for WgpuDownload {
    fn drop(&mut self) {
        if self.only_maps.is_none()
            && matches!(self.mapping.outcome.get(), Some(Ok(())))
            && self.shared.health().is_ok()
        {
            self.staging.unmap();
            let mut idle = lock(&self.shared.idle);
            if idle.iter().map(wgpu::Buffer::size).sum::<u64>() < KEPT {
                idle.push(self.staging.clone());
            }
        }
    }
}
