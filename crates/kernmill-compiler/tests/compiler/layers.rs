//! Each folder of the compiler uses only those before it.

use std::path::Path;

use kernmill_testkit::layers::{Layers, violations};

const ORDER: &[&str] = &[
    "sorting",
    "refusal",
    "arguments",
    "ir",
    "analysis",
    "autodiff",
    "hir",
    "resolve",
    "lower",
    "passes",
    "target",
    "pipeline",
    "derivatives",
];

#[test]
fn each_folder_uses_only_those_before_it() {
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let found = violations(&source, &[Layers { within: &[], order: ORDER }]);
    assert!(found.is_empty(), "{}", found.join("\n"));
}
