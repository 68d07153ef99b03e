//! Each folder of the library uses only those before it.

use std::path::Path;

use kernmill_testkit::layers::{Layers, violations};

const LAYERS: [Layers; 2] = [
    Layers {
        within: &[],
        order: &[
            "support", "backend", "runtime", "ptx", "tile", "raw", "ops", "array", "interop", "train",
            "stream",
        ],
    },
    Layers {
        within: &["array"],
        order: &["graph", "fuse", "build", "rules", "ops", "grad", "compile", "io"],
    },
];

#[test]
fn each_folder_uses_only_those_before_it() {
    let found = violations(&Path::new(env!("CARGO_MANIFEST_DIR")).join("../kernmill/src"), &LAYERS);
    assert!(found.is_empty(), "{}", found.join("\n"));
}

#[test]
fn a_later_layer_is_found_however_it_is_reached() -> std::io::Result<()> {
    let folder = tempfile::tempdir()?;
    let files = [
        (
            "lib.rs",
            "mod low;\nmod high;\nmod stray;\npub use high::{Tall as Renamed, Wide};\npub use low::Base;",
        ),
        (
            "low.rs",
            "use crate::{Renamed, low::*};\nuse super::high::Wide;\npub struct Base;\nfn f() { Base.grow() }",
        ),
        (
            "high.rs",
            "pub struct Tall;\npub struct Wide;\nuse crate::Base;\nimpl Base {\n    pub fn grow(self) {}\n}",
        ),
        ("stray.rs", ""),
    ];
    for (name, text) in files {
        std::fs::write(folder.path().join(name), text)?;
    }
    assert_eq!(
        violations(folder.path(), &[Layers { within: &[], order: &["low", "high"] }]),
        [
            "`stray` has no place among the layers",
            "`low` uses `crate::Renamed`, of `high`",
            "`low` uses `super::high::Wide`, of `high`",
            "`low` calls `Base::grow`, of `high`",
        ]
    );
    Ok(())
}
