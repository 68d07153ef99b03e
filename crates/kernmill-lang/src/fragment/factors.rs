//! The two sides of a product.
//!
//! Each holds its elements in every form that some way of multiplying needs. The forms that a kernel does not
//! use are dead code.

use kernmill_macros::device;

use super::{Factor, Panel, cooperative, pieces, seat, together, units};
use crate::ptx;

/// The left side of a product.
#[derive(Clone, Copy)]
pub struct Left<T>(pub(super) Side<T>);

/// The right side of a product.
#[derive(Clone, Copy)]
pub struct Right<T>(pub(super) Side<T>);

/// Its outer axis is the rows on the left, and the columns on the right.
#[derive(Clone, Copy)]
pub(super) struct Side<T> {
    /// The whole lines that meet in this thread's sums, of which the left needs two.
    pub lines: [[T; 16]; 4],
    /// For `mma` on wide elements: on two lines eight apart, four elements four apart.
    pub spread: [[T; 4]; 2],
    /// Pairs of narrow elements for `mma`, or else cooperative matrices. Either way they are quarters, with
    /// the outer axis fastest.
    pub words: [u32; 4],
}

#[device]
impl<T: Factor> Left<T> {
    /// The panel's block at `[down, across]`.
    #[track_caller]
    pub fn load(panel: &Panel<T>, block: [usize; 2]) -> Self {
        Self(load(panel, block, true, true))
    }

    /// The transpose of that block.
    #[track_caller]
    pub fn load_transposed(panel: &Panel<T>, block: [usize; 2]) -> Self {
        Self(load(panel, block, true, false))
    }
}

#[device]
impl<T: Factor> Right<T> {
    /// The panel's block at `[down, across]`.
    #[track_caller]
    pub fn load(panel: &Panel<T>, block: [usize; 2]) -> Self {
        Self(load(panel, block, false, false))
    }

    /// The transpose of that block.
    #[track_caller]
    pub fn load_transposed(panel: &Panel<T>, block: [usize; 2]) -> Self {
        Self(load(panel, block, false, true))
    }
}

/// The panel's rows are the lines if `by_rows`, and otherwise its columns are.
#[device]
#[track_caller]
fn load<T: Factor>(panel: &Panel<T>, block: [usize; 2], left: bool, by_rows: bool) -> Side<T> {
    together();
    let (corner, (group, member), stride) = (panel.corner(block), seat(), panel.stride);
    // Each coordinate comes as a count of fours and the rest, so that the constant parts stay apart.
    let element = |outer: [usize; 2], inner: [usize; 2]| {
        let (row, column) = if by_rows { (outer, inner) } else { (inner, outer) };
        // SAFETY: it is within the block.
        let four =
            unsafe { panel.fours.get_unchecked(corner + row[1] * stride + 4 * row[0] * stride + column[0]) };
        four[column[1]]
    };
    let line = |k: usize| match left {
        true => [group / 4 + k % 2 * 2, group % 4],
        false => [member / 2 + k / 2 * 2, member % 2 * 2 + k % 2],
    };
    let mut side = Side { lines: [[T::ZERO; 16]; 4], spread: [[T::ZERO; 4]; 2], words: [0; 4] };
    if pieces::<T>() > 0 {
        side.words = load_pieces(panel, corner, left, by_rows);
    } else if T::BITS == 16 && units()[0] > 0 {
        let (near, far) = (8 * (group / 2 % 2), 8 * (group / 4));
        let (row, column) = if by_rows { (near, far) } else { (far, near) };
        let at = corner + (row + 4 * (group % 2) + member) * stride + column / 4;
        ptx::require("sm_80", "7.0");
        // SAFETY: each thread names 16 aligned bytes of the block.
        unsafe {
            ptx::inline(
                ".reg .b32 at; add.u32 at, $1, $2; ldmatrix.sync.aligned.m8n8.x4$3.shared.b16 $0, [at];",
                (&mut side.words, &*panel.fours, 8 * at as u32, if by_rows { "" } else { ".trans" }),
            );
        }
    } else {
        side.spread = std::array::from_fn(|i| {
            std::array::from_fn(|j| element([group / 4 + 2 * i, group % 4], [j, member]))
        });
        if T::BITS < 64 || units()[0] == 0 {
            side.lines = std::array::from_fn(|i| std::array::from_fn(|k| element(line(i), [k / 4, k % 4])));
        }
    }
    side
}

/// The panel is an array of pairs to WGSL, and SPIR-V counts in those.
#[device]
#[track_caller]
fn load_pieces<T: Factor>(panel: &Panel<T>, corner: usize, left: bool, by_rows: bool) -> [u32; 4] {
    let (count, side) = (pieces::<T>(), units()[1]);
    let (role, order) = (if left { "A" } else { "B" }, if left == by_rows { "T" } else { "" });
    std::array::from_fn(|k| {
        let (row, column, mut piece) = if by_rows { (k % 2, k / 2, 0) } else { (k / 2, k % 2, 0) };
        if row < count && column < count {
            let at = 2 * (corner + row * side * panel.stride) + column * side / 2;
            let operands = (&mut piece, order, side, role, &*panel.fours, at as u32, 2 * panel.stride as u32);
            cooperative(role, "coopLoad$1<coop_mat$2x$2<f16, $3>>(&$4[$5], u32($6))", operands);
        }
        piece
    })
}
