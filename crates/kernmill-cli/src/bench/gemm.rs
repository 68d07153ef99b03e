//! The library's matrix products, beside cuBLAS's. `bench/arrays.py` times NumPy's.

use kernmill::ops::Matrix;
use kernmill::ops::Precision::{self, Fma, Full, Tf32};
use kernmill::prelude::*;

use super::Bench;
use super::cublas::Cublas;
use super::measure::{Row, in_a_row, on_device, on_host};
use super::operands::{Draw, Operands};
use crate::Result;

/// A sample has as many launches as make about so many operations.
const SAMPLE: f64 = 1e11;
/// A few elements make most of a widely scaled product's norm, so its error needs several draws, and many if
/// it is small.
const SEEDS: [usize; 2] = [8, 256];

struct Contest<'a> {
    device: &'a Device,
    cublas: Option<Cublas>,
}

pub fn run(bench: &Bench) -> Result<Vec<Row>> {
    let device = &bench.device;
    let n = bench.size(4096, 2048);
    let mut rows = vec![];
    let cublas = Cublas::beside(device);
    let reason = cublas.as_ref().err().map(|reason| format!("; skipped cuBLAS: {reason}"));
    let contest = Contest { device, cublas: cublas.ok() };
    let cube = |n: usize| [1, n, n, n];
    let is_cuda = device.name().starts_with("cuda");
    let has_series = is_cuda && bench.size.is_none();
    let sides = if has_series { &[256, 512, 1024, 2048, 4096, 4097, 8192][..] } else { &[n] };
    for &side in sides {
        rows.push(contest.row::<f32, f32>("gemm-f32", cube(side), Full)?);
    }
    if is_cuda {
        for &side in sides {
            rows.push(contest.row::<bf16, bf16>("gemm-bf16", cube(side), Full)?);
        }
        for &side in sides.iter().filter(|&&side| side % n == 0) {
            rows.push(contest.row::<f16, f16>("gemm-f16", cube(side), Full)?);
        }
        rows.push(contest.row::<f32, f32>("gemm-fma", cube(n), Fma)?);
        rows.push(contest.row::<f32, f32>("gemm-tf32", cube(n), Tf32)?);
        rows.push(contest.row::<f64, f64>("gemm-f64", cube(n), Full)?);
    } else if device.supports(Feature::MatrixUnits) {
        rows.push(contest.row::<f16, f32>("gemm-f16", cube(n), Full)?);
    } else if device.name() == "cpu:0" {
        rows.push(beside_f32::<bf16>(device, "gemm-bf16", cube(n))?);
        rows.push(beside_f32::<f16>(device, "gemm-f16", cube(n))?);
        let one_row = [1, 1, 3 * n / 2, 3 * n / 8];
        rows.push(beside_f32::<bf16>(device, "gemm-one-row-bf16", one_row)?);
        rows.push(beside_f32::<f16>(device, "gemm-one-row-f16", one_row)?);
        rows.push(beside_f32::<bf16>(device, "gemm-one-column-bf16", [1, 3 * n / 2, 1, 3 * n / 8])?);
        rows.push(with_epilogue(device, [1, n, 3 * n / 2, n / 32])?);
    }
    if has_series {
        let batch = [64, 256, 256, 256];
        let layer = [1, 256, 512, 784];
        rows.push(contest.row::<f32, f32>("gemm-batch-f32", batch, Full)?);
        rows.push(contest.row::<bf16, bf16>("gemm-batch-bf16", batch, Full)?);
        rows.push(contest.row::<f32, f32>("gemm-layer-f32", layer, Full)?);
        rows.push(contest.row::<bf16, bf16>("gemm-layer-bf16", layer, Full)?);
    }
    let n = bench.size(16384, 4096).min((device.limits().buffer_bytes() as usize / 4).isqrt());
    rows.push(vector(device, "gemm-matrix-vector", [1, n, 1, n])?);
    rows.push(vector(device, "gemm-vector-matrix", [1, 1, n, n])?);
    rows[0].note.get_or_insert_default().extend(reason);
    Ok(rows)
}

