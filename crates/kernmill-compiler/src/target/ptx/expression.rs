//! Operations on values.

use kernmill_lang::tile::Units;

use super::PtxWriter;
use super::registers::{takes_immediates, typed, untyped};
use crate::ir::*;

/// The functions of `math` that the hardware has. `$0` is the result, and `$1` the operand.
const FUNCTIONS: [(Math, &str); 9] = [
    (Math::FastExp2, "ex2.approx.ftz.f32 $0, $1;"),
    (Math::FastLog2, "lg2.approx.ftz.f32 $0, $1;"),
    (Math::FastSin, "sin.approx.ftz.f32 $0, $1;"),
    (Math::FastCos, "cos.approx.ftz.f32 $0, $1;"),
    (Math::FastRecip, "rcp.approx.ftz.f32 $0, $1;"),
    (Math::FastRecipSqrt, "rsqrt.approx.ftz.f32 $0, $1;"),
    (Math::FromF16, "cvt.u16.u32 %half, $1; cvt.f32.f16 $0, %half;"),
    (Math::ToF16, "cvt.rn.f16.f32 %half, $1; cvt.u32.u16 $0, %half;"),
    (Math::ToBf16, "cvt.rn.bf16x2.f32 $0, 0f00000000, $1;"),
];

fn template(function: Math) -> Option<&'static str> {
    FUNCTIONS.iter().find(|(known, _)| *known == function).map(|&(_, text)| text)
}

/// The conversion to `bf16` came with Ampere, as `mma` did.
pub fn has_function(function: Math, units: Units) -> bool {
    template(function).is_some() && (function != Math::ToBf16 || units.mma > 0)
}

impl PtxWriter<'_> {
    /// The instructions that compute `value`.
    pub(super) fn operation(&self, value: Value) -> String {
        let Def { ty, op, .. } = self.kernel[value];
        let result = self.value(value);
        let text = |operand| if takes_immediates(op) { self.operand(operand) } else { self.value(operand) };
        let instruction = match op {
            Op::Unary(UnOp::IsNan, a) => {
                return format!("setp.nan.{} {result}, {1}, {1};", typed(self.kernel[a].ty), text(a));
            }
            // It rounds as the quotient does, in half the instructions.
            Op::Binary(BinOp::Div, a, b)
                if ty.is_float() && self.kernel.constant(a) == Some(ty.float_bits(1.0)) =>
            {
                return format!("rcp.rn.{} {result}, {};", typed(ty), text(b));
            }
            Op::Binary(BinOp::Or, a, b) if let Some([low, high]) = self.rounded_pair(a, b) => {
                return format!("cvt.rn.bf16x2.f32 {result}, {}, {};", self.value(high), self.value(low));
            }
            Op::Unary(op, a) => unary(op, self.kernel[a].ty, ty),
            Op::Binary(op, a, _) => binary(op, self.kernel[a].ty),
            Op::Fma(..) => format!("fma.rn.{}", typed(ty)),
            Op::Select(condition, a, b) => {
                let [condition, a, b] = [condition, a, b].map(text);
                return match ty {
                    // `selp` takes no predicates.
                    Ty::Bool => format!("mov.pred {result}, {b}; @{condition} mov.pred {result}, {a};"),
                    _ => format!("selp.{} {result}, {a}, {b}, {condition};", typed(ty)),
                };
            }
            Op::Math(function, a, _) => {
                let template = template(function).expect("the other functions have been expanded");
                return template.replace("$0", &result).replace("$1", &text(a));
            }
            Op::Const(_) | Op::Param(_) | Op::Builtin(_) | Op::Result => unreachable!("a `Let` has operands"),
        };
        format!("{instruction} {result}, {};", Vec::from_iter(op.operands().into_iter().map(text)).join(", "))
    }

    /// The floats from which `a | b` packs two `bf16`s, the low one first. One instruction rounds both.
    fn rounded_pair(&self, a: Value, b: Value) -> Option<[Value; 2]> {
        let kernel = self.kernel;
        let rounded = |value: Value| {
            if let Op::Math(Math::ToBf16, float, _) = kernel[value].op { Some(float) } else { None }
        };
        let pair = |low: Value, high: Value| match kernel[high].op {
            Op::Binary(BinOp::Shl, high, bits) if kernel.constant(bits) == Some(16) => {
                Some([rounded(low)?, rounded(high)?])
            }
            _ => None,
        };
        pair(a, b).or_else(|| pair(b, a))
    }
}

fn unary(op: UnOp, from: Ty, to: Ty) -> String {
    let ty = typed(from);
    match op {
        UnOp::Not => format!("not.{}", untyped(from)),
        UnOp::Neg => format!("neg.{ty}"),
        UnOp::Abs => format!("abs.{ty}"),
        UnOp::Sqrt => format!("sqrt.rn.{ty}"),
        UnOp::Floor => format!("cvt.rmi.{ty}.{ty}"),
        UnOp::Ceil => format!("cvt.rpi.{ty}.{ty}"),
        UnOp::Trunc => format!("cvt.rzi.{ty}.{ty}"),
        UnOp::RoundEven => format!("cvt.rni.{ty}.{ty}"),
        UnOp::CountOnes => "popc.b32".into(),
        UnOp::LeadingZeros => "clz.b32".into(),
        UnOp::ReverseBits => "brev.b32".into(),
        // A conversion names its rounding exactly when it may have to round.
        UnOp::Convert if to.is_float() && from != Ty::F32 => format!("cvt.rn.{}.{ty}", typed(to)),
        UnOp::Convert if from.is_float() && !to.is_float() => format!("cvt.rzi.{}.{ty}", typed(to)),
        UnOp::Convert => format!("cvt.{}.{ty}", typed(to)),
        UnOp::IsNan | UnOp::Bitcast | UnOp::FastMath => unreachable!("these are written otherwise"),
    }
}

fn binary(op: BinOp, ty: Ty) -> String {
    let name = match op {
        // With no rounding named, the driver may fuse a product into a sum.
        BinOp::Add if ty.is_float() => "add.rn",
        BinOp::Sub if ty.is_float() => "sub.rn",
        BinOp::Mul if ty.is_float() => "mul.rn",
        BinOp::Div if ty.is_float() => "div.rn",
        BinOp::Add => "add",
        BinOp::Sub => "sub",
        BinOp::Mul => "mul.lo",
        BinOp::MulHigh => "mul.hi",
        BinOp::Div => "div",
        BinOp::Rem => "rem",
        BinOp::And => "and",
        BinOp::Or => "or",
        BinOp::Xor => "xor",
        BinOp::Shl => "shl",
        BinOp::Shr => "shr",
        BinOp::Min => "min",
        BinOp::Max => "max",
        BinOp::Eq => "setp.eq",
        BinOp::Lt => "setp.lt",
        BinOp::Le => "setp.le",
    };
    let is_on_bits = matches!(op, BinOp::And | BinOp::Or | BinOp::Xor | BinOp::Shl);
    format!("{name}.{}", if is_on_bits { untyped(ty) } else { typed(ty) })
}
