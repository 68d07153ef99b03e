//! 64-bit arithmetic, written in 32-bit operations.

use crate::ir::*;

/// What a one in the high half is worth.
const WORD: f64 = (1u64 << 32) as f64;

/// The halves of a 64-bit integer. Both are `U32`, whatever its sign.
#[derive(Clone, Copy)]
pub struct Pair {
    pub low: Value,
    pub high: Value,
}

impl Pair {
    pub fn constant(b: &mut IrBuilder, bits: u64) -> Self {
        Self { low: b.u32(bits as u32), high: b.u32((bits >> 32) as u32) }
    }

    pub fn get(b: &mut IrBuilder, [low, high]: [Var; 2]) -> Self {
        Self { low: b.get(low), high: b.get(high) }
    }

    pub fn set(self, b: &mut IrBuilder, [low, high]: [Var; 2]) {
        b.set(low, self.low);
        b.set(high, self.high);
    }

    pub fn map(self, mut change: impl FnMut(Value) -> Value) -> Self {
        Self { low: change(self.low), high: change(self.high) }
    }

    pub fn select(b: &mut IrBuilder, condition: Value, then: Self, otherwise: Self) -> Self {
        Self {
            low: b.select(condition, then.low, otherwise.low),
            high: b.select(condition, then.high, otherwise.high),
        }
    }

    /// From a 32-bit integer, or from an `f32` that is in range.
    pub fn convert(b: &mut IrBuilder, x: Value) -> Self {
        match b.ty(x) {
            Ty::F32 => Self::from_float(b, x),
            Ty::I32 => {
                let sign = b.with(BinOp::Shr, x, 31);
                Self { low: x, high: sign }.map(|half| b.bitcast(Ty::U32, half))
            }
            _ => Self { low: x, high: b.u32(0) },
        }
    }

    /// Every step is exact, since each half has no more significant bits than `x`.
    fn from_float(b: &mut IrBuilder, x: Value) -> Self {
        let [zero, word, per_word] = [0.0, WORD, WORD.recip()].map(|number| b.float(Ty::F32, number));
        let magnitude = b.unary(UnOp::Abs, x);
        let words = b.binary(BinOp::Mul, magnitude, per_word);
        let high = b.unary(UnOp::Trunc, words);
        let taken = b.binary(BinOp::Mul, high, word);
        let low = b.binary(BinOp::Sub, magnitude, taken);
        let is_negative = b.lt(x, zero);
        Self { low, high }.map(|half| b.convert(Ty::U32, half)).negated_if(b, is_negative)
    }

    /// Converts the top 32 significant bits and scales them. The last is a sticky bit for all that were dropped, so the
    /// result is rounded only once.
    pub fn to_float(self, b: &mut IrBuilder, is_signed: bool) -> Value {
        let is_negative = self.is_negative(b, is_signed);
        let magnitude = self.negated_if(b, is_negative);
        let width = b.u32(32);
        let spare = b.unary(UnOp::LeadingZeros, magnitude.high);
        let dropped = b.binary(BinOp::Sub, width, spare);
        let top = magnitude.shift_right(b, dropped, false);
        let is_exact = top.shift_left(b, dropped).equals(b, magnitude);
        let odd = b.with(BinOp::Or, top.low, 1);
        let top = b.select(is_exact, top.low, odd);
        let top = b.convert(Ty::F32, top);

        let exponent = b.with(BinOp::Add, dropped, 127);
        let power = b.with(BinOp::Shl, exponent, 23);
        let power = b.bitcast(Ty::F32, power);
        let result = b.binary(BinOp::Mul, top, power);
        let negated = b.unary(UnOp::Neg, result);
        b.select(is_negative, negated, result)
    }

    pub fn equals(self, b: &mut IrBuilder, other: Self) -> Value {
        let low = b.binary(BinOp::Eq, self.low, other.low);
        let high = b.binary(BinOp::Eq, self.high, other.high);
        b.and(low, high)
    }

