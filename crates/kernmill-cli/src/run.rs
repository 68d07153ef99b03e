//! `kernmill run`.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use kernmill::array::Archive;
use kernmill::prelude::*;
use kernmill::raw::{Argument, CudaKernel, Parameter, WgslKernel};

use crate::Result;

#[derive(clap::Args)]
pub struct Options {
    /// A .wgsl, .cu or .ptx file
    kernel: PathBuf,
    /// The entry point [default: `main` for WGSL, and otherwise the file's own name]
    #[arg(long, value_name = "NAME")]
    entry: Option<String>,
    /// How many workgroups to run
    #[arg(long, value_name = "X[,Y,Z]", value_parser = axes)]
    workgroups: [usize; 3],
    /// The threads of each workgroup, which WGSL states itself
    #[arg(long, value_name = "X[,Y,Z]", value_parser = axes)]
    size: Option<[usize; 3]>,
    /// For each binding or parameter: an .npy file, a number, or zeros:N. A struct or vector takes numbers with
    /// commas between them
    #[arg(value_name = "NAME=VALUE", value_parser = pair)]
    arguments: Vec<(String, String)>,
    /// Save a buffer afterwards, in the shape that it came in. With none, all that are writable are printed
    #[arg(long, value_name = "NAME=FILE.npy", value_parser = pair)]
    save: Vec<(String, String)>,
    /// cuda or wgpu, with an optional :N [default: the first that runs the language]
    #[arg(long, value_name = "D", env = "KERNMILL_DEVICE")]
    device: Option<String>,
}

fn axes(text: &str) -> std::result::Result<[usize; 3], String> {
    match text.split(',').map(|count| count.trim().parse()).collect::<std::result::Result<Vec<_>, _>>() {
        Ok(counts) if counts.len() <= 3 => {
            Ok(std::array::from_fn(|axis| counts.get(axis).copied().unwrap_or(1)))
        }
        _ => Err("expected one to three counts, such as 16,16".into()),
    }
}

fn pair(text: &str) -> std::result::Result<(String, String), String> {
    text.split_once('=')
        .map(|(name, value)| (name.into(), value.into()))
        .ok_or_else(|| "expected NAME=VALUE".into())
}

enum Kernel {
    Wgsl(WgslKernel),
    Cuda(CudaKernel),
}

/// A buffer whose type is known only at run time.
trait Held {
    fn argument(&mut self) -> Argument<'_>;

    /// Saves it to each of `paths`, or if there are none, returns its text.
    fn finish(self: Box<Self>, paths: &[&str]) -> Result<Option<String>>;
}

impl<T: kernmill::Numeric + std::fmt::Debug> Held for (Buffer<T>, Vec<usize>) {
    fn argument(&mut self) -> Argument<'_> {
        (&mut self.0).into()
    }

    fn finish(self: Box<Self>, paths: &[&str]) -> Result<Option<String>> {
        let array = self.0.into_array(self.1);
        paths.iter().try_for_each(|path| array.save(path))?;
        Ok(paths.is_empty().then(|| array.to_string()))
    }
}

enum Value {
    Buffer(Box<dyn Held>),
    Bytes(Vec<u8>),
}

/// Evaluates `$body` with `$T` as the type that is named.
macro_rules! with_type {
    ($name:expr, |$T:ident| $body:expr, $($ty:ty),*) => {
        match $name {
            $(stringify!($ty) => { type $T = $ty; $body })*
            other => return Err(format!("it cannot be given as `{other}`").into()),
        }
    };
    ($name:expr, |$T:ident| $body:expr $(; $($more:ty),*)?) => {
        with_type!($name, |$T| $body, u8, i8, u16, i16, u32, i32, u64, i64, f16, bf16, f32, f64 $($(, $more)*)?)
    };
}

