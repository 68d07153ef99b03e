//! One piece of a device's work, which is either done now or written down.

use std::sync::Arc;

use smallvec::SmallVec;

use super::recorder;
use crate::backend::{Backend, Span};
use crate::runtime::buffer::Storage;
use crate::runtime::caller::{self, Line};
use crate::runtime::ledger::{Entry, Record, Reserved};
use crate::runtime::report::Reporter;
use crate::runtime::verdict::Question;
use crate::{Device, Element, Error, Result, Slice};

/// The part of a buffer that a command reads or writes.
#[derive(Clone, Copy)]
pub struct Touch<B> {
    pub buffer: B,
    pub span: Span,
    pub writes: bool,
}

/// It is given its touches' spans, which a replay may have moved, and gives a fault that the back end found.
type Work = Box<dyn Fn(&mut dyn Backend, &[Span], Option<Reserved>) -> Result<Option<Error>> + Send + Sync>;

pub struct Command<B = usize> {
    pub name: String,
    pub work: Work,
    pub touches: Vec<Touch<B>>,
    /// It writes every byte of its outputs.
    pub replaces: bool,
    /// It may reach memory beyond its touches, so nothing may run beside it.
    pub is_opaque: bool,
    pub reports: Option<Reports>,
}

/// A command in a recording.
pub struct Recorded {
    pub command: Command,
    /// The command gives a verdict, and its first buffer holds the question.
    pub question: Option<Question>,
    /// Once it has run, the ledger takes the second of each pair of buffers for a copy of the first.
    pub copies: Vec<[usize; 2]>,
}

/// What a kernel that needs the page leaves in it.
#[derive(Clone)]
pub struct Reports {
    pub reporter: Arc<Reporter>,
    pub can_fault: bool,
    pub prints: bool,
    /// The line on whose behalf the launch was recorded.
    pub caller: Option<Line>,
}

impl Reports {
    /// For a launch that is being written down, and will run when its caller has long returned.
    pub fn recorded(&self) -> Self {
        Self { caller: caller::entered(), ..self.clone() }
    }

    pub fn record(&self, reserved: Option<Reserved>) -> Option<Record> {
        let (_, slot, ticket) = reserved.filter(|_| self.can_fault)?;
        Some(Record {
            reporter: self.reporter.clone(),
            slot,
            ticket,
            caller: self.caller.or_else(caller::entered),
        })
    }

    pub fn printer(&self) -> Option<Arc<Reporter>> {
        self.prints.then(|| self.reporter.clone())
    }
}

impl<T: Element> Slice<T> {
    pub(crate) fn touch(&self, writes: bool) -> Result<Touch<&Arc<Storage>>> {
        Ok(Touch { buffer: self.storage(), span: self.span()?, writes })
    }
}

impl Device {
    /// Work that is not compiled here: a raw kernel, or an operation that the back end has its own code for. It
    /// reports no faults, but passes them on from what it reads to what it writes.
    pub(crate) fn run_own(
        &self,
        name: &str,
        touches: &[Touch<&Arc<Storage>>],
        work: impl Fn(&mut dyn Backend, &[Span]) -> Result<()> + Send + Sync + 'static,
    ) -> Result<()> {
        if recorder::is_on() {
            let command = Command {
                name: name.into(),
                work: Box::new(move |backend, spans, _| work(backend, spans).map(|()| None)),
                touches: touches.into(),
                replaces: false,
                is_opaque: true,
                reports: None,
            };
            return recorder::add(self, command);
        }
        let spans: SmallVec<[_; 8]> = touches.iter().map(|touch| touch.span).collect();
        self.with_queue(|queue| {
            queue.launches.run(&mut *queue.backend, name, |backend| work(backend, &spans))?;
            let touched = touches.iter().map(|touch| (&touch.buffer.spoilage, touch.writes));
            let entry = queue.ledger.is_tracking().then(|| Entry::of(touched));
            queue.ledger.note(&mut *queue.backend, entry, None)
        })
    }
}
