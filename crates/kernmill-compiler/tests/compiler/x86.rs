//! Every instruction of our table, with every register and kind of address, against the decoder of iced-x86.

use iced_x86::{Decoder, DecoderOptions, EncodingKind, OpKind};
use kernmill_compiler::target::native::x86::encode::encode;
use kernmill_compiler::target::native::x86::instruction::{
    Instruction, MemoryOperand, Operand, OperandSize, Register,
};
use kernmill_compiler::target::native::x86::opcodes::{Family, LBits, Opcode, Prefix, WBit};
use kernmill_testkit::Random;

/// The instruction lies this far into its image, so that an address within the image has a distance to get right.
const START: usize = 300;
const CONDITIONS: [&str; 16] =
    ["o", "no", "b", "ae", "e", "ne", "be", "a", "s", "ns", "p", "np", "l", "ge", "le", "g"];

fn mnemonic(instruction: &Instruction, is_evex: bool) -> String {
    let name = format!("{:?}", instruction.opcode);
    match (name.split('_').next().unwrap(), is_evex) {
        (stem @ ("j" | "set" | "cmov"), _) => {
            format!("{stem}{}", CONDITIONS[usize::from(instruction.condition)])
        }
        (name @ ("vpand" | "vpandn" | "vpor" | "vpxor"), true) => format!("{name}d"),
        (name @ ("vroundps" | "vroundpd"), true) => name.replace("round", "rndscale"),
        ("vinserti128", true) => "vinserti32x4".into(),
        (name, _) => name.into(),
    }
}

fn sizes(opcode: Opcode, is_evex: bool) -> &'static [OperandSize] {
    use OperandSize::*;
    let encoding = opcode.encoding();
    match opcode {
        _ if encoding.w == WBit::WS => &[Dword, Qword],
        _ if encoding.l != LBits::LS => &[Dword],
        Opcode::vextracti64x4 | Opcode::vinserti64x4 => &[Zmm],
        Opcode::vinserti128 | Opcode::vpermd => &[Ymm, Zmm][..1 + usize::from(is_evex)],
        _ => &[Xmm, Ymm, Zmm][..2 + usize::from(is_evex)],
    }
}

fn random_instruction(random: &mut Random, opcode: Opcode, size: OperandSize, is_evex: bool) -> Instruction {
    let vectors = if is_evex { 32 } else { 16 };
    // A gather's registers must differ.
    let mut next_vector = random.below(vectors);
    let mut register = |random: &mut Random, kind| {
        next_vector = (next_vector + 1 + random.below(4)) % vectors;
        Register::Fixed(match kind {
            b'v' => next_vector,
            b'k' => random.below(8),
            _ => random.below(16),
        } as u8)
    };
    let words = opcode.encoding().form.split_whitespace().filter(|word| !word.starts_with('/'));
    let operands = Vec::from_iter(words.map(|word| {
        match word.as_bytes() {
            b"I1" => Operand::Immediate(random.below(4) as i32 + 1),
            b"I4" | b"J4" => Operand::Immediate(random.edgy(32) as i32),
            &[place, kind] if place != b'M' || random.percent(50) => register(random, kind).into(),
            b"G" => MemoryOperand {
                base: Some(register(random, b'g')),
                index: Some(register(random, b'v')),
                ..random_address(random)
            }
            .into(),
            _ => random_address(random).into(),
        }
    }));
    let mut instruction = Instruction::new(opcode, size, &operands);
    if matches!(opcode, Opcode::j | Opcode::set | Opcode::cmov) {
        instruction.condition = random.below(16) as u8;
    }
    let is_gather = opcode.encoding().form.contains('G');
    if is_evex && opcode.encoding().l == LBits::LS && (is_gather || random.percent(50)) {
        instruction.mask = Some(Register::Fixed(1 + random.below(7) as u8));
        instruction.zeroes = !is_gather && opcode.encoding().form.starts_with("Rv") && random.percent(50);
    }
    instruction
}

