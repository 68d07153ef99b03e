//! Pins what rustc says about common mistakes. `TRYBUILD=overwrite` rewrites the expected messages.
#![cfg(not(target_family = "wasm"))]

#[test]
fn mistakes_get_their_messages() {
    trybuild::TestCases::new().compile_fail("tests/errors/*.rs");
}

/// A message that quotes std would differ with and without `rust-src`.
#[test]
fn no_message_blames_a_macro_or_quotes_std() -> std::io::Result<()> {
    for entry in std::fs::read_dir("tests/errors")? {
        let path = entry?.path();
        let text = std::fs::read_to_string(&path)?;
        for word in ["panicked", "$RUST", "__Callee", "__in_kernels(", "__in_kernels`, perhaps"] {
            assert!(!text.contains(word), "{} has `{word}`", path.display());
        }
    }
    Ok(())
}
