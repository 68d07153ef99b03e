//! Saving generated code for people and for other tools.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::path::Path;

use kernmill_compiler::target::plain_name;

/// Saves a kernel's code, if `KERNMILL_DUMP` names a folder.
pub fn save<C: AsRef<[u8]>>(name: &str, ending: &str, code: impl FnOnce() -> Option<C>) {
    let Some(folder) = std::env::var_os("KERNMILL_DUMP").filter(|folder| !folder.is_empty()) else { return };
    let Some(code) = code() else { return };
    let hash = BuildHasherDefault::<DefaultHasher>::new().hash_one(code.as_ref());
    let path = Path::new(&folder).join(format!("{}-{hash:016x}.{ending}", plain_name(name)));
    if let Err(error) = std::fs::create_dir_all(&folder).and_then(|()| std::fs::write(&path, code)) {
        eprintln!("kernmill: KERNMILL_DUMP: cannot write {}: {error}", path.display());
    }
}
