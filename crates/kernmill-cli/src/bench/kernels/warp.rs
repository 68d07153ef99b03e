//! Moves each pixel of an image by a field of offsets, with bilinear sampling.

use kernmill::array::{Custom, Output};
use kernmill::prelude::*;

use super::contest::{Contest, by_position, tiles};
use super::{Bench, Rows, points};
use crate::Result;
use crate::bench::gradients::{array, measure};
use crate::bench::measure::Row;
use crate::bench::random;

#[device]
fn sample([x, y]: [usize; 2], side: usize, image: &[f32], flow: &[[f32; 2]]) -> f32 {
    let [dx, dy] = flow[y * side + x];
    let last = (side - 1) as f32;
    let u = (x as f32 + 3.0 * dx).max(0.0).min(last);
    let v = (y as f32 + 3.0 * dy).max(0.0).min(last);
    let [left, top] = [u as usize, v as usize];
    let [right, bottom] = [(left + 1).min(side - 1), (top + 1).min(side - 1)];
    let mix = |a: f32, b: f32, share: f32| a + (b - a) * share;
    let along_row = |row: usize| mix(image[row * side + left], image[row * side + right], u - left as f32);
    mix(along_row(top), along_row(bottom), v - top as f32)
}

#[kernel]
fn warp(image: &[f32], flow: &[[f32; 2]], out: &mut [f32], side: usize) {
    let [x, y] = thread::position();
    out[y * side + x] = sample([x, y], side, image, flow);
}

fn side(bench: &Bench) -> usize {
    bench.size(1 << 24, 1 << 20).isqrt()
}

pub fn gradient(bench: &Bench) -> Result<Row> {
    let side = side(bench);
    let inputs = [random(1, side * side)?, random(2, 2 * side * side)?];
    measure(inputs.map(|floats| array(bench, &floats)), |[image, flow]| {
        let operation = Custom::new("warp", (image, flow), Output::new(image.shape())).pure();
        operation.compute(move |(image, flow), out| {
            warp(image, &flow.reinterpret(), out, side).launch([side, side])
        })
    })
}

pub fn run(bench: &Bench) -> Result<Rows> {
    let device = &bench.device;
    let side = side(bench);
    let image = random(1, side * side)?;
    let flow = points(2, side * side)?;
    let expected = &|i| sample([i % side, i / side], side, &image, &flow);
    let plain = &|out: &mut [_]| by_position(out, side, |at| sample(at, side, &image, &flow));
    let image = &device.upload(&image)?;
    let flow = &device.upload(&flow)?;
    Contest {
        name: "warp",
        cuda_c: include_str!("warp.cu"),
        opencl: include_str!("warp.cl"),
        len: side * side,
        may_stray: 0.0,
        expected,
        plain,
        ours: &|out| warp(image, flow, out, side).launch([side, side]),
        // SAFETY: our kernel has checked the same indices.
        peer: &|peer, out| unsafe { peer.call((image, flow, out, side as i32)).launch(tiles(side, side)) },
        // SAFETY: as above.
        on_pocl: &|peer, output| unsafe {
            peer.input(image)?.input(flow)?.output(output)?.int(side)?.over(&[side, side], None)
        },
    }
    .run(bench)
}
