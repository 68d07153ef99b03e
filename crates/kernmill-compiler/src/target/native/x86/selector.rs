//! The state of instruction selection, and how it finds a value in the registers that an instruction needs.

use regalloc2::VReg;
use rustc_hash::FxHashMap;
use smallvec::smallvec;

use super::instruction::{Instruction, MemoryOperand, Operand, OperandSize, OperandSize::*, Register, asm};
use super::opcodes::Opcode::{self, *};
use super::{Isa, registers};
use crate::ir::*;
use crate::target::native::blocks::{Held, Selector};
use crate::target::native::code::{Clobbers, Code, FlagTest, Operation, Placement};
use crate::target::native::frame::{ScratchLayout, header};
use crate::target::native::varying::Varying;

pub const RESULT: Register = Register::Result;
/// Each constant starts on a cache line.
const CONSTANT_ALIGNMENT: usize = 64;

pub struct X86Selector<'a> {
    pub kernel: &'a Kernel,
    pub isa: Isa,
    /// That of a whole vector.
    pub size: OperandSize,
    pub layout: &'a ScratchLayout,
    pub varying: Varying,
    pub code: Code<Instruction>,
    /// The start of the image.
    pub constants: Vec<u8>,
    constant_offsets: FxHashMap<Vec<u8>, usize>,
    /// Where each constant table lies among them, once it is used.
    pub tables: IdMap<MemoryId, MemoryOperand>,
    held: IdMap<Value, Held>,
}

impl Selector for X86Selector<'_> {
    type Instruction = Instruction;

    fn code(&mut self) -> &mut Code<Instruction> {
        &mut self.code
    }

    fn zero(&mut self, var: Var) -> Held {
        let ty = self.kernel.vars[var.index()];
        match self.varying.var(var) || ty.is_float() {
            true => self.constant_vector(ty, 0),
            false => smallvec![self.constant_scalar(ty, 0)],
        }
    }

    fn held_for(&mut self, var: Var, value: Value) -> Held {
        if self.varying.var(var) || !self.is_scalar(value) {
            self.vector(value)
        } else {
            smallvec![self.scalar(value)]
        }
    }

    fn define(&mut self, value: Value, held: Held) {
        self.held.insert(value, held);
    }

    fn test(&mut self, condition: Value) -> FlagTest<Instruction> {
        self.flag_test(condition)
    }

    fn select(&mut self, stmt: &Stmt) {
        match stmt {
            Stmt::Let(value) => {
                let held = self.operation(*value);
                self.define(*value, held);
            }
            Stmt::Load(values, access) => self.load(values, access),
            Stmt::Store(access, values) => self.store(access, values[0]),
            Stmt::Atomic(previous, op, access, operand) => self.atomic(*previous, *op, access, *operand),
            Stmt::Shuffle(result, value, lane) if !self.is_scalar(*result) => {
                let [vector, lanes] = [*value, *lane].map(|operand| self.vector(operand)[0]);
                let permuted = self.binary(vpermd, lanes, vector);
                self.define(*result, smallvec![permuted]);
            }
            Stmt::Shuffle(result, value, _) => {
                let first = match self.is_scalar(*value) {
                    true => self.scalar(*value),
                    false => {
                        let vector = self.vector(*value)[0];
                        self.first_lane(Ty::U32, vector)
                    }
                };
                self.define(*result, smallvec![first]);
            }
            Stmt::Ballot(words, vote) => {
                let bits = self.mask_bits(*vote);
                self.define(words[0], smallvec![bits]);
            }
            Stmt::Barrier(_) => {
                self.code.perform(Operation { clobbers: Clobbers::Suspends, ..Operation::of(&[]) })
            }
            _ => unreachable!("vectorising leaves no {stmt:?}"),
        }
    }
}

/// The size of the general register that holds a number.
pub fn general_size(ty: Ty) -> OperandSize {
    if ty.bits() == 64 { Qword } else { Dword }
}

/// The first of two opcodes for a type of 32 bits, and the second for one of 64.
pub fn by_width(ty: Ty, opcodes: [Opcode; 2]) -> Opcode {
    opcodes[usize::from(ty.bits() == 64)]
}

