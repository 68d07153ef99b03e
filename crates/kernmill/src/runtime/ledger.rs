//! Which buffers a fault has spoiled.
//!
//! Each launch that can fault has a slot in a page on the device. Until that page has come back, the
//! host only logs what each piece of work read and wrote. Then it replays the log in order. With no
//! such launch in flight there is no log, and on a device that has never had a fault, no work.

pub mod suspects;

use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use kernmill_compiler::arguments::page;
use smallvec::{SmallVec, smallvec};
use suspects::History;

use super::recording::verdict::Guarded;
use super::report::Reporter;
use crate::backend::{Allocation, Backend, Download, Span};
use crate::support::caller::Line;
use crate::support::{host, lock};
use crate::{Error, Result};

const LONGEST_LOG: usize = 1024;
/// The host waits when this many pages are on their way.
const MOST_CLOSED: usize = 8;
/// Beyond this many faults that no one has asked for, the oldest is logged and forgotten.
const MOST_UNREPORTED: usize = 64;

/// The ticket of every replayed launch, whose arguments then stay the same. Its slot is cleared first.
pub const REPLAYED: u32 = u32::MAX;

/// Where one launch reports its fault.
#[derive(Clone, Copy)]
pub struct ReportSlot {
    pub page: Allocation,
    pub index: usize,
    /// What the launch writes in the slot, to show that the report is its own and not an earlier launch's.
    pub ticket: u32,
}

/// Where a launch leaves its fault, and what reads that.
pub struct FaultRecord {
    pub reporter: Arc<Reporter>,
    pub slot: usize,
    pub ticket: u32,
    /// It is blamed for a fault in the library's own code.
    pub caller: Option<Line>,
}

pub struct Fault {
    error: Error,
    seen: AtomicBool,
    logged: AtomicBool,
}

impl Fault {
    fn log_if_unseen(&self) {
        if self.seen.load(Ordering::Relaxed) || self.logged.swap(true, Ordering::Relaxed) {
            return;
        }
        log(&format!("a fault was never reported: {}", self.error));
    }
}

fn log(message: &str) {
    tracing::error!("{message}");
    if tracing::dispatcher::get_default(|current| current.is::<tracing::subscriber::NoSubscriber>()) {
        host::complain(&format!("kernmill: {message}"));
    }
}

/// The fault that has spoiled a buffer, as of the last entry replayed.
#[derive(Clone, Default)]
pub struct Spoilage(Arc<Mutex<Option<Arc<Fault>>>>);

impl Spoilage {
    /// What tells its buffer from all others, for as long as this lives.
    pub fn address(&self) -> usize {
        Arc::as_ptr(&self.0).addr()
    }

    /// Returns the fault, which counts as reporting it.
    pub fn report(&self) -> Result<()> {
        let Some(fault) = &*lock(&self.0) else { return Ok(()) };
        fault.seen.store(true, Ordering::Relaxed);
        Err(fault.error.clone())
    }
}

/// One piece of work: it spoils what it writes if it faults, or if anything it touches is spoiled.
#[derive(Default)]
pub struct LogEntry {
    pub reads: SmallVec<[Spoilage; 3]>,
    pub writes: SmallVec<[Spoilage; 2]>,
    /// It replaces all that it writes, so what spoiled that no longer counts.
    pub replaces: bool,
    pub record: Option<FaultRecord>,
    /// A fault that the back end found.
    pub found: Option<Error>,
    /// It is a verdict, and if it is spoiled this call has changed nothing.
    pub guards: Option<Guarded>,
}

impl LogEntry {
    /// The buffers whose faults it passes on.
    fn inputs(&self) -> impl Iterator<Item = &Spoilage> {
        self.reads.iter().chain(self.writes.iter().filter(|_| !self.replaces))
    }

    /// `to` is written from `from`, or else from the host.
    pub fn copy(from: Option<&Spoilage>, to: &Spoilage, replaces: bool) -> Self {
        let reads = from.into_iter().cloned().collect();
        Self { reads, writes: smallvec![to.clone()], replaces, ..Self::default() }
    }
}

