//! `as`, which no target's own conversions match.

use kernmill_lang::abi::types::Scalar;

use super::{Num, ScalarBuilder, ir_type, limits};
use crate::ir::{BinOp, Math, Op, Ty, UnOp, Value};

impl ScalarBuilder<'_> {
    pub fn cast(&mut self, from: Num, to: Scalar) -> Num {
        if from.scalar == to {
            return from;
        }
        let from = self.widen_half(from);
        if to.is_float() {
            let number =
                if from.scalar == Scalar::Bool { self.b.convert(Ty::U32, from.value) } else { from.value };
            let wide = self.b.convert(if to == Scalar::F64 { Ty::F64 } else { Ty::F32 }, number);
            return self.narrow_half(to, wide);
        }
        if !from.scalar.is_float() {
            return self.wrap(to, from.value);
        }
        self.saturate(from.value, to)
    }

    /// A float as an integer: the nearest limit if it is out of range, and 0 if it is NaN.
    fn saturate(&mut self, x: Value, to: Scalar) -> Num {
        let (least, most) = limits(to);
        let ty = ir_type(to);
        let [low, high] = [least, most + 1].map(|limit| self.b.float(self.b.ty(x), limit as f64));
        // This takes a NaN to the lower limit, which for an unsigned integer is right.
        let raised = self.b.binary(BinOp::Max, x, low);
        let converted = self.b.convert(ty, raised);
        let is_beyond = self.b.le(high, x);
        let limit = self.b.constant(ty, most as u64);
        let mut result = self.b.select(is_beyond, limit, converted);
        if least != 0 {
            let is_nan = self.b.unary(UnOp::IsNan, x);
            let zero = self.b.constant(ty, 0);
            result = self.b.select(is_nan, zero, result);
        }
        Num::new(to, result)
    }

    /// An `f16` or `bf16` as an `f32`, and anything else as it is.
    pub fn widen_half(&mut self, a: Num) -> Num {
        let value = match a.scalar {
            Scalar::F16 => self.b.op(Ty::F32, Op::Math(Math::FromF16, a.value, a.value)),
            Scalar::Bf16 => {
                let bits = self.b.with(BinOp::Shl, a.value, 16);
                self.b.bitcast(Ty::F32, bits)
            }
            _ => return a,
        };
        Num::new(Scalar::F32, value)
    }

    /// Rounds an `f32` to `scalar` if that is `f16` or `bf16`.
    pub fn narrow_half(&mut self, scalar: Scalar, x: Value) -> Num {
        let value = match scalar {
            Scalar::F16 => self.b.op(Ty::U32, Op::Math(Math::ToF16, x, x)),
            Scalar::Bf16 => self.b.op(Ty::U32, Op::Math(Math::ToBf16, x, x)),
            _ => x,
        };
        Num::new(scalar, value)
    }
}
