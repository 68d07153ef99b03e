//! Values and the operations on them.

use super::Writer;
use super::fences::is_arithmetic;
use crate::ir::*;
use crate::target::names;

/// The functions of `math` that WGSL has, on their terms.
const FUNCTIONS: [(Math, &str); 6] = [
    (Math::FastExp2, "exp2"),
    (Math::FastLog2, "log2"),
    (Math::FastSin, "sin"),
    (Math::FastCos, "cos"),
    (Math::FastRecip, "1.0f / "),
    (Math::FastRecipSqrt, "inverseSqrt"),
];

pub fn has_function(name: Math) -> bool {
    FUNCTIONS.iter().any(|(known, _)| *known == name)
}

// A driver may assume that `x != x` is false.
const IS_NAN: &str = "fn is_nan(x: f32) -> bool { return (bitcast<u32>(x) & 0x7fffffffu) > 0x7f800000u; }";

const MUL_HIGH_U32: &str = "fn mul_high_u32(a: u32, b: u32) -> u32 {
  let first = (a >> 16u) * (b & 0xffffu) + (((a & 0xffffu) * (b & 0xffffu)) >> 16u);
  let second = (a & 0xffffu) * (b >> 16u) + (first & 0xffffu);
  return (a >> 16u) * (b >> 16u) + (first >> 16u) + (second >> 16u);
}";

const MUL_HIGH_U64: &str = "fn mul_high_u64(a: u64, b: u64) -> u64 {
  let low = 0xfffffffflu;
  let first = (a >> 32u) * (b & low) + (((a & low) * (b & low)) >> 32u);
  let second = (a & low) * (b >> 32u) + (first & low);
  return (a >> 32u) * (b >> 32u) + (first >> 32u) + (second >> 32u);
}";

// Without AVX-512, lavapipe leaves a large `f64` as it is, and loses a zero's sign.
const ROUND_F64: &str = "fn trunc_f64(x: f64) -> f64 {
  let exponent = u32(bitcast<u64>(x) >> 52u) & 0x7ffu;
  let fraction = 0xffffffffffffflu >> (clamp(exponent, 1023u, 1075u) - 1023u);
  return bitcast<f64>(bitcast<u64>(x) & ~select(fraction, 0x7ffffffffffffffflu, exponent < 1023u));
}
fn floor_f64(x: f64) -> f64 { let whole = trunc_f64(x); return select(whole, whole - 1.0, whole > x); }
fn ceil_f64(x: f64) -> f64 { let whole = trunc_f64(x); return select(whole, whole + 1.0, whole < x); }
fn round_f64(x: f64) -> f64 {
  let whole = trunc_f64(x);
  let rest = abs(x - whole);
  let away = (rest > 0.5) | ((rest == 0.5) & (trunc_f64(0.5 * whole) != 0.5 * whole));
  return select(whole, whole + sign(x), away);
}";

pub fn type_name(ty: Ty) -> &'static str {
    ["bool", "u32", "i32", "u64", "i64", "f32", "f64"][ty as usize]
}

pub fn word(word: u32) -> String {
    format!("arguments[{}].{}", word / 4, ['x', 'y', 'z', 'w'][word as usize % 4])
}

pub fn bitcast(to: Ty, from: Ty, value: &str) -> String {
    if to == from { value.into() } else { format!("bitcast<{}>({value})", type_name(to)) }
}

/// `value` itself, in a form that no compiler can see through.
pub fn opaque(ty: Ty, value: &str) -> String {
    let bits = ty.unsigned();
    bitcast(ty, bits, &format!("{} ^ {}(zero)", bitcast(bits, ty, value), type_name(bits)))
}

/// A 64-bit value from its two words.
pub fn join(ty: Ty, low: &str, high: &str) -> String {
    bitcast(ty, Ty::U64, &format!("((u64({high}) << 32u) | u64({low}))"))
}

fn float(ty: Ty, bits: u64) -> f64 {
    if ty == Ty::F32 { f32::from_bits(bits as u32).into() } else { f64::from_bits(bits) }
}

pub fn literal(ty: Ty, bits: u64) -> String {
    let float = float(ty, bits);
    let ordinary = bits == 0 || if ty == Ty::F32 { (float as f32).is_normal() } else { float.is_normal() };
    match ty {
        Ty::Bool => (bits == 1).to_string(),
        Ty::U32 => format!("{bits}u"),
        Ty::U64 => format!("{bits}lu"),
        Ty::I64 if bits == 1 << 63 => format!("({}li - 1li)", -i64::MAX),
        Ty::I32 | Ty::I64 => format!("{}({})", type_name(ty), ty.integer(bits)),
        Ty::F32 if ordinary => format!("f32({float:?})"),
        Ty::F64 if ordinary => format!("f64({float:?})"),
        // A constant may not be infinite or NaN, and may lose its sign or be flushed.
        Ty::F32 => format!("bitcast<f32>({bits:#x}u ^ zero)"),
        Ty::F64 => format!("bitcast<f64>({bits:#x}lu ^ u64(zero))"),
    }
}

