//! The one device type.

use std::fmt;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, Weak};

use super::context::Context;
use super::queue::{Queue, Statistics};
use crate::backend::info::{Feature, Info, Limits};
use crate::backend::waiter::Wait;
use crate::backend::{Download, Opened};
use crate::support::lock;
use crate::{Error, ErrorKind, Result};

/// A GPU or the CPU, with one ordered queue of work.
///
/// Clones are the same device, and may be used from any thread. Launches and writes return without
/// waiting; reads and [`sync`](Self::sync) wait, and each has an `_async` twin.
///
/// ```
/// # use kernmill::prelude::*;
/// let device = Device::best()?;
/// println!("{device} takes buffers of up to {} bytes", device.limits().buffer_bytes());
/// assert_eq!(device, Device::best()?);
///
/// let cpu = Device::open("cpu")?;
/// assert!(cpu.supports(Feature::F64));
/// let x = device.upload(&[1u32, 2])?.to_buffer(&cpu)?;
/// assert_eq!(x.read()?, [1, 2]);
/// # Ok::<(), kernmill::Error>(())
/// ```
#[derive(Clone)]
pub struct Device(Arc<DeviceState>);

struct DeviceState {
    queue: Mutex<Queue>,
    context: Context,
    /// `best` keeps a clone for good.
    kept: AtomicBool,
}

impl Device {
    pub(crate) fn new(Opened { backend, compiler, info }: Opened) -> Self {
        let queue = Mutex::new(Queue::new(backend));
        Self(Arc::new(DeviceState { queue, context: Context::new(info, compiler), kept: false.into() }))
    }

    pub(crate) fn kept(&self) -> Self {
        self.0.kept.store(true, Ordering::Relaxed);
        self.clone()
    }

    pub(crate) fn info(&self) -> &Info {
        &self.0.context.info
    }

    pub(crate) fn context(&self) -> &Context {
        &self.0.context
    }

    /// How a message speaks of it, where `own` was expected.
    pub(crate) fn in_place_of(&self, own: &Self) -> String {
        format!(
            "another device, {}{}",
            self.name(),
            if self.name() == own.name() { ", opened separately" } else { "" }
        )
    }

