//! What a pipeline's two ends share.
//!
//! An input slot goes from `free` to being filled, to `queued`, and with an output slot to `flying`. When its
//! chunk has landed it is free again, and the output slot is in `landed` until the consumer has finished with
//! it. Whichever end makes a step possible takes it. Nothing waits, and the stage does not run, under the
//! lock.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::{Arc, Mutex, MutexGuard};
use std::task::{Context, Poll, Waker, ready};
use std::time::Duration;

use web_time::Instant;

use super::alarm::Alarm;
use super::counters::{Counters, Meter};
use super::slot::{Fence, Slot};
use crate::backend::waiter::Wait;
use crate::runtime::recording::unrecorded;
use crate::runtime::watch::Watch;
use crate::support::lock;
use crate::{Device, Error, ErrorKind, Result};

/// Takes an input with so many items, and an output.
pub type StageFn<'a> = Box<dyn FnMut(&Slot, usize, &Slot) -> Result<usize> + Send + 'a>;

/// Whose waiting it counts as.
#[derive(Clone, Copy)]
pub enum End {
    Producer,
    Consumer,
    Neither,
}

pub struct InputChunk {
    pub slot: Slot,
    pub len: usize,
    /// When its first item came.
    pub since: Instant,
}

pub struct OutputChunk {
    pub slot: Slot,
    /// The places in the two streams of its chunk's items.
    pub inputs: Range<u64>,
    pub outputs: Range<u64>,
    /// How many of them the consumer has had.
    pub taken: usize,
}

struct Flight {
    input: InputChunk,
    output: Slot,
    made: usize,
    fence: Fence,
}

pub struct Ring<'a> {
    device: Device,
    pub chunk: usize,
    pub flush_after: Option<Duration>,
    state: Mutex<RingState<'a>>,
    alarm: Alarm,
    watch: Arc<Watch>,
}

#[derive(Default)]
pub struct RingState<'a> {
    free: VecDeque<Slot>,
    pub filling: Option<InputChunk>,
    queued: VecDeque<InputChunk>,
    flying: VecDeque<Flight>,
    /// How many of the latest of those the device may be holding back.
    unstarted: usize,
    pub landed: VecDeque<OutputChunk>,
    spare: VecDeque<Slot>,
    /// Slots that a failure has put out of use. Their copies may still be under way.
    grounded: Vec<Flight>,
    /// Nothing more may land.
    is_grounded: bool,
    /// It is `None` while a thread runs it.
    stage: Option<StageFn<'a>>,
    /// No input will be added. The consumer gets this after all that is on its way.
    ending: Option<Result<()>>,
    wakers: Vec<Waker>,
    pub meter: Meter,
}

/// The lock, which wakes whoever waits when it has been let go.
struct WakingGuard<'r, 'a>(Option<MutexGuard<'r, RingState<'a>>>);

impl<'a> std::ops::Deref for WakingGuard<'_, 'a> {
    type Target = RingState<'a>;

    fn deref(&self) -> &RingState<'a> {
        self.0.as_ref().expect("it is held until it is dropped")
    }
}

impl std::ops::DerefMut for WakingGuard<'_, '_> {
    fn deref_mut(&mut self) -> &mut Self::Target {
        self.0.as_mut().expect("it is held until it is dropped")
    }
}

impl Drop for WakingGuard<'_, '_> {
    fn drop(&mut self) {
        let wakers = self.0.take().map(|mut state| std::mem::take(&mut state.wakers));
        wakers.into_iter().flatten().for_each(Waker::wake);
    }
}

