//! The order of the passes.
//!
//! A kernel is [`Prepared`] once for each [`Shape`]. Each [`Variant`] of that becomes a [`Program`],
//! which an emitter or the CPU executor takes.

use crate::Result;
use crate::analysis::needs::{Need, needs};
use crate::analysis::ranges::{self, Proofs, Relevance};
use crate::analysis::uniformity::Uniformity;
use crate::arguments::Arguments;
use crate::ir::{self, Builtin, Kernel, Op, Pass, Space, Stmt};
use crate::lower::stage::Generator;
use crate::lower::{self, Lowered, Shape};
use crate::passes::lanes::{self, LaneOrder};
use crate::passes::{
    combine, contract, expand_math, faults, inline, merge_calls, narrow, optimise, pairs, schedule, shared,
    tidy,
};
use crate::target::{Calls, Capabilities, Overwrite, Program, Traits, wgsl};

pub struct Prepared {
    pub kernel: Kernel,
    pub shape: Shape,
    /// The most axes that the kernel asks about.
    pub axes: usize,
    /// It asks for positions, and not only for its flat index.
    pub uses_positions: bool,
    /// What [`Self::prove`] depends on.
    pub relevance: Relevance,
}

/// The facts about one launch that code may be specialised for.
#[derive(Clone, Debug, PartialEq)]
pub struct Variant {
    pub proofs: Proofs,
    pub layout: Layout,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Layout {
    pub workgroup: [u32; 3],
    /// Threads are laid out by their flat index alone.
    pub flat: bool,
    pub folded: bool,
    /// Every buffer starts on a multiple of 16 bytes.
    pub aligned: bool,
    /// The grid is large enough to gain from doing four threads' work in one.
    pub large: bool,
}

fn overwrites(kernel: &Kernel) -> Vec<Overwrite> {
    let mut accesses = vec![0; kernel.memories.len()];
    ir::walk(&kernel.body, &mut |stmt| {
        stmt.access().inspect(|access| accesses[access.memory.index()] += 1);
    });
    let overwrite = |stmt: &Stmt| {
        let Stmt::Store(access, _) = stmt else { return None };
        let Space::Buffer { binding, .. } = kernel[access.memory].space else { return None };
        let is_own =
            kernel[access.at].op == Op::Builtin(Builtin::Index) && kernel.constant(access.guard) == Some(1);
        (is_own && accesses[access.memory.index()] == 1)
            .then_some(Overwrite { binding, scalar_bytes: access.size })
    };
    kernel.body.iter().filter_map(overwrite).collect()
}

impl Prepared {
    pub fn new(arguments: &Arguments, shape: Shape, generator: Option<&dyn Generator>) -> Result<Self> {
        with_deep_stack(|| {
            let Lowered { kernel, axes } = lower::kernel(arguments, shape, generator)?;
            let mut kernel = optimise(inline::single_calls(kernel));
            if Uniformity::of(&kernel).check().is_err() {
                // A barrier may depend on a function's result, which is known to be uniform only once that is inlined.
                kernel = optimise(inline::all(kernel));
                Uniformity::of(&kernel).check()?;
            }
            let proofs = ranges::prove(&kernel, &Relevance::of(&kernel), None);
            ranges::apply(&mut kernel, &proofs.settled);
            let kernel = optimise(kernel);
            let mut mentioned = kernel.values.iter().zip(kernel.mentioned());
            let uses_positions =
                mentioned.any(|(def, used)| used && matches!(def.op, Op::Builtin(Builtin::Position(_))));
            Ok(Self { relevance: Relevance::of(&kernel), kernel, shape, axes, uses_positions })
        })
    }

    /// What the host can prove for a launch with these arguments. Shared slices are rounded up, so
    /// that many lengths share a variant, as long as that stays within `shared_limit`.
    pub fn prove(&self, words: &[u32], shared_limit: u64) -> Proofs {
        let mut proofs = ranges::prove(&self.kernel, &self.relevance, Some(words));
        let rounded = |bytes: u64| bytes.clamp(256, 1 << 40).next_power_of_two();
        let total: u64 = proofs.reserved.iter().map(|(_, bytes)| rounded(*bytes)).sum();
        if total + self.kernel.bytes_in(&Space::Shared) <= shared_limit {
            proofs.reserved.iter_mut().for_each(|(_, bytes)| *bytes = rounded(*bytes));
        }
        proofs
    }

