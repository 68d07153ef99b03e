//! A kernel as the instructions that a batch runs, and the layout of its scratch memory.

use std::ops::Range;

use super::atomic::BatchAtomic;
use super::check::Checker;
use super::memory::BatchAccess;
use super::planner::BatchPlanner;
use super::registers::{BLOCK, BatchScratch, Register};
use super::routine::{OperandRegisters, Routine};
use super::worker::BatchWorker;
use crate::ir::{Builtin, Kernel, Label, Position, Value};
use crate::target::Program;
use crate::target::batches::{Batches, Batching, CpuKernel, with_scratch};
use crate::target::simd::Simd;

/// The threads of a batch, unless it is a workgroup. Their registers should fit in the nearest cache.
const BATCH: usize = 512;

/// A workgroup's threads run in step, so barriers cost nothing.
impl Batching {
    pub(super) fn lanes(self, kernel: &Kernel) -> usize {
        match self {
            Self::Flat | Self::Rows => BATCH,
            Self::Workgroups(_) => (kernel.workgroup_threads() as usize).next_multiple_of(BLOCK),
        }
    }

    /// Whether a built-in may differ between the threads of one batch.
    pub(super) fn varies(self, builtin: Builtin) -> bool {
        match builtin {
            Builtin::Position(axis) => axis == 0 || matches!(self, Self::Workgroups(_)),
            Builtin::Group(_) | Builtin::SubgroupSize | Builtin::InTrial => false,
            Builtin::Index | Builtin::Local | Builtin::SubgroupLane | Builtin::SubgroupIndex => true,
        }
    }

    /// Along each axis: each lane's position within its batch.
    pub(super) fn positions(self, kernel: &Kernel) -> [Vec<u32>; 3] {
        let is_row =
            !matches!(self, Self::Workgroups(_)) || kernel.workgroup[0] == kernel.workgroup_threads();
        let [width, height, _] = if is_row { [u32::MAX, 1, 1] } else { kernel.workgroup };
        let along = |position: &dyn Fn(u32) -> u32| (0..self.lanes(kernel) as u32).map(position).collect();
        [
            along(&|lane| lane % width),
            along(&|lane| lane / width % height),
            along(&|lane| lane / width / height),
        ]
    }
}

/// A statement of the IR, with registers for its values. A `For` has become a `Loop`.
pub enum Instruction {
    Compute {
        routine: Routine,
        operands: OperandRegisters,
    },
    /// Copies 32 bits into a variable, for the running threads only.
    Assign32 {
        to: Register,
        from: Register,
    },
    Assign64 {
        to: Register,
        from: Register,
    },
    Load(BatchAccess),
    Store(BatchAccess),
    Atomic(BatchAtomic),
    If {
        condition: Register,
        then: Vec<Self>,
        otherwise: Vec<Self>,
    },
    Block {
        label: Label,
        body: Vec<Self>,
    },
    /// The position is for the report of a runaway loop.
    Loop {
        label: Label,
        body: Vec<Self>,
        position: &'static Position,
    },
    Break(Label),
    /// Only the checker has anything to do for it.
    Barrier,
    Shuffle {
        result: Register,
        value: Register,
        lane: Register,
    },
    Ballot {
        results: [Register; 4],
        vote: Register,
    },
}

/// A constant table, which is copied into the scratch memory.
pub struct PlacedTable {
    pub offset: usize,
    pub bytes: Vec<u8>,
}

pub struct Plan {
    /// Without its body.
    pub(super) kernel: Kernel,
    pub(super) simd: Simd,
    pub(super) batching: Batching,
    pub(super) lanes: usize,
    /// As [`Batching::positions`] gives them.
    pub(super) positions: [Vec<u32>; 3],
    pub(super) subgroup_size: usize,
    pub(super) instructions: Vec<Instruction>,
    /// The constants, arguments and built-ins that are used.
    pub(super) globals: Vec<(Value, Register)>,
    /// The bytes of scratch that the variables take, which start each batch as zeros.
    pub(super) var_bytes: Range<usize>,
    /// For each memory that lies in the scratch: its offset there.
    pub(super) memory_offsets: Vec<usize>,
    pub(super) tables: Vec<PlacedTable>,
    pub(super) scratch_bytes: usize,
}

impl Plan {
    pub fn new(program: &Program, simd: Simd, subgroup_size: usize) -> Self {
        BatchPlanner::new(&program.kernel, Batching::of(program), simd).plan(subgroup_size)
    }

    /// As [`CpuKernel::run`], perhaps with a checker watching.
    ///
    /// # Safety
    /// As there.
    pub unsafe fn run_watched(&self, batches: &Batches, range: Range<u64>, checker: Option<&mut Checker>) {
        with_scratch(self.scratch_bytes, |memory| {
            // SAFETY: the memory is this thread's own, aligned, and large enough for the plan.
            let scratch = unsafe { BatchScratch::new(memory.as_mut_ptr()) };
            match self.lanes {
                ..=512 => BatchWorker::<8>::new(batches, self, scratch, checker).run(range),
                _ => BatchWorker::<16>::new(batches, self, scratch, checker).run(range),
            }
        });
    }
}

impl CpuKernel for Plan {
    fn batches<'a>(&self, words: &'a [u32], _: usize) -> Batches<'a> {
        Batches::new(self.batching, self.lanes as u64, words)
    }

    fn scratch_bytes(&self) -> usize {
        self.scratch_bytes
    }

    unsafe fn run(&self, batches: &Batches, range: Range<u64>) {
        // SAFETY: by the caller.
        unsafe { self.run_watched(batches, range, None) }
    }
}
