//! Makes an atomic addition of floats round as Rust's `+` does, by a loop that compares and swaps.
//!
//! ```text
//! v0 = atomic Add m0(at, x)      seen = atomic Load m0(at)
//!                                loop
//!                                  found = atomic CompareSwap m0(at, seen, seen + x)
//!                                  break if found has the bits of seen
//!                                  seen = found
//!                                v0 = seen
//! ```

use crate::ir::*;

/// What is wrong with a target's own instruction.
#[derive(Clone, Copy, PartialEq)]
pub enum AtomicFloats {
    /// The target has no such instruction, as in WGSL.
    Missing,
    /// Its instruction takes a subnormal `f32` in a buffer for zero, as in PTX. Only tiny addends need the loop.
    Flushing,
    /// The same, and it has none for `f64`, as before `sm_60`.
    FlushingWithoutF64,
}

/// From 2⁻¹⁰⁰ up, an addend rounds any subnormal away, and no sum with it is subnormal unless it is zero.
const LEAST_SAFE_ADDEND: f64 = 1.0 / (1u128 << 100) as f64;

impl AtomicFloats {
    fn lacks(self, ty: Ty) -> bool {
        ty.is_float() && (self == Self::Missing || self == Self::FlushingWithoutF64 && ty == Ty::F64)
    }
}

impl Pass for AtomicFloats {
    fn stmt(&mut self, r: &mut Rewriter, stmt: &Stmt) {
        let (previous, access, addend) = match stmt {
            Stmt::Atomic(previous, AtomicOp::Add, access, addend)
                if self.lacks(r.old[*addend].ty)
                    || r.old[*addend].ty == Ty::F32 && r.old[access.memory].space != Space::Shared =>
            {
                (*previous, self.access(r, access), self.value(r, *addend))
            }
            _ => return self.copy(r, stmt),
        };
        let ty = r.b.ty(addend);
        let found = r.b.var(ty);
        let in_a_loop = |b: &mut IrBuilder| {
            let before = b.atomic_update(ty, access, |b, current| b.add(current, addend));
            b.set(found, before);
        };
        if self.lacks(ty) {
            in_a_loop(r.b);
        } else {
            let magnitude = r.b.unary(UnOp::Abs, addend);
            let least = r.b.float(Ty::F32, LEAST_SAFE_ADDEND);
            let is_tiny = r.b.lt(magnitude, least);
            let by_loop = r.b.body(in_a_loop);
            let by_instruction = r.b.body(|b| {
                let before = b.atomic(AtomicOp::Add, access, addend);
                b.set(found, before);
            });
            r.b.push(Stmt::If(is_tiny, by_loop, by_instruction));
        }
        let before = r.b.get(found);
        r.define(previous, before);
    }
}
