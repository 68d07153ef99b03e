//! The journals that are open. A thread writes in its innermost one, and its work is opaque to all others.

use std::cell::RefCell;
use std::sync::{Arc, Mutex};

use super::Journal;
use crate::runtime::buffer::Storage;
use crate::runtime::command::Touch;
use crate::runtime::observer::{self, Observation, Observer, Work};
use crate::support::lock;
use crate::{Call, Grid, Result};

type OpenJournal = Arc<Mutex<Journal>>;

static OPEN: Mutex<Vec<OpenJournal>> = Mutex::new(vec![]);

thread_local! {
    static OWN: RefCell<Option<OpenJournal>> = const { RefCell::new(None) };
}

impl Journal {
    /// Writes down what `launches` does.
    pub fn during(self, launches: impl FnOnce() -> Result<()>) -> Result<Self> {
        let opening = Opening::new(self);
        launches()?;
        let mut journal = std::mem::take(&mut *lock(&opening.journal));
        let _pause = observer::pause();
        journal.close().map(|()| journal)
    }
}

/// It closes the journal when it is dropped, after a panic too.
struct Opening {
    journal: OpenJournal,
    outer: Option<OpenJournal>,
    _observation: Observation,
}

impl Opening {
    fn new(journal: Journal) -> Self {
        let journal = Arc::new(Mutex::new(journal));
        lock(&OPEN).push(journal.clone());
        Self {
            outer: OWN.replace(Some(journal.clone())),
            journal,
            _observation: Observation::begin(&Journals),
        }
    }
}

impl Drop for Opening {
    fn drop(&mut self) {
        OWN.set(self.outer.take());
        lock(&OPEN).retain(|open| !Arc::ptr_eq(open, &self.journal));
    }
}

fn all_open() -> Vec<OpenJournal> {
    lock(&OPEN).clone()
}

/// Tells the journals other than this thread's own, and gives that one. No two are ever locked at once.
fn tell_others(work: Work, touches: &[Touch<&Arc<Storage>>]) -> Result<Option<OpenJournal>> {
    let own = OWN.with_borrow(Clone::clone);
    for other in all_open().iter().filter(|&open| own.as_ref().is_none_or(|own| !Arc::ptr_eq(own, open))) {
        lock(other).note(work, touches)?;
    }
    Ok(own)
}

struct Journals;

impl Observer for Journals {
    fn launch(&self, call: &mut Call, grid: Grid) -> Result<()> {
        let elsewhere = Work::Opaque("a launch on another thread, or within another custom operation");
        match tell_others(elsewhere, &call.touches())? {
            Some(own) => lock(&own).launch(call, grid),
            None => call.submit(grid, None),
        }
    }

    fn note(&self, work: Work, touches: &[Touch<&Arc<Storage>>]) -> Result<()> {
        tell_others(work, touches)?.map_or(Ok(()), |own| lock(&own).note(work, touches))
    }

    fn follows(&self, buffer: &Arc<Storage>) -> bool {
        all_open().iter().any(|open| lock(open).follows(buffer))
    }
}
