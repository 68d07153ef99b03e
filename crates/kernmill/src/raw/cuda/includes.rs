//! The files that a source may include, which NVRTC does not report.
//!
//! This errs on the side of too many: it ignores `#if`, and takes a name from every folder that has it.
//! CUDA's own headers are left out, since they change only with the compiler.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::compile::Unit;

const MOST_FILES: usize = 4096;
const LARGEST_FILE: u64 = 16 << 20;

/// Their contents. `None` if a macro names one, or if there are too many.
pub fn files(unit: &Unit) -> Option<BTreeMap<PathBuf, String>> {
    let mut folders: Vec<PathBuf> = values(unit, &["--include-path", "-I"]).map(PathBuf::from).collect();
    folders.push(PathBuf::new());
    let beside = |file: &Path| file.parent().map(Path::to_path_buf).unwrap_or_default();
    let mut wanted: Vec<_> = values(unit, &["--pre-include", "-include"])
        .map(|name| (beside(unit.name.as_ref()), name.to_string()))
        .collect();
    for (name, text) in unit.headers.iter().map(|(name, text)| (name, text)).chain([(&unit.name, &unit.text)])
    {
        wanted.extend(included(text)?.into_iter().map(|included| (beside(name.as_ref()), included)));
    }
    let mut files = BTreeMap::new();
    while let Some((own, name)) = wanted.pop() {
        for path in folders.iter().chain([&own]).map(|folder| folder.join(&name)) {
            let Some(len) = path.metadata().ok().filter(|about| about.is_file()).map(|about| about.len())
            else {
                continue;
            };
            // The folder is resolved and the file is not, since a link's includes lie beside the link.
            let folder = Path::new(".").join(beside(&path)).canonicalize().ok()?;
            let path = folder.join(path.file_name()?);
            if files.contains_key(&path) {
                continue;
            }
            if files.len() == MOST_FILES || len > LARGEST_FILE {
                return None;
            }
            let text = std::fs::read(&path).ok()?.into_iter().map(char::from).collect::<String>();
            wanted.extend(included(&text)?.into_iter().map(|included| (folder.clone(), included)));
            files.insert(path, text);
        }
    }
    Some(files)
}

/// The values of an option, however it is spelt: `-Ix`, `-I x`, `-I=x`, or `-I` and then `x`.
fn values<'a>(unit: &'a Unit, spellings: &'a [&str]) -> impl Iterator<Item = &'a str> {
    unit.options.iter().enumerate().filter_map(|(k, option)| {
        let value = spellings.iter().find_map(|spelling| option.trim().strip_prefix(spelling))?;
        let value = if value.is_empty() { unit.options.get(k + 1)? } else { value };
        Some(value.trim_start_matches(['=', ' ']).trim_matches('"'))
    })
}

/// The names after `#include` and `__has_include`.
fn included(text: &str) -> Option<Vec<String>> {
    let (text, mut names) = (text.replace("\\\r\n", "").replace("\\\n", ""), vec![]);
    for (at, word) in text.match_indices("include") {
        let (before, after) = (text[..at].trim_end_matches([' ', '\t']), &text[at + word.len()..]);
        let after = after.trim_start_matches("_next").trim_start_matches([' ', '\t', '(']);
        match after.strip_prefix(['"', '<']).and_then(|rest| rest.split(['"', '>', '\n']).next()) {
            // A file's bytes are read as Latin-1, so another name would not be found.
            Some(name) if name.is_ascii() => names.push(name.to_string()),
            Some(_) => return None,
            None if before.ends_with(['#'])
                || before.ends_with("*/")
                || before.ends_with("__has_") && !after.starts_with([')', '\r', '\n']) =>
            {
                return None;
            }
            None => {}
        }
    }
    Some(names)
}