fn random_address(random: &mut Random) -> MemoryOperand {
    let displacement = random.pick(&[0, 0, 4, 64, 127, 128, -128, -129, 1 << 20]);
    let base = random.percent(85).then(|| Register::Fixed(random.below(16) as u8));
    // `rsp` cannot be an index.
    let index =
        Some(random.below(16) as u8).filter(|&index| index != 4 && base.is_some() && random.percent(60));
    MemoryOperand {
        base,
        index: index.map(Register::Fixed),
        scale: index.map_or(1, |_| random.pick(&[1, 2, 4, 8])),
        displacement,
    }
}

fn fixed(register: iced_x86::Register) -> Option<Register> {
    (register != iced_x86::Register::None).then(|| Register::Fixed(register.full_register().number() as u8))
}

fn decoded_operand(decoded: &iced_x86::Instruction, position: u32) -> Operand {
    match decoded.op_kind(position) {
        OpKind::Register => fixed(decoded.op_register(position)).unwrap().into(),
        OpKind::Memory if decoded.is_ip_rel_memory_operand() => {
            MemoryOperand::in_image(decoded.ip_rel_memory_address() as usize).into()
        }
        OpKind::Memory => Operand::Memory(MemoryOperand {
            base: fixed(decoded.memory_base()),
            index: fixed(decoded.memory_index()),
            scale: decoded.memory_index_scale() as u8,
            displacement: decoded.memory_displacement64() as i32,
        }),
        OpKind::NearBranch64 => {
            Operand::Immediate(decoded.near_branch64().wrapping_sub(decoded.next_ip()) as i32)
        }
        _ => Operand::Immediate(decoded.immediate(position) as i32),
    }
}

fn assert_decodes(instruction: &Instruction, is_evex: bool) {
    let mut image = vec![0; START];
    encode(instruction, is_evex, &mut image);
    let decoded = Decoder::with_ip(64, &image[START..], START as u64, DecoderOptions::NONE).decode();
    let about = format!("{instruction:?} is {:02x?}, which is {:?}", &image[START..], decoded.code());
    assert_eq!(format!("{:?}", decoded.mnemonic()).to_lowercase(), mnemonic(instruction, is_evex), "{about}");
    assert_eq!(START + decoded.len(), image.len(), "{about}");
    assert_eq!(decoded.encoding() == EncodingKind::EVEX, is_evex, "{about}");
    let operands =
        Vec::from_iter((0..decoded.op_count()).map(|position| decoded_operand(&decoded, position)));
    assert_eq!(operands, Vec::from_iter(instruction.operands.into_iter().flatten()), "{about}");
    assert_eq!(
        (fixed(decoded.op_mask()), decoded.zeroing_masking()),
        (instruction.mask, instruction.zeroes),
        "{about}"
    );
    let encoding = instruction.opcode.encoding();
    assert_eq!(decoded.has_lock_prefix(), encoding.prefix == Prefix::Lock, "{about}");

    let registers = (0..decoded.op_count()).map(|position| decoded.op_register(position));
    let is_high_byte = |register| matches!(format!("{register:?}").as_str(), "AH" | "BH" | "CH" | "DH");
    assert!(!registers.clone().any(is_high_byte), "{about}");
    let widest = registers
        .chain([decoded.memory_index()])
        .filter(|register| register.is_vector_register() || encoding.w == WBit::WS);
    let bytes = match instruction.size {
        OperandSize::Dword => 4,
        OperandSize::Qword => 8,
        OperandSize::Xmm => 16,
        OperandSize::Ymm => 32,
        OperandSize::Zmm => 64,
    };
    if encoding.w == WBit::WS || encoding.l == LBits::LS {
        let mut widths = widest.map(|register| register.size()).chain([decoded.memory_size().size()]);
        assert!(widths.any(|width| width == bytes), "{about}");
    }
}

#[test]
fn every_instruction_decodes_to_what_was_meant() {
    let random = &mut Random(1);
    for &opcode in Opcode::ALL {
        let family = opcode.encoding().family;
        let encodings =
            [(false, family != Family::Evex), (true, matches!(family, Family::Evex | Family::Either))];
        for (is_evex, _) in encodings.into_iter().filter(|&(_, exists)| exists) {
            for &size in sizes(opcode, is_evex) {
                (0..200).for_each(|_| {
                    assert_decodes(&random_instruction(random, opcode, size, is_evex), is_evex)
                });
            }
        }
    }
}