impl RingState<'_> {
    /// What the producer gets, once it may add nothing.
    pub fn check_open(&self) -> Result<()> {
        let finished = || Error::new(ErrorKind::Closed, "the pipeline has been finished");
        self.failure().and_then(|()| if self.ending.is_some() { Err(finished()) } else { Ok(()) })
    }

    pub fn failure(&self) -> Result<()> {
        self.ending.clone().unwrap_or(Ok(()))
    }

    /// Queues an input, unless it is empty or too late.
    pub fn send(&mut self, input: InputChunk) {
        if input.len > 0 && self.ending.is_none() {
            self.queued.push_back(input)
        } else {
            self.free.push_front(input.slot)
        }
    }

    pub fn flush(&mut self) {
        self.filling.take().into_iter().for_each(|input| self.send(input));
    }

    /// Ends it after the input so far.
    pub fn end(&mut self, ending: Result<()>) {
        self.flush();
        self.ending.get_or_insert(ending);
    }

    /// Ends it after the chunks that the stage has had.
    pub fn abandon(&mut self, error: Error) {
        let dropped = self.queued.drain(..).chain(self.filling.take());
        self.free.extend(dropped.map(|input| input.slot));
        self.ending = Some(Err(error));
    }

    /// Ends it after the chunks that have landed.
    pub fn ground(&mut self, error: Error) {
        self.abandon(error);
        self.grounded.extend(self.flying.drain(..));
        self.is_grounded = true;
    }

    pub fn release(&mut self, slot: Slot) {
        self.spare.push_back(slot);
    }

    fn land(&mut self) {
        let Some(Flight { input, output: slot, made, .. }) = self.flying.pop_front() else { return };
        let [inputs, outputs] = self.meter.count(input.len, made, input.since);
        self.free.push_back(input.slot);
        if made > 0 {
            self.landed.push_back(OutputChunk { slot, inputs, outputs, taken: 0 })
        } else {
            self.release(slot)
        }
    }

    /// How it has ended, once nothing more can land.
    fn outcome(&self) -> Option<Result<()>> {
        self.ending
            .clone()
            .filter(|_| self.queued.is_empty() && self.flying.is_empty() && self.stage.is_some())
    }

    pub fn has_room(&self) -> bool {
        !self.free.is_empty() || self.filling.is_some() || self.ending.is_some()
    }

    pub fn has_output(&self) -> bool {
        !self.landed.is_empty() || self.outcome().is_some()
    }

    /// Whether anything that has been sent has yet to land.
    pub fn is_busy(&self) -> bool {
        !self.flying.is_empty() || !self.queued.is_empty()
    }

    pub fn take_input(&mut self) -> Option<Result<InputChunk>> {
        let fresh = |slot| InputChunk { slot, len: 0, since: Instant::now() };
        self.check_open()
            .map(|()| self.filling.take().or_else(|| self.free.pop_front().map(fresh)))
            .transpose()
    }

    pub fn take_output(&mut self) -> Option<Result<Option<OutputChunk>>> {
        self.landed
            .pop_front()
            .map(|output| Ok(Some(output)))
            .or_else(|| self.outcome().map(|own| own.map(|()| None)))
    }
}

impl<'a> Ring<'a> {
    pub fn new(
        device: Device,
        watch: Arc<Watch>,
        stage: StageFn<'a>,
        inputs: Vec<Slot>,
        outputs: Vec<Slot>,
        chunk: usize,
        flush_after: Option<Duration>,
    ) -> Arc<Self> {
        let state = RingState {
            free: inputs.into(),
            spare: outputs.into(),
            stage: Some(stage),
            ..RingState::default()
        };
        Arc::new(Self {
            device,
            chunk,
            flush_after,
            state: Mutex::new(state),
            alarm: Alarm::default(),
            watch,
        })
    }

    pub fn counters(&self) -> Counters {
        self.look(|state| state.meter.counters)
    }

