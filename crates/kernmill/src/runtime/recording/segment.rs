//! The part of a recording that starts as one graph or one submit.

use std::sync::Mutex;

use kernmill_compiler::arguments::page;
use kernmill_compiler::sorting::sort;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::RecordedCommand;
use crate::Result;
use crate::backend::{Allocation, Handle, Span};
use crate::runtime::command::Touch;
use crate::runtime::ledger::{LogEntry, REPLAYED, ReportSlot, Spoilage};
use crate::runtime::queue::Queue;
use crate::runtime::report::Reports;
use crate::support::lock;

/// Commands that share one page of reports.
pub struct Segment {
    /// It is dropped before the commands, whose code it names.
    graph: Mutex<Option<Handle>>,
    pub commands: Vec<RecordedCommand>,
    /// For each, the earlier ones that it must wait for.
    dependencies: Vec<Vec<usize>>,
}

/// Where one of a recording's buffers is in this replay.
pub struct ReplayBuffer<'a> {
    pub allocation: Allocation,
    pub spoilage: &'a Spoilage,
}

/// What commands are ordered by. Those that only read one may run side by side.
#[derive(PartialEq, Eq, Hash)]
pub enum Resource {
    /// Memory that is the same in every replay, and that several of the recording's buffers may share.
    Fixed(Allocation),
    /// The recording's buffer of this number, which each replay may put somewhere else.
    Movable(usize),
    /// Every command reads it, and an opaque one writes it.
    Anything,
    /// Each command that may fault has a slot of its own, and so counts as a reader. A verdict must wait for
    /// them all.
    Page,
}

impl Segment {
    /// A segment ends when the page is full, or has printed lines. `memory` tells where each buffer is.
    pub fn split(commands: Vec<RecordedCommand>, memory: impl Fn(usize) -> Resource) -> Vec<Self> {
        let mut groups = vec![];
        let mut open = vec![];
        let mut slots = 0;
        for recorded in commands {
            let reports = recorded.command.reports.as_ref();
            slots += usize::from(reports.is_some());
            let ends = slots == page::SLOTS || reports.is_some_and(|reports| reports.prints);
            open.push(recorded);
            if ends {
                groups.push(std::mem::take(&mut open));
                slots = 0;
            }
        }
        groups.extend((!open.is_empty()).then_some(open));
        let segment = |commands: Vec<_>| Self {
            graph: Mutex::default(),
            dependencies: dependencies(&commands, &memory),
            commands,
        };
        groups.into_iter().map(segment).collect()
    }

    /// Unless they start `together`, its commands are ordinary launches.
    pub fn enqueue(&self, queue: &mut Queue, buffers: &[ReplayBuffer], together: bool) -> Result<()> {
        let Queue { ledger, backend, launches, .. } = queue;
        let backend = &mut **backend;
        let reports = || self.commands.iter().filter_map(|recorded| recorded.command.reports.as_deref());
        let page = reports().next().map(|_| ledger.clear_slots(backend, reports().count())).transpose()?;
        let is_tracked = page.is_some() || ledger.is_tracking();
        let spoilage = |number: usize| buffers[number].spoilage;
        let span = |touch: &Touch<usize>| Span { allocation: buffers[touch.buffer].allocation, ..touch.span };
        let mut entries = vec![];
        let mut index = 0;
        backend.hold(together && !launches.are_timed());
        let outcome = self.commands.iter().try_for_each(|recorded| {
            let RecordedCommand { command, start, touches, question, copies } = recorded;
            let spans: SmallVec<[_; 8]> = touches.iter().map(span).collect();
            if let Some(question) = question {
                let asked_about = question.buffers.iter().map(|&number| spoilage(number).clone()).collect();
                entries.push(question.ask(ledger, backend, spans[0], asked_about, &entries)?);
            }
            let slot =
                command.reports.as_ref().and(page).map(|page| ReportSlot { page, index, ticket: REPLAYED });
            let found = launches.run(backend, &command.name, |backend| start(backend, &spans, slot))?;
            if is_tracked || found.is_some() || !entries.is_empty() {
                let touches = touches.iter().map(|touch| touch.of(spoilage(touch.buffer)));
                let entry = command.log_entry(touches, slot, found);
                index += usize::from(entry.record.is_some());
                entries.push(entry);
                for copy in copies {
                    entries.push(LogEntry::copy(Some(spoilage(copy.from)), spoilage(copy.to), true));
                }
            }
            Ok(())
        });
        let started =
            if together { backend.release(&mut lock(&self.graph), &self.dependencies) } else { Ok(()) };
        outcome.and(started)?;
        ledger.note(backend, entries, reports().next_back().and_then(Reports::printer))?;
        ledger.catch_up()
    }
}

/// The commands that a later use of a resource may have to wait for.
#[derive(Default)]
struct LatestUses {
    writer: Option<usize>,
    /// Those since the writer.
    readers: Vec<usize>,
}

/// What each command must wait for.
fn dependencies(commands: &[RecordedCommand], memory: impl Fn(usize) -> Resource) -> Vec<Vec<usize>> {
    let mut latest = FxHashMap::<Resource, LatestUses>::default();
    let of_command = |(number, recorded): (usize, &RecordedCommand)| {
        let RecordedCommand { command, touches, question, .. } = recorded;
        let mut earlier = vec![];
        let mut use_resource = |resource, writes| {
            let LatestUses { writer, readers } = latest.entry(resource).or_default();
            earlier.extend(*writer);
            if writes {
                earlier.append(readers);
                *writer = Some(number);
            } else {
                readers.push(number);
            }
        };
        for touch in touches.iter().filter(|touch| touch.span.len > 0) {
            use_resource(memory(touch.buffer), touch.writes);
        }
        use_resource(Resource::Anything, command.is_opaque);
        if question.is_some() || command.reports.is_some() {
            use_resource(Resource::Page, question.is_some());
        }
        earlier.retain(|&other| other != number);
        sort(&mut earlier);
        earlier.dedup();
        earlier
    };
    commands.iter().enumerate().map(of_command).collect()
}
