//! Addresses, scalar accesses, and those of neighbouring lanes to neighbouring scalars.

use regalloc2::VReg;
use smallvec::smallvec;

use super::instruction::{MemoryOperand, OperandSize::*, Register, asm};
use super::opcodes::Opcode::*;
use super::registers::{FRAME, SCRATCH};
use super::selector::{RESULT, X86Selector, by_width, general_size};
use crate::arguments::header;
use crate::ir::*;
use crate::passes::vectorise::LONGEST_STRIDE;
use crate::target::native::blocks::{Held, Selector};
use crate::target::native::code::{GENERAL, Operation, Placement};

/// The greatest constant of an index that goes into its address's displacement.
const FURTHEST_OFFSET: u64 = 1 << 20;

/// An index of the form `first + Lane * stride`.
struct StridedIndex {
    /// `None` for zero.
    first: Option<Value>,
    stride: u64,
}

impl X86Selector<'_> {
    /// Where a memory starts.
    pub(super) fn start_of(&mut self, memory: MemoryId) -> MemoryOperand {
        let kernel = self.kernel;
        let instruction = match &kernel[memory].space {
            Space::Shared => return self.in_workgroup(self.layout.memories[memory]),
            Space::Private => return MemoryOperand::at(FRAME, self.layout.memories[memory]),
            Space::Buffer { word, .. } => asm!(mov, Qword, RESULT, self.in_workgroup(4 * *word as usize)),
            Space::Page => asm!(mov, Qword, RESULT, self.in_workgroup(4 * header::PAGE)),
            Space::Table(entries) => {
                if !self.tables.contains(memory) {
                    let size = kernel[memory].bytes as usize / entries.len();
                    let table = self.in_constants(
                        entries.iter().flat_map(|bits| bits.to_le_bytes().into_iter().take(size)).collect(),
                    );
                    self.tables.insert(memory, table);
                }
                asm!(lea, Qword, RESULT, self.tables[memory])
            }
        };
        MemoryOperand::at(Register::Virtual(self.compute(instruction)), 0)
    }

    /// An index without any small constant that is added to it, and the bytes which that constant stands for.
    pub(super) fn without_offset(&self, access: &Access, index: Value) -> (Value, usize) {
        match self.kernel[index].op {
            Op::Binary(BinOp::Add, rest, step)
                if let Some(offset @ ..=FURTHEST_OFFSET) = self.kernel.constant(step) =>
            {
                (rest, offset as usize * usize::from(access.size))
            }
            _ => (index, 0),
        }
    }

    /// The address of a uniform index. A 32-bit one is below 2^31, but it may be negative without its constant, or if it is
    /// that of a lane which is not active.
    fn address(&mut self, access: &Access, index: Option<Value>, is_in_bounds: bool) -> MemoryOperand {
        let start = self.start_of(access.memory);
        let Some(index) = index else { return start };
        if let Some(offset @ ..=FURTHEST_OFFSET) = self.kernel.constant(index) {
            return start.plus(offset as usize * usize::from(access.size));
        }
        let (rest, offset) = self.without_offset(access, index);
        let mut register = self.scalar(rest);
        if self.kernel.index_ty == Ty::U32 && !(is_in_bounds && rest == index) {
            register = self.compute(asm!(movsxd, Qword, RESULT, register));
        }
        start.indexed(register, access.size).plus(offset)
    }

    fn scalar_address(&mut self, access: &Access) -> MemoryOperand {
        self.address(access, Some(access.at), true)
    }

    fn strided_index(&self, at: Value) -> Option<StridedIndex> {
        let kernel = self.kernel;
        let is_lane = |value: Value| match kernel[value].op {
            Op::Unary(UnOp::Convert, narrow) => kernel[narrow].op == Op::Builtin(Builtin::SubgroupLane),
            op => op == Op::Builtin(Builtin::SubgroupLane),
        };
        let (offsets, first) = match kernel[at].op {
            Op::Binary(BinOp::Add, offsets, first) if self.is_scalar(first) => (offsets, Some(first)),
            _ => (at, None),
        };
        let stride = match kernel[offsets].op {
            Op::Binary(BinOp::Mul, lane, stride) if is_lane(lane) => kernel.constant(stride)?,
            _ => is_lane(offsets).then_some(1)?,
        };
        Some(StridedIndex { first, stride })
    }

    /// The mask of an access's guard, for one register of its data.
    pub(super) fn guard_of_part(&mut self, access: &Access, ty: Ty, part: usize) -> Option<VReg> {
        self.kernel.guard(access).map(|guard| self.mask_of_part(guard, ty, part))
    }

    pub(super) fn load(&mut self, values: &[Value], access: &Access) {
        let is_guarded = self.kernel.guard(access).is_some();
        let &[value] = values else { return self.gather_neighbours(values, access) };
        let ty = self.kernel[value].ty;
        let held = match self.strided_index(access.at) {
            _ if self.kernel.constant(access.guard) == Some(0) && self.is_scalar(value) => {
                smallvec![self.constant_scalar(ty, 0)]
            }
            _ if self.is_scalar(access.at) && !is_guarded => self.load_scalar(ty, access),
            Some(StridedIndex { first, stride: 1 }) => {
                let address = self.address(access, first, false);
                self.each_part(ty, |own, part| own.load_part(ty, access, address, part))
            }
            Some(StridedIndex { first, stride: stride @ ..=LONGEST_STRIDE })
                if access.size == 4 && !is_guarded =>
            {
                let address = self.address(access, first, false);
                smallvec![self.load_strided(address, stride as u32)]
            }
            _ if access.size < 4 => smallvec![self.gather_narrow(access)],
            _ => self.gather(ty, access),
        };
        self.define_loaded(value, held);
    }

    /// A gather whose index and guard have turned out to be uniform has a uniform result.
    pub(super) fn define_loaded(&mut self, value: Value, mut held: Held) {
        if self.is_scalar(value) && held[0].class() != GENERAL {
            held = smallvec![self.first_lane(self.kernel[value].ty, held[0])];
        }
        self.define(value, held);
    }

    fn load_scalar(&mut self, ty: Ty, access: &Access) -> Held {
        let address = self.scalar_address(access);
        let register = self.fetch(match access.size {
            _ if ty.is_float() => asm!(self.broadcast_opcode(ty), self.size, RESULT, address),
            1 => asm!(movzx_8, Dword, RESULT, address),
            2 => asm!(movzx_16, Dword, RESULT, address),
            _ => asm!(mov, general_size(ty), RESULT, address),
        });
        if ty.is_float() { self.each_part(ty, |_, _| register) } else { smallvec![register] }
    }

    fn load_part(&mut self, ty: Ty, access: &Access, address: MemoryOperand, part: usize) -> VReg {
        let address = address.plus(part * self.isa.vector_bytes());
        let opcode = match access.size {
            1 => vpmovzxbd,
            2 => vpmovzxwd,
            _ => by_width(ty, [vmovups, vmovupd]),
        };
        let instruction = match self.guard_of_part(access, ty, part) {
            Some(mask) if !self.is_avx512() => asm!(vpmaskmovd, self.size, RESULT, mask, address),
            mask => asm!(opcode, self.size, RESULT, address).zero_masked(mask),
        };
        self.fetch(instruction)
    }

    pub(super) fn store(&mut self, access: &Access, value: Value) {
        let ty = self.kernel[value].ty;
        if self.is_scalar(access.at) {
            return self.store_scalar(access, value);
        }
        let Some(StridedIndex { first, stride: 1 }) = self.strided_index(access.at) else {
            unreachable!("a vector's store is contiguous")
        };
        let start = self.address(access, first, false);
        for (part, data) in self.vector(value).into_iter().enumerate() {
            let address = start.plus(part * self.isa.vector_bytes());
            let instruction = match (access.size, self.guard_of_part(access, ty, part), self.is_avx512()) {
                (1, mask, true) => asm!(vpmovdb, Zmm, address, data).masked(mask),
                (2, mask, true) => asm!(vpmovdw, Zmm, address, data).masked(mask),
                (1, _, false) => asm!(vmovq_store, Xmm, address, self.packed(data, 1)),
                (2, _, false) => asm!(vmovups_store, Xmm, address, self.packed(data, 2)),
                (_, Some(mask), false) => asm!(vpmaskmovd_store, self.size, address, mask, data),
                (_, mask, _) => {
                    asm!(by_width(ty, [vmovups_store, vmovupd_store]), self.size, address, data).masked(mask)
                }
            };
            self.perform(instruction);
        }
    }

    fn store_scalar(&mut self, access: &Access, value: Value) {
        let ty = self.kernel[value].ty;
        let address = self.scalar_address(access);
        let instruction = match access.size {
            _ if ty.is_float() => {
                asm!(by_width(ty, [vmovd_store, vmovq_store]), Xmm, address, self.vector(value)[0])
            }
            1 => asm!(mov_store8, Dword, address, self.scalar(value)),
            2 => asm!(mov_store16, Dword, address, self.scalar(value)),
            _ => asm!(mov_store, general_size(ty), address, self.scalar(value)),
        };
        self.perform(instruction);
    }

    pub(super) fn atomic(&mut self, previous: Value, op: AtomicOp, access: &Access, operand: Value) {
        let size = general_size(self.kernel[operand].ty);
        let address = self.scalar_address(access);
        let operand = self.scalar(operand);
        let operation = match op {
            AtomicOp::Load => Operation::of(&[asm!(mov, size, RESULT, address)]),
            AtomicOp::Swap => {
                Operation::of(&[asm!(xchg, size, address, RESULT)]).placed(Placement::Over(operand))
            }
            AtomicOp::Add => {
                Operation::of(&[asm!(xadd, size, address, RESULT)]).placed(Placement::Over(operand))
            }
            AtomicOp::CompareSwap(expected) => Operation::of(&[
                asm!(mov, size, SCRATCH, self.scalar(expected)),
                asm!(cmpxchg, size, address, operand),
                asm!(mov, size, RESULT, SCRATCH),
            ]),
            _ => unreachable!("vectorising leaves no atomic {op:?}"),
        };
        let register = self.code.fetch(GENERAL, operation);
        self.define(previous, smallvec![register]);
    }
}
