//! Operations on uniform integers and `Bool`s, in general registers.

use regalloc2::VReg;

use super::instruction::{Instruction, MemoryOperand, OperandSize::*, Register, asm};
use super::opcodes::Opcode::*;
use super::opcodes::condition;
use super::registers::{self, HIGH_HALF, SCRATCH};
use super::selector::{RESULT, X86Selector, by_width, general_size, immediate, rotation};
use crate::ir::*;
use crate::target::native::code::{Clobbers, FlagTest, GENERAL, Operation, Placement};

impl X86Selector<'_> {
    /// `None` if only a vector instruction does it.
    pub(super) fn scalar_operation(&mut self, value: Value) -> Option<VReg> {
        let Def { ty, op, .. } = self.kernel[value];
        Some(match op {
            Op::Binary(BinOp::Eq | BinOp::Lt | BinOp::Le, ..) | Op::Unary(UnOp::IsNan, _) => {
                let FlagTest { instruction, condition } = self.comparison(value)?;
                let sequence = [
                    instruction,
                    asm!(set, Dword, SCRATCH).on(condition),
                    asm!(movzx_8, Dword, RESULT, SCRATCH),
                ];
                self.code.compute(GENERAL, Operation::of(&sequence))
            }
            Op::Binary(op, a, b) => self.scalar_binary(op, ty, a, b),
            Op::Unary(op, a) => self.scalar_unary(op, ty, a)?,
            Op::Select(condition, a, b) => {
                let test = self.flag_test(condition);
                self.choose(ty, test, a, b)
            }
            _ => return None,
        })
    }

    /// A test that sets the flags for a uniform `Bool`. A comparison is made again, which is quicker than keeping its result.
    pub(super) fn flag_test(&mut self, value: Value) -> FlagTest<Instruction> {
        if let Op::Unary(UnOp::Not, opposite) = self.kernel[value].op {
            let test = self.flag_test(opposite);
            return FlagTest { condition: test.condition ^ 1, ..test };
        }
        self.comparison(value).unwrap_or_else(|| FlagTest {
            instruction: asm!(cmp_imm, Dword, self.scalar(value), 0),
            condition: condition::NOT_EQUAL,
        })
    }

    /// `None` unless the value is a comparison that one test of the flags can make.
    fn comparison(&mut self, value: Value) -> Option<FlagTest<Instruction>> {
        // The operands are swapped, since NaN counts as below.
        let (a, b, condition) = match self.kernel[value].op {
            Op::Binary(op @ (BinOp::Eq | BinOp::Lt), a, b) if self.is_scalar(a) => {
                return Some(self.compare_integers(op, a, b));
            }
            Op::Binary(BinOp::Lt, a, b) => (b, a, condition::ABOVE),
            Op::Binary(BinOp::Le, a, b) => (b, a, condition::NOT_BELOW),
            Op::Unary(UnOp::IsNan, a) => (a, a, condition::UNORDERED),
            _ => return None,
        };
        let opcode = by_width(self.kernel[a].ty, [vucomiss, vucomisd]);
        Some(FlagTest { instruction: asm!(opcode, Xmm, self.vector(a)[0], self.part(b, 0)), condition })
    }

    fn compare_integers(&mut self, op: BinOp, a: Value, b: Value) -> FlagTest<Instruction> {
        let ty = self.kernel[a].ty;
        let instruction = match self.immediate(b) {
            Some(b) => asm!(cmp_imm, general_size(ty), self.scalar(a), b),
            None => asm!(cmp, general_size(ty), self.scalar(a), self.scalar(b)),
        };
        let less = if ty.is_signed() { condition::LESS } else { condition::BELOW };
        FlagTest { instruction, condition: if op == BinOp::Eq { condition::EQUAL } else { less } }
    }

    fn immediate(&self, value: Value) -> Option<i32> {
        immediate(self.kernel[value].ty, self.kernel.constant(value)?)
    }

    /// `a` if the test passes, and otherwise `b`.
    fn choose(&mut self, ty: Ty, test: FlagTest<Instruction>, a: Value, b: Value) -> VReg {
        let sequence =
            [test.instruction, asm!(cmov, general_size(ty), RESULT, self.scalar(a)).on(test.condition)];
        let otherwise = self.scalar(b);
        self.code.compute(GENERAL, Operation::of(&sequence).placed(Placement::Over(otherwise)))
    }

    fn scalar_unary(&mut self, op: UnOp, ty: Ty, a: Value) -> Option<VReg> {
        let from = self.kernel[a].ty;
        if from.is_float() {
            return (op == UnOp::Convert && ty != Ty::U64).then(|| self.float_to_scalar(ty, a));
        }
        let a = self.scalar(a);
        Some(match op {
            UnOp::Not => self.compute_over(
                a,
                asm!(xor_imm, general_size(ty), RESULT, if ty == Ty::Bool { 1 } else { -1 }),
            ),
            UnOp::CountOnes => self.compute(asm!(popcnt, Dword, RESULT, a)),
            UnOp::LeadingZeros => self.compute(asm!(lzcnt, Dword, RESULT, a)),
            UnOp::Convert if ty.bits() < from.bits() => self.compute(asm!(mov, Dword, RESULT, a)),
            UnOp::Convert if ty.bits() > from.bits() && from.is_signed() => {
                self.compute(asm!(movsxd, Qword, RESULT, a))
            }
            UnOp::Convert | UnOp::Bitcast => a,
            _ => unreachable!("{op:?} takes no integer, or has been rewritten"),
        })
    }

    fn scalar_binary(&mut self, op: BinOp, ty: Ty, a: Value, b: Value) -> VReg {
        let size = general_size(ty);
        let constant = self.immediate(b);
        let opcodes = match (op, constant) {
            (BinOp::Min | BinOp::Max, _) => {
                let is_less = self.compare_integers(BinOp::Lt, a, b);
                return if op == BinOp::Min {
                    self.choose(ty, is_less, a, b)
                } else {
                    self.choose(ty, is_less, b, a)
                };
            }
            (BinOp::MulHigh | BinOp::Div | BinOp::Rem, _) => return self.double_width(op, ty, a, b),
            (BinOp::Or, _) if let Some((x, left)) = rotation(self.kernel, a, b) => {
                let x = self.scalar(x);
                return self.compute(asm!(rorx, size, RESULT, x, ty.bits() as i32 - left));
            }
            // These leave their operands as they are, and so need no copy.
            (BinOp::Add, _) => {
                let mut sum = MemoryOperand::at(Register::Virtual(self.scalar(a)), 0);
                match constant {
                    Some(constant) => sum.displacement = constant,
                    None => sum = sum.indexed(self.scalar(b), 1),
                }
                return self.compute(asm!(lea, size, RESULT, sum));
            }
            (BinOp::Mul, Some(factor)) => {
                let a = self.scalar(a);
                return match factor {
                    1.. if factor.count_ones() == 1 => {
                        self.compute_over(a, asm!(shl, size, RESULT, factor.ilog2() as i32))
                    }
                    _ => self.compute(asm!(imul_imm, size, RESULT, a, factor)),
                };
            }
            (BinOp::Shl | BinOp::Shr, None) => {
                let opcode = if op == BinOp::Shl {
                    shlx
                } else if ty.is_signed() {
                    sarx
                } else {
                    shrx
                };
                let instruction = asm!(opcode, size, RESULT, self.scalar(a), self.scalar(b));
                return self.compute(instruction);
            }
            (BinOp::Shl, _) => [shl; 2],
            (BinOp::Shr, _) => [if ty.is_signed() { sar } else { shr }; 2],
            (BinOp::Mul, None) => [imul; 2],
            (BinOp::Sub, _) => [sub, sub_imm],
            (BinOp::And, _) => [and, and_imm],
            (BinOp::Or, _) => [or, or_imm],
            (BinOp::Xor, _) => [xor, xor_imm],
            (BinOp::Eq | BinOp::Lt | BinOp::Le, _) => unreachable!("a comparison sets the flags"),
        };
        let instruction = match constant {
            Some(constant) => asm!(opcodes[1], size, RESULT, constant),
            None => asm!(opcodes[0], size, RESULT, self.scalar(b)),
        };
        let a = self.scalar(a);
        self.compute_over(a, instruction)
    }

    /// The unsigned operations that work on `rdx` and `rax` as one number.
    fn double_width(&mut self, op: BinOp, ty: Ty, a: Value, b: Value) -> VReg {
        let size = general_size(ty);
        let sequence = [
            asm!(mov, size, SCRATCH, self.scalar(a)),
            asm!(xor, Dword, HIGH_HALF, HIGH_HALF),
            asm!(if op == BinOp::MulHigh { mul } else { div }, size, self.scalar(b)),
            asm!(mov, size, RESULT, if op == BinOp::Div { SCRATCH } else { HIGH_HALF }),
        ];
        let clobbers = Clobbers::One(registers::physical(HIGH_HALF, GENERAL));
        self.code.compute(GENERAL, Operation { clobbers, ..Operation::of(&sequence) })
    }
}
