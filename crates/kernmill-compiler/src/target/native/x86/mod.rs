//! x86-64, with AVX2 or AVX-512.
//!
//! | A value that is | Is held in |
//! |---|---|
//! | A uniform integer or `Bool` | A general register, with zeros above its width |
//! | Any float, or an integer that varies | A vector register, or two if it has 64 bits |
//! | A `Bool` that varies | A mask register, or with AVX2 a vector whose 32-bit lanes are all ones or all zeros |
//!
//! A uniform float is the same in every lane of its vector, so one table of instructions serves for all floats.

mod conversions;
mod emit;
pub mod encode;
mod gathers;
pub mod instruction;
mod masks;
mod memory;
pub mod opcodes;
mod scalars;
mod selector;
mod vectors;

use instruction::{OperandSize, Register};
use selector::X86Selector;

use super::blocks;
use super::executable::Image;
use super::frame::ScratchLayout;
use crate::ir::*;
use crate::passes::vectorise::{VectorUnit, Vectorised};
use crate::target::simd::Simd;

/// The registers that the allocator does not hand out.
mod registers {
    use regalloc2::{PReg, RegClass};

    use super::Register;

    /// `rax`. Like the other scratch registers, it holds nothing from one operation to the next.
    pub const SCRATCH: Register = Register::Fixed(0);
    pub const SCRATCH_MASK: Register = Register::Fixed(7);
    /// `rdx`, which is handed out, but which a wide product or a division destroys.
    pub const HIGH_HALF: Register = Register::Fixed(2);
    /// `rbx`: what the running vector adds to the offsets of its frame.
    pub const FRAME: Register = Register::Fixed(3);
    pub const STACK: Register = Register::Fixed(4);
    /// `rbp`: the start of the scratch memory, in a kernel that has several frames.
    pub const WORKGROUP: Register = Register::Fixed(5);

    pub fn physical(register: Register, class: RegClass) -> PReg {
        let Register::Fixed(number) = register else { unreachable!("it is one of the processor's own") };
        PReg::new(number.into(), class)
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Isa {
    /// One lane, with the instructions of AVX2.
    Scalar,
    Avx2,
    Avx512,
}

impl Isa {
    /// The widest that the processor has, unless a narrower one fits the rows of the kernel's workgroups better.
    pub(super) fn for_kernel(simd: Simd, kernel: &Kernel) -> Option<Self> {
        let width = kernel.workgroup[0];
        let is_one_row = width == kernel.workgroup_threads();
        let suits_eight =
            kernel.cooperates.is_some() && if is_one_row { width <= 8 } else { width % 16 == 8 };
        match simd {
            Simd::Avx512 if !suits_eight => Some(Self::Avx512),
            Simd::Avx512 | Simd::Avx2 => Some(Self::Avx2),
            Simd::Portable => None,
        }
    }

    fn size(self) -> OperandSize {
        match self {
            Self::Scalar => OperandSize::Xmm,
            Self::Avx2 => OperandSize::Ymm,
            Self::Avx512 => OperandSize::Zmm,
        }
    }

    fn vector_bytes(self) -> usize {
        4 * self.lanes().max(4) as usize
    }

    fn scratch_vector(self) -> Register {
        Register::Fixed(if self == Self::Avx512 { 31 } else { 15 })
    }
}

impl VectorUnit for Isa {
    fn lanes(&self) -> u32 {
        match self {
            Self::Scalar => 1,
            Self::Avx2 => 8,
            Self::Avx512 => 16,
        }
    }

    fn has_masks(&self) -> bool {
        *self == Self::Avx512
    }

    fn has(&self, op: Op, from: Ty, to: Ty, is_uniform: bool) -> bool {
        let is_avx512 = *self == Self::Avx512;
        match op {
            Op::Unary(UnOp::ReverseBits, _) => false,
            Op::Unary(UnOp::CountOnes, _) => is_uniform,
            Op::Unary(UnOp::LeadingZeros, _) => is_uniform || is_avx512,
            Op::Unary(UnOp::Convert, _) if from.is_float() != to.is_float() => {
                let integer = if from.is_float() { to } else { from };
                is_avx512 || integer == Ty::I32 || (is_uniform && integer != Ty::U64)
            }
            Op::Binary(BinOp::MulHigh, ..) => is_uniform || from == Ty::U32,
            Op::Binary(BinOp::Min | BinOp::Max, ..) => is_uniform || is_avx512 || !from.is_wide_integer(),
            Op::Binary(BinOp::Shr, ..) => is_uniform || is_avx512 || from != Ty::I64,
            _ => true,
        }
    }
}

/// `None` if the kernel is far too large.
pub(super) fn compile(vectorised: &Vectorised, isa: Isa, layout: &ScratchLayout) -> Option<Image> {
    /// The allocator has room for two million registers, and a statement seldom needs more than ten.
    const MOST_STATEMENTS: usize = 50_000;
    let kernel = &vectorised.kernel;
    if size(&kernel.body) > MOST_STATEMENTS {
        return None;
    }
    let mut selector = X86Selector::new(kernel, isa, layout);
    blocks::build(vectorised, &mut selector);
    emit::emit(&selector.code, selector.constants, isa, layout, kernel.cooperates.is_some())
}
