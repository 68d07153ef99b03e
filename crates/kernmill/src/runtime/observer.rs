//! How work on buffers comes to the notice of a [journal](super::journal).
//!
//! While none is open, that costs each launch one load. The journal's code is behind a trait object, so a program that takes no gradients does
//! not link it.

use std::cell::Cell;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};

use super::buffer::Storage;
use super::command::Touch;
use crate::{Call, Grid, Result};

/// Work other than the launch of a kernel that was written in Rust.
#[derive(Clone, Copy)]
pub enum Work<'a> {
    /// It writes constants.
    Overwrite,
    /// It has no derivative. The text says what it is.
    Opaque(&'a str),
    /// It shows the elements to the host, or to another library.
    Export(&'a str),
}

pub trait Observer: Sync {
    /// Launches `call`, and takes note of it.
    fn launch(&self, call: &mut Call, grid: Grid) -> Result<()>;

    /// For just before the work.
    fn note(&self, work: Work, touches: &[Touch<&Arc<Storage>>]) -> Result<()>;

    /// Whether a gradient passes through the buffer.
    fn follows(&self, buffer: &Arc<Storage>) -> bool;
}

static OBSERVER: OnceLock<&'static dyn Observer> = OnceLock::new();
/// How many [`Observation`]s there are, on all threads.
static OBSERVATIONS: AtomicUsize = AtomicUsize::new(0);

thread_local! {
    static IS_PAUSED: Cell<bool> = const { Cell::new(false) };
}

/// All threads' work is observed until it is dropped.
pub struct Observation(());

impl Observation {
    pub fn begin(observer: &'static dyn Observer) -> Self {
        OBSERVER.get_or_init(|| observer);
        OBSERVATIONS.fetch_add(1, Ordering::Release);
        Self(())
    }
}

impl Drop for Observation {
    fn drop(&mut self) {
        OBSERVATIONS.fetch_sub(1, Ordering::Release);
    }
}

/// Until it is dropped, this thread's work is part of something that has been noted already.
pub struct Pause(());

impl Drop for Pause {
    fn drop(&mut self) {
        IS_PAUSED.set(false);
    }
}

/// The observer, if there is anything to tell it.
#[inline]
pub fn pause() -> Option<(&'static dyn Observer, Pause)> {
    if OBSERVATIONS.load(Ordering::Acquire) == 0 {
        return None;
    }
    let observer = *OBSERVER.get()?;
    (!IS_PAUSED.replace(true)).then(|| (observer, Pause(())))
}

/// The work itself is to be done while the result lasts.
pub fn note(work: Work, touches: &[Touch<&Arc<Storage>>]) -> Result<Option<Pause>> {
    pause().map(|(observer, pause)| observer.note(work, touches).map(|()| pause)).transpose()
}
