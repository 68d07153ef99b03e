//! A batch's atomics, which its running threads do one after another.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU32, AtomicU64};

use super::mask::lanes;
use super::memory::{AccessSite, BatchAccess};
use super::registers::{BLOCK, Register};
use crate::ir::{AtomicOp, Ty};

pub struct BatchAtomic {
    /// Its `data` is the operand.
    pub access: BatchAccess,
    pub op: AtomicOp,
    pub ty: Ty,
    /// Only for `CompareSwap`.
    pub expected: Register,
    pub previous: Register,
}

/// Defines a method that runs an atomic of one width.
macro_rules! run_at_width {
    ($name:ident: $unsigned:ty, $signed:ty, $float:ty, $atomic:ty) => {
        fn $name(&self, AccessSite { scratch, base, running, span }: AccessSite) {
            // A thread whose guard is false gets zero.
            for lane in span.flat_map(|block| block * BLOCK..(block + 1) * BLOCK) {
                scratch.set_lane::<$unsigned>(self.previous, lane, 0);
            }
            for lane in lanes(bytemuck::cast_slice(running)) {
                let address = base.cast::<$unsigned>().wrapping_add(self.access.index(scratch, lane));
                // SAFETY: the thread is running, so the address is in range, and it is aligned.
                let cell = unsafe { <$atomic>::from_ptr(address) };
                let operand: $unsigned = scratch.get_lane(self.access.data, lane);
                let update = |change: &dyn Fn($unsigned) -> $unsigned| cell.update(Relaxed, Relaxed, change);
                let previous = match self.op {
                    AtomicOp::Load => cell.load(Relaxed),
                    AtomicOp::Store | AtomicOp::Swap => cell.swap(operand, Relaxed),
                    AtomicOp::CompareSwap(_) => {
                        let expected = scratch.get_lane(self.expected, lane);
                        cell.compare_exchange(expected, operand, Relaxed, Relaxed)
                            .unwrap_or_else(|found| found)
                    }
                    AtomicOp::Add if self.ty.is_float() => {
                        update(&|old| (<$float>::from_bits(old) + <$float>::from_bits(operand)).to_bits())
                    }
                    AtomicOp::Add => cell.fetch_add(operand, Relaxed),
                    AtomicOp::Min if self.ty.is_signed() => {
                        update(&|old| (old as $signed).min(operand as $signed) as $unsigned)
                    }
                    AtomicOp::Max if self.ty.is_signed() => {
                        update(&|old| (old as $signed).max(operand as $signed) as $unsigned)
                    }
                    AtomicOp::Min => cell.fetch_min(operand, Relaxed),
                    AtomicOp::Max => cell.fetch_max(operand, Relaxed),
                    AtomicOp::And => cell.fetch_and(operand, Relaxed),
                    AtomicOp::Or => cell.fetch_or(operand, Relaxed),
                    AtomicOp::Xor => cell.fetch_xor(operand, Relaxed),
                };
                scratch.set_lane(self.previous, lane, previous);
            }
        }
    };
}

impl BatchAtomic {
    pub fn run(&self, site: AccessSite) {
        if self.access.size == 8 { self.run_64(site) } else { self.run_32(site) }
    }

    run_at_width!(run_32: u32, i32, f32, AtomicU32);
    run_at_width!(run_64: u64, i64, f64, AtomicU64);
}
