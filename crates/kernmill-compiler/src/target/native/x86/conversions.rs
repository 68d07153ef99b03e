//! Conversions, and moving lanes between registers of different widths.

use regalloc2::VReg;
use smallvec::smallvec;

use super::Isa;
use super::instruction::{OperandSize::*, asm};
use super::opcodes::Opcode::{self, *};
use super::selector::{RESULT, X86Selector, by_width};
use crate::ir::*;
use crate::target::native::blocks::Held;

/// For two types that are not both integers of one width, nor a wide integer and a narrow one.
fn conversion_opcode(from: Ty, to: Ty) -> Opcode {
    match (from, to) {
        (Ty::F32, Ty::F64) => vcvtps2pd,
        (Ty::F64, Ty::F32) => vcvtpd2ps,
        (_, Ty::I32) => by_width(from, [vcvttps2dq, vcvttpd2dq]),
        (_, Ty::U32) => by_width(from, [vcvttps2udq, vcvttpd2udq]),
        (Ty::F32 | Ty::F64, Ty::I64) => by_width(from, [vcvttps2qq, vcvttpd2qq]),
        (Ty::F32 | Ty::F64, _) => by_width(from, [vcvttps2uqq, vcvttpd2uqq]),
        (Ty::I32, Ty::I64 | Ty::U64) => vpmovsxdq,
        (Ty::U32, Ty::I64 | Ty::U64) => vpmovzxdq,
        (Ty::I32, _) => by_width(to, [vcvtdq2ps, vcvtdq2pd]),
        (Ty::U32, _) => by_width(to, [vcvtudq2ps, vcvtudq2pd]),
        (Ty::I64, _) => by_width(to, [vcvtqq2ps, vcvtqq2pd]),
        (Ty::U64 | Ty::Bool, _) => by_width(to, [vcvtuqq2ps, vcvtuqq2pd]),
    }
}

impl X86Selector<'_> {
    pub(super) fn convert(&mut self, to: Ty, a: Value) -> Held {
        let from = self.kernel[a].ty;
        if to.is_float() && self.is_scalar(a) && from != Ty::U64 {
            return self.scalar_to_float(to, a);
        }
        let parts = self.vector(a);
        if from.is_integer() && to.is_integer() && to.bits() <= from.bits() {
            return if to.bits() == from.bits() { parts } else { smallvec![self.low_words(&parts)] };
        }
        let opcode = conversion_opcode(from, to);
        if to.bits() > from.bits() {
            return self.each_part(to, |own, part| own.widened(opcode, parts[0], part));
        }
        let converted: Held = parts.iter().map(|&part| self.unary(opcode, part)).collect();
        match converted[..] {
            [low, high] if to.bits() < from.bits() => {
                let opcode = if self.is_avx512() { vinserti64x4 } else { vinserti128 };
                smallvec![self.compute(asm!(opcode, self.size, RESULT, low, high, 1))]
            }
            _ => converted,
        }
    }

    fn scalar_to_float(&mut self, to: Ty, a: Value) -> Held {
        let mut integer = self.scalar(a);
        if self.kernel[a].ty == Ty::I32 {
            integer = self.compute(asm!(movsxd, Qword, RESULT, integer));
        }
        // The instruction keeps the other lanes of some register, and would wait for whatever wrote that last.
        let rest = self.constant_vector(Ty::U32, 0)[0];
        let first = self.binary(by_width(to, [vcvtsi2ss, vcvtsi2sd]), rest, integer);
        self.broadcast(to, first.into())
    }

    pub(super) fn float_to_scalar(&mut self, to: Ty, a: Value) -> VReg {
        let float = self.vector(a)[0];
        let wide = self.unary(by_width(self.kernel[a].ty, [vcvttss2si, vcvttsd2si]), float);
        if to.bits() == 64 { wide } else { self.compute(asm!(mov, Dword, RESULT, wide)) }
    }

    /// A register whose first half has the first or the second half of this one.
    pub(super) fn half(&mut self, whole: VReg, part: usize) -> VReg {
        if part == 0 {
            whole
        } else {
            self.binary(if self.is_avx512() { vextracti64x4 } else { vextracti128 }, whole, 1)
        }
    }

    /// One register of what `opcode` makes of 32-bit lanes, which is twice as wide.
    pub(super) fn widened(&mut self, opcode: Opcode, whole: VReg, part: usize) -> VReg {
        let half = self.half(whole, part);
        self.unary(opcode, half)
    }

    /// The low 32 bits of each 64-bit lane.
    pub(super) fn low_words(&mut self, parts: &[VReg]) -> VReg {
        /// Words 0 and 2 of either operand, and then the quarters of the result in the order 0, 2, 1, 3.
        const EVEN_WORDS: i32 = 0b10_00_10_00;
        const UNINTERLEAVE: i32 = 0b11_01_10_00;
        let &[low, high] = parts else { return parts[0] };
        if self.is_avx512() {
            let even = self.words(|lane| 2 * lane);
            let even = self.unary(vmovups, even);
            return self.compute_over(low, asm!(vpermt2d, Zmm, RESULT, even, high));
        }
        let interleaved = self.compute(asm!(vshufps, Ymm, RESULT, low, high, EVEN_WORDS));
        self.binary(vpermq, interleaved, UNINTERLEAVE)
    }

    /// The low 1 or 2 bytes of each lane, side by side at the start of a register.
    pub(super) fn packed(&mut self, lanes: VReg, size: u8) -> VReg {
        if self.is_avx512() {
            return self.unary(if size == 1 { vpmovdb } else { vpmovdw }, lanes);
        }
        // Bytes cannot cross the middle of a register, so each half is packed by itself.
        let bytes = self.words(|word| match (size, word % 4) {
            (1, _) => u32::from_le_bytes([0, 4, 8, 12]),
            (_, 0) => u32::from_le_bytes([0, 1, 4, 5]),
            _ => u32::from_le_bytes([8, 9, 12, 13]),
        });
        let halves = self.binary(vpshufb, lanes, bytes);
        if self.isa == Isa::Scalar {
            return halves;
        }
        let words_in_half = u32::from(size);
        let order = self.words(|word| word / words_in_half * 4 + word % words_in_half);
        let order = self.unary(vmovups, order);
        self.binary(vpermd, order, halves)
    }

    pub(super) fn convert_half(&mut self, function: Math, a: Value) -> VReg {
        const TO_NEAREST: i32 = 0;
        let a = self.vector(a)[0];
        match function {
            Math::FromF16 => {
                let halves = self.packed(a, 2);
                self.unary(vcvtph2ps, halves)
            }
            Math::ToF16 => {
                let halves = self.binary(vcvtps2ph, a, TO_NEAREST);
                self.unary(vpmovzxwd, halves)
            }
            _ => unreachable!("{function:?} has been expanded"),
        }
    }
}