fn value(device: &Device, parameter: &Parameter, text: &str) -> Result<Value> {
    let scalars = parameter.scalars();
    // Zeros are of an element's one scalar if it has no other and no padding, and otherwise bytes.
    let dense = |name: &str| {
        scalars.iter().all(|(other, _)| other == name)
            && name[1..].trim_start_matches('f').parse().unwrap_or(8) * scalars.len() == 8 * parameter.size()
    };
    let (sole, count) = match scalars.first() {
        Some((first, _)) if dense(first) => (first.as_str(), scalars.len()),
        _ => ("u8", parameter.size().max(1)),
    };
    if let Some(len) = text.strip_prefix("zeros:") {
        let len: usize = len.parse().map_err(|_| "expected a count after `zeros:`")?;
        let (shape, len) = (if count == 1 { vec![len] } else { vec![len, count] }, len.saturating_mul(count));
        return Ok(Value::Buffer(with_type!(sole, |T| Box::new((device.zeros::<T>(len)?, shape)); bool)));
    }
    let is_numbers = text.split(',').all(|number| number.trim().parse::<f64>().is_ok());
    if !is_numbers && Path::new(text).is_file() || text.ends_with(".npy") {
        let mut archive = Archive::open(text)?;
        let element = archive.element_type(&archive.names().pop().ok_or("it has no arrays")?)?;
        return Ok(Value::Buffer(with_type!(&*element, |T| {
            let array = Array::<T>::load(device, text)?;
            if !parameter.is_buffer() && scalars.iter().all(|(scalar, _)| *scalar == element) {
                return Ok(Value::Bytes(array.buffer()?.reinterpret::<u8>().read()?));
            }
            let shape = array.shape().to_vec();
            Box::new((array.into_buffer()?, shape))
        }; bool, Complex<f32>, Complex<f64>)));
    }
    if text.split(',').count() != scalars.len() {
        let wanted = if parameter.is_buffer() {
            "an .npy file or `zeros:N`".into()
        } else if scalars.is_empty() {
            format!("an .npy file of {} bytes", parameter.size())
        } else {
            format!("{} number{}", scalars.len(), if scalars.len() == 1 { "" } else { "s" })
        };
        return Err(format!("expected {wanted}").into());
    }
    let mut bytes = vec![0; parameter.size()];
    for (number, (scalar, offset)) in text.split(',').map(str::trim).zip(&scalars) {
        let bad = || {
            format!(
                "`{number}` is not a `{scalar}`{}",
                if parameter.is_buffer() { ", an .npy file or `zeros:N`" } else { "" }
            )
        };
        let own = match (scalar.as_str(), number) {
            ("bool", "0" | "1" | "false" | "true") => vec![u8::from(matches!(number, "1" | "true"))],
            (scalar, _) => with_type!(scalar, |T| {
                let value = number.parse::<T>().map_err(|_| bad())?;
                if value.cast::<f64>().is_infinite() && number.contains(|c: char| c.is_ascii_digit()) {
                    return Err(format!("`{number}` is too large for a `{scalar}`").into());
                }
                value.to_le_bytes().to_vec()
            }),
        };
        bytes[*offset..][..own.len()].copy_from_slice(&own);
    }
    Ok(Value::Bytes(bytes))
}

fn build(Options { kernel: path, entry, device, .. }: &Options) -> Result<(Device, Kernel)> {
    let (name, ending) =
        (path.display().to_string(), path.extension().unwrap_or_default().to_ascii_lowercase());
    let backend = match ending.to_str() {
        Some("wgsl") => "wgpu",
        Some("cu" | "ptx") => "cuda",
        _ => return Err(format!("{name}: the kernel must be a .wgsl, .cu or .ptx file").into()),
    };
    let mut bytes = vec![];
    std::fs::File::open(path)
        .and_then(|file| {
            std::io::Read::read_to_end(&mut std::io::Read::take(file, (16 << 20) + 1), &mut bytes)
        })
        .map_err(|error| format!("{name}: {error}"))?;
    // Old sources have comments in other encodings.
    let (text, device) = (
        String::from_utf8_lossy(&bytes),
        Device::open(device.as_deref().filter(|name| !name.is_empty()).unwrap_or(backend))?,
    );
    let stem = path.file_stem().unwrap_or_default().to_string_lossy();
    let kernel = match ending.to_str() {
        Some("wgsl") => Kernel::Wgsl(device.wgsl(text).name(name).build(entry.as_deref().unwrap_or("main"))?),
        Some("cu") => Kernel::Cuda(device.cuda_c(text).name(name).build(entry.as_deref().unwrap_or(&stem))?),
        _ => Kernel::Cuda(device.ptx(text).name(name).build(entry.as_deref().unwrap_or(&stem))?),
    };
    Ok((device, kernel))
}

