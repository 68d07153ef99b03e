//! `kernmill matmul`.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use clap::ValueEnum;
use kernmill::array::Archive;
use kernmill::ops::Precision;
use kernmill::prelude::*;

use crate::Result;

/// A product that ends within this time is done again, so that its times leave compiling out.
const BRIEF: Duration = Duration::from_secs(2);

#[derive(clap::Args)]
pub struct Options {
    /// The left side
    #[arg(value_name = "A.npy")]
    a: PathBuf,
    /// The right side, of the same type
    #[arg(value_name = "B.npy")]
    b: PathBuf,
    /// Where to save the product
    #[arg(short, long, value_name = "C.npy")]
    output: PathBuf,
    /// How f32s are multiplied
    #[arg(long, default_value = "full")]
    precision: Choice,
    /// cuda, wgpu, cpu or check, with an optional :N [default: the best]
    #[arg(long, value_name = "D")]
    device: Option<String>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Choice {
    /// As accurately as by multiply-adds, on tensor cores where that is faster
    Full,
    /// By plain fused multiply-adds
    Fma,
    /// With each factor rounded to 11 bits, where that is faster
    Tf32,
}

fn element_type(path: &Path) -> Result<String> {
    let mut archive = Archive::open(path)?;
    let name = archive.names().pop().ok_or_else(|| format!("{} has no arrays", path.display()))?;
    Ok(archive.element_type(&name)?)
}

pub fn run(options: &Options) -> Result<String> {
    let left = element_type(&options.a)?;
    let right = element_type(&options.b)?;
    let a = options.a.display();
    let b = options.b.display();
    match &*left {
        _ if left != right => {
            Err(format!("the types must match: {a} has `{left}` and {b} has `{right}`").into())
        }
        "f16" => multiply::<f16>(options, &left),
        "bf16" => multiply::<bf16>(options, &left),
        "f32" => multiply::<f32>(options, &left),
        "f64" => multiply::<f64>(options, &left),
        "i32" => multiply::<i32>(options, &left),
        "i64" => multiply::<i64>(options, &left),
        _ => Err(format!("{a} has `{left}`: the types are f16, bf16, f32, f64, i32 and i64").into()),
    }
}

fn multiply<T: Number>(options: &Options, name: &str) -> Result<String> {
    let device = options.device.as_deref().map_or_else(Device::best, Device::open)?;
    let host = Device::open("cpu")?;
    let load =
        |path| Array::<T>::load(&host, path).and_then(|side| Ok((side.to_vec()?, side.shape().to_vec())));
    let (a, left) = load(&options.a)?;
    let (b, right) = load(&options.b)?;
    let precision = match options.precision {
        Choice::Full => Precision::Full,
        Choice::Fma => Precision::Fma,
        Choice::Tf32 => Precision::Tf32,
    };
    let once = || -> Result<_> {
        let start = Instant::now();
        let a = device.upload(&a)?.into_array(&left);
        let b = device.upload(&b)?.into_array(&right);
        let c = a.matmul_with(&b, precision);
        c.check()?;
        let kernels = match device.profile(|| eval(&c)) {
            Ok(profile) => Ok(profile.kernels().iter().map(|kernel| kernel.time()).sum()),
            Err(error) if error.kind() == kernmill::ErrorKind::Unsupported => device.time(|| eval(&c)),
            Err(error) => Err(error),
        };
        let kernels: Duration = kernels?;
        c.to_vec()?;
        Ok((c, kernels, start.elapsed()))
    };
    let (c, kernels, whole) = match once()? {
        (c, _, first) if first < BRIEF => {
            drop(c);
            once()?
        }
        first => first,
    };
    c.save(&options.output)?;
    Ok(format!(
        "device          {device}\nproduct         {left:?} by {right:?} in {name}, saved to {}\n\
         kernel          {kernels:.2?}\nwith transfers  {whole:.2?}",
        options.output.display()
    ))
}
