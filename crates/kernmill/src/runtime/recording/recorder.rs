//! The recording that this thread is making.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use rustc_hash::{FxHashMap, FxHashSet};

use super::loan::Term;
use super::{Command, Recorded, Recording, Run, Touch, elsewhere};
use crate::backend::{Allocation, Span};
use crate::runtime::buffer::Storage;
use crate::runtime::caller;
use crate::runtime::ledger::Spoilage;
use crate::runtime::pool::{Block, Lent};
use crate::{Device, Error, Result};

/// Launches that share a block cannot run side by side, so small blocks are shared only when there are many.
const SMALL: usize = 64 << 10;
const MANY: usize = 256;

thread_local! {
    static CURRENT: RefCell<Option<Recorder>> = const { RefCell::new(None) };
    /// The number of the one in `CURRENT`, or zero.
    static NUMBER: Cell<u64> = const { Cell::new(0) };
}

/// A buffer that a recording uses.
pub struct Slot {
    pub allocation: Allocation,
    pub spoilage: Spoilage,
    /// It was made within the recording, so each replay starts it afresh.
    pub is_made: bool,
    /// Any other is kept alive.
    held: Option<Arc<Storage>>,
    /// Its address is among some launch's scalars, so it cannot be moved.
    is_pinned: bool,
}

pub struct Recorder {
    number: u64,
    /// It is of a function of arrays.
    traces: bool,
    commands: Vec<Recorded>,
    /// It has no runs yet, but has the slots and blocks.
    recording: Recording,
    /// Each slot's number, by the address of its spoilage.
    numbers: FxHashMap<usize, usize>,
    /// Those of the blocks, with the one that was handed out longest ago first.
    turns: VecDeque<usize>,
    /// The first thing that was refused, whether or not the caller noticed.
    error: Option<Error>,
}

/// Puts a recorder back in place, after a panic too.
struct Displaced(Option<Recorder>);

fn replace(recorder: Option<Recorder>) -> Option<Recorder> {
    NUMBER.set(recorder.as_ref().map_or(0, |recorder| recorder.number));
    CURRENT.replace(recorder)
}

impl Drop for Displaced {
    fn drop(&mut self) {
        replace(self.0.take());
    }
}

pub fn is_on() -> bool {
    NUMBER.get() != 0
}

/// The number of the trace that this thread is making, or zero.
pub fn trace() -> u64 {
    with(|recorder| if recorder.traces { recorder.number } else { 0 }).unwrap_or(0)
}

fn with<T>(work: impl FnOnce(&mut Recorder) -> T) -> Option<T> {
    if is_on() { CURRENT.with_borrow_mut(|recorder| recorder.as_mut().map(work)) } else { None }
}

/// Does `work` for real.
pub fn unrecorded<T>(work: impl FnOnce() -> T) -> T {
    let _displaced = is_on().then(|| Displaced(replace(None)));
    work()
}

/// For what needs the results of earlier work, or is work that cannot be written down.
#[track_caller]
pub fn refuse(operation: &str) -> Result<()> {
    let line = caller::line();
    let refusal = with(|recorder| {
        let within = if recorder.traces { "a function that `compile` traces" } else { "a recording" };
        let error = Error::invalid(format!(
            "{operation}: it cannot be done within {within}, where nothing runs yet ({line})"
        ));
        recorder.error.get_or_insert(error.clone());
        error
    });
    refusal.map_or(Ok(()), Err)
}

pub fn add(device: &Device, command: Command<&Arc<Storage>>) -> Result<()> {
    with(|recorder| recorder.add(device, command)).unwrap_or(Ok(()))
}

/// Has `change` add to the latest command. It is given the numbers of `buffers`.
pub fn amend(buffers: &[&Arc<Storage>], change: impl FnOnce(&mut Recorded, Vec<usize>)) {
    with(|recorder| {
        let numbers = buffers.iter().map(|buffer| recorder.slot(buffer, false).0).collect();
        recorder.commands.last_mut().map(|latest| change(latest, numbers))
    });
}

/// Keeps a buffer where it is.
pub fn pin(storage: &Arc<Storage>) {
    with(|recorder| recorder.slot(storage, false).1.is_pinned = true);
}

/// Whether the buffer was made within the trace that this thread is making.
pub fn is_traced(storage: &Storage) -> bool {
    with(|recorder| recorder.traces && recorder.find(storage).is_some_and(|slot| slot.is_made)) == Some(true)
}

/// A block that no live buffer has, or else the one that `take` gives. `None` unless `device` is being recorded.
pub fn lend(
    device: &Device,
    bytes: usize,
    take: impl FnOnce() -> Result<Block>,
) -> Option<Result<Arc<Lent>>> {
    with(|recorder| (recorder.recording.device == *device).then(|| recorder.lend(bytes, take))).flatten()
}

/// Notes a buffer over a block that [`lend`] gave.
pub fn note_made(storage: &Arc<Storage>) {
    with(|recorder| recorder.slot(storage, true).0);
}

