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
    let mut unfinished = path.as_os_str().to_owned();
    unfinished.push(format!(".{:016x}{UNFINISHED}", RandomState::new().hash_one(path)));
    let mut file = File::create_new(&unfinished)?;
    let written = write(&mut file);
    drop(file);
    written
        .and_then(|()| Ok(fs::rename(&unfinished, path)?))
        .inspect_err(|_| _ = fs::remove_file(&unfinished))
}