    pub(crate) fn queue(&self) -> MutexGuard<'_, Queue> {
        let mut queue = lock(&self.0.queue);
        queue.pay_zeros();
        queue
    }

    /// Does `work` unless the device is lost, and remembers if that loses it.
    pub(crate) fn with_queue<T>(&self, work: impl FnOnce(&mut Queue) -> Result<T>) -> Result<T> {
        self.with_queue_owing_zeros(|queue| {
            queue.pay_zeros();
            queue.lost.clone().map_or_else(|| work(queue), Err)
        })
    }

    /// As [`Self::with_queue`], for `work` that sees to [`Queue::owed_zeros`] itself.
    pub(crate) fn with_queue_owing_zeros<T>(&self, work: impl FnOnce(&mut Queue) -> Result<T>) -> Result<T> {
        let mut queue = lock(&self.0.queue);
        if let Some(loss) = &queue.lost {
            return Err(loss.clone());
        }
        let outcome = work(&mut queue);
        if let Err(error) = &outcome {
            queue.note_loss(error);
            announce_any_loss(queue);
        }
        outcome
    }

    /// As [`Self::with_queue`], for `compile`, which is run without the lock and counted.
    pub(crate) fn compile_raw<T>(&self, compile: impl FnOnce() -> Result<T>) -> Result<T> {
        self.with_queue(|_| Ok(()))?;
        self.context().count_compilation();
        compile().or_else(|error| self.with_queue(|_| Err(error)))
    }

    /// The name that [`open`](Self::open) takes, such as `cuda:0`. One from `from_wgpu` is `wgpu:shared`.
    pub fn name(&self) -> &str {
        &self.info().name
    }

    /// What it is, for people.
    pub fn description(&self) -> &str {
        &self.info().description
    }

    /// Whether it is a software adapter: a GPU's interface with the CPU behind it.
    pub fn is_emulated(&self) -> bool {
        self.info().emulated
    }

    /// Whether kernels on it may use `feature`.
    pub fn supports(&self, feature: Feature) -> bool {
        self.info().features.contains(&feature)
    }

    /// The most that it allows.
    pub fn limits(&self) -> Limits {
        self.info().limits
    }

    /// Its memory, and counts of what it has done.
    pub fn statistics(&self) -> Statistics {
        self.queue().statistics(self.context().compilations())
    }

    /// Keeps the library's own work on a new device out of the user's counts.
    pub(crate) fn reset_statistics(&self) {
        self.context().reset_compilations();
        self.queue().reset_statistics();
    }

    /// Gives the driver back the memory that is kept for reuse.
    pub fn release_memory(&self) {
        self.queue().release();
    }

    /// Ends the device for all of its clones. Pending reads and every later call fail with
    /// [`ErrorKind::DeviceLost`]. Its memory is freed as its buffers are dropped.
    pub fn destroy(&self) {
        let mut queue = self.queue();
        queue.release();
        queue.backend.destroy();
        queue.lost.get_or_insert_with(|| {
            Error::new(ErrorKind::DeviceLost, format!("the device {} is lost: it was destroyed", self.name()))
        });
        announce_any_loss(queue);
    }

    /// Starts all work so far, without waiting. Only wgpu holds any back, so call this before you submit
    /// work of your own to its queue.
    pub fn flush(&self) -> Result<()> {
        self.with_queue(|queue| queue.backend.flush())
    }

    /// Waits for all work so far, and returns the oldest fault that no call has yet returned.
    #[cfg(not(target_family = "wasm"))]
    #[track_caller]
    pub fn sync(&self) -> Result<()> {
        pollster::block_on(self.synchronise(Wait::Blocking))
    }

    /// As `sync`, for the work so far at the time of the call.
    #[track_caller]
    pub fn sync_async(&self) -> impl Future<Output = Result<()>> + Send + use<> {
        self.synchronise(Wait::Async)
    }

    #[track_caller]
    fn synchronise(&self, wait: Wait) -> impl Future<Output = Result<()>> + Send + use<> {
        let start = |queue: &mut Queue| {
            let last = queue.ledger.close(&mut *queue.backend, None)?;
            let fence = queue.backend.read(None)?;
            queue.backend.flush().map(|()| (last, fence))
        };
        let started = self.with_queue_now("sync", start);
        let device = self.clone();
        async move {
            let (last, fence) = started?;
            device.receive(wait, &fence, &mut |_| {}).await?;
            device.settle(wait, last).await?;
            device.with_queue(|queue| queue.ledger.report())
        }
    }

    /// Waits, without the lock, until the ledger has replayed up to `last`.
    pub(crate) async fn settle(&self, wait: Wait, last: u64) -> Result<()> {
        while let Some(download) = self.with_queue(|queue| queue.ledger.settle(last))? {
            wait.until_ready(&download).await;
        }
        Ok(())
    }

    pub(crate) async fn receive(
        &self,
        wait: Wait,
        download: &Arc<dyn Download>,
        take: &mut (dyn FnMut(&[u8]) + Send),
    ) -> Result<()> {
        wait.until_ready(download).await;
        download.with_bytes(take).or_else(|error| self.with_queue(|_| Err(error)))
    }
}

/// It lets go of the lock first, since a waker may run its task at once.
fn announce_any_loss(mut queue: MutexGuard<'_, Queue>) {
    let Some(loss) = queue.lost.clone() else { return };
    let watches = std::mem::take(&mut queue.watches);
    drop(queue);
    watches.iter().filter_map(Weak::upgrade).for_each(|watch| watch.tell(&loss));
}

impl Drop for Device {
    /// The kept clone is never dropped, so the last of the others stands in for it.
    fn drop(&mut self) {
        if Arc::strong_count(&self.0) == 2 && self.0.kept.load(Ordering::Relaxed) {
            _ = self.queue().wind_up();
        }
    }
}

/// Clones are equal. Two devices opened under one name are not.
impl PartialEq for Device {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Eq for Device {}

impl std::hash::Hash for Device {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        Arc::as_ptr(&self.0).hash(state);
    }
}

impl fmt::Display for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}, {}", self.name(), self.description())
    }
}

impl fmt::Debug for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Device").field(&self.name()).finish()
    }
}
