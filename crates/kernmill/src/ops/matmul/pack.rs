//! Copies of a side in the form that tensor cores take: aligned, rounded to tf32, or split.
//!
//! An `f32` is exactly the sum of three `bf16`s. Of the nine products between two such sums, the three smallest
//! are below its last bit, and the six others are exact on tensor cores. Those truncate as they add, so a kernel
//! lets them add only a short run, smallest first, and adds the runs itself.

use super::Matrix;
use super::input::{Fetch, Input, Side, fetch};
use crate::fragment::to_tf32;
use crate::{Atomic, Grid, Number, Result, Slice, device, kernel, workgroup};

/// The pieces of the two sides in each product, smallest first. Without splitting there is only the last.
#[device]
pub fn pair(pieces: usize, k: usize) -> [usize; 2] {
    if pieces == 1 { [0, 0] } else { [[2, 0], [0, 2], [1, 1], [1, 0], [0, 1], [0, 0]][k] }
}

#[device]
pub fn pairs(pieces: usize) -> usize {
    pieces * (pieces + 1) / 2
}

/// Whether every piece and product is normal and no sum can overflow. Otherwise only multiply-adds give what
/// `f32` gives.
///
/// `ranges` has for each side the bits of its greatest magnitude, and the negated bits of its least but zero.
#[device]
pub fn suits_splitting(ranges: &[u32]) -> bool {
    let exponent = |bits: u32| (bits >> 23) as i32 - 127;
    let (most, least) = ([ranges[0], ranges[2]].map(exponent), [!ranges[1], !ranges[3]].map(exponent));
    let overflows = most[0].max(most[1]) > 126 || most[0] + most[1] > 93;
    let underflows = least[0].min(least[1]) < -100 || least[0] + least[1] < -110;
    !overflows && !underflows
}

/// A workgroup copies 32 lines of 128. `how` takes the lines to run along the inner axis.
#[kernel(workgroup = [32, 8])]
fn matmul_pack<T: Number, F: Number>(
    x: &[T],
    side: Side,
    #[constant] how: Fetch,
    [len, fours]: [usize; 2],
    #[constant] pieces: usize,
    out: &mut [F],
    range: &[Atomic<u32>],
) {
    let pooled = workgroup::shared::<[Atomic<u32>; 2]>();
    let ([across, down, batch], [x_place, y_place, _]) =
        (workgroup::position(), workgroup::thread_position());
    let ([_, _, batches], four, mut extremes) = (workgroup::count(), 32 * across + x_place, [0u32; 2]);
    let line = |turn: usize| 32 * down + 8 * turn + y_place;
    let fetched: [[f32; 4]; 4] =
        std::array::from_fn(|turn| fetch(x, side, how, batch, (line(turn), 4 * four), len));
    #[unroll]
    for (turn, mut rest) in fetched.into_iter().enumerate() {
        for magnitude in rest.map(|x| x.to_bits() & 0x7FFF_FFFF) {
            extremes = [extremes[0].max(magnitude), extremes[1].max(magnitude.wrapping_neg())];
        }
        if line(turn) < side.0 && 4 * four < len {
            #[unroll]
            for piece in 0..pieces {
                let at = 4 * (((piece * batches + batch) * side.0 + line(turn)) * fours + four);
                let rounded: [F; 4] =
                    rest.map(|x| if const { size_of::<F>() == 4 } { to_tf32(x) } else { x }.cast());
                #[unroll]
                for j in 0..4 {
                    // SAFETY: `out` has so many fours in each line of each batch of each piece.
                    unsafe { *out.get_unchecked_mut(at + j) = rounded[j] };
                    rest[j] -= rounded[j].cast::<f32>();
                }
            }
        }
    }
    if pieces > 1 {
        for (pooled, own) in pooled.iter().zip(extremes) {
            if own > pooled.load() {
                pooled.fetch_max(own);
            }
        }
        workgroup::barrier();
        if workgroup::thread_index() < 2 {
            range[workgroup::thread_index()].fetch_max(pooled[workgroup::thread_index()].load());
        }
    }
}

/// The layout of a side's copy, in which each piece has a whole batch.
#[derive(Clone, Copy)]
pub struct Packing {
    inward: bool,
    pieces: usize,
    /// The batch, the lines, and their length.
    shape: [usize; 3],
}

impl Packing {
    /// Its lines run `inward`, or else along the outer axis.
    pub fn new<T: Number>(input: Input<T>, inward: bool, pieces: usize) -> Self {
        Self { inward, pieces, shape: if inward { input } else { input.transposed() }.shape }
    }

    /// Long lines start on 128 bytes, which is what the copy engine reads at a time.
    fn stride(&self) -> usize {
        self.shape[2].next_multiple_of(if self.shape[2] > 512 { 64 } else { 8 })
    }

    pub fn len(&self) -> usize {
        [self.shape[0], self.shape[1], self.stride()].into_iter().fold(self.pieces, usize::saturating_mul)
    }

    /// Fills `out`, and if it splits widens the two words of `range`.
    pub fn launch<T: Number, F: Number>(
        &self,
        input: Input<T>,
        out: &mut Slice<F>,
        range: &mut Slice<u32>,
    ) -> Result<()> {
        let ([batches, lines, len], (side, how)) =
            (self.shape, if self.inward { input } else { input.transposed() }.fetched(true));
        matmul_pack(input.slice, side, how, [len, self.stride() / 4], self.pieces, out, range)
            .launch(Grid::workgroups([len.div_ceil(128), lines.div_ceil(32), batches]))
    }

    /// The copy as a side, whose lines are padded with zeros to whole fours.
    pub fn of<'a, F>(&self, copy: &'a Slice<F>) -> Input<'a, F> {
        let [batches, lines, len] = self.shape;
        let matrix = Matrix::new(copy, [lines, len.next_multiple_of(4)])
            .strides([self.stride(), 1])
            .batch(self.pieces * batches, lines * self.stride());
        if self.inward { matrix } else { matrix.transposed() }
    }
}
