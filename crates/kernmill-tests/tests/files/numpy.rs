//! `with_numpy.py` writes inputs and files, and then judges what comes back.

use std::path::Path;
use std::process::Command;

use kernmill::array::{Archive, ArchiveWriter};
use kernmill::prelude::*;
use kernmill::{Numeric, Result};
use kernmill_testkit::skip;

fn python(stage: &str, folder: &Path) {
    let status =
        Command::new("python3").args(["-c", include_str!("with_numpy.py"), stage]).arg(folder).status();
    assert!(status.unwrap().success(), "NumPy disagrees: see above");
}

#[test]
fn operations_files_and_text_agree_with_numpy() -> Result<()> {
    let found = Command::new("python3")
        .args(["-c", "import numpy, safetensors"])
        .output()
        .is_ok_and(|output| output.status.success());
    if !found {
        skip("numpy", "python3 lacks numpy or safetensors");
        return Ok(());
    }
    let folder = tempfile::tempdir().unwrap();
    let (given, back) = (folder.path().join("given"), folder.path().join("back"));
    python("write", folder.path());
    let devices = Device::all();
    for path in given.read_dir().unwrap().map(|entry| entry.unwrap().path()) {
        copy(&devices[0], &path, &back.join(path.file_name().unwrap()))?;
    }
    for device in &devices {
        operations(device, &mut Archive::open(folder.path().join("inputs.npz"))?)?
            .save(folder.path().join(format!("results {}.npz", device.name().replace(':', ""))))
            .unwrap();
    }
    python("judge", folder.path());
    Ok(())
}

/// Saves again what it loads, and beside it the text of each array.
fn copy(device: &Device, from: &Path, to: &Path) -> Result<()> {
    fn one<T: Numeric + std::fmt::Debug>(
        device: &Device,
        archive: &mut Archive,
        name: &str,
        to: &Path,
        writer: ArchiveWriter,
    ) -> Result<ArchiveWriter> {
        let array = archive.load::<T>(device, name)?;
        std::fs::write(to.with_added_extension(format!("{name}.txt")), array.to_string()).unwrap();
        if to.extension().unwrap() == "npy" {
            array.save(to)?;
        }
        Ok(writer.add(name, &array))
    }
    let (mut archive, mut writer) = (Archive::open(from)?, ArchiveWriter::new());
    for name in archive.names() {
        macro_rules! among {
            ($($ty:ty),*) => {$(
                if archive.element_type(&name)? == stringify!($ty) {
                    writer = one::<$ty>(device, &mut archive, &name, to, writer)?;
                }
            )*};
        }
        among!(bool, u8, i8, u16, i16, u32, i32, u64, i64, f16, f32, f64, Complex<f32>, Complex<f64>);
    }
    match to.file_name().unwrap().to_str().unwrap() {
        name if name.ends_with(".npy") => Ok(()),
        "compressed.npz" => writer.compressed().save(to),
        _ => writer.save(to),
    }
}

/// Each result is named with the NumPy that should give it.
fn operations(device: &Device, inputs: &mut Archive) -> Result<ArchiveWriter> {
    let [x, y, s] = ["x", "y", "s"].map(|name| inputs.load::<f32>(device, name).unwrap());
    let [i, j, k] = ["i", "j", "k"].map(|name| inputs.load::<i32>(device, name).unwrap());
    let (x, y, s, t, i, j, k) = (&x, &y, &s, &s.expand_dims(1), &i, &j, &k);
    let mut results = ArchiveWriter::new();
    macro_rules! results {
        ($($ours:expr => $theirs:literal;)*) => { $(results = results.add($theirs.replace('/', "÷"), &$ours);)* };
    }
    results! {
        (x + y) * x / (y - 0.5) => "(x + y) * x / (y - 0.5)";
        s.maximum(t) => "maximum(s, t)";
        s.minimum(t) => "minimum(s, t)";
        s.fmax(t) => "fmax(s, t)";
        s.fmin(t) => "fmin(s, t)";
        s.clamp(-1.0, 1.0) => "clip(s, -1, 1)";
        s.round_ties_even() => "round(s)";
        s.abs() => "abs(s)";
        s.is_nan() | s.is_infinite() => "~isfinite(s)";
        s.powf(t) => "s ** t";
        s.atan2(t) => "arctan2(s, t)";
        s % t => "fmod(s, t)";
        x.remainder(y) => "x % y";
        x.floor_divide(y) => "x // y";
        i.remainder(j) => "i % j";
        i.floor_divide(j) => "i // j";
        (i << 2) ^ !j & (i >> 1) => "(i << 2) ^ ~j & (i >> 1)";
        x.less(y).select(x, 0.0) => "where(x < y, x, 0)";
        (x * 9.0).cast::<i16>() => "(x * 9).astype(int16)";
        x.cast::<f16>() => "x.astype(float16)";
        x.transpose().reshape([7, 30]) => "x.T.reshape(7, 30)";
        x.permute([1, -1, 0]) => "permute_dims(x, (1, -1, 0))";
        x.slice((1.., Step(1..6, -2), 3)) => "x[1:, 5:0:-2, 3]";
        x.flip([0, 2]) => "flip(x, (0, 2))";
        y.expand_dims(0).broadcast_to([2, 6, 3]) => "broadcast_to(y[None], (2, 6, 3))";
        Array::concatenate(device, [x.clone(), x.exp()], 1) => "concatenate([x, exp(x)], 1)";
        Array::stack(device, [y, &-y], 1) => "stack([y, -y], 1)";
        y.pad([(1, 0), (2, 3)], 9.0) => "pad(y, [(1, 0), (2, 3)], constant_values=9)";
        x.take(k, 1) => "take(x, k, 1)";
        x.gather(k, -1) => "take_along_axis(x, k, -1)";
        x.scatter_add(k, 1.5, 2) => "add_at(x, k, 1.5)";
        x.sum_axis([0, 2]) => "x.sum((0, 2))";
        i.sum_axis(Keep(1)) => "i.sum(1, int32, keepdims=True)";
        x.product_axis(0) => "x.prod(0)";
        x.mean() => "x.mean()";
        x.sample_variance_axis(1) => "x.var(1, ddof=1)";
        x.std() => "x.std()";
        s.maximum(t).min_axis(0) => "maximum(s, t).min(0)";
        x.argmax_axis(1) => "x.argmax(1).astype(uint32)";
        i.argmin() => "i.argmin().astype(uint32)";
        x.less(y).any_axis(2) => "(x < y).any(2)";
        x.matmul(&x.slice(0).transpose()) => "x @ x[0].T";
        y.flatten().matmul(x) => "y.ravel() @ x";
        i.transpose().matmul(j) => "i.T @ j";
        x.softmax(1) => "exp(x) / exp(x).sum(1, keepdims=True)";
        x.logsumexp_axis(0) => "logaddexp.reduce(x, 0)";
        Array::arange(device, -3.0f32, 1.1, 0.3) => "arange(-3, 1.1, 0.3, float32)";
        Array::linspace(device, -1.0f32, 8.0, 13) => "linspace(-1, 8, 13, dtype=float32)";
        Array::<i8>::eye(device, 3) => "eye(3, dtype=int8)";
    }
    Ok(results)
}