    pub fn is_below(self, b: &mut IrBuilder, other: Self, is_signed: bool) -> Value {
        let ty = if is_signed { Ty::I32 } else { Ty::U32 };
        let [own_high, other_high] = [self.high, other.high].map(|high| b.bitcast(ty, high));
        let by_low = b.lt(self.low, other.low);
        let by_high = b.lt(own_high, other_high);
        let is_tied = b.binary(BinOp::Eq, self.high, other.high);
        b.select(is_tied, by_low, by_high)
    }

    fn is_negative(self, b: &mut IrBuilder, is_signed: bool) -> Value {
        let high = b.bitcast(if is_signed { Ty::I32 } else { Ty::U32 }, self.high);
        b.with(BinOp::Lt, high, 0)
    }

    /// Any operation with a 64-bit result but the shifts.
    pub fn binary(self, b: &mut IrBuilder, op: BinOp, other: Self, is_signed: bool) -> Self {
        match op {
            BinOp::Add => self.plus(b, other),
            BinOp::Sub => self.minus(b, other),
            BinOp::Mul => self.times(b, other),
            BinOp::MulHigh => self.high_product(b, other),
            BinOp::Div | BinOp::Rem => {
                let [own_sign, other_sign] = [self, other].map(|pair| pair.is_negative(b, is_signed));
                let divisor = other.negated_if(b, other_sign);
                let (quotient, remainder) = self.negated_if(b, own_sign).divided(b, divisor);
                let signs_differ = b.binary(BinOp::Xor, own_sign, other_sign);
                if op == BinOp::Div {
                    quotient.negated_if(b, signs_differ)
                } else {
                    remainder.negated_if(b, own_sign)
                }
            }
            BinOp::And | BinOp::Or | BinOp::Xor => {
                Self { low: b.binary(op, self.low, other.low), high: b.binary(op, self.high, other.high) }
            }
            BinOp::Min | BinOp::Max => {
                let is_below = self.is_below(b, other, is_signed);
                let (then, otherwise) = if op == BinOp::Min { (self, other) } else { (other, self) };
                Self::select(b, is_below, then, otherwise)
            }
            BinOp::Shl | BinOp::Shr | BinOp::Eq | BinOp::Lt | BinOp::Le => {
                unreachable!("shifts and comparisons have their own methods")
            }
        }
    }

    pub fn plus(self, b: &mut IrBuilder, other: Self) -> Self {
        let low = b.add(self.low, other.low);
        let high = b.add(self.high, other.high);
        let carries = b.lt(low, self.low);
        let carry = b.convert(Ty::U32, carries);
        Self { low, high: b.add(high, carry) }
    }

    fn minus(self, b: &mut IrBuilder, other: Self) -> Self {
        let low = b.binary(BinOp::Sub, self.low, other.low);
        let high = b.binary(BinOp::Sub, self.high, other.high);
        let borrows = b.lt(self.low, other.low);
        let borrow = b.convert(Ty::U32, borrows);
        Self { low, high: b.binary(BinOp::Sub, high, borrow) }
    }

    fn negated_if(self, b: &mut IrBuilder, condition: Value) -> Self {
        let negated = Self::constant(b, 0).minus(b, self);
        Self::select(b, condition, negated, self)
    }

    /// The whole product of two words.
    fn product(b: &mut IrBuilder, x: Value, y: Value) -> Self {
        Self { low: b.binary(BinOp::Mul, x, y), high: b.binary(BinOp::MulHigh, x, y) }
    }

    fn times(self, b: &mut IrBuilder, other: Self) -> Self {
        let Self { low, high } = Self::product(b, self.low, other.low);
        let high = b.mul_add(self.low, other.high, high);
        Self { low, high: b.mul_add(self.high, other.low, high) }
    }

