//! Convolution as an *implicit* product on tiles: the patches are gathered into shared memory a tile at a time, and never stored.

use kernmill::Call;
use kernmill::array::{Custom, Output};
use kernmill::prelude::*;
use kernmill::tile::{self, RUN_LEN, Tensor, Tile, TilePath};

use super::patches::Patches;
use super::problem::{Problem, regrouped};
use crate::real::{Real, Wide};

/// A tile's length along the axis that is added up.
const DEPTH: usize = 64;
/// The sides of the tiles of a device without matrix units.
const PLAIN: [usize; 2] = [32, 32];
const STAGES: usize = 3;

/// `weight` is `[groups, patch, filters]`, and `y` is `[pixels, groups, filters / 4]`.
#[kernel]
fn convolve<T: Real, const M: usize, const N: usize>(
    x: Tensor<T, 2>,
    weight: Tensor<T, 3>,
    patches: Patches,
    mut y: ViewMut<[T; 4], 3>,
) {
    let [row_tile, column_tile, group] = workgroup::position();
    let (first_pixel, first_filter) = (M * row_tile, N * column_tile);
    let load = |step: usize| {
        let locate = move |[row, run]: [usize; 2]| {
            patches.locate_in_one_row(group, first_pixel + row, DEPTH / RUN_LEN * step + run)
        };
        (x.runs::<M, DEPTH, _>(locate), weight.region::<DEPTH, N>([group, DEPTH * step, first_filter]))
    };
    let mut sum = Tile::<Wide<T>, M, N>::splat(0.cast());
    // A narrow tile waits on the L2 cache, and gains more from L1's room than from another stage.
    let stages = if N <= 64 { 2 } else { STAGES };
    tile::pipeline(stages, 0..weight.shape()[1].div_ceil(DEPTH), load, |_, (x, weight)| {
        sum.add_matmul(x, weight)
    });
    let [pixels, _, vec4s] = y.shape();
    sum.cast::<T>().for_each_vec4(|four, [row, column]| {
        let (pixel, vec4) = (first_pixel + row, (first_filter + column) / 4);
        if pixel < pixels && vec4 < vec4s {
            y[[pixel, group, vec4]] = four;
        }
    });
}

/// `seed` is `[groups, filters, pixels]`. The pixels are cut into parts of so many `steps`, and `sums` is
/// `[parts * groups, filters, patch / 4]`.
#[kernel]
fn correlate<T: Real, const M: usize, const N: usize>(
    x: Tensor<T, 2>,
    seed: Tensor<T, 3>,
    patches: Patches,
    steps: usize,
    mut sums: ViewMut<[Wide<T>; 4], 3>,
) {
    let [row_tile, column_tile, layer] = workgroup::position();
    let [groups, _, pixels] = seed.shape();
    let (part, group) = (layer / groups.max(1), layer % groups.max(1));
    let (first_filter, first_column) = (M * row_tile, N * column_tile);
    let load = |step: usize| {
        let locate = move |[row, run]: [usize; 2]| {
            patches.locate_in_one_row(group, DEPTH * step + row, first_column / RUN_LEN + run)
        };
        (seed.region::<M, DEPTH>([group, first_filter, DEPTH * step]), x.runs::<DEPTH, N, _>(locate))
    };
    let mut sum = Tile::<Wide<T>, M, N>::splat(0.cast());
    let own_steps = part * steps..pixels.div_ceil(DEPTH).min((part + 1) * steps);
    tile::pipeline(STAGES, own_steps, load, |_, (seed, x)| sum.add_matmul(seed, x));
    let [_, filters, vec4s] = sums.shape();
    sum.for_each_vec4(|four, [row, column]| {
        let (filter, vec4) = (first_filter + row, (first_column + column) / 4);
        if filter < filters && vec4 < vec4s {
            sums[[layer, filter, vec4]] = four;
        }
    });
}

/// The instance of one of those kernels for a tiling.
macro_rules! sized {
    ($kernel:ident, $tiling:expr) => {
        match $tiling.sides {
            [128, 128] => $kernel::<T, 128, 128>,
            [128, 64] => $kernel::<T, 128, 64>,
            [64, 128] => $kernel::<T, 64, 128>,
            _ => $kernel::<T, { PLAIN[0] }, { PLAIN[1] }>,
        }
    };
}

#[derive(Clone, Copy)]
struct Tiling {
    path: TilePath,
    sides: [usize; 2],
}

impl Tiling {
    /// The `wanted` sides, if the device has matrix units for `T`, and room.
    fn choose<T: Real>(device: &Device, wanted: [usize; 2]) -> Self {
        let path = TilePath::best(device);
        // Of the two 16-bit floats, cooperative matrices take only the one with the smaller range.
        let has_units =
            path != TilePath::Plain && (path != TilePath::Cooperative || T::MAX.cast::<f32>() < 1e5);
        let tiling = Self { path, sides: wanted };
        let bytes = |len: usize| path.shared_bytes::<T>([len, DEPTH], STAGES);
        let fits = bytes(wanted[0]) + bytes(wanted[1]) + path.spare_shared_bytes(tiling.threads())
            <= device.limits().shared_bytes();
        if has_units && fits { tiling } else { Self { path: TilePath::Plain, sides: PLAIN } }
    }

