//! PolyBench's syrk, the product of a matrix's transpose with itself, by the textbook's loop.

use kernmill::array::{Custom, Output};
use kernmill::prelude::*;

use super::contest::{Contest, by_position, tiles};
use super::{Bench, Rows};
use crate::Result;
use crate::bench::gradients::{array, measure};
use crate::bench::measure::Row;
use crate::bench::random;

#[device]
fn updated([j, i]: [usize; 2], side: usize, a: &[f32], c: &[f32]) -> f32 {
    let product: f32 = (0..side).map(|k| a[k * side + i] * a[k * side + j]).sum();
    1.5 * product + 1.2 * c[i * side + j]
}

#[kernel]
fn syrk(a: &[f32], c: &[f32], out: &mut [f32], side: usize) {
    let [j, i] = thread::position();
    out[i * side + j] = updated([j, i], side, a, c);
}

fn side(bench: &Bench) -> usize {
    bench.size(1 << 20, 1 << 16).isqrt()
}

pub fn gradient(bench: &Bench) -> Result<Row> {
    let side = side(bench);
    let inputs = [random(1, side * side)?, random(2, side * side)?];
    measure(inputs.map(|floats| array(bench, &floats)), |[a, c]| {
        let operation = Custom::new("syrk", (a, c), Output::new(c.shape())).pure();
        operation.compute(move |(a, c), out| syrk(a, c, out, side).launch([side, side]))
    })
}

pub fn run(bench: &Bench) -> Result<Rows> {
    let device = &bench.device;
    let side = side(bench);
    let a = random(1, side * side)?;
    let c = random(2, side * side)?;
    let expected = &|at| updated([at % side, at / side], side, &a, &c);
    let plain = &|out: &mut [_]| by_position(out, side, |at| updated(at, side, &a, &c));
    let a = &device.upload(&a)?;
    let c = &device.upload(&c)?;
    Contest {
        name: "syrk",
        cuda_c: include_str!("syrk.cu"),
        opencl: include_str!("syrk.cl"),
        len: side * side,
        may_stray: 0.0,
        expected,
        plain,
        ours: &|out| syrk(a, c, out, side).launch([side, side]),
        // SAFETY: our kernel has checked the same indices.
        peer: &|peer, out| unsafe { peer.call((a, c, out, side as i32)).launch(tiles(side, side)) },
        // SAFETY: as above.
        on_pocl: &|peer, output| unsafe {
            peer.input(a)?.input(c)?.output(output)?.int(side)?.over(&[side, side], None)
        },
    }
    .run(bench)
}
