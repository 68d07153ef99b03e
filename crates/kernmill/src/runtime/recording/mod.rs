//! Launches that are written down once and started many times.
//!
//! While a thread records, its launches become [`Command`]s, and its copies become launches. The buffers that
//! it makes share a few blocks, which the recording keeps.

mod frozen;
pub mod loan;
pub(crate) mod recorder;
pub mod rehearsal;
mod reuse;
mod segment;
pub mod trace;
pub mod verdict;

use std::fmt;
use std::panic::Location;
use std::sync::Arc;

use loan::LoanTerm;
use recorder::RecordedBuffer;
pub use recorder::{Recorder, unrecorded};
use segment::{ReplayBuffer, Segment};
use trace::TraceId;
use verdict::Question;

use super::buffer::Storage;
use super::command::{Command, Start, Touch};
use super::ledger::LogEntry;
use super::observer::{self, Work};
use super::pool::SharedBlock;
use crate::backend::Span;
use crate::{Device, Error, Result};

/// Launches that start together, as one CUDA graph or one wgpu submit. [`Device::record`] makes one.
///
/// It keeps their buffers' memory until it is dropped.
#[must_use = "a recording runs only when it is launched"]
pub struct Recording {
    device: Device,
    buffers: Vec<RecordedBuffer>,
    /// The number of each buffer that a replay may put another in the place of.
    movable: Vec<Option<usize>>,
    segments: Vec<Segment>,
    blocks: Vec<Arc<SharedBlock>>,
    /// Those of the loans that its buffers were on.
    terms: Vec<LoanTerm>,
}

/// A command in a recording, which names its buffers by their numbers.
pub struct RecordedCommand {
    command: Command<'static>,
    start: Box<dyn Start>,
    touches: Vec<Touch<usize>>,
    /// The command gives a verdict, and its first buffer holds the question.
    pub question: Option<Question>,
    pub copies: Vec<Inheritance>,
}

/// Once its command has run, the ledger takes one buffer for a copy of another.
pub struct Inheritance {
    pub from: usize,
    pub to: usize,
}

impl Device {
    /// Writes down the launches, fills and copies that `launches` makes on this thread, and runs none of
    /// them.
    ///
    /// Each [`Recording::launch`] then does them all, on the same buffers as those are at the time, and with
    /// the same scalars. A fault still names its line. Within `launches`, waiting for the device is an error,
    /// and arrays are computed at once: [`compile`](crate::compile) is what records those.
    ///
    /// ```
    /// # use kernmill::prelude::*;
    /// #[kernel]
    /// fn double(x: &mut [u32]) {
    ///     x[thread::index()] *= 2;
    /// }
    ///
    /// let device = Device::best()?;
    /// let mut x = device.upload(&[1, 3])?;
    /// let thrice = device.record(|| (0..3).try_for_each(|_| double(&mut x).launch_each()))?;
    /// thrice.launch()?;
    /// thrice.launch()?;
    /// assert_eq!(x.read()?, [64, 192]);
    /// # Ok::<(), kernmill::Error>(())
    /// ```
    #[track_caller]
    pub fn record(&self, launches: impl FnOnce() -> Result<()>) -> Result<Recording> {
        self.with_queue_now("record", |_| Ok(()))?;
        let (outcome, recorder) = Recorder::new(self, TraceId::NONE).during(launches);
        let recording = recorder.finish(&[]);
        outcome.and(recording)
    }
}

impl Recording {
    fn empty(device: &Device) -> Self {
        Self {
            device: device.clone(),
            buffers: vec![],
            movable: vec![],
            segments: vec![],
            blocks: vec![],
            terms: vec![],
        }
    }

    /// Enqueues all of it, without waiting.
    ///
    /// If it uses the slices that a pipeline's stage or a custom operation was given, it is an error to
    /// launch it after that call has ended, since the next call gets others.
    #[track_caller]
    pub fn launch(&self) -> Result<()> {
        recorder::refuse("launching a recording")?;
        let line = Location::caller();
        let blame = |error: Error| error.reworded(|error| format!("launching a recording: {error} ({line})"));
        self.terms.iter().try_for_each(LoanTerm::check).map_err(blame)?;
        self.replay(&[])
    }

    /// `moved` has a whole buffer for each of the movable ones.
    pub(crate) fn replay(&self, moved: &[&Arc<Storage>]) -> Result<()> {
        self.enqueue(moved, true)
    }

    /// For a recording that runs only once, and so is not worth a graph or a submit of its own.
    fn replay_loosely(&self) -> Result<()> {
        self.enqueue(&[], false)
    }

    fn enqueue(&self, moved: &[&Arc<Storage>], together: bool) -> Result<()> {
        if let Some((observer, _pause)) = observer::pause() {
            let held = self.buffers.iter().filter_map(RecordedBuffer::held).chain(moved.iter().copied());
            let whole =
                |buffer: &Arc<Storage>| Span { allocation: buffer.allocation, start: 0, len: buffer.bytes };
            let touches =
                Vec::from_iter(held.map(|buffer| Touch { buffer, span: whole(buffer), writes: true }));
            observer.note(
                Work::Opaque("a recording or a compiled function that is run within a custom operation"),
                &touches,
            )?;
        }
        let mut replayed = Vec::from_iter(
            self.buffers
                .iter()
                .map(|own| ReplayBuffer { allocation: own.allocation, spoilage: &own.spoilage }),
        );
        for (number, storage) in self.movable.iter().zip(moved) {
            if let Some(number) = *number {
                replayed[number] =
                    ReplayBuffer { allocation: storage.allocation, spoilage: &storage.spoilage };
            }
        }
        self.device.with_queue(|queue| {
            if queue.ledger.is_tracking() {
                let made = self.buffers.iter().zip(&replayed).filter(|(recorded, _)| recorded.is_made);
                let writes = made.map(|(_, buffer)| buffer.spoilage.clone()).collect();
                let afresh = LogEntry { writes, replaces: true, ..LogEntry::default() };
                queue.ledger.note(&mut *queue.backend, [afresh], None)?;
            }
            self.segments.iter().try_for_each(|segment| segment.enqueue(queue, &replayed, together))
        })
    }
}

impl Drop for Recording {
    fn drop(&mut self) {
        self.blocks.drain(..).for_each(|block| self.device.queue().let_go(block));
    }
}

impl fmt::Debug for Recording {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let launches: usize = self.segments.iter().map(|segment| segment.commands.len()).sum();
        write!(f, "Recording of {launches} launches on {}", self.device.name())
    }
}

fn elsewhere(recorded: &Device, other: &Device) -> Error {
    Error::invalid(format!(
        "a recording on {} cannot hold work on {}",
        recorded.name(),
        other.in_place_of(recorded)
    ))
}