    /// What holds for every launch. Shared slices have the lengths that these arguments give them.
    pub fn prove_in_general(&self, words: &[u32]) -> Proofs {
        let widths = ranges::prove(&self.kernel, &self.relevance, None).widths;
        Proofs { settled: vec![], reserved: self.prove(words, 0).reserved, widths }
    }

    pub fn program(&self, variant: &Variant, device: Capabilities) -> Result<Program> {
        let target = device.target.traits();
        let Variant { proofs, layout } = variant;
        let mut kernel = self.specialised(proofs, layout, target)?;
        let uses_int64 =
            kernel.values.iter().zip(kernel.mentioned()).any(|(def, used)| used && def.ty.is_wide_integer());
        // A device that has either of these has 64-bit integers, and any other refuses the kernel.
        let implies_int64 = |(need, _): &(Need, _)| matches!(need, Need::F64 | Need::Atomic64 | Need::Ptx(_));
        if !device.has_int64 && uses_int64 && !self.shape.wide && !needs(&kernel).iter().any(implies_int64) {
            kernel = optimise(pairs::split(&kernel));
        }
        let lane_order = device.lane_order.within(&kernel);
        if lane_order == LaneOrder::Unknown {
            kernel = lanes::RequireFull::default().run(&kernel);
        }
        let overwrites = overwrites(&kernel);
        let can_fault = ir::contains(&kernel.body, &|stmt| matches!(stmt, Stmt::Check(..)));
        let prints = ir::contains(&kernel.body, &|stmt| matches!(stmt, Stmt::Print(..)));

        let gpu = target.is_gpu;
        let kernel = shared::Zero { on_gpu: gpu }.run(&faults::lower(&kernel, self.shape.rank));
        let mut kernel = tidy(schedule::Flatten(layout.flat).run(&kernel));
        let by_four =
            gpu && layout.flat && layout.large && layout.aligned && schedule::suits_four_at_a_time(&kernel);
        if gpu {
            let places = Default::default();
            kernel = tidy(
                schedule::Gpu { flat: layout.flat, folded: layout.folded, by_four, places }.run(&kernel),
            );
            combine::combine(&mut kernel, layout.aligned);
        }
        let kernel = match target.calls {
            Calls::Kept => kernel,
            Calls::InlinedLater => merge_calls::merge(kernel),
            Calls::Absent => inline::all(merge_calls::merge(kernel)),
        };
        let kernel = lanes::renumber(kernel, lane_order, device.shared_bytes);
        debug_assert_eq!(ir::verify(&kernel), Ok(()), "{kernel}");
        wgsl::roles(&kernel)?;
        Ok(Program { kernel, flat: layout.flat, by_four, can_fault, prints, overwrites })
    }

    /// The kernel with the proofs applied, and with only the operations that the target has.
    fn specialised(&self, proofs: &Proofs, layout: &Layout, target: Traits) -> Result<Kernel> {
        let mut kernel = Kernel { workgroup: layout.workgroup, ..self.kernel.clone() };
        for &(memory, bytes) in &proofs.reserved {
            kernel.memories[memory.index()].bytes = bytes.min(1 << 40);
        }
        kernel = narrow::narrow(&kernel, &proofs.widths);
        ranges::apply(&mut kernel, &proofs.settled);
        let units = kernel.units;
        kernel = expand_math::expand(&kernel, &|function| (target.has_function)(function, units))?;
        if let Some(mut atomics) = target.atomic_floats {
            kernel = atomics.run(&kernel);
        }
        Ok(contract::contract(&optimise(kernel), target.is_gpu))
    }
}

/// Lowering recurses as deeply as the kernel's expressions and calls nest, which an unoptimised
/// build cannot do on a small stack. Where there are no threads it takes its chance.
pub fn with_deep_stack<T: Send>(work: impl Fn() -> T + Sync) -> T {
    std::thread::scope(|scope| {
        match std::thread::Builder::new().stack_size(256 << 20).spawn_scoped(scope, &work) {
            Ok(thread) => thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)),
            Err(_) => work(),
        }
    })
}
