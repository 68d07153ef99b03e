//! `Bool`s that vary: comparing, combining and choosing by them.

use regalloc2::VReg;

use super::Isa;
use super::instruction::{Operand, OperandSize::*, asm};
use super::opcodes::Opcode::{self, *};
use super::selector::{RESULT, X86Selector, by_width};
use crate::ir::*;

/// What a comparing instruction tests. Floats and AVX-512's integers share these codes.
mod predicate {
    pub const EQUAL: i32 = 0;
    pub const LESS: i32 = 1;
    pub const LESS_OR_EQUAL: i32 = 2;
    pub const UNORDERED: i32 = 3;
    /// Flipping it gives the opposite.
    pub const NOT: i32 = 4;
}

/// How many logical operations deep a uniform `Bool` is searched for comparisons of floats.
const DEPTH: u32 = 3;

impl X86Selector<'_> {
    fn mask(&mut self, value: Value) -> VReg {
        self.vector(value)[0]
    }

    fn logic(&mut self, [on_vectors, on_masks]: [Opcode; 2], a: VReg, b: VReg) -> VReg {
        self.binary(if self.is_avx512() { on_masks } else { on_vectors }, a, b)
    }

    pub(super) fn mask_operation(&mut self, op: Op) -> VReg {
        let kernel = self.kernel;
        let negated = |value: Value| {
            if let Op::Unary(UnOp::Not, opposite) = kernel[value].op { Some(opposite) } else { None }
        };
        let (opcodes, [a, b]) = match op {
            _ if let Some(mask) = self.compare(op, false) => return mask,
            Op::Unary(UnOp::Not, a) => {
                return self.compare(kernel[a].op, true).unwrap_or_else(|| {
                    let a = self.mask(a);
                    self.opposite(a)
                });
            }
            Op::Unary(_, same) => return self.mask(same),
            Op::Select(condition, a, b) => {
                let [condition, a, b] = [condition, a, b].map(|operand| self.mask(operand));
                let where_true = self.logic([vpand, kandw], condition, a);
                let where_false = self.logic([vpandn, kandnw], condition, b);
                return self.logic([vpor, korw], where_true, where_false);
            }
            Op::Binary(BinOp::And, a, b) if let Some(opposite) = negated(b) => {
                ([vpandn, kandnw], [opposite, a])
            }
            Op::Binary(BinOp::And, a, b) if let Some(opposite) = negated(a) => {
                ([vpandn, kandnw], [opposite, b])
            }
            Op::Binary(BinOp::And, a, b) => ([vpand, kandw], [a, b]),
            Op::Binary(BinOp::Or, a, b) => ([vpor, korw], [a, b]),
            Op::Binary(BinOp::Xor, a, b) => ([vpxor, kxorw], [a, b]),
            _ => unreachable!("{op:?} gives no `Bool`"),
        };
        let [a, b] = [a, b].map(|operand| self.mask(operand));
        self.logic(opcodes, a, b)
    }

    fn opposite(&mut self, mask: VReg) -> VReg {
        if self.is_avx512() {
            return self.unary(knotw, mask);
        }
        let ones = self.splat(Ty::U32, u64::MAX);
        self.binary(vpxor, mask, ones)
    }

    /// `None` unless `op` is a comparison.
    fn compare(&mut self, op: Op, is_negated: bool) -> Option<VReg> {
        let (predicate, a, b) = match op {
            Op::Binary(BinOp::Eq, a, b) => (predicate::EQUAL, a, b),
            Op::Binary(BinOp::Lt, a, b) => (predicate::LESS, a, b),
            Op::Binary(BinOp::Le, a, b) => (predicate::LESS_OR_EQUAL, a, b),
            Op::Unary(UnOp::IsNan, a) => (predicate::UNORDERED, a, a),
            _ => return None,
        };
        let ty = self.kernel[a].ty;
        let has_predicates = ty.is_float() || self.is_avx512();
        let parts = self.each_part(ty, |own, part| {
            let a = own.vector(a)[part];
            if has_predicates {
                let b = own.part(b, part);
                own.compare_by(predicate ^ if is_negated { predicate::NOT } else { 0 }, ty, a, b)
            } else {
                let b = own.vector(b)[part];
                own.compare_avx2_integers(predicate, ty, a, b)
            }
        });
        let mask = match parts[..] {
            [low, high] if self.is_avx512() => self.binary(kunpckbw, high, low),
            _ if ty.bits() == 64 => self.low_words(&parts),
            _ => parts[0],
        };
        Some(if is_negated && !has_predicates { self.opposite(mask) } else { mask })
    }

    fn compare_by(&mut self, predicate: i32, ty: Ty, a: VReg, b: Operand) -> VReg {
        let opcodes = match ty {
            _ if !self.is_avx512() => [vcmpps_vex, vcmppd_vex],
            _ if ty.is_float() => [vcmpps, vcmppd],
            _ if ty.is_signed() => [vpcmpd, vpcmpq],
            _ => [vpcmpud, vpcmpuq],
        };
        self.compute(asm!(by_width(ty, opcodes), self.size, RESULT, a, b, predicate))
    }

    /// AVX2 can tell only which is greater as a signed number.
    fn compare_avx2_integers(&mut self, predicate: i32, ty: Ty, a: VReg, b: VReg) -> VReg {
        if predicate == predicate::EQUAL {
            return self.binary(by_width(ty, [vpcmpeqd, vpcmpeqq]), a, b);
        }
        let sign = self.splat(ty, 1 << (ty.bits() - 1));
        let [a, b] =
            [a, b].map(|number| if ty.is_signed() { number } else { self.binary(vpxor, number, sign) });
        self.binary(by_width(ty, [vpcmpgtd, vpcmpgtq]), b, a)
    }

    /// A mask for the same register, and so with lanes as wide as its own.
    pub(super) fn nan_lanes(&mut self, ty: Ty, floats: VReg) -> VReg {
        self.compare_by(predicate::UNORDERED, ty, floats, floats.into())
    }

    /// The mask for one register of a vector of this type.
    pub(super) fn mask_of_part(&mut self, condition: Value, ty: Ty, part: usize) -> VReg {
        let mask = self.mask(condition);
        match (ty.bits(), self.isa, part) {
            (..64, ..) | (_, Isa::Avx512, 0) => mask,
            (_, Isa::Avx512, _) => self.binary(kshiftrw, mask, 8),
            _ => self.widened(vpmovsxdq, mask, part),
        }
    }

    /// `a` in the lanes of `mask`, and `b` in the others.
    pub(super) fn blend(&mut self, ty: Ty, mask: VReg, a: VReg, b: VReg) -> VReg {
        self.compute(match self.is_avx512() {
            true => asm!(by_width(ty, [vpblendmd, vpblendmq]), self.size, RESULT, b, a).masked(Some(mask)),
            false => asm!(vblendvps, self.size, RESULT, b, a, mask),
        })
    }

    /// A uniform `Bool` in every lane. One that comes from floats never has to leave the vector unit.
    pub(super) fn uniform_mask(&mut self, value: Value) -> VReg {
        if self.comes_from_floats(value, DEPTH) {
            return self.mask_operation(self.kernel[value].op);
        }
        let truth = self.scalar(value);
        let all_bits = self.compute_over(truth, asm!(neg, Dword, RESULT));
        if self.is_avx512() {
            return self.unary(kmovw_from_general, all_bits);
        }
        let first = self.unary(vmovd, all_bits);
        self.broadcast(Ty::U32, first.into())[0]
    }

    fn comes_from_floats(&self, value: Value, depth: u32) -> bool {
        let operands = self.kernel[value].op.operands();
        let is_from_floats = |&operand: &Value| match self.kernel[operand].ty {
            Ty::Bool => depth > 0 && self.comes_from_floats(operand, depth - 1),
            ty => ty.is_float(),
        };
        !operands.is_empty() && operands.iter().all(is_from_floats)
    }

    fn bits_of(&mut self, mask: VReg) -> VReg {
        self.unary(if self.is_avx512() { kmovw_to_general } else { vmovmskps }, mask)
    }

    /// One bit for each lane, in a general register.
    pub(super) fn mask_bits(&mut self, value: Value) -> VReg {
        let mask = self.mask(value);
        self.bits_of(mask)
    }

    pub(super) fn first_bit(&mut self, mask: VReg) -> VReg {
        let bits = self.bits_of(mask);
        self.compute_over(bits, asm!(and_imm, Dword, RESULT, 1))
    }
}
