//! Writes random `#[device]` functions to `cases.rs`, and random kernels of floats to `derivatives.rs`.
//!
//! The generator is directed by types, so all that it writes compiles, and every loop is bounded.
//! Every compound expression has its parentheses, so none of it needs to know of precedence.

mod aggregates;
mod control;
mod derivatives;
mod floats;
mod functions;
mod iterators;
mod scalars;
mod scope;
mod statements;
mod types;
mod workgroups;

use std::ops::Range;
use std::path::Path;
use std::{env, fs};

const COUNT: &str = "KERNMILL_FUZZ_COUNT";
const SEED: &str = "KERNMILL_FUZZ_SEED";
const USUAL: Range<u64> = 0..300;
/// A kernel's derivatives take longer to compile, so the usual run has fewer.
const USUAL_DERIVED: Range<u64> = 0..24;
/// One seed in so many also gives a kernel whose threads cooperate.
const SEEDS_PER_WORKGROUP_CASE: u64 = 12;

fn main() -> std::io::Result<()> {
    let (mut text, mut table) = (String::from("use kernmill_fuzz::prelude::*;\n"), String::new());
    let mut workgroup_table = String::new();
    let seeds = seeds();
    for seed in seeds.clone() {
        if seed % SEEDS_PER_WORKGROUP_CASE == 0 {
            let (source, [width, height]) = workgroups::case(seed);
            text += &source;
            workgroup_table += &format!(
                "kernmill_fuzz::WorkgroupCase {{ seed: {seed}, source: {source:?}, threads: {}, host: on_host_{seed}, \
                 launch: |words, u, grid| workgroup_{seed}(words, u).launch(grid) }},\n",
                width * height
            );
        }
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
    text +=
        &format!("pub static WORKGROUP_CASES: &[kernmill_fuzz::WorkgroupCase] = &[\n{workgroup_table}];\n");
    let folder = env::var_os("OUT_DIR").expect("Cargo sets it");
    fs::write(Path::new(&folder).join("cases.rs"), text)?;
    fs::write(
        Path::new(&folder).join("derivatives.rs"),
        derived_cases(if seeds == USUAL { USUAL_DERIVED } else { seeds }),
    )
}

fn derived_cases(seeds: Range<u64>) -> String {
    let mut text = String::from("use kernmill::prelude::*;\nuse kernmill_fuzz::derivatives::*;\n");
    let mut table = String::new();
    for seed in seeds {
        let (source, cooperates) = derivatives::case(seed);
        text += &source;
        table += &format!(
            "DerivedCase {{ seed: {seed}, source: {source:?}, cooperates: {cooperates}, \
             launch: |it, grid| derived_{seed}(it.x, it.w, it.next, 5, it.state, it.total).launch(grid) }},\n"
        );
    }
    text + &format!("pub static CASES: &[DerivedCase] = &[\n{table}];\n")
}

fn seeds() -> Range<u64> {
    let seeds = kernmill_testkit::seeds(USUAL, COUNT, SEED);
    println!("cargo::rerun-if-env-changed={COUNT}");
    println!("cargo::rerun-if-env-changed={SEED}");
    if seeds.start != USUAL.start && env::var_os(SEED).is_none() {
        // Cargo takes a missing file for a changed one, so the next run gets fresh seeds too.
        println!("cargo::rerun-if-changed=fresh-seeds");
    }
    seeds
}
