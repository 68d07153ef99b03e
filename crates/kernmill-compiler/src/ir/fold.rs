//! The [`IrBuilder`]'s constant folding and algebraic simplification. No rule changes a float's result.

use super::*;

/// How many operations deep a value is searched for factors of two.
const DEPTH_FOR_ZEROS: u32 = 5;

impl IrBuilder {
    /// Puts a constant on the right of an operator that commutes.
    pub(super) fn canonical(&self, op: Op) -> Op {
        use BinOp::*;
        match op {
            Op::Binary(op @ (Add | Mul | MulHigh | And | Or | Xor | Eq), a, b)
                if self.kernel.constant(a).is_some() =>
            {
                Op::Binary(op, b, a)
            }
            Op::Binary(op @ (Min | Max), a, b)
                if self.kernel.constant(a).is_some() && self.ty(a).is_integer() =>
            {
                Op::Binary(op, b, a)
            }
            _ => op,
        }
    }

    /// A simpler value that equals `op`, if there is one.
    pub(super) fn fold(&mut self, ty: Ty, op: Op) -> Option<Value> {
        let constant = |value| self.kernel.constant(value);
        let bits = match op {
            Op::Unary(op, a) => match constant(a) {
                Some(bits) => evaluate::unary(op, self.ty(a), ty, bits),
                None => return self.fold_unary(ty, op, a),
            },
            Op::Binary(op, a, b) => match (constant(a), constant(b)) {
                (Some(x), Some(y)) => evaluate::binary(op, self.ty(a), x, y),
                _ if self.ty(a).is_float() => return None,
                (_, Some(right)) => return self.fold_with_constant(op, a, right),
                (_, None) => return self.fold_repeated_operand(op, a, b),
            },
            Op::Fma(a, b, c) => evaluate::fma(ty, [constant(a)?, constant(b)?, constant(c)?]),
            Op::Select(condition, a, b) => return self.fold_select(condition, a, b),
            Op::Math(..) | Op::Const(_) | Op::Param(_) | Op::Builtin(_) | Op::Result => return None,
        };
        Some(self.constant(ty, bits))
    }

    fn fold_unary(&mut self, ty: Ty, op: UnOp, a: Value) -> Option<Value> {
        let Def { ty: from, op: inner, .. } = self.kernel[a];
        let integers = from.is_integer() && ty.is_integer();
        match (op, inner) {
            (UnOp::Convert | UnOp::Bitcast, _) if from == ty => Some(a),
            (UnOp::Convert, _) if integers && from.bits() == ty.bits() => Some(self.bitcast(ty, a)),
            (UnOp::Not, Op::Unary(UnOp::Not, b)) | (UnOp::Neg, Op::Unary(UnOp::Neg, b)) => Some(b),
            (UnOp::Bitcast, Op::Unary(UnOp::Bitcast, b)) => Some(self.bitcast(ty, b)),
            // `fast_math` lets `b * 1.0` be `b`, but the driver is told to be strict and would keep the product.
            (UnOp::FastMath, Op::Binary(BinOp::Mul, b, factor)) if factor == self.float(ty, 1.0) => Some(b),
            // Taking a 64-bit integer apart again needs no 64-bit arithmetic, which a device may lack.
            (UnOp::Convert, Op::Param(word)) if integers && ty.bits() == 32 => {
                Some(self.op(ty, Op::Param(word)))
            }
            (UnOp::Convert, Op::Unary(UnOp::Convert, b))
                if integers && ty.bits() == 32 && self.ty(b).is_integer() =>
            {
                Some(self.convert(ty, b))
            }
            // The high half of an `I32` that has been extended is its sign.
            (UnOp::Convert, Op::Binary(BinOp::Shr, extended, by))
                if integers
                    && ty.bits() == 32
                    && self.kernel.constant(by) == Some(32)
                    && let Op::Unary(UnOp::Convert, b) = self.kernel[extended].op
                    && self.ty(b) == Ty::I32 =>
            {
                let sign = self.with(BinOp::Shr, b, 31);
                Some(self.bitcast(ty, sign))
            }
            _ => None,
        }
    }

    /// Integer operations in which one value appears twice, such as `x ^ x` and `(x + y) - y`.
    fn fold_repeated_operand(&mut self, op: BinOp, a: Value, b: Value) -> Option<Value> {
        use BinOp::*;
        match (op, self.kernel[a].op) {
            (And | Or | Min | Max, _) if a == b => Some(a),
            (Sub, Op::Binary(Add, x, y)) if x == b => Some(y),
            (Sub, Op::Binary(Add, x, y)) if y == b => Some(x),
            (Sub | Xor, _) if a == b => Some(self.constant(self.ty(a), 0)),
            (Eq | Lt, _) if a == b => Some(self.bool(op == Eq)),
            // This is how two `bool`s are compared.
            (Eq, Op::Select(first, x, y))
                if let Op::Select(second, same_x, same_y) = self.kernel[b].op
                    && [x, y] == [same_x, same_y]
                    && self.kernel.constant(x)? != self.kernel.constant(y)? =>
            {
                let differ = self.binary(Xor, first, second);
                Some(self.not(differ))
            }
            _ => None,
        }
    }

