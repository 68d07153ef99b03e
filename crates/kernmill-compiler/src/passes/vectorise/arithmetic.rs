//! The operations that a vector unit lacks, written with those that it has. Each gives the same bits.

use smallvec::smallvec;

use super::Vectoriser;
use crate::ir::BinOp::*;
use crate::ir::*;
use crate::passes::constant_division;

impl<'a> Vectoriser<'a> {
    /// Writes an operation on new values.
    pub(super) fn operation(&mut self, b: &mut IrBuilder, ty: Ty, op: Op, is_uniform: bool) -> Value {
        ArithmeticWriter { pass: self, b, is_uniform }.op(ty, op)
    }
}

struct ArithmeticWriter<'p, 'a> {
    pass: &'p mut Vectoriser<'a>,
    b: &'p mut IrBuilder,
    is_uniform: bool,
}

impl ArithmeticWriter<'_, '_> {
    fn op(&mut self, ty: Ty, op: Op) -> Value {
        let from = self.b.ty(op.operands()[0]);
        match op {
            Op::Binary(op @ (Div | Rem), a, b) if ty.is_signed() => self.divide_signed(op, a, b),
            Op::Binary(op @ (Div | Rem), a, b) if ty.is_integer() => self.divide(op, a, b),
            _ if self.pass.unit.has(op, from, ty, self.is_uniform) => self.b.op(ty, op),
            Op::Binary(op @ (Min | Max), a, b) => {
                let is_less = self.b.lt(a, b);
                if op == Min { self.b.select(is_less, a, b) } else { self.b.select(is_less, b, a) }
            }
            Op::Binary(Shr, a, by) => self.shift_in_sign(a, by),
            Op::Unary(UnOp::CountOnes, a) => self.count_ones(a),
            Op::Unary(UnOp::LeadingZeros, a) => self.leading_zeros(a),
            Op::Unary(UnOp::ReverseBits, a) => self.reverse_bits(a),
            Op::Unary(UnOp::Convert, a)
                if !self.is_uniform && (from.is_wide_integer() || ty.is_wide_integer()) =>
            {
                self.convert_wide(ty, a)
            }
            Op::Unary(UnOp::Convert, a) if matches!(from, Ty::U32 | Ty::U64) => self.unsigned_to_float(ty, a),
            Op::Unary(UnOp::Convert, a) if matches!(ty, Ty::U32 | Ty::U64) => self.float_to_unsigned(ty, a),
            _ => self.by_lanes(ty, op),
        }
    }

    fn by_lanes(&mut self, ty: Ty, op: Op) -> Value {
        assert!(!self.is_uniform, "the unit has no {op:?} even for one lane");
        let one_lane = |pass: &mut Vectoriser, b: &mut IrBuilder, own: &[Value]| {
            let mut own = own.iter().copied();
            Some(pass.operation(b, ty, op.map(|vector| own.next().unwrap_or(vector)), true))
        };
        self.pass
            .by_lanes(self.b, self.pass.active, &op.operands(), Some(ty), one_lane)
            .expect("a result was asked for")
    }

    fn convert(&mut self, ty: Ty, a: Value) -> Value {
        self.op(ty, Op::Unary(UnOp::Convert, a))
    }

