//! Finds out whether a kernel is quicker with a thread in each lane or with one thread at a time.
//!
//! That depends on the data and on the processor's gathers, so it is measured. Both give the same results. The first shares of
//! work each start with a batch of either form. Neighbouring batches are much alike, and the shares are spread over the grid.

use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU32, AtomicU64};
use std::time::Instant;

/// After so many pairs of batches the winner keeps its place.
const HEATS: u32 = 256;

#[derive(Default)]
pub struct WidthRace {
    heats: AtomicU32,
    /// Each form's points.
    points: [AtomicU64; 2],
}

impl WidthRace {
    /// Has `run` run all of `batches`, each by form 0 or form 1.
    pub fn run(&self, mut batches: Range<u64>, run: impl Fn(usize, Range<u64>)) {
        if batches.end - batches.start >= 2 && self.heats.load(Relaxed) < HEATS {
            // Whichever goes first warms the caches for the other, so they take turns.
            let first = self.heats.fetch_add(1, Relaxed) as usize % 2;
            let [earlier, later] = [first, 1 - first].map(|form| {
                let start = Instant::now();
                run(form, batches.start..batches.start + 1);
                batches.start += 1;
                start.elapsed().as_nanos() as u64
            });
            self.score(first, earlier, later);
        }
        run(usize::from(self.points[1].load(Relaxed) > self.points[0].load(Relaxed)), batches);
    }

    /// Each form gains the other's share of their joint time, so that one interruption cannot outweigh many heats.
    fn score(&self, first: usize, earlier: u64, later: u64) {
        const POINTS: u64 = 1000;
        let share = POINTS * later / (earlier + later).max(1);
        self.points[first].fetch_add(share, Relaxed);
        self.points[1 - first].fetch_add(POINTS - share, Relaxed);
    }
}
