//! Loads in which the lanes' scalars do not lie side by side.

use regalloc2::VReg;
use smallvec::SmallVec;

use super::instruction::{Instruction, MemoryOperand, OperandSize::*, asm};
use super::opcodes::Opcode::*;
use super::registers::{FRAME, SCRATCH_MASK};
use super::selector::{RESULT, X86Selector, by_width};
use crate::ir::*;
use crate::passes::vectorise::VectorUnit;
use crate::target::native::blocks::Held;
use crate::target::native::code::{Operation, Placement, VECTOR};
use crate::target::native::frame::header;

/// The 32-bit lanes of a *block*, which is the 128 bits that most shuffles stay within.
const BLOCK_LANES: usize = 4;

impl<'a> X86Selector<'a> {
    /// Words that lie `stride` apart. It loads all that lies from the first to the last, and nothing beyond.
    pub(super) fn load_strided(&mut self, start: MemoryOperand, stride: u32) -> VReg {
        let lanes = self.isa.lanes();
        let span = (lanes - 1) * stride + 1;
        let mut result = None;
        for nominal in (0..span).step_by(lanes as usize) {
            let first = nominal.min(span - lanes);
            let loaded = self.fetch(asm!(vmovups, self.size, RESULT, start.plus(4 * first as usize)));
            let source = |lane: u32| (lane * stride).checked_sub(first).filter(|&word| word < lanes);
            result = Some(match result {
                Some(earlier) if self.is_avx512() => {
                    let order = self.words(|lane| source(lane).map_or(lane, |word| lanes + word));
                    let order = self.unary(vmovups, order);
                    self.compute_over(earlier, asm!(vpermt2d, Zmm, RESULT, order, loaded))
                }
                _ => {
                    let order = self.words(|lane| source(lane).unwrap_or(0));
                    let order = self.unary(vmovups, order);
                    let placed = self.binary(vpermd, order, loaded);
                    let own_lanes: i32 =
                        (0..lanes).map(|lane| i32::from(source(lane).is_some()) << lane).sum();
                    result.map_or(placed, |earlier| {
                        self.compute(asm!(vpblendd, Ymm, RESULT, earlier, placed, own_lanes))
                    })
                }
            });
        }
        result.expect("a span has words")
    }

    /// By the processor's own instruction, which clears its mask as it goes.
    pub(super) fn gather(&mut self, ty: Ty, access: &Access) -> Held {
        let (index, offset) = self.without_offset(access, access.at);
        let indices = self.vector(index)[0];
        let start = self.start_of(access.memory).plus(offset);
        self.each_part(ty, |own, part| {
            let address = start.indexed(own.half(indices, part), access.size);
            let mask = own.mask_of_part(access.guard, ty, part);
            let clear = asm!(vpxor, Xmm, RESULT, RESULT, RESULT);
            let sequence = if own.is_avx512() {
                let gather = asm!(by_width(ty, [vpgatherdd, vpgatherdq]), Zmm, RESULT, address);
                [
                    asm!(kmovw, Dword, SCRATCH_MASK, mask),
                    clear,
                    Instruction { mask: Some(SCRATCH_MASK), ..gather },
                ]
            } else {
                let scratch = own.isa.scratch_vector();
                [
                    asm!(vmovups, Ymm, scratch, mask),
                    clear,
                    asm!(by_width(ty, [vpgatherdd_vex, vpgatherdq_vex]), Ymm, RESULT, address, scratch),
                ]
            };
            own.code.fetch(VECTOR, Operation::of(&sequence).placed(Placement::Apart))
        })
    }

    /// Puts an access's indices in the frame, and gives a way to find each lane's address.
    fn lane_addresses(&mut self, access: &Access) -> impl Fn(&mut Self, usize) -> MemoryOperand + use<'a> {
        let in_frame = MemoryOperand::at(FRAME, self.layout.header + header::LANES);
        let indices = self.vector(access.at)[0];
        self.perform(asm!(vmovups_store, self.size, in_frame, indices));
        let start = self.start_of(access.memory);
        let size = access.size;
        move |own, lane| start.indexed(own.fetch(asm!(mov, Dword, RESULT, in_frame.plus(4 * lane))), size)
    }

    /// A vector of the blocks that `make` makes from the number of each one's first lane.
    fn of_blocks(&mut self, mut make: impl FnMut(&mut Self, usize) -> VReg) -> VReg {
        let first = make(self, 0);
        (1..self.isa.lanes() as usize / BLOCK_LANES).fold(first, |whole, number| {
            let block = make(self, number * BLOCK_LANES);
            self.compute(asm!(vinserti128, self.size, RESULT, whole, block, number as i32))
        })
    }

    /// Scalars of 1 or 2 bytes, which no instruction gathers.
    pub(super) fn gather_narrow(&mut self, access: &Access) -> VReg {
        let address_of = self.lane_addresses(access);
        let opcode = if access.size == 1 { vpinsrb } else { vpinsrw };
        let zeros = self.constant_vector(Ty::U32, 0)[0];
        self.of_blocks(|own, first| {
            (0..BLOCK_LANES).fold(zeros, |block, lane| {
                let address = address_of(own, first + lane);
                own.fetch(asm!(opcode, Xmm, RESULT, block, address, 4 * lane as i32 / i32::from(access.size)))
            })
        })
    }

    /// Two or four neighbouring words in each lane. One load for each lane and a transposition take less time than so many gathers.
    pub(super) fn gather_neighbours(&mut self, values: &[Value], access: &Access) {
        let address_of = self.lane_addresses(access);
        let words: SmallVec<[VReg; 4]> = if values.len() == 2 {
            let [first, second] = [0, 2].map(|lane| {
                self.of_blocks(|own, first| {
                    let address = address_of(own, first + lane);
                    let low = own.fetch(asm!(vmovq, Xmm, RESULT, address));
                    let address = address_of(own, first + lane + 1);
                    own.fetch(asm!(vmovhps, Xmm, RESULT, low, address))
                })
            });
            [0b10_00_10_00, 0b11_01_11_01].map(|words| self.shuffle(first, second, words))[..].into()
        } else {
            let [a, b, c, d] = [0, 1, 2, 3].map(|lane| {
                self.of_blocks(|own, first| {
                    let address = address_of(own, first + lane);
                    own.fetch(asm!(vmovups, Xmm, RESULT, address))
                })
            });
            let interleaved =
                [vunpcklps, vunpckhps].map(|opcode| [self.binary(opcode, a, b), self.binary(opcode, c, d)]);
            let in_order = interleaved.map(|[first, second]| {
                [0b01_00_01_00, 0b11_10_11_10].map(|words| self.shuffle(first, second, words))
            });
            in_order.as_flattened().into()
        };
        for (&value, register) in values.iter().zip(words) {
            self.define_loaded(value, [register][..].into());
        }
    }

    /// In each block, two words of `first` and then two of `second`. Each two bits of `words` choose one.
    fn shuffle(&mut self, first: VReg, second: VReg, words: i32) -> VReg {
        self.compute(asm!(vshufps, self.size, RESULT, first, second, words))
    }
}
