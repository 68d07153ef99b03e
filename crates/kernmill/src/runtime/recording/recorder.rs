//! The recording that this thread is making.
//!
//! Outside this folder, it is consulted only where work reaches a device.
//! [`command`](crate::runtime::command) and [`call`](crate::runtime::call) hand it launches, and have it
//! [`refuse`] whatever would wait. [`buffer`](crate::runtime::buffer) has it [`allocate`].

use std::cell::{Cell, RefCell};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use rustc_hash::{FxHashMap, FxHashSet};

use super::loan::LoanTerm;
use super::rehearsal::CompileJob;
use super::reuse::Reuse;
use super::segment::{Resource, Segment};
use super::trace::TraceId;
use super::{RecordedCommand, Recording, elsewhere};
use crate::backend::{Allocation, Span};
use crate::runtime::buffer::{Origin, Storage};
use crate::runtime::command::{Command, Start, Touch};
use crate::runtime::ledger::Spoilage;
use crate::runtime::pool::{Block, SharedBlock};
use crate::support::caller;
use crate::{Buffer, Device, Error, Result};

/// Launches that share a block cannot run side by side, so small blocks are shared only when there are many.
const SMALL: usize = 64 << 10;
const MANY: usize = 256;
/// Where a rehearsal's buffers claim to be. It is aligned as any allocation is.
const NOWHERE: Allocation = Allocation(1 << 16);

/// What becomes of this thread's launches.
#[derive(Clone, Copy, PartialEq)]
pub enum LaunchMode {
    Running,
    Recording,
    /// See [`rehearsal`](super::rehearsal).
    Rehearsing,
}

thread_local! {
    static CURRENT: RefCell<Option<Recorder>> = const { RefCell::new(None) };
    /// That of `CURRENT`. It has no destructor, and so is quicker to read.
    static MODE: Cell<LaunchMode> = const { Cell::new(LaunchMode::Running) };
}

/// A buffer that a recording uses.
pub struct RecordedBuffer {
    pub allocation: Allocation,
    pub spoilage: Spoilage,
    /// It was made within the recording, so each replay starts it afresh.
    pub is_made: bool,
    /// Any other is kept alive.
    held: Option<Arc<Storage>>,
}

impl RecordedBuffer {
    pub fn held(&self) -> Option<&Arc<Storage>> {
        self.held.as_ref()
    }
}

pub struct Recorder {
    /// `NONE` unless it records a function of arrays.
    trace: TraceId,
    commands: Vec<RecordedCommand>,
    /// A rehearsal keeps these, and no commands.
    jobs: Option<Vec<CompileJob>>,
    /// It has no segments yet, but has the buffers and blocks.
    recording: Recording,
    /// Each buffer's number, by the address of its spoilage.
    numbers: FxHashMap<usize, usize>,
    reuse: Reuse,
    /// The first thing that was refused, whether or not the caller noticed.
    error: Option<Error>,
}

/// Puts a recorder back in place, after a panic too.
struct Displaced(Option<Recorder>);

fn replace(recorder: Option<Recorder>) -> Option<Recorder> {
    MODE.set(match &recorder {
        None => LaunchMode::Running,
        Some(Recorder { jobs: None, .. }) => LaunchMode::Recording,
        Some(_) => LaunchMode::Rehearsing,
    });
    CURRENT.replace(recorder)
}

impl Drop for Displaced {
    fn drop(&mut self) {
        replace(self.0.take());
    }
}

#[inline]
pub fn mode() -> LaunchMode {
    MODE.get()
}

#[inline]
pub fn is_on() -> bool {
    mode() != LaunchMode::Running
}

/// The trace that this thread is making, if any.
pub fn trace() -> TraceId {
    with(|recorder| recorder.trace).unwrap_or(TraceId::NONE)
}

fn with<T>(work: impl FnOnce(&mut Recorder) -> T) -> Option<T> {
    if is_on() { CURRENT.with_borrow_mut(|recorder| recorder.as_mut().map(work)) } else { None }
}