    /// Between floats and 64-bit integers. The numbers are nearly always small, and can then go by way of `I32`.
    fn convert_wide(&mut self, ty: Ty, a: Value) -> Value {
        let from = self.b.ty(a);
        let fits = if from.is_float() {
            let magnitude = self.b.unary(UnOp::Abs, a);
            self.with_float(Lt, magnitude, 2f64.powi(31))
        } else {
            let narrow = self.b.op(Ty::I32, Op::Unary(UnOp::Convert, a));
            let narrow = if from.is_signed() { narrow } else { self.b.with(Max, narrow, 0) };
            let back = self.b.op(from, Op::Unary(UnOp::Convert, narrow));
            self.b.binary(Eq, back, a)
        };
        let is_large = self.b.not(fits);
        let is_large = self.b.and(self.pass.active, is_large);
        let any_is_large = self.pass.any(self.b, is_large);
        self.pass.expected.insert(any_is_large, false);
        let was_irregular = self.pass.is_irregular;
        let converted = self.pass.choose(
            self.b,
            any_is_large,
            |pass, b| {
                smallvec![
                    ArithmeticWriter { pass, b, is_uniform: false }.by_lanes(ty, Op::Unary(UnOp::Convert, a))
                ]
            },
            |_, b| {
                let narrow = b.op(Ty::I32, Op::Unary(UnOp::Convert, a));
                smallvec![b.op(ty, Op::Unary(UnOp::Convert, narrow))]
            },
        );
        self.pass.is_irregular = was_irregular;
        converted[0]
    }

    fn with_float(&mut self, op: BinOp, a: Value, number: f64) -> Value {
        let number = self.b.float(self.b.ty(a), number);
        self.b.binary(op, a, number)
    }

    fn negated_if(&mut self, condition: Value, a: Value) -> Value {
        let zero = self.b.constant(self.b.ty(a), 0);
        let negated = self.b.binary(Sub, zero, a);
        self.b.select(condition, negated, a)
    }

    /// By way of the magnitudes, which also keeps `MIN / -1` from trapping.
    fn divide_signed(&mut self, op: BinOp, a: Value, b: Value) -> Value {
        let ty = self.b.ty(a);
        let [a_is_negative, b_is_negative] = [a, b].map(|operand| self.b.with(Lt, operand, 0));
        let [a, b] = [(a_is_negative, a), (b_is_negative, b)].map(|(is_negative, operand)| {
            let magnitude = self.negated_if(is_negative, operand);
            self.b.bitcast(ty.unsigned(), magnitude)
        });
        let magnitude = self.divide(op, a, b);
        let magnitude = self.b.bitcast(ty, magnitude);
        let is_negative =
            if op == Div { self.b.binary(Xor, a_is_negative, b_is_negative) } else { a_is_negative };
        self.negated_if(is_negative, magnitude)
    }

    fn divide(&mut self, op: BinOp, a: Value, b: Value) -> Value {
        let ty = self.b.ty(a);
        let quotient = match self.b.kernel.constant(b) {
            Some(divisor) if divisor.is_power_of_two() => return self.b.binary(op, a, b),
            Some(divisor @ 1..) => self.divide_by_constant(a, divisor),
            _ if self.is_uniform => {
                let never_zero = self.b.with(Max, b, 1);
                return self.b.binary(op, a, never_zero);
            }
            _ if ty == Ty::U32 => self.divide_as_floats(a, b),
            _ => return self.by_lanes(ty, Op::Binary(op, a, b)),
        };
        if op == Div {
            return quotient;
        }
        let whole = self.b.binary(Mul, quotient, b);
        self.b.binary(Sub, a, whole)
    }

    fn divide_by_constant(&mut self, a: Value, divisor: u64) -> Value {
        let ty = self.b.ty(a);
        let reciprocal = constant_division::reciprocal(self.b, ty, divisor);
        let high = self.op(ty, Op::Binary(MulHigh, a, reciprocal));
        constant_division::quotient(self.b, a, high, divisor)
    }

    /// `(a + 0.5) / b` is at least `0.5 / b` from any whole number, which is far more than an `f64` errs by. A loop often
    /// needs the reciprocal only once.
    fn divide_as_floats(&mut self, a: Value, b: Value) -> Value {
        let [a, b] = [a, b].map(|operand| self.convert(Ty::F64, operand));
        let one = self.b.float(Ty::F64, 1.0);
        let reciprocal = self.b.binary(Div, one, b);
        let dividend = self.with_float(Add, a, 0.5);
        let quotient = self.b.binary(Mul, dividend, reciprocal);
        self.convert(Ty::U32, quotient)
    }

