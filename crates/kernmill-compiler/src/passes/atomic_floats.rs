//! Makes an atomic addition of floats round as Rust's `+` does, on a target whose own instruction does not or is missing.
//!
//! In general that takes a loop that compares and swaps:
//!
//! ```text
//! v0 = atomic Add m0(at, x)      seen = atomic Load m0(at)
//!                                loop
//!                                  found = atomic CompareSwap m0(at, seen, seen + x)
//!                                  break if found has the bits of seen
//!                                  seen = found
//!                                v0 = seen
//! ```
//!
//! Each success there makes all other threads retry, so a million threads on one element take seconds. Where nothing looks at the sum until it
//! is complete, threads swap instead. Whoever finds another's term carries it on, so contention only shortens the work:
//!
//! ```text
//! atomic Add m0(at, x)           while x is not -0
//!                                  x = atomic Swap m0(at, x + atomic Swap m0(at, -0))
//! ```

use crate::ir::*;

/// What is wrong with a target's own instruction.
#[derive(Clone, Copy, PartialEq)]
pub enum AtomicFloats {
    /// The target has no such instruction, as in WGSL.
    Missing,
    /// It has one for `f32`, which may flush subnormals, in a buffer that is declared for it and so cannot be compared and swapped.
    InOwnBuffers,
    /// Its instruction takes a subnormal `f32` in a buffer for zero, as in PTX. Only tiny addends need the loop.
    Flushing,
    /// The same, and it has [another for vectors](super::vector_atomics), as from `sm_90` on.
    FlushingWithVectors,
    /// The same as `Flushing`, and it has none for `f64`, as before `sm_60`.
    FlushingWithoutF64,
}

/// From 2⁻¹⁰⁰ up, an addend rounds any subnormal away, and no sum with it is subnormal unless it is zero.
const LEAST_SAFE_ADDEND: f64 = 1.0 / (1u128 << 100) as f64;

impl AtomicFloats {
    pub fn of_ptx(gpu: Architecture) -> Self {
        if gpu.runs(Architecture::VECTOR_ATOMICS) {
            Self::FlushingWithVectors
        } else if gpu.runs(Architecture::ATOMIC_F64) {
            Self::Flushing
        } else {
            Self::FlushingWithoutF64
        }
    }

    /// A kernel that `is_derived` is another's derivative. It never looks at a sum that is under way, and may lose a subnormal term.
    pub fn legalise(self, kernel: &Kernel, is_derived: bool) -> Kernel {
        let use_counts = kernel.use_counts();
        let is_buffer = |memory: &Memory| matches!(memory.space, Space::Buffer { .. });
        let mut only_sums =
            Vec::from_iter(kernel.memories.iter().map(|memory| is_derived || is_buffer(memory)));
        walk(&kernel.body, &mut |stmt| {
            let Some(access) = stmt.access() else { return };
            only_sums[access.memory.index()] &= match stmt {
                Stmt::Atomic(previous, AtomicOp::Add, ..) => use_counts[previous.index()] == 0,
                _ => is_derived && !matches!(stmt, Stmt::Atomic(_, AtomicOp::CompareSwap(_), ..)),
            };
        });
        Legalise { target: self, only_sums, is_derived }.run(kernel)
    }
}

struct Legalise {
    target: AtomicFloats,
    /// For each memory: whether no thread looks at it while others may add to it.
    only_sums: Vec<bool>,
    is_derived: bool,
}

impl Legalise {
    fn has_instruction(&self, kernel: &Kernel, memory: MemoryId, ty: Ty) -> bool {
        match self.target {
            AtomicFloats::Missing => false,
            AtomicFloats::InOwnBuffers => {
                self.only_sums[memory.index()]
                    && kernel[memory].space != Space::Shared
                    && kernel.cell_ty(memory) == Ty::F32
            }
            AtomicFloats::Flushing | AtomicFloats::FlushingWithVectors => true,
            AtomicFloats::FlushingWithoutF64 => ty == Ty::F32,
        }
    }
}

impl Pass for Legalise {
    fn stmt(&mut self, r: &mut Rewriter, stmt: &Stmt) {
        let &Stmt::Atomic(previous, AtomicOp::Add, ref access @ Access { memory, .. }, addend) = stmt else {
            return self.copy(r, stmt);
        };
        let ty = r.old[addend].ty;
        let has_instruction = self.has_instruction(r.old, memory, ty);
        let may_flush = ty == Ty::F32 && r.old[memory].space != Space::Shared && !self.is_derived;
        if !ty.is_float() || has_instruction && !may_flush {
            return self.copy(r, stmt);
        }
        let access = self.access(r, access);
        let addend = self.value(r, addend);
        let found = r.b.var(ty);
        let swaps =
            self.only_sums[memory.index()] && (!has_instruction || self.target == AtomicFloats::InOwnBuffers);
        let in_a_loop = |b: &mut IrBuilder| {
            if swaps {
                return add_by_swaps(b, access, addend);
            }
            let before = b.atomic_update(ty, access, |b, current| b.add(current, addend));
            b.set(found, before);
        };
        if has_instruction {
            let magnitude = r.b.unary(UnOp::Abs, addend);
            let least = r.b.float(Ty::F32, LEAST_SAFE_ADDEND);
            let is_tiny = r.b.lt(magnitude, least);
            let by_loop = r.b.body(in_a_loop);
            let by_instruction = r.b.body(|b| {
                let before = b.atomic(AtomicOp::Add, access, addend);
                b.set(found, before);
            });
            r.b.push(Stmt::If(is_tiny, by_loop, by_instruction));
        } else {
            in_a_loop(r.b);
        }
        let before = r.b.get(found);
        r.define(previous, before);
    }
}

fn add_by_swaps(b: &mut IrBuilder, access: Access, addend: Value) {
    let ty = b.ty(addend);
    let nothing = b.float(ty, -0.0);
    let carried = b.var(ty);
    let first = b.select(access.guard, addend, nothing);
    b.set(carried, first);
    let label = b.label();
    let body = b.body(|b| {
        let term = b.get(carried);
        let bits = b.bitcast(ty.unsigned(), term);
        let is_done = b.with(BinOp::Eq, bits, ty.float_bits(-0.0));
        b.when(is_done, |b| b.push(Stmt::Break(label)));
        let taken = b.atomic(AtomicOp::Swap, access, nothing);
        let sum = b.add(taken, term);
        let displaced = b.atomic(AtomicOp::Swap, access, sum);
        b.set(carried, displaced);
    });
    b.push(Stmt::Loop { label, body, unroll: Unroll::BySize });
}