/// Entries whose page is on its way.
struct Closed {
    entries: Vec<LogEntry>,
    slots: Option<Arc<dyn Download>>,
    /// Where those are in the history.
    kept_at: Option<u64>,
    printed: Option<Printed>,
}

/// The lines that a kernel has printed.
struct Printed {
    reporter: Arc<Reporter>,
    log: Arc<dyn Download>,
}

impl Closed {
    fn downloads(&self) -> impl Iterator<Item = &Arc<dyn Download>> {
        self.slots.iter().chain(self.printed.iter().map(|printed| &printed.log))
    }
}

#[derive(Default)]
pub struct Ledger {
    page: Option<Allocation>,
    history: History,
    slots: usize,
    ticket: u32,
    open: Vec<LogEntry>,
    closed: VecDeque<Closed>,
    /// How many closed logs have been replayed.
    replayed: u64,
    ever_faulted: bool,
    unreported: VecDeque<Arc<Fault>>,
}

fn words(allocation: Allocation, start: usize, len: usize) -> Span {
    Span { allocation, start: 4 * start, len: 4 * len }
}

impl Ledger {
    fn page(&mut self, backend: &mut dyn Backend) -> Result<Allocation> {
        match self.page {
            Some(page) => Ok(page),
            None => Ok(*self.page.insert(backend.allocate(4 * page::WORDS)?)),
        }
    }

    /// The device memory that it has taken.
    pub fn allocations(&self) -> impl Iterator<Item = Allocation> {
        self.page.into_iter().chain(self.history.allocation)
    }

    /// For the next launch.
    pub fn reserve(&mut self, backend: &mut dyn Backend) -> Result<ReportSlot> {
        let page = self.page(backend)?;
        // Slots are never cleared between launches, so an old ticket must not come round again.
        if [0, REPLAYED - 1].contains(&self.ticket) {
            self.close(backend, None)?;
            backend.clear(words(page, 0, page::WORDS))?;
            self.ticket = 0;
        }
        self.ticket += 1;
        Ok(ReportSlot { page, index: self.slots, ticket: self.ticket })
    }

    /// The page, with its first `count` slots free for the next launches.
    pub fn clear_slots(&mut self, backend: &mut dyn Backend, count: usize) -> Result<Allocation> {
        let page = self.reserve(backend)?.page;
        self.close(backend, None)?;
        backend.clear(words(page, 0, count * page::SLOT_WORDS)).map(|()| page)
    }

    /// Whether an entry that cannot fault would change anything.
    pub fn is_tracking(&self) -> bool {
        self.ever_faulted || self.is_waiting()
    }

    pub fn is_waiting(&self) -> bool {
        !self.open.is_empty() || !self.closed.is_empty()
    }

    /// `prints` is for when the last of them may have printed.
    pub fn note(
        &mut self,
        backend: &mut dyn Backend,
        entries: impl IntoIterator<Item = LogEntry>,
        prints: Option<Arc<Reporter>>,
    ) -> Result<()> {
        for entry in entries {
            if entry.record.is_none() && prints.is_none() && !self.is_waiting() {
                self.replay(entry, &[]);
            } else {
                self.slots += usize::from(entry.record.is_some());
                self.open.push(entry);
            }
        }
        if prints.is_none() && self.slots < page::SLOTS && self.open.len() < LONGEST_LOG {
            return Ok(());
        }
        self.close(backend, prints)?;
        backend.flush().and_then(|()| self.catch_up())
    }

    /// Replays what has come back, and waits if too much has not. All of that has been flushed.
    pub fn catch_up(&mut self) -> Result<()> {
        let last = self.replayed + self.closed.len() as u64;
        while let Some(download) =
            self.settle(last)?.filter(|_| self.closed.len() > MOST_CLOSED && !cfg!(target_family = "wasm"))
        {
            download.wait();
        }
        Ok(())
    }

