//! Each folder of the compiler uses only those before it.

use std::path::Path;

const LAYERS: [&str; 12] = [
    "sorting",
    "refusal",
    "arguments",
    "hir",
    "resolve",
    "ir",
    "analysis",
    "autodiff",
    "lower",
    "passes",
    "target",
    "pipeline",
];

/// The first name after each `crate::` in the code under `path`, and each name within `crate::{..}`.
fn used(path: &Path) -> Vec<String> {
    if path.is_dir() {
        return path.read_dir().unwrap().flat_map(|entry| used(&entry.unwrap().path())).collect();
    }
    let text = std::fs::read_to_string(path).unwrap();
    let code: String = text.lines().filter(|line| !line.trim_start().starts_with("//")).collect();
    let first_word =
        |text: &str| text.trim_start().split(|c: char| !c.is_alphanumeric()).next().unwrap().to_string();
    let names = |rest: &str| match rest.strip_prefix('{') {
        Some(list) => list.split('}').next().unwrap().split(',').map(first_word).collect(),
        None => vec![first_word(rest)],
    };
    code.split("crate::").skip(1).flat_map(names).collect()
}

#[test]
fn each_folder_uses_only_those_before_it() {
    for entry in Path::new(env!("CARGO_MANIFEST_DIR")).join("src").read_dir().unwrap() {
        let path = entry.unwrap().path();
        let name = path.file_stem().unwrap().to_str().unwrap();
        if name != "lib" {
            let place = LAYERS.iter().position(|layer| *layer == name).expect("every folder has its place");
            let later = used(&path).into_iter().find(|other| LAYERS[place + 1..].contains(&&other[..]));
            assert_eq!(later, None, "`{name}` uses a later folder");
        }
    }
}
