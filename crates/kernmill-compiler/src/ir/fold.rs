//! Constant folding and algebra. No rule changes a float's result.

use super::*;

impl Builder {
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

    pub(super) fn fold(&mut self, ty: Ty, op: Op) -> Option<Value> {
        let constant = |value| self.kernel.constant(value);
        let bits = match op {
            Op::Unary(op, a) => match constant(a) {
                Some(bits) => unary(op, self.ty(a), ty, bits),
                None => return self.fold_unary(ty, op, a),
            },
            Op::Binary(op, a, b) => match (constant(a), constant(b)) {
                (Some(x), Some(y)) => binary(op, self.ty(a), x, y),
                _ if self.ty(a).is_float() => return None,
                (_, right) => return self.fold_integers(op, a, b, right),
            },
            Op::Fma(a, b, c) => {
                let [a, b, c] = [constant(a)?, constant(b)?, constant(c)?];
                match ty {
                    Ty::F32 => single(a).mul_add(single(b), single(c)).to_bits().into(),
                    _ => f64::from_bits(a).mul_add(f64::from_bits(b), f64::from_bits(c)).to_bits(),
                }
            }
            Op::Select(condition, a, b) => return self.fold_select(condition, a, b),
            _ => return None,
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
            // A driver that has been told to be strict would keep this product.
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

    fn fold_integers(&mut self, op: BinOp, a: Value, b: Value, right: Option<u64>) -> Option<Value> {
        use BinOp::*;
        let Def { ty, op: left, .. } = self.kernel[a];
        let Some(c) = right else {
            return match op {
                And | Or | Min | Max if a == b => Some(a),
                Sub if let Op::Binary(Add, x, y) = left
                    && (x == b || y == b) =>
                {
                    Some(if x == b { y } else { x })
                }
                Sub | Xor if a == b => Some(self.constant(ty, 0)),
                Eq | Lt if a == b => Some(self.bool(op == Eq)),
                _ => None,
            };
        };
        let unsigned = !ty.is_signed();
        Some(match (op, c, left) {
            (Add | Sub | Or | Xor | Shl | Shr, 0, _) | (Mul | Div, 1, _) => a,
            (Max, 0, _) if unsigned => a,
            (Mul | MulHigh | And, 0, _) | (Rem, 1, _) => self.constant(ty, 0),
            (And, ..) if c == ty.mask() => a,
            (Or, ..) if c == ty.mask() => b,
            (Xor, 1, _) if ty == Ty::Bool => self.not(a),
            (Lt, 0, _) if unsigned => self.bool(false),
            (Div, ..) if unsigned && c.is_power_of_two() => self.with(Shr, a, c.ilog2().into()),
            (Rem, ..) if unsigned && c.is_power_of_two() => self.with(And, a, c - 1),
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
            (Add | Mul | And | Or | Xor, _, Op::Binary(inner, x, d)) if inner == op => {
                let joint = binary(op, ty, self.kernel.constant(d)?, c);
                self.with(op, x, joint)
            }
            (Eq, _, Op::Select(condition, x, y)) => {
                let [x, y] = [self.kernel.constant(x)? == c, self.kernel.constant(y)? == c]
                    .map(|equal| self.bool(equal));
                self.select(condition, x, y)
            }
            _ => return None,
        })
    }

    fn fold_select(&mut self, condition: Value, a: Value, b: Value) -> Option<Value> {
        if let Some(truth) = self.kernel.constant(condition) {
            return Some(if truth == 1 { a } else { b });
        }
        if let Op::Unary(UnOp::Not, opposite) = self.kernel[condition].op {
            return Some(self.select(opposite, b, a));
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

fn single(bits: u64) -> f32 {
    f32::from_bits(bits as u32)
}

fn unary(op: UnOp, from: Ty, to: Ty, bits: u64) -> u64 {
    let sign = 1 << (from.bits() - 1);
    // Each of these gives the same result in `f64`, rounded, as in `f32`.
    let float = if from == Ty::F32 { single(bits).into() } else { f64::from_bits(bits) };
    let rounded = |value: f64| if to == Ty::F32 { (value as f32).to_bits().into() } else { value.to_bits() };
    match op {
        UnOp::Not => !bits,
        UnOp::Neg => bits ^ sign,
        UnOp::Abs => bits & !sign,
        UnOp::Sqrt => rounded(float.sqrt()),
        UnOp::Floor => rounded(float.floor()),
        UnOp::Ceil => rounded(float.ceil()),
        UnOp::Trunc => rounded(float.trunc()),
        UnOp::RoundEven => rounded(float.round_ties_even()),
        UnOp::IsNan => float.is_nan().into(),
        UnOp::CountOnes => bits.count_ones().into(),
        UnOp::LeadingZeros => (bits as u32).leading_zeros().into(),
        UnOp::ReverseBits => (bits as u32).reverse_bits().into(),
        UnOp::Bitcast | UnOp::FastMath => bits,
        UnOp::Convert => match (from.is_float(), to) {
            _ if from == to => bits,
            (true, Ty::F32 | Ty::F64) => rounded(float),
            (true, _) => float as i128 as u64,
            (false, Ty::F32) => (from.integer(bits) as f32).to_bits().into(),
            (false, Ty::F64) => (from.integer(bits) as f64).to_bits(),
            (false, _) => from.integer(bits) as u64,
        },
    }
}

fn binary(op: BinOp, ty: Ty, a: u64, b: u64) -> u64 {
    macro_rules! floats {
        ($x:expr, $y:expr) => {{
            let (x, y) = ($x, $y);
            match op {
                BinOp::Eq => (x == y).into(),
                BinOp::Lt => (x < y).into(),
                BinOp::Le => (x <= y).into(),
                BinOp::Add => (x + y).to_bits().into(),
                BinOp::Sub => (x - y).to_bits().into(),
                BinOp::Mul => (x * y).to_bits().into(),
                BinOp::Min => x.min(y).to_bits().into(),
                BinOp::Max => x.max(y).to_bits().into(),
                _ => (x / y).to_bits().into(),
            }
        }};
    }
    let (x, y) = (ty.integer(a), ty.integer(b));
    match (ty, op) {
        (Ty::F32, _) => floats!(single(a), single(b)),
        (Ty::F64, _) => floats!(f64::from_bits(a), f64::from_bits(b)),
        (_, BinOp::Add) => a.wrapping_add(b),
        (_, BinOp::Sub) => a.wrapping_sub(b),
        (_, BinOp::Mul) => a.wrapping_mul(b),
        (_, BinOp::MulHigh) => ((u128::from(a) * u128::from(b)) >> ty.bits()) as u64,
        (_, BinOp::Div) => x.checked_div(y).unwrap_or(0) as u64,
        (_, BinOp::Rem) => x.checked_rem(y).unwrap_or(0) as u64,
        (_, BinOp::And) => a & b,
        (_, BinOp::Or) => a | b,
        (_, BinOp::Xor) => a ^ b,
        (_, BinOp::Shl) => a << (b & 63),
        (_, BinOp::Shr) => (x >> (b & 63)) as u64,
        (_, BinOp::Min) => x.min(y) as u64,
        (_, BinOp::Max) => x.max(y) as u64,
        (_, BinOp::Eq) => (x == y).into(),
        (_, BinOp::Lt) => (x < y).into(),
        (_, BinOp::Le) => (x <= y).into(),
    }
}
