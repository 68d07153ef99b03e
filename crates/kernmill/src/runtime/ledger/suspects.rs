//! Whether buffers will turn out to be spoiled, asked before the page has come back.
//!
//! The host walks its log backwards to find the *suspects*: the launches that feed the buffers and may have
//! faulted. Only the device can see their slots so soon, so it gives the
//! [verdict](crate::runtime::recording::verdict).
//!
//! A log's slots are used again once it is closed. So the first time that a suspect is in a closed log, the
//! host waits for that log. While that keeps happening, each log's slots are copied to the *history*, a ring
//! on the device.

use kernmill_compiler::arguments::page::{SLOT_WORDS, SLOTS};
use rustc_hash::FxHashMap;

use super::{FaultRecord, Ledger, LogEntry, Spoilage, words};
use crate::Result;
use crate::backend::{Allocation, Backend, Span};
use crate::support::lock;

const HISTORY_SLOTS: usize = 4096;
const LEAST_PATIENCE: usize = 64;
pub const MOST_SUSPECTS: usize = SLOTS + HISTORY_SLOTS;

#[derive(Default)]
pub struct History {
    pub allocation: Option<Allocation>,
    /// A copy would slow each replay of a compiled step, so copies stop when so many logs have held no
    /// suspect. It doubles whenever the host has to wait.
    patience: usize,
    /// How many more logs to copy. A browser cannot wait, and so copies all.
    wanted: usize,
    /// How many slots have gone by, counting those that were skipped at the ring's end.
    written: u64,
}

impl History {
    /// Copies the page's first `count` slots, and returns their position, if the history is being kept.
    pub fn keep(&mut self, backend: &mut dyn Backend, page: Allocation, count: usize) -> Result<Option<u64>> {
        let is_wanted = count > 0 && (self.wanted > 0 || cfg!(target_family = "wasm"));
        if !is_wanted {
            return Ok(None);
        }
        let ring = self.ring(backend)?;
        self.wanted = self.wanted.saturating_sub(1);
        if ring_slot(self.written) + count > HISTORY_SLOTS {
            self.written = self.written.next_multiple_of(HISTORY_SLOTS as u64);
        }
        let position = self.written;
        let len = count * SLOT_WORDS;
        backend.copy(words(page, 0, len), words(ring, ring_slot(position) * SLOT_WORDS, len))?;
        self.written += count as u64;
        Ok(Some(position))
    }

    fn ring(&mut self, backend: &mut dyn Backend) -> Result<Allocation> {
        match self.allocation {
            Some(ring) => Ok(ring),
            None => Ok(*self.allocation.insert(backend.allocate(4 * HISTORY_SLOTS * SLOT_WORDS)?)),
        }
    }

    /// The number of the slot at `position`, unless that has been overwritten.
    fn slot(&self, position: u64) -> Option<usize> {
        (self.written - position <= HISTORY_SLOTS as u64).then(|| SLOTS + ring_slot(position))
    }
}

fn ring_slot(position: u64) -> usize {
    (position % HISTORY_SLOTS as u64) as usize
}

/// A launch that has faulted if its ticket is in its slot.
pub struct Suspect {
    /// The history's slots are numbered after the page's.
    pub slot: usize,
    pub ticket: u32,
}

pub enum Inquiry {
    /// The buffers are spoiled if any of these has faulted.
    Suspects(Vec<Suspect>),
    Spoiled,
    /// A suspect's slot is gone from the device, and has yet to reach the host.
    Unknown,
}

impl Ledger {
    /// The page's slots, and the history's.
    pub fn evidence(&mut self, backend: &mut dyn Backend) -> Result<[Span; 2]> {
        let history = self.history.ring(backend)?;
        Ok([words(self.page(backend)?, 0, SLOTS * SLOT_WORDS), words(history, 0, HISTORY_SLOTS * SLOT_WORDS)])
    }

    /// `latest` is work that has been enqueued and not yet noted. Only a browser, which cannot wait, may get
    /// `Unknown`.
    pub fn inquire(
        &mut self,
        backend: &mut dyn Backend,
        buffers: &[Spoilage],
        latest: &[LogEntry],
    ) -> Result<Inquiry> {
        loop {
            let inquiry = self.find_suspects(buffers, latest);
            let is_unknown = matches!(inquiry, Inquiry::Unknown);
            if is_unknown {
                self.history.patience = self.history.patience.saturating_mul(2).max(LEAST_PATIENCE);
            }
            if is_unknown
                || matches!(&inquiry, Inquiry::Suspects(all) if all.iter().any(|one| one.slot >= SLOTS))
            {
                self.history.wanted = self.history.patience;
            }
            if !is_unknown || cfg!(target_family = "wasm") {
                return Ok(inquiry);
            }
            backend.flush()?;
            while let Some(download) = self.settle(self.replayed + self.closed.len() as u64)? {
                download.wait();
            }
        }
    }

    /// The reverse of [`Self::replay`], with which it must agree.
    fn find_suspects(&self, buffers: &[Spoilage], latest: &[LogEntry]) -> Inquiry {
        let in_page = self.open.iter().chain(latest).map(|entry| (entry, Some(0)));
        let in_history = self.closed.iter().flat_map(|closed| {
            let first_slot = closed.kept_at.and_then(|position| self.history.slot(position));
            closed.entries.iter().map(move |entry| (entry, first_slot))
        });
        let mut sources = FxHashMap::from_iter(buffers.iter().map(|buffer| (buffer.address(), buffer)));
        let mut suspects = vec![];
        for (entry, first_slot) in in_history.chain(in_page).rev() {
            if !entry.writes.iter().any(|written| sources.contains_key(&written.address())) {
                continue;
            }
            if entry.found.is_some() {
                return Inquiry::Spoiled;
            }
            if let Some(FaultRecord { slot, ticket, .. }) = entry.record {
                let Some(first_slot) = first_slot else { return Inquiry::Unknown };
                suspects.push(Suspect { slot: first_slot + slot, ticket });
            }
            for written in &entry.writes {
                sources.remove(&written.address());
            }
            sources.extend(entry.inputs().map(|input| (input.address(), input)));
        }
        if sources.values().any(|source| lock(&source.0).is_some()) {
            Inquiry::Spoiled
        } else {
            Inquiry::Suspects(suspects)
        }
    }
}
