//! Writes each index as a base plus a constant, so that neighbouring accesses share the work on their addresses.
//!
//! ```text
//! v0 = load m0(8 * k)            v0 = load m0(8 * k)
//! v1 = load m0(8 * (k + 1) + 4)  v1 = load m0(8 * k + 12)
//! ```
//!
//! An instruction has room for the constant, but a driver may not move it there, since it cannot know that the index
//! does not wrap.

use crate::ir::*;

/// How many operations deep an index is taken apart.
const DEPTH: u32 = 6;

pub fn separate(kernel: &Kernel) -> Kernel {
    let mut kernel = Offsets.run(kernel);
    super::dead_code::remove(&mut kernel);
    kernel
}

struct Offsets;

impl Pass for Offsets {
    fn stmt(&mut self, r: &mut Rewriter, stmt: &Stmt) {
        let (Stmt::Load(_, access) | Stmt::Store(access, _)) = stmt else { return self.copy(r, stmt) };
        let Some(index) = r.values[access.at.index()] else { return self.copy(r, stmt) };
        let (base, offset) = split(r.b, index, DEPTH);
        let sum = r.b.with(BinOp::Add, base, offset);
        // Only this access takes the sum. What else reads the index may lie outside the current body.
        r.define(access.at, sum);
        self.copy(r, stmt);
        r.define(access.at, index);
    }
}

/// A value and a constant whose sum is `index`, however it wraps.
fn split(b: &mut IrBuilder, index: Value, depth: u32) -> (Value, u64) {
    use BinOp::*;
    let (Op::Binary(op @ (Add | Sub | Mul | Shl), left, right), 1..) = (b.kernel[index].op, depth) else {
        return (index, 0);
    };
    let constant = b.kernel.constant(right);
    if constant.is_none() && matches!(op, Mul | Shl) {
        return (index, 0);
    }
    let (left, offset) = split(b, left, depth - 1);
    match (op, constant) {
        (Add, Some(step)) => (left, offset.wrapping_add(step)),
        (Sub, Some(step)) => (left, offset.wrapping_sub(step)),
        (Mul, Some(factor)) => (b.binary(op, left, right), offset.wrapping_mul(factor)),
        (_, Some(by)) => (b.binary(op, left, right), offset << (by & 63)),
        (_, None) => {
            let (right, other) = split(b, right, depth - 1);
            let offset = if op == Add { offset.wrapping_add(other) } else { offset.wrapping_sub(other) };
            (b.binary(op, left, right), offset)
        }
    }
}
