//! The end at which items come out.

use std::future::poll_fn;
use std::marker::PhantomData;
use std::ops::{Deref, Range};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker, ready};

use super::Counters;
use super::ring::{End, OutputChunk, Ring, RingState};
use crate::backend::waiter::Wait;
use crate::runtime::bytes;
use crate::support::memory;
use crate::{Element, Error, ErrorKind, Result};

/// The end of a [`Pipeline`](super::Pipeline) at which items come out. It is a `Stream` of `Vec`s too, which
/// ends after an error.
///
/// Dropping it stops the stage, and gives the producer [`ErrorKind::Closed`].
#[derive(Debug)]
pub struct Consumer<'a, O> {
    pub(super) ring: Arc<Ring<'a>>,
    /// The `Stream` has given an error.
    has_failed: bool,
    item: PhantomData<fn() -> O>,
}

/// What the stage made of one chunk, where the device has put it. It derefs to the items, of which there are
/// some. Dropping it frees the slot.
pub struct OutputSlot<'c, 'a, O> {
    ring: &'c Ring<'a>,
    /// It is open, and is `None` only as it is given back.
    output: Option<OutputChunk>,
    item: PhantomData<&'c O>,
}

impl<'a, O: Element> Consumer<'a, O> {
    pub(super) fn new(ring: Arc<Ring<'a>>) -> Self {
        Self { ring, has_failed: false, item: PhantomData }
    }

    /// Waits for the next chunk's output, to read in place. It is `None` at the end.
    #[cfg(not(target_family = "wasm"))]
    pub fn slot(&mut self) -> Result<Option<OutputSlot<'_, 'a, O>>> {
        pollster::block_on(poll_fn(|context| OutputSlot::poll(&self.ring, context, Some(Wait::Blocking))))
    }

    /// As `slot`.
    pub async fn slot_async(&mut self) -> Result<Option<OutputSlot<'_, 'a, O>>> {
        poll_fn(|context| OutputSlot::poll(&self.ring, context, Some(Wait::Async))).await
    }

    /// As `slot`, if that need not wait. `Pending` wakes nothing: wait with [`progress`](Self::progress).
    pub fn try_slot(&mut self) -> Poll<Result<Option<OutputSlot<'_, 'a, O>>>> {
        OutputSlot::poll(&self.ring, &Context::from_waker(Waker::noop()), None)
    }

    /// Waits for some items, copies them to the start of `out`, and says how many. That is 0 at the end.
    #[cfg(not(target_family = "wasm"))]
    pub fn pull(&mut self, out: &mut [O]) -> Result<usize> {
        if out.is_empty() { Err(nowhere()) } else { Ok(self.slot()?.map_or(0, |slot| slot.copy_to(out))) }
    }

    /// As `pull`. Dropping the future loses nothing.
    pub async fn pull_async(&mut self, out: &mut [O]) -> Result<usize> {
        if out.is_empty() {
            Err(nowhere())
        } else {
            Ok(self.slot_async().await?.map_or(0, |slot| slot.copy_to(out)))
        }
    }

    /// As `pull`, if that need not wait. `Pending` wakes nothing: wait with [`progress`](Self::progress).
    pub fn try_pull(&mut self, out: &mut [O]) -> Poll<Result<usize>> {
        Poll::Ready(if out.is_empty() {
            Err(nowhere())
        } else {
            Ok(ready!(self.try_slot())?.map_or(0, |slot| slot.copy_to(out)))
        })
    }

    /// Waits until a `try_` call on one of the two ends may get further than it would have at this call: for
    /// output, the end, or room that a chunk with no output leaves. The future borrows nothing.
    pub fn progress(&self) -> impl Future<Output = ()> + Send + use<'a, O> {
        let ring = self.ring.clone();
        let had_room = ring.look(RingState::has_room);
        let has_moved =
            move |state: &mut RingState| (state.has_output() || state.has_room() && !had_room).then_some(());
        poll_fn(move |context| ring.poll(End::Consumer, context, Some(Wait::Async), has_moved))
    }

    /// What the pipeline has done so far.
    pub fn counters(&self) -> Counters {
        self.ring.counters()
    }
}

