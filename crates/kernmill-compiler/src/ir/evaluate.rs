//! What each operation gives for constant operands. A result may have stray bits above its type's width.

use super::{BinOp, Ty, UnOp};

fn single(bits: u64) -> f32 {
    f32::from_bits(bits as u32)
}

pub fn unary(op: UnOp, from: Ty, to: Ty, bits: u64) -> u64 {
    let sign = 1 << (from.bits() - 1);
    // For an `f32`, each of these gives the same result when it is computed in `f64` and then rounded.
    let float = from.float(bits);
    match op {
        UnOp::Not => !bits,
        UnOp::Neg => bits ^ sign,
        UnOp::Abs => bits & !sign,
        UnOp::Sqrt => to.float_bits(float.sqrt()),
        UnOp::Floor => to.float_bits(float.floor()),
        UnOp::Ceil => to.float_bits(float.ceil()),
        UnOp::Trunc => to.float_bits(float.trunc()),
        UnOp::RoundEven => to.float_bits(float.round_ties_even()),
        UnOp::IsNan => float.is_nan().into(),
        UnOp::CountOnes => bits.count_ones().into(),
        UnOp::LeadingZeros => (bits as u32).leading_zeros().into(),
        UnOp::ReverseBits => (bits as u32).reverse_bits().into(),
        UnOp::Bitcast | UnOp::FastMath => bits,
        UnOp::Convert => convert(from, to, bits),
    }
}

fn convert(from: Ty, to: Ty, bits: u64) -> u64 {
    match to {
        _ if from == to => bits,
        Ty::F32 | Ty::F64 if from.is_float() => to.float_bits(from.float(bits)),
        _ if from.is_float() => from.float(bits) as i128 as u64,
        // By way of `f64`, a large integer would be rounded twice.
        Ty::F32 => (from.integer(bits) as f32).to_bits().into(),
        Ty::F64 => (from.integer(bits) as f64).to_bits(),
        _ => from.integer(bits) as u64,
    }
}

/// `ty` is the type of the first operand.
pub fn binary(op: BinOp, ty: Ty, a: u64, b: u64) -> u64 {
    macro_rules! on_floats {
        ($x:expr, $y:expr) => {
            match op {
                BinOp::Add => ($x + $y).to_bits().into(),
                BinOp::Sub => ($x - $y).to_bits().into(),
                BinOp::Mul => ($x * $y).to_bits().into(),
                BinOp::Div => ($x / $y).to_bits().into(),
                BinOp::Min => $x.min($y).to_bits().into(),
                BinOp::Max => $x.max($y).to_bits().into(),
                BinOp::Eq => ($x == $y).into(),
                BinOp::Lt => ($x < $y).into(),
                BinOp::Le => ($x <= $y).into(),
                BinOp::MulHigh
                | BinOp::Rem
                | BinOp::And
                | BinOp::Or
                | BinOp::Xor
                | BinOp::Shl
                | BinOp::Shr => {
                    unreachable!("the operation takes no floats")
                }
            }
        };
    }
    match ty {
        Ty::F32 => on_floats!(single(a), single(b)),
        Ty::F64 => on_floats!(f64::from_bits(a), f64::from_bits(b)),
        Ty::Bool | Ty::U32 | Ty::I32 | Ty::U64 | Ty::I64 => on_integers(op, ty, a, b),
    }
}

fn on_integers(op: BinOp, ty: Ty, a: u64, b: u64) -> u64 {
    let [x, y] = [a, b].map(|bits| ty.integer(bits));
    match op {
        BinOp::Add => a.wrapping_add(b),
        BinOp::Sub => a.wrapping_sub(b),
        BinOp::Mul => a.wrapping_mul(b),
        BinOp::MulHigh => ((u128::from(a) * u128::from(b)) >> ty.bits()) as u64,
        BinOp::Div => x.checked_div(y).unwrap_or(0) as u64,
        BinOp::Rem => x.checked_rem(y).unwrap_or(0) as u64,
        BinOp::And => a & b,
        BinOp::Or => a | b,
        BinOp::Xor => a ^ b,
        BinOp::Shl => a << (b & 63),
        BinOp::Shr => (x >> (b & 63)) as u64,
        BinOp::Min => x.min(y) as u64,
        BinOp::Max => x.max(y) as u64,
        BinOp::Eq => (x == y).into(),
        BinOp::Lt => (x < y).into(),
        BinOp::Le => (x <= y).into(),
    }
}

pub fn fma(ty: Ty, [a, b, c]: [u64; 3]) -> u64 {
    if ty == Ty::F32 {
        single(a).mul_add(single(b), single(c)).to_bits().into()
    } else {
        f64::from_bits(a).mul_add(f64::from_bits(b), f64::from_bits(c)).to_bits()
    }
}
