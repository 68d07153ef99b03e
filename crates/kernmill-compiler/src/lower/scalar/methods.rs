//! The methods of numbers that need only the IR's own arithmetic.

use kernmill_lang::abi::intrinsic::Number;
use kernmill_lang::abi::types::Scalar;

use super::{Num, ScalarBuilder, bit_width};
use crate::ir::{BinOp, Op, Ty, UnOp};
use crate::lower::value::Rvalue;

impl ScalarBuilder<'_> {
    /// The receiver is the first of `x`.
    pub fn method(&mut self, method: Number, x: &[Num]) -> Rvalue {
        let a = x[0];
        let overflowing = |scalars: &mut Self, op| {
            let (result, overflowed) = scalars.overflowing(op, a, x[1]);
            Rvalue::tuple([result.into(), Rvalue::bool(overflowed)])
        };
        let unary = |scalars: &mut Self, op| scalars.in_float(x, |scalars, x| scalars.b.unary(op, x[0]));
        let binary =
            |scalars: &mut Self, op| scalars.in_float(x, |scalars, x| scalars.b.binary(op, x[0], x[1]));
        Rvalue::from(match method {
            Number::OverflowingAdd => return overflowing(self, BinOp::Add),
            Number::OverflowingSub => return overflowing(self, BinOp::Sub),
            Number::OverflowingMul => return overflowing(self, BinOp::Mul),
            Number::IsNan | Number::IsUnordered if a.scalar.is_float() => {
                let wide = self.widen_half(a).value;
                Num::new(Scalar::Bool, self.b.unary(UnOp::IsNan, wide))
            }
            Number::IsNan | Number::IsUnordered => Num::new(Scalar::Bool, self.b.bool(false)),
            Number::TypeBits => Num::new(Scalar::U32, self.b.u32(bit_width(a.scalar))),
            Number::CountOnes => self.count_bits(UnOp::CountOnes, a),
            Number::LeadingZeros => self.count_bits(UnOp::LeadingZeros, a),
            Number::ReverseBits => self.count_bits(UnOp::ReverseBits, a),
            Number::MulHigh => binary(self, BinOp::MulHigh),
            Number::Min => binary(self, BinOp::Min),
            Number::Max => binary(self, BinOp::Max),
            Number::Abs => unary(self, UnOp::Abs),
            Number::Sqrt => unary(self, UnOp::Sqrt),
            Number::Floor => unary(self, UnOp::Floor),
            Number::Ceil => unary(self, UnOp::Ceil),
            Number::Trunc => unary(self, UnOp::Trunc),
            Number::RoundTiesEven => unary(self, UnOp::RoundEven),
            Number::MulAdd => {
                self.in_float(x, |scalars, x| scalars.b.op(scalars.b.ty(x[0]), Op::Fma(x[0], x[1], x[2])))
            }
        })
    }

    /// `count_ones`, `leading_zeros` or `reverse_bits`, which the IR has for one word only.
    fn count_bits(&mut self, op: UnOp, a: Num) -> Num {
        let bits = bit_width(a.scalar);
        let unsigned = self.unsigned(a);
        let words: Vec<_> = self.b.words(unsigned).into_iter().map(|word| self.b.unary(op, word)).collect();
        let spare = u64::from(32u32.saturating_sub(bits));
        let value = match (op, &words[..]) {
            (UnOp::CountOnes, &[low, high]) => self.b.add(low, high),
            (UnOp::LeadingZeros, &[low, high]) => {
                let is_high_zero = self.b.with(BinOp::Eq, high, 32);
                let both = self.b.add(low, high);
                self.b.select(is_high_zero, both, high)
            }
            (UnOp::ReverseBits, &[low, high]) => self.b.join(Ty::U64, &[high, low]),
            (UnOp::LeadingZeros, _) => self.b.with(BinOp::Sub, words[0], spare),
            (UnOp::ReverseBits, _) => self.b.with(BinOp::Shr, words[0], spare),
            _ => words[0],
        };
        self.wrap(if op == UnOp::ReverseBits { a.scalar } else { Scalar::U32 }, value)
    }
}
