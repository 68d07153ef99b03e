//! The end at which items go in.

use std::future::poll_fn;
use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker, ready};

use web_time::Instant;

use super::Counters;
use super::ring::{End, InputChunk, Ring, RingState};
use crate::backend::waiter::Wait;
use crate::{Element, Error, ErrorKind, Result};

/// The end of a [`Pipeline`](super::Pipeline) at which items go in. It is a `Sink` of `Vec`s too.
///
/// It waits for room, which only the consumer can make, so one thread that has both ends must use the `try_`
/// calls. Dropping it finishes the stream. Once the stream has failed, or the consumer has gone, each call
/// says so.
#[derive(Debug)]
pub struct Producer<'a, I> {
    pub(super) ring: Arc<Ring<'a>>,
    /// What the `Sink` has accepted, and how much of that is in.
    accepted: (Vec<I>, usize),
}

/// A chunk's memory, from which the device copies directly. It derefs to the items, and is meant only to be
/// written: it holds earlier items, and may be slow to read. Dropping it sends nothing.
pub struct InputSlot<'p, 'a, I> {
    ring: &'p Ring<'a>,
    /// It is open, and is `None` only as it is given back.
    input: Option<InputChunk>,
    item: PhantomData<&'p mut I>,
}

impl<'a, I> Producer<'a, I> {
    pub(super) fn new(ring: Arc<Ring<'a>>) -> Self {
        Self { ring, accepted: (vec![], 0) }
    }
}

impl<'a, I: Element> Producer<'a, I> {
    /// Waits for an empty slot, to fill in place. Items that were pushed are flushed first.
    #[cfg(not(target_family = "wasm"))]
    pub fn slot(&mut self) -> Result<InputSlot<'_, 'a, I>> {
        pollster::block_on(self.empty_slot(Wait::Blocking))
    }

    /// As `slot`.
    pub async fn slot_async(&mut self) -> Result<InputSlot<'_, 'a, I>> {
        self.empty_slot(Wait::Async).await
    }

    /// As `slot`, if there is one now. `Pending` wakes nothing.
    pub fn try_slot(&mut self) -> Poll<Result<InputSlot<'_, 'a, I>>> {
        let context = Context::from_waker(Waker::noop());
        ready!(self.poll_accepted(&context, None))?;
        self.flush()?;
        InputSlot::poll(&self.ring, &context, None)
    }

    async fn empty_slot(&mut self, wait: Wait) -> Result<InputSlot<'_, 'a, I>> {
        poll_fn(|context| self.poll_accepted(context, Some(wait))).await?;
        self.flush()?;
        poll_fn(|context| InputSlot::poll(&self.ring, context, Some(wait))).await
    }

    /// Copies in all of `items`, and waits for room as it must.
    #[cfg(not(target_family = "wasm"))]
    pub fn push(&mut self, items: &[I]) -> Result<()> {
        pollster::block_on(self.push_all(items, Wait::Blocking))
    }

    /// As `push`. If the future is dropped, only the first of the items may have gone in.
    pub async fn push_async(&mut self, items: &[I]) -> Result<()> {
        self.push_all(items, Wait::Async).await
    }

    /// Copies in as many of the first `items` as there is room for now, and says how many.
    pub fn try_push(&mut self, items: &[I]) -> Result<usize> {
        let context = Context::from_waker(Waker::noop());
        let mut pushed = 0;
        if self.poll_accepted(&context, None)?.is_pending() {
            return Ok(0);
        }
        _ = poll_push(&self.ring, (items, &mut pushed), &context, None)?;
        Ok(pushed)
    }

    async fn push_all(&mut self, items: &[I], wait: Wait) -> Result<()> {
        let mut pushed = 0;
        poll_fn(|context| self.poll_accepted(context, Some(wait))).await?;
        poll_fn(|context| poll_push(&self.ring, (items, &mut pushed), context, Some(wait))).await
    }

    fn poll_accepted(&mut self, context: &Context, wait: Option<Wait>) -> Poll<Result<()>> {
        let (items, pushed) = &mut self.accepted;
        if items.len() == *pushed {
            Poll::Ready(Ok(()))
        } else {
            poll_push(&self.ring, (items, pushed), context, wait)
        }
    }

    /// Sends the part-filled chunk, if there is one. It does not wait.
    pub fn flush(&mut self) -> Result<()> {
        self.ring.change(RingState::flush);
        self.ring.look(RingState::check_open)
    }

    /// Flushes, and ends the stream. The consumer still gets all that is on its way, and any later error.
    pub fn finish(mut self) -> Result<()> {
        self.flush()
    }

    /// What the pipeline has done so far.
    pub fn counters(&self) -> Counters {
        self.ring.counters()
    }
}

