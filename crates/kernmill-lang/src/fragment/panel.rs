//! A shared tile, in a layout that every device's matrix units can load.

use kernmill_macros::device;

use super::Factor;
use crate::workgroup;

/// A matrix in shared memory, made of blocks of 16 by 16.
///
/// It is written and read four neighbours at a time, which keeps 16-bit elements in whole words.
pub struct Panel<T: 'static> {
    pub(super) vec4s: &'static mut [[T; 4]],
    /// How many blocks it has, down and across.
    pub(super) blocks: [usize; 2],
    /// The vec4s from one row to the next. Padding keeps a fragment's rows in different banks.
    pub(super) stride: usize,
}

#[device]
impl<T: Factor> Panel<T> {
    /// So many blocks down and across, zeroed. As with any shared memory, make it outside loops and branches.
    /// Each row takes 16 bytes more than its elements, or 32 in `f64`.
    #[track_caller]
    pub fn new(blocks: [usize; 2]) -> Self {
        let [x, y, z] = workgroup::size();
        assert!((x * y * z).is_multiple_of(32), "fragments need a workgroup of whole teams of 32 threads");
        let stride = 4 * blocks[1] + if T::BITS == 16 { 2 } else { 1 };
        Self { vec4s: workgroup::shared_slice(16 * blocks[0].max(1) * stride), blocks, stride }
    }

    /// Writes four elements of `row`, from the column `4 * four` on.
    #[track_caller]
    pub fn write(&mut self, [row, four]: [usize; 2], elements: [T; 4]) {
        let at = self.place(row, four);
        self.vec4s[at] = elements;
    }

    /// Reads what [`write`](Self::write) writes.
    #[track_caller]
    pub fn read(&self, [row, four]: [usize; 2]) -> [T; 4] {
        self.vec4s[self.place(row, four)]
    }

    #[track_caller]
    fn place(&self, row: usize, four: usize) -> usize {
        let rows = 16 * self.blocks[0];
        let fours = 4 * self.blocks[1];
        assert!(
            row < rows && four < fours,
            "the panel has {rows} rows of {fours} fours, but the place is [{row}, {four}]"
        );
        row * self.stride + four
    }

    /// The index of the vec4 at a block's corner. After a fault it is some other block's, so accesses stay in bounds.
    #[track_caller]
    pub(super) fn corner(&self, [down, across]: [usize; 2]) -> usize {
        let [rows, columns] = self.blocks;
        if down < rows && across < columns {
            16 * down * self.stride + 4 * across
        } else {
            panic!("the panel has {rows} by {columns} blocks, but the block is [{down}, {across}]")
        }
    }
}
