//! One launch of any kind: a generated kernel, a raw one, or an operation that the back end has its own code
//! for.
//!
//! [`Device::submit`] either runs a command or hands it to this thread's recording. A launch whose code is in
//! the cache calls [`Command::run`] itself, under the lock that it already holds.

use std::borrow::Cow;
use std::sync::Arc;

use smallvec::SmallVec;

use super::buffer::Storage;
use super::label;
use super::ledger::{Ledger, LogEntry, ReportSlot, Spoilage};
use super::observer::{self, Work};
use super::profile::Launches;
use super::queue::Queue;
use super::recording::recorder::{self, LaunchMode};
use super::report::Reports;
use crate::backend::{Backend, Span};
use crate::{Device, Element, Error, Result, Slice};

/// What the queue, the ledger and a recording need to know of a launch.
pub struct Command<'a> {
    pub name: Cow<'a, str>,
    pub spoils: Spoils,
    /// It may reach memory beyond its touches, so nothing may run beside it.
    pub is_opaque: bool,
    pub reports: Option<Cow<'a, Reports>>,
}

/// When a command passes on an earlier fault to the buffers that it writes.
#[derive(Clone, Copy, PartialEq)]
pub enum Spoils {
    /// If any of its buffers is spoiled.
    ByAnyBuffer,
    /// If one that it reads is. It writes every byte of the others, so what spoiled those no longer counts.
    ByInputs,
    /// It changes nothing if its inputs are spoiled.
    Never,
}

/// The part of a buffer that a command reads or writes.
#[derive(Clone, Copy)]
pub struct Touch<B> {
    pub buffer: B,
    pub span: Span,
    pub writes: bool,
}

impl<B> Touch<B> {
    /// The same, with another way to name the buffer.
    pub fn of<C>(&self, buffer: C) -> Touch<C> {
        Touch { buffer, span: self.span, writes: self.writes }
    }
}

/// Starts a command on its touches' spans, which a replay may have moved. It gives any fault that the back
/// end found.
pub trait Start:
    Fn(&mut dyn Backend, &[Span], Option<ReportSlot>) -> Result<Option<Error>> + Send + Sync + 'static
{
}

impl<F> Start for F where
    F: Fn(&mut dyn Backend, &[Span], Option<ReportSlot>) -> Result<Option<Error>> + Send + Sync + 'static
{
}

impl Command<'_> {
    /// Starts it now, and logs it in the ledger.
    #[inline]
    pub fn run<'t>(
        &self,
        backend: &mut dyn Backend,
        ledger: &mut Ledger,
        launches: &mut Launches,
        touches: impl Iterator<Item = Touch<&'t Spoilage>>,
        start: impl FnOnce(&mut dyn Backend, Option<ReportSlot>) -> Result<Option<Error>>,
    ) -> Result<()> {
        let slot = self.reports.as_ref().map(|_| ledger.reserve(backend)).transpose()?;
        let found = launches.run(backend, &self.name, |backend| start(backend, slot))?;
        if slot.is_none() && found.is_none() && !ledger.is_tracking() {
            return Ok(());
        }
        let printer = self.reports.as_ref().and_then(|reports| reports.printer());
        ledger.note(backend, [self.log_entry(touches, slot, found)], printer)
    }

    pub fn log_entry<'t>(
        &self,
        touches: impl Iterator<Item = Touch<&'t Spoilage>>,
        slot: Option<ReportSlot>,
        found: Option<Error>,
    ) -> LogEntry {
        let record = self.reports.as_ref().and_then(|reports| reports.record(slot));
        let mut entry =
            LogEntry { replaces: self.spoils == Spoils::ByInputs, record, found, ..LogEntry::default() };
        for Touch { buffer, writes, .. } in touches.filter(|_| self.spoils != Spoils::Never) {
            if writes { entry.writes.push(buffer.clone()) } else { entry.reads.push(buffer.clone()) }
        }
        entry
    }

    /// The copy that a recording keeps.
    pub fn recorded(&self) -> Command<'static> {
        Command {
            name: Cow::Owned(label::appended_to(&self.name)),
            spoils: self.spoils,
            is_opaque: self.is_opaque,
            reports: self.reports.as_ref().map(|reports| Cow::Owned(reports.recorded())),
        }
    }
}

impl<T: Element> Slice<T> {
    pub(crate) fn touch(&self, writes: bool) -> Result<Touch<&Arc<Storage>>> {
        Ok(Touch { buffer: self.storage(), span: self.span()?, writes })
    }

    /// Tells any open journal that another library is given these elements, `how`, and may write them.
    #[cfg(any(feature = "wgpu-31", not(target_family = "wasm")))]
    pub(crate) fn note_export(&self, how: &str) -> Result<()> {
        observer::note(Work::Export(how), &[self.touch(true)?]).map(drop)
    }
}

impl Device {
    /// Runs the command, unless this thread is recording.
    pub(super) fn submit(
        &self,
        command: &Command,
        touches: &[Touch<&Arc<Storage>>],
        start: impl Start,
    ) -> Result<()> {
        if recorder::is_on() {
            return recorder::add(self, command, touches, Box::new(start));
        }
        let spans: SmallVec<[_; 8]> = touches.iter().map(|touch| touch.span).collect();
        let touches = touches.iter().map(|touch| touch.of(&touch.buffer.spoilage));
        self.with_queue(|Queue { backend, ledger, launches, .. }| {
            command
                .run(&mut **backend, ledger, launches, touches, |backend, slot| start(backend, &spans, slot))
        })
    }

    /// Has the back end copy, and returns whether it did. A recording holds only launches, so there the
    /// caller must copy by a kernel.
    pub(super) fn submit_copy(&self, copy: impl FnOnce(&mut Queue) -> Result<()>) -> Result<bool> {
        match recorder::mode() {
            LaunchMode::Running => self.with_queue(copy).map(|()| true),
            LaunchMode::Recording => Ok(false),
            // A copy needs no code, and a rehearsal's buffers have no memory.
            LaunchMode::Rehearsing => Ok(true),
        }
    }

    /// As [`with_queue`](Self::with_queue), for an `operation` that cannot be written down, or needs the
    /// results of earlier work. It is refused if this thread is recording.
    #[track_caller]
    pub(crate) fn with_queue_now<T>(
        &self,
        operation: &str,
        work: impl FnOnce(&mut Queue) -> Result<T>,
    ) -> Result<T> {
        recorder::refuse(operation)?;
        self.with_queue(work)
    }

    /// Work that is not compiled here: a raw kernel, or an operation that the back end has its own code for.
    /// It reports no faults, but passes them on from what it reads to what it writes.
    pub(crate) fn run_own(
        &self,
        name: &str,
        touches: &[Touch<&Arc<Storage>>],
        work: impl Fn(&mut dyn Backend, &[Span]) -> Result<()> + Send + Sync + 'static,
    ) -> Result<()> {
        if let Some((observer, _pause)) = observer::pause() {
            observer.note(
                Work::Opaque(&format!("`{name}`, which is a raw kernel or the device's own code")),
                touches,
            )?;
        }
        let command =
            Command { name: name.into(), spoils: Spoils::ByAnyBuffer, is_opaque: true, reports: None };
        self.submit(&command, touches, move |backend, spans, _| work(backend, spans).map(|()| None))
    }
}
