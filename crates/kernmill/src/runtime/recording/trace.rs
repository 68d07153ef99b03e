//! Which trace a buffer or an array belongs to.
//!
//! A *trace* is a recording of a function of arrays, which [`compile`](crate::compile) makes. What comes from
//! the function's inputs belongs to the trace, and is computed anew by each replay. Everything else is
//! computed at once, and keeps its value.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use super::recorder;

#[derive(Clone, Copy, PartialEq)]
pub struct TraceId(u64);

impl TraceId {
    pub const NONE: Self = Self(0);
    /// That of something made from two traces, which therefore cannot be used in either.
    const SEVERAL: Self = Self(u64::MAX);

    pub fn fresh() -> Self {
        static LAST: AtomicU64 = AtomicU64::new(0);
        Self(1 + LAST.fetch_add(1, Relaxed))
    }

    /// That of whatever is made from both.
    pub fn joined(self, other: Self) -> Self {
        match (self, other) {
            (Self::NONE, only) | (only, Self::NONE) => only,
            _ if self == other => self,
            _ => Self::SEVERAL,
        }
    }

    /// Whether it is the trace that this thread is making, or is `NONE` and the thread is making none.
    pub fn is_current(self) -> bool {
        self == recorder::trace()
    }

    /// Does work for something that belongs to it. For `NONE` that runs now, even if this thread is
    /// recording.
    pub fn run<T>(self, work: impl FnOnce() -> T) -> T {
        if self == Self::NONE { recorder::unrecorded(work) } else { work() }
    }
}
