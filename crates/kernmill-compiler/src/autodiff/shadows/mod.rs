//! Shadows: the memories in which derivatives lie, in the layout of the primal's own.
//!
//! A shadow holds [marked](Tangent::marked) floats, so it starts as -0. That of a memory with 16-bit floats has twice its size.
//!
//! Reverse mode reaches the shadows of buffers and of shared memory only by atomics, which is always right. The passes here then make
//! most of those cheaper:
//!
//! | Pass | Does |
//! |---|---|
//! | [`ownership`] | Finds the elements that only one thread reaches, and so need no atomics |
//! | [`gather`] | Sums a thread's terms for one element in a register, and then a subgroup's by shuffles |
//! | [`whole_workgroups`] | Gives subgroups to a kernel that was launched by threads |

pub mod gather;
mod lanes;
pub mod ownership;
pub mod whole_workgroups;

use super::Tangent;
use super::plan::Plan;
use super::reverse::{Adjoint, relaxed};
use crate::ir::*;

#[derive(Clone, Copy)]
struct Shadow {
    memory: MemoryId,
    is_doubled: bool,
}

pub struct Shadows {
    of_memories: IdMap<MemoryId, Shadow>,
    /// For each type: shared memory with a scalar for each thread, through which adjoints go back along shuffles.
    mailboxes: Vec<(Ty, MemoryId)>,
}

impl Shadows {
    /// Declares and marks the shadows of shared and local arrays. `of_buffer` gives that of a buffer.
    pub fn new(
        plan: &Plan,
        b: &mut IrBuilder,
        of_buffer: &mut dyn FnMut(&mut IrBuilder, MemoryId) -> MemoryId,
    ) -> Self {
        let kernel = &plan.analysis.kernel;
        let mut of_memories = IdMap::default();
        let mut has_shared = false;
        for primal in kernel.accessed() {
            let types = plan.shadow_types(primal);
            if types.is_empty() {
                continue;
            }
            let Memory { ref space, bytes, position, .. } = kernel[primal];
            let is_doubled = *space != Space::Private && plan.has_active_halves(primal);
            b.position = position;
            let memory = match space {
                Space::Buffer { .. } => of_buffer(b, primal),
                _ => b.memory(space.clone(), bytes << u32::from(is_doubled)),
            };
            b.kernel.memories[memory.index()].is_summed_by_one_core = *space == Space::Shared;
            of_memories.insert(primal, Shadow { memory, is_doubled });
            // Otherwise it starts as zeros, which are right too, but make NaN of an infinite derivative that is left out.
            let has_known_layout = types.len() == 1
                && !contains(&kernel.body, &|stmt| matches!(stmt, Stmt::Reserve(own, ..) if *own == primal));
            if has_known_layout && matches!(space, Space::Private | Space::Shared) {
                mark_all(b, memory, types[0]);
                has_shared |= *space == Space::Shared;
            }
        }
        if has_shared {
            b.push(Stmt::Barrier(b.position));
        }
        Self { of_memories, mailboxes: vec![] }
    }

    /// For just after a statement of the primal has been written. A shared slice's shadow has the slice's length.
    pub(super) fn follow(&self, r: &mut Rewriter, stmt: &Stmt) {
        if let Stmt::Reserve(primal, len, size) = *stmt
            && let Some(&Shadow { memory, is_doubled }) = self.of_memories.get(primal)
        {
            let len = r.values[len.index()].unwrap_or_else(|| r.b.op(r.old[len].ty, r.old[len].op));
            r.b.push(Stmt::Reserve(memory, len, size << u32::from(is_doubled)));
        }
    }

    /// The place of the derivative of the scalar that `primal` reaches.
    pub(super) fn access(&self, b: &mut IrBuilder, primal: Access) -> Access {
        let Shadow { memory, is_doubled } = self.of_memories[primal.memory];
        match primal.size {
            2 => Access { memory, size: 4, ..primal },
            _ => Access { memory, at: b.with(BinOp::Mul, primal.at, 1 + u64::from(is_doubled)), ..primal },
        }
    }

