//! Kernels that are bound by memory or by arithmetic, beside plain Rust on all cores.

use kernmill::prelude::*;
use rayon::prelude::*;

use super::measure::{Row, on_device, plainly};
use super::{Bench, check, random};
use crate::Result;

pub const PLAIN: &str = "plain Rust with rayon";
/// The elements that rayon takes at a time, so that the inner loop is a plain one.
const RUN: usize = 1 << 14;

#[kernel]
fn add_scaled(a: f32, x: &[f32], y: &mut [f32]) {
    let i = thread::index();
    y[i] += a * x[i];
}

pub fn saxpy(bench: &Bench) -> Result<Vec<Row>> {
    let device = &bench.device;
    let n = bench.len(1 << 28, 1 << 24);
    let mut x = device.zeros(n)?;
    let mut y = device.zeros(n)?;
    let host_x = random(1, n)?;
    let mut host_y = random(2, n)?;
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

#[device]
fn steps_at(column: usize, row: usize, side: usize) -> u32 {
    let [cx, cy] = [(column, 2.0), (row, 1.5)].map(|(at, shift)| at as f32 / side as f32 * 3.0 - shift);
    let mut x = 0.0;
    let mut y = 0.0;
    let mut steps = 0;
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
    let device = &bench.device;
    let side = bench.size(4096, 2048);
    let mut out = device.zeros(side.saturating_mul(side))?;
    let mut expected = vec![0; side * side];
    let plain = |out: &mut [u32]| {
        out.par_chunks_mut(side).enumerate().for_each(|(row, out)| {
            (0..).zip(out).for_each(|(column, out)| *out = steps_at(column, row, side))
        });
    };
    draw(side, &mut out).launch([side, side])?;
    plain(&mut expected);
    // Only the division, which an adapter may round loosely, can move a point across the set's edge.
    let allowed = if device.supports(Feature::ExactDivision) { 0 } else { 1 + expected.len() / 100 };
    let differing = out.read()?.iter().zip(&expected).filter(|(a, b)| a != b).count();
    if differing > allowed {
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
    let device = &bench.device;
    let n = bench.len(1 << 26, 1 << 24);
    let mut out = device.zeros(n)?;
    let host_x = random(1, n)?;
    let host_y = random(2, n)?;
    let mut expected = vec![0.0; n];
    let x = device.upload(&host_x)?;
    let y = device.upload(&host_y)?;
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
    let i = thread::index();
    let mut sum = 0.0;
    for k in 0..taps.len() {
        sum += x[i + k] * taps[k];
    }
    out[i] = sum;
}

pub fn iterators(bench: &Bench) -> Result<Vec<Row>> {
    const TAPS: usize = 255;
    let device = &bench.device;
    let n = bench.size(1 << 22, 1 << 17);
    let mut first = device.zeros(n)?;
    let mut second = device.zeros(n)?;
    let host_x = random(1, n + TAPS - 1)?;
    let host_taps = random(2, TAPS)?;
    let x = device.upload(&host_x)?;
    let taps = device.upload(&host_taps)?;
    let expected: Vec<f32> =
        host_x.par_windows(TAPS).map(|x| x.iter().zip(&host_taps).map(|(x, tap)| x * tap).sum()).collect();
    let mut chained = || on_device(device, || filter_by_chain(&x, &taps, &mut first).launch_each());
    let mut looped = || on_device(device, || filter_by_loop(&x, &taps, &mut second).launch_each());
    let row = Row::measure("iterators", n, &mut chained, Some(("the same as a loop", &mut looped)))?;
    [first, second].iter().try_for_each(|out| check("iterators", &out.read()?, &expected, 1e-4))?;
    Ok(vec![row.rate(2.0 * (n * TAPS) as f64, "GFLOP/s")])
}
