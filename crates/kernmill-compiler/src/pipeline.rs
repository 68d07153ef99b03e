//! The order of the passes.
//!
//! ```text
//! a kernel and a Shape ──lower, optimise──▶ Prepared
//! Prepared, with a launch's arguments ──prove──▶ Variant
//! Prepared, with a Variant ──specialise, legalise, version and unroll loops, lower faults, schedule──▶ Program
//! ```
//!
//! A kernel is [`Prepared`] once for each [`LaunchShape`]. Each launch proves what it can, and launches that prove the same
//! share a [`Program`], which an emitter or the interpreter takes.

use crate::Result;
use crate::analysis::needs::{Need, needs_any};
use crate::analysis::ranges::{self, Proofs, Relevance};
use crate::analysis::uniformity::Uniformity;
use crate::arguments::{LaunchArguments, SharedBuffer};
use crate::ir::{self, Builtin, Kernel, Math, Op, Pass, Space, Stmt};
use crate::lower::stage::Generator;
use crate::lower::{self, LaunchShape, Lowered};
use crate::passes::atomic_floats::AtomicFloats;
use crate::passes::combine::VectorRules;
use crate::passes::faults::AfterFault;
use crate::passes::hot_arrays::HotArrays;
use crate::passes::lanes::{self, LaneOrder};
use crate::passes::schedule::{self, Coordinates, GpuGrid};
use crate::passes::shared::ZeroShared;
use crate::passes::unroll::ShortLoops;
use crate::passes::windows::Windows;
use crate::passes::{
    combine, confine, constant_division, contract, dead_fills, expand_math, faults, indirect, inline,
    merge_calls, narrow, offsets, optimise, overlap, pairs, sink, tidy, trials, unroll, vector_atomics,
    version_loops, wide_cells,
};
use crate::target::{Calls, Capabilities, Overwrite, Program, wgsl};

/// More shared memory than any device has. Larger sizes are cut to this, so that sums of them cannot overflow.
const TOO_MUCH_SHARED: u64 = 1 << 40;

/// A kernel that has been lowered and optimised, as far as that depends on no launch and no device.
pub struct Prepared {
    pub kernel: Kernel,
    pub shape: LaunchShape,
    /// The most axes that the kernel asks about.
    pub axes: usize,
    /// It asks for positions, and not only for its flat index.
    pub uses_positions: bool,
    /// What [`Self::prove`] depends on.
    pub relevance: Relevance,
    /// What a GPU keeps in shared memory, if the workgroup is small enough.
    pub hot_arrays: HotArrays,
    shared_buffers: Vec<SharedBuffer>,
    /// A [`Generator`] wrote it, and has unrolled its loops as far as pays.
    is_generated: bool,
    /// It is another kernel's derivative.
    is_derived: bool,
}

/// The facts about one launch that code may be specialised for.
#[derive(Clone, Debug, PartialEq)]
pub struct KernelVariant {
    pub proofs: Proofs,
    pub layout: Layout,
}

/// How a launch's threads and buffers are laid out.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Layout {
    /// The threads of a workgroup along each axis.
    pub workgroup: [u32; 3],
    /// Threads are laid out by their flat index alone.
    pub flat: bool,
    /// The grid is beyond the device's limits, and has been [folded](schedule::FOLD) into rows.
    pub folded: bool,
    /// Every buffer starts on a multiple of 16 bytes.
    pub aligned: bool,
    /// The grid is large enough to gain from doing four threads' work in one.
    pub large: bool,
}

impl Prepared {
    pub fn new(
        arguments: &LaunchArguments,
        shape: LaunchShape,
        generator: Option<&dyn Generator>,
    ) -> Result<Self> {
        with_deep_stack(|| {
            let derived = generator.and_then(Generator::derived);
            let is_derived = derived.is_some();
            let Lowered { kernel, axes } = match derived {
                Some(kernel) => Lowered { kernel, axes: shape.rank },
                None => lower::kernel(arguments, shape, generator)?,
            };
            let kernel = validated(kernel)?;
            let mut kernel = confine::confine(dead_fills::remove(&kernel).unwrap_or(kernel));
            let proofs = ranges::prove(&kernel, &Relevance::of(&kernel), None);
            ranges::apply(&mut kernel, &proofs.settled);
            let kernel = optimise(kernel);
            let uses_positions = kernel.mentions(|def| matches!(def.op, Op::Builtin(Builtin::Position(_))));
            let shared_buffers = arguments.shared_buffers.clone();
            let is_generated = generator.is_some() && !is_derived;
            Ok(Self {
                relevance: Relevance::of(&kernel),
                hot_arrays: HotArrays::of(&kernel),
                kernel,
                shape,
                axes,
                uses_positions,
                shared_buffers,
                is_generated,
                is_derived,
            })
        })
    }

