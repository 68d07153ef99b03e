//! Cuts a launch's grid into batches, and gives each thread of the host the scratch memory to run them in.

use std::cell::Cell;
use std::ops::Range;

use super::check::Checker;
use super::plan::{Batching, Plan};
use super::registers::BatchScratch;
use super::worker::BatchWorker;
use crate::arguments::{double_word, header};

#[derive(Clone, Copy)]
#[repr(align(64))]
struct CacheLine(#[expect(dead_code)] [u8; 64]);

thread_local! {
    /// The registers and local arrays of the batch that this thread is running.
    static SCRATCH: Cell<Vec<CacheLine>> = const { Cell::new(vec![]) };
}

/// The host could not give a thread this much scratch memory.
pub struct NoMemory {
    pub bytes: usize,
}

/// A launch's grid, cut into batches.
pub struct Batches<'a> {
    pub(super) plan: &'a Plan,
    /// The launch's arguments.
    pub(super) words: &'a [u32],
    /// The grid's threads along each axis.
    pub(super) extent: [u64; 3],
    /// How many batches lie along each axis.
    counts: [u64; 3],
}

/// Where one batch lies in the grid.
pub(super) struct BatchLocation {
    /// Its position among the batches.
    pub position: [u64; 3],
    /// Its first thread's position.
    pub origin: [u64; 3],
    pub threads: usize,
}

fn unflatten(index: u64, [width, height, _]: [u64; 3]) -> [u64; 3] {
    [index % width, index / width % height, index / width / height]
}

impl<'a> Batches<'a> {
    pub fn new(plan: &'a Plan, words: &'a [u32]) -> Self {
        let extent = [0, 2, 4].map(|word| double_word(words, header::EXTENT + word));
        let counts = match plan.batching {
            Batching::Flat => [double_word(words, header::THREADS).div_ceil(plan.lanes as u64), 1, 1],
            Batching::Rows => [extent[0].div_ceil(plan.lanes as u64), extent[1], extent[2]],
            Batching::Workgroups => [0, 1, 2].map(|axis| words[header::GROUPS + axis].into()),
        };
        Self { plan, words, extent, counts }
    }

    pub fn count(&self) -> u64 {
        self.counts.iter().product()
    }

    pub(super) fn locate(&self, batch: u64) -> BatchLocation {
        let Plan { batching, ref kernel, lanes, .. } = *self.plan;
        let position = if batching == Batching::Flat { [batch, 0, 0] } else { unflatten(batch, self.counts) };
        let row_len = match batching {
            Batching::Flat => double_word(self.words, header::THREADS),
            Batching::Rows => self.extent[0],
            Batching::Workgroups => {
                let origin = [0, 1, 2].map(|axis| position[axis] * u64::from(kernel.workgroup[axis]));
                return BatchLocation { position, origin, threads: kernel.workgroup_threads() as usize };
            }
        };
        let first = position[0] * lanes as u64;
        let threads = (row_len - first).min(lanes as u64) as usize;
        BatchLocation { position, origin: [first, position[1], position[2]], threads }
    }

    /// A thread's position in the grid.
    pub(super) fn position(&self, batch: u64, lane: usize) -> [u64; 3] {
        let origin = self.locate(batch).origin;
        let local = match self.plan.batching {
            Batching::Flat => return unflatten(origin[0] + lane as u64, self.extent),
            Batching::Rows => [lane as u64, 0, 0],
            Batching::Workgroups => unflatten(lane as u64, self.plan.kernel.workgroup.map(u64::from)),
        };
        [0, 1, 2].map(|axis| origin[axis] + local[axis])
    }

    /// Gives this thread the scratch memory that it needs to run batches.
    pub fn prepare_thread(&self) -> Result<(), NoMemory> {
        let bytes =
            self.plan.windowed.as_ref().map_or(0, |plan| plan.scratch_bytes).max(self.plan.scratch_bytes);
        let lines = bytes / size_of::<CacheLine>() + 1;
        let mut scratch = SCRATCH.take();
        if scratch.len() < lines {
            scratch = vec![];
            scratch.try_reserve_exact(lines).map_err(|_| NoMemory { bytes })?;
            scratch.resize(lines, CacheLine([0; 64]));
        }
        SCRATCH.set(scratch);
        Ok(())
    }

    /// Runs some of the batches on this thread, which has been [prepared](Self::prepare_thread).
    pub fn run(&self, batches: Range<u64>, checker: Option<&mut Checker>) {
        let Some(windowed) = &self.plan.windowed else { return self.run_with(self.plan, batches, checker) };
        let end_of_full = (double_word(self.words, header::THREADS) / self.plan.lanes as u64)
            .clamp(batches.start, batches.end);
        self.run_with(windowed, batches.start..end_of_full, None);
        self.run_with(self.plan, end_of_full..batches.end, None);
    }

    fn run_with(&self, plan: &Plan, batches: Range<u64>, checker: Option<&mut Checker>) {
        if batches.is_empty() {
            return;
        }
        let mut memory = SCRATCH.take();
        assert!(size_of_val(&memory[..]) > plan.scratch_bytes, "the thread has not been prepared");
        // SAFETY: the memory is this thread's own, aligned, and large enough for the plan.
        let scratch = unsafe { BatchScratch::new(memory.as_mut_ptr().cast()) };
        match self.plan.lanes {
            ..=256 => BatchWorker::<4>::new(self, plan, scratch, checker).run(batches),
            257..=512 => BatchWorker::<8>::new(self, plan, scratch, checker).run(batches),
            _ => BatchWorker::<16>::new(self, plan, scratch, checker).run(batches),
        }
        SCRATCH.set(memory);
    }
}
