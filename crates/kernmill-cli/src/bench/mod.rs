//! `kernmill bench`.

mod arrays;
mod attention;
mod compute;
mod cublas;
mod cuda_c;
mod gemm;
mod gradients;
mod kernels;
mod measure;
mod nbody;
mod operands;
mod overhead;
mod primitives;
pub mod raw;
mod stream;
mod sweep;
mod tiled;
mod train;

use std::fmt::Write;

use clap::ValueEnum;
use indicatif::{ProgressBar, ProgressStyle};
use kernmill::{Device, Rng};
use measure::Row;
use rayon::prelude::*;

use crate::Result;

#[derive(clap::Args)]
pub struct Options {
    /// The benchmarks to run [default: all but sweep]
    #[arg(value_name = "NAME")]
    names: Vec<Name>,
    /// cuda, wgpu, cpu or check, with an optional :N [default: the best]
    #[arg(long, value_name = "D")]
    device: Option<String>,
    /// The elements, side, bodies or launches to use, in place of each benchmark's own
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    size: Option<u32>,
    /// For sweep and gradients: only the operations that have one of these in their name
    #[arg(long, value_name = "TEXT", value_delimiter = ',')]
    only: Vec<String>,
    /// For sweep: what its shapes are drawn from
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u32,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Name {
    /// y += a * x
    Saxpy,
    /// A matrix product through 16x16 tiles, strict and with fast_math
    Matmul,
    /// The Mandelbrot set, to 256 steps
    Mandelbrot,
    /// exp(x * y) * exp(x - y) + y
    Exp,
    /// Gravity between all pairs, strict and with fast_math, and with structs beside scalars
    Nbody,
    /// A filter as an iterator chain and again as a loop
    Iterators,
    /// Fourteen whole kernels, from a path tracer to a hash, beside CUDA C where NVRTC is installed
    Kernels,
    /// The value and the gradient of ten whole kernels, beside each kernel alone
    Gradients,
    /// Launching a small kernel
    Launch,
    /// Launching and reading one value
    RoundTrip,
    /// Compiling a small kernel for the first time
    Compile,
    /// Writing, reading and copying a large buffer
    Transfer,
    /// Launching WGSL or CUDA C, and building CUDA C from the disk cache
    Raw,
    /// Fused chains, sums, transposes, softmax and random numbers
    Arrays,
    /// Every kind of array operation over many shapes, beside PyTorch where that is installed, with the worst first
    Sweep,
    /// The library's own matrix products, beside cuBLAS's where that is installed
    Gemm,
    /// Attention's forward and backward passes on each path, and decoding one token
    Attention,
    /// A running sum
    Scan,
    /// Sorting keys that are random, sorted and all equal, and with their indices
    Sort,
    /// Fourier transforms of rows
    Fft,
    /// A training step with Adam, as it is and compiled
    Train,
    /// Replaying small launches, beside launching them
    Recording,
    /// A pipeline's throughput and latency
    Stream,
}

/// What each benchmark is given.
pub struct Bench {
    device: Device,
    size: Option<usize>,
    only: Vec<String>,
    seed: u64,
}

impl Bench {
    fn is_on_cpu(&self) -> bool {
        self.device.is_emulated() || ["cpu:0", "check:0"].contains(&self.device.name())
    }

    fn wants(&self, name: &str) -> bool {
        self.only.is_empty() || self.only.iter().any(|part| name.contains(part))
    }

    /// The size that was asked for, or one that suits a GPU or the CPU.
    fn size(&self, gpu: usize, cpu: usize) -> usize {
        self.size.unwrap_or(if self.is_on_cpu() { cpu } else { gpu })
    }