fn launch<T: Float>(operands: &mut Operands<T>, precision: Precision) -> kernmill::Result<()> {
    let (gemm, c) = operands.product();
    gemm.precision(precision).launch(c)
}

fn checked_error<T: Float>(name: &str, operands: &mut Operands<T>, precision: Precision) -> Result<f64> {
    let most = match size_of::<T>() {
        8 => 1e-13,
        4 if precision != Tf32 => 1e-5,
        _ => 1e-2,
    };
    let error = operands.take_error()?;
    if error <= most { Ok(error) } else { Err(format!("{name} is wrong: its error is {error:e}").into()) }
}

impl Contest<'_> {
    /// cuBLAS multiplies `P`s.
    fn row<T: Float, P: Float>(
        &self,
        name: &'static str,
        sizes: [usize; 4],
        precision: Precision,
    ) -> Result<Row> {
        let work = 2.0 * sizes.iter().map(|&size| size as f64).product::<f64>();
        let count = if self.cublas.is_some() { ((SAMPLE / work) as u32).clamp(5, 100) } else { 5 };
        let mut ours = Operands::<T>::new(self.device, sizes, Draw::Normal, 0)?;
        self.device.sync()?;
        let first = on_host(|| launch(&mut ours, precision).and_then(|()| self.device.sync()))?;
        let draws = [("positive", Draw::Positive), ("scaled", Draw::Scaled), ("normal", Draw::Normal)];
        let seeds = (SEEDS[0] * (512 / sizes[1]).pow(2)).clamp(SEEDS[0], SEEDS[1]) as u64;
        let seeds = if self.cublas.is_some() { seeds } else { 1 };
        let (draws, seeds) = if name.ends_with("-f32") { (&draws[..], seeds) } else { (&draws[2..], 1) };
        let mut errors = vec![];
        for &(label, draw) in draws {
            let own = |operands: &mut _| Ok(launch::<T>(operands, precision)?);
            let error = pooled_error(name, (self.device, sizes, draw, seeds), precision, own)?;
            errors.push(format!("{label} {error:.2e}"));
            if let (Some(cublas), Some(text)) = (&self.cublas, errors.last_mut()) {
                let theirs = |operands: &mut _| by_cublas::<P>(cublas, operands, precision)?();
                let error = pooled_error("cuBLAS", (&cublas.device, sizes, draw, seeds), precision, theirs)?;
                *text += &format!(" ({error:.2e})");
            }
        }
        let own = &mut || in_a_row(self.device, count, || launch(&mut ours, precision));
        let row = match &self.cublas {
            Some(cublas) => {
                let mut theirs = Operands::<P>::new(&cublas.device, sizes, Draw::Normal, 0)?;
                let multiply = by_cublas(cublas, &mut theirs, precision)?;
                let sample = &mut || {
                    let mut outcome = Ok(());
                    let seconds = in_a_row(&cublas.device, count, || {
                        outcome = std::mem::replace(&mut outcome, Ok(())).and_then(|()| multiply());
                        Ok(())
                    });
                    outcome.and(seconds)
                };
                let peer = if size_of::<T>() == size_of::<P>() { "cuBLAS" } else { "cuBLAS in f32" };
                Row::measure(name, sizes[1], own, Some((peer, sample)))?
            }
            None => Row::measure(name, sizes[1], own, None)?,
        };
        checked_error(name, &mut ours, precision)?;
        let note = format!("first call {:.0} ms; error: {}", 1e3 * first, errors.join(", "));
        Ok(Row { note: Some(note), ..row.rate(work, "GFLOP/s") })
    }
}

