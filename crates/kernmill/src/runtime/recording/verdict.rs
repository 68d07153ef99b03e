//! Work that changes nothing if what it is given is spoiled, such as an optimiser's step.
//!
//! The host learns of a fault long after such work has been enqueued. So one small launch goes first, and
//! leaves a *verdict* on the device, by which the work's kernels choose between old values and new. Their
//! results then [inherit](Device::inherit) the old values' state in the ledger.

use std::sync::{Arc, Mutex};

use kernmill_compiler::arguments::page::{SLOT_WORDS, SLOTS};

use super::{Inheritance, recorder};
use crate::backend::{Backend, Span};
use crate::runtime::buffer::{Origin, Storage};
use crate::runtime::ledger::suspects::{Inquiry, MOST_SUSPECTS};
use crate::runtime::ledger::{Ledger, LogEntry, Spoilage};
use crate::support::caller::Line;
use crate::support::lock;
use crate::{Buffer, Device, Error, ErrorKind, Result, kernel};

/// A question is the verdict if the host knows it, the count of suspects, and each one's slot and ticket.
const QUESTION_WORDS: usize = 2 + 2 * MOST_SUSPECTS;

/// It has no checks, since it reads the page in which it would have to report them.
#[kernel]
fn find_faults(question: &[u32], page: &[u32], history: &[u32], verdict: &mut [u32]) {
    // SAFETY: a question is whole, its slots are the page's or the history's, and there is a verdict.
    unsafe {
        let mut is_spoiled = *question.get_unchecked(0) != 0;
        for suspect in 0..*question.get_unchecked(1) {
            let slot = *question.get_unchecked((2 * suspect + 2) as usize);
            let ticket = *question.get_unchecked((2 * suspect + 3) as usize);
            let claimed = if slot < SLOTS as u32 {
                *page.get_unchecked((slot * SLOT_WORDS as u32) as usize)
            } else {
                *history.get_unchecked(((slot - SLOTS as u32) * SLOT_WORDS as u32) as usize)
            };
            is_spoiled |= claimed == ticket;
        }
        *verdict.get_unchecked_mut(0) = is_spoiled as u32;
    }
}

/// The call whose work a verdict may cancel.
#[derive(Clone, Copy)]
pub struct Guarded {
    pub operation: &'static str,
    pub line: Line,
}

/// What the host does before each launch of a recorded [`find_faults`].
pub struct Question {
    guarded: Guarded,
    /// The recording's numbers for the buffers in question.
    pub buffers: Vec<usize>,
    /// What the device has. A compiled training step asks the same every time, and so uploads nothing.
    asked: Mutex<Vec<u32>>,
}

impl Question {
    /// Writes the question to `place`, and returns an entry that reports the cancelled work, if there will be
    /// any.
    pub fn ask(
        &self,
        ledger: &mut Ledger,
        backend: &mut dyn Backend,
        place: Span,
        buffers: Vec<Spoilage>,
        latest: &[LogEntry],
    ) -> Result<LogEntry> {
        let mut found = None;
        let words = match ledger.inquire(backend, &buffers, latest)? {
            Inquiry::Suspects(suspects) => {
                let claims = suspects.iter().flat_map(|suspect| [suspect.slot as u32, suspect.ticket]);
                [0, suspects.len() as u32].into_iter().chain(claims).collect()
            }
            Inquiry::Spoiled => vec![1, 0],
            Inquiry::Unknown => {
                let rule =
                    "too much work is under way to tell whether it faulted: await `sync_async` more often";
                found = Some(Error::new(ErrorKind::Limit, rule));
                vec![1, 0]
            }
        };
        let asked = &mut *lock(&self.asked);
        if *asked != words {
            backend.write(place.part(0, 4 * words.len()), bytemuck::cast_slice(&words))?;
            *asked = words;
        }
        Ok(LogEntry { reads: buffers.into(), found, guards: Some(self.guarded), ..LogEntry::default() })
    }
}

impl Device {
    /// One number, which is 1 if any of `buffers` is spoiled by the work so far, and otherwise 0. It does not
    /// wait.
    pub(crate) fn verdict(&self, guarded: Guarded, buffers: &[&Arc<Storage>]) -> Result<Buffer<u32>> {
        let [page, history] = self
            .with_queue(|queue| queue.ledger.evidence(&mut *queue.backend))?
            .map(|span| Buffer::<u32>::over(self, span.allocation, 0, span.len / 4, Origin::Ledger));
        // The host writes it ahead of a replay's launches, so it cannot share a block with their buffers.
        let question = recorder::unrecorded(|| self.allocate::<u32>(QUESTION_WORDS))?;
        let mut verdict = self.allocate(1)?;
        let mut write_down = || {
            find_faults(&question, &page, &history, &mut verdict).replacing(true).launch(1)?;
            recorder::amend(buffers, |command, buffers| {
                command.question = Some(Question { guarded, buffers, asked: Mutex::default() });
            });
            Ok(())
        };
        // A replay asks and launches under one lock, so that no other thread can reuse a slot in between.
        if recorder::is_on() { write_down() } else { self.record(write_down)?.replay_loosely() }?;
        Ok(verdict)
    }

    /// Makes each of `new` spoiled only if its counterpart in `old` is. Each is a copy of that unless a
    /// verdict was 0.
    pub(crate) fn inherit(&self, old: &[&Arc<Storage>], new: &[&Arc<Storage>]) -> Result<()> {
        let mut pairs = old.iter().zip(new);
        if recorder::is_on() {
            for (old, new) in pairs {
                recorder::amend(&[old, new], |command, buffers| {
                    command.copies.push(Inheritance { from: buffers[0], to: buffers[1] })
                });
            }
            return Ok(());
        }
        self.with_queue(|queue| {
            pairs.try_for_each(|(old, new)| queue.note_copy(Some(&old.spoilage), &new.spoilage, true))
        })
    }
}
