//! A product of `f16`s by WGSL's cooperative matrices.
//!
//! A kernel cannot get at the elements of such a matrix, but can only load it from memory and store it there. So a tile
//! keeps the products that were added to it as [`Unread`] matrices, and they pass through shared memory only once its
//! elements are needed. A left operand that is in registers passes through the other way. For both, each warp has a
//! small *staging* area of 16 rows.

use kernmill_lang::tile::{
    Registers, cooperative, register, register_mut, registers, staging_memory, unrolled,
};

use crate::tile::layout::{Coordinate, column, cooperative_side, lane, own_columns, own_rows, row, threads};
use crate::tile::share::Share;
use crate::tile::shared::is_padded;
use crate::tile::{Multiplicand, Shared, Tile};
use crate::{device, workgroup};

/// The columns of `f32` and of `f16` that are staged at a time.
const SUM_COLUMNS: usize = 16;
const FACTOR_COLUMNS: usize = 32;
/// The elements after each staged row, which keep the rows in different banks.
const PADDING: usize = 8;
/// What both staging areas take together.
pub const STAGING_BYTES_PER_THREAD: usize =
    (4 * (SUM_COLUMNS + PADDING) + 2 * (FACTOR_COLUMNS + PADDING)) / 2;

/// A warp's cooperative matrices, a row of them at a time. Each is a `u32` that only [`cooperative`] can read.
pub type Matrices = Registers<u32>;

#[device]
#[inline(always)]
pub fn can_multiply<T: Multiplicand>(depth: usize, columns: usize) -> bool {
    is_padded::<T>() && depth.is_multiple_of(16) && columns.is_multiple_of(16)
}

/// How many rows of matrices a warp has, in a tile of so many `rows`.
#[device]
#[inline(always)]
fn matrix_rows(rows: usize) -> usize {
    own_rows(rows) * 8 / cooperative_side()
}

/// The first row of the warp's staging area.
#[device]
#[inline(always)]
fn first_staged_row() -> usize {
    workgroup::thread_index() / 32 * 16
}

/// Products that have been added to a tile of `f32`, but not yet to its elements.
#[derive(Clone, Copy)]
pub struct Unread {
    exists: bool,
    matrices: Matrices,
}

#[device]
impl Unread {
    /// For a tile that cannot have any.
    #[inline(always)]
    pub fn never() -> Self {
        Self { exists: false, matrices: registers(0, |_| 0) }
    }

    #[inline(always)]
    pub fn zeros(rows: usize, columns: usize) -> Self {
        Self { exists: false, matrices: registers(matrix_rows(rows) * columns / cooperative_side(), |_| 0) }
    }

    /// The thread's `elements` of a tile of this size, with its part of the products.
    #[track_caller]
    #[inline(always)]
    pub fn added_to(&self, elements: Registers<f32>, rows: usize, columns: usize) -> Registers<f32> {
        if !self.exists {
            return elements;
        }
        let strips = columns / SUM_COLUMNS;
        let products =
            registers(own_rows(rows) / 2 * strips, |k| self.read_strip(k / strips, k % strips, columns));
        let width = own_columns(columns);
        let in_strip = own_columns(SUM_COLUMNS);
        registers(own_rows(rows) * width, |k| {
            let strip = register(products, k / width / 2 * strips + k % width / in_strip);
            register(elements, k) + register(strip, k / width % 2 * in_strip + k % in_strip)
        })
    }

    /// The thread's part of one band of rows, in one strip of [`SUM_COLUMNS`].
    #[track_caller]
    #[inline(always)]
    fn read_strip(&self, band: usize, strip: usize, columns: usize) -> Registers<f32> {
        let side = cooperative_side();
        let stride = SUM_COLUMNS + PADDING;
        // SAFETY: the stores below write all that is read.
        let staging = unsafe { staging_memory::<f32>(threads() / 2 * stride) };
        let across = SUM_COLUMNS / side;
        workgroup::barrier();
        unrolled(0..16 / side * across, |k| {
            let number = (band * 16 / side + k / across) * (columns / side) + strip * across + k % across;
            let start = (first_staged_row() + k / across * side) * stride + k % across * side;
            let mut matrix = register(self.matrices, number);
            // SAFETY: it is within the warp's area.
            unsafe {
                // This gives a zero the type of a matrix.
                cooperative("C", "$0", (&mut matrix,));
                let operands = (matrix, &*staging, start as u32, stride as u32);
                cooperative("", "coopStoreT($0, &$1[$2], u32($3))", operands);
            }
        });
        workgroup::barrier();
        let in_strip = own_columns(SUM_COLUMNS);
        registers(2 * in_strip, |k| {
            let row = first_staged_row() + lane() / 4 + k / in_strip * 8;
            staging[row * stride + column(k % in_strip).whole()]
        })
    }
}