/// What enqueues cuBLAS's product of these operands.
fn by_cublas<'a, T: Float>(
    cublas: &'a Cublas,
    Operands { sizes, a, b, c }: &'a mut Operands<T>,
    precision: Precision,
) -> Result<impl Fn() -> Result<()> + 'a> {
    let addresses = [a.cuda_pointer()?, b.cuda_pointer()?, c.cuda_pointer()?];
    let sizes = *sizes;
    // SAFETY: the closure borrows the operands.
    Ok(move || unsafe { cublas.multiply::<T>(addresses, sizes, precision == Tf32) })
}

/// The root mean square of the errors of so many draws.
fn pooled_error<T: Float>(
    name: &str,
    (device, sizes, draw, seeds): (&Device, [usize; 4], Draw, u64),
    precision: Precision,
    multiply: impl Fn(&mut Operands<T>) -> Result<()>,
) -> Result<f64> {
    let square = |seed| {
        let mut operands = Operands::new(device, sizes, draw, seed)?;
        multiply(&mut operands)?;
        Ok(checked_error(name, &mut operands, precision)?.powi(2))
    };
    Ok(((0..seeds).map(square).sum::<Result<f64>>()? / seeds as f64).sqrt())
}

fn beside_f32<T: Float>(device: &Device, name: &'static str, sizes: [usize; 4]) -> Result<Row> {
    let mut narrow = Operands::<T>::new(device, sizes, Draw::Normal, 0)?;
    let mut wide = Operands::<f32>::new(device, sizes, Draw::Normal, 0)?;
    let own = &mut || on_device(device, || launch(&mut narrow, Full));
    let row = Row::measure(
        name,
        sizes[2],
        own,
        Some(("the same in f32", &mut || on_device(device, || launch(&mut wide, Full)))),
    )?;
    checked_error(name, &mut narrow, Full)?;
    Ok(row.rate(2.0 * sizes.iter().map(|&size| size as f64).product::<f64>(), "GFLOP/s"))
}

/// A bias and a ReLU, beside the product without them.
fn with_epilogue(device: &Device, sizes @ [_, _, n, _]: [usize; 4]) -> Result<Row> {
    let name = "gemm-bias-relu";
    let mut ours = Operands::<f32>::new(device, sizes, Draw::Normal, 0)?;
    let mut plain = Operands::<f32>::new(device, sizes, Draw::Normal, 0)?;
    let bias = Array::<f32>::normal(device, [n], RandomKey::new(3)).into_buffer()?;
    let own = &mut || {
        on_device(device, || {
            let (gemm, c) = ours.product();
            gemm.bias(Matrix::new(&bias, [1, n])).activation(device_fn!(|x: f32| x.max(0.0))).launch(c)
        })
    };
    let alone = &mut || on_device(device, || launch(&mut plain, Full));
    let row = Row::measure(name, n, own, Some(("the product alone", alone)))?;
    let [bias, products] = [bias.read()?, plain.c.read()?];
    let expected = products.iter().zip(bias.iter().cycle()).map(|(product, bias)| (product + bias).max(0.0));
    if !expected.eq(ours.c.read()?) {
        return Err(format!("{name} is wrong").into());
    }
    checked_error(name, &mut plain, Full)?;
    Ok(row.rate(2.0 * sizes.iter().map(|&size| size as f64).product::<f64>(), "GFLOP/s"))
}

/// A copy of half of the matrix moves as many bytes.
fn vector(device: &Device, name: &'static str, sizes @ [.., n]: [usize; 4]) -> Result<Row> {
    let mut ours = Operands::<f32>::new(device, sizes, Draw::Normal, 0)?;
    let from = Array::<f32>::normal(device, [n * n / 2], RandomKey::new(3));
    let mut to = device.zeros(n * n / 2)?;
    let from = from.into_buffer()?;
    let own = &mut || on_device(device, || launch(&mut ours, Full));
    let row =
        Row::measure(name, n, own, Some(("a copy", &mut || on_device(device, || to.copy_from(&from)))))?;
    checked_error(name, &mut ours, Full)?;
    Ok(row.rate(4.0 * (n * n) as f64, "GB/s"))
}
