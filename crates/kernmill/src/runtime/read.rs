//! From the device to the host.

use std::collections::VecDeque;
use std::mem::MaybeUninit;
use std::sync::Arc;

use kernmill_lang::abi::types::Type;

use super::bytes;
use super::ledger::Spoilage;
use super::observer::{self, Work};
use super::queue::Queue;
use crate::backend::waiter::Wait;
use crate::backend::{Download, Span, parallel};
use crate::support::caller;
use crate::{Device, Element, Error, ErrorKind, Result, Slice};

/// A long read comes in pieces, so that the host copies one while the device sends the next.
const PIECE: usize = 8 << 20;
const PIECES_AHEAD: usize = 3;

impl<T: Element> Slice<T> {
    /// Waits for the work before it, and returns its elements, or the fault that spoiled them.
    #[cfg(not(target_family = "wasm"))]
    #[track_caller]
    pub fn read(&self) -> Result<Vec<T>> {
        pollster::block_on(self.start_reading(Wait::Blocking)?.into_vec())
    }

    /// As `read`, into memory of the same length. After a fault, `out` is as it was.
    #[cfg(not(target_family = "wasm"))]
    #[track_caller]
    pub fn read_into(&self, out: &mut [T]) -> Result<()> {
        self.expect_len("read_into", out.len())?;
        pollster::block_on(self.start_reading(Wait::Blocking)?.into_slice(out))
    }

    /// As `read`. The copy is enqueued by this call, so later work does not change the result. The
    /// future borrows nothing, runs on any executor, and may be dropped.
    ///
    /// ```
    /// # use kernmill::prelude::*;
    /// # pollster::block_on(async {
    /// let mut x = Device::best_async().await?.upload(&[1u32, 2])?;
    /// let before = x.read_async();
    /// x.fill(0)?;
    /// assert_eq!(before.await?, [1, 2]);
    /// # Ok::<(), kernmill::Error>(())
    /// # })?;
    /// # Ok::<(), kernmill::Error>(())
    /// ```
    #[track_caller]
    pub fn read_async(&self) -> impl Future<Output = Result<Vec<T>>> + Send + use<T> {
        let reading = self.start_reading(Wait::Async);
        async move { reading?.into_vec().await }
    }

    /// As `read_into`, and enqueued by this call.
    #[track_caller]
    pub fn read_into_async<'out>(
        &self,
        out: &'out mut [T],
    ) -> impl Future<Output = Result<()>> + Send + use<'out, T> {
        let reading = match self.expect_len("read_into", out.len()) {
            Ok(()) => self.start_reading(Wait::Async),
            Err(error) => Err(error),
        };
        async move { reading?.into_slice(out).await }
    }

    #[track_caller]
    fn start_reading(&self, wait: Wait) -> Result<Reading> {
        Reading::start(&self.raw(), &T::TYPE, self.len(), wait)
    }

    pub(super) fn expect_len(&self, operation: &str, other: usize) -> Result<()> {
        self.span()?;
        match self.len() {
            len if len == other => Ok(()),
            len => Err(Error::invalid(format!(
                "{operation}: the slice has {len} elements and the other side has {other}: they must match"
            ))),
        }
    }
}

/// It works on bytes, so that it is built once and not for each type of element.
struct Reading {
    ty: &'static Type,
    device: Device,
    wait: Wait,
    len: usize,
    /// What had spoiled the buffer when the read was enqueued, once the ledger has replayed to `last`.
    spoilage: Spoilage,
    last: u64,
    pieces: VecDeque<Arc<dyn Download>>,
    /// Not yet asked for. Only a blocking read leaves any, since it keeps the slice borrowed.
    rest: Span,
}

impl Reading {
    #[track_caller]
    fn start(slice: &Slice<u8>, ty: &'static Type, len: usize, wait: Wait) -> Result<Self> {
        let device = slice.device().clone();
        let rest = slice.span()?;
        let _caller = caller::enter(caller::line());
        observer::note(Work::Export("a read"), &[slice.touch(false)?])?;
        let spoilage = Spoilage::default();
        let _span = tracing::trace_span!("copy", to = "host", bytes = rest.len).entered();
        let mut reading = Self { device, wait, ty, len, spoilage, last: 0, pieces: VecDeque::new(), rest };
        slice.device().with_queue_now("read", |queue| {
            queue.note_copy(Some(&slice.storage().spoilage), &reading.spoilage, true)?;
            reading.last = queue.ledger.close(&mut *queue.backend, None)?;
            reading.ask(queue)
        })?;
        Ok(reading)
    }

    fn ask(&mut self, queue: &mut Queue) -> Result<()> {
        let piece = (PIECE / self.ty.size().max(1)).max(1) * self.ty.size();
        while self.rest.len > 0 && (self.wait == Wait::Async || self.pieces.len() < PIECES_AHEAD) {
            let len = self.rest.len.min(piece);
            let part = self.rest.part(0, len);
            self.pieces.push_back(match self.wait {
                // SAFETY: a blocking read keeps the slice borrowed until it has taken every piece.
                Wait::Blocking => unsafe { queue.backend.lend(part) }?,
                Wait::Async => queue.backend.read(Some(part))?,
            });
            self.rest = self.rest.part(len, self.rest.len - len);
        }
        queue.backend.flush()
    }

    /// Writes all of `out`, with valid elements only, unless it fails.
    async fn fill(mut self, mut out: &mut [MaybeUninit<u8>]) -> Result<()> {
        let device = self.device.clone();
        let ty = self.ty;
        if let Some(first) = self.pieces.front() {
            self.wait.until_ready(first).await;
        }
        device.settle(self.wait, self.last).await?;
        self.spoilage.report()?;
        while let Some(piece) = self.pieces.pop_front() {
            if self.rest.len > 0 {
                device.with_queue(|queue| self.ask(queue))?;
            }
            let mut outcome = Ok(());
            let mut take = |bytes: &[u8]| {
                let part = out
                    .split_off_mut(..bytes.len())
                    .ok_or_else(|| Error::invalid("a read gave too many bytes"));
                outcome = bytes::validate(ty, bytes).and(part).map(|part| parallel::copy(bytes, part));
            };
            device.receive(self.wait, &piece, &mut take).await.and(outcome)?;
        }
        Ok(())
    }

    /// `T` is the slice's own type, here and in `into_slice`.
    async fn into_vec<T>(self) -> Result<Vec<T>> {
        let len = self.len;
        let mut elements = Vec::new();
        if elements.try_reserve_exact(len).is_err() {
            return Err(self.lack_of_memory());
        }
        self.fill(bytes::uninitialised(&mut elements.spare_capacity_mut()[..len])).await?;
        // SAFETY: `fill` has written this many valid elements.
        unsafe { elements.set_len(len) };
        Ok(elements)
    }

    fn lack_of_memory(&self) -> Error {
        let message = format!("read: the host has no memory for {} `{}`", self.len, self.ty);
        Error::new(ErrorKind::OutOfMemory, message)
    }

    async fn into_slice<T>(self, out: &mut [T]) -> Result<()> {
        // SAFETY: the layouts are the same, and `fill` writes only whole, valid elements.
        let out =
            unsafe { std::slice::from_raw_parts_mut(out.as_mut_ptr().cast::<MaybeUninit<T>>(), out.len()) };
        self.fill(bytes::uninitialised(out)).await
    }
}
