//! Shared memory in a layout that every device's matrix units can load.

use kernmill_macros::device;

use super::Factor;
use crate::workgroup;

/// A matrix in shared memory, made of blocks of 16 by 16.
///
/// It is written and read four neighbours at a time, which keeps 16-bit elements in whole words.
pub struct Panel<T: 'static> {
    pub(super) fours: &'static mut [[T; 4]],
    pub(super) blocks: [usize; 2],
    /// The fours from one row to the next. Padding keeps a fragment's rows in different banks.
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
        Self { fours: workgroup::shared_slice(16 * blocks[0].max(1) * stride), blocks, stride }
    }

    /// Writes four elements of `row`, from the column `4 * four` on.
    #[track_caller]
    pub fn write(&mut self, [row, four]: [usize; 2], elements: [T; 4]) {
        let at = self.place(row, four);
        self.fours[at] = elements;
    }

    /// Reads what [`write`](Self::write) writes.
    #[track_caller]
    pub fn read(&self, [row, four]: [usize; 2]) -> [T; 4] {
        self.fours[self.place(row, four)]
    }

    #[track_caller]
    fn place(&self, row: usize, four: usize) -> usize {
        let [rows, fours] = [16 * self.blocks[0], 4 * self.blocks[1]];
        assert!(
            row < rows && four < fours,
            "the panel has {rows} rows of {fours} fours, but the place is [{row}, {four}]"
        );
        row * self.stride + four
    }

    /// The four at a block's corner. After a fault it is some block's, so what follows stays in the panel.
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
