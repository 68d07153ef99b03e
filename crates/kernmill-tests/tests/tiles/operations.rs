//! Maps, reductions, shared tiles and gathers, mixed with per-thread code.

use kernmill::Result;
use kernmill::prelude::*;
use kernmill::tile::{self, Columns, Multiplicand, Rows, Shared, Tensor, TensorMut, Tile, TilePath};
use kernmill_testkit::cases;

use crate::stored::{Layout, Stored, indices};

cases![
    each_vec4_is_visited_once,
    maps_and_reductions_know_their_places,
    a_result_goes_through_shared_memory_and_is_added_atomically,
    a_reduction_keeps_its_order_and_so_do_stores,
    a_gather_loads_a_convolutions_patches,
    runs_load_rows_in_any_order,
    a_pipeline_runs_again_and_leaves_out_rows,
];

fn pattern([i, j]: [usize; 2]) -> f64 {
    ((i * 7 + j * j * 3 + i * j) % 11) as f64 - 5.0
}

#[kernel]
fn centre(x: Tensor<i32, 2>, bias: &[i32], mut out: TensorMut<i32, 2>, sums: &mut [i32]) {
    let tile = x.region::<48, 24>([0, 0]).load();
    let biased = tile.zip_columns(&Columns::from_fn(|j| bias[j]), |x, bias| x + bias);
    let max = biased.max_rows().zip(&Rows::from_fn(|i| i as i32), |max, i| max + i);
    let result = biased.zip_rows(&max, |x, max| x - max).map_indexed(|x, [i, j]| x * 1000 + (i * j) as i32);
    out.store([1, 2], &result);
    tile.sum_rows().for_each(|sum, i| sums[i] += sum);
    workgroup::barrier();
    if workgroup::thread_index() == 0 {
        out[[0, 0]] = sums[47] + x[[1, 1]];
    }
}

async fn maps_and_reductions_know_their_places(device: Device) -> Result<()> {
    for &path in TilePath::all(&device) {
        let x = Stored::<i32, 2>::new(&device, [48, 21], Layout::Scattered, pattern)?;
        let mut out = Stored::<i32, 2>::new(&device, [45, 30], Layout::Aligned, |_| 1.0)?;
        let bias = device.upload(&Vec::from_iter(0..24))?;
        let mut sums = device.zeros(48)?;
        centre(x.tensor(), &bias, out.tensor_mut(), &mut sums)
            .tile_path(path)
            .launch(Grid::workgroups(1).of_size(64))?;

        let biased = |i: usize, j: usize| if j < 21 { pattern([i, j]) } else { 0.0 } + j as f64;
        let sum = |i: usize| (0..21).map(|j| pattern([i, j])).sum::<f64>();
        let expected = indices([45, 30]).map(|place| match place {
            [0, 0] => sum(47) + pattern([1, 1]),
            [row @ 1..45, column @ 2..26] => {
                let (i, j) = (row - 1, column - 2);
                let max = (0..24).map(|j| biased(i, j)).fold(f64::MIN, f64::max);
                (biased(i, j) - max - i as f64) * 1000.0 + (i * j) as f64
            }
            _ => 1.0,
        });
        assert_eq!(out.read()?, Vec::from_iter(expected), "{path:?}");
        assert_eq!(sums.read()?, Vec::from_iter((0..48).map(|i| sum(i) as i32)), "{path:?}");
    }
    Ok(())
}

/// Each workgroup adds `(x + k)ᵀ x` for `k` in `0..2`.
#[kernel]
fn gram(x: Tensor<f16, 2>, total: View<Atomic<f32>, 2>) {
    let region = x.region::<16, 64>([16 * workgroup::index(), 0]);
    let plain = region.load_shared();
    let mut shifted = Shared::<f16, 16, 64>::zeros();
    for k in 0..2 {
        shifted.write(&region.load().map(|x| x + k.cast::<f16>()));
        tile::matmul(shifted.transposed(), &plain).for_each(|x, place| {
            total[place].fetch_add(x);
        });
    }
}