    fn threads(self) -> usize {
        let most = self.path.threads(self.sides[0]);
        let is_wide = self.sides[1] > 64;
        if self.path == TilePath::Plain || self.path == TilePath::Hopper && is_wide {
            most
        } else {
            most.min(128)
        }
    }

    /// How many tiles cover a matrix.
    fn counts(self, matrix: [usize; 2]) -> [usize; 2] {
        [0, 1].map(|axis| matrix[axis].div_ceil(self.sides[axis]))
    }

    fn launch(self, call: Call, matrix: [usize; 2], layers: usize) -> kernmill::Result<()> {
        let [rows, columns] = self.counts(matrix);
        call.tile_path(self.path).launch(Grid::workgroups([rows, columns, layers]).of_size([
            self.threads(),
            1,
            1,
        ]))
    }
}

/// The same, with each group's channels and filters in whole runs.
fn in_runs(problem: Problem) -> Problem {
    Problem {
        channels: problem.channels.next_multiple_of(RUN_LEN),
        filters: problem.filters.next_multiple_of(RUN_LEN),
        ..problem
    }
}

/// The input as a matrix of one row.
fn one_row(problem: Problem) -> [usize; 2] {
    [1, problem.input_shape().iter().product()]
}

/// Whether the input has few enough runs for a `u32` to number.
pub fn suits(problem: Problem) -> bool {
    let len: u64 = in_runs(problem).input_shape().iter().map(|&len| len as u64).product();
    len < (RUN_LEN as u64) << 32
}

pub fn forward<T: Real>(problem: Problem, x: &Array<T>, weight: &Array<T>) -> Array<T> {
    let padded @ Problem { groups, filters, .. } = in_runs(problem);
    let x = regrouped(x, groups, problem.channels, padded.channels);
    let weight = regrouped(weight, 1, problem.channels, padded.channels);
    let (pixels, patch) = (padded.pixels(), padded.taps() * padded.channels);
    let tiling = Tiling::choose::<T>(x.device(), [128, if filters <= 64 { 64 } else { 128 }]);
    let y = Custom::new("conv", (&x, &weight), Output::<T>::new(padded.output_shape())).pure().compute(
        move |(x, weight), y| {
            let weight = weight.tensor([groups, problem.filters, patch]).transposed();
            let mut y = y.reinterpret_mut();
            let y = y.view_mut([pixels, groups, filters / 4]);
            let call =
                sized!(convolve, tiling)(x.tensor(one_row(padded)), weight, Patches::new(padded, RUN_LEN), y);
            tiling.launch(call, [pixels, filters], groups)
        },
    );
    regrouped(&y, groups, filters, problem.filters)
}

pub fn weight_gradient<T: Real>(problem: Problem, x: &Array<T>, seed: &Array<T>) -> Array<T> {
    let padded @ Problem { groups, .. } = in_runs(problem);
    let x = regrouped(x, groups, problem.channels, padded.channels);
    let seed = regrouped(seed, groups, problem.filters, padded.filters);
    let (filters, pixels, patch) = (problem.filters, padded.pixels(), padded.taps() * padded.channels);
    let tiling = Tiling::choose::<T>(x.device(), [if filters <= 64 { 64 } else { 128 }, 128]);

    // The result is small and the sum is long, so it is cut into enough parts to fill the device.
    let tiles = groups * tiling.counts([filters, patch]).iter().product::<usize>();
    let workgroups = 2 * x.device().limits().multiprocessors().unwrap_or(64);
    let steps = pixels.div_ceil(DEPTH).div_ceil((workgroups / tiles).max(1)).max(4);
    let parts = pixels.div_ceil(DEPTH * steps);
    let sums = Output::<Wide<T>>::new([parts, groups * filters, patch]);
    let sums = Custom::new("conv", (&x, &seed), sums).pure().compute(move |(x, seed), sums| {
        let seed = seed.tensor([pixels, groups, padded.filters]).permute([1, 2, 0]);
        let mut sums = sums.reinterpret_mut();
        let sums = sums.view_mut([parts * groups, filters, patch / 4]);
        let call = sized!(correlate, tiling)(
            x.tensor(one_row(padded)),
            seed,
            Patches::new(padded, RUN_LEN),
            steps,
            sums,
        );
        tiling.launch(call, [filters, patch], parts * groups)
    });
    let gradient = sums.sum_axis(0).cast().reshape(Problem { filters, ..padded }.weight_shape());
    regrouped(&gradient, 1, padded.channels, problem.channels)
}
