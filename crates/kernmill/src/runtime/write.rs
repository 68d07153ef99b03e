//! Writing a slice: from the host, from another slice, or with one value.
//!
//! Where a device copies only whole words and the slice's ends are not on them, a kernel does it, as it does
//! in a recording.

use std::sync::Arc;

use super::bytes;
use super::observer::{self, Pause, Work};
use crate::backend::info::AddressSpace;
use crate::backend::{Backend, Span};
use crate::support::caller;
use crate::{Element, Result, Slice, kernel, thread};

const LONG_COPY_BYTES: usize = 1 << 22;

#[kernel]
fn fill<T: Element>(value: T, out: &mut [T]) {
    out[thread::index()] = value;
}

#[kernel]
fn copy<T: Element>(from: &[T], to: &mut [T]) {
    let i = thread::index();
    to[i] = from[i];
}

fn is_in_words(span: Span) -> bool {
    (span.start | span.len).is_multiple_of(4)
}

impl<T: Element> Slice<T> {
    /// Replaces its elements with as many from the host, after the work before. It does not wait
    /// for that work.
    ///
    /// Replacing a whole buffer, by this, `fill` or `copy_from`, clears it of any fault.
    pub fn write(&mut self, elements: &[T]) -> Result<()> {
        self.expect_len("write", elements.len())?;
        let bytes = bytes::of(elements)?;
        let _pause = self.raw().note_overwrite()?;
        if self.raw().try_replace(None, &|backend, span| backend.write(span, &bytes))? {
            return Ok(());
        }
        self.raw().copy_by_kernel(&self.device().upload_now(&bytes)?)
    }

    /// Sets every element to `value`, which is a kernel's argument and so must fit
    /// [`Limits::argument_bytes`](crate::Limits::argument_bytes).
    #[track_caller]
    pub fn fill(&mut self, value: T) -> Result<()> {
        let _caller = caller::enter(caller::line());
        if self.is_empty() || bytes::of(&[value])?.iter().all(|&byte| byte == 0) {
            return self.clear();
        }
        let whole = self.raw().is_whole()?;
        fill(value, self).replacing(whole).launch_each()
    }

    /// Replaces its elements with those of `source`, which has as many.
    ///
    /// Within a device this only enqueues, and a fault that spoiled `source` spoils this too. From
    /// another device it waits, goes by way of the host, and returns such a fault.
    #[track_caller]
    pub fn copy_from(&mut self, source: &Self) -> Result<()> {
        self.expect_len("copy_from", source.span().map(|_| source.len())?)?;
        if source.device() != self.device() {
            source.device().with_queue_now("a copy between devices", |_| Ok(()))?;
            #[cfg(not(target_family = "wasm"))]
            return self.write(&source.read()?);
            #[cfg(target_family = "wasm")]
            return Err(crate::Error::invalid(
                "copy_from: a copy between devices must wait, \
                 so use `copy_from_async` or `to_buffer_async` here",
            ));
        }
        let is_followed = observer::pause().is_some_and(|(observer, _pause)| {
            [source.storage(), self.storage()].into_iter().any(|buffer| observer.follows(buffer))
        });
        if is_followed {
            return copy(source, self).launch_each();
        }
        let _pause = self.raw().note_overwrite()?;
        let from = source.span()?;
        let info = self.device().info();
        // WebGPU has no copy within one buffer, and a driver's long copy may run at a quarter of a kernel's speed.
        let is_long = !info.emulated && self.len() * size_of::<T>() >= LONG_COPY_BYTES;
        let needs_kernel = info.address_space == AddressSpace::Opaque
            && (is_long || Arc::ptr_eq(self.storage(), source.storage()));
        if !needs_kernel
            && from.start.is_multiple_of(info.copy_alignment)
            && self.raw().try_replace(Some(&source.raw()), &|backend, to| backend.copy(from, to))?
        {
            return Ok(());
        }
        self.raw().copy_by_kernel(&source.raw())
    }

    /// As `copy_from`.
    pub async fn copy_from_async(&mut self, source: &Self) -> Result<()> {
        if source.device() == self.device() {
            return self.copy_from(source);
        }
        self.expect_len("copy_from", source.span().map(|_| source.len())?)?;
        self.write(&source.read_async().await?)
    }

    pub(crate) fn clear(&mut self) -> Result<()> {
        self.raw().clear_bytes()
    }
}

/// These are built once, and not for each type of element.
impl Slice<u8> {
    fn note_overwrite(&self) -> Result<Option<Pause>> {
        observer::note(Work::Overwrite, &[self.touch(true)?])
    }

    fn clear_bytes(&mut self) -> Result<()> {
        let _pause = self.note_overwrite()?;
        let whole = self.is_whole()?;
        if self.try_replace(None, &|backend, span| backend.clear(span))? {
            Ok(())
        } else if is_in_words(self.span()?) {
            fill(0u32, &mut self.reinterpret_mut()).replacing(whole).launch_each()
        } else {
            fill(0, self).replacing(whole).launch_each()
        }
    }

    fn copy_by_kernel(&mut self, from: &Self) -> Result<()> {
        let whole = self.is_whole()?;
        match is_in_words(from.span()?) && is_in_words(self.span()?) {
            true => {
                copy::<u32>(&from.reinterpret(), &mut self.reinterpret_mut()).replacing(whole).launch_each()
            }
            false => copy(from, self).replacing(whole).launch_each(),
        }
    }

    fn is_whole(&self) -> Result<bool> {
        Ok(self.span()?.len == self.storage().bytes)
    }

    /// Has the back end `write` it, from `source` or else from the host. It returns false if a kernel must do
    /// that.
    fn try_replace(
        &self,
        source: Option<&Self>,
        write: &dyn Fn(&mut dyn Backend, Span) -> Result<()>,
    ) -> Result<bool> {
        let span @ Span { start, len, .. } = self.span()?;
        let alignment = self.device().info().copy_alignment;
        // A buffer's own end counts as aligned, since only padding follows it.
        let is_aligned = start.is_multiple_of(alignment)
            && (len.is_multiple_of(alignment) || start + len == self.storage().bytes);
        if len > 0 && !is_aligned {
            return Ok(false);
        }
        let whole = self.is_whole()?;
        let from = source.filter(|_| len > 0).map(|source| &source.storage().spoilage);
        let has_copied = self.device().submit_copy(|queue| {
            let _span = tracing::trace_span!("copy", to = "device", bytes = len).entered();
            if len > 0 {
                write(&mut *queue.backend, span)?;
            }
            queue.note_copy(from, &self.storage().spoilage, whole)
        })?;
        Ok(has_copied || len == 0)
    }
}
