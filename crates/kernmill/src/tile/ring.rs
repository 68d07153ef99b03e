//! A loop over tiles that are loaded ahead of their use, into a ring of stages in shared memory.
//!
//! With TMA there is no producer warp, and no barrier in the loop. Each tile of a stage has an `mbarrier`, for which a
//! warp waits when it first needs that tile. Each stage has a counter, and the last warp to release a stage has TMA
//! fill it again. A warp releases a stage in its next iteration, where the compiler can hide that behind a product. So
//! all warps run the user's code, and may drift apart by as many iterations as there are stages.
//!
//! WGSL has no copy that runs in the background. For cooperative matrices, the next tiles wait in registers.

use std::ops::Range;

use kernmill_lang::tile::{Known, known, shared_memory, together, value_of};

use super::instructions;
use super::layout::{threads, uses_mma};
use super::source::{Slot, Source, Transfer};
use crate::{device, workgroup};

const MOST_STAGES: usize = 16;

/// For each `n` of `range`, loads `source(n)` into shared memory, and calls `body` with `n` and those tiles.
///
/// A device that can copy while it computes keeps so many `stages`, from 1 to 16, in shared memory, and loads ahead into
/// those that are free. Any other has one there. `stages` is a constant, and two to four suit most kernels. `source` is called
/// early, and more than once for each `n`. The pipeline is a barrier, before and after.
#[device]
#[track_caller]
#[inline(always)]
pub fn pipeline<S: Source>(
    stages: usize,
    range: Range<usize>,
    source: impl Fn(usize) -> S,
    body: impl FnMut(usize, &S::Tiles),
) {
    let stages = value_of(known("the number of stages", stages)).clamp(1, MOST_STAGES);
    let loads_ahead = known("", usize::from(stages > 1));
    let stages = known("", if uses_mma() { stages } else { 1 });
    together();
    if range.start < range.end {
        let first = source(range.start);
        let by_tma = value_of(stages) > 1 && first.suits_tma();
        // SAFETY: `body` only borrows the stages, and a barrier ends their last use.
        let tiles = unsafe { first.ring(value_of(stages), by_tma) };
        let ring = Ring { tiles, stages, first: range.start, len: range.end - range.start };
        if by_tma {
            run_by_tma(&ring, source, body);
        } else if value_of(loads_ahead) > 0 && first.suits_prefetch() {
            run_by_prefetch(&ring, source, body);
        } else {
            run_by_threads(&ring, source, body);
        }
    } else {
        workgroup::barrier();
    }
}

struct Ring<T> {
    tiles: T,
    stages: Known,
    /// The `n` of the first iteration.
    first: usize,
    /// How many iterations there are.
    len: usize,
}

#[device]
impl<T> Ring<T> {
    fn slot(&self, iteration: usize) -> Slot {
        let stages = value_of(self.stages);
        Slot { stage: iteration % stages, parity: (iteration / stages % 2) as u32 }
    }

    /// # Safety
    /// The protocol allows that transfer for the stage of this iteration.
    #[track_caller]
    #[inline(always)]
    unsafe fn transfer<S: Source<Tiles = T>>(&self, source: &S, transfer: Transfer, iteration: usize) {
        // SAFETY: the caller has promised it.
        unsafe { source.transfer(transfer, &mut S::in_slot(&self.tiles, self.slot(iteration))) };
    }
}

#[device]
#[track_caller]
#[inline(always)]
fn run_by_threads<S: Source>(
    ring: &Ring<S::Tiles>,
    source: impl Fn(usize) -> S,
    mut body: impl FnMut(usize, &S::Tiles),
) {
    let ahead = value_of(ring.stages) - 1;
    let start_copy = |iteration: usize| {
        if iteration < ring.len {
            // SAFETY: a barrier has passed since that stage was last read.
            unsafe { ring.transfer(&source(ring.first + iteration), Transfer::StartCopy, iteration) };
        }
        if uses_mma() {
            instructions::commit_copies();
        }
    };
    workgroup::barrier();
    #[unroll]
    for iteration in 0..ahead {
        start_copy(iteration);
    }
    for iteration in 0..ring.len {
        if ahead == 0 {
            start_copy(iteration);
        }
        if uses_mma() {
            instructions::wait_for_copies(ahead.saturating_sub(1));
        }
        instructions::publish_writes();
        if ahead > 0 {
            start_copy(iteration + ahead);
        }
        // SAFETY: the stage is full, and the copy that has just started is into another.
        body(ring.first + iteration, &unsafe { S::in_slot(&ring.tiles, ring.slot(iteration)) });
        if ahead == 0 {
            workgroup::barrier();
        }
    }
    if ahead > 0 {
        // Copies are still running if a fault has ended the loop.
        instructions::wait_for_copies(0);
        workgroup::barrier();
    }
}

