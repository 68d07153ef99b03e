//! Arrays in files, and beside real NumPy.

mod checkpoints;
mod fuzz;
mod mistaken;
mod numpy;
mod numpy_table;
#[cfg(unix)]
mod overwriting;
mod quantised;
mod sharded;
mod vectors;

use std::io::Write;
use std::path::Path;

use kernmill::ErrorKind::*;
use kernmill::array::{Archive, ArchiveWriter};
use kernmill::prelude::*;
use kernmill::{Result, train};
use kernmill_testkit::fails;

fn npy(descr: &str, shape: &str, data: &[u8]) -> Vec<u8> {
    with_header(&format!("{{'descr': {descr}, 'fortran_order': False, 'shape': {shape}}}\n"), data)
}

fn with_header(header: &str, data: &[u8]) -> Vec<u8> {
    [b"\x93NUMPY\x01\0", &(header.len() as u16).to_le_bytes()[..], header.as_bytes(), data].concat()
}

fn npz(member: &[u8]) -> Vec<u8> {
    zip("x.npy", member)
}

fn zip(name: &str, member: &[u8]) -> Vec<u8> {
    let mut zip = zip::ZipWriter::new(std::io::Cursor::new(vec![]));
    zip.start_file(name, zip::write::SimpleFileOptions::default()).unwrap();
    zip.write_all(member).unwrap();
    zip.finish().unwrap().into_inner()
}

fn safetensors(index: &str, data: &[u8]) -> Vec<u8> {
    [&(index.len() as u64).to_le_bytes(), index.as_bytes(), data].concat()
}

/// A safetensors file of vectors, each with its name, type, length and bytes.
fn tensors(vectors: &[(&str, &str, usize, &[u8])]) -> Vec<u8> {
    let mut index = serde_json::json!({});
    let mut data = vec![];
    for &(name, dtype, len, bytes) in vectors {
        let offsets = [data.len(), data.len() + bytes.len()];
        index[name] = serde_json::json!({ "dtype": dtype, "shape": [len], "data_offsets": offsets });
        data.extend(bytes);
    }
    safetensors(&index.to_string(), &data)
}

fn load(folder: &Path, bytes: &[u8]) -> Result<Vec<f32>> {
    std::fs::write(folder.join("x.bin"), bytes).unwrap();
    Array::load(&Device::open("cpu")?, folder.join("x.bin"))?.to_vec()
}

#[test]
fn other_writers_headers_are_read() {
    let (folder, data) = (tempfile::tempdir().unwrap(), [1f32, 2.0, 3.0, 4.0].map(f32::to_be_bytes).concat());
    for header in [
        r#"{"shape":(2,2),"fortran_order":True,"descr":">f4"}"#,
        "{ 'fortran_order' : True , 'shape' : ( 2L, 2L, ) , 'descr' : '>f4' , }  \n",
    ] {
        assert_eq!(load(folder.path(), &with_header(header, &data)).unwrap(), [1.0, 3.0, 2.0, 4.0]);
    }
}

