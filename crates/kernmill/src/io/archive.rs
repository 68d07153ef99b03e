//! Reading a file of named arrays.

use std::fs::File;
use std::io::{self, BufReader, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use kernmill_compiler::lang::types::Type;
use safetensors::tensor::Metadata;
use zip::ZipArchive;

use super::stored::{Header, find};
use super::{Problem, malformed, npy};
use crate::array::node::Node;
use crate::{Array, Device, ErrorKind, Numeric, Result};

const LIMIT: u64 = 16 << 30;
/// The format's own limit.
const LONGEST_INDEX: u64 = 100_000_000;
/// No deflated data grows more than this.
const MOST_INFLATION: u64 = 1032;

/// An open npz, safetensors or npy file, whichever its contents show it to be. An npy file's one array is
/// named `arr_0`.
///
/// ```no_run
/// # use kernmill::prelude::*;
/// let mut archive = kernmill::array::Archive::open("model.safetensors")?;
/// let weights: Array<f32> = archive.load(&Device::best()?, "weights")?;
/// # Ok::<(), kernmill::Error>(())
/// ```
pub struct Archive {
    path: PathBuf,
    len: u64,
    limit: u64,
    format: Format,
}

enum Format {
    Npy(File),
    Npz(ZipArchive<BufReader<File>>),
    /// With where its data starts.
    Safetensors(File, Metadata, u64),
}

impl Archive {
    /// Reads only its index.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let open = || {
            if !path.metadata()?.is_file() {
                return Err(Problem(ErrorKind::Io, "it is not a plain file".into()));
            }
            let file = File::open(path)?;
            let len = file.metadata()?.len();
            Ok(Self { path: path.into(), len, limit: LIMIT, format: Format::open(file, len)? })
        };
        open().map_err(|problem: Problem| problem.at(path))
    }

    /// The most bytes that one array may have, in place of 16 GiB. The device's own limit holds too.
    #[must_use]
    pub fn limit(self, limit: u64) -> Self {
        Self { limit, ..self }
    }

    /// The names of its arrays, in the file's order.
    pub fn names(&self) -> Vec<String> {
        match &self.format {
            Format::Npy(_) => vec!["arr_0".into()],
            Format::Npz(zip) => {
                zip.file_names().filter_map(|name| Some(name.ok()?.strip_suffix(".npy")?.into())).collect()
            }
            Format::Safetensors(_, index, _) => index.offset_keys(),
        }
    }

    /// One of its arrays, whose elements must be `T`s.
    pub fn load<T: Numeric>(&mut self, device: &Device, name: &str) -> Result<Array<T>> {
        self.read(device, const { &T::TYPE }, name, false).map(Array::of)
    }

    /// As [`load`](Self::load), and converts other elements as [`Array::cast`] would, on the host. An
    /// integer that would wrap is an error.
    pub fn load_converting<T: Numeric>(&mut self, device: &Device, name: &str) -> Result<Array<T>> {
        self.read(device, const { &T::TYPE }, name, true).map(Array::of)
    }

    /// The Rust type of an array's elements, such as `f32` or `Complex<f64>`.
    pub fn element_type(&mut self, name: &str) -> Result<String> {
        self.visit(name, false, |header, _, _| Ok(header.kind.to_string()))
    }

    pub(super) fn only(&self) -> Result<String> {
        match &self.names()[..] {
            [only] => Ok(only.clone()),
            names => {
                Err(malformed(format!("it has {}: name one through `Archive`", listed(names))).at(&self.path))
            }
        }
    }

    pub(super) fn read(
        &mut self,
        device: &Device,
        ty: &'static Type,
        name: &str,
        converts: bool,
    ) -> Result<Arc<Node>> {
        let limit = self.limit;
        self.visit(name, true, |header, reader, available| {
            header.load((device, ty), reader, available, limit, converts)
        })
    }

    /// `take` gets an array's header, what follows it, and at most how long that is. It says if it `drains` that.
    fn visit<R>(
        &mut self,
        name: &str,
        drains: bool,
        take: impl FnOnce(Header, &mut dyn Read, u64) -> Result<R, Problem>,
    ) -> Result<R> {
        let (len, is_named) = (self.len, !matches!(self.format, Format::Npy(_)));
        let outcome = match &mut self.format {
            Format::Npy(file) if name == "arr_0" => Some(from_npy(file, len, take)),
            Format::Npz(zip) => zip
                .index_for_name(&format!("{name}.npy"))
                .map(|index| from_npz(zip, index, len, drains, take)),
            Format::Safetensors(file, index, start) => index.info(name).map(|info| {
                let kind = find(|_, dtype| dtype == Some(info.dtype)).ok_or_else(|| {
                    malformed(format!("its elements are `{}`, which no array has", info.dtype))
                })?;
                file.seek(SeekFrom::Start(*start + info.data_offsets.0 as u64))?;
                take(
                    Header { kind, shape: info.shape.clone(), big_endian: false, fortran: false },
                    file,
                    (info.data_offsets.1 - info.data_offsets.0) as u64,
                )
            }),
            Format::Npy(_) => None,
        };
        let outcome = outcome.unwrap_or_else(|| {
            Err(malformed(format!("there is no such array: the file has {}", listed(&self.names()))))
        });
        outcome.map_err(|Problem(kind, reason)| {
            Problem(kind, if is_named { format!("`{name}`: {reason}") } else { reason }).at(&self.path)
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

fn from_npy<R>(
    file: &mut File,
    len: u64,
    take: impl FnOnce(Header, &mut dyn Read, u64) -> Result<R, Problem>,
) -> Result<R, Problem> {
    file.rewind()?;
    let (header, used) = npy::read(file)?;
    take(header, file, len.saturating_sub(used))
}

fn from_npz<R>(
    zip: &mut ZipArchive<BufReader<File>>,
    index: usize,
    len: u64,
    drains: bool,
    take: impl FnOnce(Header, &mut dyn Read, u64) -> Result<R, Problem>,
) -> Result<R, Problem> {
    let mut entry = zip.by_index(index)?;
    let (size, (header, used)) =
        (entry.size().min(len.saturating_mul(MOST_INFLATION)), npy::read(&mut entry)?);
    let taken = take(header, &mut entry, size.saturating_sub(used))?;
    // Its checksum is compared at its end.
    if drains && io::copy(&mut entry.take(1), &mut io::sink())? > 0 {
        return Err(malformed("it has more bytes than its shape says"));
    }
    Ok(taken)
}

impl Format {
    fn open(mut file: File, len: u64) -> Result<Self, Problem> {
        let mut start = vec![];
        (&mut file).take(9).read_to_end(&mut start)?;
        match start[..] {
            _ if start.starts_with(npy::MAGIC) => Ok(Self::Npy(file)),
            [b'P', b'K', 3, 4, ..] | [b'P', b'K', 5, 6, ..] => {
                Ok(Self::Npz(ZipArchive::new(BufReader::new(file))?))
            }
            [a, b, c, d, e, f, g, h, b'{'] => {
                let size = u64::from_le_bytes([a, b, c, d, e, f, g, h]);
                if size > LONGEST_INDEX.min(len - 8) {
                    return Err(malformed(format!(
                        "the file is cut short or damaged: its index is said to have {size} bytes"
                    )));
                }
                file.seek(SeekFrom::Start(8))?;
                let index: Metadata = serde_json::from_reader(BufReader::new((&mut file).take(size)))
                    .map_err(|error| malformed(format!("its index is damaged: {error}")))?;
                match index.data_len() as u64 == len - 8 - size {
                    true => Ok(Self::Safetensors(file, index, 8 + size)),
                    false => Err(malformed(format!(
                        "the file is cut short or damaged: its arrays have {} bytes, and it has {}",
                        index.data_len(),
                        len - 8 - size
                    ))),
                }
            }
            [0x80, 2..=5, ..] => Err(malformed("it is a Python pickle, which is never loaded")),
            _ => Err(malformed("it is not an npy, npz or safetensors file, or it is cut short")),
        }
    }
}
