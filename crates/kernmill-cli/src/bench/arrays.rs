//! Array operations, each built afresh and evaluated. `bench/arrays.py` times the same in PyTorch and NumPy.

use kernmill::prelude::*;

use super::measure::{Row, on_device, on_host};
use super::{Bench, check, random};
use crate::Result;

const ROW: usize = 4096;
/// About so many elements of each result are compared with the host's.
const CHECKED: usize = 1000;

fn chain(a: &Array<f32>, b: &Array<f32>) -> Array<f32> {
    (a * b + 1.0).tanh() * (-a * a).exp() + 0.5 * b
}

fn layer_norm(x: &Array<f32>) -> Array<f32> {
    let centred = x - x.mean_axis(Keep(-1));
    &centred * (centred.square().mean_axis(Keep(-1)) + 1e-5).sqrt().recip()
}

fn total<'a>(elements: impl IntoIterator<Item = &'a f32>, function: impl Fn(f64) -> f64) -> f64 {
    elements.into_iter().map(|&x| function(x.into())).sum()
}

pub fn run(bench: &Bench) -> Result<Vec<Row>> {
    let device = &bench.device;
    let side = bench.len(1 << 28, 1 << 24).isqrt();
    let n = side * side;
    let width = if (side * side).is_multiple_of(ROW) { ROW } else { side };
    let x = random(1, n)?;
    let y = random(2, n)?;
    let a = device.array(&x, [n]);
    let b = device.array(&y, [n]);
    let matrix = a.reshape([side, side]);
    let rows = a.reshape([n / width, width]);

    // This is a first compilation only if the driver's own cache is off or new.
    device.sync()?;
    let before = device.statistics().bytes_in_use();
    let first = on_host(|| chain(&a, &b).buffer()?.slice(..1).read().map(drop))?;
    let peak = device.statistics().peak_bytes() as f64 / (before + 4 * n) as f64;

    let row = |k: usize| &x[k / width * width..][..width];
    let mean = |k| total(row(k), |x| x) / width as f64;
    let powers = |k| total(row(k), f64::exp);
    let variance = |k| Some(mean(k)).map_or(0.0, |mean| total(row(k), |x| (x - mean).powi(2)) / width as f64);
    let at = |elements: &[f32], k: usize| f64::from(elements[k]);
    type Work<'a> = (&'static str, usize, &'a dyn Fn() -> Array<f32>, &'a dyn Fn(usize) -> f64);
    let works: [Work; 7] = [
        ("array-chain", 12, &|| chain(&a, &b), &|k| {
            (at(&x, k) * at(&y, k) + 1.0).tanh() * (-at(&x, k).powi(2)).exp() + 0.5 * at(&y, k)
        }),
        ("array-sum", 4, &|| a.sum(), &|_| total(&x, |x| x)),
        ("array-sum-axis-0", 4, &|| matrix.sum_axis(0), &|k| total(x[k..].iter().step_by(side), |x| x)),
        ("array-sum-axis-1", 4, &|| matrix.sum_axis(1), &|k| total(&x[k * side..][..side], |x| x)),
        ("array-transpose", 8, &|| matrix.transpose(), &|k| at(&x, k % side * side + k / side)),
        ("array-softmax", 8, &|| rows.softmax(1), &|k| at(&x, k).exp() / powers(k)),
        ("array-layer-norm", 8, &|| layer_norm(&rows), &|k| {
            (at(&x, k) - mean(k)) / (variance(k) + 1e-5).sqrt()
        }),
    ];
    let mut results = vec![];
    for (name, bytes, work, meaning) in works {
        let result = work().flatten();
        let step = (result.len() / CHECKED) | 1;
        eval(&result)?;
        let scale = if name == "array-softmax" { width as f32 } else { 1.0 };
        let actual =
            Vec::from_iter(result.slice(Step(.., step as isize)).to_vec()?.iter().map(|x| x * scale));
        check(
            name,
            &actual,
            &Vec::from_iter((0..actual.len()).map(|k| meaning(k * step) as f32 * scale)),
            if bytes == 4 { 2e-3 } else { 1e-5 },
        )?;
        drop(result);
        results.push(
            Row::measure(name, n, &mut || on_device(device, || eval(&work())), None)?
                .rate((bytes * n) as f64, "GB/s"),
        );
    }
    results[0].note =
        Some(format!("first result in {:.0} ms; peak memory {peak:.3} of inputs and output", 1e3 * first));

    let normal = || Array::<f32>::normal(device, [n], RandomKey::new(3));
    let drawn = normal();
    eval(&drawn)?;
    check("array-normal", &[drawn.mean().item()?, drawn.variance().item()?], &[0.0, 1.0], 6.0 / side as f32)?;
    results.push(
        Row::measure("array-normal", n, &mut || on_device(device, || eval(&normal())), None)?
            .rate(4.0 * n as f64, "GB/s"),
    );
    results.push(small(bench)?);
    Ok(results)
}

/// One small operation, evaluated, over and over.
fn small(bench: &Bench) -> Result<Row> {
    let device = &bench.device;
    let n = bench.size(20_000, 2000).min(20_000);
    let mut sample = || {
        let mut x = device.array(&[0.0f32; 256], [256]);
        let mut add = || {
            x += 1.0;
            eval(&x)
        };
        let seconds = on_host(|| (0..n).try_for_each(|_| add()).and_then(|()| device.sync()))?;
        check("array-small", &x.to_vec()?, &[n as f32; 256], 0.0).map(|()| seconds / n as f64)
    };
    Row::measure("array-small", n, &mut sample, None)
}
