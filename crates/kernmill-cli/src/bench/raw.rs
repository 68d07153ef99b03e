//! What a raw kernel costs: to launch, beside the same in Rust, and to build from the disk cache.

use std::process::Command;
use std::time::{Instant, SystemTime, UNIX_EPOCH};

use kernmill::ErrorKind;
use kernmill::prelude::*;

use super::measure::{Row, on_host};
use super::{Bench, check};
use crate::Result;

const WGSL: &str = "
    @group(0) @binding(0) var<uniform> a: f32;
    @group(0) @binding(1) var<storage> x: array<f32>;
    @group(0) @binding(2) var<storage, read_write> y: array<f32>;
    @compute @workgroup_size(256)
    fn saxpy(@builtin(global_invocation_id) id: vec3u) { y[id.x] += a * x[id.x]; }";
const CUDA_C: &str =
    "__global__ void saxpy(float a, const float *x, float *y) { y[threadIdx.x] += a * x[threadIdx.x]; }";

#[kernel]
fn saxpy(a: f32, x: &[f32], y: &mut [f32]) {
    let i = thread::index();
    y[i] += a * x[i];
}

/// `None` if the device cannot run that language.
pub fn if_able<T>(built: kernmill::Result<T>) -> Result<Option<T>> {
    match built {
        Err(error) if matches!(error.kind(), ErrorKind::Unsupported | ErrorKind::Unavailable) => Ok(None),
        built => Ok(Some(built?)),
    }
}

pub fn run(bench: &Bench) -> Result<Vec<Row>> {
    let device = &bench.device;
    let grid = Grid::workgroups(1).of_size(256);
    let mut rows = vec![];
    if let Some(kernel) = if_able(device.wgsl(WGSL).build("saxpy"))? {
        rows.push(launch(bench, &|x, y| kernel.call((2.0f32, x, y)).launch(grid))?);
    }
    if let Some(kernel) = if_able(device.cuda_c(CUDA_C).build("saxpy"))? {
        // SAFETY: each buffer has an element for each thread.
        rows.push(launch(bench, &|x, y| unsafe { kernel.call((2.0f32, x, y)).launch(grid) })?);
        rows.extend(cached(device)?);
    }
    if rows.is_empty() {
        eprintln!("raw: skipped, since {} runs neither WGSL nor CUDA C", device.name());
    }
    Ok(rows)
}

type Launch<'a> = &'a dyn Fn(&Slice<f32>, &mut Slice<f32>) -> kernmill::Result<()>;

fn launch(bench: &Bench, raw: Launch) -> Result<Row> {
    let device = &bench.device;
    let n = bench.size(20_000, 2000).min(1 << 23);
    let x = device.upload(&[0.5; 256])?;
    let sample = |launch: Launch| {
        let mut y = device.zeros(256)?;
        let seconds = on_host(|| (0..n).try_for_each(|_| launch(&x, &mut y)).and_then(|()| device.sync()))?;
        check("raw-launch", &y.read()?, &[n as f32; 256], 0.0).map(|()| seconds / n as f64)
    };
    let mut rust = || sample(&|x, y| saxpy(2.0, x, y).launch(256));
    Row::measure("raw-launch", n, &mut || sample(raw), Some(("the same kernel in Rust", &mut rust)))
}

/// The seconds that this process takes over its first CUDA C kernel.
pub fn first_build(device: &str) -> Result<String> {
    let device = Device::open(device)?;
    let x = device.upload(&[0.5f32; 256])?;
    let mut y = device.zeros::<f32>(256)?;
    let start = Instant::now();
    let kernel = device.cuda_c(CUDA_C).build("saxpy")?;
    let first = start.elapsed().as_secs_f64();
    // SAFETY: each buffer has an element for each thread.
    unsafe { kernel.call((2.0f32, &x, &mut y)).launch(Grid::workgroups(1).of_size(256))? };
    check("raw-cached", &y.read()?, &[1.0; 256], 0.0).map(|()| first.to_string())
}

/// A new process with a warm cache, beside one with none and beside NVRTC once it is loaded.
fn cached(device: &Device) -> Result<[Row; 2]> {
    let folder = std::env::temp_dir().join(format!("kernmill-bench-{}", std::process::id()));
    let child = |cache: &std::ffi::OsStr| -> Result<f64> {
        let output = Command::new(std::env::current_exe()?)
            .args(["first-build", device.name()])
            .env("KERNMILL_CACHE_DIR", cache)
            .output()?;
        Ok(str::from_utf8(&output.stdout)?
            .trim()
            .parse()
            .map_err(|_| String::from_utf8_lossy(&output.stderr))?)
    };
    let mut again = || {
        // A macro in `#include` keeps it out of the cache.
        let salt = SystemTime::now().duration_since(UNIX_EPOCH)?.as_nanos();
        let source =
            device.cuda_c(format!("#if 0\n#include NONE\n#endif\n__device__ int salt{salt};\n{CUDA_C}"));
        on_host(|| source.build("saxpy").map(drop))
    };
    child(folder.as_ref())?;
    let mut warm = || child(folder.as_ref());
    let rows = [
        Row::measure(
            "raw-cached",
            1,
            &mut warm,
            Some(("a new process with no cache", &mut || child("off".as_ref()))),
        )?,
        Row::measure("raw-cached", 1, &mut warm, Some(("NVRTC, already loaded", &mut again)))?,
    ];
    std::fs::remove_dir_all(folder)?;
    Ok(rows)
}
