//! The ways from a tensor to shared memory: TMA, `cp.async`, and plain loads and stores of vectors or of elements.

use kernmill_lang::tile::{Registers, register, registers, unrolled};

use super::argument::LONGEST_TMA_AXIS;
use super::layout::{Coordinate, threads, uses_hopper, uses_mma};
use super::region::Placement;
use super::shared::{CHUNK_BYTES, PANEL_BYTES, is_padded, is_set, run_len};
use super::{Multiplicand, Region, Shared, instructions};
use crate::{device, workgroup};

/// TMA copies a box of so many lines of one panel. It is fixed, so that the host need not know the kernel's tiles.
pub const BOX_LINES: usize = 64;

/// The addresses of one chunk, and how many of its bytes are within the tensor.
struct Chunk {
    to: u32,
    from: u64,
    bytes: u32,
}

#[device]
impl<T: Multiplicand, const M: usize, const N: usize> Region<'_, T, M, N> {
    /// Has every thread copy a part. With the layout of `mma`, the caller commits the copies and waits for them.
    #[track_caller]
    pub(super) fn start_copy(&self, to: &mut Shared<T, M, N>) {
        let has_chunks = is_set(self.placement.has_aligned_lines)
            && (to.line_len() * T::BYTES).is_multiple_of(CHUNK_BYTES);
        if uses_mma() && has_chunks && self.placement.starts_on_chunk {
            self.copy_chunks(to);
        } else if self.has_whole_runs() {
            self.store_runs(self.load_runs(to), to);
        } else {
            self.copy_elements(0, to);
        }
    }

    #[track_caller]
    fn copy_elements(&self, first_row: usize, to: &mut Shared<T, M, N>) {
        to.fill_from_row(first_row, |[row, column]| {
            self.placement.element(self.elements, row, Coordinate { corner: 0, within: column })
        });
    }

    /// Whether it can be copied as runs, each of which is all within the tensor or all beyond it.
    #[inline(always)]
    pub(super) fn has_whole_runs(&self) -> bool {
        is_padded::<T>() && is_set(self.placement.ends_on_chunk)
    }

    /// The offset of this thread's run of this number, and whether that is within the tensor.
    fn place_of_run(&self, tile: &Shared<T, M, N>, round: usize) -> (usize, bool) {
        let ([row, column], exists) = tile.own_run(round);
        let is_within = exists & (row < self.placement.rows) & (column < self.placement.columns);
        (self.placement.offset(row, Coordinate { corner: 0, within: column }), is_within)
    }

    /// Loads each of this thread's runs as one vector. It takes no branch, so all start before any is waited for.
    pub(super) fn load_runs(&self, tile: &Shared<T, M, N>) -> Registers<Registers<T>> {
        let len = run_len::<T>();
        registers(Shared::<T, M, N>::rounds(), |round| {
            let (offset, is_within) = self.place_of_run(tile, round);
            let first = if is_within { offset } else { 0 } / len * len;
            // SAFETY: the run is within the tensor, or is the buffer's first.
            registers(len, |k| unsafe { *self.elements.get_unchecked(first + k) })
        })
    }

    /// Fills the tile from what [`load_runs`](Self::load_runs) gave.
    #[track_caller]
    pub(super) fn store_runs(&self, runs: Registers<Registers<T>>, to: &mut Shared<T, M, N>) {
        if self.placement.starts_on_chunk {
            unrolled(0..Shared::<T, M, N>::rounds(), |round| {
                let (_, is_within) = self.place_of_run(to, round);
                if is_within {
                    to.set_own_run(round, register(runs, round));
                } else {
                    to.set_own_run(round, registers(run_len::<T>(), |_| T::ZERO));
                }
            });
        } else {
            self.copy_elements(0, to);
        }
    }

    /// Neighbouring threads take neighbouring chunks of a line.
    fn copy_chunks(&self, to: &Shared<T, M, N>) {
        let placement = self.placement;
        let (lines, line_len, line_stride) = match to.is_column_major() {
            true => (placement.columns, placement.rows, placement.column_stride),
            false => (placement.rows, placement.columns, placement.row_stride),
        };
        let chunk_len = CHUNK_BYTES / T::BYTES;
        let chunks_in_line = to.line_len() / chunk_len;
        let chunks = to.lines() * chunks_in_line;
        let (shared, global) = (to.address(), instructions::global_address(self.elements));
        let chunk = |number: usize| {
            let (line, along) = (number / chunks_in_line, number % chunks_in_line * chunk_len);
            let (row, column) = if to.is_column_major() { (along, line) } else { (line, along) };
            let offset = line.wrapping_mul(line_stride).wrapping_add(placement.start).wrapping_add(along);
            let len = if line < lines { line_len.saturating_sub(along).min(chunk_len) } else { 0 };
            Chunk {
                to: shared + (to.cell(Coordinate::of(row), Coordinate::of(column)) * T::BYTES) as u32,
                from: global.wrapping_add((offset as u64).wrapping_mul(T::BYTES as u64)),
                bytes: (len * T::BYTES) as u32,
            }
        };

        // If so, a thread's next chunk is always the same number of lines on.
        let is_regular = threads().is_multiple_of(chunks_in_line) && chunks.is_multiple_of(threads());
        if is_regular && (lines >= to.lines()) & (line_len >= to.line_len()) {
            let mut from = chunk(workgroup::thread_index()).from;
            let step = threads() / chunks_in_line;
            // The swizzle repeats after eight lines, and so after this many rounds.
            let period = 8 >> step.trailing_zeros().min(3);
            #[unroll]
            for round in 0..chunks / threads() {
                let like = chunk(round % period * threads() + workgroup::thread_index());
                let to = like.to + (round / period * period * step * PANEL_BYTES) as u32;
                // SAFETY: the chunk is within the tile and the tensor.
                unsafe { instructions::copy_async(to, from, CHUNK_BYTES as u32) };
                from = from.wrapping_add((line_stride as u64).wrapping_mul((step * T::BYTES) as u64));
            }
        } else {
            #[unroll(never)]
            for round in 0..chunks.div_ceil(threads()) {
                let number = round * threads() + workgroup::thread_index();
                if number < chunks {
                    let Chunk { to, from, bytes } = chunk(number);
                    // SAFETY: the chunk is within the tile, and what is read of it is within the tensor.
                    unsafe { instructions::copy_async(to, from, bytes) };
                }
            }
        }
    }

    pub(super) fn fits_tma(&self) -> bool {
        let lines = if is_set(self.placement.is_column_major) { N } else { M };
        uses_hopper() && is_set(self.tma.exists) && lines.is_multiple_of(BOX_LINES)
    }

    /// # Safety
    /// It [fits](Self::fits_tma), and one thread calls this once nothing reads `to`, whose barrier is between phases.
    pub(super) unsafe fn start_tma(&self, to: &Shared<T, M, N>) {
        let width = PANEL_BYTES / T::BYTES;
        let panels = to.line_len().div_ceil(width);
        // TMA can start only on a chunk. Otherwise it copies nothing, and the tile is corrected.
        let along = if self.placement.starts_on_chunk { self.tma.along } else { LONGEST_TMA_AXIS as u32 };
        let (first, second, third) = self.tma.matrix;
        let address = to.address();
        // SAFETY: each box is within the tile.
        unsafe {
            instructions::mbarrier_expect_bytes(
                to.arrival.barrier,
                (panels * to.lines() * PANEL_BYTES) as u32,
            );
            #[unroll]
            for panel in 0..panels {
                #[unroll]
                for part in 0..to.lines() / BOX_LINES {
                    let line = part * BOX_LINES;
                    instructions::tma_load(
                        address + ((panel * to.lines() + line) * PANEL_BYTES) as u32,
                        self.tma.map,
                        [along + (panel * width) as u32, self.tma.line + line as u32, first, second, third],
                        to.arrival.barrier,
                    );
                }
            }
        }
    }

    /// Mends the rare cases that TMA cannot get right: a start within a chunk, or rows to leave out.
    #[track_caller]
    pub(super) fn correct_tma(&self, to: &mut Shared<T, M, N>) {
        let Placement { starts_on_chunk, rows, .. } = self.placement;
        if !starts_on_chunk || self.tma.is_clipped && rows < self.tma.rows.min(M) {
            to.wait();
            self.copy_elements(if starts_on_chunk { rows } else { 0 }, to);
            instructions::publish_writes();
        }
    }
}
