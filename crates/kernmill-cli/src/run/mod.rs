//! `kernmill run`.

mod layout;
mod value;

use std::collections::HashSet;
use std::path::PathBuf;

use kernmill::prelude::*;
use kernmill::raw::{Argument, CudaKernel, CudaSource, WgslKernel, WgslSource};
use value::Value;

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
    /// For each binding or parameter: an .npy file, a number, or zeros:N. A struct, vector or array takes
    /// numbers with commas between them. An override takes a number, true or false
    #[arg(value_name = "NAME=VALUE", value_parser = pair)]
    arguments: Vec<(String, String)>,
    /// Save a buffer afterwards, in the shape that it came in. With none, all that are writable are printed
    #[arg(long, value_name = "NAME=FILE.npy", value_parser = pair)]
    save: Vec<(String, String)>,
    /// A folder in which CUDA C's #include looks
    #[arg(short = 'I', long, value_name = "FOLDER")]
    include: Vec<PathBuf>,
    /// A macro for CUDA C
    #[arg(short = 'D', long, value_name = "NAME[=VALUE]")]
    define: Vec<String>,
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

struct Built {
    device: Device,
    kernel: Kernel,
    /// The names of the source's overrides.
    overrides: Vec<String>,
    is_ptx: bool,
}

/// An override may also be named by its `@id`.
fn is_override(name: &str, overrides: &[String]) -> bool {
    overrides.iter().any(|known| known == name) || !overrides.is_empty() && name.parse::<u16>().is_ok()
}

fn with_overrides(
    mut source: WgslSource,
    overrides: &[String],
    arguments: &[(String, String)],
) -> Result<WgslSource> {
    for (name, text) in arguments.iter().filter(|(name, _)| is_override(name, overrides)) {
        let value = match text.trim() {
            "false" => 0.0,
            "true" => 1.0,
            number => number
                .parse::<f64>()
                .map_err(|_| format!("{name}={text}: an override takes a number, true or false"))?,
        };
        source = source.constant(name, value);
    }
    Ok(source)
}

fn with_options(source: CudaSource, Options { include, define, .. }: &Options) -> CudaSource {
    let source = include.iter().fold(source, CudaSource::include_path);
    define.iter().fold(source, |source, definition| source.option(format!("-D{definition}")))
}

fn build(options: &Options) -> Result<Built> {
    let Options { kernel: path, entry, device, .. } = options;
    let name = path.display().to_string();
    let ending = path.extension().unwrap_or_default().to_ascii_lowercase();
    let backend = match ending.to_str() {
        Some("wgsl") => "wgpu",
        Some("cu" | "ptx") => "cuda",
        _ => return Err(format!("{name}: the kernel must be a .wgsl, .cu or .ptx file").into()),
    };
    if ending != "cu" && !(options.include.is_empty() && options.define.is_empty()) {
        return Err(format!("{name}: only CUDA C takes `--include` and `--define`").into());
    }
    let mut bytes = vec![];
    std::fs::File::open(path)
        .and_then(|file| {
            std::io::Read::read_to_end(&mut std::io::Read::take(file, (16 << 20) + 1), &mut bytes)
        })
        .map_err(|error| format!("{name}: {error}"))?;
    // Old sources have comments in other encodings.
    let text = String::from_utf8_lossy(&bytes);
    let device = Device::open(device.as_deref().filter(|name| !name.is_empty()).unwrap_or(backend))?;
    let stem = path.file_stem().unwrap_or_default().to_string_lossy();
    let is_ptx = ending == "ptx";
    if ending != "wgsl" {
        let source = if is_ptx { device.ptx(text) } else { with_options(device.cuda_c(text), options) };
        let kernel = Kernel::Cuda(source.name(name).build(entry.as_deref().unwrap_or(&stem))?);
        return Ok(Built { device, kernel, overrides: vec![], is_ptx });
    }
    let source = device.wgsl(text).name(name);
    let overrides = source.overrides()?;
    let source = with_overrides(source, &overrides, &options.arguments)?;
    let kernel = Kernel::Wgsl(source.build(entry.as_deref().unwrap_or("main"))?);
    Ok(Built { device, kernel, overrides, is_ptx })
}

pub fn run(options: &Options) -> Result<String> {
    let mut given = HashSet::new();
    if let Some((name, _)) = options.arguments.iter().find(|(name, _)| !given.insert(name)) {
        return Err(format!("`{name}` is given twice").into());
    }
    let Built { device, kernel, overrides, is_ptx } = build(options)?;
    let parameters = match &kernel {
        Kernel::Wgsl(kernel) => kernel.parameters(),
        Kernel::Cuda(kernel) => {
            kernel.warnings().lines().for_each(|line| eprintln!("{line}"));
            kernel.parameters()
        }
    };
    let mut listed = format!(
        "the kernel takes {}",
        parameters.iter().map(|parameter| format!("`{parameter:?}`")).collect::<Vec<_>>().join(", ")
    );
    if !overrides.is_empty() {
        listed += &format!(", and the overrides `{}`", overrides.join("`, `"));
    }
    if let Some((name, _)) = options
        .arguments
        .iter()
        .filter(|(name, _)| !is_override(name, &overrides))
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
        let value = match among(&options.arguments, name).first() {
            Some(text) => Value::read(&device, parameter, text, is_ptx)
                .map_err(|error| format!("{name}={text}: {error}"))?,
            None if !parameter.is_used() => continue,
            None => return Err(format!("`{name}` needs a value: {listed}").into()),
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
    let arguments = arguments.collect::<Vec<_>>();
    let grid = Grid::workgroups(options.workgroups);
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
        if !paths.is_empty() {
            held.finish(&Vec::from_iter(paths.iter().map(String::as_str)))?;
            text += &format!("saved {} to {}\n", parameter.name(), paths.join(", "));
        } else if options.save.is_empty() && parameter.is_writable() {
            text += &format!("{} =\n{}\n", parameter.name(), value::shown(&device, parameter, held)?);
        }
    }
    Ok(text)
}
