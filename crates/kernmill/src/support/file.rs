//! Replacing a file all at once.
//!
//! The new contents go to a draft in the same folder, which is then renamed. On Linux the draft has no name
//! until it is whole, so a process that is killed leaves nothing. Elsewhere the next replacement removes what
//! such a process left.

use std::fs::{self, File};
use std::hash::{BuildHasher, RandomState};
use std::io;
use std::path::{Path, PathBuf};

/// How a draft's name ends.
pub const UNFINISHED: &str = ".tmp";
const TAG_DIGITS: usize = 16;

/// Has `write` fill a new file, which then takes the place of `path`. Until then, and after a failure,
/// `path` is as it was.
pub fn replace<E: From<io::Error>>(
    path: &Path,
    write: impl FnOnce(&mut File) -> Result<(), E>,
) -> Result<(), E> {
    #[cfg(target_os = "linux")]
    if let Some(mut file) = unnamed::create(folder_of(path)) {
        write(&mut file)?;
        return Ok(match unnamed::link(&file, path) {
            // No call both names a file and replaces another.
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {
                let draft = draft_for(path);
                unnamed::link(&file, &draft).and_then(|()| publish(&draft, path))
            }
            linked => linked,
        }?);
    }
    replace_by_name(path, write)
}

fn replace_by_name<E: From<io::Error>>(
    path: &Path,
    write: impl FnOnce(&mut File) -> Result<(), E>,
) -> Result<(), E> {
    remove_abandoned_drafts(path);
    let draft = draft_for(path);
    let mut file = File::create_new(&draft)?;
    // The lock says that its writer is alive. Where there are no locks, no draft is taken for abandoned.
    _ = file.lock();
    match write(&mut file) {
        Ok(()) => Ok(publish(&draft, path)?),
        failure => {
            _ = fs::remove_file(&draft);
            failure
        }
    }
}

fn publish(draft: &Path, path: &Path) -> io::Result<()> {
    fs::rename(draft, path).inspect_err(|_| _ = fs::remove_file(draft))
}

pub fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// How the names of a file's drafts start. A name has at most 255 bytes.
fn draft_prefix(path: &Path) -> String {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    format!("{}.", &name[..name.floor_char_boundary(200)])
}

fn draft_for(path: &Path) -> PathBuf {
    let tag = RandomState::new().hash_one(path);
    path.with_file_name(format!("{}{tag:0TAG_DIGITS$x}{UNFINISHED}", draft_prefix(path)))
}

fn remove_abandoned_drafts(path: &Path) {
    let prefix = draft_prefix(path);
    let is_draft = |entry: &fs::DirEntry| {
        let name = entry.file_name();
        let tag = name.to_str().and_then(|name| name.strip_prefix(&prefix)?.strip_suffix(UNFINISHED));
        tag.is_some_and(|tag| tag.len() == TAG_DIGITS && tag.bytes().all(|digit| digit.is_ascii_hexdigit()))
    };
    for entry in fs::read_dir(folder_of(path)).into_iter().flatten().flatten().filter(is_draft) {
        // The writer of an empty one may be about to lock it.
        let is_begun = entry.metadata().is_ok_and(|about| about.is_file() && about.len() > 0);
        if is_begun && File::open(entry.path()).is_ok_and(|file| file.try_lock().is_ok()) {
            _ = fs::remove_file(entry.path());
        }
    }
}

#[cfg(target_os = "linux")]
mod unnamed {
    use std::fs::File;
    use std::io;
    use std::os::fd::AsRawFd;
    use std::path::{Path, PathBuf};

    use rustix::fs::{AtFlags, CWD, Mode, OFlags};

    fn in_proc(file: &File) -> PathBuf {
        format!("/proc/self/fd/{}", file.as_raw_fd()).into()
    }

    /// `None` if the file system has no such files, or there is no `/proc` by which to name one.
    pub fn create(folder: &Path) -> Option<File> {
        let flags = OFlags::TMPFILE | OFlags::WRONLY | OFlags::CLOEXEC;
        let file = File::from(rustix::fs::open(folder, flags, Mode::from_raw_mode(0o666)).ok()?);
        in_proc(&file).exists().then_some(file)
    }

    pub fn link(file: &File, path: &Path) -> io::Result<()> {
        Ok(rustix::fs::linkat(CWD, in_proc(file), CWD, path, AtFlags::SYMLINK_FOLLOW)?)
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    #[test]
    fn a_named_draft_is_removed_once_its_writer_has_gone() -> io::Result<()> {
        let folder = tempfile::tempdir()?;
        let path = folder.path().join("x.npy");
        let abandoned = draft_for(&path);
        let users_own = folder.path().join("x.npy.old.tmp");
        fs::write(&abandoned, "half")?;
        fs::write(&users_own, "kept")?;
        replace_by_name(&path, |outer| {
            outer.write_all(b"outer")?;
            replace_by_name(&path, |inner| inner.write_all(b"inner"))
        })?;
        assert_eq!(fs::read(&path)?, b"outer");
        assert!(users_own.exists());
        assert_eq!(folder.path().read_dir()?.count(), 2);
        Ok(())
    }
}
