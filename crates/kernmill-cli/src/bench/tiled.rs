//! A matrix product through 16x16 tiles, as a user would write it: strict, and again with `fast_math`.

use kernmill::array::{Custom, Output};
use kernmill::prelude::*;
use rayon::prelude::*;

use super::compute::PLAIN;
use super::cuda_c::{self, Rounding};
use super::gradients::{array, measure};
use super::measure::{Row, on_device, plainly};
use super::{Bench, check, random};
use crate::Result;

macro_rules! multiply_tiles {
    ($name:ident $(, $option:ident)?) => {
        #[kernel(workgroup = [16, 16] $(, $option)?)]
        fn $name(n: usize, a: &[f32], b: &[f32], c: &mut [f32]) {
            let [left, right] = workgroup::shared::<[[[f32; 16]; 16]; 2]>();
            let [column, row] = thread::position();
            let [x, y] = workgroup::thread_position();
            let mut sum = 0.0;
            for start in (0..n).step_by(16) {
                let across = start + x;
                let down = start + y;
                left[y][x] = if row < n && across < n { a[row * n + across] } else { 0.0 };
                right[y][x] = if down < n && column < n { b[down * n + column] } else { 0.0 };
                workgroup::barrier();
                for k in 0..16 {
                    sum += left[y][k] * right[k][x];
                }
                workgroup::barrier();
            }
            if row < n && column < n {
                c[row * n + column] = sum;
            }
        }
    };
}

multiply_tiles!(multiply_tiles);
multiply_tiles!(multiply_tiles_fast, fast_math);

pub fn gradient(bench: &Bench) -> Result<Row> {
    let n = bench.size(2048, 256);
    let inputs = [random(1, n * n)?, random(2, n * n)?];
    measure(inputs.map(|floats| array(bench, &floats)), |[a, b]| {
        let operation = Custom::new("matmul", (a, b), Output::new(a.shape())).pure();
        operation.compute(move |(a, b), c| multiply_tiles(n, a, b, c).launch(Grid::covering([n, n])))
    })
}

pub fn run(bench: &Bench) -> Result<Vec<Row>> {
    let device = &bench.device;
    let n = bench.size(4096, 512);
    let mut c = device.zeros(n.saturating_mul(n))?;
    let host_a = random(1, n * n)?;
    let host_b = random(2, n * n)?;
    let mut expected = vec![0.0; n * n];
    let a = device.upload(&host_a)?;
    let b = device.upload(&host_b)?;
    let grid = Grid::covering([n, n]);
    let plain = |c: &mut [f32]| {
        c.par_chunks_mut(n).zip(host_a.par_chunks(n)).for_each(|(out, row)| {
            out.fill(0.0);
            row.iter()
                .zip(host_b.chunks(n))
                .for_each(|(a, b)| out.iter_mut().zip(b).for_each(|(out, b)| *out += a * b));
        });
    };
    plain(&mut expected);

    let mut rows = vec![];
    for (name, rounding) in [("matmul", Rounding::Strict), ("matmul, fast_math", Rounding::FastMath)] {
        let kernel = if let Rounding::Strict = rounding { multiply_tiles } else { multiply_tiles_fast };
        c.fill(f32::NAN)?;
        let mut ours = || on_device(device, || kernel(n, &a, &b, &mut c).launch(grid));
        let row = match cuda_c::build(bench, "multiply_tiles", rounding)? {
            Some(peer) => {
                let mut out = device.zeros::<f32>(n * n)?;
                let grid = grid.of_size([16, 16]);
                // SAFETY: each buffer holds `n` rows of `n`.
                let mut launch = || unsafe { peer.call((n as u32, &a, &b, &mut out)).launch(grid) };
                let mut theirs = || on_device(device, &mut launch);
                let row = Row::measure(name, n, &mut ours, Some((rounding.peer(), &mut theirs)))?;
                check(rounding.peer(), &out.read()?, &expected, 1e-3)?;
                row
            }
            None => {
                Row::measure(name, n, &mut ours, Some((PLAIN, &mut || plainly(|| plain(&mut expected)))))?
            }
        };
        check(name, &c.read()?, &expected, 1e-3)?;
        rows.push(row.rate(2.0 * (n as f64).powi(3), "GFLOP/s"));
    }
    Ok(rows)
}
