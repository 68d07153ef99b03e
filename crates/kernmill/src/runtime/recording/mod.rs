//! Launches that are written down once and started many times.
//!
//! While a thread records, its launches become [`Command`]s, and its copies become launches. The buffers that it
//! makes share a few blocks, which the recording keeps.

mod command;
pub mod recorder;

use std::fmt;
use std::sync::{Arc, Mutex};

pub use command::{Command, Reports, Touch};
use kernmill_compiler::passes::faults::page;
use kernmill_compiler::sorting::sort;
use recorder::{Recorder, Slot};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::buffer::Storage;
use super::ledger::{Entry, REPLAYED};
use super::pool::Lent;
use super::queue::Queue;
use crate::backend::{Handle, Span, lock};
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
}

/// Commands that share one page of reports.
struct Run {
    commands: Vec<Command>,
    /// For each, the earlier ones that it must wait for.
    after: Vec<Vec<usize>>,
    graph: Mutex<Option<Handle>>,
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
    #[track_caller]
    pub fn launch(&self) -> Result<()> {
        recorder::refuse("launching a recording")?;
        self.replay(&[])
    }

    /// `moved` has a whole buffer for each of the movable ones.
    pub(crate) fn replay(&self, moved: &[&Arc<Storage>]) -> Result<()> {
        let mut places = Vec::from_iter(self.slots.iter().map(|slot| (slot.allocation, &slot.spoilage)));
        for (slot, storage) in self.movable.iter().zip(moved) {
            slot.inspect(|&slot| places[slot] = (storage.allocation, &storage.spoilage));
        }
        self.device.with_queue(|Queue { ledger, backend, launches, .. }| {
            let backend = &mut **backend;
            if ledger.is_tracking() {
                let made = self.slots.iter().zip(&places).filter(|(slot, _)| slot.is_made);
                let writes = made.map(|(_, &(_, spoilage))| spoilage.clone()).collect();
                ledger.note(backend, [Entry { writes, replaces: true, ..Entry::default() }], None)?;
            }
            for Run { commands, after, graph } in &self.runs {
                let reports = || commands.iter().filter_map(|command| command.reports.as_ref());
                let page =
                    reports().next().map(|_| ledger.clear_slots(backend, reports().count())).transpose()?;
                let (is_tracked, is_timed) = (page.is_some() || ledger.is_tracking(), launches.are_timed());
                let (mut entries, mut slot) = (vec![], 0);
                backend.hold(!is_timed);
                let outcome = commands.iter().try_for_each(|command| {
                    let place =
                        |touch: &Touch<usize>| Span { allocation: places[touch.buffer].0, ..touch.span };
                    let spans: SmallVec<[_; 8]> = command.touches.iter().map(place).collect();
                    let reserved = command.reports.as_ref().and(page).map(|page| (page, slot, REPLAYED));
                    let found =
                        launches.run(backend, &command.name, |own| (command.work)(own, &spans, reserved))?;
                    let record = command.reports.as_ref().and_then(|reports| reports.record(reserved));
                    slot += usize::from(record.is_some());
                    if is_tracked || found.is_some() || !entries.is_empty() {
                        let touched =
                            command.touches.iter().map(|touch| (places[touch.buffer].1, touch.writes));
                        entries.push(Entry {
                            replaces: command.replaces,
                            record,
                            found,
                            ..Entry::of(touched)
                        });
                    }
                    Ok(())
                });
                outcome.and(backend.release(&mut lock(graph), after))?;
                ledger.note(backend, entries, reports().next_back().and_then(Reports::printer))?;
                ledger.catch_up()?;
            }
            Ok(())
        })
    }
}

impl Run {
    /// A run ends when the page is full, or has printed lines.
    fn all(commands: Vec<Command>, memory: impl Fn(usize) -> (bool, u64)) -> Vec<Self> {
        let (mut runs, mut slots) = (vec![vec![]], 0);
        for command in commands {
            slots += usize::from(command.reports.is_some());
            let ends = slots == page::SLOTS || command.reports.as_ref().is_some_and(|reports| reports.prints);
            let last = runs.len() - 1;
            runs[last].push(command);
            if ends {
                runs.push(vec![]);
                slots = 0;
            }
        }
        let run =
            |commands: Vec<_>| Self { after: order(&commands, &memory), commands, graph: Mutex::default() };
        runs.into_iter().filter(|commands| !commands.is_empty()).map(run).collect()
    }
}

/// What each command must wait for. Two buffers overlap if they have the same `memory`.
fn order(commands: &[Command], memory: impl Fn(usize) -> (bool, u64)) -> Vec<Vec<usize>> {
    // For each memory its last writer, and its readers since. Every command reads `None`, and an opaque one writes it.
    let mut users = FxHashMap::<_, (Option<usize>, Vec<usize>)>::default();
    let earlier = |(number, command): (usize, &Command)| {
        let touches = command.touches.iter().filter(|touch| touch.span.len > 0);
        let mut after = vec![];
        for (memory, writes) in
            touches.map(|touch| (Some(memory(touch.buffer)), touch.writes)).chain([(None, command.is_opaque)])
        {
            let (writer, readers) = users.entry(memory).or_default();
            after.extend(*writer);
            if writes {
                after.append(readers);
                *writer = Some(number);
            } else {
                readers.push(number);
            }
        }
        after.retain(|&other| other != number);
        sort(&mut after);
        after.dedup();
        after
    };
    commands.iter().enumerate().map(earlier).collect()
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
