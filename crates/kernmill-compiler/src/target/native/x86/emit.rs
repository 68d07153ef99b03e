//! Lays out allocated code as one function, of the System V convention on every system.

use regalloc2::{Allocation, MachineEnv, PReg, PRegSet, RegClass, VReg};

use super::encode::encode;
use super::instruction::{Instruction, MemoryOperand, Operand, OperandSize::*, Register, asm};
use super::opcodes::Opcode::*;
use super::opcodes::condition;
use super::{Isa, registers};
use crate::target::native::allocate::{Allocated, AllocatedCode, OperandPlaces, SLOT_BYTES};
use crate::target::native::code::{BlockId, Clobbers, Code, GENERAL, MASK, Terminator, VECTOR};
use crate::target::native::executable::Image;
use crate::target::native::frame::{ScratchLayout, header};

/// The general registers that a function must leave as it found them.
const SAVED: [u8; 6] = [3, 5, 12, 13, 14, 15];
const SAVED_BYTES: i32 = 8 * SAVED.len() as i32;
/// Where it finds its argument: `rdi`.
const ARGUMENT: Register = Register::Fixed(7);

/// The image starts with these `constants`. `None` if the code is far too large.
pub fn emit(
    code: &Code<Instruction>,
    constants: Vec<u8>,
    isa: Isa,
    layout: &ScratchLayout,
    cooperates: bool,
) -> Option<Image> {
    let allocated = AllocatedCode::new(code, &allocatable(isa, cooperates), isa.vector_bytes()).ok()?;
    let entry = constants.len();
    let mut emitter = X86Emitter {
        isa,
        layout,
        cooperates,
        frame_bytes: layout.frame_bytes(allocated.spill_bytes()),
        image: constants,
        destinations: destinations(code, &allocated),
        starts: vec![0; code.blocks.len()],
        jumps: vec![],
    };
    emitter.put(move_stack(-SAVED_BYTES));
    saved_registers().for_each(|(saved, slot)| emitter.put(asm!(mov_store, Qword, slot, saved)));
    emitter.put(asm!(mov, Qword, registers::FRAME, ARGUMENT));
    emitter.put(asm!(mov, Qword, registers::WORKGROUP, ARGUMENT));
    let body = emitter.image.len();

    let is_needed = |&block: &BlockId| block == code.order[0] || emitter.destinations[block] == block;
    let (cold, hot): (Vec<BlockId>, Vec<_>) =
        code.order.iter().copied().filter(is_needed).partition(|&block| code.blocks[block].is_cold);
    let order = [hot, cold].concat();
    for (k, &block) in order.iter().enumerate() {
        emitter.starts[block] = emitter.image.len();
        allocated.contents(block).for_each(|item| emitter.item(item, order.get(k + 1).copied()));
    }
    for (end, target) in std::mem::take(&mut emitter.jumps) {
        emitter.aim(end, emitter.starts[target]);
    }
    Some(Image { bytes: emitter.image, entry, body, spill_bytes: allocated.spill_bytes() })
}

/// Each with its slot on the stack.
fn saved_registers() -> impl Iterator<Item = (Register, MemoryOperand)> {
    (0..)
        .zip(SAVED)
        .map(|(slot, saved)| (Register::Fixed(saved), MemoryOperand::at(registers::STACK, 8 * slot)))
}

fn move_stack(displacement: i32) -> Instruction {
    asm!(
        lea,
        Qword,
        registers::STACK,
        MemoryOperand { displacement, ..MemoryOperand::at(registers::STACK, 0) }
    )
}

fn allocatable(isa: Isa, cooperates: bool) -> MachineEnv {
    let scratch =
        [(registers::SCRATCH, GENERAL), (registers::SCRATCH_MASK, MASK), (isa.scratch_vector(), VECTOR)];
    let workgroup = cooperates.then_some(registers::WORKGROUP);
    let general = (1..16).filter(|&number| {
        ![Some(registers::STACK), Some(registers::FRAME), workgroup].contains(&Some(Register::Fixed(number)))
    });
    let numbered = |numbers: &mut dyn Iterator<Item = u8>, class| {
        numbers.map(|number| PReg::new(number.into(), class)).collect()
    };
    let [general_scratch, mask_scratch, vector_scratch] =
        scratch.map(|(register, class)| registers::physical(register, class));
    MachineEnv {
        // Mask 0 cannot be used as one.
        preferred_regs_by_class: [
            numbered(&mut { general }, GENERAL),
            numbered(&mut (1..mask_scratch.hw_enc() as u8), MASK),
            numbered(&mut (0..vector_scratch.hw_enc() as u8), VECTOR),
        ],
        non_preferred_regs_by_class: [PRegSet::empty(); 3],
        scratch_by_class: [general_scratch, mask_scratch, vector_scratch].map(Some),
        fixed_stack_slots: vec![],
    }
}

/// For each block: the first that does anything, on the way from it.
fn destinations(code: &Code<Instruction>, allocated: &AllocatedCode<Instruction>) -> Vec<BlockId> {
    let mut destinations = Vec::from_iter(0..code.blocks.len());
    let last_of = |destinations: &[BlockId], mut block: BlockId| {
        while destinations[block] != block {
            block = destinations[block];
        }
        block
    };
    for &block in code.order.iter().rev() {
        if let Some(Allocated::Terminator { terminator: Terminator::Jump { target, .. }, .. }) =
            allocated.contents(block).next()
        {
            destinations[block] = last_of(&destinations, *target);
        }
    }
    (0..destinations.len()).map(|block| last_of(&destinations, block)).collect()
}

