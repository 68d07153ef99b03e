//! The library's matrix product. `bench/arrays.py` times the same in cuBLAS and NumPy.

use kernmill::ops::{Gemm, Matrix};
use kernmill::prelude::*;

use super::measure::{Row, on_device};
use super::{Bench, check, random};
use crate::Result;

/// About so many elements of the result are compared with the host's.
const CHECKED: usize = 500;

pub fn run(bench: &Bench) -> Result<Vec<Row>> {
    let (device, n) = (&bench.device, bench.size(4096, 2048));
    let mut c = device.zeros::<f32>(n.saturating_mul(n))?;
    let (x, y) = (random(1, n * n), random(2, n * n));
    let (a, b) = (device.upload(&x)?, device.upload(&y)?);
    let product = Gemm::new(Matrix::new(&a, [n, n]), Matrix::new(&b, [n, n]));
    let row = Row::measure(
        "gemm",
        n,
        &mut || on_device(device, || product.launch(Matrix::new_mut(&mut c, [n, n]))),
        None,
    )?;

    let step = (n * n / CHECKED) | 1;
    let element = |at: usize| {
        (0..n).map(|k| f64::from(x[at / n * n + k]) * f64::from(y[k * n + at % n])).sum::<f64>() as f32
    };
    let actual = c.into_array([n * n]).slice(Step(.., step as isize)).to_vec()?;
    check("gemm", &actual, &Vec::from_iter((0..n * n).step_by(step).map(element)), 1e-3)?;
    Ok(vec![row.rate(2.0 * (n as f64).powi(3), "GFLOP/s")])
}
