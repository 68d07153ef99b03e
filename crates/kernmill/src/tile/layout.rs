//! Which of a tile's elements each thread holds.
//!
//! A thread has some rows and some columns, and holds the elements where those cross. There are two layouts.
//!
//! | Layout | Rows | Columns |
//! |---|---|---|
//! | That of `mma` and `wgmma`, which serves cooperative matrices too | A warp of 32 threads has 16 at a time. Each *quad* of four lanes has two of them, eight apart. | Two of every eight, by the lane's place in its quad |
//! | Plain | One at a time | All |
//!
//! In both, one product's result is laid out as the next one's left operand must be. If the workgroup has room for
//! more rows than the tile has, the spare threads hold *duplicates* of the first rows, which are never stored.

use kernmill_lang::tile::units;

use crate::{device, workgroup};

#[device]
#[inline(always)]
pub fn threads() -> usize {
    let [x, y, z] = workgroup::size();
    x * y * z
}

/// Whether PTX's `mma` and `cp.async` may be used.
#[device]
#[inline(always)]
pub fn uses_mma() -> bool {
    units()[0] > 0 && threads().is_multiple_of(32)
}

/// The side of WGSL's cooperative matrices, or zero if those are not used.
#[device]
#[inline(always)]
pub fn cooperative_side() -> usize {
    if threads().is_multiple_of(32) { units()[1] } else { 0 }
}

/// Whether tiles have the layout of `mma`.
#[device]
#[inline(always)]
pub fn has_quads() -> bool {
    uses_mma() || cooperative_side() > 0
}

/// Whether TMA and `wgmma` may be used.
#[device]
#[inline(always)]
pub fn uses_hopper() -> bool {
    uses_mma() && units()[2] > 0
}

#[device]
#[inline(always)]
pub fn lane() -> usize {
    workgroup::thread_index() % 32
}

/// How many rows the workgroup covers at a time.
#[device]
#[inline(always)]
pub fn band_height() -> usize {
    if has_quads() { threads() / 2 } else { threads() }
}

/// How many of a tile's rows each thread has.
#[device]
#[inline(always)]
pub fn own_rows(rows: usize) -> usize {
    rows.div_ceil(band_height()) * if has_quads() { 2 } else { 1 }
}

/// How many of a tile's columns each thread has.
#[device]
#[inline(always)]
pub fn own_columns(columns: usize) -> usize {
    if has_quads() { columns / 4 } else { columns }
}

/// A row or a column, as a multiple of eight and the rest. Kept apart, the first part folds into addresses.
#[derive(Clone, Copy)]
pub struct Coordinate {
    pub corner: usize,
    pub within: usize,
}

#[device]
impl Coordinate {
    #[inline(always)]
    pub fn of(whole: usize) -> Self {
        Self {
            corner: if uses_mma() { whole / 8 * 8 } else { whole },
            within: if uses_mma() { whole % 8 } else { 0 },
        }
    }

    #[inline(always)]
    pub fn whole(self) -> usize {
        self.corner + self.within
    }
}

/// The thread's row of number `i`, if the tile had no end.
#[device]
#[inline(always)]
fn unwrapped_row(i: usize) -> Coordinate {
    if has_quads() {
        let corner = workgroup::thread_index() / 32 * 16 + (i / 2 * band_height() + i % 2 * 8);
        Coordinate { corner, within: lane() / 4 }
    } else {
        Coordinate { corner: workgroup::thread_index() + i * band_height(), within: 0 }
    }
}

/// The thread's row of number `i`, in a tile of so many `rows`.
#[device]
#[inline(always)]
pub fn row(rows: usize, i: usize) -> Coordinate {
    let Coordinate { corner, within } = unwrapped_row(i);
    Coordinate { corner: if rows.is_multiple_of(band_height()) { corner } else { corner % rows }, within }
}

/// Whether that row is no duplicate.
#[device]
#[inline(always)]
pub fn owns_row(rows: usize, i: usize) -> bool {
    rows.is_multiple_of(band_height()) || unwrapped_row(i).corner < rows
}

/// The same for a user's action. The compiler takes it to differ between threads on every device, and so too any local
/// that the action changes.
#[device]
#[inline(always)]
pub fn acts_for_row(rows: usize, i: usize) -> bool {
    (workgroup::thread_index() < threads()) & owns_row(rows, i)
}

/// Whether this thread is the one that acts for a whole row, among those that share it.
#[device]
#[inline(always)]
pub fn leads_rows() -> bool {
    !has_quads() || lane().is_multiple_of(4)
}

/// The thread's column of number `j`.
#[device]
#[inline(always)]
pub fn column(j: usize) -> Coordinate {
    column_of_lane(lane(), j)
}

#[device]
#[inline(always)]
pub fn column_of_lane(lane: usize, j: usize) -> Coordinate {
    if has_quads() {
        Coordinate { corner: j / 2 * 8, within: lane % 4 * 2 + j % 2 }
    } else {
        Coordinate { corner: j, within: 0 }
    }
}
