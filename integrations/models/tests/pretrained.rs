//! Runs the programs on real weights, which they download. `reference.py` wrote what transformers and timm give.

use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;

fn reference(key: &str) -> Value {
    serde_json::from_str::<Value>(include_str!("reference.json")).unwrap()[key].take()
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap()
}

fn output_of(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

fn scratch(name: &str) -> PathBuf {
    Path::new(env!("CARGO_TARGET_TMPDIR")).join(name)
}

#[track_caller]
fn assert_near(actual: f64, expected: &Value, tolerance: f64) {
    assert!((actual - expected.as_f64().unwrap()).abs() <= tolerance, "{actual} is not {expected}");
}

#[test]
fn gpt2_and_llama_write_the_references_tokens() {
    for (model, expected) in reference("texts").as_object().unwrap() {
        let arguments = ["--model", model, "--tokens", "16", text(&reference("prompt"))].map(String::from);
        assert_eq!(
            output_of(Command::new(env!("CARGO_BIN_EXE_generate")).args(arguments)),
            format!("{}\n", text(expected))
        );
    }
}

#[test]
fn minilm_gives_the_references_embeddings() {
    let sentences = reference("sentences");
    let sentences = sentences.as_array().unwrap().iter().map(text);
    let printed = output_of(Command::new(env!("CARGO_BIN_EXE_embed")).arg("--vectors").args(sentences));
    let (vectors, expected): (Vec<Vec<f64>>, _) =
        (serde_json::from_str(&printed).unwrap(), reference("every_eighth_of_embeddings"));
    assert_eq!(Vec::from_iter(vectors.iter().map(Vec::len)), [384; 3]);
    for (row, vector) in vectors.iter().enumerate() {
        vector.iter().step_by(8).enumerate().for_each(|(k, &x)| assert_near(x, &expected[row][k], 2e-5));
    }
}

#[test]
fn resnet_gives_the_references_classes() {
    let path = scratch("chequered.png");
    let colour = |x, y| image::Rgb([255 * ((x / 24 + y / 24) % 2), x, y].map(|own: u32| own as u8));
    image::RgbImage::from_fn(235, 235, colour).save(&path).unwrap();
    let (printed, expected) =
        (output_of(Command::new(env!("CARGO_BIN_EXE_classify")).arg(path)), reference("classes"));
    assert_eq!(printed.lines().count(), 6);
    for (place, line) in printed.lines().skip(1).enumerate() {
        let words = Vec::from_iter(line.split_whitespace());
        assert_eq!(words[1], expected[place][0].to_string());
        assert_near(words[0].parse().unwrap(), &expected[place][1], 3e-4);
    }
}

/// The losses that it prints.
fn losses(command: &mut Command) -> Vec<f64> {
    output_of(command).lines().map(|line| line.rsplit(' ').next().unwrap().parse().unwrap()).collect()
}

#[test]
fn gpt2_takes_pytorchs_steps() {
    let path = scratch("lesson.txt");
    std::fs::write(&path, text(&reference("lesson"))).unwrap();
    let length = (reference("lesson_tokens").as_u64().unwrap() - 1).to_string();
    let arguments = ["--model", "distilbert/distilgpt2", "--steps", "3", "--batch", "1", "--length", &length];
    let (actual, expected) =
        (losses(Command::new(env!("CARGO_BIN_EXE_train")).args(arguments).arg(path)), reference("losses"));
    assert_eq!(actual.len(), 2);
    actual.into_iter().enumerate().for_each(|(k, loss)| assert_near(loss, &expected[k], 2e-3));
}

#[test]
#[cfg(feature = "mpi")]
fn two_ranks_train_as_one_does() {
    let arguments = [
        "--new",
        "1",
        "--steps",
        "3",
        "--batch",
        "4",
        "--length",
        "8",
        "--rate",
        "0.01",
        "../../LICENSE-MIT",
    ];
    let [alone, together] = ["1", "2"].map(|ranks| {
        losses(
            Command::new("mpirun")
                .args(["--oversubscribe", "-n", ranks, env!("CARGO_BIN_EXE_train")])
                .args(arguments),
        )
    });
    assert!(alone[1] < alone[0] && together.len() == 2, "{alone:?} and {together:?}");
    together.into_iter().zip(alone).for_each(|(loss, expected)| assert_near(loss, &expected.into(), 2e-3));
}
