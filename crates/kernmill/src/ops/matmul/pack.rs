//! Packing: copying an operand into the form that tensor cores take, which is aligned, rounded to tf32, or
//! split.
//!
//! A *split* product gets `f32`'s accuracy from `bf16` tensor cores. An `f32` is exactly the sum of three
//! `bf16` *pieces*, so the product of two has nine terms. The three smallest are below its last bit, and
//! tensor cores compute the other six exactly. They truncate as they accumulate, though. So a kernel has them
//! add only a short strip of K, smallest terms first, and adds the strips itself.

use super::Matrix;
use super::operand::{GemmOperand, LoadMode, Loader, LoaderArgument};
use crate::{Atomic, Grid, Number, Result, Slice, device, kernel, workgroup};

/// The nearest number that has the 11 bits of NVIDIA's tf32, with ties away from zero.
#[device]
fn to_tf32(x: f32) -> f32 {
    let bits = x.to_bits();
    f32::from_bits(if bits & 0x7FFF_FFFF > 0x7F80_0000 { 0x7FC0_0000 } else { (bits + 0x1000) & !0x1FFF })
}

/// Whether every piece and product is normal and no sum can overflow. Otherwise only multiply-adds give what
/// `f32` gives.
///
/// `magnitudes` has two words for A and two for B: the bits of the greatest magnitude, and the negated bits
/// of the least one that is not zero. Negating lets `fetch_max` find both.
#[device]
pub fn suits_splitting(magnitudes: &[u32]) -> bool {
    let exponent = |bits: u32| (bits >> 23) as i32 - 127;
    let [a_greatest, b_greatest] = [magnitudes[0], magnitudes[2]].map(exponent);
    let [a_least, b_least] = [!magnitudes[1], !magnitudes[3]].map(exponent);
    let overflows = a_greatest.max(b_greatest) > 126 || a_greatest + b_greatest > 93;
    let underflows = a_least.min(b_least) < -100 || a_least + b_least < -110;
    !overflows && !underflows
}

/// A workgroup copies 32 rows of 128 elements. `source` is seen so that the copy's rows run along its K.
#[kernel(workgroup = [32, 8])]
fn matmul_pack<T: Number, F: Number>(
    source: &[T],
    source_argument: LoaderArgument,
    #[constant] source_mode: LoadMode,
    [row_len, vec4s_in_row]: [usize; 2],
    #[constant] pieces: usize,
    out: &mut [F],
    magnitudes: &[Atomic<u32>],
) {
    let source = Loader::new(source, source_argument, source_mode);
    let shared_magnitudes = workgroup::shared::<[Atomic<u32>; 2]>();
    let [tile_column, tile_row, batch] = workgroup::position();
    let [thread_x, thread_y, _] = workgroup::thread_position();
    let [_, _, batches] = workgroup::count();
    let vec4_column = 32 * tile_column + thread_x;
    let mut own_magnitudes = [0u32; 2];
    let row = |iteration: usize| 32 * tile_row + 8 * iteration + thread_y;
    let loaded: [[f32; 4]; 4] = std::array::from_fn(|iteration| {
        source.load_vec4::<f32>(batch, row(iteration), 4 * vec4_column, row_len)
    });
    #[unroll]
    for (iteration, mut residual) in loaded.into_iter().enumerate() {
        for bits in residual.map(|x| x.to_bits() & 0x7FFF_FFFF) {
            own_magnitudes = [own_magnitudes[0].max(bits), own_magnitudes[1].max(bits.wrapping_neg())];
        }
        if row(iteration) < source.outer_len && 4 * vec4_column < row_len {
            #[unroll]
            for piece in 0..pieces {
                let matrix = piece * batches + batch;
                let first = 4 * ((matrix * source.outer_len + row(iteration)) * vec4s_in_row + vec4_column);
                let rounded: [F; 4] =
                    residual.map(|x| if const { size_of::<F>() == 4 } { to_tf32(x) } else { x }.cast());
                #[unroll]
                for j in 0..4 {
                    // SAFETY: `out` has `vec4s_in_row` in each row of each matrix of each piece.
                    unsafe { *out.get_unchecked_mut(first + j) = rounded[j] };
                    residual[j] -= rounded[j].cast::<f32>();
                }
            }
        }
    }
    if pieces > 1 {
        for (shared, own) in shared_magnitudes.iter().zip(own_magnitudes) {
            if own > shared.load() {
                shared.fetch_max(own);
            }
        }
        workgroup::barrier();
        if workgroup::thread_index() < 2 {
            magnitudes[workgroup::thread_index()]
                .fetch_max(shared_magnitudes[workgroup::thread_index()].load());
        }
    }
}

/// The layout of an operand's packed copy, which holds a whole batch for each piece.
#[derive(Clone, Copy)]
pub struct Packing {
    /// The copy's rows run along K, and not along the outer axis.
    k_major: bool,
    pieces: usize,
    batches: usize,
    rows: usize,
    row_len: usize,
}

impl Packing {
    pub fn new<T: Number>(operand: GemmOperand<T>, k_major: bool, pieces: usize) -> Self {
        let [batches, rows, row_len] = if k_major { operand } else { operand.transposed() }.shape;
        Self { k_major, pieces, batches, rows, row_len }
    }

    /// Long rows start on 128 bytes, which is what TMA reads at a time.
    fn row_stride(&self) -> usize {
        self.row_len.next_multiple_of(if self.row_len > 512 { 64 } else { 16 })
    }

    pub fn len(&self) -> usize {
        [self.batches, self.rows, self.row_stride()].into_iter().fold(self.pieces, usize::saturating_mul)
    }

    /// Fills `out`. If it splits, it also updates this operand's two words of `magnitudes`.
    pub fn launch<T: Number, F: Number>(
        &self,
        operand: GemmOperand<T>,
        out: &mut Slice<F>,
        magnitudes: &mut Slice<u32>,
    ) -> Result<()> {
        let source = if self.k_major { operand } else { operand.transposed() };
        let mode = source.load_mode_along(true);
        let row_lens = [self.row_len, self.row_stride() / 4];
        matmul_pack(source.slice, source.loader_argument(mode), mode, row_lens, self.pieces, out, magnitudes)
            .launch(Grid::workgroups([self.row_len.div_ceil(128), self.rows.div_ceil(32), self.batches]))
    }

    /// The copy as an operand, whose rows are padded with zeros to whole vec4s.
    pub fn operand<'a, F>(&self, copy: &'a Slice<F>) -> GemmOperand<'a, F> {
        let matrix = Matrix::new(copy, [self.rows, self.row_len.next_multiple_of(4)])
            .strides([self.row_stride(), 1])
            .batch(self.pieces * self.batches, self.rows * self.row_stride());
        if self.k_major { matrix } else { matrix.transposed() }
    }
}
