//! Attention, checked against array code in `f32`. `bench/attention.py` times PyTorch's.

use kernmill::ops::{Attention, AttentionGradients};
use kernmill::prelude::*;
use kernmill::tile::{Multiplicand, TilePath};
use kernmill::vjp;

use super::Bench;
use super::measure::{Row, in_a_row, on_device, on_host};
use super::operands::{Draw, Operands};
use crate::Result;

/// The backward pass counts as five products, where the forward pass has two.
const BACKWARD_WORK: f64 = 2.5;

pub fn run(bench: &Bench) -> Result<Vec<Row>> {
    let device = &bench.device;
    if bench.is_on_cpu() {
        return beside_matmul::<f32>(device, [1, 4, bench.size(0, 1024), 128]);
    }
    if matches!(TilePath::best(device), TilePath::Plain | TilePath::Cooperative) {
        return beside_matmul::<f16>(device, [4, 16, bench.size(2048, 0), 128]);
    }
    let mut rows = vec![];
    let cases = [([4, 16, 8192, 128], false), ([4, 16, 4096, 128], true), ([8, 12, 1024, 64], true)];
    for ([batch, heads, tokens, size], is_causal) in cases {
        let mut case =
            Case::<bf16>::new(device, [batch, heads, bench.size.unwrap_or(tokens), size], is_causal)?;
        for &path in TilePath::all(device)[1..].iter().rev() {
            rows.extend([case.forward(path)?, case.backward(path)?]);
        }
    }
    for [batch, heads, key_heads] in [[1, 32, 32], [8, 32, 8]] {
        rows.push(decode(device, [batch, heads, key_heads, bench.size.unwrap_or(32768)])?);
    }
    Ok(rows)
}

fn normal<T: Number>(device: &Device, shape: [usize; 4], seed: u64) -> Array<T> {
    Array::<f32>::normal(device, shape, RandomKey::new(seed)).cast()
}

/// The last head of the last sequence, in `f32`.
fn last_head<T: Number>(x: &Array<T>) -> Array<f32> {
    let &[batch, heads, tokens, size] = x.shape() else { unreachable!("it has four axes") };
    x.reshape([batch * heads, tokens, size]).slice(batch * heads - 1).cast()
}

fn by_arrays(device: &Device, [q, k, v]: &[Array<f32>; 3], is_causal: bool) -> Array<f32> {
    let mut scores = q.matmul(&k.transpose()) / (q.shape()[1] as f32).sqrt();
    if is_causal {
        let tokens = Array::arange(device, 0.0, k.shape()[0] as f32, 1.0);
        let ahead = tokens.expand_dims(0) - tokens.expand_dims(1);
        scores += ahead.map(device_fn!(|ahead: f32| if ahead > 0.0 { f32::NEG_INFINITY } else { 0.0 }));
    }
    scores.softmax(1).matmul(v)
}

/// The relative error of the last head in `found`, which must be small.
fn checked_error<T: Number>(found: &Slice<T>, expected: &[f32]) -> Result<String> {
    let found = found.slice(found.len() - expected.len()..).read()?;
    let misses =
        found.iter().zip(expected).map(|(found, &expected)| found.cast::<f64>() - f64::from(expected));
    let squares: f64 = expected.iter().map(|&x| f64::from(x).powi(2)).sum();
    let error = (misses.map(|miss| miss * miss).sum::<f64>() / squares).sqrt();
    if error <= if size_of::<T>() == 2 { 1e-2 } else { 1e-5 } {
        Ok(format!("{error:.2e}"))
    } else {
        Err(format!("attention is wrong: its error is {error:e}").into())
    }
}

struct Case<'a, T: Number> {
    device: &'a Device,
    shape: [usize; 4],
    is_causal: bool,
    /// The queries, the keys and the values.
    inputs: [Buffer<T>; 3],
    out: Buffer<T>,
    log_sum_exp: Buffer<f32>,
    out_gradient: Buffer<T>,
    /// These two are for the last head.
    expected_out: Vec<f32>,
    expected_gradients: [Vec<f32>; 3],
}

impl<'a, T: Multiplicand<Accumulator = f32>> Case<'a, T> {
    fn new(device: &'a Device, shape: [usize; 4], is_causal: bool) -> Result<Self> {
        let [q, k, v, out_gradient] = [1, 2, 3, 4].map(|seed| normal::<T>(device, shape, seed));
        let (out, [of_q, of_k, of_v]) =
            vjp(&[&q, &k, &v].map(last_head), &last_head(&out_gradient), |inputs| {
                by_arrays(device, inputs, is_causal)
            });
        let len = shape.iter().product();
        Ok(Self {
            device,
            shape,
            is_causal,
            expected_out: out.to_vec()?,
            expected_gradients: [of_q.to_vec()?, of_k.to_vec()?, of_v.to_vec()?],
            inputs: [q.into_buffer()?, k.into_buffer()?, v.into_buffer()?],
            out: device.zeros(len)?,
            log_sum_exp: device.zeros(len / shape[3])?,
            out_gradient: out_gradient.into_buffer()?,
        })
    }

    /// The operations of the forward pass.
    fn work(&self) -> f64 {
        let all = 4.0 * self.shape.iter().product::<usize>() as f64 * self.shape[2] as f64;
        if self.is_causal { all / 2.0 } else { all }
    }

