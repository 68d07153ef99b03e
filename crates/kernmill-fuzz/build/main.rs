//! Writes random `#[device]` functions to `cases.rs`.
//!
//! The generator is directed by types, so all that it writes compiles, and every loop is bounded.
//! Every compound expression has its parentheses, so none of it needs to know of precedence.

mod aggregates;
mod control;
mod floats;
mod functions;
mod iterators;
#[path = "../src/random.rs"]
mod random;
mod scalars;
mod scope;
mod statements;
mod types;

use std::path::Path;
use std::{env, fs};

fn main() -> std::io::Result<()> {
    let (first, count) = (setting("KERNMILL_FUZZ_SEED", 0), setting("KERNMILL_FUZZ_COUNT", 300));
    let (mut text, mut table) = (String::from("use kernmill_fuzz::prelude::*;\n"), String::new());
    for seed in first..first + count {
        let mut floats = "None".to_string();
        let source = if seed % 5 == 4 {
            let floats::FloatCase { source, watched, needs_exact_functions } = floats::case(seed);
            text += &watched;
            floats = format!(
                "Some(kernmill_fuzz::Floats {{ is_tame: is_tame_{seed}, needs_exact_functions: {needs_exact_functions} }})"
            );
            functions::indent(&source)
        } else {
            functions::case(seed)
        };
        text += &source;
        table += &format!(
            "kernmill_fuzz::Case {{ seed: {seed}, source: {source:?}, host: case_{seed}, \
             device: || device_fn!(case_{seed}), floats: {floats} }},\n"
        );
    }
    text += &format!("pub static CASES: &[kernmill_fuzz::Case] = &[\n{table}];\n");
    fs::write(Path::new(&env::var_os("OUT_DIR").expect("Cargo sets it")).join("cases.rs"), text)
}

fn setting(name: &str, default: u64) -> u64 {
    println!("cargo::rerun-if-env-changed={name}");
    env::var(name).map_or(default, |text| text.parse().unwrap_or_else(|_| panic!("{name} must be a number")))
}