    pub fn look<T>(&self, look: impl FnOnce(&RingState<'a>) -> T) -> T {
        look(&lock(&self.state))
    }

    /// Makes a change, and then runs the stage on all that it can.
    pub fn change<T>(&self, change: impl FnOnce(&mut RingState<'a>) -> T) -> T {
        let mut state = WakingGuard(Some(lock(&self.state)));
        let changed = change(&mut state);
        while !state.queued.is_empty()
            && !state.spare.is_empty()
            && state.stage.is_some()
            && let (Some(input), Some(output)) = (state.queued.pop_front(), state.spare.pop_front())
        {
            let mut run = RunningStage { ring: self, stage: state.stage.take() };
            let mut flight = Flight { input, output, made: 0, fence: Fence::default() };
            let start = Instant::now();
            drop(state);
            let outcome = run.stage.as_mut().map_or(Ok(()), |stage| unrecorded(|| flight.launch(stage)));
            state = WakingGuard(Some(lock(&self.state)));
            state.stage = run.stage.take();
            state.meter.counters.launching += start.elapsed();
            // An earlier chunk may have failed meanwhile, and its error stands.
            if let Some(error) = outcome.clone().err().filter(|_| !state.is_grounded) {
                state.abandon(error);
            }
            if outcome.is_ok() && !state.is_grounded {
                state.flying.push_back(flight);
                state.unstarted += 1;
            } else {
                state.grounded.push(flight)
            }
        }
        // Starting work costs wgpu more than a small chunk does, so chunks gather until they are half of
        // those in flight.
        let starts = state.unstarted > 0 && 2 * state.unstarted >= state.flying.len();
        if starts {
            state.unstarted = 0;
        }
        drop(state);
        if starts {
            let start = Instant::now();
            // A failure has lost the device, which the chunks' fences will say.
            _ = self.device.flush();
            lock(&self.state).meter.counters.launching += start.elapsed();
        }
        changed
    }

    pub fn land_what_is_done(&self) {
        let is_idle = |state: &mut RingState| state.flying.is_empty().then_some(());
        _ = self.poll(End::Neither, &Context::from_waker(Waker::noop()), None, is_idle);
    }

    /// Lands chunks until `take` gives something. With no way to `wait`, it lands only those that are done.
    pub fn poll<T>(
        &self,
        end: End,
        context: &Context,
        wait: Option<Wait>,
        mut take: impl FnMut(&mut RingState<'a>) -> Option<T>,
    ) -> Poll<T> {
        loop {
            let mut state = lock(&self.state);
            let deadline = state
                .filling
                .as_ref()
                .zip(self.flush_after)
                .and_then(|(own, after)| own.since.checked_add(after));
            if deadline.is_some_and(|deadline| deadline <= Instant::now()) {
                drop(state);
                self.change(RingState::flush);
                continue;
            }
            if let Some(taken) = take(&mut state) {
                state.meter.resume(end);
                return Poll::Ready(taken);
            }
            state.meter.stall(end);
            let first = state.flying.front().map(|flight| flight.fence.clone());
            let landed = state.meter.counters.chunks;
            let suspends = wait == Some(Wait::Async) || wait.is_some() && first.is_none();
            if suspends && !state.wakers.iter().any(|waker| waker.will_wake(context.waker())) {
                state.wakers.push(context.waker().clone());
            }
            let Some(fence) = first else {
                if let Some(loss) = self.watch.loss(&state.wakers).filter(|_| state.ending.is_none()) {
                    WakingGuard(Some(state)).abandon(loss);
                    continue;
                }
                if suspends && let Some(deadline) = deadline {
                    self.alarm.set(deadline, state.wakers.clone());
                }
                return Poll::Pending;
            };
            drop(state);
            let outcome = ready!(fence.poll(&self.device, context, wait));
            // The other end may have landed it meanwhile.
            self.change(|state| match outcome {
                _ if state.meter.counters.chunks != landed || state.flying.is_empty() => {}
                Ok(()) => state.land(),
                Err(error) => state.ground(error),
            });
        }
    }
}

impl Flight {
    fn launch(&mut self, stage: &mut StageFn) -> Result<()> {
        let Self { input, output, made, fence } = self;
        input.slot.transfer(input.len, fence)?;
        *made = stage(&input.slot, input.len, output)?;
        output.transfer(*made, fence).and_then(|()| output.seal(fence))
    }
}

/// Puts the stage back if it panics, so that the other end is not left waiting.
struct RunningStage<'r, 'a> {
    ring: &'r Ring<'a>,
    stage: Option<StageFn<'a>>,
}

impl Drop for RunningStage<'_, '_> {
    fn drop(&mut self) {
        if let Some(stage) = self.stage.take() {
            let mut state = WakingGuard(Some(lock(&self.ring.state)));
            state.abandon(Error::new(ErrorKind::Closed, "the pipeline's stage has panicked"));
            state.stage = Some(stage);
        }
    }
}

impl std::fmt::Debug for Ring<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "chunks of {} on {}", self.chunk, self.device.name())
    }
}
