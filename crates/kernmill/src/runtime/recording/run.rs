//! The part of a recording that starts as one graph or one submit.

use std::sync::Mutex;

use kernmill_compiler::lang::arguments::page;
use kernmill_compiler::sorting::sort;
use rustc_hash::FxHashMap;
use smallvec::{SmallVec, smallvec};

use super::{Recorded, Reports, Touch};
use crate::Result;
use crate::backend::{Allocation, Handle, Span, lock};
use crate::runtime::ledger::{Entry, REPLAYED, Spoilage};
use crate::runtime::queue::Queue;

/// Commands that share one page of reports.
pub struct Run {
    pub commands: Vec<Recorded>,
    /// For each, the earlier ones that it must wait for.
    after: Vec<Vec<usize>>,
    graph: Mutex<Option<Handle>>,
}

/// Where one of a recording's buffers is in this replay.
pub struct Place<'a> {
    pub allocation: Allocation,
    pub spoilage: &'a Spoilage,
}

impl Run {
    /// A run ends when the page is full, or has printed lines.
    pub fn all(commands: Vec<Recorded>, memory: impl Fn(usize) -> (bool, u64)) -> Vec<Self> {
        let (mut runs, mut slots) = (vec![vec![]], 0);
        for recorded in commands {
            let reports = &recorded.command.reports;
            slots += usize::from(reports.is_some());
            let ends = slots == page::SLOTS || reports.as_ref().is_some_and(|reports| reports.prints);
            let last = runs.len() - 1;
            runs[last].push(recorded);
            if ends {
                runs.push(vec![]);
                slots = 0;
            }
        }
        let run =
            |commands: Vec<_>| Self { after: order(&commands, &memory), commands, graph: Mutex::default() };
        runs.into_iter().filter(|commands| !commands.is_empty()).map(run).collect()
    }

    /// Unless they start `together`, its commands are ordinary launches.
    pub fn enqueue(&self, queue: &mut Queue, places: &[Place], together: bool) -> Result<()> {
        let Queue { ledger, backend, launches, .. } = queue;
        let backend = &mut **backend;
        let reports = || self.commands.iter().filter_map(|recorded| recorded.command.reports.as_ref());
        let page = reports().next().map(|_| ledger.clear_slots(backend, reports().count())).transpose()?;
        let is_tracked = page.is_some() || ledger.is_tracking();
        let spoilage = |buffer: usize| places[buffer].spoilage.clone();
        let mut entries = vec![];
        let mut slot = 0;
        backend.hold(together && !launches.are_timed());
        let outcome = self.commands.iter().try_for_each(|Recorded { command, question, copies }| {
            let span =
                |touch: &Touch<usize>| Span { allocation: places[touch.buffer].allocation, ..touch.span };
            let spans: SmallVec<[_; 8]> = command.touches.iter().map(span).collect();
            if let Some(question) = question {
                let buffers = question.buffers.iter().copied().map(spoilage).collect();
                entries.push(question.ask(ledger, backend, spans[0], buffers, &entries)?);
            }
            let reserved = command.reports.as_ref().and(page).map(|page| (page, slot, REPLAYED));
            let found = launches.run(backend, &command.name, |own| (command.work)(own, &spans, reserved))?;
            let record = command.reports.as_ref().and_then(|reports| reports.record(reserved));
            slot += usize::from(record.is_some());
            if is_tracked || found.is_some() || !entries.is_empty() {
                let touched =
                    command.touches.iter().map(|touch| (places[touch.buffer].spoilage, touch.writes));
                entries.push(Entry { replaces: command.replaces, record, found, ..Entry::of(touched) });
                entries.extend(copies.iter().map(|&[from, to]| Entry {
                    reads: smallvec![spoilage(from)],
                    writes: smallvec![spoilage(to)],
                    replaces: true,
                    ..Entry::default()
                }));
            }
            Ok(())
        });
        let started = if together { backend.release(&mut lock(&self.graph), &self.after) } else { Ok(()) };
        outcome.and(started)?;
        ledger.note(backend, entries, reports().next_back().and_then(Reports::printer))?;
        ledger.catch_up()
    }
}

/// What commands are ordered by. Those that only read one may run side by side.
#[derive(PartialEq, Eq, Hash)]
enum Resource {
    Memory((bool, u64)),
    /// Every command reads it, and an opaque one writes it.
    Anything,
    /// Each command that may fault has a slot of its own, and so counts as a reader. A verdict must wait for them all.
    Page,
}

/// What each command must wait for. Two buffers overlap if they have the same `memory`.
fn order(commands: &[Recorded], memory: impl Fn(usize) -> (bool, u64)) -> Vec<Vec<usize>> {
    // For each resource its last writer, and its readers since.
    let mut users = FxHashMap::<_, (Option<usize>, Vec<usize>)>::default();
    let earlier = |(number, Recorded { command, question, .. }): (usize, &Recorded)| {
        let touches = command.touches.iter().filter(|touch| touch.span.len > 0);
        let page =
            (question.is_some() || command.reports.is_some()).then(|| (Resource::Page, question.is_some()));
        let uses = touches.map(|touch| (Resource::Memory(memory(touch.buffer)), touch.writes));
        let mut after = vec![];
        for (resource, writes) in uses.chain([(Resource::Anything, command.is_opaque)]).chain(page) {
            let (writer, readers) = users.entry(resource).or_default();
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
