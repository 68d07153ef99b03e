//! Files of expected text. `KERNMILL_BLESS=1` rewrites them, so that a change can be reviewed as a diff.

use std::path::{Path, PathBuf};

pub fn folder(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/compiler").join(name)
}

/// Git may have given the file Windows' line ends.
pub fn read(path: &Path) -> String {
    std::fs::read_to_string(path).unwrap_or_default().replace("\r\n", "\n")
}

#[track_caller]
pub fn assert_file_has(path: &Path, text: &str) {
    if std::env::var_os("KERNMILL_BLESS").is_some() {
        std::fs::write(path, text).unwrap();
    }
    assert!(read(path) == text, "{} should now be:\n{text}", path.display());
}
