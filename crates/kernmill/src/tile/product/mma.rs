//! A product by `mma`, with which each warp multiplies 16 rows by 8 columns, along 32 bytes of K.
//!
//! `ldmatrix` loads the fragments where it can. Otherwise they are put together from elements, and K is taken in the
//! order in which a quad holds its columns. That is not the order that `mma` names, but any will do if A and B agree.

use kernmill_lang::tile::{Registers, register, register_mut, registers, units, unrolled};

use super::LeftOperand;
use crate::tile::layout::{Coordinate, column, lane, own_columns, own_rows, row};
use crate::tile::shared::CHUNK_BYTES;
use crate::tile::{Multiplicand, Shared, Tile};
use crate::{Number, bf16, device, f16, ptx};

/// How much of K one instruction takes.
#[device]
#[inline(always)]
pub fn depth<T: Multiplicand>() -> usize {
    2 * CHUNK_BYTES / T::BYTES
}

/// Whether the hardware can load both operands in K's own order. It transposes only 16-bit elements, and only for those
/// is a [`Tile`] already an A fragment.
#[device]
#[inline(always)]
pub fn keeps_order<T: Multiplicand, const M: usize, const K: usize, const N: usize>(
    a: &impl LeftOperand<T, M, K>,
    b: &Shared<T, K, N>,
) -> bool {
    T::BYTES == 2
        || if let Some(a) = a.as_shared() {
            T::BYTES < 8 && !a.is_column_major() && b.is_column_major()
        } else {
            false
        }
}

#[device]
#[track_caller]
#[inline(always)]
pub fn plus_product<T: Multiplicand, const M: usize, const K: usize, const N: usize>(
    accumulator: &Tile<T::Accumulator, M, N>,
    a: &impl LeftOperand<T, M, K>,
    b: &Shared<T, K, N>,
) -> Tile<T::Accumulator, M, N> {
    ptx::require("sm_80", "7.0");
    if T::BYTES == 8 && units()[0] >= 90 {
        return plus_product_of_doubles_on_hopper(accumulator, &a.to_tile(), b);
    } else if T::BYTES == 8 {
        return plus_product_of_doubles(accumulator, &a.to_tile(), b);
    }
    let uses_ldmatrix = keeps_order(a, b) && N.is_multiple_of(16);
    let bands = own_rows(M) / 2;
    let steps = K / depth::<T>();
    let a_shared = if uses_ldmatrix { a.as_shared() } else { None };
    // This is dead code if `ldmatrix` loads A.
    let a_tile = a.to_tile();
    let b_address = b.address();
    let mut blocks =
        registers(bands * N / 8, |k| accumulator_fragment(accumulator, k / (N / 8), k % (N / 8), 1));
    unrolled(0..steps, |step| {
        let a_fragments = registers(bands, |band| {
            if let Some(a) = a_shared { load_a(a, band, step) } else { pack_a(&a_tile, band, step) }
        });
        unrolled(0..N.div_ceil(16), |pair| {
            let words = if uses_ldmatrix { load_b(b, b_address, step, pair) } else { pack_b(b, step, pair) };
            unrolled(2 * pair..(N / 8).min(2 * pair + 2), |block| {
                let b_fragment = registers(2, |k| register(words, block % 2 * 2 + k));
                unrolled(0..bands, |band| {
                    let sums = register_mut(&mut blocks, band * N / 8 + block);
                    multiply::<T>(sums, register(a_fragments, band), b_fragment);
                });
            });
        });
    });
    let blocks = blocks;
    Tile::from_own(|i, j| register(register(blocks, i / 2 * N / 8 + j / 2), i % 2 * 2 + j % 2))
}

/// So many `blocks` of eight columns in one band, from the `first` on, in the order that `mma` and `wgmma` take.
#[device]
#[inline(always)]
pub fn accumulator_fragment<S: Number, const M: usize, const N: usize>(
    tile: &Tile<S, M, N>,
    band: usize,
    first: usize,
    blocks: usize,
) -> Registers<S> {
    registers(4 * blocks, |k| tile.own(2 * band + k / 2 % 2, 2 * (first + k / 4) + k % 2))
}

#[device]
#[track_caller]
#[inline(always)]
fn multiply<T: Multiplicand>(sums: &mut Registers<T::Accumulator>, a: Registers<u32>, b: Registers<u32>) {
    let form = if T::BYTES == 1 {
        "m16n8k32.row.col.s32.s8.s8.s32"
    } else if T::BYTES == 4 {
        "m16n8k8.row.col.f32.tf32.tf32.f32"
    } else if T::IS_F16 {
        "m16n8k16.row.col.f32.f16.f16.f32"
    } else {
        "m16n8k16.row.col.f32.bf16.bf16.f32"
    };
    // SAFETY: it touches no memory, and the whole warp is here.
    unsafe { ptx::inline("mma.sync.aligned.$3 $0, $1, $2, $0;", (sums, a, b, form)) };
}

/// From Hopper on, `f64` has an instruction for 16 rows by 8 columns along 8 of K, which is twice as fast as the next.
#[device]
#[track_caller]
#[inline(always)]
fn plus_product_of_doubles_on_hopper<T: Multiplicand, const M: usize, const K: usize, const N: usize>(
    accumulator: &Tile<T::Accumulator, M, N>,
    a: &Tile<T, M, K>,
    b: &Shared<T, K, N>,
) -> Tile<T::Accumulator, M, N> {
    ptx::require("sm_90", "7.8");
    let bands = own_rows(M) / 2;
    let mut blocks =
        registers(bands * N / 8, |k| accumulator_fragment(accumulator, k / (N / 8), k % (N / 8), 1));
    unrolled(0..K / 8, |step| {
        unrolled(0..N / 8, |block| {
            let outer = Coordinate { corner: 8 * block, within: lane() / 4 };
            let right = registers(2, |k| b.element(column(2 * step + k), outer));
            unrolled(0..bands, |band| {
                let left = registers(4, |k| a.own(2 * band + k % 2, 2 * step + k / 2));
                let operands = (register_mut(&mut blocks, band * N / 8 + block), left, right);
                // SAFETY: it touches no memory, and the whole warp is here.
                unsafe {
                    ptx::inline("mma.sync.aligned.m16n8k8.row.col.f64.f64.f64.f64 $0, $1, $2, $0;", operands)
                };
            });
        });
    });
    let blocks = blocks;
    Tile::from_own(|i, j| register(register(blocks, i / 2 * N / 8 + j / 2), i % 2 * 2 + j % 2))
}

