//! Replacing a user's file as if it had been written in place, but all at once.

use std::fs::File;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use super::FileError;
use crate::support::file::{folder_of, replace};

/// As many as Linux follows.
const MOST_LINKS: usize = 40;

/// Has `write` fill the file that `path` is, or links to. After a failure that file is as it was.
pub fn overwrite(
    path: &Path,
    write: impl FnOnce(&mut File) -> Result<(), FileError>,
) -> Result<(), FileError> {
    let follow = |link: &PathBuf| Some(link.parent()?.join(link.read_link().ok()?));
    let target = std::iter::successors(Some(path.into()), follow).take(MOST_LINKS).last().unwrap_or_default();
    let old = open_if_writable(&target)?;
    replace(&target, |file| {
        if let Some(old) = old {
            copy_access(&old, file)?;
        }
        write(file)?;
        file.sync_all().map_err(FileError::from)
    })?;
    // This makes the new name outlast a power cut. Not every system can open a folder.
    _ = File::open(folder_of(&target)).and_then(|folder| folder.sync_all());
    Ok(())
}

/// `None` if there is no such file. A rename asks only the folder's permission, so this asks the file's own.
fn open_if_writable(path: &Path) -> io::Result<Option<File>> {
    match path.symlink_metadata() {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        Err(error) => Err(error),
        Ok(about) if !about.is_file() => Err(io::Error::other("it is not a plain file")),
        // The system would let root write it.
        Ok(about) if about.permissions().readonly() => Err(io::Error::other("it is write-protected")),
        Ok(_) => File::options().write(true).open(path).map(Some),
    }
}

/// Gives `new` the owner, the group and the permissions of `old`.
fn copy_access(old: &File, new: &File) -> io::Result<()> {
    let wanted = old.metadata()?;
    #[cfg(unix)]
    {
        use std::os::unix::fs::{MetadataExt, fchown};

        let actual = new.metadata()?;
        if (actual.uid(), actual.gid()) != (wanted.uid(), wanted.gid()) {
            fchown(new, Some(wanted.uid()), Some(wanted.gid())).map_err(|error| {
                io::Error::other(format!(
                    "a new file cannot be given its owner and group: remove it first, \
                     or choose another name: {error}"
                ))
            })?;
        }
    }
    #[cfg(target_os = "linux")]
    copy_attributes(old, new);
    new.set_permissions(wanted.permissions())
}

/// Copies the extended attributes that this user may set. An access control list is one of them.
#[cfg(target_os = "linux")]
fn copy_attributes(old: &File, new: &File) {
    use rustix::fs::{XattrFlags, fgetxattr, flistxattr, fremovexattr, fsetxattr};

    /// Linux's limit for a value, and for the list of names.
    const LONGEST: usize = 64 << 10;
    // It may have inherited a list from its folder.
    _ = fremovexattr(new, "system.posix_acl_access");
    let mut names = vec![0u8; LONGEST];
    let mut value = vec![0u8; LONGEST];
    let listed = flistxattr(old, &mut names[..]).unwrap_or(0);
    for name in names[..listed].split(|&byte| byte == 0).filter(|name| !name.is_empty()) {
        if let Ok(len) = fgetxattr(old, name, &mut value[..]) {
            _ = fsetxattr(new, name, &value[..len], XattrFlags::empty());
        }
    }
}