/// Copies in the items from `pushed` on, and counts them there.
fn poll_push<I: Element>(
    ring: &Ring,
    (items, pushed): (&[I], &mut usize),
    context: &Context,
    wait: Option<Wait>,
) -> Poll<Result<()>> {
    while *pushed < items.len() {
        let mut slot = ready!(InputSlot::<I>::poll(ring, context, wait))?;
        let count = slot.len().min(items.len() - *pushed);
        slot[..count].copy_from_slice(&items[*pushed..][..count]);
        *pushed += count;
        slot.give_back(count, false);
    }
    Poll::Ready(ring.look(RingState::check_open))
}

impl<'p, 'a, I: Element> InputSlot<'p, 'a, I> {
    /// The rest of the chunk that is being filled, or else an empty one.
    pub(super) fn poll(ring: &'p Ring<'a>, context: &Context, wait: Option<Wait>) -> Poll<Result<Self>> {
        let mut input = ready!(ring.poll(End::Producer, context, wait, RingState::take_input))?;
        input.slot.open::<I>().inspect_err(|error| ring.change(|state| state.abandon(error.clone())))?;
        Poll::Ready(Ok(Self { ring, input: Some(input), item: PhantomData }))
    }

    /// Sends its first `len` items as one chunk.
    pub fn send(mut self, len: usize) -> Result<()> {
        if len > self.len() {
            return Err(Error::invalid(format!("send: the slot has {} items, and not {len}", self.len())));
        }
        self.give_back(len, true);
        self.ring.look(RingState::check_open)
    }
}

impl<I> InputSlot<'_, '_, I> {
    fn give_back(&mut self, added: usize, sends: bool) {
        let Some(mut input) = self.input.take() else { return };
        input.slot.close();
        if input.len == 0 {
            input.since = Instant::now();
        }
        input.len += added;
        let is_overdue = self.ring.flush_after.is_some_and(|patience| input.since.elapsed() >= patience);
        let sends = sends || is_overdue || [0, self.ring.chunk].contains(&input.len);
        self.ring.change(|state| if sends { state.send(input) } else { state.filling = Some(input) });
    }

    fn items(&self) -> *mut [I] {
        let (start, filled) = self
            .input
            .as_ref()
            .map_or((std::ptr::dangling_mut(), self.ring.chunk), |own| (own.slot.start::<I>(), own.len));
        std::ptr::slice_from_raw_parts_mut(start.wrapping_add(filled), self.ring.chunk - filled)
    }
}

impl<I> Deref for InputSlot<'_, '_, I> {
    type Target = [I];

    fn deref(&self) -> &[I] {
        // SAFETY: the slot is open, and holds zeros or earlier items.
        unsafe { &*self.items() }
    }
}

impl<I> DerefMut for InputSlot<'_, '_, I> {
    fn deref_mut(&mut self) -> &mut [I] {
        // SAFETY: as above, and nothing else has it.
        unsafe { &mut *self.items() }
    }
}

impl<I> Drop for InputSlot<'_, '_, I> {
    fn drop(&mut self) {
        self.give_back(0, false);
    }
}

impl<I> std::fmt::Debug for InputSlot<'_, '_, I> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "InputSlot of {} items", self.len())
    }
}

/// A stream that was cut short must not pass for a whole one.
impl<I> Drop for Producer<'_, I> {
    fn drop(&mut self) {
        let ending = match self.accepted.0.len() - self.accepted.1 {
            _ if std::thread::panicking() => Err("the pipeline's producer has panicked".into()),
            0 => Ok(()),
            left => Err(format!(
                "the pipeline's producer was dropped with {left} items unsent: close the `Sink` first"
            )),
        };
        self.ring.change(|state| state.end(ending.map_err(|reason| Error::new(ErrorKind::Closed, reason))));
    }
}

impl<I> Unpin for Producer<'_, I> {}

impl<I: Element> futures_sink::Sink<Vec<I>> for Producer<'_, I> {
    type Error = Error;

    fn poll_ready(self: Pin<&mut Self>, context: &mut Context) -> Poll<Result<()>> {
        self.get_mut().poll_accepted(context, Some(Wait::Async))
    }

    fn start_send(self: Pin<&mut Self>, mut items: Vec<I>) -> Result<()> {
        let own = self.get_mut();
        items.splice(..0, own.accepted.0.drain(own.accepted.1..));
        own.accepted = (items, 0);
        own.try_push(&[]).map(drop)
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<Result<()>> {
        ready!(self.as_mut().poll_ready(context))?;
        self.ring.change(RingState::flush);
        Poll::Ready(self.ring.look(RingState::failure))
    }

    fn poll_close(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<Result<()>> {
        ready!(self.as_mut().poll_flush(context))?;
        self.ring.change(|state| state.end(Ok(())));
        Poll::Ready(Ok(()))
    }
}
