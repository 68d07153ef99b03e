//! Where a float must be hidden from the driver, which WGSL allows to fuse and reorder arithmetic.
//!
//! ```text
//! let product = bitcast<f32>(bitcast<u32>(a * b) ^ zero);
//! let sum = product + c;
//! ```
//!
//! A *fence* is an XOR of the float's bits with a zero that is known only at run time. It costs as much as the
//! arithmetic does, so there is none within a chain of multiply-adds, or between operations marked `fast_math`.

use crate::ir::*;

/// For each value: whether it needs a fence, on a driver that may fuse and reorder.
pub fn find(kernel: &Kernel) -> Vec<bool> {
    let is_mark = |value: Value| matches!(kernel[value].op, Op::Unary(UnOp::FastMath, _));
    // An operation is strict if anything takes its result without the mark of `fast_math`.
    let mut is_strict = vec![false; kernel.values.len()];
    walk(&kernel.body, &mut |stmt| {
        if !matches!(stmt, Stmt::Let(value) if is_mark(*value)) {
            kernel.uses(stmt).iter().for_each(|value| is_strict[value.index()] = true);
        }
    });

    let mut fenced = vec![false; kernel.values.len()];
    walk(&kernel.body, &mut |stmt| {
        let user = match stmt {
            Stmt::Let(user) if is_mark(*user) => return,
            Stmt::Let(user) => Some(*user),
            _ => None,
        };
        for value in kernel.uses(stmt) {
            let source = if is_mark(value) { kernel[value].op.operands()[0] } else { value };
            let rounds = match kernel[source].op {
                // A chain of multiply-adds has nothing left to fuse.
                Op::Fma(..) => user.is_some_and(|user| is_arithmetic(kernel[user])),
                Op::Unary(UnOp::Convert | UnOp::Sqrt, _) => kernel[source].ty.is_float(),
                _ => is_arithmetic(kernel[source]),
            };
            let both_are_fast = is_mark(value) && user.is_some_and(|user| !is_strict[user.index()]);
            fenced[value.index()] |= rounds && !both_are_fast;
        }
    });
    fenced
}

/// The same for a driver that has been told to be strict. That does not cover conversions, which it may still merge.
pub fn between_conversions(kernel: &Kernel) -> Vec<bool> {
    let mut fenced = vec![false; kernel.values.len()];
    for (k, def) in kernel.values.iter().enumerate() {
        if let Op::Unary(UnOp::Convert, source) = def.op {
            fenced[k] = (kernel[source].ty, def.ty) == (Ty::F64, Ty::F32);
            fenced[source.index()] |=
                kernel[source].ty.is_float() && matches!(kernel[source].op, Op::Unary(UnOp::Convert, _));
        }
    }
    fenced
}

/// Whether it is `+`, `-`, `*` or `/` on floats.
pub fn is_arithmetic(def: Def) -> bool {
    def.ty.is_float() && matches!(def.op, Op::Binary(BinOp::Add | BinOp::Sub | BinOp::Mul | BinOp::Div, ..))
}
