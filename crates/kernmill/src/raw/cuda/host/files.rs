//! A source and the user's own headers, all in memory so that they can be edited.

use std::collections::HashMap;
use std::ops::Range;
use std::path::{Path, PathBuf};

use super::tokens::Tokens;
use crate::raw::cuda::compile::TranslationUnit;
use crate::raw::cuda::includes::{LARGEST_FILE, MOST_FILES, users_folders};
use crate::raw::validate_source;

pub struct SourceFile {
    /// What NVRTC is to know it as.
    pub name: String,
    pub text: String,
    pub includes: Vec<Include>,
}

/// An `#include` of one of the user's files.
pub struct Include {
    pub file: usize,
    /// Those of its name, with the quotes or angle brackets.
    pub bytes: Range<usize>,
    /// How many tokens of code come before it.
    pub place: usize,
}

/// The source comes first, and then the headers that were given as text. What cannot be read is left for
/// NVRTC to report.
pub fn gather(unit: &TranslationUnit) -> Vec<SourceFile> {
    let file = |name: &str, text: &str| SourceFile { name: name.into(), text: text.into(), includes: vec![] };
    let mut files = vec![file(&unit.name, &unit.text)];
    files.extend(unit.headers.iter().map(|(name, text)| file(name, text)));
    // CUDA's own headers know about NVRTC, even where the user names their folder.
    let mut folders = users_folders(unit);
    folders.retain(|folder| !["cuda_fp16.h", "cuda/std"].iter().any(|own| folder.join(own).exists()));
    let mut numbers: HashMap<PathBuf, usize> = HashMap::new();
    let mut next = 0;
    while next < files.len() {
        let beside = Path::new(&files[next].name).parent().map(Path::to_path_buf);
        for (bytes, place) in names(&files[next].text) {
            let spelt = files[next].text[bytes.clone()].to_string();
            let name = &spelt[1..spelt.len() - 1];
            let given = unit.headers.iter().position(|(known, _)| known == name).map(|k| k + 1);
            let found = given.or_else(|| {
                let folders = beside.iter().filter(|_| spelt.starts_with('"')).chain(&folders);
                let path = folders.map(|folder| folder.join(name)).find(|path| path.is_file())?;
                let real = path.canonicalize().ok()?;
                if !numbers.contains_key(&real) && files.len() < MOST_FILES {
                    // Under a bare name it would hide CUDA's own files of that name.
                    let name = Path::new(".").join(path.strip_prefix(".").unwrap_or(&path));
                    files.push(file(name.to_str()?, &read(&path)?));
                    numbers.insert(real.clone(), files.len() - 1);
                }
                numbers.get(&real).copied()
            });
            files[next].includes.extend(found.map(|file| Include { file, bytes, place }));
        }
        next += 1;
    }
    files
}

fn read(path: &Path) -> Option<String> {
    path.metadata().ok().filter(|about| about.len() <= LARGEST_FILE)?;
    validate_source("", &String::from_utf8_lossy(&std::fs::read(path).ok()?)).ok().map(String::from)
}

/// The bytes of each name that is included, and its place.
fn names(text: &str) -> Vec<(Range<usize>, usize)> {
    let mut found = vec![];
    for directive in Tokens::of(text).directives {
        let [_, keyword, first, ..] = directive.tokens[..] else { continue };
        let bytes = first.start..directive.tokens[directive.tokens.len() - 1].bytes().end;
        let is_name = matches!(text[bytes.clone()].as_bytes(), [b'"', .., b'"'] | [b'<', .., b'>']);
        if keyword.text == "include" && is_name {
            found.push((bytes, directive.place));
        }
    }
    found
}
