//! `with_numpy.py` writes inputs and files, and then judges what comes back.

use std::path::Path;
use std::process::Command;

use kernmill::array::{Archive, ArchiveWriter};
use kernmill::prelude::*;
use kernmill::{Numeric, Result};
use kernmill_testkit::skip;

use crate::numpy_table::operations;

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
