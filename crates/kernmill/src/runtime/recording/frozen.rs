//! Keeping arrays and recordings apart. An array never changes, but a recording may write its buffers at any
//! time, so a buffer that passes from one to the other may have to be copied.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::recorder;
use super::trace::TraceId;
use crate::support::lock;
use crate::{Buffer, Element, Result};

impl<T: Element> Buffer<T> {
    /// Its elements, in a buffer that no recording will change. It gives `None` if that would take a copy and
    /// this thread is recording.
    pub(crate) fn frozen(self) -> Result<Option<Self>> {
        let storage = self.storage();
        let may_change = storage.is_rewritten.load(Relaxed) && storage.trace == TraceId::NONE;
        if recorder::is_on() {
            return Ok((!may_change).then_some(self));
        }
        let is_recorded = storage.is_recorded.load(Relaxed) && !self.is_alone();
        if !may_change && !is_recorded {
            return Ok(Some(self));
        }
        let copy = self.to_buffer(self.device())?;
        let bytes = self.len() * size_of::<T>();
        *lock(&copy.storage().original) = Some(Box::new(self.retyped_as(bytes)));
        Ok(Some(copy))
    }

    /// Its elements, in a buffer that may be written. If [`frozen`](Self::frozen) copied one to make this, it
    /// is that one again, so that its recording goes on using it.
    pub(crate) fn thawed(self) -> Result<Self> {
        let is_recording = recorder::is_on();
        if !is_recording && let Some(mut original) = self.take_original() {
            return original.copy_from(&self).map(|()| original);
        }
        // Each replay of a recording must start from the same elements.
        let is_fresh = !is_recording || self.storage().trace != TraceId::NONE;
        if self.is_alone() && is_fresh { Ok(self) } else { self.to_buffer(self.device()) }
    }

    /// Whether it is the last handle to its memory, which may therefore be written in place of a new buffer.
    pub(crate) fn may_be_overwritten(&self) -> bool {
        let storage = self.storage();
        if !recorder::is_on() {
            return self.is_reusable()
                && self.is_plain()
                && !storage.has_other_users()
                && lock(&storage.original).is_none();
        }
        // The recorder holds a trace's inputs. What is neither one of those nor made by the trace is a constant, which
        // each replay needs again.
        match storage.stands_in() {
            true => Arc::strong_count(storage) == 2,
            false => storage.trace != TraceId::NONE && self.is_alone(),
        }
    }

    fn take_original(&self) -> Option<Self> {
        let is_whole = |original: &mut Box<Buffer<u8>>| original.len() == self.len() * size_of::<T>();
        let original = lock(&self.storage().original).take_if(is_whole)?;
        Some(original.retyped_as(self.len()))
    }
}
