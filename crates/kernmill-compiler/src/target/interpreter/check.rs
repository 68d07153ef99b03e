//! The `check` device's shadow memory, which finds races, and its count of turns, which finds
//! runaway loops.
//!
//! Two accesses race if different threads make them, one writes, and no barrier lies between. Batches
//! run one after another, and a barrier orders only the threads of its own. So it is enough to keep,
//! for each scalar, its last write, its first read, and two threads' reads since the last barrier.

use crate::ir::{Kernel, Position, Space};
use rustc_hash::FxHashMap;

use super::batch::Batches;
use super::memory::Access;
use super::registers::{MOST_LANES, Scratch, lanes};

/// The turns of all loops together that one batch may take.
const TURNS: u64 = 1 << 24;
/// Shadows are made for this many scalars at a time.
const PAGE: usize = 256;

#[derive(Clone, Copy, Default)]
struct Touch {
    /// Counts batches and barriers from 1. Zero means that there was no such access.
    period: u64,
    lane: u16,
    site: u32,
}

#[derive(Clone, Copy, Default)]
struct Shadow {
    write: Touch,
    first_read: Touch,
    reads: [Touch; 2],
}

enum Finding {
    Race {
        memory: usize,
        earlier: (Touch, bool),
        later: (Touch, bool),
    },
    Runaway(&'static Position, usize),
    /// There was no memory for more shadows, so the launch was stopped.
    Full,
}

/// Why the checker stopped a launch, in words for the user.
pub enum Report {
    Mistake(String),
    NoMemory(String),
}

/// By memory, scalar size and page.
type Pages = FxHashMap<(usize, u8, usize), Vec<Shadow>>;

/// `None` if they are new, and there is no memory for them.
fn shadows(pages: &mut Pages, key: (usize, u8, usize)) -> Option<&mut Vec<Shadow>> {
    pages.try_reserve(1).ok()?;
    let page = pages.entry(key).or_default();
    if page.is_empty() {
        page.try_reserve_exact(PAGE).ok()?;
        page.resize(PAGE, Shadow::default());
    }
    Some(page)
}

#[derive(Default)]
pub struct Checker {
    pages: Pages,
    sites: Vec<&'static Position>,
    /// The first period of each batch so far.
    starts: Vec<u64>,
    period: u64,
    turns: u64,
    finding: Option<Finding>,
}

impl Checker {
    /// Returns whether to go on.
    pub fn begin(&mut self) -> bool {
        if self.finding.is_none() {
            (self.period, self.turns) = (self.period + 1, 0);
            self.starts.push(self.period);
        }
        self.finding.is_none()
    }

    pub fn barrier(&mut self) {
        self.period += 1;
    }

    /// Returns whether to go on.
    pub fn turn(&mut self, position: &'static Position, running: &[u16]) -> bool {
        self.turns += 1;
        if self.turns > TURNS {
            self.finding
                .get_or_insert_with(|| Finding::Runaway(position, lanes(running).next().unwrap_or(0)));
        }
        self.turns <= TURNS
    }

    pub fn touch(
        &mut self,
        kernel: &Kernel,
        access: &Access,
        writes: bool,
        scratch: Scratch,
        running: &[u16],
    ) {
        const _: () = assert!(MOST_LANES <= u16::MAX as usize);
        let memory = &kernel.memories[access.memory];
        if !memory.is_volatile() || self.finding.is_some() {
            return;
        }
        let site =
            self.sites.iter().position(|&site| std::ptr::eq(site, access.position)).unwrap_or_else(|| {
                self.sites.push(access.position);
                self.sites.len() - 1
            });
        // Each workgroup has shared memory of its own, so earlier batches touched only buffers.
        let start = if memory.space == Space::Shared { 0 } else { self.starts[self.starts.len() - 1] };
        let (period, mut lanes) =
            (self.period, lanes(running).map(|lane| (lane, access.index(scratch, lane))).peekable());
        while let Some(&(_, first)) = lanes.peek() {
            let Some(page) = shadows(&mut self.pages, (access.memory, access.size, first / PAGE)) else {
                // The error needs some memory too.
                self.pages = Pages::default();
                self.finding = Some(Finding::Full);
                return;
            };
            while let Some((lane, at)) = lanes.next_if(|(_, at)| at / PAGE == first / PAGE) {
                let (shadow, now) =
                    (&mut page[at % PAGE], Touch { period, lane: lane as u16, site: site as u32 });
                let races = |then: &Touch| {
                    if then.period == period {
                        then.lane != now.lane
                    } else {
                        0 < then.period && then.period < start
                    }
                };
                let read = || {
                    [shadow.reads[0], shadow.reads[1], shadow.first_read]
                        .into_iter()
                        .find(races)
                        .map(|read| (read, false))
                };
                if let Some(earlier) = races(&shadow.write)
                    .then_some((shadow.write, true))
                    .or_else(|| writes.then(read).flatten())
                {
                    self.finding =
                        Some(Finding::Race { memory: access.memory, earlier, later: (now, writes) });
                    return;
                }
                if writes {
                    shadow.write = now;
                } else if shadow.reads[0].period != period {
                    shadow.reads[0] = now;
                    if shadow.first_read.period == 0 {
                        shadow.first_read = now;
                    }
                } else if shadow.reads[0].lane != now.lane {
                    shadow.reads[1] = now;
                }
            }
        }
    }

    pub fn report(self, batches: &Batches, device: &str) -> Option<Report> {
        let (kernel, rank) =
            (&batches.plan.kernel, batches.extent.iter().rposition(|&len| len > 1).unwrap_or(0) + 1);
        let batch = |period: u64| self.starts.partition_point(|&start| start <= period) as u64 - 1;
        let thread =
            |period, lane: usize| format!("thread {:?}", &batches.position(batch(period), lane)[..rank]);
        let message = match self.finding? {
            Finding::Full => {
                let message = format!(
                    "kernel `{}` on {device}: the host has no memory to watch it for races",
                    kernel.name
                );
                return Some(Report::NoMemory(message));
            }
            Finding::Runaway(position, lane) => format!(
                "runaway loop in kernel `{}` on {device}: it was still running after {TURNS} turns\n  --> {position}, {}",
                kernel.name,
                thread(self.period, lane)
            ),
            Finding::Race { memory, earlier, later } => {
                let line = |(touch, writes): (Touch, bool)| {
                    let verb = if writes { "writes" } else { "reads" };
                    format!(
                        "\n  --> {}, {} {verb}",
                        self.sites[touch.site as usize],
                        thread(touch.period, touch.lane.into())
                    )
                };
                let kind = if earlier.1 && later.1 { "write-write" } else { "read-write" };
                let place =
                    if kernel.memories[memory].space == Space::Shared { "shared memory" } else { "a buffer" };
                let reason = match kernel.cooperates {
                    None => "and nothing orders threads",
                    Some(_) if batch(earlier.0.period) == batch(later.0.period) => "with no barrier between",
                    Some(_) => "from different workgroups, which no barrier can order",
                };
                let name = kernel.name;
                format!(
                    "{kind} race in kernel `{name}` on {device}: two threads touch one element of {place}, {reason}{}{}",
                    line(earlier),
                    line(later)
                )
            }
        };
        Some(Report::Mistake(message))
    }
}