/// Does `work` for real, unless this is a rehearsal, whose buffers must never reach the device.
pub fn unrecorded<T>(work: impl FnOnce() -> T) -> T {
    let _displaced = (mode() == LaunchMode::Recording).then(|| Displaced(replace(None)));
    work()
}

/// For what needs the results of earlier work, or is work that cannot be written down.
#[track_caller]
pub fn refuse(operation: &str) -> Result<()> {
    let line = caller::line();
    let refusal = with(|recorder| {
        let within = if recorder.is_tracing() { "a function that `compile` traces" } else { "a recording" };
        let error = Error::invalid(format!(
            "{operation}: it cannot be done within {within}, where nothing runs yet ({line})"
        ));
        recorder.error.get_or_insert(error.clone());
        error
    });
    refusal.map_or(Ok(()), Err)
}

pub fn add(
    device: &Device,
    command: &Command,
    touches: &[Touch<&Arc<Storage>>],
    start: Box<dyn Start>,
) -> Result<()> {
    if mode() == LaunchMode::Rehearsing {
        return Ok(());
    }
    with(|recorder| recorder.add(device, command.recorded(), touches, start)).unwrap_or(Ok(()))
}

pub fn add_job(job: CompileJob) {
    with(|recorder| recorder.jobs.as_mut().map(|jobs| jobs.push(job)));
}

/// Has `change` add to the latest command. It is given the numbers of `buffers`.
pub(super) fn amend(buffers: &[&Arc<Storage>], change: impl FnOnce(&mut RecordedCommand, Vec<usize>)) {
    with(|recorder| {
        let numbers = buffers.iter().map(|buffer| recorder.number_of(buffer, false)).collect();
        recorder.commands.last_mut().map(|latest| change(latest, numbers))
    });
}

/// A buffer for the recording, or `None` unless `device` is being recorded. `take` gives a new block.
pub fn allocate(
    device: &Device,
    bytes: usize,
    take: impl FnOnce() -> Result<Block>,
) -> Option<Result<Buffer<u8>>> {
    if mode() == LaunchMode::Rehearsing {
        return Some(Ok(Buffer::over(device, NOWHERE, 0, bytes, Origin::Rehearsal)));
    }
    with(|recorder| (recorder.recording.device == *device).then(|| recorder.allocate(bytes, take))).flatten()
}

impl Recorder {
    /// Whether this thread may start one.
    pub fn can_start() -> bool {
        !is_on()
    }

    pub fn new(device: &Device, trace: TraceId) -> Self {
        Self {
            trace,
            commands: vec![],
            jobs: None,
            recording: Recording::empty(device),
            numbers: FxHashMap::default(),
            reuse: Reuse::default(),
            error: None,
        }
    }

    /// Holds a stand-in for one of a trace's inputs. They come before all other buffers.
    pub fn add_input(&mut self, storage: &Arc<Storage>) {
        self.number_of(storage, false);
    }

    /// The first so many buffers, which [`add_input`](Self::add_input) has added.
    pub fn inputs(&self, count: usize) -> Vec<Arc<Storage>> {
        self.recording.buffers[..count].iter().filter_map(|buffer| buffer.held.clone()).collect()
    }

    pub fn during<T>(self, work: impl FnOnce() -> T) -> (T, Self) {
        let _displaced = Displaced(replace(Some(self)));
        (work(), replace(None).expect("whatever displaces it puts it back"))
    }

    /// The code that `launches` would need.
    pub(super) fn rehearse(device: &Device, launches: &dyn Fn()) -> Vec<CompileJob> {
        let ((), recorder) = Self { jobs: Some(vec![]), ..Self::new(device, TraceId::NONE) }.during(launches);
        recorder.jobs.unwrap_or_default()
    }

    fn is_tracing(&self) -> bool {
        self.trace != TraceId::NONE
    }

