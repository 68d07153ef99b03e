//! The chain rule for each operation of the IR. The derivatives of [`Op::Math`] are in the kernel language instead, in
//! [`kernmill_lang::math::derivatives`].

use kernmill_lang::math::derivatives::derivative;

use super::{Inliner, Tangent};
use crate::Result;
use crate::ir::*;

/// How the tangent of an operation's result follows from those of its operands. One rule serves every direction.
pub enum ChainRule {
    /// Each operand's tangent times its partial derivative, added up.
    Partials(Vec<Value>),
    /// The tangent of the side that this condition selects.
    Select(Value),
    /// The operand's tangent, in the result's type.
    Convert,
    /// For `min` and `max`: the winner's tangent, or the mean of both in a tie.
    Extreme { first_wins: Value, is_tie: Value },
}

/// An operation that has just been written.
pub struct Primal {
    /// The operation, on values of the new kernel.
    pub op: Op,
    pub result: Value,
    /// For each operand: whether it has tangents.
    pub is_active: Vec<bool>,
}

impl ChainRule {
    /// Writes the derivatives that the rule needs.
    pub fn of(b: &mut IrBuilder, primal: &Primal, inliner: Inliner) -> Result<Self> {
        let result = primal.result;
        Ok(match primal.op {
            Op::Unary(op, x) => Self::unary(b, op, x, result),
            Op::Binary(op, x, y) => Self::binary(b, op, [x, y], result),
            Op::Select(condition, ..) => Self::Select(condition),
            Op::Fma(x, y, _) => Self::Partials(vec![y, x, b.float(b.ty(result), 1.0)]),
            Op::Math(function, x, y) => {
                let mut partials = vec![b.float(b.ty(result), 0.0); 2];
                for operand in (0..2).filter(|&operand| primal.is_active[operand]) {
                    if let Some(code) = derivative(function, b.ty(result).scalar(), operand)
                        && let Some(partial) = inliner(b, code, &[x, y, result])?
                    {
                        partials[operand] = partial;
                    }
                }
                Self::Partials(partials)
            }
            Op::Const(_) | Op::Param(_) | Op::Builtin(_) | Op::Result => unreachable!("a `Let` has operands"),
        })
    }

    fn unary(b: &mut IrBuilder, op: UnOp, x: Value, result: Value) -> Self {
        use UnOp::*;
        let [zero, half, one, minus_one] = [0.0, 0.5, 1.0, -1.0].map(|number| b.float(b.ty(result), number));
        let derivative = match op {
            Convert => return Self::Convert,
            Floor | Ceil | Trunc | RoundEven => zero,
            FastMath => one,
            Neg => minus_one,
            Abs => {
                let is_negative = b.lt(x, zero);
                let is_zero = b.binary(BinOp::Eq, x, zero);
                let otherwise = b.select(is_zero, zero, one);
                b.select(is_negative, minus_one, otherwise)
            }
            Sqrt => {
                // An infinite operand may have overflowed, and a zero here would hide its gradient.
                let [infinity, nan] = [f64::INFINITY, f64::NAN].map(|number| b.float(b.ty(result), number));
                let has_overflowed = b.binary(BinOp::Eq, result, infinity);
                let derivative = b.binary(BinOp::Div, half, result);
                b.select(has_overflowed, nan, derivative)
            }
            Not | IsNan | CountOnes | LeadingZeros | ReverseBits | Bitcast => {
                unreachable!("an operation on bits has no tangents")
            }
        };
        Self::Partials(vec![derivative])
    }

    fn binary(b: &mut IrBuilder, op: BinOp, [x, y]: [Value; 2], result: Value) -> Self {
        use BinOp::*;
        let [one, minus_one] = [1.0, -1.0].map(|number| b.float(b.ty(result), number));
        match op {
            Add => Self::Partials(vec![one, one]),
            Sub => Self::Partials(vec![one, minus_one]),
            Mul => Self::Partials(vec![y, x]),
            Div => {
                let negated = b.unary(UnOp::Neg, result);
                Self::Partials(vec![b.binary(Div, one, y), b.binary(Div, negated, y)])
            }
            Min | Max => {
                let is_ahead = if op == Min { b.lt(x, y) } else { b.lt(y, x) };
                let is_unopposed = b.unary(UnOp::IsNan, y);
                let is_tie = b.binary(Eq, x, y);
                Self::Extreme { first_wins: b.or(is_ahead, is_unopposed), is_tie }
            }
            MulHigh | Rem | And | Or | Xor | Shl | Shr | Eq | Lt | Le => {
                unreachable!("an integer or a `Bool` has no tangents")
            }
        }
    }

    /// The result's tangent along one direction, as a `ty`, from the operands' tangents along it.
    pub fn apply(&self, b: &mut IrBuilder, ty: Ty, operands: &[Tangent]) -> Tangent {
        match *self {
            Self::Partials(ref partials) => {
                let mut sum = Tangent::none(b, ty);
                for (tangent, &partial) in operands.iter().zip(partials) {
                    let term = tangent.times(b, partial);
                    sum = sum.plus(b, term);
                }
                sum
            }
            Self::Select(condition) => Tangent::select(b, condition, operands[1], operands[2]),
            Self::Convert => operands[0].converted(b, ty),
            Self::Extreme { first_wins, is_tie } => {
                let half = b.float(ty, 0.5);
                let mean = operands[0].plus(b, operands[1]).times(b, half);
                let otherwise = Tangent::select(b, is_tie, mean, operands[1]);
                Tangent::select(b, first_wins, operands[0], otherwise)
            }
        }
    }
}
