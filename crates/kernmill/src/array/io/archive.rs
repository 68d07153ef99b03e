//! Reading a file of named arrays.

use std::fs::File;
use std::io::{BufReader, Read, Seek};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use kernmill_lang::abi::types::Type;
use zip::ZipArchive;

use super::format::{self, Format};
use super::shards::Shards;
use super::stored::{Conversion, LoadRequest, StoredArray};
use super::tensors::Tensors;
use super::{FileError, malformed, npy};
use crate::array::graph::node::Node;
use crate::support::caller;
use crate::{Array, Device, Numeric, Result};

const LIMIT: u64 = 16 << 30;
/// No deflated data grows more than this.
const MOST_INFLATION: u64 = 1032;

/// An open npz, safetensors or npy file, whichever its contents show it to be, or a sharded model. An npy
/// file's one array is named `arr_0`.
///
/// ```no_run
/// # use kernmill::prelude::*;
/// let mut archive = kernmill::array::Archive::open("model.safetensors")?;
/// let weights: Array<f32> = archive.load(&Device::best()?, "weights")?;
/// # Ok::<(), kernmill::Error>(())
/// ```
pub struct Archive {
    path: PathBuf,
    limit: u64,
    contents: OpenFile,
}

enum OpenFile {
    Npy(File),
    Npz { zip: ZipArchive<BufReader<File>>, file_len: u64 },
    Safetensors(File, Tensors),
    Sharded(Shards),
}

impl Archive {
    /// Reads only its index. A sharded model opens by its index file, such as `model.safetensors.index.json`,
    /// and all of its shards must be there.
    #[track_caller]
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let _caller = caller::enter(caller::line());
        let path = path.as_ref();
        let contents = OpenFile::open(path).map_err(|error| error.at(path))?;
        Ok(Self { path: path.into(), limit: LIMIT, contents })
    }

    /// The most bytes that one array may have, in place of 16 GiB. The device's own limit holds too.
    #[must_use]
    pub fn limit(self, limit: u64) -> Self {
        Self { limit, ..self }
    }

    /// The names of its arrays, in the file's order.
    pub fn names(&self) -> Vec<String> {
        match &self.contents {
            OpenFile::Npy(_) => vec!["arr_0".into()],
            OpenFile::Npz { zip, .. } => {
                zip.file_names().filter_map(|name| Some(name.ok()?.strip_suffix(".npy")?.into())).collect()
            }
            OpenFile::Safetensors(_, tensors) => tensors.names(),
            OpenFile::Sharded(shards) => shards.names(),
        }
    }

    /// One of its arrays, whose elements must be `T`s.
    #[track_caller]
    pub fn load<T: Numeric>(&mut self, device: &Device, name: &str) -> Result<Array<T>> {
        self.read(device, const { &T::TYPE }, name, Conversion::None).map(Array::of)
    }

    /// As [`load`](Self::load), and converts other elements as [`Array::cast`] would, on the host. An
    /// integer that would wrap is an error. This is how floats of 8 and 4 bits load.
    #[track_caller]
    pub fn load_converting<T: Numeric>(&mut self, device: &Device, name: &str) -> Result<Array<T>> {
        self.read(device, const { &T::TYPE }, name, Conversion::Cast).map(Array::of)
    }

    /// The Rust type of an array's elements, such as `f32` or `Complex<f64>`. Floats of 8 and 4 bits have
    /// none, and keep the file's name for them, such as `F8_E4M3`.
    #[track_caller]
    pub fn element_type(&mut self, name: &str) -> Result<String> {
        self.with_array(name, |stored| Ok(stored.header.encoding.to_string()))
    }

    pub(super) fn only(&self) -> Result<String> {
        match &self.names()[..] {
            [only] => Ok(only.clone()),
            names => {
                Err(malformed(format!("it has {}: name one through `Archive`", listed(names))).at(&self.path))
            }
        }
    }

    #[track_caller]
    pub(super) fn read(
        &mut self,
        device: &Device,
        ty: &'static Type,
        name: &str,
        conversion: Conversion,
    ) -> Result<Arc<Node>> {
        let request = LoadRequest { device, ty, conversion, limit: self.limit };
        self.with_array(name, |stored| stored.load(&request))
    }

    /// Gives an array to `take`, and says in an error which one it was.
    #[track_caller]
    fn with_array<R>(
        &mut self,
        name: &str,
        take: impl FnOnce(StoredArray) -> Result<R, FileError>,
    ) -> Result<R> {
        let _caller = caller::enter(caller::line());
        let taken = self.contents.array(name).transpose().map(|stored| take(stored?));
        let outcome = taken.unwrap_or_else(|| {
            Err(malformed(format!("there is no such array: the file has {}", listed(&self.names()))))
        });
        outcome.map_err(|error| match self.contents {
            OpenFile::Npy(_) => error.at(&self.path),
            _ => error.within(format_args!("`{name}`")).at(&self.path),
        })
    }
}

impl std::fmt::Debug for Archive {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Archive").field(&self.path).finish()
    }
}

fn listed(names: &[String]) -> String {
    const MOST: usize = 20;
    let more = if names.len() > MOST { " and more" } else { "" };
    if names.is_empty() {
        "no arrays".into()
    } else {
        format!("`{}`{more}", names[..names.len().min(MOST)].join("`, `"))
    }
}

impl OpenFile {
    fn open(path: &Path) -> Result<Self, FileError> {
        let mut file = format::open(path)?;
        Ok(match Format::of(&mut file, path)? {
            Format::Npy => Self::Npy(file),
            Format::Zip => Self::Npz { file_len: file.metadata()?.len(), zip: format::npz(file)? },
            Format::Safetensors => {
                let tensors = Tensors::read(&mut file)?;
                Self::Safetensors(file, tensors)
            }
            Format::Json => Self::Sharded(Shards::open(&mut file, path)?),
        })
    }

    /// `None` if there is no such array.
    fn array(&mut self, name: &str) -> Result<Option<StoredArray<'_>>, FileError> {
        match self {
            Self::Npy(file) if name == "arr_0" => {
                let len = file.metadata()?.len();
                file.rewind()?;
                npy_array(file, len).map(Some)
            }
            Self::Npy(_) => Ok(None),
            Self::Npz { zip, file_len } => {
                let Some(index) = zip.index_for_name(&format!("{name}.npy")) else { return Ok(None) };
                let member = zip.by_index(index)?;
                let len = member.size().min(file_len.saturating_mul(MOST_INFLATION));
                Ok(Some(StoredArray { has_checksum: true, ..npy_array(member, len)? }))
            }
            Self::Safetensors(file, tensors) => tensors.array(file, name),
            Self::Sharded(shards) => shards.array(name),
        }
    }
}

/// The array in an npy file of at most `len` bytes.
fn npy_array<'a>(mut reader: impl Read + 'a, len: u64) -> Result<StoredArray<'a>, FileError> {
    let (header, used) = npy::read(&mut reader)?;
    Ok(StoredArray {
        header,
        reader: Box::new(reader),
        available: len.saturating_sub(used),
        has_checksum: false,
    })
}