    /// A live term of -0 is left for [`gather`] to tell from a mark.
    pub(super) fn add(b: &mut IrBuilder, access: Access, term: Adjoint) {
        let [value, is_live] = term.parts();
        let access = Access { guard: b.and(access.guard, is_live), ..access };
        if b.kernel[access.memory].space == Space::Private {
            let value = unmarked(b, value);
            add_plainly(b, access, value);
        } else {
            b.atomic(AtomicOp::Add, access, value);
        }
    }

    pub(super) fn take(b: &mut IrBuilder, access: Access, ty: Ty) -> Adjoint {
        let mark = b.float(ty, -0.0);
        let found = if b.kernel[access.memory].space == Space::Private {
            swap_plainly(b, access, mark)
        } else {
            b.atomic(AtomicOp::Swap, access, mark)
        };
        found_at(b, access, found)
    }

    pub(super) fn read(b: &mut IrBuilder, access: Access, ty: Ty) -> Adjoint {
        let found = b.load(ty, access);
        found_at(b, access, found)
    }

    /// Adds `adjoint` to the mailbox of a `lane` of the subgroup, and gives what all lanes have added to this thread's.
    pub(super) fn send_to_lane(&mut self, b: &mut IrBuilder, adjoint: Adjoint, lane: Value) -> Adjoint {
        let [value, _] = adjoint.parts();
        let ty = b.ty(value);
        let size = ty.bits() as u8 / 8;
        let threads = b.kernel.workgroup_threads();
        let known = self.mailboxes.iter().find(|(own, _)| *own == ty).map(|&(_, memory)| memory);
        let mailboxes = known.unwrap_or_else(|| {
            self.mailboxes.push_mut((ty, b.memory(Space::Shared, u64::from(threads) * u64::from(size)))).1
        });
        let local = b.builtin(Builtin::Local);
        let own_lane = b.builtin(Builtin::SubgroupLane);
        let first = b.binary(BinOp::Sub, local, own_lane);
        let receiver = b.add(first, lane);
        let guard = b.with(BinOp::Lt, receiver, threads.into());
        let own = b.access(mailboxes, size, local);
        let other = Access { guard, ..b.access(mailboxes, size, receiver) };

        let mark = b.float(ty, -0.0);
        b.store(own, mark);
        b.push(Stmt::Barrier(b.position));
        Self::add(b, other, adjoint);
        b.push(Stmt::Barrier(b.position));
        Self::read(b, own, ty)
    }
}

fn found_at(b: &mut IrBuilder, access: Access, found: Value) -> Adjoint {
    let Tangent { value, is_live } = Tangent::from_marked(b, found);
    Tangent { value, is_live: b.and(is_live, access.guard) }.into()
}

/// The same float, with 0 for -0.
fn unmarked(b: &mut IrBuilder, value: Value) -> Value {
    let zero = b.float(b.ty(value), 0.0);
    b.add(value, zero)
}

fn add_plainly(b: &mut IrBuilder, access: Access, term: Value) {
    let before = b.load(b.ty(term), access);
    let after = relaxed(b, BinOp::Add, before, term);
    b.store(access, after);
}

fn swap_plainly(b: &mut IrBuilder, access: Access, mark: Value) -> Value {
    let before = b.load(b.ty(mark), access);
    // On Hopper, a store that does not wait for that load makes a stencil's adjoint four times as slow.
    let is_live = Tangent::from_marked(b, before).is_live;
    let guard = b.and(access.guard, is_live);
    b.store(Access { guard, ..access }, mark);
    before
}

/// Fills a local array with -0, or has the workgroup fill a shared one.
fn mark_all(b: &mut IrBuilder, memory: MemoryId, ty: Ty) {
    let size = ty.bits() / 8;
    let scalars = b.kernel[memory].bytes / u64::from(size);
    let (threads, first) = match b.kernel[memory].space {
        Space::Shared => (b.kernel.workgroup_threads(), b.builtin(Builtin::Local)),
        _ => (1, b.u32(0)),
    };
    b.kernel.memories[memory.index()].zeroed = false;
    let [zero, rounds, stride] =
        [0, scalars.div_ceil(threads.into()) as u32, threads].map(|number| b.u32(number));
    b.repeat(zero, rounds, |b, round| {
        let at = b.mul_add(round, stride, first);
        let guard = b.with(BinOp::Lt, at, scalars);
        let access = Access { guard, ..b.access(memory, size as u8, at) };
        let mark = b.float(ty, -0.0);
        b.store(access, mark);
    });
}
