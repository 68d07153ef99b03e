//! Proves a condition that depends only on the thread's place in its workgroup, by trying every place.
//!
//! Intervals cannot show that `2 * t - (t & 7) + 8` is below 512 for each `t` below 256, since they forget that both
//! terms come from one `t`. Indices into shared memory are often of this kind.

use std::rc::Rc;

use crate::ir::*;

/// The most operations that are tried for one kernel, each in every thread.
const MOST_OPERATIONS: usize = 2000;
/// How many operations deep a condition is followed.
const DEPTH: u32 = 24;

#[derive(Default)]
pub struct EveryThread {
    /// The bits of a value in each thread, or `None` if it depends on something else too.
    known: IdMap<Value, Option<Rc<[u64]>>>,
    operations: usize,
}

impl EveryThread {
    pub fn holds(&mut self, kernel: &Kernel, condition: Value) -> bool {
        self.bits(kernel, condition, DEPTH).is_some_and(|bits| bits.iter().all(|&truth| truth == 1))
    }

    fn bits(&mut self, kernel: &Kernel, value: Value, depth: u32) -> Option<Rc<[u64]>> {
        if !self.known.contains(value) {
            let bits = self.compute(kernel, kernel[value], depth.checked_sub(1)?);
            self.known.insert(value, bits);
        }
        self.known[value].clone()
    }

    fn compute(&mut self, kernel: &Kernel, Def { ty, op, .. }: Def, depth: u32) -> Option<Rc<[u64]>> {
        self.operations += 1;
        if ty.is_float() || self.operations > MOST_OPERATIONS {
            return None;
        }
        let mut operands = vec![];
        for operand in op.operands() {
            operands.push(self.bits(kernel, operand, depth)?);
        }
        let in_thread = |thread: usize| {
            let operand = |k: usize| operands[k][thread];
            let bits = match op {
                Op::Const(bits) => bits,
                Op::Builtin(Builtin::Local) => thread as u64,
                Op::Unary(op, a) => evaluate::unary(op, kernel[a].ty, ty, operand(0)),
                // The result of a broken precondition is unspecified.
                Op::Binary(BinOp::Div | BinOp::Rem, ..) if ty.integer(operand(1)) <= 0 => return None,
                Op::Binary(BinOp::Shl | BinOp::Shr, ..) if operand(1) >= ty.bits().into() => return None,
                Op::Binary(op, a, _) => evaluate::binary(op, kernel[a].ty, operand(0), operand(1)),
                Op::Select(..) => operand(if operand(0) == 1 { 1 } else { 2 }),
                Op::Param(_) | Op::Builtin(_) | Op::Fma(..) | Op::Math(..) | Op::Result => return None,
            };
            Some(bits & ty.mask())
        };
        (0..kernel.workgroup_threads() as usize).map(in_thread).collect()
    }
}
