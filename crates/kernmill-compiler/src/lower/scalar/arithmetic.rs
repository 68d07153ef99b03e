//! Rust's operators on scalars, in terms of the IR's plainer ones.

use kernmill_lang::abi::types::Scalar;
use kernmill_tree::Operator;

use super::{Num, ScalarBuilder, bit_width, ir_type, limits};
use crate::ir::{BinOp, Math, Op, Ty, UnOp, Value};

/// What may be done to a float operation.
#[derive(Clone, Copy, PartialEq)]
pub enum Rounding {
    AsWritten,
    /// It may be fused with others, and reordered.
    FastMath,
}

impl ScalarBuilder<'_> {
    /// The integer of type `scalar` that has the low bits of `value`.
    pub fn wrap(&mut self, scalar: Scalar, value: Value) -> Num {
        let value = self.b.convert(ir_type(scalar), value);
        let bits = bit_width(scalar);
        let spare = u64::from(ir_type(scalar).bits() - bits);
        let value = if scalar.is_signed() {
            let high = self.b.with(BinOp::Shl, value, spare);
            self.b.with(BinOp::Shr, high, spare)
        } else {
            self.b.with(BinOp::And, value, u64::MAX >> (64 - bits))
        };
        Num::new(scalar, value)
    }

    /// An integer's bits with zeros above them, in an unsigned type.
    pub fn unsigned(&mut self, a: Num) -> Value {
        let bits = self.b.bitcast(ir_type(a.scalar).unsigned(), a.value);
        self.b.with(BinOp::And, bits, u64::MAX >> (64 - bit_width(a.scalar)))
    }

    pub fn negate(&mut self, a: Num) -> Num {
        if a.scalar.is_float() {
            return self.in_float(&[a], |scalars, x| scalars.b.unary(UnOp::Neg, x[0]));
        }
        let zero = a.with(self.b.constant(ir_type(a.scalar), 0));
        self.wrapping(BinOp::Sub, zero, a, "attempt to negate with overflow")
    }

    pub fn invert(&mut self, a: Num) -> Num {
        let inverted = self.b.not(a.value);
        if a.scalar == Scalar::Bool { a.with(inverted) } else { self.wrap(a.scalar, inverted) }
    }

    pub fn operate(&mut self, operator: Operator, a: Num, b: Num, rounding: Rounding) -> Num {
        let op = match operator {
            Operator::Add => BinOp::Add,
            Operator::Sub => BinOp::Sub,
            Operator::Mul => BinOp::Mul,
            Operator::Div => BinOp::Div,
            Operator::Rem => BinOp::Rem,
            Operator::BitAnd => BinOp::And,
            Operator::BitOr => BinOp::Or,
            Operator::BitXor => BinOp::Xor,
            Operator::Shl => BinOp::Shl,
            Operator::Shr => BinOp::Shr,
        };
        match op {
            BinOp::Rem if a.scalar.is_float() => self.math(Math::Rem, &[a, b]),
            _ if a.scalar.is_float() => self.in_float(&[a, b], |scalars, x| {
                let result = scalars.b.binary(op, x[0], x[1]);
                if rounding == Rounding::FastMath { scalars.b.unary(UnOp::FastMath, result) } else { result }
            }),
            BinOp::Add => self.wrapping(op, a, b, "attempt to add with overflow"),
            BinOp::Sub => self.wrapping(op, a, b, "attempt to subtract with overflow"),
            BinOp::Mul => self.wrapping(op, a, b, "attempt to multiply with overflow"),
            BinOp::Div | BinOp::Rem => self.divide(op, a, b),
            BinOp::Shl | BinOp::Shr => self.shift(op, a, b),
            _ => a.with(self.b.binary(op, a.value, b.value)),
        }
    }

    /// Applies `compute` in `f32` or `f64`, and rounds its result to the first operand's type.
    pub fn in_float(&mut self, operands: &[Num], compute: impl FnOnce(&mut Self, &[Value]) -> Value) -> Num {
        let wide: Vec<_> = operands.iter().map(|&operand| self.widen_half(operand).value).collect();
        let result = compute(self, &wide);
        self.narrow_half(operands[0].scalar, result)
    }

    pub fn math(&mut self, function: Math, operands: &[Num]) -> Num {
        self.in_float(operands, |scalars, x| {
            scalars.b.op(scalars.b.ty(x[0]), Op::Math(function, x[0], x[x.len() - 1]))
        })
    }

    fn wrapping(&mut self, op: BinOp, a: Num, b: Num, title: &'static str) -> Num {
        if !self.is_checked {
            let raw = self.b.binary(op, a.value, b.value);
            return self.wrap(a.scalar, raw);
        }
        let (result, overflowed) = self.overflowing(op, a, b);
        let ok = self.b.not(overflowed);
        self.check(ok, title);
        result
    }

    /// The wrapped result, and whether that is not the exact one.
    pub fn overflowing(&mut self, op: BinOp, a: Num, b: Num) -> (Num, Value) {
        let raw = self.b.binary(op, a.value, b.value);
        let result = self.wrap(a.scalar, raw);
        let ty = ir_type(a.scalar);
        let zero = self.b.constant(ty, 0);
        let overflowed = match (op, ty.is_signed()) {
            // The exact result fits in the 32 bits that hold it.
            _ if bit_width(a.scalar) < 32 => self.b.ne(raw, result.value),
            (BinOp::Add, false) => self.b.lt(raw, a.value),
            (BinOp::Sub, false) => self.b.lt(a.value, b.value),
            (BinOp::Add | BinOp::Sub, true) => {
                let fell = self.b.lt(raw, a.value);
                let should_fall =
                    if op == BinOp::Add { self.b.lt(b.value, zero) } else { self.b.lt(zero, b.value) };
                self.b.binary(BinOp::Xor, fell, should_fall)
            }
            (_, signed) => {
                let (x, y) = (self.unsigned(a), self.unsigned(b));
                let high = self.b.binary(BinOp::MulHigh, x, y);
                let mut high = self.b.bitcast(ty, high);
                let mut expected = zero;
                if signed {
                    // The signed product's high half, which must only repeat the low half's sign.
                    for (factor, other) in [(a, b), (b, a)] {
                        let negative = self.b.lt(factor.value, zero);
                        let excess = self.b.select(negative, other.value, zero);
                        high = self.b.binary(BinOp::Sub, high, excess);
                    }
                    expected = self.b.with(BinOp::Shr, raw, (ty.bits() - 1).into());
                }
                self.b.ne(high, expected)
            }
        };
        (result, overflowed)
    }

    fn divide(&mut self, op: BinOp, a: Num, b: Num) -> Num {
        let [by_zero, overflow] = match op {
            BinOp::Div => ["attempt to divide by zero", "attempt to divide with overflow"],
            _ => [
                "attempt to calculate the remainder with a divisor of zero",
                "attempt to calculate the remainder with overflow",
            ],
        };
        let mut ok = self.b.nonzero(b.value);
        self.check(ok, by_zero);
        if a.scalar.is_signed() {
            let least = limits(a.scalar).0 as u64;
            let is_least = self.b.with(BinOp::Eq, a.value, least);
            let is_minus_one = self.b.with(BinOp::Eq, b.value, u64::MAX);
            let both = self.b.and(is_least, is_minus_one);
            let fits = self.b.not(both);
            self.check(fits, overflow);
            ok = self.b.and(ok, fits);
        }
        let divisor = self.b.select_or(ok, b.value, 1);
        let result = self.b.binary(op, a.value, divisor);
        a.with(if op == BinOp::Div { self.b.select_or(ok, result, 0) } else { result })
    }

    fn shift(&mut self, op: BinOp, a: Num, by: Num) -> Num {
        let bits = bit_width(a.scalar);
        if self.is_checked {
            let amount = self.unsigned(by);
            let width = self.b.constant(self.b.ty(amount), bits.into());
            let ok = self.b.lt(amount, width);
            let title = if op == BinOp::Shl {
                "attempt to shift left with overflow"
            } else {
                "attempt to shift right with overflow"
            };
            self.check(ok, title);
        }
        let amount = self.b.convert(Ty::U32, by.value);
        let amount = self.b.with(BinOp::And, amount, (bits - 1).into());
        let shifted = self.b.binary(op, a.value, amount);
        if op == BinOp::Shr {
            return a.with(shifted);
        }
        self.wrap(a.scalar, shifted)
    }
}
