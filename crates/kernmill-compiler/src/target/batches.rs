//! Cuts a launch's grid into *batches*, each of which one core of the CPU runs, and gives each core scratch memory for that.

use std::cell::Cell;
use std::ops::Range;

use super::Program;
use crate::arguments::{double_word, header};

/// A kernel that is ready for the CPU, as machine code or for the interpreter.
pub trait CpuKernel: Send + Sync {
    /// A launch with these arguments, cut up for so many cores.
    fn batches<'a>(&self, words: &'a [u32], cores: usize) -> Batches<'a>;

    /// What a thread must [reserve](reserve_scratch) before it runs any.
    fn scratch_bytes(&self) -> usize;

    /// Runs some of the batches on this thread.
    ///
    /// # Safety
    /// The arguments are those of a launch that this kernel's proofs hold for, with the addresses of live buffers.
    unsafe fn run(&self, batches: &Batches, range: Range<u64>);
}

/// A batch starts at a multiple of this along x, and so of any vector's lanes.
pub const BATCH_ALIGNMENT: usize = 32;

/// Which threads make a batch.
#[derive(Clone, Copy, PartialEq)]
pub enum Batching {
    /// A run of flat indices.
    Flat,
    /// A run along x, in one row or in several.
    Rows,
    /// A workgroup of this size.
    Workgroups([u32; 3]),
}

impl Batching {
    pub fn of(program: &Program) -> Self {
        match program.kernel.cooperates {
            Some(_) => Self::Workgroups(program.kernel.workgroup),
            None if program.flat => Self::Flat,
            None => Self::Rows,
        }
    }
}

/// A launch's grid, cut into batches.
pub struct Batches<'a> {
    /// The launch's arguments.
    pub(super) words: &'a [u32],
    /// The grid's threads along each axis.
    pub(super) extent: [u64; 3],
    batching: Batching,
    /// The threads of a full run.
    run_len: u64,
    /// The rows of a full batch.
    rows: u64,
    /// How many batches lie along each axis.
    counts: [u64; 3],
    /// The part of the grid that runs of threads cover, along each axis.
    window: [Range<u64>; 3],
}

/// Where one batch lies in the grid.
pub(super) struct BatchLocation {
    /// Its position among the batches.
    pub position: [u64; 3],
    /// Its first thread's position.
    pub origin: [u64; 3],
    /// In each of its rows.
    pub threads: usize,
    #[cfg_attr(not(target_arch = "x86_64"), expect(dead_code, reason = "only machine code runs in tiles"))]
    pub rows: u64,
}

fn unflatten(index: u64, [width, height, _]: [u64; 3]) -> [u64; 3] {
    [index % width, index / width % height, index / width / height]
}

impl<'a> Batches<'a> {
    pub(super) fn new(batching: Batching, run_len: u64, words: &'a [u32]) -> Self {
        let extent = [0, 2, 4].map(|word| double_word(words, header::EXTENT + word));
        let counts = match batching {
            Batching::Flat => [Self::threads(words).div_ceil(run_len), 1, 1],
            Batching::Rows => [extent[0].div_ceil(run_len), extent[1], extent[2]],
            Batching::Workgroups(_) => [0, 1, 2].map(|axis| words[header::GROUPS + axis].into()),
        };
        let window = match batching {
            Batching::Flat => [0..Self::threads(words), 0..1, 0..1],
            _ => extent.map(|len| 0..len),
        };
        Self { words, extent, batching, run_len, rows: 1, counts, window }
    }

    /// The same grid in tiles of about as many threads, which are no wider than `width`.
    pub fn in_tiles(self, width: u64) -> Self {
        if self.batching != Batching::Rows || self.run_len <= width {
            return self;
        }
        let rows = (self.run_len / width).min(self.extent[1]);
        let tiles = Self { run_len: self.run_len / rows.next_power_of_two(), rows, ..self };
        tiles.within(tiles.window.clone())
    }

    /// The same, with a copy of the arguments.
    pub fn with_words<'b>(&self, words: &'b [u32]) -> Batches<'b> {
        Batches { words, window: self.window.clone(), ..*self }
    }

    /// Whether no batch has threads of two rows.
    pub fn follow_rows(&self) -> bool {
        self.batching == Batching::Rows || self.batching == Batching::Flat && self.extent[1..] == [1, 1]
    }

    /// The batches of only a part of the grid. They must [follow its rows](Self::follow_rows).
    pub fn within(&self, window: [Range<u64>; 3]) -> Self {
        assert!(self.follow_rows() && window[0].start.is_multiple_of(BATCH_ALIGNMENT as u64));
        assert!(window.iter().zip(self.extent).all(|(range, len)| range.end <= len));
        let [width, height, depth] = window.clone().map(|range| range.end - range.start);
        Self { counts: [width.div_ceil(self.run_len), height.div_ceil(self.rows), depth], window, ..*self }
    }

    /// All the threads of a launch with these arguments.
    pub(super) fn threads(words: &[u32]) -> u64 {
        double_word(words, header::THREADS)
    }

    pub fn count(&self) -> u64 {
        self.counts.iter().product()
    }

    pub(super) fn locate(&self, batch: u64) -> BatchLocation {
        let position = if batch < self.counts[0] { [batch, 0, 0] } else { unflatten(batch, self.counts) };
        if let Batching::Workgroups(size) = self.batching {
            let origin = [0, 1, 2].map(|axis| position[axis] * u64::from(size[axis]));
            return BatchLocation {
                position,
                origin,
                threads: size.iter().product::<u32>() as usize,
                rows: 1,
            };
        }
        let [x, y, z] = &self.window;
        let origin =
            [x.start + position[0] * self.run_len, y.start + position[1] * self.rows, z.start + position[2]];
        let threads = (x.end - origin[0]).min(self.run_len) as usize;
        BatchLocation { position, origin, threads, rows: (y.end - origin[1]).min(self.rows) }
    }

    /// A thread's position in the grid.
    pub(super) fn position(&self, batch: u64, lane: usize) -> [u64; 3] {
        let origin = self.locate(batch).origin;
        let local = match self.batching {
            Batching::Flat => return unflatten(origin[0] + lane as u64, self.extent),
            Batching::Rows => [lane as u64, 0, 0],
            Batching::Workgroups(size) => unflatten(lane as u64, size.map(u64::from)),
        };
        [0, 1, 2].map(|axis| origin[axis] + local[axis])
    }
}

/// The scratch memory starts on a cache line.
const ALIGNMENT: usize = 64;

thread_local! {
    /// The registers, local arrays and shared memory of the batch that this thread is running.
    static SCRATCH: Cell<Vec<u8>> = const { Cell::new(vec![]) };
}

/// Gives this thread so much scratch memory, and says whether the host had it.
pub fn reserve_scratch(bytes: usize) -> bool {
    let len = bytes + ALIGNMENT;
    let mut scratch = SCRATCH.take();
    if scratch.len() < len {
        scratch = vec![];
        if scratch.try_reserve_exact(len).is_err() {
            return false;
        }
        scratch.resize(len, 0);
    }
    SCRATCH.set(scratch);
    true
}

/// Lends out the scratch memory that this thread has [reserved](reserve_scratch).
pub(super) fn with_scratch(bytes: usize, work: impl FnOnce(&mut [u8])) {
    let mut scratch = SCRATCH.take();
    let start = scratch.as_ptr().addr().wrapping_neg() % ALIGNMENT;
    work(&mut scratch[start..][..bytes]);
    SCRATCH.set(scratch);
}
