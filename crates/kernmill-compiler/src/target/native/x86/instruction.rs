//! An instruction and its operands, before or after their registers are allocated.

use regalloc2::{RegClass, VReg};
use smallvec::SmallVec;

use super::opcodes::Opcode;
pub use crate::target::native::code::Register;
use crate::target::native::code::{GENERAL, MASK, MachineInstruction, VECTOR};

/// Of a general register, or of the widest vector that an instruction names.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum OperandSize {
    Dword,
    Qword,
    Xmm,
    Ymm,
    Zmm,
}

/// `base + index * scale + displacement`. With no base, the displacement is an offset into the code's own image.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct MemoryOperand {
    pub base: Option<Register>,
    pub index: Option<Register>,
    pub scale: u8,
    pub displacement: i32,
}

impl MemoryOperand {
    pub fn in_image(offset: usize) -> Self {
        Self { base: None, index: None, scale: 1, displacement: offset as i32 }
    }

    pub fn at(base: Register, offset: usize) -> Self {
        Self { base: Some(base), ..Self::in_image(offset) }
    }

    pub fn indexed(self, index: VReg, scale: u8) -> Self {
        Self { index: Some(Register::Virtual(index)), scale, ..self }
    }

    pub fn plus(self, bytes: usize) -> Self {
        Self { displacement: self.displacement + bytes as i32, ..self }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Operand {
    Register(Register),
    Memory(MemoryOperand),
    Immediate(i32),
}

impl From<Register> for Operand {
    fn from(register: Register) -> Self {
        Self::Register(register)
    }
}

impl From<VReg> for Operand {
    fn from(register: VReg) -> Self {
        Self::Register(Register::Virtual(register))
    }
}

impl From<MemoryOperand> for Operand {
    fn from(memory: MemoryOperand) -> Self {
        Self::Memory(memory)
    }
}

impl From<i32> for Operand {
    fn from(immediate: i32) -> Self {
        Self::Immediate(immediate)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Instruction {
    pub opcode: Opcode,
    pub size: OperandSize,
    /// As many as its form has, in that order.
    pub operands: [Option<Operand>; 4],
    /// AVX-512's mask of the lanes to write.
    pub mask: Option<Register>,
    /// The other lanes become zeros, and do not keep what they had.
    pub zeroes: bool,
    /// For `j`, `set` and `cmov`.
    pub condition: u8,
}

/// As in assembly: `asm!(vaddps, size, RESULT, a, b)`.
macro_rules! asm {
    ($opcode:expr, $size:expr $(, $operand:expr)*) => {
        $crate::target::native::x86::instruction::Instruction::new($opcode, $size, &[$($operand.into()),*])
    };
}

pub(super) use asm;

impl Instruction {
    pub fn new(opcode: Opcode, size: OperandSize, operands: &[Operand]) -> Self {
        Self {
            opcode,
            size,
            operands: std::array::from_fn(|k| operands.get(k).copied()),
            mask: None,
            zeroes: false,
            condition: 0,
        }
    }

    pub fn masked(self, mask: Option<VReg>) -> Self {
        Self { mask: mask.map(Register::Virtual), ..self }
    }

    pub fn zero_masked(self, mask: Option<VReg>) -> Self {
        Self { zeroes: mask.is_some(), ..self.masked(mask) }
    }

    pub fn on(self, condition: u8) -> Self {
        Self { condition, ..self }
    }

    /// Each operand, with its word of the opcode's form.
    pub fn described_operands(&self) -> SmallVec<[(Operand, &'static [u8]); 4]> {
        let words = self.opcode.encoding().form.as_bytes().split(|&byte| byte == b' ');
        self.operands.iter().flatten().copied().zip(words).collect()
    }

    /// The kind of register that it writes.
    pub fn result_class(&self) -> RegClass {
        match self.opcode.encoding().form.as_bytes()[1] {
            b'v' => VECTOR,
            b'k' => MASK,
            _ => GENERAL,
        }
    }
}

impl MachineInstruction for Instruction {
    fn for_each_input(&self, visit: &mut dyn FnMut(VReg, bool)) {
        let mut visit = |register, may_be_spilled| {
            if let Some(Register::Virtual(register)) = register {
                visit(register, may_be_spilled);
            }
        };
        for (operand, word) in self.described_operands() {
            match operand {
                Operand::Register(register) => visit(Some(register), word[0] == b'M'),
                Operand::Memory(memory) => {
                    [memory.base, memory.index].into_iter().for_each(|part| visit(part, false))
                }
                Operand::Immediate(_) => {}
            }
        }
        visit(self.mask, false);
    }
}
