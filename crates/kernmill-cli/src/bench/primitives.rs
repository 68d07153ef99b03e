//! Scan, sort and FFT on slices. `bench/primitives.py` times PyTorch's and cuFFT's.

use std::f64::consts::TAU;

use kernmill::ops::{Fft, Scan, Sort};
use kernmill::prelude::*;
use rayon::prelude::*;

use super::measure::{Row, Sample, on_device, plainly};
use super::{Bench, check, random};
use crate::Result;

/// About so many frequencies are compared with their definition.
const CHECKED: usize = 32;

/// `len`, and if that is a GPU's own also two lengths that show how the time grows.
fn with_series(bench: &Bench, len: usize) -> Vec<usize> {
    let series = [1 << 24, 10 << 24].into_iter().filter(|_| bench.size.is_none() && len > 1 << 24);
    [len].into_iter().chain(series.filter(|&other| bench.len(other, 0) == other)).collect()
}

pub fn scan(bench: &Bench) -> Result<Vec<Row>> {
    let device = &bench.device;
    let row = |n: usize| {
        let mut host = random(1, n)?;
        host.par_iter_mut().for_each(|x| *x = x.abs());
        let x = device.upload(&host)?;
        let mut out = device.zeros(n)?;
        let row =
            Row::measure("scan", n, &mut || on_device(device, || Scan::sum().launch(&x, &mut out)), None)?;
        let mut sum = 0.0;
        for x in &mut host {
            sum += f64::from(*x);
            *x = sum as f32;
        }
        check("scan", &out.read()?, &host, 2e-6)?;
        Ok(row.rate(8.0 * n as f64, "GB/s"))
    };
    with_series(bench, bench.len(1 << 28, 1 << 22)).into_iter().map(row).collect()
}

fn sort_keys(device: &Device, name: &'static str, keys: &mut [u32]) -> Result<Row> {
    let n = keys.len();
    let sort = Sort::default();
    let given = device.upload(keys)?;
    let mut sorted = device.zeros(n)?;
    let mut by_rayon = || {
        let mut copy = keys.to_vec();
        plainly(|| copy.par_sort())
    };
    let baseline = (device.name() == "cpu:0").then_some(("rayon's par_sort", &mut by_rayon as Sample));
    let row = Row::measure(name, n, &mut || on_device(device, || sort.keys(&given, &mut sorted)), baseline)?;
    keys.par_sort_unstable();
    if sorted.read()? == keys {
        Ok(row.rate(n as f64, "Gkey/s"))
    } else {
        Err(format!("{name} is wrong").into())
    }
}

pub fn sort(bench: &Bench) -> Result<Vec<Row>> {
    let device = &bench.device;
    let n = bench.len(1 << 26, 1 << 20);
    let mut rows = vec![];
    for len in with_series(bench, n) {
        let mut keys = Array::<u32>::integers(device, [len], 0..u32::MAX, RandomKey::new(1)).to_vec()?;
        rows.push(sort_keys(device, "sort", &mut keys)?);
        if len == n {
            rows.push(sort_keys(device, "sort-sorted", &mut keys)?);
            rows.push(sort_keys(device, "sort-equal", &mut vec![keys[n / 2]; n])?);
        }
    }

    let host = random(2, n)?;
    let keys = device.upload(&host)?;
    let mut sorted = device.zeros(n)?;
    let mut indices = device.zeros(n)?;
    let sample = &mut || on_device(device, || Sort::default().with_indices(&keys, &mut sorted, &mut indices));
    rows.push(Row::measure("sort-indices", n, sample, None)?.rate(n as f64, "Gkey/s"));
    let mut expected = Vec::from_iter(host.into_iter().zip(0..));
    expected.par_sort_unstable_by(|a, b| a.0.total_cmp(&b.0).then(a.1.cmp(&b.1)));
    let is_right = sorted.read()?.into_iter().zip(indices.read()?).eq(expected);
    if is_right { Ok(rows) } else { Err("sort-indices is wrong".into()) }
}

pub fn fft(bench: &Bench) -> Result<Vec<Row>> {
    let device = &bench.device;
    let points = bench.len(1 << 28, 1 << 23).div_ceil(2);
    let host = random(3, 2 * points)?;
    let all = device.upload(&host)?;
    let mut out = device.zeros::<Complex<f32>>(points)?;
    let row = |len: usize| {
        let len = len.min(points);
        let all = all.reinterpret();
        let n = points / len * len;
        let fft = Fft::new([len]);
        let sample = &mut || on_device(device, || fft.forward(&all.slice(..n), &mut out.slice_mut(..n)));
        let row = Row::measure("fft", len, sample, None)?;
        let last = host[2 * (n - len)..2 * n].as_chunks().0;
        let actual = out.slice(n - len..n).read()?;
        let errors = (0..len).into_par_iter().step_by((len / CHECKED) | 1).map(|k| {
            let term = |(j, &[re, im]): (usize, &[f32; 2])| {
                Complex::new(f64::from(re), f64::from(im))
                    * Complex::cis(-TAU * (j * k % len) as f64 / len as f64)
            };
            let exact: Complex<f64> = last.iter().enumerate().map(term).sum();
            [(exact - Complex::new(actual[k].re.into(), actual[k].im.into())).norm_sqr(), exact.norm_sqr()]
        });
        let [error, norm] = errors.reduce(|| [0.0; 2], |a, b| [a[0] + b[0], a[1] + b[1]]);
        match (error / norm).sqrt() {
            error @ ..1e-6 => {
                Ok(Row { note: Some(format!("error {error:.1e}")), ..row.rate(16.0 * n as f64, "GB/s") })
            }
            error => Err(format!("fft is wrong: its error at {len} is {error:e}").into()),
        }
    };
    [1024, 4096, 1000, 1 << 20].into_iter().map(row).collect()
}