pub fn run(options: &Options) -> Result<String> {
    let (device, kernel) = build(options)?;
    let parameters = match &kernel {
        Kernel::Wgsl(kernel) => kernel.parameters(),
        Kernel::Cuda(kernel) => {
            kernel.warnings().lines().for_each(|line| eprintln!("{line}"));
            kernel.parameters()
        }
    };
    let listed = format!(
        "the kernel takes {}",
        parameters.iter().map(|parameter| format!("`{parameter:?}`")).collect::<Vec<_>>().join(", ")
    );
    if let Some((name, _)) = options
        .arguments
        .iter()
        .chain(&options.save)
        .find(|(name, _)| parameters.iter().all(|parameter| parameter.name() != name))
    {
        return Err(format!("there is no `{name}`: {listed}").into());
    }
    let mut targets = HashSet::new();
    for (_, path) in &options.save {
        if !targets.insert(std::path::absolute(path).map_err(|error| format!("--save: {error}"))?) {
            return Err(format!("--save names {path} twice").into());
        }
    }
    let among = |pairs: &'_ [(String, String)], name: &str| -> Vec<String> {
        pairs.iter().filter(|pair| pair.0 == name).map(|pair| pair.1.clone()).collect()
    };
    let mut values = vec![];
    for parameter in parameters {
        let name = parameter.name();
        let value = match &among(&options.arguments, name)[..] {
            [text] => value(&device, parameter, text).map_err(|error| format!("{name}={text}: {error}"))?,
            [] if !parameter.is_used() => continue,
            [] => return Err(format!("`{name}` needs a value: {listed}").into()),
            _ => return Err(format!("`{name}` is given twice").into()),
        };
        if matches!(value, Value::Bytes(_)) && !among(&options.save, name).is_empty() {
            return Err(format!("`{name}` is not a buffer, and cannot be saved").into());
        }
        values.push((parameter, value));
    }

    let arguments =
        values.iter_mut().filter(|(parameter, _)| parameter.is_used()).map(|(_, value)| match value {
            Value::Buffer(held) => held.argument(),
            Value::Bytes(bytes) => Argument::from_bytes(bytes),
        });
    let (arguments, grid) = (arguments.collect::<Vec<_>>(), Grid::workgroups(options.workgroups));
    match (&kernel, options.size) {
        (Kernel::Wgsl(kernel), size) => {
            kernel.call(arguments).launch(size.map_or(grid, |size| grid.of_size(size)))?
        }
        // SAFETY: running the kernel is all that this process does, and the user has asked for it.
        (Kernel::Cuda(kernel), Some(size)) => unsafe { kernel.call(arguments).launch(grid.of_size(size))? },
        (Kernel::Cuda(_), None) => return Err("a CUDA kernel needs `--size`".into()),
    }
    device.sync()?;

    let mut text = String::new();
    for (parameter, value) in values {
        let (Value::Buffer(held), paths) = (value, among(&options.save, parameter.name())) else { continue };
        if !paths.is_empty() || options.save.is_empty() && parameter.is_writable() {
            let shown = held.finish(&Vec::from_iter(paths.iter().map(String::as_str)))?;
            text += &shown.map_or_else(
                || format!("saved {} to {}\n", parameter.name(), paths.join(", ")),
                |shown| format!("{} =\n{shown}\n", parameter.name()),
            );
        }
    }
    Ok(text)
}