struct X86Emitter<'a> {
    isa: Isa,
    layout: &'a ScratchLayout,
    cooperates: bool,
    frame_bytes: usize,
    image: Vec<u8>,
    destinations: Vec<BlockId>,
    /// Where each block starts in the image.
    starts: Vec<usize>,
    /// Where each jump ends, and the block that it goes to.
    jumps: Vec<(usize, BlockId)>,
}

impl X86Emitter<'_> {
    fn put(&mut self, instruction: Instruction) {
        encode(&instruction, self.isa == Isa::Avx512, &mut self.image);
    }

    /// `next` is the block that is laid out after this item's.
    fn item(&mut self, item: Allocated<Instruction>, next: Option<BlockId>) {
        match item {
            Allocated::Move { from, to } => self.copy(from, to),
            Allocated::Operation { operation, .. } if operation.clobbers == Clobbers::Suspends => {
                self.suspend()
            }
            Allocated::Operation { operation, result, places } => operation
                .instructions
                .iter()
                .for_each(|instruction| self.put_allocated(instruction, result, places)),
            Allocated::Terminator { terminator: Terminator::Jump { target, .. }, .. } => {
                self.go_to(*target, next)
            }
            Allocated::Terminator { terminator: Terminator::Branch { test, targets }, places } => {
                self.put_allocated(&test.instruction, None, places);
                let [passed, failed] = targets.map(|target| self.destinations[target]);
                // The opposite test is better if that spares a jump, or lets a loop close with the first.
                let is_reversed = next == Some(passed) || (next != Some(failed) && self.starts[failed] != 0);
                let [taken, other] = if is_reversed { [failed, passed] } else { [passed, failed] };
                self.put(asm!(j, Dword, 0).on(test.condition ^ u8::from(is_reversed)));
                self.jumps.push((self.image.len(), taken));
                self.go_to(other, next);
            }
            Allocated::Terminator { terminator: Terminator::Return, .. } => self.finish(),
        }
    }

    fn go_to(&mut self, target: BlockId, next: Option<BlockId>) {
        let target = self.destinations[target];
        if Some(target) != next {
            self.put(asm!(jmp, Dword, 0));
            self.jumps.push((self.image.len(), target));
        }
    }

    fn place(&self, allocation: Allocation) -> Operand {
        match (allocation.as_reg(), allocation.as_stack()) {
            (Some(register), _) => Register::Fixed(register.hw_enc() as u8).into(),
            (_, slot) => {
                let offset = slot.expect("it is a register or a slot").index() * SLOT_BYTES;
                MemoryOperand::at(registers::FRAME, self.layout.spill_slots + offset).into()
            }
        }
    }

    fn put_allocated(&mut self, instruction: &Instruction, result: Option<VReg>, places: OperandPlaces) {
        let place = |register| match register {
            Register::Virtual(register) => self.place(places.of(register)),
            Register::Result => self.place(places.of(result.expect("the operation has a result"))),
            Register::Fixed(_) => register.into(),
        };
        let in_register = |register| {
            let Operand::Register(register) = place(register) else {
                unreachable!("it was to be in a register")
            };
            register
        };
        let allocate = |operand| match operand {
            Operand::Register(register) => place(register),
            Operand::Memory(memory) => MemoryOperand {
                base: memory.base.map(in_register),
                index: memory.index.map(in_register),
                ..memory
            }
            .into(),
            Operand::Immediate(_) => operand,
        };
        let operands = instruction.operands.map(|operand| operand.map(allocate));
        self.put(Instruction { operands, mask: instruction.mask.map(in_register), ..*instruction });
    }

    fn copy(&mut self, from: Allocation, to: Allocation) {
        let class = from.as_reg().or(to.as_reg()).expect("one end is a register").class();
        let (size, load, store) = match class {
            RegClass::Int => (Qword, mov, mov_store),
            RegClass::Float => (Dword, kmovw, kmovw_store),
            RegClass::Vector => (self.isa.size(), vmovups, vmovups_store),
        };
        if from != to {
            self.put(asm!(if to.is_reg() { load } else { store }, size, self.place(to), self.place(from)));
        }
    }

    /// Has the next vector run from the last barrier up to this one. After the last vector, the first goes on from here.
    fn suspend(&mut self) {
        let in_header = |offset| MemoryOperand::at(registers::WORKGROUP, self.layout.header + offset);
        let [resume, end] = [header::RESUME, header::END].map(in_header);
        self.put(asm!(lea, Qword, registers::FRAME, MemoryOperand::at(registers::FRAME, self.frame_bytes)));
        self.put(asm!(cmp, Qword, registers::FRAME, end));
        self.put(asm!(j, Dword, 0).on(condition::NOT_BELOW));
        let skip = self.image.len();
        self.put(asm!(jmp_indirect, Qword, resume));
        self.aim(skip, self.image.len());
        self.put(asm!(lea, Qword, registers::SCRATCH, MemoryOperand::in_image(0)));
        let address = self.image.len();
        self.put(asm!(mov_store, Qword, resume, registers::SCRATCH));
        self.put(asm!(mov, Qword, registers::FRAME, registers::WORKGROUP));
        self.aim(address, self.image.len());
    }

    /// Fills in the distance to `target` in the instruction that has it last, and ends at `end`.
    fn aim(&mut self, end: usize, target: usize) {
        let distance = target as i32 - end as i32;
        self.image[end - 4..end].copy_from_slice(&distance.to_le_bytes());
    }

    /// A workgroup's vectors all end before it returns.
    fn finish(&mut self) {
        if self.cooperates {
            self.suspend();
        }
        self.put(asm!(vzeroupper, Xmm));
        saved_registers().for_each(|(saved, slot)| self.put(asm!(mov, Qword, saved, slot)));
        self.put(move_stack(SAVED_BYTES));
        self.put(asm!(ret, Qword));
    }
}