impl Recorder {
    pub fn new(device: &Device, traces: bool) -> Self {
        static LAST: AtomicU64 = AtomicU64::new(0);
        let (slots, movable, runs, blocks, terms) = Default::default();
        let recording = Recording { device: device.clone(), slots, movable, runs, blocks, terms };
        let (commands, numbers, turns) = Default::default();
        Self {
            number: 1 + LAST.fetch_add(1, Relaxed),
            traces,
            commands,
            recording,
            numbers,
            turns,
            error: None,
        }
    }

    pub fn during<T>(self, work: impl FnOnce() -> T) -> (T, Self) {
        let _displaced = Displaced(replace(Some(self)));
        (work(), replace(None).expect("whatever displaces it puts it back"))
    }

    fn find(&self, storage: &Storage) -> Option<&Slot> {
        self.numbers.get(&storage.spoilage.address()).map(|&number| &self.recording.slots[number])
    }

    pub fn is_pinned(&self, storage: &Storage) -> bool {
        self.find(storage).is_some_and(|slot| slot.is_pinned)
    }

    pub fn has_made(&self, storage: &Storage) -> bool {
        self.find(storage).is_some_and(|slot| slot.is_made)
    }

    fn slot(&mut self, storage: &Arc<Storage>, is_made: bool) -> (usize, &mut Slot) {
        let Recording { slots, terms, .. } = &mut self.recording;
        let number = *self.numbers.entry(storage.spoilage.address()).or_insert_with(|| {
            // A trace holds only arrays, which never change, and its replays bring their own.
            if !self.traces {
                terms.extend(Term::of(storage));
            }
            let (spoilage, held) = (storage.spoilage.clone(), (!is_made).then(|| storage.clone()));
            slots.push(Slot { allocation: storage.allocation, spoilage, is_made, held, is_pinned: false });
            slots.len() - 1
        });
        (number, &mut slots[number])
    }

    fn add(&mut self, device: &Device, command: Command<&Arc<Storage>>) -> Result<()> {
        if *device != self.recording.device {
            return Err(self.error.get_or_insert_with(|| elsewhere(&self.recording.device, device)).clone());
        }
        let Command { name, work, touches, replaces, is_opaque, reports } = command;
        // Two imports of one tensor are the same memory under different names.
        let is_opaque = is_opaque || touches.iter().any(|touch| touch.buffer.is_imported());
        let numbered = |Touch { buffer, span, writes }: Touch<&Arc<Storage>>| {
            buffer.is_rewritten.fetch_or(writes, Relaxed);
            buffer.is_recorded.fetch_or(!self.traces, Relaxed);
            Touch { buffer: self.slot(buffer, false).0, span, writes }
        };
        let touches = touches.into_iter().map(numbered).collect();
        let command = Command { name, work, touches, replaces, is_opaque, reports };
        self.commands.push(Recorded { command, question: None, copies: vec![] });
        Ok(())
    }

    fn lend(&mut self, bytes: usize, take: impl FnOnce() -> Result<Block>) -> Result<Arc<Lent>> {
        let Recording { device, blocks, .. } = &mut self.recording;
        let fits = |&number: &usize| {
            Arc::strong_count(&blocks[number]) == 1
                && (bytes..=2 * bytes.max(256)).contains(&blocks[number].block.bytes)
        };
        let free = self.turns.iter().position(fits).filter(|_| bytes > SMALL || blocks.len() > MANY);
        let number = match free.and_then(|turn| self.turns.remove(turn)) {
            Some(number) => number,
            None => {
                let Block { allocation, bytes } = blocks.push_mut(Lent::new(take()?)).block;
                // A buffer that outlives the recording can be read before the first replay.
                device.with_queue(|queue| queue.backend.clear(Span { allocation, start: 0, len: bytes }))?;
                blocks.len() - 1
            }
        };
        self.turns.push_back(number);
        Ok(blocks[number].clone())
    }

    /// Each replay may put other buffers in place of those of `movable` that are not pinned.
    pub fn finish(self, movable: &[&Arc<Storage>]) -> Result<Recording> {
        let Self { commands, mut recording, numbers, error, .. } = self;
        let number = |storage: &&Arc<Storage>| numbers.get(&storage.spoilage.address()).copied();
        let Recording { device, slots, blocks, .. } = &mut recording;
        let movable =
            Vec::from_iter(movable.iter().map(|own| number(own).filter(|&own| !slots[own].is_pinned)));
        let moves = FxHashSet::from_iter(movable.iter().flatten().copied());
        moves.iter().for_each(|&number| slots[number].held = None);
        let staying = (0..slots.len()).filter(|number| !moves.contains(number));
        let needed = FxHashSet::from_iter(staying.map(|number| slots[number].allocation));
        for block in blocks.extract_if(.., |lent| !needed.contains(&lent.block.allocation)) {
            device.queue().let_go(block);
        }
        let memory = |slot: usize| {
            if moves.contains(&slot) { (true, slot as u64) } else { (false, slots[slot].allocation.0) }
        };
        (recording.runs, recording.movable) = (Run::all(commands, memory), movable);
        error.map_or(Ok(recording), Err)
    }
}
