//! wgpu's device, which any thread may use, and the errors that it reports.

use std::fmt::Display;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::pin;
use std::sync::{Arc, Mutex, OnceLock};
use std::task::{Context, Poll, Waker};

use super::lifecycle::Owner;
use crate::backend::rejection::gist;
use crate::backend::waiter::Waiter;
use crate::support::lock;
use crate::{Error, ErrorKind, Result};

const LOST: &str = "the wgpu device was lost";

/// What the back end shares with its compiler, its code and its downloads, which may outlive it.
pub struct SharedDevice {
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

impl SharedDevice {
    pub fn new(device: Owner, failure: Arc<OnceLock<Error>>) -> Self {
        Self {
            device,
            failure,
            rejection: Arc::default(),
            idle: Mutex::default(),
            waiter: Waiter::default(),
            views: Mutex::default(),
        }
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

    /// Catches the errors of `make`. A browser reports them too late for that, and loses the device.
    pub fn catching<T>(&self, kind: ErrorKind, make: impl FnOnce(&wgpu::Device) -> T) -> Result<T> {
        use wgpu::ErrorFilter::*;
        let device = &self.device;
        let filters: &[_] =
            if cfg!(target_family = "wasm") { &[] } else { &[Validation, Internal, OutOfMemory] };
        let scopes: Vec<_> = filters.iter().map(|&filter| device.push_error_scope(filter)).collect();
        let mut result = Ok(make(device));
        for scope in scopes.into_iter().rev() {
            if let Some(error) = at_once(scope.pop()).flatten() {
                result = result.and(Err(Error::new(kind, error.to_string())));
            }
        }
        self.health().and(result)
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

/// Outside a browser, wgpu's futures are ready from the start.
pub fn at_once<T>(future: impl Future<Output = T>) -> Option<T> {
    match pin!(future).poll(&mut Context::from_waker(Waker::noop())) {
        Poll::Ready(value) => Some(value),
        Poll::Pending => None,
    }
}
