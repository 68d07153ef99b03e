//! Gravity between all pairs of bodies, written with bare scalars, again with `fast_math`, and with a vector
//! type.

use std::ops::{Add, Mul, Sub};

use kernmill::array::{Custom, Output};
use kernmill::prelude::*;
use rayon::prelude::*;

use super::cuda_c::{self, Rounding};
use super::gradients::{array, measure};
use super::measure::{Row, on_device};
use super::{Bench, check, random};
use crate::Result;

const TILE: usize = 256;
const SOFTENING: f32 = 1e-2;

#[derive(Clone, Copy)]
struct Vector([f32; 3]);

#[device]
impl Add for Vector {
    type Output = Self;

    fn add(self, Self([x, y, z]): Self) -> Self {
        Self([self.0[0] + x, self.0[1] + y, self.0[2] + z])
    }
}

#[device]
impl Sub for Vector {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self(std::array::from_fn(|axis| self.0[axis] - other.0[axis]))
    }
}

#[device]
impl Mul<f32> for Vector {
    type Output = Self;

    fn mul(self, by: f32) -> Self {
        Self(self.0.map(|part| part * by))
    }
}

/// Each body is its place and its mass.
#[device]
fn with_vectors(sum: [f32; 3], [x, y, z, mass]: [f32; 4], place: [f32; 3]) -> [f32; 3] {
    let apart = Vector([x, y, z]) - Vector(place);
    let nearness = fast::recip_sqrt(apart.0.iter().fold(SOFTENING, |square, part| square + part * part));
    (Vector(sum) + apart * (mass * nearness * nearness * nearness)).0
}

macro_rules! with_scalars {
    ($name:ident $(, $option:ident)?) => {
        #[device($($option)?)]
        fn $name([ax, ay, az]: [f32; 3], [x, y, z, mass]: [f32; 4], place: [f32; 3]) -> [f32; 3] {
            let dx = x - place[0];
            let dy = y - place[1];
            let dz = z - place[2];
            let nearness = fast::recip_sqrt(SOFTENING + dx * dx + dy * dy + dz * dz);
            let pull = mass * nearness * nearness * nearness;
            [ax + dx * pull, ay + dy * pull, az + dz * pull]
        }
    };
}

with_scalars!(with_scalars);
with_scalars!(with_fast_scalars, fast_math);

#[kernel(workgroup = TILE)]
fn attract(
    bodies: &[[f32; 4]],
    out: &mut [[f32; 3]],
    add_pull: impl Fn([f32; 3], [f32; 4], [f32; 3]) -> [f32; 3],
) {
    let tile = workgroup::shared::<[[f32; 4]; TILE]>();
    let i = thread::index();
    let t = workgroup::thread_index();
    let [x, y, z, _] = bodies.get(i).copied().unwrap_or([0.0; 4]);
    let mut sum = [0.0; 3];
    for others in bodies.chunks(TILE) {
        tile[t] = others.get(t).copied().unwrap_or([0.0; 4]);
        workgroup::barrier();
        sum = tile.iter().fold(sum, |sum, &other| add_pull(sum, other, [x, y, z]));
        workgroup::barrier();
    }
    if i < out.len() {
        out[i] = sum;
    }
}

fn bodies(n: usize) -> Result<Vec<[f32; 4]>> {
    Ok(random(1, 4 * n)?
        .as_chunks()
        .0
        .iter()
        .map(|&[x, y, z, mass]| [x, y, z, mass.abs() / n as f32])
        .collect())
}

pub fn gradient(bench: &Bench) -> Result<Row> {
    let n = bench.size(1 << 17, 1 << 12);
    measure([array(bench, &bodies(n)?)], |[bodies]| {
        let operation = Custom::new("nbody", bodies, Output::new([n])).pure();
        operation.compute(move |bodies, out| {
            attract(bodies, out, device_fn!(with_scalars)).launch(Grid::covering(n))
        })
    })
}

pub fn run(bench: &Bench) -> Result<Vec<Row>> {
    let device = &bench.device;
    let n = bench.size(1 << 17, 1 << 12);
    let mut own = device.zeros(n)?;
    let mut other = device.zeros(n)?;
    let grid = Grid::covering(n);
    let host = bodies(n)?;
    let bodies = device.upload(&host)?;
    let checked = n.saturating_sub(4096);
    let pull = |&[x, y, z, _]: &[f32; 4]| {
        host.iter().fold([0.0; 3], |sum, &other| with_scalars(sum, other, [x, y, z]))
    };
    let expected: Vec<_> = host[checked..].par_iter().flat_map_iter(pull).collect();
    let check_and_clear = |out: &mut Buffer<[f32; 3]>| -> Result<()> {
        check("nbody", out.slice(checked..).read()?.as_flattened(), &expected, 1e-4)?;
        Ok(out.fill([f32::NAN; 3])?)
    };

    let ways = [
        ("nbody", device_fn!(with_scalars), Some(Rounding::Strict)),
        ("nbody, fast_math", device_fn!(with_fast_scalars), Some(Rounding::FastMath)),
        ("nbody, structs", device_fn!(with_vectors), None),
    ];
    let mut rows = vec![];
    for (name, add_pull, rounding) in ways {
        let mut ours = || on_device(device, || attract(&bodies, &mut own, add_pull.clone()).launch(grid));
        let peer = rounding.map(|rounding| cuda_c::build(bench, "attract", rounding)).transpose()?.flatten();
        let mut launch_baseline = || match &peer {
            // SAFETY: each buffer has `n` elements.
            Some(peer) => unsafe { peer.call((&bodies, &mut other, n as u32)).launch(grid.of_size(TILE)) },
            None => attract(&bodies, &mut other, device_fn!(with_scalars)).launch(grid),
        };
        let baseline = rounding.filter(|_| peer.is_some()).map_or("strict, with scalars", Rounding::peer);
        let row = Row::measure(
            name,
            n,
            &mut ours,
            Some((baseline, &mut || on_device(device, &mut launch_baseline))),
        )?;
        check_and_clear(&mut own).and(check_and_clear(&mut other))?;
        rows.push(row.rate(n as f64 * n as f64, "Gpair/s"));
    }
    Ok(rows)
}