impl Writer<'_> {
    pub(super) fn value(&self, value: Value) -> String {
        let Def { ty, op, .. } = self.kernel[value];
        match op {
            Op::Const(bits) => literal(ty, bits),
            Op::Param(first) if ty.bits() == 64 => join(ty, &word(first), &word(first + 1)),
            Op::Param(only) => bitcast(ty, Ty::U32, &word(only)),
            Op::Builtin(Builtin::Group(axis)) => format!("group.{}", ['x', 'y', 'z'][usize::from(axis)]),
            Op::Builtin(Builtin::SubgroupSize) => "lanes".into(),
            Op::Builtin(Builtin::SubgroupLane) => "lane".into(),
            Op::Builtin(Builtin::SubgroupIndex) => "subgroup".into(),
            Op::Builtin(_) => "local".into(),
            _ => names::value_name(self.kernel, value).unwrap_or_else(|| format!("v{}", value.0)),
        }
    }

    pub(super) fn var_name(&self, var: Var) -> String {
        names::var_name(self.kernel, var).unwrap_or_else(|| format!("x{}", var.0))
    }

    /// The variable as a place.
    pub(super) fn var(&self, var: Var) -> String {
        if self.lent_vars.contains(&var) { format!("*{}", self.var_name(var)) } else { self.var_name(var) }
    }

    fn is_nan(&mut self, value: &str) -> String {
        self.helpers.push(IS_NAN);
        format!("is_nan(f32({value}))")
    }

    pub(super) fn operation(&mut self, value: Value) -> String {
        let Def { ty, op, .. } = self.kernel[value];
        let operands = op.operands();
        let x: Vec<_> = operands.iter().map(|&operand| self.value(operand)).collect();
        match op {
            Op::Unary(op, a) => self.unary(op, self.kernel[a].ty, ty, &x[0]),
            Op::Binary(op @ (BinOp::Min | BinOp::Max), a, b) if ty.is_float() => self.extreme(op, ty, a, b),
            // NVIDIA's Vulkan driver (580) miscompiles some of the idioms that it knows: byte swaps, sign
            // extensions and the carry of a 64-bit sum. So these two hide them from it.
            Op::Binary(op @ (BinOp::Shl | BinOp::Shr), _, by)
                if self.kernel.constant(by).is_some_and(|by| by.is_multiple_of(8) && by != 32) =>
            {
                self.binary(op, ty, &x[0], &format!("({} ^ zero)", x[1]))
            }
            Op::Binary(BinOp::Lt, a, _)
                if self.kernel[a].ty.bits() == 64 && self.kernel[a].ty.is_integer() =>
            {
                let from = self.kernel[a].ty;
                format!("({}) < {}", opaque(from, &x[0]), x[1])
            }
            // lavapipe folds a quotient with a constant zero on either side wrongly, whatever it has been told.
            Op::Binary(op, a, b)
                if self.kernel[a].ty.is_float() && (!self.dialect.has_strict_floats || op == BinOp::Div) =>
            {
                self.respecting_nan(self.kernel[value], op, [a, b])
            }
            Op::Binary(op, a, _) => self.binary(op, self.kernel[a].ty, &x[0], &x[1]),
            Op::Select(..) => format!("select({}, {}, {})", x[2], x[1], x[0]),
            Op::Fma(..) => format!("fma({})", x.join(", ")),
            // A constant argument that is out of a function's domain would be a compile error.
            Op::Math(name, a, _)
                if let Some((_, function)) = FUNCTIONS.iter().find(|(known, _)| *known == name) =>
            {
                let constant = self.kernel.constant(a).is_some();
                format!("{function}({})", if constant { opaque(ty, &x[0]) } else { x[0].clone() })
            }
            _ => unreachable!("{op:?} is not an expression"),
        }
    }

    fn unary(&mut self, op: UnOp, from: Ty, to: Ty, a: &str) -> String {
        let function = match op {
            UnOp::Not if from == Ty::Bool => "!",
            UnOp::Not => "~",
            UnOp::Neg => "-",
            UnOp::Abs => "abs",
            UnOp::Sqrt => "sqrt",
            UnOp::Floor => "floor",
            UnOp::Ceil => "ceil",
            UnOp::Trunc => "trunc",
            UnOp::RoundEven => "round",
            UnOp::CountOnes => "countOneBits",
            UnOp::LeadingZeros => "countLeadingZeros",
            UnOp::ReverseBits => "reverseBits",
            UnOp::IsNan => return self.is_nan(a),
            UnOp::Bitcast => return bitcast(to, from, a),
            UnOp::FastMath => return a.into(),
            // Change the width and the sign in separate steps, on which all back ends agree.
            UnOp::Convert if from.is_integer() && to.is_integer() => {
                let resized = [[Ty::U32, Ty::I32], [Ty::U64, Ty::I64]][usize::from(to.bits() == 64)]
                    [usize::from(from.is_signed())];
                return bitcast(to, resized, &format!("{}({a})", type_name(resized)));
            }
            // Chromium's software adapter rounds twice from 2^31 on. Halving keeps the last bit, to break a tie.
            UnOp::Convert if (from, to) == (Ty::U32, Ty::F32) && self.dialect.for_browser => {
                return format!("select(f32({a}), 2.0 * f32(({a} >> 1u) | ({a} & 1u)), {a} >= 0x80000000u)");
            }
            UnOp::Convert => type_name(to),
        };
        if from == Ty::F64 && matches!(op, UnOp::Floor | UnOp::Ceil | UnOp::Trunc | UnOp::RoundEven) {
            self.helpers.push(ROUND_F64);
            return format!("{function}_f64({a})");
        }
        format!("{function}({a})")
    }

    fn binary(&mut self, op: BinOp, ty: Ty, a: &str, b: &str) -> String {
        let symbol = match op {
            BinOp::Add => "+",
            BinOp::Sub => "-",
            BinOp::Mul => "*",
            BinOp::Div => "/",
            // Some drivers give a signed remainder the divisor's sign.
            BinOp::Rem if ty.is_signed() => return format!("{a} - {a} / {b} * {b}"),
            BinOp::Rem => "%",
            BinOp::And => "&",
            BinOp::Or => "|",
            BinOp::Xor if ty == Ty::Bool => "!=",
            BinOp::Xor => "^",
            BinOp::Shl => "<<",
            BinOp::Shr => ">>",
            BinOp::Eq => "==",
            BinOp::Lt => "<",
            BinOp::Le => "<=",
            BinOp::MulHigh if ty == Ty::U32 && self.dialect.has_int64 => {
                return format!("u32((u64({a}) * u64({b})) >> 32u)");
            }
            BinOp::MulHigh => {
                self.helpers.push(if ty == Ty::U32 { MUL_HIGH_U32 } else { MUL_HIGH_U64 });
                return format!("mul_high_{}({a}, {b})", type_name(ty));
            }
            BinOp::Min => return format!("min({a}, {b})"),
            BinOp::Max => return format!("max({a}, {b})"),
        };
        format!("{a} {symbol} {b}")
    }

    /// For a driver that may assume that no float is NaN, infinite or a negative zero.
    fn respecting_nan(&mut self, def: Def, op: BinOp, [a, b]: [Value; 2]) -> String {
        let ty = self.kernel[a].ty;
        let mut x = [a, b].map(|operand| self.value(operand));
        if is_arithmetic(def) {
            // It would take `x * 0.0` and `x - x` for zero, and `x + 0.0` for `x`.
            if let Some(k) = [a, b].iter().position(|&operand| self.kernel.constant(operand) == Some(0)) {
                x[k] = format!("bitcast<{}>({}(zero))", type_name(ty), type_name(ty.unsigned()));
            } else if a == b && matches!(op, BinOp::Sub | BinOp::Div) {
                x[1] = opaque(ty, &x[1]);
            }
            return self.binary(op, ty, &x[0], &x[1]);
        }
        // It would take `!(a < b)` for `a >= b`.
        let mut text = format!("({})", self.binary(op, ty, &x[0], &x[1]));
        for (operand, name) in [a, b].into_iter().zip(x) {
            if self.may_be_nan(operand) {
                text += &format!(" & !{}", self.is_nan(&name));
            }
        }
        text
    }

    /// Beside being needless, the test of a constant `f64` is more than naga can evaluate.
    fn may_be_nan(&self, value: Value) -> bool {
        self.kernel.constant(value).is_none_or(|bits| float(self.kernel[value].ty, bits).is_nan())
    }

    /// `min` or `max` of floats, which passes over a NaN.
    fn extreme(&mut self, op: BinOp, ty: Ty, a: Value, b: Value) -> String {
        let mut text = self.binary(op, ty, &self.value(a), &self.value(b));
        for (tested, other) in [(b, a), (a, b)] {
            if self.may_be_nan(tested) {
                let is_nan = self.is_nan(&self.value(tested));
                text = format!("select({text}, {}, {is_nan})", self.value(other));
            }
        }
        text
    }
}
