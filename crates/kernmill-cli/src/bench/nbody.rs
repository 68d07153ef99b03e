//! Gravity between all pairs of bodies, written with a vector type and again with bare scalars.

use std::ops::{Add, Mul, Sub};

use kernmill::prelude::*;
use rayon::prelude::*;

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

#[device]
fn with_scalars([ax, ay, az]: [f32; 3], [x, y, z, mass]: [f32; 4], place: [f32; 3]) -> [f32; 3] {
    let (dx, dy, dz) = (x - place[0], y - place[1], z - place[2]);
    let nearness = fast::recip_sqrt(SOFTENING + dx * dx + dy * dy + dz * dz);
    let pull = mass * nearness * nearness * nearness;
    [ax + dx * pull, ay + dy * pull, az + dz * pull]
}

#[kernel(workgroup = TILE)]
fn attract(
    bodies: &[[f32; 4]],
    out: &mut [[f32; 3]],
    add_pull: impl Fn([f32; 3], [f32; 4], [f32; 3]) -> [f32; 3],
) {
    let (tile, i, t) = (workgroup::shared::<[[f32; 4]; TILE]>(), thread::index(), workgroup::thread_index());
    let ([x, y, z, _], mut sum) = (bodies.get(i).copied().unwrap_or([0.0; 4]), [0.0; 3]);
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

pub fn run(bench: &Bench) -> Result<Vec<Row>> {
    let (device, n) = (&bench.device, bench.size(1 << 17, 1 << 12));
    let (mut first, mut second, grid) = (device.zeros(n)?, device.zeros(n)?, Grid::covering(n));
    let host: Vec<_> = random(1, 4 * n)?
        .as_chunks()
        .0
        .iter()
        .map(|&[x, y, z, mass]| [x, y, z, mass.abs() / n as f32])
        .collect();
    let bodies = device.upload(&host)?;
    let mut vectors =
        || on_device(device, || attract(&bodies, &mut first, device_fn!(with_vectors)).launch(grid));
    let mut scalars =
        || on_device(device, || attract(&bodies, &mut second, device_fn!(with_scalars)).launch(grid));
    let row = Row::measure("nbody", n, &mut vectors, Some(("the same with scalars", &mut scalars)))?;

    let checked = n.saturating_sub(4096);
    let pull = |&[x, y, z, _]: &[f32; 4]| {
        host.iter().fold([0.0; 3], |sum, &other| with_scalars(sum, other, [x, y, z]))
    };
    let expected: Vec<_> = host[checked..].par_iter().flat_map_iter(pull).collect();
    [first, second]
        .iter()
        .try_for_each(|out| check("nbody", out.slice(checked..).read()?.as_flattened(), &expected, 1e-4))?;
    Ok(vec![row.rate(n as f64 * n as f64, "Gpair/s")])
}
