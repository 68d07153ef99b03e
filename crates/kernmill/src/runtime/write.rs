//! Writing a slice: from the host, from another slice, or with one value.
//!
//! Where a device copies only whole words and the slice's ends are not on them, a kernel does it.

use super::bytes;
use crate::backend::{Backend, Span};
use crate::{Element, Result, Slice, kernel, thread};

#[kernel]
fn fill<T: Element>(value: T, out: &mut [T]) {
    out[thread::index()] = value;
}

#[kernel]
fn copy(from: &[u8], to: &mut [u8]) {
    let i = thread::index();
    to[i] = from[i];
}

impl<T: Element> Slice<T> {
    /// Replaces its elements with as many from the host, after the work before. It does not wait
    /// for that work.
    ///
    /// Replacing a whole buffer, by this, `fill` or `copy_from`, clears it of any fault.
    pub fn write(&mut self, elements: &[T]) -> Result<()> {
        self.expect_len("write", elements.len())?;
        let bytes = bytes::of(elements);
        match self.is_copyable()? {
            true => self.replace(None, |backend, span| backend.write(span, &bytes)),
            false => copy(&self.device().upload(&bytes)?, &mut self.raw()).launch(bytes.len()),
        }
    }

    /// Sets every element to `value`.
    pub fn fill(&mut self, value: T) -> Result<()> {
        if self.is_empty() || bytes::of(&[value]).iter().all(|&byte| byte == 0) {
            return self.clear();
        }
        let whole = self.is_whole()?;
        fill(value, self).replacing(whole).launch_each()
    }

    /// Replaces its elements with those of `source`, which has as many.
    ///
    /// Within a device this only enqueues, and a fault that spoiled `source` spoils this too. From
    /// another device it waits, goes by way of the host, and returns such a fault.
    pub fn copy_from(&mut self, source: &Self) -> Result<()> {
        self.expect_len("copy_from", source.span().map(|_| source.len())?)?;
        if source.device() != self.device() {
            #[cfg(not(target_family = "wasm"))]
            return self.write(&source.read()?);
            #[cfg(target_family = "wasm")]
            return Err(crate::Error::invalid(
                "copy_from: a copy between devices must wait, so use `copy_from_async` here",
            ));
        }
        let from = source.span()?;
        if self.is_copyable()? && from.start.is_multiple_of(self.device().info().copy_alignment) {
            return self.replace(Some(source), |backend, to| backend.copy(from, to));
        }
        copy(&source.raw(), &mut self.raw()).replacing(self.is_whole()?).launch_each()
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
        match self.is_copyable()? {
            true => self.replace(None, |backend, span| backend.clear(span)),
            false => fill(0, &mut self.raw()).launch_each(),
        }
    }

    fn is_whole(&self) -> Result<bool> {
        Ok(self.span()?.len == self.storage().bytes)
    }

    /// A buffer's own end counts as aligned, since only padding follows it.
    fn is_copyable(&self) -> Result<bool> {
        let (Span { start, len, .. }, alignment) = (self.span()?, self.device().info().copy_alignment);
        Ok(len == 0
            || start.is_multiple_of(alignment)
                && (len.is_multiple_of(alignment) || start + len == self.storage().bytes))
    }

    fn replace(
        &mut self,
        source: Option<&Self>,
        write: impl FnOnce(&mut dyn Backend, Span) -> Result<()>,
    ) -> Result<()> {
        let (span, whole) = (self.span()?, self.is_whole()?);
        let _span = tracing::trace_span!("copy", to = "device", bytes = span.len).entered();
        self.device().with_queue(|queue| {
            if span.len > 0 {
                write(&mut *queue.backend, span)?;
            }
            queue.note_copy(
                source.filter(|_| span.len > 0).map(|source| &source.storage().spoilage),
                &self.storage().spoilage,
                whole,
            )
        })
    }
}
