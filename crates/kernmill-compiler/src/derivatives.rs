//! The kernels that differentiate one launch.
//!
//! ```text
//! a kernel, and which of its buffers are active ──lower, optimise, plan──▶ KernelDerivatives
//!     taping      the kernel itself, which also fills a tape, if the other two need one
//!     adjoint     reverse mode, with its atomics then gathered
//!     tangent     forward mode
//! ```
//!
//! Each takes the kernel's own arguments and then some [extra](Extra) ones, and goes through the [pipeline](crate::pipeline) as any kernel does.

use kernmill_lang::tile::Units;

use crate::Result;
use crate::arguments::{LaunchArguments, header};
use crate::autodiff::plan::{Ends, Plan};
use crate::autodiff::reverse::Reverse;
use crate::autodiff::shadows::gather::{self, Replicas};
use crate::autodiff::shadows::{Shadows, ownership, whole_workgroups};
use crate::autodiff::tape::{self, Tape, TapeArguments, TapeBound};
use crate::autodiff::{BufferActivity, Dependence, forward};
use crate::ir::{self, IdMap, IrBuilder, Kernel, Label, MemoryId, Position, Rewriter, Space, Stmt, Unroll};
use crate::lower::{self, LaunchShape};
use crate::passes::unroll::{self, ShortLoops};
use crate::passes::{inline, optimise, shuffle_words, tidy};
use crate::pipeline::{self, with_deep_stack};

/// A loop is unrolled until a subgroup has so many terms to sum, or its body so many statements.
const TERMS_IN_TRIP: usize = 64;
const LONGEST_TRIP: usize = 2000;

/// All that shapes a launch's derivatives, beside its arguments' identity.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct DerivativeRequest {
    pub shape: LaunchShape,
    pub buffers: Vec<BufferRequest>,
    /// The device has subgroups, whose lanes are in a known order.
    pub has_subgroups: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct BufferRequest {
    pub activity: BufferActivity,
    /// It overlaps another of the launch's buffers.
    pub is_aliased: bool,
    /// If its shadow has replicas, the CPU will give each core one of its own.
    pub has_replica_for_each_core: bool,
}

/// An argument of a derived kernel, after the primal's own. A number is a binding of the primal's.
#[derive(Clone, Copy)]
pub enum Extra {
    /// A buffer of `u32`s, then a `u32` for its threads, and one for each thread's words.
    Tape,
    Shadow(usize),
    /// The same with room for several replicas, then a `u32` that is one less than their number, and one for their stride in vectors of four scalars.
    ReplicatedShadow {
        binding: usize,
        is_summed_by_lanes: bool,
    },
    /// The primal's grid, as four `u64`s: its threads along each axis, and their product.
    Extent,
}

pub struct DerivedKernel {
    pub kernel: Kernel,
    pub extras: Vec<Extra>,
    /// It covers the primal's grid with whole workgroups of this size.
    pub workgroup: Option<[u32; 3]>,
}

/// What a launch does to one of its buffers.
pub struct BufferEffect {
    pub after: Dependence,
    /// Its first store, if it has any.
    pub written_at: Option<&'static Position>,
    /// The derivatives load from it.
    pub is_read_again: bool,
}

pub struct Taping {
    pub kernel: DerivedKernel,
    pub bound: TapeBound,
    /// A second run from the same buffers would fill the same tape, and print nothing.
    pub is_repeatable: bool,
}

pub struct KernelDerivatives {
    pub request: DerivativeRequest,
    plan: Plan,
    pub effects: Vec<BufferEffect>,
    pub taping: Option<Taping>,
}

impl KernelDerivatives {
    pub fn new(arguments: &LaunchArguments, request: &DerivativeRequest) -> Result<Self> {
        with_deep_stack(|| {
            // Tiles have a plain meaning, and only that has a derivative.
            let shape = LaunchShape { units: Units::default(), ..request.shape };
            let lowered = lower::differentiable_kernel(arguments, shape)?;
            let kernel = pipeline::validated(inline::all(lowered.kernel))?;
            let buffers = Vec::from_iter(request.buffers.iter().map(|buffer| buffer.activity));
            let plan = Plan::new(kernel, &Ends { buffers: &buffers, ..Ends::default() })?;
            Ok(Self { request: request.clone(), effects: effects(&plan), taping: taping(&plan), plan })
        })
    }

