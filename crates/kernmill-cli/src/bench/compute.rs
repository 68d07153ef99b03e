//! Kernels that are bound by memory or by arithmetic, beside plain Rust on all cores.

use kernmill::prelude::*;
use rayon::prelude::*;

use super::measure::{Row, on_device, plainly};
use super::{Bench, check, random};
use crate::Result;

const PLAIN: &str = "plain Rust with rayon";
/// The elements that rayon takes at a time, so that the inner loop is a plain one.
const RUN: usize = 1 << 14;

#[kernel]
fn add_scaled(a: f32, x: &[f32], y: &mut [f32]) {
    let i = thread::index();
    y[i] += a * x[i];
}

pub fn saxpy(bench: &Bench) -> Result<Vec<Row>> {
    let (device, n) = (&bench.device, bench.len(1 << 28, 1 << 24));
    let (mut x, mut y) = (device.zeros(n)?, device.zeros(n)?);
    let (host_x, mut host_y) = (random(1, n)?, random(2, n)?);
    x.write(&host_x).and(y.write(&host_y))?;
    let plain = |y: &mut [f32]| {
        y.par_chunks_mut(RUN)
            .zip(host_x.par_chunks(RUN))
            .for_each(|(y, x)| y.iter_mut().zip(x).for_each(|(y, x)| *y += 0.5 * x));
    };
    add_scaled(0.5, &x, &mut y).launch_each()?;
    plain(&mut host_y);
    check("saxpy", &y.read()?, &host_y, 1e-6)?;
    let mut ours = || on_device(device, || add_scaled(0.5, &x, &mut y).launch_each());
    Ok(vec![
        Row::measure("saxpy", n, &mut ours, Some((PLAIN, &mut || plainly(|| plain(&mut host_y)))))?
            .rate(12.0 * n as f64, "GB/s"),
    ])
}

