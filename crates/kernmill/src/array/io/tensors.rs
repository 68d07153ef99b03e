//! Reading one safetensors file: eight bytes of length, an index in JSON, and the arrays' bytes.

use std::fs::File;
use std::io::{BufReader, Read, Seek, SeekFrom};

use safetensors::tensor::Metadata;

use super::minifloat::Minifloat;
use super::stored::{Encoding, FileType, Header, StoredArray};
use super::{FileError, malformed};

/// The format's own limit.
pub const LONGEST_INDEX: u64 = 100_000_000;

/// Where a file's arrays are.
pub struct Tensors {
    index: Metadata,
    data_start: u64,
}

impl Tensors {
    pub fn read(file: &mut File) -> Result<Self, FileError> {
        let mut size = [0; 8];
        file.rewind()?;
        file.read_exact(&mut size)?;
        let size = u64::from_le_bytes(size);
        let rest = file.metadata()?.len().saturating_sub(8);
        if size > LONGEST_INDEX.min(rest) {
            return Err(malformed(format!(
                "the file is cut short or damaged: its index is said to have {size} bytes"
            )));
        }
        let index: Metadata = serde_json::from_reader(BufReader::new(file.take(size)))
            .map_err(|error| malformed(format!("its index is damaged: {error}")))?;
        if index.data_len() as u64 != rest - size {
            return Err(malformed(format!(
                "the file is cut short or damaged: its arrays have {} bytes, and it has {}",
                index.data_len(),
                rest - size
            )));
        }
        Ok(Self { index, data_start: 8 + size })
    }

    pub fn names(&self) -> Vec<String> {
        self.index.offset_keys()
    }

    pub fn has(&self, name: &str) -> bool {
        self.index.info(name).is_some()
    }

    /// The array of this name in `file`, from which the index was read.
    pub fn array<'a>(
        &self,
        mut file: impl Read + Seek + 'a,
        name: &str,
    ) -> Result<Option<StoredArray<'a>>, FileError> {
        let Some(info) = self.index.info(name) else { return Ok(None) };
        let plain =
            FileType::find(|row| row.safetensors == Some(info.dtype)).map(|row| Encoding::Plain(row.ty));
        let encoding = plain.or(Minifloat::of(info.dtype).map(Encoding::Mini)).ok_or_else(|| {
            malformed(format!(
                "its elements are `{}`, which cannot be loaded: save it in a wider type",
                info.dtype
            ))
        })?;
        let (start, end) = info.data_offsets;
        file.seek(SeekFrom::Start(self.data_start + start as u64))?;
        Ok(Some(StoredArray {
            header: Header { encoding, shape: info.shape.clone(), big_endian: false, fortran: false },
            reader: Box::new(file),
            available: (end - start) as u64,
            has_checksum: false,
        }))
    }
}
