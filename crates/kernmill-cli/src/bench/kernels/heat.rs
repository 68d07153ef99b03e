//! PolyBench's heat-3d: a seven-point stencil in a cube whose faces are held.

use kernmill::array::{Custom, Output};
use kernmill::prelude::*;

use super::contest::{Contest, by_position};
use super::{Bench, Rows};
use crate::Result;
use crate::bench::gradients::{array, measure};
use crate::bench::measure::Row;
use crate::bench::random;

#[device]
fn diffused([x, y, z]: [usize; 3], side: usize, a: &[f32]) -> f32 {
    let i = (z * side + y) * side + x;
    if [x, y, z].iter().any(|&along| along == 0 || along == side - 1) {
        return a[i];
    }
    let curvature = |stride: usize| a[i + stride] - 2.0 * a[i] + a[i - stride];
    0.125 * curvature(side * side) + 0.125 * curvature(side) + 0.125 * curvature(1) + a[i]
}

#[kernel]
fn heat(a: &[f32], b: &mut [f32], side: usize) {
    let [x, y, z] = thread::position();
    b[(z * side + y) * side + x] = diffused([x, y, z], side, a);
}

fn side(bench: &Bench) -> usize {
    (bench.size(1 << 24, 1 << 21) as f64).cbrt().round() as usize
}

pub fn gradient(bench: &Bench) -> Result<Row> {
    let side = side(bench);
    measure([array(bench, &random(1, side.pow(3))?)], |[a]| {
        Custom::new("heat", a, Output::new(a.shape()))
            .pure()
            .compute(move |a, b| heat(a, b, side).launch([side; 3]))
    })
}

pub fn run(bench: &Bench) -> Result<Rows> {
    let side = side(bench);
    let a = random(1, side.pow(3))?;
    let expected = &|i| diffused([i % side, i / side % side, i / side / side], side, &a);
    let plain =
        &|b: &mut [_]| by_position(b, side, |[x, row]| diffused([x, row % side, row / side], side, &a));
    let a = &bench.device.upload(&a)?;
    let blocks = Grid::covering([side; 3]).of_size([32, 8, 1]);
    Contest {
        name: "heat",
        cuda_c: include_str!("heat.cu"),
        opencl: include_str!("heat.cl"),
        len: side.pow(3),
        may_stray: 0.0,
        expected,
        plain,
        ours: &|b| heat(a, b, side).launch([side; 3]),
        // SAFETY: our kernel has checked the same indices.
        peer: &|peer, b| unsafe { peer.call((a, b, side as i32)).launch(blocks) },
        // SAFETY: as above.
        on_pocl: &|peer, output| unsafe { peer.input(a)?.output(output)?.int(side)?.over(&[side; 3], None) },
    }
    .run(bench)
}
