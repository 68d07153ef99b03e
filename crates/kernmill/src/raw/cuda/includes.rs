//! The files that a source may include, which NVRTC does not report.
//!
//! This errs on the side of too many: it ignores `#if`, and takes a name from every folder that has it.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use super::compile::TranslationUnit;
use super::headers;

pub const MOST_FILES: usize = 4096;
pub const LARGEST_FILE: u64 = 16 << 20;

#[derive(Hash)]
pub struct IncludedFiles {
    /// Each path as it is spelt, and where it leads, in order.
    paths: Vec<(PathBuf, PathBuf)>,
    /// The contents of each distinct file.
    texts: Vec<String>,
}

/// `None` if a macro names one, or if there are too many. In `toolkit`, CUDA's own folders, macros name only
/// what comes with the rest.
pub fn files(unit: &TranslationUnit, toolkit: &[PathBuf]) -> Option<IncludedFiles> {
    let mut folders = users_folders(unit);
    folders.extend(toolkit.iter().cloned().chain([PathBuf::new()]));
    let toolkit: Vec<_> = toolkit.iter().filter_map(|folder| folder.canonicalize().ok()).collect();
    let beside = |file: &Path| file.parent().map(Path::to_path_buf).unwrap_or_default();
    let mut wanted: Vec<_> = values(unit, &["--pre-include", "-include"])
        .map(|name| (beside(unit.name.as_ref()), name.to_string()))
        .collect();
    for (name, text) in unit.headers.iter().map(|(name, text)| (name, text)).chain([(&unit.name, &unit.text)])
    {
        wanted.extend(included(text, false)?.into_iter().map(|included| (beside(name.as_ref()), included)));
    }
    let mut found = vec![];
    let mut seen = HashSet::new();
    let mut texts = vec![];
    let mut stood_in = HashSet::new();
    while let Some((own, name)) = wanted.pop() {
        if let Some(text) = headers::text(&name).filter(|_| stood_in.insert(name.clone())) {
            wanted.extend(included(text, true)?.into_iter().map(|included| (own.clone(), included)));
        }
        for path in folders.iter().chain([&own]).map(|folder| folder.join(&name)) {
            let Some(len) = path.metadata().ok().filter(|about| about.is_file()).map(|about| about.len())
            else {
                continue;
            };
            // The folder is resolved and the file is not, since a link's includes lie beside the link.
            let folder = Path::new(".").join(beside(&path)).canonicalize().ok()?;
            let spelt = path.clone();
            let path = folder.join(path.file_name()?);
            found.push((spelt, path.clone()));
            if !seen.insert(path.clone()) {
                continue;
            }
            if texts.len() == MOST_FILES || len > LARGEST_FILE {
                return None;
            }
            let text = std::fs::read(&path).ok()?.into_iter().map(char::from).collect::<String>();
            wanted.extend(
                included(&text, toolkit.iter().any(|own| folder.starts_with(own)))?
                    .into_iter()
                    .map(|included| (folder.clone(), included)),
            );
            texts.push(text);
        }
    }
    Some(IncludedFiles { paths: found, texts })
}

pub fn users_folders(unit: &TranslationUnit) -> Vec<PathBuf> {
    values(unit, &["--include-path", "-I"]).map(PathBuf::from).collect()
}

/// The values of an option, however it is spelt: `-Ix`, `-I x`, `-I=x`, or `-I` and then `x`.
pub fn values<'a>(unit: &'a TranslationUnit, spellings: &'a [&str]) -> impl Iterator<Item = &'a str> {
    unit.options.iter().enumerate().filter_map(|(k, option)| {
        let value = spellings.iter().find_map(|spelling| option.trim().strip_prefix(spelling))?;
        let value = if value.is_empty() { unit.options.get(k + 1)? } else { value };
        Some(value.trim_start_matches(['=', ' ']).trim_matches('"'))
    })
}

/// The names after `#include` and `__has_include`.
fn included(text: &str, lenient: bool) -> Option<Vec<String>> {
    let text = text.replace("\\\r\n", "").replace("\\\n", "");
    let mut names = vec![];
    for (at, word) in text.match_indices("include") {
        let before = text[..at].trim_end_matches([' ', '\t']);
        let after = &text[at + word.len()..];
        let after = after.trim_start_matches("_next").trim_start_matches([' ', '\t', '(']);
        let is_directive = ["#", "%:", "*/", "__has_"].iter().any(|start| before.ends_with(start))
            && !after.starts_with([')', '\r', '\n']);
        match after.strip_prefix(['"', '<']).and_then(|rest| rest.split(['"', '>', '\n']).next()) {
            // A file's bytes are read as Latin-1, so another name would not be found.
            Some(name) if name.is_ascii() => names.push(name.to_string()),
            name if !lenient && (name.is_some() || is_directive) => return None,
            _ => {}
        }
    }
    Some(names)
}