    pub fn tangent(&self) -> Result<DerivedKernel> {
        with_deep_stack(|| {
            let mut writer = self.begin_derivative();
            let (shadows, buffers) = writer.shadows(&self.plan);
            writer.extras.extend(buffers.iter().map(|shadow| Extra::Shadow(shadow.binding)));
            let r = &mut Rewriter::new(&self.plan.analysis.kernel, &mut writer.b);
            forward::kernel::write(r, &self.plan, shadows, writer.tape.as_ref(), lower::scalar_function)?;
            let mut kernel = writer.b.finish();
            buffers.iter().for_each(|shadow| bind(&mut kernel, shadow.memory));
            Ok(DerivedKernel {
                kernel: shuffle_words::split(&kernel),
                extras: writer.extras,
                workgroup: None,
            })
        })
    }

    pub fn adjoint(&self) -> Result<DerivedKernel> {
        with_deep_stack(|| {
            let mut writer = self.begin_derivative();
            let (shadows, buffers) = writer.shadows(&self.plan);
            let r = &mut Rewriter::new(&self.plan.analysis.kernel, &mut writer.b);
            Reverse::new(&self.plan, shadows, writer.tape.as_ref(), lower::scalar_function)
                .write_kernel(r)?;
            let kernel = writer.b.finish();
            debug_assert_eq!(ir::verify(&kernel), Ok(()), "{kernel}");
            Ok(self.with_fewer_atomics(optimise(kernel), &buffers, writer.extras))
        })
    }

    /// The primal's buffers become read-only.
    fn begin_derivative(&self) -> KernelWriter {
        let mut writer = KernelWriter::new(&self.plan);
        for memory in &mut writer.b.kernel.memories[..self.plan.analysis.kernel.memories.len()] {
            if let Space::Buffer { writable, .. } = &mut memory.space {
                *writable = false;
            }
        }
        writer
    }

    fn with_fewer_atomics(
        &self,
        kernel: Kernel,
        buffers: &[BufferShadow],
        mut extras: Vec<Extra>,
    ) -> DerivedKernel {
        let DerivativeRequest { shape: LaunchShape { rank, .. }, has_subgroups, .. } = self.request;
        let mut owned = ownership::owned_shadows(&kernel);
        owned.retain(|&own| {
            !buffers
                .iter()
                .any(|shadow| shadow.memory == own && self.request.buffers[shadow.binding].is_aliased)
        });
        let mut kernel = ownership::with_plain_swaps(&kernel, rank);
        let mut replicas = IdMap::default();
        for &BufferShadow { binding, memory } in buffers {
            bind(&mut kernel, memory);
            if self.effects[binding].written_at.is_none() && !owned.contains(&memory) {
                kernel.memories[memory.index()].is_summed_by_one_core =
                    self.request.buffers[binding].has_replica_for_each_core;
                replicas.insert(
                    memory,
                    Replicas { mask: add_words(&mut kernel, 1), quads: add_words(&mut kernel, 1) },
                );
            }
        }
        let setting = gather::Setting { rank, has_subgroups, owned: &owned, replicas: &replicas };
        let gather = |kernel: &Kernel| {
            let gathered = gather::gather(kernel, &setting);
            with_longer_trips(kernel, &gathered.sparse_loops)
                .map_or(gathered, |unrolled| gather::gather(&unrolled, &setting))
        };
        let in_whole_workgroups = (has_subgroups && kernel.cooperates.is_none() && kernel.indirect.is_none())
            .then(|| {
                let mut kernel = kernel.clone();
                let extent = add_words(&mut kernel, header::GROUPS);
                gather(&whole_workgroups::round_up(&kernel, rank, extent))
            })
            .filter(|gathered| !gathered.summed_by_lanes.is_empty());
        let workgroup = in_whole_workgroups.as_ref().map(|gathered| gathered.kernel.workgroup);
        let gathered = in_whole_workgroups.unwrap_or_else(|| gather(&kernel));

        extras.extend(buffers.iter().map(
            |&BufferShadow { binding, memory }| match replicas.contains(memory) {
                true => Extra::ReplicatedShadow {
                    binding,
                    is_summed_by_lanes: gathered.summed_by_lanes.contains(&memory),
                },
                false => Extra::Shadow(binding),
            },
        ));
        extras.extend(workgroup.map(|_| Extra::Extent));
        DerivedKernel { kernel: shuffle_words::split(&gathered.kernel), extras, workgroup }
    }
}

