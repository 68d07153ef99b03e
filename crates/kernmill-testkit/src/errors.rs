//! Assertions on errors.

use kernmill::{ErrorKind, Result};

/// Asserts that `result` is an error of this kind whose message has all of `parts`.
#[track_caller]
pub fn fails<T>(result: Result<T>, kind: ErrorKind, parts: &[&str]) {
    let Err(error) = result else { panic!("expected an error with {parts:?}") };
    assert_eq!(error.kind(), kind, "{error}");
    for part in parts {
        assert!(error.to_string().contains(part), "`{part}` is not in: {error}");
    }
}

/// `file.rs:line:` for the line of `source` that ends with the comment `// here: mark`.
pub fn marked(file: &str, source: &str, mark: &str) -> String {
    let line =
        source.lines().position(|line| line.ends_with(&format!("// here: {mark}"))).expect("a marked line");
    format!("{file}:{}:", line + 1)
}
