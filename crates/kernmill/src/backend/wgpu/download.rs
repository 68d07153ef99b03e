//! Reading buffers back, through staging buffers that are mapped and used again.

use std::fmt::Display;
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Mutex, OnceLock};
use std::task::Waker;

use super::lifecycle::Owner;
use crate::backend::rejection::gist;
use crate::backend::waiter::Waiter;
use crate::backend::{Download, lock};
use crate::{Error, ErrorKind, Result};

const LOST: &str = "the wgpu device was lost";
/// The bytes of idle staging that are kept.
const KEPT: u64 = 64 << 20;

/// What the back end shares with its downloads, which may outlive it.
pub struct Shared {
    /// The first error that wgpu reported late. No one can say what it touched, so the device is lost.
    pub failure: Arc<OnceLock<Error>>,
    /// A kernel that a browser rejected. It is the cause of that failure, though it may be heard of second.
    rejection: Arc<OnceLock<Error>>,
    pub idle: Mutex<Vec<wgpu::Buffer>>,
    pub waiter: Waiter,
    /// Each open view holds a clone.
    views: Mutex<Arc<()>>,
    /// It is [dropped last](super::lifecycle).
    pub device: Owner,
}

/// A view of a mapped buffer, under which the device is not destroyed.
pub struct Counted<V> {
    pub view: V,
    /// It is dropped after the view.
    _count: Arc<()>,
}

impl Shared {
    pub fn new(device: Owner, failure: Arc<OnceLock<Error>>) -> Self {
        let (rejection, idle, waiter, views) = Default::default();
        Self { device, failure, rejection, idle, waiter, views }
    }

    pub fn health(&self) -> Result<()> {
        self.rejection.get().or(self.failure.get()).cloned().map_or(Ok(()), Err)
    }

    /// By the time that a browser rejects a kernel, other work has shared a submit with it, and is lost too.
    #[cfg(target_family = "wasm")]
    pub fn lose_if_rejected(&self, kernel: &str, verdict: impl Future<Output = Option<Error>> + 'static) {
        let rejection = self.rejection.clone();
        let kernel = kernel.to_string();
        wasm_bindgen_futures::spawn_local(async move {
            if let Some(error) = verdict.await {
                _ = rejection
                    .set(Error::new(ErrorKind::DeviceLost, format!("{LOST}: kernel `{kernel}`: {error}")));
            }
        });
    }

    /// Opens a view, unless the device is lost.
    pub fn view<V, E: Display>(&self, open: impl FnOnce() -> Result<V, E>) -> Result<Counted<V>> {
        let count = lock(&self.views).clone();
        self.health()?;
        Ok(Counted { view: open().map_err(lost)?, _count: count })
    }

    pub fn has_views(&self) -> bool {
        Arc::get_mut(&mut lock(&self.views)).is_none()
    }

    pub fn poll(&self, how: wgpu::PollType) {
        // A browser polls by itself, and refuses to wait.
        if cfg!(target_family = "wasm") {
            return;
        }
        // wgpu panics if the driver reports a loss here, and holds no lock by then.
        let polled = catch_unwind(AssertUnwindSafe(|| self.device.poll(how)));
        if let Err(error) = polled.map_err(|_| lost("its driver failed")).and_then(|done| done.map_err(lost))
        {
            _ = self.failure.set(error);
        }
    }

    pub fn idle_staging(&self, size: u64) -> Option<wgpu::Buffer> {
        let mut idle = lock(&self.idle);
        idle.iter().rposition(|buffer| buffer.size() == size).map(|k| idle.swap_remove(k))
    }
}

pub fn lost(reason: impl Display) -> Error {
    Error::new(ErrorKind::DeviceLost, format!("{LOST}: {}", gist(&reason.to_string())))
}

#[derive(Default)]
struct Mapping {
    outcome: OnceLock<Result<()>>,
    wakers: Mutex<Vec<Waker>>,
}

pub struct Fetch {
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
    shared: Arc<Shared>,
}

impl Fetch {
    pub fn new(
        shared: &Arc<Shared>,
        staging: wgpu::Buffer,
        wanted: Range<usize>,
        tick: Option<f64>,
    ) -> Arc<Self> {
        let (shared, (submission, mapping)) = (shared.clone(), Default::default());
        Arc::new(Self { shared, staging, wanted, tick, only_maps: None, submission, mapping })
    }

    pub fn mapping(shared: &Arc<Shared>, staging: wgpu::Buffer, mode: wgpu::MapMode) -> Arc<Self> {
        let (shared, (wanted, tick, submission, mapping)) = (shared.clone(), Default::default());
        Arc::new(Self { shared, staging, wanted, tick, only_maps: Some(mode), submission, mapping })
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

impl Download for Fetch {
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

impl Drop for Fetch {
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
