//! Values and the operations on them.

use super::WgslWriter;
use super::fences::is_arithmetic;
use super::helpers::{IS_NAN, MUL_HIGH_U32, MUL_HIGH_U64, ROUND_F64};
use crate::ir::*;
use crate::target::names;

/// The functions of `math` that WGSL has. They are the fast ones, which promise no more than WGSL does.
const FUNCTIONS: [(Math, &str); 6] = [
    (Math::FastExp2, "exp2"),
    (Math::FastLog2, "log2"),
    (Math::FastSin, "sin"),
    (Math::FastCos, "cos"),
    (Math::FastRecip, "1.0f / "),
    (Math::FastRecipSqrt, "inverseSqrt"),
];

fn function_name(function: Math) -> Option<&'static str> {
    FUNCTIONS.iter().find(|(known, _)| *known == function).map(|&(_, name)| name)
}

pub fn has_function(function: Math) -> bool {
    function_name(function).is_some()
}

pub fn type_name(ty: Ty) -> &'static str {
    match ty {
        Ty::Bool => "bool",
        Ty::U32 => "u32",
        Ty::I32 => "i32",
        Ty::U64 => "u64",
        Ty::I64 => "i64",
        Ty::F32 => "f32",
        Ty::F64 => "f64",
    }
}

/// One word of the arguments.
pub fn word(word: u32) -> String {
    format!("arguments.v{}.{}", word / 4, ['x', 'y', 'z', 'w'][word as usize % 4])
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

pub fn literal(ty: Ty, bits: u64) -> String {
    let float = ty.float(bits);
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

impl WgslWriter<'_> {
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
            Op::Builtin(Builtin::Local) => "local".into(),
            Op::Builtin(Builtin::Index | Builtin::Position(_)) => unreachable!("scheduling replaces these"),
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

    /// The expression that computes `value`.
    pub(super) fn operation(&mut self, value: Value) -> String {
        let def @ Def { ty, op, .. } = self.kernel[value];
        match op {
            Op::Unary(op, a) => self.unary(op, self.kernel[a].ty, ty, &self.value(a)),
            Op::Binary(op, a, b) if self.kernel[a].ty.is_float() => self.on_floats(def, op, [a, b]),
            Op::Binary(op, a, b) => self.on_integers(op, [a, b]),
            Op::Select(condition, a, b) => {
                format!("select({}, {}, {})", self.value(b), self.value(a), self.value(condition))
            }
            Op::Fma(a, b, c) => format!("fma({}, {}, {})", self.value(a), self.value(b), self.value(c)),
            Op::Math(Math::FromF16, a, _) => format!("f32(bitcast<vec2<f16>>({} ^ zero).x)", self.value(a)),
            // A driver must not join this rounding with one before it, or undo it by a conversion after it.
            Op::Math(Math::ToF16, a, _) => {
                format!("bitcast<u32>(vec2(f16({}), 0.0h))", opaque(Ty::F32, &self.value(a)))
            }
            Op::Math(function, a, _) => {
                let name = function_name(function).expect("the other functions have been expanded");
                // A constant argument that is out of a function's domain would be a compile error.
                let is_constant = self.kernel.constant(a).is_some();
                format!("{name}({})", if is_constant { opaque(ty, &self.value(a)) } else { self.value(a) })
            }
            Op::Const(_) | Op::Param(_) | Op::Builtin(_) | Op::Result => unreachable!("a `Let` has operands"),
        }
    }

    /// NVIDIA's Vulkan driver (580) miscompiles some of the idioms that it recognises: byte swaps, sign extensions and
    /// the carry of a 64-bit sum. So shifts by whole bytes, and 64-bit comparisons, are hidden from it.
    fn on_integers(&mut self, op: BinOp, [a, b]: [Value; 2]) -> String {
        let ty = self.kernel[a].ty;
        let [left, right] = [a, b].map(|operand| self.value(operand));
        let is_whole_bytes = self.kernel.constant(b).is_some_and(|by| by.is_multiple_of(8) && by != 32);
        match op {
            BinOp::Shl | BinOp::Shr if is_whole_bytes => {
                self.binary(op, ty, &left, &format!("({right} ^ zero)"))
            }
            // A check keeps this from running, but WGSL refuses to compile it.
            BinOp::Div | BinOp::Rem if self.kernel.constant(b) == Some(0) => {
                self.binary(op, ty, &left, &format!("({})", opaque(ty, &right)))
            }
            BinOp::Lt if ty.is_wide_integer() => format!("({}) < {right}", opaque(ty, &left)),
            _ => self.binary(op, ty, &left, &right),
        }
    }

    fn on_floats(&mut self, def: Def, op: BinOp, [a, b]: [Value; 2]) -> String {
        match op {
            BinOp::Min | BinOp::Max if !self.dialect.has_strict_floats => self.extreme(op, def.ty, a, b),
            // lavapipe folds a quotient with a constant zero on either side wrongly, whatever it has been told.
            _ if op == BinOp::Div || !self.dialect.has_strict_floats => self.respecting_nan(def, op, [a, b]),
            _ => self.binary(op, self.kernel[a].ty, &self.value(a), &self.value(b)),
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
                let wide = if from.is_signed() { Ty::I64 } else { Ty::U64 };
                let resized = if to.bits() == 64 { wide } else { wide.narrow() };
                let value = format!("{}({a})", type_name(resized));
                // NVIDIA's driver turns `(u32(x) & 1) * y` into a 64-bit comparison with a constant whose high half it
                // never sets. So it must not see where a low half came from.
                let is_narrowed = to.bits() < from.bits();
                let value = if is_narrowed { format!("({})", opaque(resized, &value)) } else { value };
                return bitcast(to, resized, &value);
            }
            // Chromium's software adapter rounds twice from 2^31 on. Halving keeps the last bit, to break a tie.
            UnOp::Convert if (from, to) == (Ty::U32, Ty::F32) && self.dialect.for_browser => {
                return format!("select(f32({a}), 2.0 * f32(({a} >> 1u) | ({a} & 1u)), {a} >= 0x80000000u)");
            }
            // NVIDIA's driver takes the low half of this for a conversion to 32 bits, which saturates. It cannot see through a shift.
            UnOp::Convert if to.is_wide_integer() => return format!("({}({a}) >> zero)", type_name(to)),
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
        let mut texts = [a, b].map(|operand| self.value(operand));
        if is_arithmetic(def) {
            // It would take `x * 0.0` and `x - x` for zero, and `x + 0.0` for `x`.
            if let Some(k) = [a, b].iter().position(|&operand| self.kernel.constant(operand) == Some(0)) {
                texts[k] = format!("bitcast<{}>({}(zero))", type_name(ty), type_name(ty.unsigned()));
            } else if a == b && matches!(op, BinOp::Sub | BinOp::Div) {
                texts[1] = opaque(ty, &texts[1]);
            }
            return self.binary(op, ty, &texts[0], &texts[1]);
        }
        // It would take `!(a < b)` for `a >= b`.
        let mut text = format!("({})", self.binary(op, ty, &texts[0], &texts[1]));
        for (operand, name) in [a, b].into_iter().zip(texts) {
            if self.may_be_nan(operand) {
                text += &format!(" & !{}", self.is_nan(&name));
            }
        }
        text
    }

    /// A constant is tested here and not in the shader, where naga could not evaluate the test of an `f64`.
    fn may_be_nan(&self, value: Value) -> bool {
        self.kernel.constant(value).is_none_or(|bits| self.kernel[value].ty.float(bits).is_nan())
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