    /// What the host can prove for a launch with these arguments. The sizes of shared slices are rounded up, so that
    /// many lengths share a variant, as long as their total stays within `shared_limit`.
    pub fn prove(&self, words: &[u32], shared_limit: u64) -> Proofs {
        let mut proofs = ranges::prove(&self.kernel, &self.relevance, Some(words));
        let rounded = |bytes: u64| bytes.clamp(256, TOO_MUCH_SHARED).next_power_of_two();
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

    /// Runs the rest of the passes, for one variant on one device.
    pub fn program(&self, variant: &KernelVariant, device: Capabilities) -> Result<Program> {
        let KernelVariant { proofs, layout } = variant;
        let target = device.target.traits();
        let mut kernel = self.legalised(self.specialised(proofs, layout), device)?;
        let lane_order = device.lane_order.within(&kernel);
        if lane_order == LaneOrder::Unknown {
            kernel = lanes::require_full_subgroups(&kernel);
        }
        if let Some(counts) = kernel.indirect {
            kernel = indirect::check_counts(&kernel, counts);
        }
        let windows = Windows::of(&kernel, if target.binds_buffers { &self.shared_buffers } else { &[] });
        windows.make_writable(&mut kernel)?;
        let after_fault = AfterFault::of(&kernel);
        let overwrites = if after_fault == AfterFault::Stop { vec![] } else { overwrites(&kernel) };
        let can_fault = ir::contains(&kernel.body, &|stmt| matches!(stmt, Stmt::Check(..)));
        let prints = ir::contains(&kernel.body, &|stmt| matches!(stmt, Stmt::Print(..)));

        let short_loops = match target.is_gpu && !self.is_generated {
            true if layout.aligned => ShortLoops::UnrollAndAlign,
            true => ShortLoops::Unroll,
            false if target.has_gathers => ShortLoops::UnrollRows,
            false => ShortLoops::Stay,
        };
        kernel = version_loops::version(kernel, after_fault);
        // It comes before the faults, so that the checks of a whole trip share one branch.
        kernel = unroll::partially(&kernel, short_loops).unwrap_or(kernel);
        kernel = faults::lower(&kernel, self.shape.rank, after_fault);
        kernel = ZeroShared { on_gpu: target.is_gpu }.run(&kernel);
        let mut coordinates = if layout.flat { Coordinates::FlatIndex } else { Coordinates::Positions };
        kernel = tidy(coordinates.run(&kernel));
        let by_four = target.is_gpu
            && layout.flat
            && layout.large
            && layout.aligned
            && windows.have_like_scalars(&kernel)
            && schedule::suits_four_at_a_time(&kernel);
        if target.is_gpu {
            if let Some(counts) = kernel.indirect {
                kernel = indirect::persist(kernel, counts);
            }
            kernel = tidy(schedule::onto_gpu(
                &kernel,
                GpuGrid { flat: layout.flat, folded: layout.folded, by_four },
            ));
            kernel = self.hot_arrays.move_to_shared(kernel);
            if self.is_derived
                && layout.aligned
                && device.atomic_floats == Some(AtomicFloats::FlushingWithVectors)
            {
                kernel = vector_atomics::join(&kernel);
            }
            combine::combine(
                &mut kernel,
                VectorRules {
                    buffers_are_aligned: layout.aligned,
                    loads_anywhere: false,
                    has_eight_halves: true,
                },
            );
            kernel = offsets::separate(&kernel);
        }
        if target.divides_slowly {
            kernel = constant_division::expand(kernel);
        }
        kernel = windows.merge(kernel)?;
        kernel = match target.calls {
            Calls::Kept => kernel,
            Calls::InlinedLater => merge_calls::merge(kernel),
            Calls::Absent => inline::all(merge_calls::merge(kernel)),
        };
        kernel = lanes::renumber(kernel, lane_order, device.shared_bytes);
        if kernel.units.hopper {
            sink::sink(&mut kernel);
            overlap::overlap(&mut kernel);
        }
        debug_assert_eq!(ir::verify(&kernel), Ok(()), "{kernel}");
        wgsl::validate_matrices(&kernel)?;
        Ok(Program {
            kernel,
            flat: layout.flat,
            by_four,
            is_aligned: layout.aligned,
            can_fault,
            prints,
            overwrites,
        })
    }

    /// The kernel with a launch's proofs applied.
    fn specialised(&self, proofs: &Proofs, layout: &Layout) -> Kernel {
        let mut kernel = Kernel { workgroup: layout.workgroup, ..self.kernel.clone() };
        for &(memory, bytes) in &proofs.reserved {
            kernel.memories[memory.index()].bytes = bytes.min(TOO_MUCH_SHARED);
        }
        kernel = narrow::narrow(&kernel, &proofs.widths);
        ranges::apply(&mut kernel, &proofs.settled);
        kernel
    }

    /// The kernel with only the operations and types that the device has.
    fn legalised(&self, mut kernel: Kernel, device: Capabilities) -> Result<Kernel> {
        let target = device.target.traits();
        let units = kernel.units;
        let is_native = |function| {
            (target.has_function)(function, units)
                || device.converts_f16 && matches!(function, Math::FromF16 | Math::ToF16)
        };
        kernel = expand_math::expand(&kernel, device.math, &is_native)?;
        if target.binds_buffers {
            kernel = wide_cells::widen(kernel);
        }
        if let Some(atomics) = device.atomic_floats {
            // The slices of one buffer get one declaration.
            let has_no_own = atomics == AtomicFloats::InOwnBuffers && !self.shared_buffers.is_empty();
            kernel =
                if has_no_own { AtomicFloats::Missing } else { atomics }.legalise(&kernel, self.is_derived);
        }
        kernel = optimise(kernel);
        kernel = if target.is_gpu { contract::fuse(&kernel) } else { contract::remove_marks(&kernel) };
        if !device.has_int64 && kernel.mentions(|def| def.ty.is_wide_integer()) {
            // A device without 64-bit integers has none of these either, and will refuse the kernel.
            let implies_int64 = |need| matches!(need, Need::F64 | Need::Atomic64 | Need::Ptx(_));
            if !self.shape.wide && !needs_any(&kernel, implies_int64) {
                kernel = optimise(pairs::split(&kernel));
            }
        }
        Ok(kernel)
    }
}

/// The lowered kernel, optimised, if its threads reach each collective statement together.
pub fn validated(kernel: Kernel) -> Result<Kernel> {
    let mut kernel = optimise(inline::single_calls(kernel));
    if Uniformity::of(&kernel).check().is_err() {
        // A barrier may depend on a function's result, which is known to be uniform only once that is inlined.
        kernel = optimise(inline::all(kernel));
        Uniformity::of(&kernel).check()?;
    }
    Ok(trials::remove(kernel))
}

/// The buffers whose only access is an elementwise store that every thread reaches.
fn overwrites(kernel: &Kernel) -> Vec<Overwrite> {
    let mut access_counts = vec![0; kernel.memories.len()];
    ir::walk(&kernel.body, &mut |stmt| {
        if let Some(access) = stmt.access() {
            access_counts[access.memory.index()] += 1;
        }
    });
    let overwrite = |stmt: &Stmt| {
        let Stmt::Store(access, _) = stmt else { return None };
        let Space::Buffer { binding, .. } = kernel[access.memory].space else { return None };
        (kernel.is_elementwise(access) && access_counts[access.memory.index()] == 1)
            .then_some(Overwrite { binding, scalar_bytes: access.size })
    };
    kernel.body.iter().filter_map(overwrite).collect()
}

/// Lowering recurses as deeply as the kernel's expressions and calls nest, which an unoptimised build cannot do on a
/// small stack. So this runs `work` on a thread with a large one, or on this thread where there are no others.
pub fn with_deep_stack<T: Send>(work: impl Fn() -> T + Sync) -> T {
    std::thread::scope(|scope| {
        match std::thread::Builder::new().stack_size(256 << 20).spawn_scoped(scope, &work) {
            Ok(thread) => thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)),
            Err(_) => work(),
        }
    })
}
