//! The disk cache, for what is slow to compile or to tune.
//!
//! An entry is one file, named for its key: a checksum of the key and the rest, then each part after
//! its length. It appears by a rename, so no reader sees half of one, and no lock is needed. Whatever
//! goes wrong here is a miss.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::hash::{Hash, Hasher};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use kernmill_compiler::sorting::sort_by_key;
use twox_hash::XxHash3_128;

use super::file::{UNFINISHED, replace};

const ENDING: &str = ".kernmill";
const LIMIT: u64 = 256 << 20;
/// What the smallest file takes on a disk.
const BLOCK: u64 = 4096;
/// No write takes this long, so its process is dead.
const ABANDONED: Duration = Duration::from_secs(3600);

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct DiskKey(u128);

impl DiskKey {
    /// `inputs` is all that shapes the entry, but for this crate's version.
    pub fn of(inputs: impl Hash) -> Self {
        struct Bytes(Vec<u8>);
        impl Hasher for Bytes {
            fn write(&mut self, bytes: &[u8]) {
                self.0.extend_from_slice(bytes);
            }

            fn finish(&self) -> u64 {
                XxHash3_128::oneshot(&self.0) as u64
            }
        }
        let mut bytes = Bytes(vec![]);
        (env!("CARGO_PKG_VERSION"), inputs).hash(&mut bytes);
        Self(XxHash3_128::oneshot(&bytes.0))
    }

    fn checksum(self, body: &[u8]) -> [u8; 16] {
        (self.0 ^ XxHash3_128::oneshot(body)).to_le_bytes()
    }
}

/// The folder of compiled CUDA C and tuned choices, of which the least recently used are dropped.
///
/// It is what `kernmill cache` shows. Other files may be in the folder too, and are never counted or removed.
///
/// ```
/// if let Some(cache) = kernmill::DiskCache::from_environment() {
///     println!("{} of {} bytes in {}", cache.bytes()?, cache.limit(), cache.folder().display());
/// }
/// # Ok::<(), std::io::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct DiskCache {
    pub(crate) folder: PathBuf,
    pub(crate) limit: u64,
}

/// One of the cache's own files, finished or not.
struct CacheFile {
    path: PathBuf,
    bytes: u64,
    last_used: SystemTime,
}

impl DiskCache {
    /// The one that `KERNMILL_CACHE_DIR` names, or else the usual one. `None` if it is turned off, or the
    /// platform has no place for it.
    pub fn from_environment() -> Option<Self> {
        let folder = match std::env::var_os("KERNMILL_CACHE_DIR").filter(|folder| !folder.is_empty()) {
            Some(folder) if folder.eq_ignore_ascii_case("off") => return None,
            Some(folder) => folder.into(),
            None => dirs::cache_dir()?.join("kernmill"),
        };
        Some(Self { folder, limit: LIMIT })
    }

    /// Where it is.
    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// The most bytes that it keeps.
    pub fn limit(&self) -> u64 {
        self.limit
    }

    fn path(&self, key: DiskKey) -> PathBuf {
        self.folder.join(format!("{:032x}{ENDING}", key.0))
    }

    pub(crate) fn get(&self, key: DiskKey) -> Option<Vec<Vec<u8>>> {
        let path = self.path(key);
        path.metadata().ok().filter(|about| about.is_file() && about.len() <= self.limit)?;
        let bytes = fs::read(&path).ok()?;
        let (_, mut rest) = bytes.split_first_chunk().filter(|(sum, body)| **sum == key.checksum(body))?;
        let mut parts = vec![];
        while let Some((len, after)) = rest.split_first_chunk() {
            let (part, after) = after.split_at_checked(usize::try_from(u64::from_le_bytes(*len)).ok()?)?;
            parts.push(part.to_vec());
            rest = after;
        }
        _ = File::options().append(true).open(&path).and_then(|file| file.set_modified(SystemTime::now()));
        Some(parts)
    }

    pub(crate) fn put(&self, key: DiskKey, parts: &[Vec<u8>]) {
        let body: Vec<u8> = parts
            .iter()
            .flat_map(|part| (part.len() as u64).to_le_bytes().into_iter().chain(part.iter().copied()))
            .collect();
        let written = fs::create_dir_all(&self.folder).and_then(|()| {
            replace(&self.path(key), |file| {
                file.write_all(&key.checksum(&body)).and_then(|()| file.write_all(&body))
            })
        });
        if let Err(error) = written.and_then(|()| self.trim()) {
            tracing::debug!("the disk cache in {} cannot be written: {error}", self.folder.display());
        }
    }

    fn trim(&self) -> io::Result<()> {
        let mut files = self.files()?;
        sort_by_key(&mut files, |file| std::cmp::Reverse(file.last_used));
        let mut kept = 0;
        for CacheFile { path, bytes, last_used } in files {
            kept += bytes.next_multiple_of(BLOCK);
            if kept > self.limit || !is_entry(&path) && last_used.elapsed().is_ok_and(|age| age > ABANDONED) {
                _ = fs::remove_file(path);
            }
        }
        Ok(())
    }

    fn files(&self) -> io::Result<Vec<CacheFile>> {
        let listing = match self.folder.read_dir() {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(vec![]),
            listing => listing?,
        };
        let is_ours = |name: &OsStr| {
            let parts = name.to_str().and_then(|name| name.split_once(ENDING));
            parts.is_some_and(|(key, rest)| {
                key.len() == 32
                    && u128::from_str_radix(key, 16).is_ok()
                    && (rest.is_empty() || rest.ends_with(UNFINISHED))
            })
        };
        let file = |entry: fs::DirEntry| {
            let about =
                entry.metadata().ok().filter(|about| about.is_file() && is_ours(&entry.file_name()))?;
            Some(CacheFile { path: entry.path(), bytes: about.len(), last_used: about.modified().ok()? })
        };
        Ok(listing.flatten().filter_map(file).collect())
    }

    /// How many entries it has.
    pub fn entries(&self) -> io::Result<usize> {
        Ok(self.files()?.iter().filter(|file| is_entry(&file.path)).count())
    }

    /// The bytes of its files.
    pub fn bytes(&self) -> io::Result<u64> {
        Ok(self.files()?.iter().map(|file| file.bytes).sum())
    }

    /// Removes its own files, and no others.
    pub fn clear(&self) -> io::Result<()> {
        let mut outcomes = self.files()?.into_iter().map(|file| fs::remove_file(file.path));
        outcomes
            .find(|outcome| outcome.as_ref().is_err_and(|error| error.kind() != io::ErrorKind::NotFound))
            .unwrap_or(Ok(()))
    }
}

fn is_entry(path: &Path) -> bool {
    path.as_os_str().as_encoded_bytes().ends_with(ENDING.as_bytes())
}

#[cfg(test)]
mod tests;
