//! Replacing a file all at once.

use std::fs::{self, File};
use std::hash::{BuildHasher, RandomState};
use std::io;
use std::path::Path;

/// How the name of a file that is being written ends.
pub const UNFINISHED: &str = ".tmp";

/// Has `write` fill a new file, which then takes the place of `path`. Until then, and after a failure,
/// `path` is as it was.
pub fn replace<E: From<io::Error>>(
    path: &Path,
    write: impl FnOnce(&mut File) -> Result<(), E>,
) -> Result<(), E> {
    // A file's name has at most 255 bytes.
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let (name, tag) = (&name[..name.floor_char_boundary(200)], RandomState::new().hash_one(path));
    let unfinished = path.with_file_name(format!("{name}.{tag:016x}{UNFINISHED}"));
    let mut file = File::create_new(&unfinished)?;
    let written = write(&mut file);
    drop(file);
    written
        .and_then(|()| Ok(fs::rename(&unfinished, path)?))
        .inspect_err(|_| _ = fs::remove_file(&unfinished))
}
