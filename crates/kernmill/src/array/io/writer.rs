//! Writing a file of named arrays.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::Path;
use std::sync::Arc;

use kernmill_compiler::sorting::{sort, sort_by_key};
use safetensors::tensor::{Metadata, TensorInfo};
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipWriter};

use super::overwrite::overwrite;
use super::stored::FileType;
use super::{FileError, download, malformed, npy};
use crate::array::graph::node::Node;
use crate::array::graph::value::NumberType;
use crate::support::caller;
use crate::{Array, Numeric, Result};

/// Named arrays, of any types, that are to be saved in one file.
///
/// ```no_run
/// # use kernmill::prelude::*;
/// # let x = Array::<f32>::zeros(&Device::best()?, [9]);
/// # let labels = Array::<u8>::zeros(&Device::best()?, [9]);
/// kernmill::array::ArchiveWriter::new().add("x", &x).add("labels", &labels).compressed().save("data.npz")?;
/// # Ok::<(), kernmill::Error>(())
/// ```
#[derive(Default)]
#[must_use]
pub struct ArchiveWriter {
    entries: Vec<NamedArray>,
    compressed: bool,
}

struct NamedArray {
    name: String,
    kind: NumberType,
    node: Arc<Node>,
}

impl ArchiveWriter {
    /// One with no arrays yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds an array under a name that no other has.
    pub fn add<T: Numeric>(self, name: impl Into<String>, array: &Array<T>) -> Self {
        match NumberType::of::<T>() {
            Some(kind) => self.with(name.into(), kind, &array.node),
            None => self,
        }
    }

    pub(super) fn with(mut self, name: String, kind: NumberType, node: &Arc<Node>) -> Self {
        self.entries.push(NamedArray { name, kind, node: node.clone() });
        self
    }

    /// Deflates an npz file, as NumPy's `savez_compressed` does.
    pub fn compressed(self) -> Self {
        Self { compressed: true, ..self }
    }

    /// Waits for the arrays, and writes them in the format that the name ends with: `.npz` or `.safetensors`.
    ///
    /// A file that is there is replaced all at once, or after a failure not at all. It keeps its owner, group
    /// and permissions, and it is an error if it is write-protected or those cannot be kept. A symbolic link
    /// is followed. The file's other hard links keep the old contents.
    #[track_caller]
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        let _caller = caller::enter(caller::line());
        self.write(path.as_ref(), false)
    }

    pub(super) fn write(&self, path: &Path, may_be_npy: bool) -> Result<()> {
        let ending = path.extension().unwrap_or_default().to_ascii_lowercase();
        let write = |file: &mut File| {
            let mut out = BufWriter::new(file);
            match ending.to_str() {
                Some("npz") => self.write_npz(&mut out)?,
                Some("safetensors") if self.compressed => {
                    return Err(malformed("safetensors cannot be compressed"));
                }
                Some("safetensors") => self.write_safetensors(&mut out)?,
                _ if may_be_npy => {
                    download_each(&self.entries, |entry, bytes| entry.write_npy(bytes, &mut out))?
                }
                _ => return Err(malformed("the name must end in `.npz` or `.safetensors`")),
            }
            Ok(out.flush()?)
        };
        let mut names: Vec<_> = self.entries.iter().map(|entry| &entry.name).collect();
        sort(&mut names);
        let outcome = match names.windows(2).find(|pair| pair[0] == pair[1]) {
            Some(twice) => Err(malformed(format!("two arrays are named `{}`", twice[0]))),
            None => overwrite(path, write),
        };
        outcome.map_err(|error| error.at(path))
    }

    fn write_npz(&self, out: &mut BufWriter<&mut File>) -> Result<(), FileError> {
        let method = if self.compressed { CompressionMethod::Deflated } else { CompressionMethod::Stored };
        let mut zip = ZipWriter::new(out);
        let options = SimpleFileOptions::default().compression_method(method).large_file(true);
        download_each(&self.entries, |entry, bytes| {
            zip.start_file(format!("{}.npy", entry.name), options)?;
            entry.write_npy(bytes, &mut zip)
        })?;
        Ok(zip.finish().map(drop)?)
    }

    /// The widest elements go first, so that all are aligned.
    fn write_safetensors(&self, out: &mut dyn Write) -> Result<(), FileError> {
        let mut entries = Vec::from_iter(&self.entries);
        let mut index = vec![];
        let mut end = 0;
        sort_by_key(&mut entries, |entry| std::cmp::Reverse(entry.kind.size()));
        for NamedArray { name, kind, node } in &entries {
            let dtype = FileType::of(*kind).safetensors.ok_or_else(|| {
                malformed(format!("safetensors has no `{kind}`: cast `{name}`, or save it as npz"))
            })?;
            if name == "__metadata__" {
                return Err(malformed("safetensors keeps the name `__metadata__` for itself"));
            }
            let start = end;
            end += kind.size() * node.len;
            index.push((
                name.clone(),
                TensorInfo { dtype, shape: node.shape.to_vec(), data_offsets: (start, end) },
            ));
        }
        let mut index =
            serde_json::to_vec(&Metadata::new(None, index).map_err(malformed)?).map_err(malformed)?;
        index.resize(index.len().next_multiple_of(8), b' ');
        out.write_all(&[&(index.len() as u64).to_le_bytes()[..], &index].concat())?;
        download_each(entries, |_, bytes| Ok(out.write_all(bytes)?))
    }
}

impl NamedArray {
    fn write_npy(&self, bytes: &[u8], out: &mut dyn Write) -> Result<(), FileError> {
        out.write_all(&npy::header(self.kind, &self.node.shape)?)?;
        Ok(out.write_all(bytes)?)
    }
}

/// Waits for each array in turn, and gives its bytes to `write`.
fn download_each<'a>(
    entries: impl IntoIterator<Item = &'a NamedArray>,
    mut write: impl FnMut(&NamedArray, &[u8]) -> Result<(), FileError>,
) -> Result<(), FileError> {
    let entries = Vec::from_iter(entries);
    let nodes = Vec::from_iter(entries.iter().map(|entry| &entry.node));
    download::each(&nodes, |number, bytes| write(entries[number], bytes))
}

impl std::fmt::Debug for ArchiveWriter {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_list().entries(self.entries.iter().map(|entry| &entry.name)).finish()
    }
}
