//! Models in several files, by their index file.

use std::fs;
use std::path::{Path, PathBuf};

use kernmill::ErrorKind::{InvalidArgument, Io};
use kernmill::array::Archive;
use kernmill::prelude::*;
use kernmill::{Result, train};
use kernmill_testkit::fails;
use serde_json::{Value, json};

use crate::{tensors, zip};

const FIRST: &str = "model-00001-of-00002.safetensors";
const SECOND: &str = "model-00002-of-00002.safetensors";
const INDEX: &str = "model.safetensors.index.json";

/// Writes a shard of arrays that have one byte each.
fn write_shard(path: PathBuf, arrays: &[(&str, u8)]) {
    let arrays =
        Vec::from_iter(arrays.iter().map(|(name, byte)| (*name, "U8", 1, std::slice::from_ref(byte))));
    fs::write(path, tensors(&arrays)).unwrap();
}

fn write_index(folder: &Path, weight_map: Value) -> PathBuf {
    let index = json!({ "metadata": { "total_size": 3 }, "weight_map": weight_map });
    fs::write(folder.join(INDEX), format!("{index:#}\n")).unwrap();
    folder.join(INDEX)
}

/// The arrays `0`, `1` and `2` hold 10, 11 and 12.
fn write_model(folder: &Path) -> PathBuf {
    write_shard(folder.join(FIRST), &[("2", 12), ("0", 10)]);
    write_shard(folder.join(SECOND), &[("1", 11)]);
    write_index(folder, json!({ "0": FIRST, "1": SECOND, "2": FIRST }))
}

fn load_model(index: &Path) -> Result<Vec<u8>> {
    let like = vec![Array::<u8>::zeros(&Device::open("cpu")?, [1]); 3];
    train::load(&like, index)?.iter().map(Array::item).collect()
}

#[test]
fn every_loading_function_takes_an_index_file() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let device = Device::open("cpu")?;
    let index = write_model(folder.path());
    assert_eq!(load_model(&index)?, [10, 11, 12]);

    let mut archive = Archive::open(&index)?;
    assert_eq!(archive.names(), ["2", "0", "1"]);
    assert_eq!(archive.element_type("1")?, "u8");
    assert_eq!(archive.load::<u8>(&device, "1")?.item()?, 11);
    assert_eq!(archive.load_converting::<f32>(&device, "2")?.item()?, 12.0);
    fails(
        archive.load::<u8>(&device, "3"),
        InvalidArgument,
        &["`3`: there is no such array", "`2`, `0`, `1`"],
    );
    fails(Archive::open(folder.path()), Io, &["a model's folder", INDEX]);

    write_index(folder.path(), json!({ "1": format!("./{SECOND}") }));
    assert_eq!(Array::<u8>::load(&device, &index)?.item()?, 11);
    Ok(())
}

#[test]
fn an_index_file_may_be_spelt_as_editors_save_it() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let index = write_model(folder.path());
    let text = fs::read_to_string(&index)?;
    // The last has a brace where a safetensors file has its first.
    for text in
        [format!("\u{feff}{text}"), format!("\n {text}").replace('\n', "\r\n"), format!("{:8}{text}", "")]
    {
        fs::write(&index, text)?;
        assert_eq!(load_model(&index)?, [10, 11, 12]);
    }
    fs::write(&index, &text[..40])?;
    fails(load_model(&index), InvalidArgument, &[INDEX, "cut short", "at line"]);
    Ok(())
}

#[cfg(unix)]
#[test]
fn the_links_of_hugging_faces_cache_are_followed() -> Result<()> {
    let cache = tempfile::tempdir()?;
    let snapshot = cache.path().join("snapshots/main");
    fs::create_dir_all(&snapshot)?;
    fs::create_dir(cache.path().join("blobs"))?;
    let index = write_model(&snapshot);
    for (name, hash) in [(FIRST, "a1"), (SECOND, "b2"), (INDEX, "c3")] {
        fs::rename(snapshot.join(name), cache.path().join("blobs").join(hash))?;
        std::os::unix::fs::symlink(format!("../../blobs/{hash}"), snapshot.join(name))?;
    }
    assert_eq!(load_model(&index)?, [10, 11, 12]);
    fs::remove_file(cache.path().join("blobs/b2"))?;
    fails(load_model(&index), Io, &[SECOND, "a link to `../../blobs/b2`"]);
    Ok(())
}

#[test]
fn a_shard_that_is_missing_or_is_something_else_is_named() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let index = write_model(folder.path());
    let second = folder.path().join(SECOND);
    let whole = fs::read(&second)?;
    for (bytes, what) in [
        (&whole[..whole.len() - 1], "cut short"),
        (b"version https://git-lfs.github.com/spec/v1\n", "Git LFS"),
        (&zip("model/data.pkl", b"\x80\x02}."), "PyTorch"),
        (&fs::read(&index)?, "not a safetensors file"),
    ] {
        fs::write(&second, bytes)?;
        fails(Archive::open(&index), InvalidArgument, &[INDEX, SECOND, what]);
    }
    fs::remove_file(&second)?;
    fails(Archive::open(&index), Io, &[INDEX, SECOND, "missing"]);
    Ok(())
}

#[test]
fn a_shard_that_changes_after_opening_is_refused() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let mut archive = Archive::open(write_model(folder.path()))?;
    write_shard(folder.path().join(SECOND), &[("other", 1), ("1", 2)]);
    fails(archive.load::<u8>(&Device::open("cpu")?, "1"), Io, &[SECOND, "has changed"]);
    Ok(())
}

#[test]
fn the_index_file_decides_where_an_array_is() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let folder = folder.path();
    write_model(folder);
    let index = write_index(folder, json!({ "0": SECOND, "1": SECOND, "2": FIRST }));
    fails(Archive::open(&index), InvalidArgument, &["puts `0` in the shard", SECOND, "no such array"]);

    write_shard(folder.join(SECOND), &[("0", 20), ("1", 11)]);
    assert_eq!(load_model(&index)?, [20, 11, 12]);
    assert_eq!(Archive::open(&index)?.names(), ["2", "0", "1"]);

    write_index(folder, json!({ "1": SECOND, "2": FIRST }));
    fails(Archive::open(&index), InvalidArgument, &["does not say whether `0`", FIRST, SECOND]);
    write_shard(folder.join(SECOND), &[("1", 11)]);
    assert_eq!(load_model(&index)?, [10, 11, 12]);
    Ok(())
}

#[test]
fn a_shard_must_be_within_the_folder() -> Result<()> {
    let outer = tempfile::tempdir()?;
    let inner = outer.path().join("inner");
    fs::create_dir(&inner)?;
    write_model(outer.path());
    for shard in [json!(format!("../{FIRST}")), json!(outer.path().join(FIRST)), json!(""), json!(7)] {
        let index = write_index(&inner, json!({ "0": shard }));
        fails(Archive::open(index), InvalidArgument, &["puts `0` in", "within the index file's folder"]);
    }
    write_shard(inner.join(SECOND), &[("1", 11)]);
    let index = write_index(outer.path(), json!({ "0": FIRST, "1": format!("inner/{SECOND}"), "2": FIRST }));
    assert_eq!(load_model(&index)?, [10, 11, 12]);
    Ok(())
}
