//! Random *scenes*, in which several functions or methods share a name and some are unmarked. A kernel must call the
//! one that the host calls, or be refused.
//!
//! One refusal by rustc stops a whole build. So the scenes are written one to a line, those on a line with an error are
//! dropped, and the rest are built again, until `tests/scenes.rs` can run them.

mod functions;
mod methods;
mod scene;

use std::collections::HashSet;
use std::fs;
use std::path::Path;
use std::process::{Command, Output};

use kernmill_testkit::{seeds, skip};

#[test]
fn a_kernel_calls_what_the_host_calls() {
    if !Path::new(env!("CARGO")).exists() {
        return skip("cargo", "the scenes are built by the one that built this test");
    }
    let mut seeds = Vec::from_iter(seeds(0..150, "KERNMILL_FUZZ_SCENES", "KERNMILL_FUZZ_SEED"));
    let count = seeds.len();
    loop {
        let output = build_and_run(&seeds);
        let report = String::from_utf8_lossy(&output.stderr);
        let refused: HashSet<_> = report.lines().filter_map(line_of_error).collect();
        let before = seeds.len();
        seeds = (1..).zip(seeds).filter(|(line, _)| !refused.contains(line)).map(|(_, seed)| seed).collect();
        if seeds.len() == before {
            assert!(output.status.success(), "{report}");
            eprintln!(
                "rustc accepts {before} scenes of {count}: {}",
                String::from_utf8_lossy(&output.stdout)
            );
            assert!(4 * before >= count, "too few scenes compile to show anything");
            return;
        }
    }
}

fn build_and_run(seeds: &[u64]) -> Output {
    let mut text = String::new();
    let mut table = String::new();
    for seed in seeds {
        let source = scene::write(*seed);
        text += &format!(
            "mod scene_{seed} {{ {source} pub const SCENE: crate::Scene = crate::Scene {{ \
             seed: {seed}, source: {source:?}, host: case, device: || device_fn!(case) }}; }}\n"
        );
        table += &format!("scene_{seed}::SCENE, ");
    }
    text += &format!("pub const SCENES: &[crate::Scene] = &[{table}];\n");
    fs::write(Path::new(env!("CARGO_TARGET_TMPDIR")).join("generated_scenes.rs"), text).unwrap();
    // With `--workspace`, the libraries have the features that they were already built with.
    let arguments = ["test", "--quiet", "--workspace", "--test", "scenes", "--message-format", "short"];
    Command::new(env!("CARGO")).args(arguments).output().unwrap()
}

/// The line in `generated_scenes.rs:12:34: error: ..`.
fn line_of_error(message: &str) -> Option<usize> {
    let (_, place) = message.split_once(": error")?.0.split_once("generated_scenes.rs:")?;
    place.split(':').next()?.parse().ok()
}