/// Ampere's instruction for `f64` is for 8 rows by 8 columns along 4 of K.
#[device]
#[track_caller]
#[inline(always)]
fn plus_product_of_doubles<T: Multiplicand, const M: usize, const K: usize, const N: usize>(
    accumulator: &Tile<T::Accumulator, M, N>,
    a: &Tile<T, M, K>,
    b: &Shared<T, K, N>,
) -> Tile<T::Accumulator, M, N> {
    let blocks = N / 8;
    let mut pairs = registers(own_rows(M) * blocks, |k| {
        registers(2, |j| accumulator.own(k / blocks, k % blocks * 2 + j))
    });
    unrolled(0..own_columns(K), |k| {
        unrolled(0..blocks, |block| {
            let right = b.element(column(k), Coordinate { corner: 8 * block, within: lane() / 4 });
            unrolled(0..own_rows(M), |i| {
                let operands = (register_mut(&mut pairs, i * blocks + block), [a.own(i, k)], [right]);
                // SAFETY: it touches no memory, and the whole warp is here.
                unsafe {
                    ptx::inline("mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64 $0, $1, $2, $0;", operands)
                };
            });
        });
    });
    let pairs = pairs;
    Tile::from_own(|i, j| register(register(pairs, i * blocks + j / 2), j % 2))
}

/// Four matrices of eight lines by one chunk. Each run of eight lanes gives the addresses of one.
#[device]
#[inline(always)]
fn ldmatrix(address: u32, is_k_major: bool) -> Registers<u32> {
    let mut words = registers(4, |_| 0u32);
    let transpose = if is_k_major { "" } else { ".trans" };
    // SAFETY: each lane names a chunk of a tile, and the whole warp is here.
    unsafe {
        ptx::inline("ldmatrix.sync.aligned.m8n8.x4$2.shared.b16 $0, [$1];", (&mut words, address, transpose))
    };
    words
}

#[device]
#[inline(always)]
fn load_a<T: Multiplicand, const M: usize, const K: usize>(
    a: &Shared<T, M, K>,
    band: usize,
    step: usize,
) -> Registers<u32> {
    let is_k_major = !a.is_column_major();
    let line = lane() % 8;
    let outer = Coordinate {
        corner: row(M, 2 * band).corner,
        within: lane() / 8 % 2 * 8 + if is_k_major { line } else { 0 },
    };
    let k = Coordinate {
        corner: step * depth::<T>(),
        within: lane() / 16 * (depth::<T>() / 2) + if is_k_major { 0 } else { line },
    };
    ldmatrix(a.address() + (a.cell(outer, k) * T::BYTES) as u32, is_k_major)
}

/// The B fragments of one `pair` of blocks of eight columns.
#[device]
#[inline(always)]
fn load_b<T: Multiplicand, const K: usize, const N: usize>(
    b: &Shared<T, K, N>,
    address: u32,
    step: usize,
    pair: usize,
) -> Registers<u32> {
    let is_k_major = b.is_column_major();
    let line = lane() % 8;
    let outer = Coordinate { corner: 16 * pair, within: lane() / 16 * 8 + if is_k_major { line } else { 0 } };
    let k = Coordinate {
        corner: step * depth::<T>(),
        within: lane() / 8 % 2 * (depth::<T>() / 2) + if is_k_major { 0 } else { line },
    };
    ldmatrix(address + (b.cell(k, outer) * T::BYTES) as u32, is_k_major)
}

#[device]
#[inline(always)]
pub fn pack_a<T: Multiplicand, const M: usize, const K: usize>(
    a: &Tile<T, M, K>,
    band: usize,
    step: usize,
) -> Registers<u32> {
    registers(4, |word| pack(2 * step + word / 2, |j| a.own(2 * band + word % 2, j)))
}

#[device]
#[inline(always)]
fn pack_b<T: Multiplicand, const K: usize, const N: usize>(
    b: &Shared<T, K, N>,
    step: usize,
    pair: usize,
) -> Registers<u32> {
    registers(4.min((N - 16 * pair) / 4), |word| {
        let outer = Coordinate { corner: 16 * pair + word / 2 * 8, within: lane() / 4 };
        pack(2 * step + word % 2, |j| b.element(column(j), outer))
    })
}

/// The word of this `number`, among those that hold `element(0)`, `element(1)` and so on.
#[device]
#[inline(always)]
fn pack<T: Multiplicand>(number: usize, element: impl Fn(usize) -> T) -> u32 {
    let bits = |x: T| match T::BYTES {
        1 => u32::from(x.cast::<u8>()),
        2 if T::IS_F16 => u32::from(x.cast::<f16>().to_bits()),
        2 => u32::from(x.cast::<bf16>().to_bits()),
        _ => x.cast::<f32>().to_bits(),
    };
    let count = 4 / T::BYTES;
    let mut word = 0;
    unrolled(0..count, |k| word |= bits(element(count * number + k)) << (8 * T::BYTES * k));
    word
}
