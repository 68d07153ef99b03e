//! The bytes of one instruction.

use super::instruction::{Instruction, MemoryOperand, Operand, OperandSize, Register};
use super::opcodes::{Encoding, Family, LBits, Prefix, WBit};

/// An instruction's operands, sorted by where they are encoded.
#[derive(Default)]
struct EncodedFields {
    reg: u8,
    vvvv: u8,
    rm: Option<Operand>,
    /// Its index is a vector register.
    is_gather: bool,
    /// A legacy instruction needs a prefix to reach the low bytes of all registers.
    has_byte_register: bool,
    immediate: i32,
    immediate_bytes: usize,
}

fn number(register: Register) -> u8 {
    let Register::Fixed(number) = register else { unreachable!("every register has been allocated") };
    number
}

fn bit(number: u8, place: u8) -> u8 {
    number >> place & 1
}

impl EncodedFields {
    fn of(instruction: &Instruction) -> Self {
        let mut fields = Self::default();
        if let [.., b'/', digit] = instruction.opcode.encoding().form.as_bytes() {
            fields.reg = digit - b'0';
        }
        for (operand, word) in instruction.described_operands() {
            fields.has_byte_register |= word.ends_with(b"b");
            fields.is_gather |= word == b"G";
            match (word[0], operand) {
                (b'R', Operand::Register(register)) => fields.reg = number(register),
                (b'V', Operand::Register(register)) => fields.vvvv = number(register),
                (b'X', Operand::Register(register)) => {
                    (fields.immediate, fields.immediate_bytes) = (i32::from(number(register)) << 4, 1)
                }
                (b'I' | b'J', Operand::Immediate(value)) => {
                    (fields.immediate, fields.immediate_bytes) = (value, usize::from(word[1] - b'0'))
                }
                (b'M' | b'U', Operand::Register(_)) | (b'M' | b'A' | b'G', Operand::Memory(_)) => {
                    fields.rm = Some(operand)
                }
                _ => unreachable!("an operand does not fit the form of {instruction:?}"),
            }
        }
        fields
    }

    /// The numbers of the base and the index. A register in ModRM.rm counts as a base, and lends its fifth bit to the index's place.
    fn base_and_index(&self) -> [u8; 2] {
        match self.rm {
            Some(Operand::Register(register)) => [number(register), bit(number(register), 4) << 3],
            Some(Operand::Memory(memory)) => [memory.base, memory.index].map(|part| part.map_or(0, number)),
            _ => [0, 0],
        }
    }
}

/// Appends an instruction to an `image`. Those of either family are encoded for AVX-512 if it `prefers_evex`.
pub fn encode(instruction: &Instruction, prefers_evex: bool, image: &mut Vec<u8>) {
    let &Encoding { family, prefix, map, byte, w, l, .. } = instruction.opcode.encoding();
    let fields = EncodedFields::of(instruction);
    let [base, index] = fields.base_and_index();
    let rxb = bit(fields.reg, 3) << 2 | bit(index, 3) << 1 | bit(base, 3);
    let length = match (l, instruction.size) {
        (LBits::LS, OperandSize::Zmm) => 2,
        (LBits::LS, OperandSize::Ymm) | (LBits::L1, _) => 1,
        _ => 0,
    };
    let is_evex = family == Family::Evex || (family == Family::Either && prefers_evex);
    let w = u8::from(match w {
        WBit::W0 => false,
        WBit::W1 => true,
        WBit::WS => instruction.size == OperandSize::Qword,
        // The processor would ignore a 1 in VEX, but valgrind does not.
        WBit::WE => is_evex,
    });
    // VEX and EVEX have the bits of registers inverted.
    let w_vvvv_pp = w << 7 | (!fields.vvvv & 15) << 3 | prefix as u8;
    if family == Family::Legacy {
        image.extend([None, Some(0x66), Some(0xF3), Some(0xF2), Some(0xF0)][prefix as usize]);
        image.extend((w | rxb != 0 || fields.has_byte_register).then_some(0x40 | w << 3 | rxb));
        image.extend((map == 1).then_some(0x0F));
    } else if is_evex {
        let fifth_bit = bit(if fields.is_gather { index } else { fields.vvvv }, 4);
        let masking = u8::from(instruction.zeroes) << 7 | instruction.mask.map_or(0, number);
        let registers = !(rxb << 1 | bit(fields.reg, 4)) << 4;
        image.extend([0x62, registers | map, w_vvvv_pp | 4, masking | length << 5 | (fifth_bit ^ 1) << 3]);
    } else {
        debug_assert!(prefix != Prefix::Lock && instruction.mask.is_none() && length < 2, "{instruction:?}");
        image.extend([0xC4, !rxb << 5 | map, w_vvvv_pp | length << 2]);
    }
    image.push(byte + instruction.condition);
    let reg = (fields.reg & 7) << 3;
    match fields.rm {
        Some(Operand::Memory(memory)) => encode_address(reg, memory, is_evex, fields.immediate_bytes, image),
        Some(_) => image.push(0xC0 | reg | base & 7),
        None => {}
    }
    image.extend(&fields.immediate.to_le_bytes()[..fields.immediate_bytes]);
}

/// ModRM and what follows it, up to the immediate.
fn encode_address(
    reg: u8,
    memory: MemoryOperand,
    is_evex: bool,
    immediate_bytes: usize,
    image: &mut Vec<u8>,
) {
    /// In ModRM.rm it says that a SIB byte follows, and there that the address has no index.
    const SIB: u8 = 4;
    /// In ModRM.rm with no displacement, it means the next instruction's address.
    const RELATIVE: u8 = 5;
    let Some(base) = memory.base.map(|base| number(base) & 7) else {
        image.push(reg | RELATIVE);
        let next_instruction = image.len() + 4 + immediate_bytes;
        return image.extend((memory.displacement - next_instruction as i32).to_le_bytes());
    };
    // EVEX would multiply a short displacement by the operand's size.
    let (mode, displacement_bytes) = match memory.displacement {
        0 if base != RELATIVE => (0x00, 0),
        -128..128 if !is_evex => (0x40, 1),
        _ => (0x80, 4),
    };
    if memory.index.is_some() || base == SIB {
        let index = memory.index.map_or(SIB, |index| number(index) & 7);
        image.extend([mode | reg | SIB, (memory.scale.ilog2() as u8) << 6 | index << 3 | base]);
    } else {
        image.push(mode | reg | base);
    }
    image.extend(&memory.displacement.to_le_bytes()[..displacement_bytes]);
}
