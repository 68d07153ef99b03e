//! Trains GPT-2 on a text file. With the feature `mpi`, `mpirun -n 4 train ..` gives each rank a quarter of every batch.
//!
//! It starts from the pretrained weights. With `--new LAYERS` it starts from random ones, with so many blocks and as many heads.

mod ranks;

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use indicatif::{ProgressBar, ProgressStyle};
use kernmill::prelude::*;
use kernmill::train::{self, AdamW, cross_entropy};
use kernmill_models::{TEXT_FILES, encode, folder_of, operands, tokenizer};
use kernmill_nn::models::{Decoder, Gpt2, Gpt2Config};
use kernmill_nn::{Real, Weights};
use ranks::Ranks;

const USAGE: &str = "train [--model NAME_OR_FOLDER] [--new LAYERS] [--steps 100] [--batch 8] [--length 256] [--rate 1e-4] [--bf16] \
                     [--save FILE] TEXT_FILE..";

struct Options {
    model: String,
    new_layers: Option<usize>,
    steps: u64,
    /// How many sequences a step takes, among all ranks.
    batch: usize,
    length: usize,
    rate: f32,
    save: Option<PathBuf>,
    texts: Vec<String>,
}

fn main() -> Result<()> {
    let mut arguments = pico_args::Arguments::from_env();
    let run = if arguments.contains("--bf16") { run::<bf16> } else { run::<f32> };
    let options = Options {
        model: arguments.opt_value_from_str("--model")?.unwrap_or("openai-community/gpt2".into()),
        new_layers: arguments.opt_value_from_str("--new")?,
        steps: arguments.opt_value_from_str("--steps")?.unwrap_or(100),
        batch: arguments.opt_value_from_str("--batch")?.unwrap_or(8),
        length: arguments.opt_value_from_str("--length")?.unwrap_or(256),
        rate: arguments.opt_value_from_str("--rate")?.unwrap_or(1e-4),
        save: arguments.opt_value_from_str("--save")?,
        texts: operands(arguments, USAGE)?,
    };
    run(&Ranks::join()?, &options)
}

fn run<T: Real>(ranks: &Ranks, options: &Options) -> Result<()> {
    let &Options { batch, length, rate, steps, .. } = options;
    ensure!(
        batch > 0 && batch.is_multiple_of(ranks.size()),
        "{} ranks cannot share a batch of {batch} evenly",
        ranks.size()
    );
    let device = ranks.device()?;
    let (mut model, text) = load::<T>(&device, options)?;
    ensure!(text.len() > length, "the text has {} tokens, and must have more than {length}", text.len());

    let gradient_of = compile(|(model, sequences): (Gpt2<T>, Array<u32>)| {
        let (inputs, labels) = (sequences.flip(1).slice_axis(1, 1..).flip(1), sequences.slice_axis(1, 1..));
        value_and_grad(&model, |model| cross_entropy(&model.logits(&inputs), &labels).cast::<f32>())
    });
    let step = compile(|(mut model, mut adam, gradient, rate): (Gpt2<T>, AdamW, Gpt2<T>, Array<f32>)| {
        adam.step(&mut model, &gradient, rate).map(|()| (model, adam))
    });

    let mut adam = AdamW::new(&model).clip_norm(1.0).master_weights(&model);
    let share = batch / ranks.size();
    let progress = if ranks.rank() == 0 { ProgressBar::new(steps) } else { ProgressBar::hidden() };
    progress.set_style(ProgressStyle::with_template("{wide_bar} step {pos} of {len}, {eta} left")?);
    for number in 1..=steps {
        let starts =
            Array::integers(&device, [batch, 1], 0..(text.len() - length) as u32, RandomKey::new(number));
        let places = starts.slice(ranks.rank() * share..(ranks.rank() + 1) * share)
            + Array::arange(&device, 0, length as u32 + 1, 1);
        let (loss, gradient) = ranks.mean(gradient_of((model.clone(), text.take(&places, 0))))?;
        (model, adam) = step((model, adam, gradient, device.scalar(rate)))?;
        progress.inc(1);
        if ranks.rank() == 0 && (number == 1 || number % 10 == 0 || number == steps) {
            let loss = loss.item()?;
            progress.suspend(|| println!("step {number}: the loss is {loss:.4}"));
        }
    }
    progress.finish_and_clear();
    if let Some(path) = options.save.as_ref().filter(|_| ranks.rank() == 0) {
        train::save(&(model, adam), path)?;
    }
    Ok(())
}

/// The model to start from, and the tokens of all the texts.
fn load<T: Real>(device: &Device, options: &Options) -> Result<(Gpt2<T>, Array<u32>)> {
    let files = if options.new_layers.is_some() { &["tokenizer.json"][..] } else { &TEXT_FILES };
    let folder = folder_of(&options.model, files)?;
    let tokenizer = tokenizer(&folder)?;
    let mut tokens = vec![];
    for path in &options.texts {
        tokens.extend(encode(&tokenizer, &std::fs::read_to_string(path).with_context(|| path.clone())?)?);
    }
    let model = match options.new_layers {
        Some(layers) => {
            let sizes = Gpt2Config { layers, heads: layers, width: 64 * layers, ..Gpt2Config::default() };
            Gpt2::new(&Weights::random(device, RandomKey::new(0)), sizes)?
        }
        None => Gpt2::load(device, &folder)?,
    };
    Ok((model, device.array(&tokens, [tokens.len()])))
}
