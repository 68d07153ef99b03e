//! Rodinia's hotspot: a step of a chip's temperature, by a five-point stencil that is clamped at the edges.

use kernmill::array::{Custom, Output};
use kernmill::prelude::*;

use super::contest::{Contest, by_position, tiles};
use super::{Bench, Rows};
use crate::Result;
use crate::bench::gradients::{array, measure};
use crate::bench::measure::Row;
use crate::bench::random;

#[device]
fn warmed([x, y]: [usize; 2], side: usize, temperature: &[f32], power: &[f32]) -> f32 {
    let at = |x: usize, y: usize| temperature[y * side + x];
    let here = at(x, y);
    let across = at(x.saturating_sub(1), y) + at((x + 1).min(side - 1), y) - 2.0 * here;
    let down = at(x, y.saturating_sub(1)) + at(x, (y + 1).min(side - 1)) - 2.0 * here;
    here + 0.1 * (power[y * side + x] + 0.3 * across + 0.2 * down + 0.05 * (80.0 - here))
}

#[kernel]
fn hotspot(temperature: &[f32], power: &[f32], next: &mut [f32], side: usize) {
    let [x, y] = thread::position();
    next[y * side + x] = warmed([x, y], side, temperature, power);
}

fn side(bench: &Bench) -> usize {
    bench.size(1 << 24, 1 << 20).isqrt()
}

pub fn gradient(bench: &Bench) -> Result<Row> {
    let side = side(bench);
    let inputs = [random(1, side * side)?, random(2, side * side)?];
    measure(inputs.map(|floats| array(bench, &floats)), |[temperature, power]| {
        let operation = Custom::new("hotspot", (temperature, power), Output::new(power.shape())).pure();
        operation.compute(move |(temperature, power), next| {
            hotspot(temperature, power, next, side).launch([side, side])
        })
    })
}

pub fn run(bench: &Bench) -> Result<Rows> {
    let device = &bench.device;
    let side = side(bench);
    let temperature = random(1, side * side)?;
    let power = random(2, side * side)?;
    let expected = &|i| warmed([i % side, i / side], side, &temperature, &power);
    let plain = &|next: &mut [_]| by_position(next, side, |at| warmed(at, side, &temperature, &power));
    let temperature = &device.upload(&temperature)?;
    let power = &device.upload(&power)?;
    Contest {
        name: "hotspot",
        cuda_c: include_str!("hotspot.cu"),
        opencl: include_str!("hotspot.cl"),
        len: side * side,
        may_stray: 0.0,
        expected,
        plain,
        ours: &|next| hotspot(temperature, power, next, side).launch([side, side]),
        // SAFETY: our kernel has checked the same indices.
        peer: &|peer, next| unsafe {
            peer.call((temperature, power, next, side as i32)).launch(tiles(side, side))
        },
        // SAFETY: as above.
        on_pocl: &|peer, output| unsafe {
            peer.input(temperature)?.input(power)?.output(output)?.int(side)?.over(&[side, side], None)
        },
    }
    .run(bench)
}
