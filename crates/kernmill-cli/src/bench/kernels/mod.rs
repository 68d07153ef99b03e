//! Whole kernels in natural Rust, each beside CUDA C that does the same arithmetic with no checks.
//!
//! Each has a file, with its CUDA C and its OpenCL in the `.cu` and the `.cl` of the same name. What a thread computes is a `#[device]` function,
//! which the host calls for the expected values.

mod bfs;
mod bitonic;
mod contest;
mod edit_distance;
mod heat;
mod hotspot;
mod kmeans;
mod lennard_jones;
mod lookup;
mod path_tracer;
mod pocl;
mod sha256;
mod sph;
mod spmv;
mod syrk;
mod warp;

use kernmill::Rng;

use super::Bench;
use super::gradients::Named;
use super::measure::Row;
use crate::Result;

/// What is measured of one kernel.
struct Rows {
    speed: Row,
    beside_pocl: Option<Row>,
    first_launch: Row,
}

const KERNELS: [fn(&Bench) -> Result<Rows>; 14] = [
    path_tracer::run,
    spmv::run,
    hotspot::run,
    heat::run,
    kmeans::run,
    sha256::run,
    sph::run,
    edit_distance::run,
    bfs::run,
    syrk::run,
    warp::run,
    lookup::run,
    lennard_jones::run,
    bitonic::run,
];

/// Those that compute with floats.
pub const GRADIENTS: [Named; 8] = [
    ("path_tracer", path_tracer::gradient),
    ("spmv", spmv::gradient),
    ("hotspot", hotspot::gradient),
    ("heat", heat::gradient),
    ("sph", sph::gradient),
    ("syrk", syrk::gradient),
    ("warp", warp::gradient),
    ("lennard_jones", lennard_jones::gradient),
];

pub fn run(bench: &Bench) -> Result<Vec<Row>> {
    contest::load_compilers(bench)?;
    let mut speeds = vec![];
    let mut beside_pocl = vec![];
    let mut first_launches = vec![];
    for kernel in KERNELS {
        let rows = kernel(bench)?;
        speeds.push(rows.speed);
        beside_pocl.extend(rows.beside_pocl);
        first_launches.push(rows.first_launch);
    }
    if !beside_pocl.is_empty() {
        beside_pocl.push(Row::geometric_mean("geometric mean", &beside_pocl));
    }
    speeds.push(Row::geometric_mean("geometric mean", &speeds));
    let note = Some("geometric mean".into());
    first_launches.push(Row { note, ..Row::geometric_mean("first launch", &first_launches) });
    Ok(speeds.into_iter().chain(beside_pocl).chain(first_launches).collect())
}

/// Uniform in `0..limit`.
fn below(rng: &mut Rng, limit: usize) -> u32 {
    ((u64::from(rng.next_u32()) * limit as u64) >> 32) as u32
}

/// Random points of `N` coordinates, each in `-1.0..1.0`.
fn points<const N: usize>(seed: u64, len: usize) -> Result<Vec<[f32; N]>> {
    Ok(super::random(seed, N * len)?.as_chunks().0.to_vec())
}

/// Where each of `rows` rows starts in one long list, and where the last ends. Their lengths are random.
fn row_starts(rng: &mut Rng, rows: usize, lens: std::ops::Range<u32>) -> Vec<u32> {
    let mut starts = vec![0];
    for row in 0..rows {
        starts.push(starts[row] + lens.start + below(rng, lens.len()));
    }
    starts
}

/// An index within `reach` of `centre`, in a ring of `len`.
fn near(rng: &mut Rng, centre: usize, reach: usize, len: usize) -> u32 {
    let reach = reach.min(len);
    ((centre + len + below(rng, 2 * reach) as usize - reach) % len) as u32
}