#[device]
#[track_caller]
#[inline(always)]
fn run_by_prefetch<S: Source>(
    ring: &Ring<S::Tiles>,
    source: impl Fn(usize) -> S,
    mut body: impl FnMut(usize, &S::Tiles),
) {
    // SAFETY: barriers keep the writes to the one stage apart from its reads.
    let stage = || unsafe { S::in_slot(&ring.tiles, ring.slot(0)) };
    let first = source(ring.first);
    workgroup::barrier();
    first.store_prefetched(first.prefetch(&ring.tiles), &mut stage());
    for iteration in 0..ring.len {
        workgroup::barrier();
        // The last tiles are loaded twice, since a branch here would make the thread wait for its loads.
        let next = source(ring.first + (iteration + 1).min(ring.len - 1));
        let prefetched = next.prefetch(&ring.tiles);
        body(ring.first + iteration, &stage());
        workgroup::barrier();
        next.store_prefetched(prefetched, &mut stage());
    }
}

#[device]
#[track_caller]
#[inline(always)]
#[allow(clippy::needless_range_loop)]
fn run_by_tma<S: Source>(
    ring: &Ring<S::Tiles>,
    source: impl Fn(usize) -> S,
    mut body: impl FnMut(usize, &S::Tiles),
) {
    let stages = value_of(ring.stages);
    let warps = threads() / 32;
    let warp = instructions::warp_index();
    // SAFETY: each counter is written below.
    let counters = unsafe { shared_memory::<u32>(stages) };
    // The warps take turns to set up the stages, and each takes down its own.
    #[unroll]
    for stage in 0..stages {
        let early = source(ring.first + stage.min(ring.len - 1));
        // SAFETY: no other thread uses the stage before the barrier, or has since the last one.
        instructions::in_one_lane(warp == stage % warps, || unsafe {
            counters[stage] = 0;
            ring.transfer(&early, Transfer::InitialiseBarrier, stage);
            instructions::fence_async_proxy();
            if stage < ring.len {
                ring.transfer(&early, Transfer::StartTma, stage);
            }
        });
    }
    workgroup::barrier();
    let counters = instructions::shared_address(&*counters);

    let release = |iteration: usize| {
        let next = source(ring.first + iteration + stages);
        let counter = counters + 4 * ring.slot(iteration).stage as u32;
        instructions::sync_warp();
        // SAFETY: once the last warp has counted itself, nothing reads the stage.
        instructions::in_one_lane(true, || unsafe {
            if instructions::arrives_last(counter, warps) {
                ring.transfer(&next, Transfer::StartTma, iteration + stages);
            }
        });
        instructions::sync_warp();
    };
    let refills = ring.len.saturating_sub(stages);
    let mut released = 0;
    #[unroll(never)]
    for iteration in 0..ring.len {
        let current = source(ring.first + iteration);
        // SAFETY: TMA was started for this iteration, and is not started again until each warp has released it.
        unsafe { ring.transfer(&current, Transfer::CorrectTma, iteration) };
        if (iteration > 0) & (iteration <= refills) {
            release(iteration.saturating_sub(1));
            released = iteration;
        }
        // SAFETY: as above.
        body(ring.first + iteration, &unsafe { S::in_slot(&ring.tiles, ring.slot(iteration)) });
        // SAFETY: as above. A warp that has skipped a tile must not get a lap ahead of its barrier.
        unsafe { ring.transfer(&current, Transfer::Wait, iteration) };
    }

    // TMA must not outlive the workgroup, even if a fault has ended the loop.
    workgroup::barrier();
    let first = source(ring.first);
    #[unroll]
    for turn in 0..stages.div_ceil(warps) {
        let stage = turn * warps + warp;
        let unreleased = released + (stage + stages - released % stages) % stages;
        // SAFETY: TMA has been started for that iteration, and no other thread uses the barriers any more.
        instructions::in_one_lane(stage < stages, || unsafe {
            if unreleased < ring.len {
                ring.transfer(&first, Transfer::Wait, unreleased);
            }
            ring.transfer(&first, Transfer::InvalidateBarrier, stage);
        });
    }
    instructions::sync_warp();
}
