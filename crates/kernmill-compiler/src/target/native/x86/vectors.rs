//! Arithmetic on vectors.

use regalloc2::VReg;
use smallvec::smallvec;

use super::instruction::{Operand, asm};
use super::opcodes::Opcode::{self, *};
use super::selector::{RESULT, X86Selector, by_width, rotation};
use crate::ir::*;
use crate::target::native::blocks::Held;

/// The instruction that does an operation all by itself, if it is not a shift.
fn binary_opcode(op: BinOp, ty: Ty) -> Opcode {
    let opcodes = match (op, ty.is_float(), ty.is_signed()) {
        (BinOp::Add, true, _) => [vaddps, vaddpd],
        (BinOp::Sub, true, _) => [vsubps, vsubpd],
        (BinOp::Mul, true, _) => [vmulps, vmulpd],
        (BinOp::Div, true, _) => [vdivps, vdivpd],
        (BinOp::Min, true, _) => [vminps, vminpd],
        (BinOp::Max, true, _) => [vmaxps, vmaxpd],
        (BinOp::Add, ..) => [vpaddd, vpaddq],
        (BinOp::Sub, ..) => [vpsubd, vpsubq],
        (BinOp::Mul, ..) => [vpmulld, vpmullq],
        (BinOp::Min, _, true) => [vpminsd, vpminsq],
        (BinOp::Min, _, false) => [vpminud, vpminuq],
        (BinOp::Max, _, true) => [vpmaxsd, vpmaxsq],
        (BinOp::Max, _, false) => [vpmaxud, vpmaxuq],
        (BinOp::And, ..) => [vpand; 2],
        (BinOp::Or, ..) => [vpor; 2],
        (BinOp::Xor, ..) => [vpxor; 2],
        _ => unreachable!("no one instruction does {op:?} on {ty:?}"),
    };
    by_width(ty, opcodes)
}

/// The instructions that shift by an immediate, and by each lane's own distance.
fn shift_opcodes(op: BinOp, ty: Ty) -> [Opcode; 2] {
    let opcodes = match op {
        BinOp::Shl => [[vpslld, vpsllq], [vpsllvd, vpsllvq]],
        _ if ty.is_signed() => [[vpsrad, vpsraq], [vpsravd, vpsravq]],
        _ => [[vpsrld, vpsrlq], [vpsrlvd, vpsrlvq]],
    };
    opcodes.map(|both| by_width(ty, both))
}

