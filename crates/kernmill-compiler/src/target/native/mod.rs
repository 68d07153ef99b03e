//! Compiles a kernel to the CPU's own machine code, with a thread in each lane of its vectors.
//!
//! ```text
//! v0: F32 = load m0 4(Index, true)       vmovups zmm0{k1}{z}, [rsi + rdx*4]
//! v1: F32 = Mul(v0, 2.0 F32)             vmulps  zmm1, zmm0, [rip - 0x140]
//! store m1 4(Index, true, v1)            vmovups [rdi + rdx*4]{k1}, zmm1
//! ```
//!
//! | Step | Where | For |
//! |---|---|---|
//! | Threads become lanes, and branches become masks | [`vectorise`] | Any processor |
//! | Control flow becomes basic blocks | `blocks.rs`, `code.rs` | Any processor |
//! | Instructions are chosen | `x86/` | x86-64 |
//! | Registers are allocated | `allocate.rs` | Any processor |
//! | Instructions are encoded | `x86/` | x86-64 |
//!
//! One core runs a whole workgroup. Each of its vectors has a [`frame`] of its own, and they take turns to run from one barrier to the
//! next. Uniformity has made sure that they all come to the same one. The registers that are live there are spilled, as around a call.

mod allocate;
mod blocks;
mod code;
mod executable;
mod frame;
mod race;
mod varying;
pub mod x86;

use std::ops::Range;

use executable::Executable;
use frame::ScratchLayout;
use race::WidthRace;
use x86::Isa;

use super::Program;
use super::batches::{BATCH_ALIGNMENT, Batches, Batching, CpuKernel};
use super::simd::Simd;
use crate::ir::{self, Kernel, Stmt};
use crate::passes::combine::VectorRules;
use crate::passes::schedule::{self, GpuGrid};
use crate::passes::vectorise::{VectorUnit, Vectorised, vectorise};
use crate::passes::{combine, tidy};

/// The most threads of a batch. They are enough to hide the cost of a call.
const LONGEST_BATCH: u64 = 4096;
/// The fewest, for a kernel with loops, whose threads may each have much to do.
const SHORTEST_BATCH: u64 = 2 * BATCH_ALIGNMENT as u64;
/// A launch of such a kernel has this many batches for each core, if it can.
const BATCHES_PER_CORE: u64 = 64;
/// A kernel whose lanes walk down a column, as in a transpose, runs in tiles of this width. Its next rows want the same cache lines.
const TILE_WIDTH: u64 = BATCH_ALIGNMENT as u64;

pub struct MachineCode {
    vector: Executable,
    /// The same with one lane, if the lanes may diverge badly.
    scalar: Option<Executable>,
    race: WidthRace,
    batching: Batching,
    has_loops: bool,
    walks_columns: bool,
}

impl MachineCode {
    /// `None` if there is no compiler for the instruction set, if the kernel is far too large, or if the system refuses
    /// executable memory.
    pub fn new(program: &Program, simd: Simd) -> Option<Self> {
        let isa = Isa::for_kernel(simd, &program.kernel)?;
        let kernel = prepared(program);
        let in_lanes = vectorise(&kernel, &isa);
        let may_diverge = in_lanes.is_irregular && kernel.cooperates.is_none();
        Some(Self {
            vector: compile(&in_lanes, isa)?,
            scalar: may_diverge.then(|| compile(&vectorise(&kernel, &Isa::Scalar), Isa::Scalar)).flatten(),
            race: WidthRace::default(),
            walks_columns: in_lanes.walks_columns,
            batching: Batching::of(program),
            has_loops: ir::contains(&kernel.body, &Stmt::is_loop),
        })
    }

    /// The instructions of each form where they lie in memory, with a word for the form.
    pub fn forms(&self) -> impl Iterator<Item = (&'static str, &[u8])> {
        let scalar = self.scalar.iter().map(|scalar| ("scalar", scalar.instructions()));
        [("vector", self.vector.instructions())].into_iter().chain(scalar)
    }
}

fn prepared(program: &Program) -> Kernel {
    let mut kernel = match program.kernel.cooperates {
        Some(_) => tidy(schedule::onto_gpu(
            &program.kernel,
            GpuGrid { flat: program.flat, folded: false, by_four: false },
        )),
        None => program.kernel.clone(),
    };
    // Neighbouring scalars are gathered together.
    combine::combine(
        &mut kernel,
        VectorRules {
            buffers_are_aligned: program.is_aligned,
            loads_anywhere: true,
            has_eight_halves: false,
        },
    );
    kernel
}

fn compile(vectorised: &Vectorised, isa: Isa) -> Option<Executable> {
    let layout = ScratchLayout::of(&vectorised.kernel);
    let image = x86::compile(vectorised, isa, &layout)?;
    Executable::new(&image, &vectorised.kernel, &layout, isa.lanes()).ok()
}

impl CpuKernel for MachineCode {
    fn batches<'a>(&self, words: &'a [u32], cores: usize) -> Batches<'a> {
        let share = Batches::threads(words) / (BATCHES_PER_CORE * cores as u64);
        let shortest = match (self.has_loops, &self.scalar) {
            (true, _) => SHORTEST_BATCH,
            // Its two forms need enough batches to be timed on.
            (false, Some(_)) => LONGEST_BATCH / 4,
            (false, None) => LONGEST_BATCH,
        };
        let len = share.next_power_of_two().clamp(shortest, LONGEST_BATCH);
        let batches = Batches::new(self.batching, len, words);
        if self.walks_columns { batches.in_tiles(TILE_WIDTH) } else { batches }
    }

    fn scratch_bytes(&self) -> usize {
        self.scalar.iter().map(Executable::scratch_bytes).fold(self.vector.scratch_bytes(), usize::max)
    }

    unsafe fn run(&self, batches: &Batches, range: Range<u64>) {
        // SAFETY: by the caller.
        let run = |form: &Executable, range| unsafe { form.run(batches, range) };
        match &self.scalar {
            Some(scalar) => self.race.run(range, |form, range| run([&self.vector, scalar][form], range)),
            None => run(&self.vector, range),
        }
    }
}