    /// A negative number is flipped, shifted as an unsigned one, and flipped back.
    fn shift_in_sign(&mut self, a: Value, by: Value) -> Value {
        let b = &mut *self.b;
        let ty = b.ty(a);
        let is_negative = b.with(Lt, a, 0);
        let ones = b.constant(ty.unsigned(), u64::MAX);
        let flip = b.select_or(is_negative, ones, 0);
        let bits = b.bitcast(ty.unsigned(), a);
        let flipped = b.binary(Xor, bits, flip);
        let shifted = b.binary(Shr, flipped, by);
        let restored = b.binary(Xor, shifted, flip);
        b.bitcast(ty, restored)
    }

    /// The upper and the lower of each pair of fields of this width, both in the lower's place.
    fn field_pairs(&mut self, a: Value, width: u64) -> [Value; 2] {
        let lower_fields = u64::from(u32::MAX) / ((1 << width) + 1);
        let shifted = self.b.with(Shr, a, width);
        [shifted, a].map(|fields| self.b.with(And, fields, lower_fields))
    }

    fn count_ones(&mut self, a: Value) -> Value {
        let counts_of_bytes = [1, 2, 4].into_iter().fold(a, |counts, width| {
            let [upper, lower] = self.field_pairs(counts, width);
            self.b.add(upper, lower)
        });
        let totals = self.b.with(Mul, counts_of_bytes, 0x0101_0101);
        self.b.with(Shr, totals, 24)
    }

    fn leading_zeros(&mut self, a: Value) -> Value {
        let from_highest_down = [1, 2, 4, 8, 16].into_iter().fold(a, |bits, distance| {
            let shifted = self.b.with(Shr, bits, distance);
            self.b.or(bits, shifted)
        });
        let above_highest = self.b.not(from_highest_down);
        self.op(Ty::U32, Op::Unary(UnOp::CountOnes, above_highest))
    }

    fn reverse_bits(&mut self, a: Value) -> Value {
        [1, 2, 4, 8, 16].into_iter().fold(a, |bits, width| {
            let [upper, lower] = self.field_pairs(bits, width);
            let raised = self.b.with(Shl, lower, width);
            self.b.or(raised, upper)
        })
    }

    /// It must round only once.
    fn unsigned_to_float(&mut self, ty: Ty, a: Value) -> Value {
        let signed = self.b.ty(a).signed();
        let as_signed = |own: &mut Self, bits| {
            let number = own.b.bitcast(signed, bits);
            own.convert(ty, number)
        };
        if signed == Ty::I32 {
            let [high, low] = self.field_pairs(a, 16).map(|half| as_signed(self, half));
            let raised = self.with_float(Mul, high, 65536.0);
            return self.b.add(raised, low);
        }
        // A number that is too large is halved. Its last bit stays, to break a tie.
        let fits = self.b.with(Lt, a, 1 << 63);
        let half = self.b.with(Shr, a, 1);
        let last_bit = self.b.with(And, a, 1);
        let half = self.b.or(half, last_bit);
        let fitting = self.b.select(fits, a, half);
        let float = as_signed(self, fitting);
        let doubled = self.b.add(float, float);
        self.b.select(fits, float, doubled)
    }

    /// A number that is too large for the signed type has its top bit taken off, which is exact, and put back.
    fn float_to_unsigned(&mut self, ty: Ty, a: Value) -> Value {
        let top_bit = 1u64 << (ty.bits() - 1);
        let fits = self.with_float(Lt, a, top_bit as f64);
        let lowered = self.with_float(Sub, a, top_bit as f64);
        let fitting = self.b.select(fits, a, lowered);
        let number = self.convert(ty.signed(), fitting);
        let bits = self.b.bitcast(ty, number);
        let raised = self.b.with(Xor, bits, top_bit);
        self.b.select(fits, bits, raised)
    }
}