impl<'a> X86Selector<'a> {
    pub fn new(kernel: &'a Kernel, isa: Isa, layout: &'a ScratchLayout) -> Self {
        Self {
            kernel,
            isa,
            size: isa.size(),
            layout,
            varying: Varying::of(kernel),
            code: Code::new(),
            constants: vec![],
            constant_offsets: FxHashMap::default(),
            tables: IdMap::default(),
            held: IdMap::default(),
        }
    }

    pub fn is_avx512(&self) -> bool {
        self.isa == Isa::Avx512
    }

    /// Whether its own place is a general register.
    pub fn is_scalar(&self, value: Value) -> bool {
        !self.varying.value(value) && !self.kernel[value].ty.is_float()
    }

    pub fn compute(&mut self, instruction: Instruction) -> VReg {
        self.code.compute(instruction.result_class(), Operation::of(&[instruction]))
    }

    /// For an instruction that reads its result's register too, which starts as a copy of `first`.
    pub fn compute_over(&mut self, first: VReg, instruction: Instruction) -> VReg {
        self.code.compute(first.class(), Operation::of(&[instruction]).placed(Placement::Over(first)))
    }

    pub fn fetch(&mut self, instruction: Instruction) -> VReg {
        self.code.fetch(instruction.result_class(), Operation::of(&[instruction]))
    }

    pub fn perform(&mut self, instruction: Instruction) {
        self.code.perform(Operation::of(&[instruction]));
    }

    /// An instruction on one whole vector.
    pub fn unary(&mut self, opcode: Opcode, a: impl Into<Operand>) -> VReg {
        self.compute(asm!(opcode, self.size, RESULT, a))
    }

    /// The same on two, or on one and an immediate.
    pub fn binary(&mut self, opcode: Opcode, a: VReg, b: impl Into<Operand>) -> VReg {
        self.compute(asm!(opcode, self.size, RESULT, a, b))
    }

    /// The registers of a vector of this type, each of which `make` makes from its number.
    pub fn each_part(&mut self, ty: Ty, mut make: impl FnMut(&mut Self, usize) -> VReg) -> Held {
        let parts = if ty.bits() == 64 && self.isa != Isa::Scalar { 2 } else { 1 };
        (0..parts).map(|part| make(self, part)).collect()
    }

    pub fn in_constants(&mut self, bytes: Vec<u8>) -> MemoryOperand {
        let constants = &mut self.constants;
        let offset = self.constant_offsets.entry(bytes).or_insert_with_key(|bytes| {
            let offset = constants.len();
            constants.extend(bytes);
            constants.resize(constants.len().next_multiple_of(CONSTANT_ALIGNMENT), 0);
            offset
        });
        MemoryOperand::in_image(*offset)
    }

    /// A vector of 32-bit words, from each one's number.
    pub fn words(&mut self, word: impl Fn(u32) -> u32) -> MemoryOperand {
        let count = self.isa.vector_bytes() as u32 / 4;
        self.in_constants((0..count).flat_map(|number| word(number).to_le_bytes()).collect())
    }

    /// A vector that has these bits in every lane.
    pub fn splat(&mut self, ty: Ty, bits: u64) -> MemoryOperand {
        self.words(|number| (if ty.bits() == 64 { bits >> (32 * (number % 2)) } else { bits }) as u32)
    }

    pub fn constant_vector(&mut self, ty: Ty, bits: u64) -> Held {
        let is_bool = ty == Ty::Bool;
        let memory = self.splat(ty, if is_bool { bits.wrapping_neg() } else { bits });
        self.each_part(ty, |own, _| {
            own.unary(if is_bool && own.is_avx512() { kmovw } else { vmovups }, memory)
        })
    }

    pub fn constant_scalar(&mut self, ty: Ty, bits: u64) -> VReg {
        match immediate(ty, bits) {
            Some(immediate) => self.compute(asm!(mov_imm, general_size(ty), RESULT, immediate)),
            None => {
                let memory = self.splat(ty, bits);
                self.compute(asm!(mov, Qword, RESULT, memory))
            }
        }
    }

    /// Some bytes of the scratch memory that the whole workgroup shares.
    pub fn in_workgroup(&self, offset: usize) -> MemoryOperand {
        MemoryOperand::at(
            if self.kernel.cooperates.is_some() { registers::WORKGROUP } else { registers::FRAME },
            offset,
        )
    }

