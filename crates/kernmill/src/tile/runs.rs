//! A tile that is put together from runs of a matrix's rows, which `cp.async` can copy.

use super::layout::{Coordinate, threads, uses_mma};
use super::region::Placement;
use super::shared::{CHUNK_BYTES, is_set};
use super::trial::{any_place, trial};
use super::{Multiplicand, Shared, instructions};
use crate::{device, workgroup};

/// How many neighbours in a row [`Tensor::runs`](super::Tensor::runs) takes at a time.
pub const RUN_LEN: usize = 8;

/// A tile whose runs a closure locates. [`Tensor::runs`](super::Tensor::runs) makes one.
pub struct Runs<'a, T, const M: usize, const N: usize, F> {
    pub(super) elements: &'a [T],
    /// That of the whole matrix.
    pub(super) matrix: Placement,
    pub(super) locate: F,
}

#[device]
impl<T: Multiplicand, const M: usize, const N: usize, F: Fn([usize; 2]) -> Option<[usize; 2]>>
    Runs<'_, T, M, N, F>
{
    /// Where in the matrix the tile's element comes from, and whether it comes from anywhere.
    #[track_caller]
    #[inline(always)]
    fn origin(&self, [row, column]: [usize; 2]) -> ([usize; 2], bool) {
        let found = (self.locate)([row, column / RUN_LEN]);
        let [from_row, run] = found.unwrap_or([0; 2]);
        let exists =
            found.is_some() & (from_row < self.matrix.rows) & (run < self.matrix.columns.div_ceil(RUN_LEN));
        ([from_row, run.wrapping_mul(RUN_LEN) + column % RUN_LEN], exists)
    }

    #[track_caller]
    fn copy_elements(&self, to: &mut Shared<T, M, N>) {
        to.fill(|place| match self.origin(place) {
            ([row, column], true) => {
                self.matrix.element(self.elements, row, Coordinate { corner: 0, within: column })
            }
            _ => T::ZERO,
        });
    }

    /// How many bytes into the matrix a chunk of the tile starts, and how many of its bytes are there. This arithmetic is what
    /// bounds a convolution's speed.
    #[track_caller]
    #[inline(always)]
    fn chunk_origin(&self, row: usize, chunk: usize) -> (u64, u32) {
        let chunk_len = CHUNK_BYTES / T::BYTES;
        let chunks_in_run = RUN_LEN / chunk_len;
        let found = (self.locate)([row, chunk / chunks_in_run]);
        let [from_row, run] = found.unwrap_or([0; 2]);
        let from_chunk = if chunks_in_run == 1 {
            run
        } else {
            run.saturating_mul(chunks_in_run) | (chunk % chunks_in_run)
        };
        let Placement { rows, columns, row_stride, .. } = self.matrix;
        let in_last = if from_chunk == columns / chunk_len { columns % chunk_len * T::BYTES } else { 0 };
        let bytes = if from_chunk < columns / chunk_len { CHUNK_BYTES } else { in_last };
        let start_of_row = (from_row.wrapping_mul(row_stride) as u64).wrapping_mul(T::BYTES as u64);
        let offset = start_of_row.wrapping_add((from_chunk as u64).wrapping_mul(CHUNK_BYTES as u64));
        (offset, if found.is_some() & (from_row < rows) { bytes as u32 } else { 0 })
    }

    /// Neighbouring threads take neighbouring chunks of a row.
    #[track_caller]
    fn copy_chunks(&self, to: &Shared<T, M, N>) {
        let chunk_len = CHUNK_BYTES / T::BYTES;
        let chunks_in_row = N / chunk_len;
        let (shared, global) = (to.address(), instructions::global_address(self.elements));
        let thread = workgroup::thread_index();
        #[unroll]
        for round in 0..(M * chunks_in_row).div_ceil(threads()) {
            // In the first form the compiler sees that a thread keeps to one column.
            let [row, chunk] = if threads().is_multiple_of(chunks_in_row) {
                [round * (threads() / chunks_in_row) + thread / chunks_in_row, thread % chunks_in_row]
            } else {
                [(round * threads() + thread) / chunks_in_row, (round * threads() + thread) % chunks_in_row]
            };
            if (M * chunks_in_row).is_multiple_of(threads()) || row < M {
                let (offset, bytes) = self.chunk_origin(row, chunk);
                let cell = to.cell(Coordinate::of(row), Coordinate::of(chunk * chunk_len));
                // SAFETY: the chunk is within the tile, and what is read of it is within the matrix.
                unsafe {
                    instructions::copy_async_cached(
                        shared + (cell * T::BYTES) as u32,
                        global.wrapping_add(offset),
                        bytes,
                    )
                };
            }
        }
    }

    #[track_caller]
    pub(super) fn check_closure(&self) {
        trial(|| (self.locate)(any_place()).map_or([0; 3], |[row, run]| [1, row as u32, run as u32]));
    }

    /// The copy may still be running when this returns.
    #[track_caller]
    pub(super) fn copy_to(&self, tile: &mut Shared<T, M, N>) {
        let has_chunks = is_set(self.matrix.has_aligned_lines) && !is_set(self.matrix.is_column_major);
        if uses_mma() && has_chunks && RUN_LEN * T::BYTES >= CHUNK_BYTES {
            self.copy_chunks(tile);
        } else {
            self.copy_elements(tile);
        }
    }
}
