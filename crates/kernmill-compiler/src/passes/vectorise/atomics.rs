//! Atomics, which the lanes do one after another.
//!
//! A relaxed load or store is a plain one on a CPU. So is any update of shared memory, since one core runs the whole workgroup.

use smallvec::smallvec;

use super::Vectoriser;
use super::memory::VectorAccess;
use crate::analysis::divergence::LaneShape;
use crate::ir::*;

impl Vectoriser<'_> {
    pub(super) fn atomic(
        &mut self,
        r: &mut Rewriter,
        previous: Value,
        op: AtomicOp,
        old: &Access,
        operand: Value,
    ) {
        let ty = r.old[operand].ty;
        if op == AtomicOp::Load {
            return self.load(r, &[previous], old);
        } else if op == AtomicOp::Store {
            self.store(r, old, &[operand], true);
            let unspecified = r.b.constant(ty, 0);
            return r.define(previous, unspecified);
        }
        let target = self.vector_access(r, old);
        let expected =
            if let AtomicOp::CompareSwap(expected) = op { Some(self.value(r, expected)) } else { None };
        let operand = self.value(r, operand);
        let inputs = Vec::from_iter([target.access.at, operand].into_iter().chain(expected));
        let one_lane = |b: &mut IrBuilder, own: &[Value]| {
            let access = target.at(b, own[0]);
            update(b, own.get(2).map_or(op, |&expected| AtomicOp::CompareSwap(expected)), access, own[1])
        };
        let result = (self.use_counts[previous.index()] > 0).then_some(ty);
        let is_plain_sum = op == AtomicOp::Add && result.is_none() && r.old[old.memory].is_summed_by_one_core;
        let new = if self.lanes == 1 {
            self.or_zeros(r.b, target.access.guard, &[ty], |_, b| smallvec![one_lane(b, &inputs)]).pop()
        } else if op == AtomicOp::Add
            && (ty.is_integer() || is_plain_sum)
            && target.shape == LaneShape::UNIFORM
        {
            Some(self.add_together(r.b, &target, operand))
        } else if is_plain_sum && let Some(guess) = self.guess(r.b, &target, |stride| stride == 1) {
            let is_right = self.is_right(r.b, &target, guess, false);
            let as_a_vector = |pass: &mut Self, b: &mut IrBuilder| {
                let at = pass.strided(b, guess.first, 1);
                let access = Access { guard: pass.accessing(b, &target), ..target.at(b, at) };
                let before = b.load(ty, access);
                let after = b.add(before, operand);
                pass.store_vector(b, &target, guess.first, after)
            };
            let was_irregular = self.is_irregular;
            self.choose(r.b, is_right, as_a_vector, |pass, b| {
                let accessing = pass.accessing(b, &target);
                pass.by_lanes(b, accessing, &inputs, None, |_, b, own| Some(one_lane(b, own)));
                smallvec![]
            });
            self.is_irregular = was_irregular;
            None
        } else {
            let accessing = self.accessing(r.b, &target);
            self.by_lanes(r.b, accessing, &inputs, result, |_, b, own| Some(one_lane(b, own)))
        };
        new.into_iter().for_each(|new| r.define(previous, new));
    }

    /// All lanes add to one place, as when they count or append to a list. Their total takes a single atomic.
    fn add_together(&mut self, b: &mut IrBuilder, target: &VectorAccess, operand: Value) -> Value {
        let ty = b.ty(operand);
        let total = b.var(ty);
        let nothing = if ty.is_float() { b.float(ty, -0.0) } else { b.constant(ty, 0) };
        b.set(total, nothing);
        let accessing = self.accessing(b, target);
        let earlier = self.by_lanes(b, accessing, &[operand], Some(ty), |_, b, own| {
            let before = b.get(total);
            let after = b.add(before, own[0]);
            b.set(total, after);
            Some(before)
        });
        let happens = self.happens(b, target);
        let start = self.or_zeros(b, happens, &[ty], |_, b| {
            let access = target.at(b, target.access.at);
            let total = b.get(total);
            smallvec![update(b, AtomicOp::Add, access, total)]
        });
        let previous = b.add(start[0], earlier.expect("a result was asked for"));
        b.select_or(target.access.guard, previous, 0)
    }
}

/// One lane's atomic, which gives the previous value.
fn update(b: &mut IrBuilder, op: AtomicOp, access: Access, operand: Value) -> Value {
    let ty = b.ty(operand);
    let memory = &b.kernel[access.memory];
    if memory.space == Space::Shared || memory.is_summed_by_one_core {
        let previous = b.load(ty, access);
        let new = b.updated(op, previous, operand);
        b.store(access, new);
        return previous;
    }
    let mut bits = |value| b.bitcast(ty.unsigned(), value);
    let operand_bits = bits(operand);
    let previous = match op {
        AtomicOp::CompareSwap(expected) => {
            let op = AtomicOp::CompareSwap(bits(expected));
            b.atomic(op, access, operand_bits)
        }
        AtomicOp::Swap => b.atomic(op, access, operand_bits),
        AtomicOp::Add if ty.is_integer() => b.atomic(op, access, operand_bits),
        _ => b.atomic_update(ty.unsigned(), access, |b, seen| {
            let seen = b.bitcast(ty, seen);
            let new = b.updated(op, seen, operand);
            b.bitcast(ty.unsigned(), new)
        }),
    };
    b.bitcast(ty, previous)
}