    fn note(&self, path: TilePath, first: f64, errors: &str) -> Option<String> {
        let mask = if self.is_causal { ", causal" } else { "" };
        Some(format!("{:?}{mask}; {path:?}; first call {:.0} ms; error {errors}", self.shape, 1e3 * first))
    }

    fn forward(&mut self, path: TilePath) -> Result<Row> {
        let attention = attention(&self.inputs, self.shape, self.is_causal).path(path);
        self.out.fill(T::ZERO)?;
        let launch =
            || attention.launch_with_log_sum_exp(self.out.tensor_mut(self.shape), &mut self.log_sum_exp);
        let (row, first) = measure(self.device, "attention", self.shape[2], launch)?;
        let note = self.note(path, first, &checked_error(&self.out, &self.expected_out)?);
        Ok(Row { note, ..row.rate(self.work(), "GFLOP/s") })
    }

    /// It follows the forward pass.
    fn backward(&self, path: TilePath) -> Result<Row> {
        let shape = self.shape;
        let attention = attention(&self.inputs, shape, self.is_causal).path(path);
        let zeros = || self.device.zeros::<T>(self.out.len());
        let mut gradients = [zeros()?, zeros()?, zeros()?];
        let launch = || {
            let [q, k, v] = gradients.each_mut().map(|gradient| gradient.tensor_mut(shape));
            let out_gradient = self.out_gradient.tensor(shape);
            attention.backward(
                self.out.tensor(shape),
                &self.log_sum_exp,
                out_gradient,
                AttentionGradients { q, k, v },
            )
        };
        let (row, first) = measure(self.device, "attention-backward", shape[2], launch)?;
        let errors = gradients
            .iter()
            .zip(&self.expected_gradients)
            .map(|(found, expected)| checked_error(found, expected));
        let note = self.note(path, first, &errors.collect::<Result<Vec<_>>>()?.join(", "));
        Ok(Row { note, ..row.rate(BACKWARD_WORK * self.work(), "GFLOP/s") })
    }
}

fn attention<T: Multiplicand<Accumulator = f32>>(
    inputs: &[Buffer<T>; 3],
    shape: [usize; 4],
    is_causal: bool,
) -> Attention<'_, T> {
    let [q, k, v] = inputs.each_ref().map(|input| input.tensor(shape));
    if is_causal { Attention::new(q, k, v).causal() } else { Attention::new(q, k, v) }
}

/// Also gives the seconds of the first call.
fn measure(
    device: &Device,
    name: &'static str,
    tokens: usize,
    mut launch: impl FnMut() -> kernmill::Result<()>,
) -> Result<(Row, f64)> {
    device.sync()?;
    let first = on_host(|| launch().and_then(|()| device.sync()))?;
    Ok((Row::measure(name, tokens, &mut || on_device(device, &mut launch), None)?, first))
}

/// For a device on which PyTorch has no peer. The last row is a product of as many operations as the forward pass.
fn beside_matmul<T: Float + Multiplicand<Accumulator = f32>>(
    device: &Device,
    shape: [usize; 4],
) -> Result<Vec<Row>> {
    let mut case = Case::<T>::new(device, shape, false)?;
    let side = ((case.work() / 2.0).cbrt() as usize).next_multiple_of(128);
    let mut operands = Operands::<T>::new(device, [1, side, side, side], Draw::Normal, 0)?;
    let (product, _) = measure(device, "attention-as-gemm", side, || {
        let (gemm, c) = operands.product();
        gemm.launch(c)
    })?;
    let product = product.rate(2.0 * (side as f64).powi(3), "GFLOP/s");
    let path = TilePath::best(device);
    Ok(vec![case.forward(path)?, case.backward(path)?, product])
}

/// One query for each head. A copy of the keys moves as many bytes as reading them and the values does.
fn decode(device: &Device, [batch, heads, key_heads, keys]: [usize; 4]) -> Result<Row> {
    let (of_queries, of_keys) = ([batch, heads, 1, 128], [batch, key_heads, keys, 128]);
    let [q, k, v] = [(of_queries, 1), (of_keys, 2), (of_keys, 3)]
        .map(|(shape, seed)| normal::<bf16>(device, shape, seed));
    let expected = by_arrays(device, &[&q, &k, &v].map(last_head), false).to_vec()?;
    let [q, k, v] = [q.into_buffer()?, k.into_buffer()?, v.into_buffer()?];
    let attention = Attention::new(q.tensor(of_queries), k.tensor(of_keys), v.tensor(of_keys));
    let (mut out, mut copy) = (device.zeros(q.len())?, device.zeros(k.len())?);
    let own = &mut || in_a_row(device, 20, || attention.launch(out.tensor_mut(of_queries)));
    let copying = &mut || in_a_row(device, 20, || copy.copy_from(&k));
    let row = Row::measure("attention-decode", keys, own, Some(("a copy", copying)))?;
    let note = format!("{heads} heads over {of_keys:?}; error {}", checked_error(&out, &expected)?);
    Ok(Row { note: Some(note), ..row.rate(4.0 * k.len() as f64, "GB/s") })
}