fn nowhere() -> Error {
    Error::invalid("pull: there must be room for an item, since 0 items mean the end")
}

impl<'c, 'a, O: Element> OutputSlot<'c, 'a, O> {
    fn poll(ring: &'c Ring<'a>, context: &Context, wait: Option<Wait>) -> Poll<Result<Option<Self>>> {
        let Some(mut output) = ready!(ring.poll(End::Consumer, context, wait, RingState::take_output))?
        else {
            return Poll::Ready(Ok(None));
        };
        let opened = output.slot.open::<O>().and_then(|()| {
            let len = if output.taken == 0 && O::TYPE.has_invalid_values() {
                output.len() * size_of::<O>()
            } else {
                0
            };
            // SAFETY: the slot is open, and the device has written these bytes.
            bytes::validate(&O::TYPE, unsafe { std::slice::from_raw_parts(output.slot.start(), len) })
        });
        opened.inspect_err(|error| {
            ring.change(|state| (state.landed.clear(), state.ground(error.clone())).1)
        })?;
        Poll::Ready(Ok(Some(Self { ring, output: Some(output), item: PhantomData })))
    }

    /// The places in the input stream of the chunk's new items.
    pub fn inputs(&self) -> Range<u64> {
        self.output.as_ref().map_or(0..0, |output| output.inputs.clone())
    }

    /// The places in the output stream of all that the stage made of the chunk. The slot has the last of
    /// them.
    pub fn outputs(&self) -> Range<u64> {
        self.output.as_ref().map_or(0..0, |output| output.outputs.clone())
    }

    /// Copies as many items as fit to the start of `out`, says how many, and leaves the rest to come next.
    pub fn copy_to(mut self, out: &mut [O]) -> usize {
        let count = self.len().min(out.len());
        out[..count].copy_from_slice(&self[..count]);
        self.give_back(count);
        count
    }
}

impl OutputChunk {
    /// How many items the consumer has yet to have.
    fn len(&self) -> usize {
        (self.outputs.end - self.outputs.start) as usize - self.taken
    }
}

impl<O> OutputSlot<'_, '_, O> {
    fn give_back(&mut self, taken: usize) {
        let Some(mut output) = self.output.take() else { return };
        output.slot.close();
        output.taken += taken;
        self.ring.change(|state| {
            if output.len() > 0 { state.landed.push_front(output) } else { state.release(output.slot) }
        });
    }
}

impl<O> Deref for OutputSlot<'_, '_, O> {
    type Target = [O];

    fn deref(&self) -> &[O] {
        let Some(output) = &self.output else { return &[] };
        // SAFETY: the slot is open, and its items are valid.
        unsafe { std::slice::from_raw_parts(output.slot.start::<O>().add(output.taken), output.len()) }
    }
}

impl<O> Drop for OutputSlot<'_, '_, O> {
    fn drop(&mut self) {
        self.give_back(self.len());
    }
}

impl<O> std::fmt::Debug for OutputSlot<'_, '_, O> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "OutputSlot of {} items", self.len())
    }
}

impl<O> Drop for Consumer<'_, O> {
    fn drop(&mut self) {
        let gone = Error::new(ErrorKind::Closed, "the pipeline's consumer has gone");
        self.ring.change(|state| state.ground(state.failure().err().unwrap_or(gone)));
    }
}

impl<O: Element> futures_core::Stream for Consumer<'_, O> {
    type Item = Result<Vec<O>>;

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<Option<Self::Item>> {
        if self.has_failed {
            return Poll::Ready(None);
        }
        let next = ready!(OutputSlot::poll(&self.ring, context, Some(Wait::Async)))
            .and_then(|slot| slot.map(|slot| memory::copied(&slot)).transpose());
        self.has_failed = next.is_err();
        Poll::Ready(next.transpose())
    }
}