async fn a_result_goes_through_shared_memory_and_is_added_atomically(device: Device) -> Result<()> {
    for &path in TilePath::all(&device) {
        let x = Stored::<f16, 2>::new(&device, [48, 64], Layout::Aligned, pattern)?;
        let mut total = device.zeros::<f32>(64 * 64)?;
        gram(x.tensor(), total.view_mut([64, 64]))
            .tile_path(path)
            .launch(Grid::workgroups(3).of_size(128))?;
        let expected = |[i, j]: [usize; 2]| {
            (0..48).map(|r| (2.0 * x.at([r, i]) + 1.0) * x.at([r, j])).sum::<f64>() as f32
        };
        assert_eq!(total.read()?, Vec::from_iter(indices([64, 64]).map(expected)), "{path:?}");
    }
    Ok(())
}

/// Fills `out` with the first column in which each row is greatest, and then overwrites a part that `table` chooses.
#[kernel]
fn first_greatest(x: Tensor<u32, 2>, table: Tensor<u32, 2>, mut out: TensorMut<u32, 2>) {
    let region = x.region::<64, 24>([0, 0]);
    let region = if table[[0, 1]] > 0 { region.first_rows(60) } else { region };
    let pairs = region.load().map_indexed(|x, [_, j]| [x, j as u32]);
    let greatest = pairs.reduce_rows(|a, b| if b[0] > a[0] { b } else { a });
    out.store([0, 0], &pairs.zip_rows(&greatest, |_, [_, j]| j));
    out.store([table[[0, 0]] as usize, 0], &Tile::<u32, 16, 24>::splat(99));
}

async fn a_reduction_keeps_its_order_and_so_do_stores(device: Device) -> Result<()> {
    for &path in TilePath::all(&device) {
        let value = |place| pattern(place).abs();
        let x = Stored::<u32, 2>::new(&device, [64, 24], Layout::Aligned, value)?;
        let table = device.upload(&[17, 1])?;
        let mut out = Stored::blank(&device, [64, 24], Layout::Contiguous)?;
        let grid = Grid::workgroups(1).of_size(128);
        first_greatest(x.tensor(), table.tensor([1, 2]), out.tensor_mut()).tile_path(path).launch(grid)?;
        let expected = |[i, _]: [usize; 2]| match i {
            17..33 => 99.0,
            60.. => 0.0,
            _ => (0..24).rev().max_by_key(|&j| value([i, j]) as u32).unwrap() as f64,
        };
        assert_eq!(out.read()?, Vec::from_iter(indices([64, 24]).map(expected)), "{path:?}");
    }
    Ok(())
}

/// `out[i, f]` is the sum over `t` of `signal[i + 2 * t] * filters[t, f]`.
#[kernel]
fn dilated(signal: &[bf16], filters: Tensor<bf16, 2>, mut out: TensorMut<f32, 2>) {
    let mut sum = Tile::<f32, 32, 16>::splat(0.0);
    tile::pipeline(
        2,
        0..filters.shape()[0].div_ceil(16),
        |n| {
            let patches =
                tile::gather(move |[i, t]| signal.get(i + 2 * (16 * n + t)).copied().unwrap_or(bf16::ZERO));
            (patches, filters.region::<16, 16>([16 * n, 0]))
        },
        |_, (patches, filters)| sum.add_matmul(patches, filters),
    );
    out.store([0, 0], &sum);
}

async fn a_gather_loads_a_convolutions_patches(device: Device) -> Result<()> {
    for &path in TilePath::all(&device) {
        let sample = |i: usize| if i < 90 { pattern([i, 1]) } else { 0.0 };
        let signal = device.upload(&Vec::from_iter((0..90).map(|i| bf16::from_f64(sample(i)))))?;
        let filters = Stored::<bf16, 2>::new(&device, [40, 10], Layout::Contiguous, pattern)?;
        let mut out = Stored::blank(&device, [32, 10], Layout::Contiguous)?;
        let grid = Grid::workgroups(1).of_size(path.threads(32));
        dilated(&signal, filters.tensor(), out.tensor_mut()).tile_path(path).launch(grid)?;
        let expected = |[i, f]: [usize; 2]| (0..40).map(|t| sample(i + 2 * t) * pattern([t, f])).sum::<f64>();
        assert_eq!(out.read()?, Vec::from_iter(indices([32, 10]).map(expected)), "{path:?}");
    }
    Ok(())
}

/// Row `i` has the runs from 1 on of the matrix's row `pages[i]`, or zeros if `i` is a multiple of 7.
#[kernel]
fn paged<T: Multiplicand>(x: Tensor<T, 2>, pages: &[u32], mut out: TensorMut<T, 2>) {
    let locate =
        move |[row, run]: [usize; 2]| (!row.is_multiple_of(7)).then_some([pages[row] as usize, run + 1]);
    tile::pipeline(2, 0..1, |_| x.runs::<32, 32, _>(locate), |_, tile| out.store([0, 0], &tile.read()));
}