    /// As [`Self::size`], for a count of `f32`s that must fit in one buffer.
    fn len(&self, gpu: usize, cpu: usize) -> usize {
        let most = (self.device.limits().buffer_bytes() / 4) as usize;
        self.size(gpu.min(most), cpu.min(most))
    }
}

/// Uniform in `-1.0..1.0`.
fn random(seed: u64, len: usize) -> Result<Vec<f32>> {
    let mut values = vec![];
    values.try_reserve_exact(len).map_err(|_| format!("the host has no memory for {len} numbers"))?;
    values.resize(len, 0.0);
    values.par_chunks_mut(1 << 16).enumerate().for_each(|(stream, chunk)| {
        let mut rng = Rng::new(seed, stream as u64);
        chunk.fill_with(|| 2.0 * rng.next_f32() - 1.0);
    });
    Ok(values)
}

fn check(name: &str, actual: &[f32], expected: &[f32], tolerance: f32) -> Result<()> {
    let is_close = |a: f32, e: f32| (a - e).abs() <= tolerance * (1.0 + e.abs());
    match actual.par_iter().zip_eq(expected).position_first(|(&a, &e)| !is_close(a, e)) {
        Some(k) => {
            Err(format!("{name} is wrong: element {k} is {} and should be {}", actual[k], expected[k]).into())
        }
        None => Ok(()),
    }
}

pub fn run(options: &Options) -> Result<String> {
    let device = options.device.as_deref().map_or_else(Device::best, Device::open)?;
    measure::ONLY_CHECKS.store(device.name() == "check:0", std::sync::atomic::Ordering::Relaxed);
    let bench = Bench {
        device,
        size: options.size.map(|size| size as usize),
        only: options.only.clone(),
        seed: options.seed.into(),
    };
    let usual = Vec::from_iter(Name::value_variants().iter().copied().filter(|&name| name != Name::Sweep));
    let names = if options.names.is_empty() { &usual } else { &options.names };
    let style = ProgressStyle::with_template("{bar:30} {pos}/{len} {msg}")?;
    let progress = ProgressBar::new(names.len() as u64).with_style(style);
    let mut rows = vec![];
    for name in names {
        progress.set_message(
            name.to_possible_value().map(|value| value.get_name().to_string()).unwrap_or_default(),
        );
        let benchmark = match name {
            Name::Saxpy => compute::saxpy,
            Name::Matmul => tiled::run,
            Name::Mandelbrot => compute::mandelbrot,
            Name::Exp => compute::exp,
            Name::Nbody => nbody::run,
            Name::Iterators => compute::iterators,
            Name::Kernels => kernels::run,
            Name::Gradients => gradients::run,
            Name::Launch => overhead::launch,
            Name::RoundTrip => overhead::round_trip,
            Name::Compile => overhead::compile,
            Name::Transfer => overhead::transfer,
            Name::Raw => raw::run,
            Name::Arrays => arrays::run,
            Name::Sweep => sweep::run,
            Name::Gemm => gemm::run,
            Name::Attention => attention::run,
            Name::Scan => primitives::scan,
            Name::Sort => primitives::sort,
            Name::Fft => primitives::fft,
            Name::Train => train::run,
            Name::Recording => overhead::recording,
            Name::Stream => stream::run,
        };
        rows.extend(benchmark(&bench).inspect_err(|_| progress.finish_and_clear())?);
        bench.device.release_memory();
        progress.inc(1);
    }
    progress.finish_and_clear();
    if rows.iter().any(|row| row.is_wrong) {
        return Err(format!("some results are wrong\n{}", table(&bench.device, &rows)?).into());
    }
    if options.json {
        let name = bench.device.name();
        let description = bench.device.description();
        return Ok(format!(
            "{:#}",
            serde_json::json!({ "device": name, "description": description, "results": rows })
        ));
    }
    table(&bench.device, &rows)
}

fn table(device: &Device, rows: &[Row]) -> Result<String> {
    let mut text = format!(
        "{device}\n\n{:<20}{:>11}{:>20}{:>18}{:>20}{:>10}\n",
        "benchmark", "size", "median", "rate", "baseline", "speed-up"
    );
    for row in rows {
        let rate = row.rate.as_ref().map_or(String::new(), |rate| format!("{:.1} {}", rate.value, rate.unit));
        write!(text, "{:<20}{:>11}{:>20}{rate:>18}", row.name, row.size, row.time.to_string())?;
        if let Some(baseline) = &row.baseline {
            let ratio = row.speed_up();
            write!(text, "{:>20}{ratio:>9.2}x  {}", baseline.time.to_string(), baseline.name)?;
        }
        text = format!(
            "{}{}\n",
            text.trim_end(),
            row.note.as_ref().map_or(String::new(), |note| format!("  {note}"))
        );
    }
    Ok(text)
}
