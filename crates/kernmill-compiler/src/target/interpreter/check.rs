//! What the `check` device watches a launch with. It finds races by [shadow memory](super::shadow), and runaway loops
//! by counting iterations. It stops the launch at the first of either.

use super::mask::lanes;
use super::memory::BatchAccess;
use super::plan::Plan;
use super::registers::{BatchScratch, MOST_LANES};
use super::shadow::{AccessStamp, Direction, PAGE_SCALARS, ShadowPageKey, ShadowPages, StampedAccess};
use crate::ir::{Kernel, Position, Space};
use crate::target::batches::Batches;

/// The iterations that one batch may take, in all its loops together.
const MOST_ITERATIONS: u64 = 1 << 24;

enum Finding {
    Race(Race),
    Runaway {
        position: &'static Position,
        lane: usize,
    },
    /// There was no memory for more shadows.
    NoMemory,
}

struct Race {
    memory: usize,
    earlier: StampedAccess,
    later: StampedAccess,
}

/// Why the checker stopped a launch, in words for the user.
pub enum Diagnosis {
    Mistake(String),
    NoMemory(String),
}

#[derive(Default)]
pub struct Checker {
    shadows: ShadowPages,
    /// The source positions of the accesses so far.
    positions: Vec<&'static Position>,
    /// The first [epoch](AccessStamp::epoch) of each batch so far.
    first_epochs: Vec<u64>,
    epoch: u64,
    /// Those of this batch.
    iterations: u64,
    finding: Option<Finding>,
}

impl Checker {
    /// Returns whether to go on.
    pub(super) fn begin_batch(&mut self) -> bool {
        if self.finding.is_none() {
            self.epoch += 1;
            self.first_epochs.push(self.epoch);
            self.iterations = 0;
        }
        self.finding.is_none()
    }

    pub(super) fn barrier(&mut self) {
        self.epoch += 1;
    }

    /// Returns whether to go on.
    pub(super) fn begin_iteration(&mut self, position: &'static Position, running: &[u16]) -> bool {
        self.iterations += 1;
        if self.iterations > MOST_ITERATIONS {
            self.finding
                .get_or_insert(Finding::Runaway { position, lane: lanes(running).next().unwrap_or(0) });
        }
        self.iterations <= MOST_ITERATIONS
    }

    /// Records an access by the `running` threads, unless it races.
    pub(super) fn watch(
        &mut self,
        kernel: &Kernel,
        access: &BatchAccess,
        direction: Direction,
        scratch: BatchScratch,
        running: &[u16],
    ) {
        const _: () = assert!(MOST_LANES <= u16::MAX as usize);
        let memory = &kernel.memories[access.memory];
        if !memory.is_volatile() || self.finding.is_some() {
            return;
        }
        let position = self.number_of(access.position);
        // Each workgroup has shared memory of its own, so what earlier batches did to it does not count.
        let own_epochs_from =
            if memory.space == Space::Shared { 0 } else { self.first_epochs[self.first_epochs.len() - 1] };
        let mut indices = lanes(running).map(|lane| (lane, access.index(scratch, lane))).peekable();
        // Neighbouring lanes mostly share a page, which is then looked up once.
        while let Some(page) = indices.peek().map(|(_, index)| index / PAGE_SCALARS) {
            let key = ShadowPageKey { memory: access.memory, scalar_bytes: access.size, page };
            let Some(shadows) = self.shadows.get(key) else {
                // The error needs some memory too.
                self.shadows = ShadowPages::default();
                self.finding = Some(Finding::NoMemory);
                return;
            };
            while let Some((lane, index)) = indices.next_if(|(_, index)| index / PAGE_SCALARS == page) {
                let shadow = &mut shadows[index % PAGE_SCALARS];
                let stamp = AccessStamp { epoch: self.epoch, lane: lane as u16, position };
                let now = StampedAccess { direction, stamp };
                if let Some(earlier) = shadow.race_with(now, own_epochs_from) {
                    self.finding = Some(Finding::Race(Race { memory: access.memory, earlier, later: now }));
                    return;
                }
                shadow.record(now);
            }
        }
    }

    fn number_of(&mut self, position: &'static Position) -> u32 {
        let index =
            self.positions.iter().position(|&known| std::ptr::eq(known, position)).unwrap_or_else(|| {
                self.positions.push(position);
                self.positions.len() - 1
            });
        index as u32
    }

    /// What it found in a launch of these batches, on the device of this name.
    pub fn diagnose(&self, plan: &Plan, batches: &Batches, device: &str) -> Option<Diagnosis> {
        let kernel = format!("kernel `{}` on {device}", plan.kernel.name);
        Some(match self.finding.as_ref()? {
            Finding::NoMemory => {
                Diagnosis::NoMemory(format!("{kernel}: the host has no memory to watch it for races"))
            }
            Finding::Runaway { position, lane } => Diagnosis::Mistake(format!(
                "runaway loop in {kernel}: it was still running after {MOST_ITERATIONS} iterations\n  \
                 --> {position}, {}",
                self.thread(batches, self.epoch, *lane)
            )),
            Finding::Race(race) => Diagnosis::Mistake(self.describe(race, &plan.kernel, batches, &kernel)),
        })
    }

    fn describe(
        &self,
        &Race { memory, earlier, later }: &Race,
        kernel: &Kernel,
        batches: &Batches,
        name: &str,
    ) -> String {
        let kind = if earlier.direction == later.direction { "write-write" } else { "read-write" };
        let place = if kernel.memories[memory].space == Space::Shared { "shared memory" } else { "a buffer" };
        let reason = match kernel.cooperates {
            None => "and nothing orders threads",
            Some(_) if self.batch_of(earlier.stamp.epoch) == self.batch_of(later.stamp.epoch) => {
                "with no barrier between"
            }
            Some(_) => "from different workgroups, which no barrier can order",
        };
        let [first, second] = [earlier, later].map(|StampedAccess { direction, stamp }| {
            let thread = self.thread(batches, stamp.epoch, stamp.lane.into());
            let verb = if direction == Direction::Write { "writes" } else { "reads" };
            format!("\n  --> {}, {thread} {verb}", self.positions[stamp.position as usize])
        });
        format!("{kind} race in {name}: two threads touch one element of {place}, {reason}{first}{second}")
    }

    fn batch_of(&self, epoch: u64) -> u64 {
        self.first_epochs.partition_point(|&first| first <= epoch) as u64 - 1
    }

    /// As in `thread [63, 0]`.
    fn thread(&self, batches: &Batches, epoch: u64, lane: usize) -> String {
        let rank = batches.extent.iter().rposition(|&len| len > 1).unwrap_or(0) + 1;
        format!("thread {:?}", &batches.position(self.batch_of(epoch), lane)[..rank])
    }
}