async fn runs_load_rows_in_any_order(device: Device) -> Result<()> {
    fn check<T: Multiplicand>(device: &Device, path: TilePath, layout: Layout) -> Result<()> {
        let page = |i: usize| i * 5 % 23;
        let x = Stored::<T, 2>::new(device, [20, 29], layout, pattern)?;
        let mut out = Stored::<T, 2>::blank(device, [32, 32], Layout::Contiguous)?;
        let pages = device.upload(&Vec::from_iter((0..32).map(|i| page(i) as u32)))?;
        paged(x.tensor(), &pages, out.tensor_mut())
            .tile_path(path)
            .launch(Grid::workgroups(1).of_size(64))?;
        let is_loaded = |i: usize, j: usize| !i.is_multiple_of(7) && page(i) < 20 && j + 8 < 29;
        let expected = |[i, j]: [usize; 2]| if is_loaded(i, j) { pattern([page(i), j + 8]) } else { 0.0 };
        assert_eq!(out.read()?, Vec::from_iter(indices([32, 32]).map(expected)), "{path:?}");
        Ok(())
    }
    TilePath::all(&device).iter().try_for_each(|&path| {
        check::<bf16>(&device, path, Layout::Aligned)?;
        check::<bf16>(&device, path, Layout::Scattered)?;
        check::<f32>(&device, path, Layout::Aligned)
    })
}

/// Adds up the even tiles of the first `rows[round]` rows, for each round.
#[kernel]
fn even_tiles(x: Tensor<f32, 2>, rows: &[u32], mut out: TensorMut<f32, 3>) {
    for (round, &rows) in rows.iter().enumerate() {
        let mut sum = Tile::<f32, 64, 8>::splat(0.0);
        tile::pipeline(
            3,
            0..(rows as usize).div_ceil(64),
            |n| x.region::<64, 8>([64 * n, 0]).first_rows(rows as usize - 64 * n),
            |n, tile| {
                if n % 2 == 0 {
                    sum = sum.zip(&tile.read(), |sum, x| sum + x);
                }
            },
        );
        out.store([round, 0, 0], &sum);
    }
}

async fn a_pipeline_runs_again_and_leaves_out_rows(device: Device) -> Result<()> {
    let rows = [700, 0, 130, 64, 1000];
    for &path in TilePath::all(&device) {
        let x = Stored::<f32, 2>::new(&device, [1000, 8], Layout::Aligned, pattern)?;
        let mut out = Stored::blank(&device, [5, 64, 8], Layout::Contiguous)?;
        let grid = Grid::workgroups(1).of_size(128);
        even_tiles(x.tensor(), &device.upload(&rows)?, out.tensor_mut()).tile_path(path).launch(grid)?;
        let expected = |[round, i, j]: [usize; 3]| {
            (i..rows[round] as usize).step_by(128).map(|row| pattern([row, j])).sum::<f64>()
        };
        assert_eq!(out.read()?, Vec::from_iter(indices([5, 64, 8]).map(expected)), "{path:?}");
    }
    Ok(())
}

#[kernel]
fn add_vec4s<const N: usize>(out: &mut [[u32; 4]]) {
    Tile::<u32, 48, N>::from_fn(|[i, j]| (i * N + j) as u32).for_each_vec4(|vec4, [i, j]| {
        for k in 0..4 {
            out[(i * N + j) / 4][k] += vec4[k];
        }
    });
}

type Vec4Kernel = for<'a> fn(&'a mut Slice<[u32; 4]>) -> kernmill::Call<'a>;

async fn each_vec4_is_visited_once(device: Device) -> Result<()> {
    let kernels: [(usize, Vec4Kernel); 3] =
        [(24, add_vec4s::<24>), (64, add_vec4s::<64>), (128, add_vec4s::<128>)];
    for &path in TilePath::all(&device) {
        for (columns, kernel) in kernels {
            let mut out = device.zeros(48 * columns / 4)?;
            kernel(&mut out).tile_path(path).launch(Grid::workgroups(1).of_size(64))?;
            assert_eq!(out.read()?.concat(), Vec::from_iter(0..48 * columns as u32), "{columns} on {path:?}");
        }
    }
    Ok(())
}
