//! Launches that are written down once and started many times.
//!
//! While a thread records, its launches become [`Command`]s, and its copies become launches. The buffers that it
//! makes share a few blocks, which the recording keeps.

mod command;
pub mod loan;
pub mod recorder;
mod run;

use std::fmt;
use std::panic::Location;
use std::sync::Arc;

pub use command::{Command, Recorded, Reports, Touch};
use loan::Term;
use recorder::{Recorder, Slot};
use run::{Place, Run};

use super::buffer::Storage;
use super::ledger::Entry;
use super::pool::Lent;
use crate::{Device, Error, Result};

/// Launches that start together, as one CUDA graph or one wgpu submit. [`Device::record`] makes one.
///
/// It keeps their buffers' memory until it is dropped.
#[must_use = "a recording runs only when it is launched"]
pub struct Recording {
    device: Device,
    slots: Vec<Slot>,
    /// The slot of each buffer that a replay may put another in the place of.
    movable: Vec<Option<usize>>,
    runs: Vec<Run>,
    blocks: Vec<Arc<Lent>>,
    /// Those of the loans that its buffers were on.
    terms: Vec<Term>,
}

impl Device {
    /// Writes down the launches, fills and copies that `launches` makes on this thread, and runs none of them.
    ///
    /// Each [`Recording::launch`] then does them all, on the same buffers as those are at the time, and with the
    /// same scalars. A fault still names its line. Within `launches`, waiting for the device is an error, and arrays
    /// are computed at once: [`compile`](crate::compile) is what records those.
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
        recorder::refuse("record")?;
        self.with_queue(|_| Ok(()))?;
        let (outcome, recorder) = Recorder::new(self, false).during(launches);
        let recording = recorder.finish(&[]);
        outcome.and(recording)
    }
}

impl Recording {
    /// Enqueues all of it, without waiting.
    ///
    /// If it uses the slices that a pipeline's stage or a custom operation was given, it is an error to launch it after
    /// that call has ended, since the next call gets others.
    #[track_caller]
    pub fn launch(&self) -> Result<()> {
        recorder::refuse("launching a recording")?;
        let line = Location::caller();
        let blame = |error: Error| error.reworded(|error| format!("launching a recording: {error} ({line})"));
        self.terms.iter().try_for_each(Term::check).map_err(blame)?;
        self.replay(&[])
    }

    /// `moved` has a whole buffer for each of the movable ones.
    pub(crate) fn replay(&self, moved: &[&Arc<Storage>]) -> Result<()> {
        self.enqueue(moved, true)
    }

    /// For a recording that runs only once, and so is not worth a graph or a submit of its own.
    pub(crate) fn replay_loosely(&self) -> Result<()> {
        self.enqueue(&[], false)
    }

    fn enqueue(&self, moved: &[&Arc<Storage>], together: bool) -> Result<()> {
        let mut places = Vec::from_iter(
            self.slots.iter().map(|slot| Place { allocation: slot.allocation, spoilage: &slot.spoilage }),
        );
        for (slot, storage) in self.movable.iter().zip(moved) {
            if let Some(slot) = *slot {
                places[slot] = Place { allocation: storage.allocation, spoilage: &storage.spoilage };
            }
        }
        self.device.with_queue(|queue| {
            if queue.ledger.is_tracking() {
                let made = self.slots.iter().zip(&places).filter(|(slot, _)| slot.is_made);
                let writes = made.map(|(_, place)| place.spoilage.clone()).collect();
                let afresh = Entry { writes, replaces: true, ..Entry::default() };
                queue.ledger.note(&mut *queue.backend, [afresh], None)?;
            }
            self.runs.iter().try_for_each(|run| run.enqueue(queue, &places, together))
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
        let launches: usize = self.runs.iter().map(|run| run.commands.len()).sum();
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
