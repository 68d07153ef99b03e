//! Products of tiles, on small integers so that every type gives the exact result.

use kernmill::Result;
use kernmill::prelude::*;
use kernmill::tile::{self, Multiplicand, Tensor, TensorMut, Tile, TilePath};
use kernmill_testkit::{Random, cases, has, sweep};

use crate::stored::{Layout, Stored, indices};

cases![
    of_f16,
    of_bf16,
    of_f32,
    of_f64 if has(Feature::F64),
    of_i8,
    of_tiles_that_fit_no_instruction,
    in_any_workgroup,
    tf32_drops_the_low_bits,
];

/// `c = a * b`, where K starts at `skip`.
#[kernel]
fn matmul<T: Multiplicand, const M: usize, const K: usize, const N: usize>(
    a: Tensor<T, 3>,
    b: Tensor<T, 3>,
    skip: usize,
    #[constant] stages: usize,
    #[constant] is_left_in_registers: bool,
    mut c: TensorMut<T::Accumulator, 3>,
) {
    let [x, y, batch] = workgroup::position();
    let mut sum = Tile::<T::Accumulator, M, N>::splat(0.cast());
    tile::pipeline(
        stages,
        0..a.shape()[2].div_ceil(K),
        |k| (a.region::<M, K>([batch, M * y, skip + K * k]), b.region::<K, N>([batch, skip + K * k, N * x])),
        |_, (a, b)| if is_left_in_registers { sum.add_matmul(&a.read(), b) } else { sum.add_matmul(a, b) },
    );
    c.store([batch, M * y, N * x], &sum);
}

#[derive(Clone, Copy, Debug)]
struct Variant {
    layouts: [Layout; 3],
    stages: usize,
    is_left_in_registers: bool,
}

const VARIANTS: [Variant; 6] = {
    use Layout::*;
    [
        Variant { layouts: [Aligned, ColumnMajor, Aligned], stages: 3, is_left_in_registers: false },
        Variant { layouts: [Aligned, Aligned, Contiguous], stages: 2, is_left_in_registers: true },
        Variant { layouts: [ColumnMajor, Interleaved, ColumnMajor], stages: 1, is_left_in_registers: false },
        Variant { layouts: [ColumnMajor, ColumnMajor, Scattered], stages: 2, is_left_in_registers: true },
        Variant { layouts: [Scattered, Aligned, Aligned], stages: 3, is_left_in_registers: false },
        Variant { layouts: [Aligned, Scattered, Aligned], stages: 1, is_left_in_registers: false },
    ]
};

fn multiply<T: Multiplicand, const M: usize, const K: usize, const N: usize>(
    device: &Device,
    path: TilePath,
    threads: usize,
    variant: Variant,
) -> Result<()> {
    let mut random = Random(threads as u64);
    for ([m, k, n], skip) in [([M + 3, 4 * K + 5, N + 9], 0), ([M - 1, 2 * K + 1, N], 3), ([5, K, 3], 16)] {
        let mut small = |_| random.below(19) as f64 - 9.0;
        let a = Stored::<T, 3>::new(device, [2, m, k], variant.layouts[0], &mut small)?;
        let b = Stored::<T, 3>::new(device, [2, k, n], variant.layouts[1], &mut small)?;
        let mut c = Stored::blank(device, [2, m, n], variant.layouts[2])?;
        matmul::<T, M, K, N>(
            a.tensor(),
            b.tensor(),
            skip,
            variant.stages,
            variant.is_left_in_registers,
            c.tensor_mut(),
        )
        .tile_path(path)
        .launch(Grid::workgroups([n.div_ceil(N), m.div_ceil(M), 2]).of_size([threads, 1, 1]))?;
        for ([batch, i, j], found) in indices([2, m, n]).zip(c.read()?) {
            let row = &a.values[(batch * m + i) * k..];
            let column = &b.values[batch * k * n + j..];
            let expected: f64 = (skip..k).map(|t| row[t] * column[t * n]).sum();
            assert_eq!(
                found, expected,
                "[{batch}, {i}, {j}] of {m}x{k}x{n}, {path:?}, {threads} threads, {variant:?}"
            );
        }
    }
    Ok(())
}

fn on_every_path<T: Multiplicand, const M: usize, const K: usize, const N: usize>(
    device: &Device,
) -> Result<()> {
    for &path in TilePath::all(device) {
        for variant in sweep(device, VARIANTS) {
            if path.shared_bytes::<T>([M + N, K], variant.stages) < device.limits().shared_bytes() {
                multiply::<T, M, K, N>(device, path, path.threads(M), variant)?;
            } else {
                multiply::<T, 32, 16, 16>(device, path, path.threads(32), variant)?;
            }
        }
    }
    Ok(())
}

async fn of_f16(device: Device) -> Result<()> {
    on_every_path::<f16, 64, 64, 64>(&device)
}

async fn of_bf16(device: Device) -> Result<()> {
    match TilePath::best(&device) {
        TilePath::Plain => on_every_path::<bf16, 32, 16, 16>(&device),
        _ => on_every_path::<bf16, 128, 128, 128>(&device),
    }
}

async fn of_f32(device: Device) -> Result<()> {
    on_every_path::<f32, 64, 32, 16>(&device)
}

async fn of_f64(device: Device) -> Result<()> {
    on_every_path::<f64, 32, 16, 16>(&device)
}

async fn of_i8(device: Device) -> Result<()> {
    on_every_path::<i8, 64, 64, 64>(&device)
}

async fn of_tiles_that_fit_no_instruction(device: Device) -> Result<()> {
    on_every_path::<f16, 48, 24, 40>(&device)?;
    on_every_path::<f16, 16, 16, 24>(&device)
}

async fn in_any_workgroup(device: Device) -> Result<()> {
    for &path in TilePath::all(&device) {
        for threads in sweep(&device, [50, 64, 96, 128, 256]) {
            multiply::<f16, 128, 16, 16>(&device, path, threads, VARIANTS[0])?;
        }
    }
    Ok(())
}

#[kernel]
fn matmul_tf32(a: Tensor<f32, 2>, b: Tensor<f32, 2>, mut c: TensorMut<f32, 2>) {
    let mut sum = Tile::<f32, 64, 32>::splat(0.0);
    sum.add_matmul_tf32(&a.region::<64, 32>([0, 0]).load_shared(), &b.region([0, 0]).load_shared());
    c.store([0, 0], &sum);
}

async fn tf32_drops_the_low_bits(device: Device) -> Result<()> {
    for &path in TilePath::all(&device) {
        for layout in sweep(&device, [Layout::ColumnMajor, Layout::Aligned]) {
            let mut random = Random(32);
            // A tf32 has 11 bits, so each of these loses its last term.
            let mut value = |_| (4 + random.below(4)) as f64 + 0.003;
            let a = Stored::<f32, 2>::new(&device, [61, 30], Layout::Aligned, &mut value)?;
            let b = Stored::<f32, 2>::new(&device, [30, 29], layout, &mut value)?;
            let mut c = Stored::blank(&device, [61, 29], Layout::Contiguous)?;
            let grid = Grid::workgroups(1).of_size(path.threads(64));
            matmul_tf32(a.tensor(), b.tensor(), c.tensor_mut()).tile_path(path).launch(grid)?;
            let expected = |[i, j]: [usize; 2]| {
                (0..30).map(|k| a.at([i, k]).floor() * b.at([k, j]).floor()).sum::<f64>()
            };
            assert_eq!(c.read()?, Vec::from_iter(indices([61, 29]).map(expected)), "{path:?}, {layout:?}");
        }
    }
    Ok(())
}