    /// Integer operations whose right operand is the constant `c`.
    fn fold_with_constant(&mut self, op: BinOp, a: Value, c: u64) -> Option<Value> {
        use BinOp::*;
        let Def { ty, op: left, .. } = self.kernel[a];
        let unsigned = !ty.is_signed();
        Some(match (op, c, left) {
            (Add | Sub | Or | Xor | Shl | Shr, 0, _) | (Mul | Div, 1, _) => a,
            (Max, 0, _) if unsigned => a,
            (Mul | MulHigh | And, 0, _) | (Rem, 1, _) => self.constant(ty, 0),
            (And, ..) if c == ty.mask() => a,
            (And, ..) if c.ilog2() < self.trailing_zeros(a, DEPTH_FOR_ZEROS) => self.constant(ty, 0),
            // A divisor is often kept from zero by `max(1)`.
            (Eq, 0, Op::Binary(Max, _, least)) if unsigned && self.kernel.constant(least)? > 0 => {
                self.bool(false)
            }
            (Or, ..) if c == ty.mask() => self.constant(ty, c),
            (Xor, 1, _) if ty == Ty::Bool => self.not(a),
            (Lt, 0, _) if unsigned => self.bool(false),
            (Div, ..) if unsigned && c.is_power_of_two() => self.with(Shr, a, c.ilog2().into()),
            (Rem, ..) if unsigned && c.is_power_of_two() => self.with(And, a, c - 1),
            // The next three spare a device 64-bit arithmetic.
            (Shr, 32, Op::Param(word)) if ty == Ty::U64 => {
                let high = self.op(Ty::U32, Op::Param(word + 1));
                self.convert(ty, high)
            }
            (Shr, 32.., Op::Unary(UnOp::Convert, narrow)) if self.ty(narrow) == Ty::U32 => {
                self.constant(ty, 0)
            }
            (Lt, ..=0xFFFF_FFFF, Op::Unary(UnOp::Convert, narrow))
                if (self.ty(narrow), ty) == (Ty::U32, Ty::U64) =>
            {
                self.with(Lt, narrow, c)
            }
            // `(x + d) + c` is `x + (d + c)`.
            (Add | Mul | And | Or | Xor, _, Op::Binary(inner, x, d)) if inner == op => {
                let joint = evaluate::binary(op, ty, self.kernel.constant(d)?, c);
                self.with(op, x, joint)
            }
            // An enum's tag is often chosen from constants and then compared with one.
            (Eq, _, Op::Select(condition, x, y)) => {
                let [x, y] = [self.kernel.constant(x)? == c, self.kernel.constant(y)? == c]
                    .map(|equal| self.bool(equal));
                self.select(condition, x, y)
            }
            _ => return None,
        })
    }

    /// At least so many of an integer's low bits are zero.
    fn trailing_zeros(&self, value: Value, depth: u32) -> u32 {
        use BinOp::*;
        let of = |operand| self.trailing_zeros(operand, depth - 1);
        match self.kernel[value].op {
            Op::Const(bits) => bits.trailing_zeros(),
            _ if depth == 0 => 0,
            Op::Binary(Mul, a, b) => of(a) + of(b),
            Op::Binary(Add | Sub | Min | Max, a, b) | Op::Select(_, a, b) => of(a).min(of(b)),
            Op::Unary(UnOp::Convert, a) if self.ty(a).is_integer() => of(a),
            _ => 0,
        }
    }

    /// Most of these rules turn a choice between `Bool`s into logic.
    fn fold_select(&mut self, condition: Value, a: Value, b: Value) -> Option<Value> {
        if let Some(truth) = self.kernel.constant(condition) {
            return Some(if truth == 1 { a } else { b });
        }
        if let Op::Unary(UnOp::Not, opposite) = self.kernel[condition].op {
            return Some(self.select(opposite, b, a));
        }
        // Two nested branches that set one variable need only one choice.
        match self.kernel[a].op {
            Op::Select(inner, x, same) if same == b => {
                let both = self.and(condition, inner);
                return Some(self.select(both, x, b));
            }
            Op::Binary(BinOp::Or, inner, same) if same == b && self.ty(b) == Ty::Bool => {
                let both = self.and(condition, inner);
                return Some(self.or(both, b));
            }
            _ => {}
        }
        let truth = |value| self.kernel.constant(value).filter(|_| self.ty(value) == Ty::Bool);
        Some(match (truth(a), truth(b)) {
            _ if a == b => a,
            _ if b == condition => self.and(condition, a),
            _ if a == condition => self.or(condition, b),
            (_, Some(0)) => self.and(condition, a),
            (Some(1), _) => self.or(condition, b),
            (Some(_), _) => {
                let opposite = self.not(condition);
                self.and(opposite, b)
            }
            (_, Some(_)) => {
                let opposite = self.not(condition);
                self.or(opposite, a)
            }
            _ => return None,
        })
    }
}
