//! Molecular dynamics as in SHOC: the Lennard-Jones force on each atom, from a list of its neighbours.

use kernmill::array::{Custom, Output};
use kernmill::prelude::*;

use super::contest::{Contest, blocks, by_index};
use super::{Bench, Rows, near, points};
use crate::Result;
use crate::bench::gradients::{array, measure};
use crate::bench::measure::Row;

const NEIGHBOURS: usize = 64;

/// The `k`th neighbours of all the atoms lie side by side, so that their loads coalesce.
#[device]
fn force(i: usize, atoms: &[[f32; 4]], neighbours: &[u32], count: usize) -> [f32; 4] {
    let [x, y, z, _] = atoms[i];
    let mut force = [0.0; 4];
    for k in 0..count {
        let other = atoms[neighbours[k * atoms.len() + i] as usize];
        let apart = [x - other[0], y - other[1], z - other[2]];
        let square = 0.5 + apart.iter().map(|part| part * part).sum::<f32>();
        if square < 3.0 {
            let inverse = 1.0 / square;
            let sixth = inverse * inverse * inverse;
            let strength = inverse * sixth * (1.5 * sixth - 2.0);
            for (total, part) in force.iter_mut().zip(apart) {
                *total += part * strength;
            }
        }
    }
    force
}

#[kernel]
fn lennard_jones(atoms: &[[f32; 4]], neighbours: &[u32], forces: &mut [[f32; 4]], count: usize) {
    let i = thread::index();
    forces[i] = force(i, atoms, neighbours, count);
}

/// The atoms, and their neighbours.
fn gas(bench: &Bench) -> Result<(Vec<[f32; 4]>, Vec<u32>)> {
    let n = bench.size(1 << 18, 1 << 14);
    let mut rng = Rng::new(2, 0);
    Ok((points(1, n)?, (0..NEIGHBOURS * n).map(|at| near(&mut rng, at % n, 256, n)).collect()))
}

pub fn gradient(bench: &Bench) -> Result<Row> {
    let (atoms, neighbours) = gas(bench)?;
    let neighbours = array(bench, &neighbours);
    measure([array(bench, &atoms)], |[atoms]| {
        let operation = Custom::new("lennard_jones", (atoms, &neighbours), Output::new(atoms.shape())).pure();
        operation.compute(|(atoms, neighbours), forces| {
            lennard_jones(atoms, neighbours, forces, NEIGHBOURS).launch_each()
        })
    })
}

pub fn run(bench: &Bench) -> Result<Rows> {
    let device = &bench.device;
    let (atoms, neighbours) = gas(bench)?;
    let n = atoms.len();
    let count = NEIGHBOURS;
    let expected = &|i| force(i, &atoms, &neighbours, count);
    let plain = &|output: &mut [_]| by_index(output, expected);
    let atoms = &device.upload(&atoms)?;
    let neighbours = &device.upload(&neighbours)?;
    Contest {
        name: "lennard_jones",
        cuda_c: include_str!("lennard_jones.cu"),
        opencl: include_str!("lennard_jones.cl"),
        len: n,
        may_stray: 0.05,
        expected,
        plain,
        ours: &|forces| lennard_jones(atoms, neighbours, forces, count).launch(n),
        // SAFETY: our kernel has checked the same indices.
        peer: &|peer, forces| unsafe {
            peer.call((atoms, neighbours, forces, n as i32, count as i32)).launch(blocks(n))
        },
        // SAFETY: as above.
        on_pocl: &|peer, output| unsafe {
            peer.input(atoms)?.input(neighbours)?.output(output)?.int(n)?.int(count)?.over(&[n], None)
        },
    }
    .run(bench)
}