/// Unrolls these loops, which have so many terms for a subgroup to sum. A sum of more terms takes fewer shuffles for each, and fewer atomics.
fn with_longer_trips(kernel: &Kernel, loops: &IdMap<Label, usize>) -> Option<Kernel> {
    fn ask(body: &mut [Stmt], loops: &IdMap<Label, usize>) {
        for stmt in body {
            stmt.bodies_mut().for_each(|inner| ask(inner, loops));
            if let Stmt::For(range) = stmt
                && let Some(terms) = loops.get(range.label)
                && range.unroll == Unroll::BySize
                && !ir::contains(&range.body, &|inner| inner.is_loop() || inner.is_collective())
            {
                let copies = (TERMS_IN_TRIP / terms).min(LONGEST_TRIP / ir::size(&range.body)).max(1);
                range.unroll = Unroll::By(1 << copies.ilog2());
            }
        }
    }
    if loops.is_empty() {
        return None;
    }
    let mut kernel = kernel.clone();
    ask(&mut kernel.body, loops);
    unroll::partially(&kernel, ShortLoops::Stay).map(tidy)
}

fn binding_of(kernel: &Kernel, memory: MemoryId) -> Option<usize> {
    if let Space::Buffer { binding, .. } = kernel[memory].space { Some(binding as usize) } else { None }
}

fn effects(plan: &Plan) -> Vec<BufferEffect> {
    let kernel = &plan.analysis.kernel;
    let effect = |memory: MemoryId| {
        let mut written_at = None;
        ir::walk(&kernel.body, &mut |stmt| {
            if stmt.touches(memory) && !matches!(stmt, Stmt::Load(..)) {
                written_at = written_at.or(kernel.position_of(stmt));
            }
        });
        let is_grid = kernel.indirect.is_some_and(|counts| counts.memory == memory);
        BufferEffect {
            after: plan.dependence_after(memory),
            written_at,
            is_read_again: is_grid || plan.reads_again(memory),
        }
    };
    kernel.memory_ids().filter(|&memory| binding_of(kernel, memory).is_some()).map(effect).collect()
}

fn taping(plan: &Plan) -> Option<Taping> {
    let primal = &plan.analysis.kernel;
    let KernelWriter { mut b, tape, extras } = KernelWriter::new(plan);
    tape::write_taping(plan, &mut Rewriter::new(primal, &mut b), &tape?);
    let varies_between_runs = |stmt: &Stmt| {
        matches!(stmt, Stmt::Print(..) | Stmt::Inline(_))
            || matches!(stmt, Stmt::Atomic(previous, ..) if primal.use_counts()[previous.index()] > 0)
    };
    Some(Taping {
        kernel: DerivedKernel { kernel: shuffle_words::split(&b.finish()), extras, workgroup: None },
        bound: TapeBound::new(plan),
        is_repeatable: !ir::contains(&primal.body, &varies_between_runs),
    })
}

/// Starts a kernel that has the primal's tables and arguments, and the tape if there is one.
struct KernelWriter {
    b: IrBuilder,
    tape: Option<Tape>,
    extras: Vec<Extra>,
}

struct BufferShadow {
    binding: usize,
    memory: MemoryId,
}

impl KernelWriter {
    fn new(plan: &Plan) -> Self {
        let mut b = IrBuilder::new(plan.analysis.kernel.clone());
        let tape = plan.has_tape().then(|| {
            let memory = unbound_buffer(&mut b);
            bind(&mut b.kernel, memory);
            let arguments = TapeArguments {
                memory,
                threads: add_words(&mut b.kernel, 1),
                capacity: add_words(&mut b.kernel, 1),
            };
            Tape::new(&mut b, arguments)
        });
        Self { extras: tape.iter().map(|_| Extra::Tape).collect(), b, tape }
    }

    /// The buffers among them are not [bound](bind) yet.
    fn shadows(&mut self, plan: &Plan) -> (Shadows, Vec<BufferShadow>) {
        let mut buffers = vec![];
        let shadows = Shadows::new(plan, &mut self.b, &mut |b, primal| {
            let binding = binding_of(&b.kernel, primal).expect("it is a buffer");
            buffers.push_mut(BufferShadow { binding, memory: unbound_buffer(b) }).memory
        });
        (shadows, buffers)
    }
}

fn unbound_buffer(b: &mut IrBuilder) -> MemoryId {
    b.memory(Space::Buffer { word: 0, binding: 0, writable: true }, 0)
}

/// Makes `memory` the kernel's next argument, laid out as [`LaunchArguments::buffer`] does.
fn bind(kernel: &mut Kernel, memory: MemoryId) {
    kernel.argument_words = kernel.argument_words.next_multiple_of(2);
    let word = add_words(kernel, 4) as u32;
    kernel.memories[memory.index()].space = Space::Buffer { word, binding: kernel.buffers, writable: true };
    kernel.buffers += 1;
}

/// Adds so many words to the kernel's arguments, and gives the first.
fn add_words(kernel: &mut Kernel, count: usize) -> usize {
    kernel.argument_words += count;
    kernel.argument_words - count
}
