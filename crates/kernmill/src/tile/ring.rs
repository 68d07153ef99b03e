//! A loop over tiles that are loaded ahead of their use, into a ring of stages in shared memory.
//!
//! With TMA there is no producer warp, and no barrier in the loop. Each tile of a stage has an `mbarrier`, for which a
//! warp waits when it first needs that tile. Each stage has a counter, and the last warp to release a stage has TMA
//! fill it again. A warp releases a stage in its next iteration, where the compiler can hide that behind a product. So all warps run the user's code, and may drift apart by as many iterations as there are stages.

use std::ops::Range;

use kernmill_lang::tile::{Known, known, shared_memory, together, value_of};

use super::instructions;
use super::layout::{lane, threads, uses_mma};
use super::source::{Slot, Source, Transfer};
use crate::{device, workgroup};

const MOST_STAGES: usize = 16;

/// For each `n` of `range`, loads `source(n)` into shared memory, and calls `body` with `n` and those tiles.
///
/// A device that can copy while it computes keeps so many `stages`, up to 16, in shared memory, and loads ahead into
/// those that are free. Any other has one. `stages` is a constant, and two to four suit most kernels. `source` is called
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
fn run_by_tma<S: Source>(
    ring: &Ring<S::Tiles>,
    source: impl Fn(usize) -> S,
    mut body: impl FnMut(usize, &S::Tiles),
) {
    let stages = value_of(ring.stages);
    let thread = workgroup::thread_index();
    let warps = threads() / 32;
    let first = source(ring.first);
    // SAFETY: each counter is written below.
    let counters = unsafe { shared_memory::<u32>(stages) };
    if thread < stages {
        counters[thread] = 0;
        // SAFETY: no other thread uses the barrier before the synchronisation.
        unsafe { ring.transfer(&first, Transfer::InitialiseBarrier, thread) };
    }
    instructions::publish_writes();
    let counters = instructions::shared_address(&*counters);
    #[unroll]
    for iteration in 0..stages {
        if iteration < ring.len {
            let early = source(ring.first + iteration);
            if thread == iteration % warps * 32 {
                // SAFETY: the stage has not been used.
                unsafe { ring.transfer(&early, Transfer::StartTma, iteration) };
            }
        }
    }

    let release = |iteration: usize| {
        let next = source(ring.first + iteration + stages);
        let counter = counters + 4 * ring.slot(iteration).stage as u32;
        // SAFETY: once the last warp has counted itself, nothing reads the stage.
        unsafe {
            // A warp that skipped a tile must not get a lap ahead of its barrier.
            ring.transfer(&next, Transfer::Wait, iteration);
            instructions::sync_warp();
            if lane() == 0 && instructions::arrives_last(counter, warps) {
                ring.transfer(&next, Transfer::StartTma, iteration + stages);
            }
            instructions::sync_warp();
        }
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
    }

    // TMA must not outlive the workgroup, even if a fault has ended the loop or the body has skipped a tile.
    workgroup::barrier();
    if thread < stages {
        // SAFETY: TMA has been started for each of those iterations, and no other thread uses their barriers any more.
        unsafe {
            if thread < ring.len.saturating_sub(released) {
                ring.transfer(&first, Transfer::Wait, released + thread);
            }
            ring.transfer(&first, Transfer::InvalidateBarrier, released + thread);
        }
    }
    instructions::sync_warp();
}
