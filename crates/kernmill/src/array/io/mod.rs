//! Arrays in files: NumPy's npy and npz, and safetensors.
//!
//! `format` tells what a file is by its contents. `npy`, `tensors` and `shards` each find an array's header
//! and bytes, and `stored` then validates, converts and uploads them in one way for all. `writer` goes the
//! other way, through `download` and `overwrite`.

mod archive;
mod download;
mod format;
mod minifloat;
mod npy;
mod overwrite;
pub mod params;
mod shards;
mod stored;
mod tensors;
mod writer;

use std::fmt::Display;
use std::path::Path;

pub use archive::Archive;
pub use writer::ArchiveWriter;

use crate::support::caller;
use crate::{Array, Device, Error, ErrorKind, Numeric, Result};

impl<T: Numeric> Array<T> {
    /// Reads an npy file, or an npz or safetensors file that holds one array. Its elements must be `T`s.
    #[track_caller]
    pub fn load(device: &Device, path: impl AsRef<Path>) -> Result<Self> {
        let _caller = caller::enter(caller::line());
        let mut archive = Archive::open(path)?;
        archive.load(device, &archive.only()?)
    }

    /// As [`load`](Self::load), and converts other elements as [`cast`](Self::cast) would, on the host. An
    /// integer that would wrap is an error. This is how floats of 8 and 4 bits load.
    #[track_caller]
    pub fn load_converting(device: &Device, path: impl AsRef<Path>) -> Result<Self> {
        let _caller = caller::enter(caller::line());
        let mut archive = Archive::open(path)?;
        archive.load_converting(device, &archive.only()?)
    }

    /// Waits for it, and writes it as an npy file, or as `arr_0` if the name ends in `.npz` or
    /// `.safetensors`. A file that is there is replaced as [`ArchiveWriter::save`] says.
    ///
    /// ```
    /// # use kernmill::prelude::*;
    /// # let folder = tempfile::tempdir()?;
    /// # let path = folder.path().join("x.npy");
    /// let device = Device::best()?;
    /// device.array(&[1u8, 2], [2]).save(&path)?;
    /// assert!(Array::<f32>::load(&device, &path).is_err());
    /// assert_eq!(Array::<f32>::load_converting(&device, &path)?.to_vec()?, [1.0, 2.0]);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    #[track_caller]
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        let _caller = caller::enter(caller::line());
        ArchiveWriter::new().add("arr_0", self).write(path.as_ref(), true)
    }
}

/// Why a file cannot be read or written, before its name is added.
struct FileError {
    kind: ErrorKind,
    reason: String,
}

impl FileError {
    fn new(kind: ErrorKind, reason: String) -> Self {
        Self { kind, reason }
    }

    /// Says which part of the file it is about.
    fn within(self, part: impl Display) -> Self {
        Self::new(self.kind, format!("{part}: {}", self.reason))
    }

    /// Names the file, and the line that the caller has entered.
    fn at(self, path: &Path) -> Error {
        let Self { kind, reason } = self.within(path.display());
        match caller::entered().map(|line| format!(" ({line})")) {
            Some(line) if !reason.contains(&line) => Error::new(kind, reason + &line),
            _ => Error::new(kind, reason),
        }
    }
}

fn malformed(reason: impl ToString) -> FileError {
    FileError::new(ErrorKind::InvalidArgument, reason.to_string())
}

impl From<std::io::Error> for FileError {
    fn from(error: std::io::Error) -> Self {
        use std::io::ErrorKind::*;
        match error.kind() {
            UnexpectedEof => malformed("the file is cut short"),
            InvalidData | InvalidInput => malformed(format!("the file is damaged: {error}")),
            OutOfMemory => Self::new(ErrorKind::OutOfMemory, "the host has no memory for it".into()),
            _ => Self::new(ErrorKind::Io, error.to_string()),
        }
    }
}

impl From<zip::result::ZipError> for FileError {
    fn from(error: zip::result::ZipError) -> Self {
        match error {
            zip::result::ZipError::Io(error) => error.into(),
            error => malformed(format!("the file is damaged or cut short: {error}")),
        }
    }
}

impl From<Error> for FileError {
    fn from(error: Error) -> Self {
        Self::new(error.kind(), error.to_string())
    }
}