#[test]
fn lying_and_foreign_files_are_refused() {
    let (folder, f4) = (tempfile::tempdir().unwrap(), "'<f4'");
    let tensor = |shape: &str, end: u64| {
        format!(r#"{{"x":{{"dtype":"F32","shape":{shape},"data_offsets":[0,{end}]}}}}"#)
    };
    assert_eq!(load(folder.path(), &npy(f4, "(1,)", &1.5f32.to_le_bytes())).unwrap(), [1.5]);
    for (bytes, part) in [
        (vec![], "not an npy"),
        (b"1.0,2.0\n".into(), "not an npy"),
        (b"\x80\x04\x95 pickled".into(), "pickle"),
        (npy("'|O'", "(1,)", b"\x80\x04"), "pickled"),
        (npy("'<f8'", "(1,)", &[0; 8]), "its elements are `f64`, and `f32` was asked for"),
        (npy("'<U3'", "(1,)", &[0; 12]), "`<U3`"),
        (npy("'<M8[ns]'", "(1,)", &[0; 8]), "dates"),
        (npy("[('a', '<f4')]", "(1,)", &[0; 4]), "records"),
        (npy(&"[".repeat(5000), "(1,)", &[]), "damaged"),
        (npy(f4, "(1000000000000,)", &[0; 8]), "cut short"),
        (npy(f4, "(4294967296, 4294967296)", &[]), "too many elements"),
        (npy(f4, "(18446744073709551616,)", &[]), "damaged"),
        (npy(f4, "(1,,)", &[0; 4]), "damaged"),
        (npy(f4, "(1,), 'shape': (1,)", &[0; 4]), "damaged"),
        (npy("'|f4'", "(1,)", &[0; 4]), "`|f4`"),
        (npy(f4, "(0, 4294967296, 4294967295)", &[]), "too many elements"),
        (npy(f4, "(-1,)", &[]), "damaged"),
        (npy(f4, "(1, 1, 1, 1, 1, 1, 1, 1, 1)", &[0; 4]), "more than 8 axes"),
        (b"\x93NUMPY\x02\0\xff\xff\xff\x7f{".into(), "its header has 2147483647 bytes"),
        (b"\x93NUMPY\x04\0\0\0\0\0".into(), "version 4"),
        (npz(&npy(f4, "(1000000000,)", &[0; 8])), "`x`: the file is cut short"),
        (npz(&npy(f4, "(1,)", &[0; 8])), "more bytes than its shape"),
        (safetensors(&tensor("[1000000000]", 4_000_000_000), &[0; 4]), "cut short"),
        (safetensors(&tensor("[1000000000]", 4), &[0; 4]), "damaged"),
        (safetensors(&tensor("[4294967296, 4294967296]", 0), &[]), "damaged"),
        ([&u64::MAX.to_le_bytes()[..], b"{}"].concat(), "its index is said to have"),
    ] {
        fails(load(folder.path(), &bytes), InvalidArgument, &["x.bin: ", part]);
    }
}

#[test]
fn no_cut_or_changed_byte_causes_a_panic_or_goes_unseen_by_a_checksum() -> Result<()> {
    let (folder, elements) = (tempfile::tempdir().unwrap(), [1.0f32, 2.0, 3.0]);
    let x = Device::open("cpu")?.array(&elements, [3]);
    for name in ["x.npy", "x.npz", "x.safetensors", "small.npz"] {
        let path = folder.path().join(name);
        if name == "small.npz" {
            ArchiveWriter::new().add("x", &x).compressed().save(&path)?
        } else {
            x.save(&path)?
        }
        let whole = std::fs::read(path).unwrap();
        assert_eq!(load(folder.path(), &whole)?, elements);
        for at in 0..whole.len() {
            assert!(load(folder.path(), &whole[..at]).is_err(), "{name} cut at {at}");
            for change in [1, 0x10, 0x80, 0xFF] {
                let mut bytes = whole.clone();
                bytes[at] ^= change;
                let loaded = load(folder.path(), &bytes);
                assert!(
                    !name.ends_with("npz") || loaded.ok().is_none_or(|loaded| loaded == elements),
                    "{name} changed at {at}"
                );
            }
        }
    }
    Ok(())
}

#[test]
fn names_limits_and_conversions() -> Result<()> {
    let (folder, device) = (tempfile::tempdir().unwrap(), Device::open("cpu")?);
    let (path, halves) = (folder.path().join("größe.safetensors"), [-1.5, 300.0].map(bf16::from_f32));
    let both = ArchiveWriter::new()
        .add("z", &device.array(&[Complex::new(1.0f32, 2.0)], []))
        .add("a/b", &device.array(&halves, [2]));
    both.save(&path)?;
    let mut archive = Archive::open(&path)?;
    assert_eq!(
        (archive.names(), archive.element_type("a/b")?),
        (vec!["z".to_string(), "a/b".to_string()], "bf16".to_string())
    );
    assert_eq!(archive.load::<bf16>(&device, "a/b")?.to_vec()?, halves);
    assert_eq!(archive.load_converting::<u8>(&device, "a/b")?.to_vec()?, [0, 255]);
    let labels = tempfile::Builder::new().suffix(".npy").tempfile().unwrap();
    device.array(&[3i64, 300], [2]).save(labels.path())?;
    assert_eq!(Array::<i16>::load_converting(&device, labels.path())?.to_vec()?, [3, 300]);
    let error = Array::<u8>::load_converting(&device, labels.path()).unwrap_err().to_string();
    assert!(error.contains("300, which does not fit `u8`"), "{error}");
    assert_eq!(archive.load_converting::<Complex<f64>>(&device, "z")?.item()?, Complex::new(1.0, 2.0));
    fails(
        archive.load_converting::<f32>(&device, "z"),
        InvalidArgument,
        &["`Complex<f32>`", "`f32`", "take `re`"],
    );
    fails(archive.load::<f32>(&device, "y"), InvalidArgument, &["`y`", "`z`, `a/b`"]);
    fails(archive.limit(15).load_converting::<f64>(&device, "a/b"), Limit, &["16 bytes", "limit of 15"]);
    fails(Array::<f32>::load(&device, &path), InvalidArgument, &["`z`, `a/b`", "`Archive`"]);
    fails(Array::<f32>::load(&device, folder.path()), Io, &["not a plain file"]);
    fails(Array::<f32>::load(&device, "absent.npy"), Io, &["absent.npy"]);
    fails(both.save(folder.path().join("x.npy")), InvalidArgument, &["`.npz` or `.safetensors`"]);
    fails(both.add("z", &device.array(&[1], [])).save(&path), InvalidArgument, &["two arrays are named `z`"]);
    Ok(())
}

#[test]
fn a_save_that_fails_leaves_the_old_file() -> Result<()> {
    let (folder, device) = (tempfile::tempdir().unwrap(), Device::open("cpu")?);
    let (path, x) = (folder.path().join("x.npz"), device.array(&[1, 0], [2]));
    x.save(&path)?;
    fails(ArchiveWriter::new().add("good", &x).add("bad", &(1 / &x)).save(&path), Fault, &["divide by zero"]);
    fails(x.reshape([3]).save(&path), InvalidArgument, &["reshape"]);
    fails(x.cast::<bf16>().save(&path), InvalidArgument, &["NumPy has no `bf16`"]);
    fails(x.save(folder.path().join("absent/x.npy")), Io, &["absent"]);
    assert_eq!(
        (Array::<i32>::load(&device, &path)?.to_vec()?, folder.path().read_dir().unwrap().count()),
        (vec![1, 0], 1)
    );
    #[cfg(unix)]
    {
        let link = folder.path().join("link.npz");
        std::os::unix::fs::symlink(&path, &link).unwrap();
        (x + 1).save(&link)?;
        assert!(link.is_symlink() && Array::<i32>::load(&device, &path)?.to_vec()? == [2, 1]);
        std::fs::remove_file(&path)?;
        device.scalar(5).save(&link)?;
        assert!(link.is_symlink() && Array::<i32>::load(&device, &path)?.item()? == 5);
        device.scalar(5).save(folder.path().join("é".repeat(125) + ".npy"))?;
    }
    Ok(())
}

#[test]
fn every_error_names_the_callers_line() -> Result<()> {
    #[track_caller]
    fn names_this_line<T>(result: Result<T>) {
        let message = result.err().expect("an error").to_string();
        let line = format!("{}:{}:", file!(), std::panic::Location::caller().line());
        assert!(message.contains(&line) && message.matches(".rs:").count() == 1, "{line} {message}");
    }
    let folder = tempfile::tempdir()?;
    let device = Device::open("cpu")?;
    let x = device.array(&[1u8], [1]);
    let (path, absent) = (folder.path().join("x.npz"), folder.path().join("absent/x.npz"));
    names_this_line(x.save(&absent));
    names_this_line(device.scalar(bf16::ONE).save(&path));
    names_this_line(ArchiveWriter::new().add("x", &x).add("x", &x).save(&path));
    names_this_line(train::save(&x, folder.path().join("x.pt")));
    names_this_line(train::save(&device.scalar([1u8; 2]), &path));

    train::save(&[x.clone(), x.clone()], &path)?;
    names_this_line(Archive::open(&absent));
    names_this_line(Archive::open(&path)?.load::<f32>(&device, "0"));
    names_this_line(Archive::open(&path)?.element_type("2"));
    names_this_line(Array::<u8>::load(&device, &path));
    names_this_line(train::load(&x, &path));
    Ok(())
}

#[test]
fn many_arrays_come_back_in_their_places() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let device = Device::open("cpu")?;
    let numbers = Vec::from_iter(0..10_000u32);
    let arrays = Vec::from_iter(numbers.iter().map(|&number| device.array(&[number], [])));
    let like = vec![arrays[0].clone(); arrays.len()];
    for name in ["x.safetensors", "x.npz"] {
        train::save(&arrays, folder.path().join(name))?;
        let loaded = train::load(&like, folder.path().join(name))?;
        assert!(loaded.iter().map(Array::item).collect::<Result<Vec<_>>>()? == numbers, "{name}");
    }
    Ok(())
}

#[test]
fn small_and_large_arrays_of_several_devices_share_a_file() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let path = folder.path().join("x.safetensors");
    let mut expected = vec![];
    let mut arrays = vec![];
    for device in kernmill_testkit::devices() {
        for len in [3, 0, 1, 8, 5, 100_001, 2, 7] {
            let bytes = expected.push_mut(Vec::from_iter((0..len).map(|k| (k + 16 * arrays.len()) as u8)));
            arrays.push(device.array(bytes, [len]));
        }
        let x = device.array(&[1, 0], [2]);
        fails(train::save(&[x.clone(), 1 / &x, x], &path), Fault, &["divide by zero"]);
    }
    train::save(&arrays, &path)?;
    let loaded = train::load(&arrays, &path)?;
    assert!(loaded.iter().map(Array::to_vec).collect::<Result<Vec<_>>>()? == expected);
    Ok(())
}