#[device]
#[track_caller]
#[inline(always)]
pub fn plus_product<T: Multiplicand, const M: usize, const K: usize, const N: usize>(
    accumulator: &Tile<T::Accumulator, M, N>,
    a: Matrices,
    b: &Shared<T, K, N>,
) -> Tile<T::Accumulator, M, N> {
    let side = cooperative_side();
    let mut sums = accumulator.unread.matrices;
    unrolled(0..K / side, |step| {
        unrolled(0..N / side, |j| {
            let right = load(b, "B", step * side, j * side);
            unrolled(0..matrix_rows(M), |i| {
                let operands =
                    (register_mut(&mut sums, i * N / side + j), register(a, i * K / side + step), right);
                // SAFETY: it touches no memory.
                unsafe { cooperative("C", "coopMultiplyAdd($1, $2, $0)", operands) };
            });
        });
    });
    Tile { elements: Share::of(accumulator.elements.values), unread: Unread { exists: true, matrices: sums } }
}

/// The matrix that starts at the element `start`, with its lines so many elements apart. WGSL declares `memory` as
/// pairs.
///
/// # Safety
/// It is within `memory`.
#[device]
#[track_caller]
#[inline(always)]
unsafe fn load_at<T>(
    memory: &[T],
    role: &'static str,
    start: usize,
    stride: usize,
    is_column_major: bool,
) -> u32 {
    let order = if is_column_major { "" } else { "T" };
    let mut matrix = 0;
    let operands =
        (&mut matrix, order, cooperative_side(), role, memory, (start / 2) as u32, (stride / 2) as u32);
    // SAFETY: the caller has promised it.
    unsafe { cooperative(role, "coopLoad$1<coop_mat$2x$2<f16, $3>>(&$4[$5], u32($6))", operands) };
    matrix
}

#[device]
#[track_caller]
#[inline(always)]
fn load<T: Multiplicand, const M: usize, const N: usize>(
    tile: &Shared<T, M, N>,
    role: &'static str,
    row: usize,
    column: usize,
) -> u32 {
    let start = tile.cell(Coordinate::of(row), Coordinate::of(column));
    let stride = tile.line_len() + Shared::<T, M, N>::padding();
    // SAFETY: it is within the tile, which has only one stage.
    unsafe { load_at(&*tile.narrow, role, start, stride, tile.is_column_major()) }
}

/// The warp's rows of a left operand.
#[device]
#[track_caller]
#[inline(always)]
pub fn from_shared<T: Multiplicand, const M: usize, const K: usize>(a: &Shared<T, M, K>) -> Matrices {
    let side = cooperative_side();
    registers(matrix_rows(M) * K / side, |k| {
        let i = k / (K / side);
        load(a, "A", row(M, i * side / 8).corner, k % (K / side) * side)
    })
}

/// The same for one in registers.
#[device]
#[track_caller]
#[inline(always)]
pub fn from_registers<T: Multiplicand, const M: usize, const K: usize>(a: &Tile<T, M, K>) -> Matrices {
    let side = cooperative_side();
    let strips = K.div_ceil(FACTOR_COLUMNS);
    let staged =
        registers(own_rows(M) / 2 * strips, |k| stage_strip(a.elements.values, K, k / strips, k % strips));
    registers(matrix_rows(M) * K / side, |k| {
        let first_row = k / (K / side) * side;
        let first_column = k % (K / side) * side;
        let strip = register(staged, first_row / 16 * strips + first_column / FACTOR_COLUMNS);
        register(register(strip, first_row % 16 / side), first_column % FACTOR_COLUMNS / side)
    })
}

/// The rows of matrices in one band, and in one strip of up to [`FACTOR_COLUMNS`], of a tile with so many `columns`.
#[device]
#[track_caller]
#[inline(always)]
fn stage_strip<T: Multiplicand>(
    elements: Registers<T>,
    columns: usize,
    band: usize,
    strip: usize,
) -> Registers<Matrices> {
    let side = cooperative_side();
    let stride = FACTOR_COLUMNS + PADDING;
    let width = FACTOR_COLUMNS.min(columns - strip * FACTOR_COLUMNS);
    // SAFETY: the stores below write all that is read.
    let staging = unsafe { staging_memory::<T>(threads() / 2 * stride) };
    workgroup::barrier();
    unrolled(0..2, |i| {
        let first_element = (2 * band + i) * own_columns(columns) + own_columns(strip * FACTOR_COLUMNS);
        // Counting pairs shows the compiler that two neighbours are one word.
        let first_pair = (first_staged_row() + lane() / 4 + 8 * i) * (stride / 2) + lane() % 4;
        unrolled(0..own_columns(width), |j| {
            let cell = 2 * first_pair + column(j).corner + j % 2;
            // SAFETY: it is within the warp's area.
            unsafe { *staging.get_unchecked_mut(cell) = register(elements, first_element + j) };
        });
    });
    workgroup::barrier();
    registers(16 / side, |i| {
        let first = (first_staged_row() + i * side) * stride;
        // SAFETY: as above.
        registers(width / side, |j| unsafe { load_at(&*staging, "A", first + j * side, stride, false) })
    })
}
