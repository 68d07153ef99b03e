//! The density of each particle of a fluid (SPH), from its neighbours in the 27 cells around it.

use kernmill::array::{Custom, Output};
use kernmill::prelude::*;

use super::contest::{Contest, blocks, by_index};
use super::{Bench, Rows, points};
use crate::Result;
use crate::bench::gradients::{array, measure};
use crate::bench::measure::Row;

/// A place, in units of a cell's side, and a mass.
type Particle = [f32; 4];

#[device]
fn cell_of([x, y, z, _]: Particle, side: i32) -> [i32; 3] {
    [x, y, z].map(|along| (along as i32).clamp(0, side - 1))
}

/// The particles are sorted by cell, and `starts` has where each cell's begin.
#[device]
fn density(own: Particle, particles: &[Particle], starts: &[u32], side: i32) -> f32 {
    let [cx, cy, cz] = cell_of(own, side);
    let mut sum = 0.0;
    for z in (cz - 1).max(0)..(cz + 2).min(side) {
        for y in (cy - 1).max(0)..(cy + 2).min(side) {
            for x in (cx - 1).max(0)..(cx + 2).min(side) {
                let cell = ((z * side + y) * side + x) as usize;
                for j in starts[cell]..starts[cell + 1] {
                    let other = particles[j as usize];
                    let [dx, dy, dz] = [own[0] - other[0], own[1] - other[1], own[2] - other[2]];
                    let nearness = 1.0 - (dx * dx + dy * dy + dz * dz);
                    if nearness > 0.0 {
                        sum += other[3] * nearness * nearness * nearness;
                    }
                }
            }
        }
    }
    sum
}

#[kernel]
fn sph(particles: &[Particle], starts: &[u32], densities: &mut [f32], side: i32) {
    let i = thread::index();
    densities[i] = density(particles[i], particles, starts, side);
}

/// The particles, where each cell's start, and the cells along a side.
fn fluid(bench: &Bench) -> Result<(Vec<Particle>, Vec<u32>, i32)> {
    let n = bench.size(1 << 20, 1 << 14);
    let side = (n as f64 / 16.0).cbrt().ceil() as i32;
    let placed = |[x, y, z, mass]: Particle| {
        let [x, y, z] = [x, y, z].map(|along| (along + 1.0) * 0.5 * side as f32);
        [x, y, z, mass + 2.0]
    };
    let number_of_cell = |&particle: &Particle| {
        let [x, y, z] = cell_of(particle, side);
        (z * side + y) * side + x
    };
    let mut particles = Vec::from_iter(points(1, n)?.into_iter().map(placed));
    particles.sort_by_cached_key(number_of_cell);
    let start = |cell| particles.partition_point(|particle| number_of_cell(particle) < cell) as u32;
    let starts = Vec::from_iter((0..=side.pow(3)).map(start));
    Ok((particles, starts, side))
}

pub fn gradient(bench: &Bench) -> Result<Row> {
    let (particles, starts, side) = fluid(bench)?;
    let starts = array(bench, &starts);
    measure([array(bench, &particles)], |[particles]| {
        let operation = Custom::new("sph", (particles, &starts), Output::new(particles.shape())).pure();
        operation.compute(move |(particles, starts), densities| {
            sph(particles, starts, densities, side).launch_each()
        })
    })
}

pub fn run(bench: &Bench) -> Result<Rows> {
    let device = &bench.device;
    let (particles, starts, side) = fluid(bench)?;
    let n = particles.len();
    let expected = &|i: usize| density(particles[i], &particles, &starts, side);
    let plain = &|output: &mut [_]| by_index(output, expected);
    let particles = &device.upload(&particles)?;
    let starts = &device.upload(&starts)?;
    Contest {
        name: "sph",
        cuda_c: include_str!("sph.cu"),
        opencl: include_str!("sph.cl"),
        len: n,
        may_stray: 0.0,
        expected,
        plain,
        ours: &|densities| sph(particles, starts, densities, side).launch(n),
        // SAFETY: our kernel has checked the same indices.
        peer: &|peer, densities| unsafe {
            peer.call((particles, starts, densities, n as i32, side)).launch(blocks(n))
        },
        // SAFETY: as above.
        on_pocl: &|peer, output| unsafe {
            peer.input(particles)?.input(starts)?.output(output)?.int(side as usize)?.over(&[n], None)
        },
    }
    .run(bench)
}
