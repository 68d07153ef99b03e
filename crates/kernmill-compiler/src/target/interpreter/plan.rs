//! A kernel as the instructions that a batch runs, and the layout of its scratch memory.

use std::ops::Range;

use super::atomic::BatchAtomic;
use super::fusion::FusedPairs;
use super::memory::BatchAccess;
use super::planner::BatchPlanner;
use super::registers::{BLOCK, Register};
use super::routine::{OperandRegisters, Routine};
use super::simd::Simd;
use super::windows::BufferWindow;
use crate::ir::{Builtin, Kernel, Label, Position, Value};
use crate::target::Program;

/// The threads of a batch, unless it is a workgroup. Their registers should fit in the nearest cache.
const BATCH: usize = 512;

/// Which threads make a batch.
#[derive(Clone, Copy, PartialEq)]
pub enum Batching {
    /// A run of flat indices.
    Flat,
    /// A run along x.
    Rows,
    /// A workgroup, whose threads then run in step, so that barriers cost nothing.
    Workgroups,
}

impl Batching {
    pub(super) fn of(program: &Program) -> Self {
        match program.kernel.cooperates {
            Some(_) => Self::Workgroups,
            None if program.flat => Self::Flat,
            None => Self::Rows,
        }
    }

    pub(super) fn lanes(self, kernel: &Kernel) -> usize {
        match self {
            Self::Flat | Self::Rows => BATCH,
            Self::Workgroups => (kernel.workgroup_threads() as usize).next_multiple_of(BLOCK),
        }
    }

    /// Whether a built-in may differ between the threads of one batch.
    pub(super) fn varies(self, builtin: Builtin) -> bool {
        match builtin {
            Builtin::Position(axis) => axis == 0 || self == Self::Workgroups,
            Builtin::Group(_) | Builtin::SubgroupSize => false,
            Builtin::Index | Builtin::Local | Builtin::SubgroupLane | Builtin::SubgroupIndex => true,
        }
    }

    /// Along each axis: each lane's position within its batch.
    pub(super) fn positions(self, kernel: &Kernel) -> [Vec<u32>; 3] {
        let is_row = self != Self::Workgroups || kernel.workgroup[0] == kernel.workgroup_threads();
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
    /// What the [bases](Register::base) from 1 on stand for.
    pub(super) windows: Vec<BufferWindow>,
    /// A quicker plan with windows, which only full batches can use.
    pub(super) windowed: Option<Box<Plan>>,
}

impl Plan {
    /// A plan that a [`Checker`](super::Checker) will watch must have no windows, since it would miss their accesses.
    pub fn new(program: &Program, simd: Simd, subgroup_size: usize, may_use_windows: bool) -> Self {
        let mut kernel = program.kernel.clone();
        let pairs = FusedPairs::find(&mut kernel);
        let batching = Batching::of(program);
        let planner = || BatchPlanner::new(&kernel, &pairs, batching, simd);
        let mut plan = planner().plan(subgroup_size);
        if may_use_windows && batching == Batching::Flat {
            plan.windowed = planner().with_windows().map(|planner| Box::new(planner.plan(subgroup_size)));
        }
        plan
    }
}
