//! What a profile says of a launch beside its kernel's name, such as the array operations that it computes.

use std::cell::RefCell;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use super::recording::recorder::{self, LaunchMode};

/// How many profiles are being taken, on any device.
static PROFILES: AtomicUsize = AtomicUsize::new(0);

thread_local! {
    static LABEL: RefCell<Option<String>> = const { RefCell::new(None) };
}

/// While one of these lives, labels are made.
pub struct Audience(());

impl Audience {
    pub fn join() -> Self {
        PROFILES.fetch_add(1, Relaxed);
        Self(())
    }
}

impl Drop for Audience {
    fn drop(&mut self) {
        PROFILES.fetch_sub(1, Relaxed);
    }
}

/// Puts back the outer label when it is dropped.
#[must_use]
pub struct Labelled(Option<String>);

/// Labels this thread's launches, if a profile may see them. That of a recorded launch may be taken later.
pub fn set(label: impl FnOnce() -> Option<String>) -> Option<Labelled> {
    let may_be_seen = PROFILES.load(Relaxed) > 0 || recorder::mode() == LaunchMode::Recording;
    may_be_seen.then(|| Labelled(LABEL.replace(label())))
}

impl Drop for Labelled {
    fn drop(&mut self) {
        LABEL.set(self.0.take());
    }
}

/// A kernel's name, with this thread's label.
pub fn appended_to(kernel: &str) -> String {
    LABEL.with_borrow(|label| {
        label.as_ref().map_or_else(|| kernel.into(), |label| format!("{kernel}: {label}"))
    })
}