#[kernel(workgroup = [16, 16])]
fn multiply_tiles(n: usize, a: &[f32], b: &[f32], c: &mut [f32]) {
    let [left, right] = workgroup::shared::<[[[f32; 16]; 16]; 2]>();
    let ([column, row], [x, y]) = (thread::position(), workgroup::thread_position());
    let mut sum = 0.0;
    for start in (0..n).step_by(16) {
        let (across, down) = (start + x, start + y);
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

pub fn matmul(bench: &Bench) -> Result<Vec<Row>> {
    let (device, n) = (&bench.device, bench.size(4096, 512));
    let mut c = device.zeros(n.saturating_mul(n))?;
    let (host_a, host_b, mut expected) = (random(1, n * n)?, random(2, n * n)?, vec![0.0; n * n]);
    let (a, b, grid) = (device.upload(&host_a)?, device.upload(&host_b)?, Grid::covering([n, n]));
    let plain = |c: &mut [f32]| {
        c.par_chunks_mut(n).zip(host_a.par_chunks(n)).for_each(|(out, row)| {
            out.fill(0.0);
            row.iter()
                .zip(host_b.chunks(n))
                .for_each(|(a, b)| out.iter_mut().zip(b).for_each(|(out, b)| *out += a * b));
        });
    };
    multiply_tiles(n, &a, &b, &mut c).launch(grid)?;
    plain(&mut expected);
    check("matmul", &c.read()?, &expected, 1e-3)?;
    let mut ours = || on_device(device, || multiply_tiles(n, &a, &b, &mut c).launch(grid));
    let row = Row::measure("matmul", n, &mut ours, Some((PLAIN, &mut || plainly(|| plain(&mut expected)))))?;
    Ok(vec![row.rate(2.0 * (n as f64).powi(3), "GFLOP/s")])
}

#[device]
fn steps_at(column: usize, row: usize, side: usize) -> u32 {
    let [cx, cy] = [(column, 2.0), (row, 1.5)].map(|(at, shift)| at as f32 / side as f32 * 3.0 - shift);
    let (mut x, mut y, mut steps) = (0.0, 0.0, 0);
    while steps < 256 && x * x + y * y < 4.0 {
        (x, y, steps) = (x * x - y * y + cx, 2.0 * x * y + cy, steps + 1);
    }
    steps
}

#[kernel]
fn draw(side: usize, out: &mut [u32]) {
    let [column, row] = thread::position();
    out[row * side + column] = steps_at(column, row, side);
}

pub fn mandelbrot(bench: &Bench) -> Result<Vec<Row>> {
    let (device, side) = (&bench.device, bench.size(4096, 2048));
    let (mut out, mut expected) = (device.zeros(side.saturating_mul(side))?, vec![0; side * side]);
    let plain = |out: &mut [u32]| {
        out.par_chunks_mut(side).enumerate().for_each(|(row, out)| {
            (0..).zip(out).for_each(|(column, out)| *out = steps_at(column, row, side))
        });
    };
    draw(side, &mut out).launch([side, side])?;
    plain(&mut expected);
    // A fused multiply-add changes the count of a few points on the set's edge.
    let differing = out.read()?.iter().zip(&expected).filter(|(a, b)| a != b).count();
    if differing > 1 + expected.len() / 100 {
        return Err(format!("mandelbrot is wrong at {differing} of {} points", expected.len()).into());
    }
    let mut ours = || on_device(device, || draw(side, &mut out).launch([side, side]));
    let row =
        Row::measure("mandelbrot", side, &mut ours, Some((PLAIN, &mut || plainly(|| plain(&mut expected)))))?;
    Ok(vec![row.rate(expected.iter().map(|&steps| f64::from(steps)).sum(), "Gstep/s")])
}

#[device]
fn chain(x: f32, y: f32) -> f32 {
    (x * y).exp() * (x - y).exp() + y
}

#[kernel]
fn map_chain(x: &[f32], y: &[f32], out: &mut [f32]) {
    let i = thread::index();
    out[i] = chain(x[i], y[i]);
}

pub fn exp(bench: &Bench) -> Result<Vec<Row>> {
    let (device, n) = (&bench.device, bench.len(1 << 26, 1 << 24));
    let (mut out, host_x, host_y, mut expected) =
        (device.zeros(n)?, random(1, n)?, random(2, n)?, vec![0.0; n]);
    let (x, y) = (device.upload(&host_x)?, device.upload(&host_y)?);
    let plain = |out: &mut [f32]| {
        (out, &host_x, &host_y).into_par_iter().with_min_len(RUN).for_each(|(out, &x, &y)| *out = chain(x, y))
    };
    map_chain(&x, &y, &mut out).launch_each()?;
    plain(&mut expected);
    check("exp", &out.read()?, &expected, 1e-5)?;
    let mut ours = || on_device(device, || map_chain(&x, &y, &mut out).launch_each());
    Ok(vec![
        Row::measure("exp", n, &mut ours, Some((PLAIN, &mut || plainly(|| plain(&mut expected)))))?
            .rate(12.0 * n as f64, "GB/s"),
    ])
}

#[kernel]
fn filter_by_chain(x: &[f32], taps: &[f32], out: &mut [f32]) {
    let i = thread::index();
    out[i] = x[i..i + taps.len()].iter().zip(taps).map(|(x, tap)| x * tap).sum();
}

#[kernel]
fn filter_by_loop(x: &[f32], taps: &[f32], out: &mut [f32]) {
    let (i, mut sum) = (thread::index(), 0.0);
    for k in 0..taps.len() {
        sum += x[i + k] * taps[k];
    }
    out[i] = sum;
}

pub fn iterators(bench: &Bench) -> Result<Vec<Row>> {
    const TAPS: usize = 255;
    let (device, n) = (&bench.device, bench.size(1 << 22, 1 << 17));
    let (mut first, mut second) = (device.zeros(n)?, device.zeros(n)?);
    let (host_x, host_taps) = (random(1, n + TAPS - 1)?, random(2, TAPS)?);
    let (x, taps) = (device.upload(&host_x)?, device.upload(&host_taps)?);
    let expected: Vec<f32> =
        host_x.par_windows(TAPS).map(|x| x.iter().zip(&host_taps).map(|(x, tap)| x * tap).sum()).collect();
    let mut chained = || on_device(device, || filter_by_chain(&x, &taps, &mut first).launch_each());
    let mut looped = || on_device(device, || filter_by_loop(&x, &taps, &mut second).launch_each());
    let row = Row::measure("iterators", n, &mut chained, Some(("the same as a loop", &mut looped)))?;
    [first, second].iter().try_for_each(|out| check("iterators", &out.read()?, &expected, 1e-4))?;
    Ok(vec![row.rate(2.0 * (n * TAPS) as f64, "GFLOP/s")])
}
