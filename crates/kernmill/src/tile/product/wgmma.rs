//! A product by Hopper's `wgmma`, with which each warpgroup of four warps multiplies 64 rows by all the columns.
//!
//! Each product is written with its wait, which the compiler then puts off for as long as it can.

use kernmill_lang::tile::{Registers, product_ptx, register, register_mut, registers, unrolled, wait_ptx};

use super::LeftOperand;
use super::mma::{accumulator_fragment, depth, keeps_order, pack_a};
use crate::tile::layout::{band_height, own_rows, threads, uses_hopper};
use crate::tile::shared::PANEL_BYTES;
use crate::tile::{Multiplicand, Shared, Tile, instructions};
use crate::{device, ptx};

const MOST_COLUMNS: usize = 256;

#[device]
#[inline(always)]
pub fn can_multiply<T: Multiplicand, const M: usize, const K: usize, const N: usize>(
    a: &impl LeftOperand<T, M, K>,
    b: &Shared<T, K, N>,
) -> bool {
    let has_whole_warpgroups = threads().is_multiple_of(128) && M.is_multiple_of(band_height());
    let column_multiple = if b.is_column_major() { 16 } else { PANEL_BYTES / T::BYTES };
    uses_hopper()
        && has_whole_warpgroups
        && keeps_order(a, b)
        && N <= MOST_COLUMNS
        && N.is_multiple_of(column_multiple)
}

/// An operand in shared memory, from the first row or column that this warpgroup needs.
#[derive(Clone, Copy)]
struct MatrixDescriptor {
    /// The low half of the descriptor, which has the address in units of 16 bytes.
    low: u32,
    panel_bytes: usize,
    is_k_major: bool,
}

#[device]
impl MatrixDescriptor {
    fn new(address: u32, lines: usize, is_k_major: bool) -> Self {
        let panel_bytes = lines * PANEL_BYTES;
        let leading_bytes = if is_k_major { 16 } else { panel_bytes as u32 };
        Self { low: (address & 0x3FFFF) / 16 + ((leading_bytes / 16) << 16), panel_bytes, is_k_major }
    }

    /// For the instruction of this number along K.
    fn at(self, step: usize) -> u64 {
        const SWIZZLED_BY_128: u64 = 1 << 62;
        const EIGHT_LINES_APART: u64 = (1024 / 16) << 32;
        let bytes = if self.is_k_major {
            step / 4 * self.panel_bytes + step % 4 * 32
        } else {
            step * 16 * PANEL_BYTES
        };
        SWIZZLED_BY_128 | EIGHT_LINES_APART | u64::from(self.low + bytes as u32 / 16)
    }
}

#[device]
#[track_caller]
#[inline(always)]
pub fn plus_product<T: Multiplicand, const M: usize, const K: usize, const N: usize>(
    accumulator: &Tile<T::Accumulator, M, N>,
    a: &impl LeftOperand<T, M, K>,
    b: &Shared<T, K, N>,
    is_fresh: bool,
) -> Tile<T::Accumulator, M, N> {
    ptx::require("sm_90a", "8.0");
    let bands = own_rows(M) / 2;
    let steps = K / depth::<T>();
    let b = MatrixDescriptor::new(b.address(), b.lines(), b.is_column_major());
    let mut sums = registers(bands, |band| accumulator_fragment(accumulator, band, 0, N / 8));
    unrolled(0..bands, |band| {
        let sums = register_mut(&mut sums, band);
        // SAFETY: the operands are full tiles, which no thread changes before this one has waited.
        unsafe {
            if let Some(a) = a.as_shared() {
                let a = describe_a(a, band);
                fence(sums);
                unrolled(0..steps, |step| from_shared::<T>(sums, N, a, b, step, step > 0 || !is_fresh));
            } else {
                let a = a.to_tile();
                let a = registers(steps, |step| pack_a(&a, band, step));
                fence(sums);
                unrolled(0..steps, |step| {
                    from_registers::<T>(sums, N, register(a, step), b, step, step > 0 || !is_fresh)
                });
            }
            product_ptx("wgmma.commit_group.sync.aligned;", ());
            wait_ptx("wgmma.wait_group.sync.aligned 0;", (sums,));
        }
    });
    let sums = sums;
    Tile::from_own(|i, j| register(register(sums, i / 2), j / 2 * 4 + i % 2 * 2 + j % 2))
}

#[device]
#[inline(always)]
fn describe_a<T: Multiplicand, const M: usize, const K: usize>(
    a: &Shared<T, M, K>,
    band: usize,
) -> MatrixDescriptor {
    let first_row = band * band_height() + instructions::warp_index() / 4 * 64;
    // Where the lines are columns, 64 rows are one panel.
    let earlier_lines = if a.is_column_major() { first_row / 64 * K } else { first_row };
    MatrixDescriptor::new(a.address() + (earlier_lines * PANEL_BYTES) as u32, a.lines(), !a.is_column_major())
}

/// Orders earlier uses of the registers before the `wgmma`s that follow.
#[device]
#[inline(always)]
fn fence<S>(sums: &mut Registers<S>) {
    // SAFETY: it changes nothing.
    unsafe { product_ptx("wgmma.fence.sync.aligned;", (sums,)) };
}

/// # Safety
/// A whole warpgroup calls this after a fence, and waits before anything else touches `sums` or the operands.
#[device]
#[track_caller]
#[inline(always)]
unsafe fn from_shared<T: Multiplicand>(
    sums: &mut Registers<T::Accumulator>,
    columns: usize,
    a: MatrixDescriptor,
    b: MatrixDescriptor,
    step: usize,
    adds: bool,
) {
    let text = if T::BYTES == 1 {
        "wgmma.mma_async.sync.aligned.m64n$1k32.s32.s8.s8 $0, $2, $3, $4;"
    } else if T::BYTES == 2 {
        "wgmma.mma_async.sync.aligned.m64n$1k16.f32.$5.$5 $0, $2, $3, $4, 1, 1, $6, $7;"
    } else {
        "wgmma.mma_async.sync.aligned.m64n$1k8.f32.tf32.tf32 $0, $2, $3, $4, 1, 1;"
    };
    let name = if T::IS_F16 { "f16" } else { "bf16" };
    let operands =
        (sums, columns, a.at(step), b.at(step), adds, name, !a.is_k_major as u32, !b.is_k_major as u32);
    // SAFETY: the caller has promised it.
    unsafe { product_ptx(text, operands) };
}

/// # Safety
/// As for [`from_shared`]. `T` has 16 bits.
#[device]
#[track_caller]
#[inline(always)]
unsafe fn from_registers<T: Multiplicand>(
    sums: &mut Registers<T::Accumulator>,
    columns: usize,
    a: Registers<u32>,
    b: MatrixDescriptor,
    step: usize,
    adds: bool,
) {
    let text = "wgmma.mma_async.sync.aligned.m64n$1k16.f32.$5.$5 $0, $2, $3, $4, 1, 1, $6;";
    let name = if T::IS_F16 { "f16" } else { "bf16" };
    // SAFETY: the caller has promised it.
    unsafe { product_ptx(text, (sums, columns, a, b.at(step), adds, name, !b.is_k_major as u32)) };
}