    /// A uniform integer or `Bool`, in a general register.
    pub fn scalar(&mut self, value: Value) -> VReg {
        let Def { ty, op, .. } = self.kernel[value];
        let memory = match op {
            Op::Const(bits) => return self.constant_scalar(ty, bits),
            Op::Param(word) => self.in_workgroup(4 * word as usize),
            Op::Builtin(_) => MemoryOperand::at(registers::FRAME, self.layout.header + header::NUMBER),
            _ => return self.held[value][0],
        };
        self.compute(asm!(mov, general_size(ty), RESULT, memory))
    }

    /// Any value, with a copy in each lane if it is uniform.
    pub fn vector(&mut self, value: Value) -> Held {
        let Def { ty, op, .. } = self.kernel[value];
        match op {
            Op::Const(bits) => self.constant_vector(ty, bits),
            Op::Param(word) => self.broadcast(ty, self.in_workgroup(4 * word as usize).into()),
            Op::Builtin(Builtin::SubgroupLane) => {
                let numbers = self.words(|number| number);
                smallvec![self.unary(vmovups, numbers)]
            }
            _ if !self.is_scalar(value) => self.held[value].clone(),
            _ if ty == Ty::Bool => smallvec![self.uniform_mask(value)],
            _ => {
                let scalar = self.scalar(value);
                let first = self.compute(asm!(by_width(ty, [vmovd, vmovq]), Xmm, RESULT, scalar));
                self.broadcast(ty, first.into())
            }
        }
    }

    /// One register of a number's vector, or a constant where it lies in memory.
    pub fn part(&mut self, value: Value, part: usize) -> Operand {
        match self.kernel.constant(value) {
            Some(bits) => self.splat(self.kernel[value].ty, bits).into(),
            None => self.vector(value)[part].into(),
        }
    }

    pub fn broadcast_opcode(&self, ty: Ty) -> Opcode {
        by_width(ty, [vpbroadcastd, if self.is_avx512() { vpbroadcastq } else { vpbroadcastq_vex }])
    }

    /// Copies of a vector's first lane, or of a number in memory that never changes.
    pub fn broadcast(&mut self, ty: Ty, first: Operand) -> Held {
        self.each_part(ty, |own, _| own.unary(own.broadcast_opcode(ty), first))
    }

    pub fn first_lane(&mut self, ty: Ty, vector: VReg) -> VReg {
        self.code.compute(
            regalloc2::RegClass::Int,
            Operation::of(&[asm!(by_width(ty, [vmovd_store, vmovq_store]), Xmm, RESULT, vector)]),
        )
    }

    /// A uniform result that no general instruction computes is taken from a vector.
    fn operation(&mut self, value: Value) -> Held {
        let ty = self.kernel[value].ty;
        if !self.is_scalar(value) {
            return self.vector_operation(value);
        }
        let scalar = self.scalar_operation(value).unwrap_or_else(|| {
            let vector = self.vector_operation(value)[0];
            if ty == Ty::Bool { self.first_bit(vector) } else { self.first_lane(ty, vector) }
        });
        smallvec![scalar]
    }
}

/// A constant as an instruction can hold it, which is extended by its sign.
pub fn immediate(ty: Ty, bits: u64) -> Option<i32> {
    if ty.bits() == 64 { i32::try_from(bits as i64).ok() } else { Some(bits as i32) }
}

/// The number and the distance to the left, if `a | b` is a rotation by a constant.
pub fn rotation(kernel: &Kernel, a: Value, b: Value) -> Option<(Value, i32)> {
    let ((Op::Binary(BinOp::Shl, x, left), Op::Binary(BinOp::Shr, same, right))
    | (Op::Binary(BinOp::Shr, same, right), Op::Binary(BinOp::Shl, x, left))) = (kernel[a].op, kernel[b].op)
    else {
        return None;
    };
    let ty = kernel[x].ty;
    let [left, right] = [kernel.constant(left)?, kernel.constant(right)?];
    (x == same && !ty.is_signed() && left + right == ty.bits().into() && left * right != 0)
        .then_some((x, left as i32))
}