    /// Long multiplication in words. A product of two words has room for two more to be added.
    fn high_product(self, b: &mut IrBuilder, other: Self) -> Self {
        let zero = b.u32(0);
        let word = |low| Self { low, high: zero };
        let lowest = Self::product(b, self.low, other.low);
        let first = Self::product(b, self.high, other.low).plus(b, word(lowest.high));
        let second = Self::product(b, self.low, other.high).plus(b, word(first.low));
        Self::product(b, self.high, other.high).plus(b, word(first.high)).plus(b, word(second.high))
    }

    /// The unsigned quotient and remainder.
    fn divided(self, b: &mut IrBuilder, divisor: Self) -> (Self, Self) {
        let [quotient, remainder] = [(); 2].map(|()| [b.var(Ty::U32), b.var(Ty::U32)]);
        let highs = b.or(self.high, divisor.high);
        let is_short = b.with(BinOp::Eq, highs, 0);
        let in_one_word = b.body(|b| {
            for (op, result) in [(BinOp::Div, quotient), (BinOp::Rem, remainder)] {
                Self { low: b.binary(op, self.low, divisor.low), high: b.u32(0) }.set(b, result);
            }
        });
        let bit_by_bit = b.body(|b| self.long_division(b, divisor, quotient, remainder));
        b.push(Stmt::If(is_short, in_one_word, bit_by_bit));
        (Self::get(b, quotient), Self::get(b, remainder))
    }

    /// The dividend's bits leave `quotient` at the top as the quotient's own enter at the bottom.
    fn long_division(self, b: &mut IrBuilder, divisor: Self, quotient: [Var; 2], remainder: [Var; 2]) {
        self.set(b, quotient);
        Self::constant(b, 0).set(b, remainder);
        let [zero, one, bits] = [0, 1, 64].map(|number| b.u32(number));
        b.repeat(zero, bits, |b, _| {
            let before = Self::get(b, quotient);
            let rest = Self::get(b, remainder);
            let dividend_bit = b.with(BinOp::Shr, before.high, 31);
            let mut rest = rest.shift_left(b, one);
            rest.low = b.or(rest.low, dividend_bit);
            let is_below = rest.is_below(b, divisor, false);
            let reduced = rest.minus(b, divisor);
            Self::select(b, is_below, rest, reduced).set(b, remainder);
            let quotient_bit = b.select(is_below, zero, one);
            let mut after = before.shift_left(b, one);
            after.low = b.or(after.low, quotient_bit);
            after.set(b, quotient);
        });
    }

    pub fn shift_left(self, b: &mut IrBuilder, by: Value) -> Self {
        let within = b.with(BinOp::And, by, 31);
        let is_short = b.with(BinOp::Lt, by, 32);
        let Self { low, high } = self.map(|half| b.binary(BinOp::Shl, half, within));
        let crossing = crossing_bits(b, BinOp::Shr, self.low, within);
        let short = Self { low, high: b.or(high, crossing) };
        let long = Self { low: b.u32(0), high: low };
        Self::select(b, is_short, short, long)
    }

    pub fn shift_right(self, b: &mut IrBuilder, by: Value, is_signed: bool) -> Self {
        let within = b.with(BinOp::And, by, 31);
        let is_short = b.with(BinOp::Lt, by, 32);
        let high = b.bitcast(if is_signed { Ty::I32 } else { Ty::U32 }, self.high);
        let high = b.binary(BinOp::Shr, high, within);
        let long = Self::convert(b, high);
        let low = b.binary(BinOp::Shr, self.low, within);
        let crossing = crossing_bits(b, BinOp::Shl, self.high, within);
        let short = Self { low: b.or(low, crossing), high: long.low };
        Self::select(b, is_short, short, long)
    }
}

/// Shifts `word` by `32 - by`, in two steps, since that may be the whole width.
fn crossing_bits(b: &mut IrBuilder, op: BinOp, word: Value, by: Value) -> Value {
    let once = b.with(op, word, 1);
    let rest = b.with(BinOp::Xor, by, 31);
    b.binary(op, once, rest)
}