    /// It adds the buffer to the recording if it is new.
    fn number_of(&mut self, storage: &Arc<Storage>, is_made: bool) -> usize {
        let is_tracing = self.is_tracing();
        let Recording { buffers, terms, .. } = &mut self.recording;
        *self.numbers.entry(storage.spoilage.address()).or_insert_with(|| {
            // A trace holds only arrays, which never change, and its replays bring their own.
            if !is_tracing {
                terms.extend(LoanTerm::of(storage));
            }
            buffers.push(RecordedBuffer {
                allocation: storage.allocation,
                spoilage: storage.spoilage.clone(),
                is_made,
                held: (!is_made).then(|| storage.clone()),
            });
            buffers.len() - 1
        })
    }

    fn add(
        &mut self,
        device: &Device,
        mut command: Command<'static>,
        touches: &[Touch<&Arc<Storage>>],
        start: Box<dyn Start>,
    ) -> Result<()> {
        if *device != self.recording.device {
            return Err(self.error.get_or_insert_with(|| elsewhere(&self.recording.device, device)).clone());
        }
        // Two imports of one tensor are the same memory under different names.
        command.is_opaque |= touches.iter().any(|touch| touch.buffer.is_imported());
        let numbered = |touch: &Touch<&Arc<Storage>>| {
            touch.buffer.is_rewritten.fetch_or(touch.writes, Relaxed);
            touch.buffer.is_recorded.fetch_or(!self.is_tracing(), Relaxed);
            touch.of(self.number_of(touch.buffer, false))
        };
        let touches = touches.iter().map(numbered).collect();
        self.commands.push(RecordedCommand { command, start, touches, question: None, copies: vec![] });
        Ok(())
    }

    fn allocate(&mut self, bytes: usize, take: impl FnOnce() -> Result<Block>) -> Result<Buffer<u8>> {
        let shared = self.free_block(bytes, take)?;
        let allocation = shared.block.allocation;
        let buffer = Buffer::over(&self.recording.device, allocation, 0, bytes, Origin::Shared(Some(shared)));
        let buffer = buffer.made_in(self.trace);
        self.number_of(buffer.storage(), true);
        Ok(buffer)
    }

    /// A block that no live buffer has, or else the one that `take` gives.
    fn free_block(&mut self, bytes: usize, take: impl FnOnce() -> Result<Block>) -> Result<Arc<SharedBlock>> {
        let Recording { device, blocks, .. } = &mut self.recording;
        let may_share = bytes > SMALL || blocks.len() > MANY;
        let number = match may_share.then(|| self.reuse.take(blocks, bytes)).flatten() {
            Some(number) => number,
            None => {
                let Block { allocation, bytes } = blocks.push_mut(SharedBlock::new(take()?)).block;
                // A buffer that outlives the recording can be read before the first replay.
                device.with_queue(|queue| queue.backend.clear(Span { allocation, start: 0, len: bytes }))?;
                blocks.len() - 1
            }
        };
        self.reuse.hand_out(number);
        Ok(blocks[number].clone())
    }

    /// Each replay may put other buffers in place of those of `movable` that are not pinned.
    pub fn finish(self, movable: &[&Arc<Storage>]) -> Result<Recording> {
        let Self { commands, mut recording, numbers, error, .. } = self;
        let Recording { device, buffers, blocks, .. } = &mut recording;
        let unless_pinned = |storage: &&Arc<Storage>| {
            numbers.get(&storage.spoilage.address()).copied().filter(|_| !storage.is_pinned())
        };
        let movable = Vec::from_iter(movable.iter().map(unless_pinned));
        let moves = FxHashSet::from_iter(movable.iter().flatten().copied());
        moves.iter().for_each(|&number| buffers[number].held = None);

        let staying = (0..buffers.len()).filter(|number| !moves.contains(number));
        let needed = FxHashSet::from_iter(staying.map(|number| buffers[number].allocation));
        for block in blocks.extract_if(.., |shared| !needed.contains(&shared.block.allocation)) {
            device.queue().let_go(block);
        }
        let memory = |number: usize| match moves.contains(&number) {
            true => Resource::Movable(number),
            false => Resource::Fixed(buffers[number].allocation),
        };
        recording.segments = Segment::split(commands, memory);
        recording.movable = movable;
        error.map_or(Ok(recording), Err)
    }
}