impl X86Selector<'_> {
    pub(super) fn vector_operation(&mut self, value: Value) -> Held {
        let Def { ty, op, .. } = self.kernel[value];
        match op {
            _ if ty == Ty::Bool => smallvec![self.mask_operation(op)],
            Op::Unary(UnOp::Convert, a) => self.convert(ty, a),
            Op::Unary(UnOp::Bitcast | UnOp::FastMath, a) => self.vector(a),
            Op::Unary(op, a) => self.each_part(ty, |own, part| own.vector_unary(op, ty, a, part)),
            Op::Binary(op, a, b) => self.each_part(ty, |own, part| own.vector_binary(op, ty, [a, b], part)),
            Op::Fma(a, b, c) => self.each_part(ty, |own, part| own.multiply_add(ty, [a, b, c], part)),
            Op::Select(condition, a, b) => self.each_part(ty, |own, part| {
                let mask = own.mask_of_part(condition, ty, part);
                let [a, b] = [own.vector(a)[part], own.vector(b)[part]];
                own.blend(ty, mask, a, b)
            }),
            Op::Math(function, a, _) => smallvec![self.convert_half(function, a)],
            Op::Const(_) | Op::Param(_) | Op::Builtin(_) | Op::Result => unreachable!("a `Let` has operands"),
        }
    }

    fn vector_unary(&mut self, op: UnOp, ty: Ty, a: Value, part: usize) -> VReg {
        /// In a rounding mode, it keeps the processor from noting that the result is inexact.
        const QUIETLY: i32 = 8;
        let a = self.vector(a)[part];
        let sign = 1 << (ty.bits() - 1);
        let mut with_bits = |opcode, bits| {
            let bits = self.splat(ty, bits);
            self.binary(opcode, a, bits)
        };
        let mode = match op {
            UnOp::Not => return with_bits(vpxor, u64::MAX),
            UnOp::Neg => return with_bits(vpxor, sign),
            UnOp::Abs => return with_bits(vpand, !sign),
            UnOp::Sqrt => return self.unary(by_width(ty, [vsqrtps, vsqrtpd]), a),
            UnOp::LeadingZeros => return self.unary(vplzcntd, a),
            UnOp::RoundEven => 0,
            UnOp::Floor => 1,
            UnOp::Ceil => 2,
            UnOp::Trunc => 3,
            _ => unreachable!("{op:?} has been rewritten"),
        };
        self.binary(by_width(ty, [vroundps, vroundpd]), a, mode | QUIETLY)
    }

    fn vector_binary(&mut self, op: BinOp, ty: Ty, [a, b]: [Value; 2], part: usize) -> VReg {
        if let Some((x, left)) = rotation(self.kernel, a, b).filter(|_| op == BinOp::Or && self.is_avx512()) {
            let x = self.vector(x)[part];
            return self.binary(by_width(ty, [vprold, vprolq]), x, left);
        } else if ty.is_float() && matches!(op, BinOp::Min | BinOp::Max) {
            return self.extreme_float(binary_opcode(op, ty), ty, [a, b], part);
        }
        let constant = self.kernel.constant(b).filter(|_| ty.is_integer());
        let a = self.vector(a)[part];
        match (op, constant) {
            (BinOp::Shl | BinOp::Shr, Some(by)) => self.binary(shift_opcodes(op, ty)[0], a, by as i32),
            (BinOp::Shl | BinOp::Shr, None) => {
                let mut by = self.vector(b)[0];
                if ty.bits() == 64 {
                    by = self.widened(vpmovzxdq, by, part);
                }
                self.binary(shift_opcodes(op, ty)[1], a, by)
            }
            (BinOp::Mul, Some(factor)) if factor.is_power_of_two() => {
                self.binary(shift_opcodes(BinOp::Shl, ty)[0], a, factor.ilog2() as i32)
            }
            (BinOp::Mul, _) if ty.is_wide_integer() && !self.is_avx512() => {
                let b = self.vector(b)[part];
                self.wide_product(a, b)
            }
            (BinOp::MulHigh, _) => {
                let b = self.vector(b)[part];
                self.high_product(a, b)
            }
            _ => {
                let b = self.part(b, part);
                self.binary(binary_opcode(op, ty), a, b)
            }
        }
    }

    /// The instruction gives its second operand for a tie or a NaN. That is made `a`, as rustc has it, and is replaced if it is
    /// the NaN. A constant that is neither NaN nor zero can take that place with no more ado.
    fn extreme_float(&mut self, opcode: Opcode, ty: Ty, [a, b]: [Value; 2], part: usize) -> VReg {
        let plain =
            |value| self.kernel.constant(value).map(|bits| ty.float(bits)).filter(|number| !number.is_nan());
        let (first, second) = match (plain(a), plain(b)) {
            (Some(_), _) => (b, a),
            (_, Some(number)) if number != 0.0 => (a, b),
            _ => {
                let [a, b] = [self.vector(a)[part], self.vector(b)[part]];
                let extreme = self.binary(opcode, b, a);
                let is_nan = self.nan_lanes(ty, a);
                return self.blend(ty, is_nan, b, extreme);
            }
        };
        let (first, second) = (self.vector(first)[part], self.part(second, part));
        self.binary(opcode, first, second)
    }

    /// The result takes the place of the addend, as suits a sum, unless that is a constant, as in a polynomial.
    fn multiply_add(&mut self, ty: Ty, [a, b, c]: [Value; 3], part: usize) -> VReg {
        let [a, b] = if self.kernel.constant(a).is_some() { [b, a] } else { [a, b] };
        let (opcodes, [first, second, third]) = match self.kernel.constant(c) {
            Some(_) => ([vfmadd213ps, vfmadd213pd], [a, b, c]),
            None => ([vfmadd231ps, vfmadd231pd], [c, a, b]),
        };
        let first = self.vector(first)[part];
        let instruction =
            asm!(by_width(ty, opcodes), self.size, RESULT, self.vector(second)[part], self.part(third, part));
        self.compute_over(first, instruction)
    }

    /// The low 64 bits of a product, from products of halves.
    fn wide_product(&mut self, a: VReg, b: VReg) -> VReg {
        let [a_high, b_high] = [a, b].map(|whole| self.binary(vpsrlq, whole, 32));
        let [low, first, second] =
            [(a, b), (a_high, b), (a, b_high)].map(|(x, y)| self.binary(vpmuludq, x, y));
        let middle = self.binary(vpaddq, first, second);
        let middle = self.binary(vpsllq, middle, 32);
        self.binary(vpaddq, low, middle)
    }

    /// The high 32 bits of a product. The instruction takes every second lane.
    fn high_product(&mut self, a: VReg, b: VReg) -> VReg {
        let [a_odd, b_odd] = [a, b].map(|lanes| self.binary(vpsrlq, lanes, 32));
        let [even, odd] = [(a, b), (a_odd, b_odd)].map(|(x, y)| self.binary(vpmuludq, x, y));
        let even = self.binary(vpsrlq, even, 32);
        let high_halves = Operand::from(self.splat(Ty::U64, !0 << 32));
        let odd = self.binary(vpand, odd, high_halves);
        self.binary(vpor, even, odd)
    }
}
