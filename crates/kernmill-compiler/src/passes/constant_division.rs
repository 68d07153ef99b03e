//! Multiplies in place of dividing an integer by a constant, for a target whose own compiler does not.
//!
//! ```text
//! q = Div(x, 7)            high = MulHigh(x, 0x24924925)
//!                          q = Shr(Add(Shr(Sub(x, high), 1), high), 2)
//! ```
//!
//! The method is Granlund and Montgomery's. The reciprocal is rounded up, and has one bit more than the type.

use crate::ir::BinOp::*;
use crate::ir::*;

pub fn expand(kernel: Kernel) -> Kernel {
    let has_any = contains(&kernel.body, &|stmt| division(&kernel, stmt).is_some());
    if has_any { Divisions.run(&kernel) } else { kernel }
}

/// A quotient or a remainder whose divisor is a positive constant.
struct Division {
    result: Value,
    op: BinOp,
    dividend: Value,
    divisor: u64,
}

fn division(kernel: &Kernel, stmt: &Stmt) -> Option<Division> {
    let &Stmt::Let(result) = stmt else { return None };
    let Def { op: Op::Binary(op @ (Div | Rem), dividend, divisor), ty, .. } = kernel[result] else {
        return None;
    };
    let divisor = kernel.constant(divisor).filter(|&bits| ty.is_integer() && ty.integer(bits) > 1)?;
    Some(Division { result, op, dividend, divisor })
}

struct Divisions;

impl Pass for Divisions {
    fn stmt(&mut self, r: &mut Rewriter, stmt: &Stmt) {
        let Some(Division { result, op, dividend, divisor }) = division(r.old, stmt) else {
            return self.copy(r, stmt);
        };
        let dividend = self.value(r, dividend);
        let b = &mut *r.b;
        let mut value = signed_or_unsigned_quotient(b, dividend, divisor);
        if op == Rem {
            let whole = b.with(Mul, value, divisor);
            value = b.binary(Sub, dividend, whole);
        }
        r.define(result, value);
    }
}

/// A negative dividend goes by its magnitude, so that the quotient rounds toward zero.
fn signed_or_unsigned_quotient(b: &mut IrBuilder, dividend: Value, divisor: u64) -> Value {
    let ty = b.ty(dividend);
    let is_negative = if ty.is_signed() { b.with(Lt, dividend, 0) } else { b.bool(false) };
    let zero = b.constant(ty.unsigned(), 0);
    let with_sign = |b: &mut IrBuilder, bits: Value| {
        let negated = if ty.is_signed() { b.binary(Sub, zero, bits) } else { bits };
        b.select(is_negative, negated, bits)
    };
    let bits = b.bitcast(ty.unsigned(), dividend);
    let magnitude = with_sign(b, bits);
    let unsigned = if divisor.is_power_of_two() {
        b.with(Shr, magnitude, divisor.ilog2().into())
    } else {
        let reciprocal = reciprocal(b, ty.unsigned(), divisor);
        let high = b.binary(MulHigh, magnitude, reciprocal);
        quotient(b, magnitude, high, divisor)
    };
    let bits = with_sign(b, unsigned);
    b.bitcast(ty, bits)
}

/// All but the top bit of the reciprocal of a divisor that is no power of two.
pub fn reciprocal(b: &mut IrBuilder, ty: Ty, divisor: u64) -> Value {
    let excess = (2 << divisor.ilog2()) - u128::from(divisor);
    b.constant(ty, ((excess << ty.bits()) / u128::from(divisor) + 1) as u64)
}

/// `high` is the upper half of the product of an unsigned `dividend` and the [`reciprocal`].
pub fn quotient(b: &mut IrBuilder, dividend: Value, high: Value, divisor: u64) -> Value {
    let rest = b.binary(Sub, dividend, high);
    let half = b.with(Shr, rest, 1);
    let mean = b.add(half, high);
    b.with(Shr, mean, divisor.ilog2().into())
}
