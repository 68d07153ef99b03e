//! Operations on values.

use super::*;

/// The functions of `math` that are one instruction.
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

pub fn has_function(name: Math, units: Units) -> bool {
    FUNCTIONS.iter().any(|(known, _)| *known == name) && (name != Math::ToBf16 || units.mma > 0)
}

impl Writer<'_> {
    pub(super) fn operation(&self, value: Value) -> String {
        let Def { ty: to, op, .. } = self.kernel[value];
        let (d, operands) = (self.value(value), op.operands());
        let from = self.kernel[operands[0]].ty;
        let name = |&operand: &Value| {
            if matches!(op, Op::Unary(..) | Op::Math(..)) {
                self.value(operand)
            } else {
                self.operand(operand)
            }
        };
        let x: Vec<_> = operands.iter().map(name).collect();
        let (ty, bits) = (typed(from), untyped(from));
        // With no rounding named, the driver may fuse a product into a sum.
        let rounding = if to.is_float() { ".rn" } else { "" };
        let instruction = match op {
            Op::Unary(op, _) => match op {
                UnOp::Not => format!("not.{bits}"),
                UnOp::Neg => format!("neg.{ty}"),
                UnOp::Abs => format!("abs.{ty}"),
                UnOp::Sqrt => format!("sqrt.rn.{ty}"),
                UnOp::Floor => format!("cvt.rmi.{ty}.{ty}"),
                UnOp::Ceil => format!("cvt.rpi.{ty}.{ty}"),
                UnOp::Trunc => format!("cvt.rzi.{ty}.{ty}"),
                UnOp::RoundEven => format!("cvt.rni.{ty}.{ty}"),
                UnOp::IsNan => return format!("setp.nan.{ty} {d}, {0}, {0};", x[0]),
                UnOp::CountOnes => "popc.b32".into(),
                UnOp::LeadingZeros => "clz.b32".into(),
                UnOp::ReverseBits => "brev.b32".into(),
                UnOp::Bitcast | UnOp::FastMath => format!("mov.{bits}"),
                UnOp::Convert if to.is_float() && from != Ty::F32 => format!("cvt.rn.{}.{ty}", typed(to)),
                UnOp::Convert if from.is_float() && !to.is_float() => format!("cvt.rzi.{}.{ty}", typed(to)),
                UnOp::Convert => format!("cvt.{}.{ty}", typed(to)),
            },
            Op::Binary(op, ..) => match op {
                BinOp::Add => format!("add{rounding}.{ty}"),
                BinOp::Sub => format!("sub{rounding}.{ty}"),
                BinOp::Mul if from.is_float() => format!("mul{rounding}.{ty}"),
                BinOp::Mul => format!("mul.lo.{ty}"),
                BinOp::MulHigh => format!("mul.hi.{ty}"),
                BinOp::Div if from.is_float() => format!("div.rn.{ty}"),
                BinOp::Div | BinOp::Rem | BinOp::Shr | BinOp::Min | BinOp::Max => {
                    format!("{op:?}.{ty}").to_lowercase()
                }
                BinOp::And | BinOp::Or | BinOp::Xor | BinOp::Shl => format!("{op:?}.{bits}").to_lowercase(),
                BinOp::Eq | BinOp::Lt | BinOp::Le => format!("setp.{op:?}.{ty}").to_lowercase(),
            },
            Op::Select(..) if to == Ty::Bool => {
                return format!("mov.pred {d}, {}; @{} mov.pred {d}, {};", x[2], x[0], x[1]);
            }
            Op::Select(..) => return format!("selp.{} {d}, {}, {}, {};", typed(to), x[1], x[2], x[0]),
            Op::Fma(..) => format!("fma.rn.{ty}"),
            Op::Math(name, ..)
                if let Some((_, text)) = FUNCTIONS.iter().find(|(known, _)| *known == name) =>
            {
                return text.replace("$0", &d).replace("$1", &x[0]);
            }
            _ => unreachable!("{op:?} is not an instruction"),
        };
        format!("{instruction} {d}, {};", x.join(", "))
    }
}
