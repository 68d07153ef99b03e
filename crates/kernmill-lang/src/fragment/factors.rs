//! The A and B fragments of a product, and how they are loaded from shared memory.
//!
//! Each has a field for every implementation. Those that a kernel does not use are dead code.

use kernmill_macros::device;

use super::{
    Factor, MmaLane, Panel, cooperative, matrices_per_side, matrix_side, mma_lane, mma_target, together,
};
use crate::ptx;

/// The A fragment: the left side of a product.
#[derive(Clone, Copy)]
pub struct Left<T>(pub(super) FactorRegisters<T>);

/// The B fragment: the right side of a product.
#[derive(Clone, Copy)]
pub struct Right<T>(pub(super) FactorRegisters<T>);

/// One thread's part of a fragment. A *line* runs along K, so it is a row of A or a column of B.
#[derive(Clone, Copy)]
pub(super) struct FactorRegisters<T> {
    /// For plain code: the whole lines that meet in this thread's part of the accumulator. A needs only two.
    pub lines: [[T; 16]; 4],
    /// For `mma` on 32 or 64 bits: on each of two lines that are eight apart, four elements that are four apart.
    pub strided: [[T; 4]; 2],
    /// For `mma` on 16 bits, pairs of elements; or else cooperative matrices. Either way there is one for each quarter
    /// of the fragment, with K the slower axis.
    pub words: [u32; 4],
}

/// Which fragment is being loaded, and how its block lies in shared memory.
#[derive(Clone, Copy)]
struct FactorLoad {
    is_a: bool,
    /// The block's rows run along K. Otherwise its columns do.
    is_k_major: bool,
}

#[device]
impl<T: Factor> Left<T> {
    /// The panel's block at `[down, across]`.
    #[track_caller]
    pub fn load(panel: &Panel<T>, block: [usize; 2]) -> Self {
        Self(load(panel, block, FactorLoad { is_a: true, is_k_major: true }))
    }

    /// The transpose of that block.
    #[track_caller]
    pub fn load_transposed(panel: &Panel<T>, block: [usize; 2]) -> Self {
        Self(load(panel, block, FactorLoad { is_a: true, is_k_major: false }))
    }
}

#[device]
impl<T: Factor> Right<T> {
    /// The panel's block at `[down, across]`.
    #[track_caller]
    pub fn load(panel: &Panel<T>, block: [usize; 2]) -> Self {
        Self(load(panel, block, FactorLoad { is_a: false, is_k_major: false }))
    }

    /// The transpose of that block.
    #[track_caller]
    pub fn load_transposed(panel: &Panel<T>, block: [usize; 2]) -> Self {
        Self(load(panel, block, FactorLoad { is_a: false, is_k_major: true }))
    }
}

#[device]
#[track_caller]
fn load<T: Factor>(panel: &Panel<T>, block: [usize; 2], kind: FactorLoad) -> FactorRegisters<T> {
    together();
    let corner = panel.corner(block);
    let MmaLane { group, member } = mma_lane();
    let stride = panel.stride;
    // Each coordinate comes as a count of fours and the rest, so that its constant part can fold into the address.
    let element = |line: [usize; 2], k: [usize; 2]| {
        let (row, column) = if kind.is_k_major { (line, k) } else { (k, line) };
        // SAFETY: it is within the block.
        let vec4 =
            unsafe { panel.vec4s.get_unchecked(corner + row[1] * stride + 4 * row[0] * stride + column[0]) };
        vec4[column[1]]
    };
    let own_line = |i: usize| match kind.is_a {
        true => [group / 4 + i % 2 * 2, group % 4],
        false => [member / 2 + i / 2 * 2, member % 2 * 2 + i % 2],
    };
    let mut registers =
        FactorRegisters { lines: [[T::ZERO; 16]; 4], strided: [[T::ZERO; 4]; 2], words: [0; 4] };
    if matrices_per_side::<T>() > 0 {
        registers.words = load_cooperative(panel, corner, kind);
    } else if T::BITS == 16 && mma_target() > 0 {
        // Each run of eight lanes names the eight rows of one quarter.
        let first_line = 8 * (group / 2 % 2);
        let first_k = 8 * (group / 4);
        let (row, column) = if kind.is_k_major { (first_line, first_k) } else { (first_k, first_line) };
        let at = corner + (row + 4 * (group % 2) + member) * stride + column / 4;
        ptx::require("sm_80", "7.0");
        // SAFETY: each thread names 16 aligned bytes of the block.
        unsafe {
            ptx::inline(
                ".reg .b32 at; add.u32 at, $1, $2; ldmatrix.sync.aligned.m8n8.x4$3.shared.b16 $0, [at];",
                (
                    &mut registers.words,
                    &*panel.vec4s,
                    8 * at as u32,
                    if kind.is_k_major { "" } else { ".trans" },
                ),
            );
        }
    } else {
        registers.strided = std::array::from_fn(|i| {
            std::array::from_fn(|j| element([group / 4 + 2 * i, group % 4], [j, member]))
        });
        if T::BITS < 64 || mma_target() == 0 {
            registers.lines =
                std::array::from_fn(|i| std::array::from_fn(|k| element(own_line(i), [k / 4, k % 4])));
        }
    }
    registers
}

/// WGSL declares the panel as an array of pairs of `f16`, so the offset and the stride count in those.
#[device]
#[track_caller]
fn load_cooperative<T: Factor>(panel: &Panel<T>, corner: usize, kind: FactorLoad) -> [u32; 4] {
    let count = matrices_per_side::<T>();
    let side = matrix_side();
    let role = if kind.is_a { "A" } else { "B" };
    let order = if kind.is_a == kind.is_k_major { "T" } else { "" };
    std::array::from_fn(|quarter| {
        let (row, column) =
            if kind.is_k_major { (quarter % 2, quarter / 2) } else { (quarter / 2, quarter % 2) };
        let mut matrix = 0;
        if row < count && column < count {
            let at = 2 * (corner + row * side * panel.stride) + column * side / 2;
            let operands =
                (&mut matrix, order, side, role, &*panel.vec4s, at as u32, 2 * panel.stride as u32);
            cooperative(role, "coopLoad$1<coop_mat$2x$2<f16, $3>>(&$4[$5], u32($6))", operands);
        }
        matrix
    })
}