    /// Asks for the page. Returns what to pass to [`Self::settle`] to have all so far replayed.
    pub fn close(&mut self, backend: &mut dyn Backend, prints: Option<Arc<Reporter>>) -> Result<u64> {
        if let Some(page) = self.page.filter(|_| !self.open.is_empty()) {
            let slots = (self.slots > 0)
                .then(|| backend.read(Some(words(page, 0, self.slots * page::SLOT_WORDS))))
                .transpose()?;
            let log = words(page, page::PRINT_CURSOR, page::WORDS - page::PRINT_CURSOR);
            let printed = prints
                .map(|reporter| backend.read(Some(log)).map(|log| Printed { reporter, log }))
                .transpose()?;
            if printed.is_some() {
                backend.clear(log.part(0, 4))?;
            }
            let kept_at = self.history.keep(backend, page, self.slots)?;
            self.closed.push_back(Closed {
                entries: std::mem::take(&mut self.open),
                slots,
                kept_at,
                printed,
            });
            self.slots = 0;
        }
        Ok(self.replayed + self.closed.len() as u64)
    }

    /// Replays what has come back, up to `last`. Returns what must be waited for to go on.
    pub fn settle(&mut self, last: u64) -> Result<Option<Arc<dyn Download>>> {
        while self.replayed < last {
            if let Some(download) = self.closed[0].downloads().find(|download| !download.is_ready()) {
                return Ok(Some(download.clone()));
            }
            let mut slots = vec![];
            self.closed[0]
                .slots
                .iter()
                .try_for_each(|download| download.with_bytes(&mut |bytes| slots = to_words(bytes)))?;
            if let Some(Printed { reporter, log }) = &self.closed[0].printed {
                log.with_bytes(&mut |bytes| host::print(&reporter.printed(&to_words(bytes))))?;
            }
            self.closed
                .pop_front()
                .into_iter()
                .flat_map(|closed| closed.entries)
                .for_each(|entry| self.replay(entry, &slots));
            self.replayed += 1;
        }
        Ok(None)
    }

    fn replay(&mut self, entry: LogEntry, slots: &[u32]) {
        // A fault on spoiled input is only an echo of the first.
        let inherited = entry.inputs().find_map(|spoilage| lock(&spoilage.0).clone());
        let fault = inherited.or_else(|| {
            let own = entry.record.and_then(|FaultRecord { reporter, slot, ticket, caller }| {
                reporter.fault(&slots[slot * page::SLOT_WORDS..][..page::SLOT_WORDS], ticket, caller)
            });
            own.or(entry.found).map(|error| self.add_fault(error))
        });
        entry.writes.iter().for_each(|spoilage| *lock(&spoilage.0) = fault.clone());
        if let (Some(guarded), Some(cause)) = (entry.guards, fault) {
            self.report_skipped(guarded, &cause);
        }
    }

    /// Nothing that the call made is spoiled, so no read of that will tell the user.
    fn report_skipped(&mut self, Guarded { operation, line }: Guarded, cause: &Fault) {
        let message = format!("{operation} ({line}) was skipped, and changed nothing: {}", cause.error);
        log(&message);
        // Otherwise `sync` has yet to return the cause itself.
        if cause.seen.load(Ordering::Relaxed) {
            self.add_fault(Error::new(cause.error.kind(), message)).logged.store(true, Ordering::Relaxed);
        }
    }

    fn add_fault(&mut self, error: Error) -> Arc<Fault> {
        let fault = Arc::new(Fault { error, seen: false.into(), logged: false.into() });
        self.ever_faulted = true;
        self.unreported.retain(|fault| !fault.seen.load(Ordering::Relaxed));
        if self.unreported.len() >= MOST_UNREPORTED {
            self.unreported.pop_front().inspect(|oldest| oldest.log_if_unseen());
        }
        self.unreported.push_back(fault.clone());
        fault
    }

    /// Returns the oldest fault that has not been reported.
    pub fn report(&mut self) -> Result<()> {
        let unseen = std::iter::from_fn(|| self.unreported.pop_front())
            .find(|fault| !fault.seen.swap(true, Ordering::Relaxed));
        unseen.map_or(Ok(()), |fault| Err(fault.error.clone()))
    }

    pub fn log_unseen(&self) {
        self.unreported.iter().for_each(|fault| fault.log_if_unseen());
    }
}

fn to_words(bytes: &[u8]) -> Vec<u32> {
    bytes.as_chunks().0.iter().map(|word| u32::from_le_bytes(*word)).collect()
}
