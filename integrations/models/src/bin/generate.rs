//! Goes on from a prompt, with GPT-2 or a Llama-shaped model such as `HuggingFaceTB/SmolLM2-135M`.

use std::io::Write;
use std::path::Path;

use anyhow::{Result, bail};
use kernmill::prelude::*;
use kernmill_models::{TEXT_FILES, config, encode, folder_of, operands, tokenizer};
use kernmill_nn::Real;
use kernmill_nn::models::{Decoder, Gpt2, Llama, Sampling, generate};

const USAGE: &str =
    "generate [--model NAME_OR_FOLDER] [--tokens 40] [--temperature 0] [--seed 0] [--bf16] PROMPT";

struct Request {
    prompt: String,
    count: usize,
    sampling: Sampling,
}

fn main() -> Result<()> {
    let mut arguments = pico_args::Arguments::from_env();
    let model: String = arguments.opt_value_from_str("--model")?.unwrap_or("openai-community/gpt2".into());
    let count = arguments.opt_value_from_str("--tokens")?.unwrap_or(40);
    let key = RandomKey::new(arguments.opt_value_from_str("--seed")?.unwrap_or(0));
    let sampling = match arguments.opt_value_from_str("--temperature")? {
        Some(temperature) => Sampling::Temperature(temperature, key),
        None => Sampling::Greedy,
    };
    let load_and_write =
        if arguments.contains("--bf16") { load_and_write::<bf16> } else { load_and_write::<f32> };
    let request = Request { prompt: operands(arguments, USAGE)?.join(" "), count, sampling };
    load_and_write(&Device::best()?, &folder_of(&model, &TEXT_FILES)?, &request)
}

fn load_and_write<T: Real>(device: &Device, folder: &Path, request: &Request) -> Result<()> {
    match config(folder)?["model_type"].as_str().unwrap_or_default() {
        "gpt2" => write(&Gpt2::<T>::load(device, folder)?, device, folder, request),
        "llama" => write(&Llama::<T>::load(device, folder)?, device, folder, request),
        other => bail!("the model's type is `{other}`, and must be `gpt2` or `llama`"),
    }
}

/// Prints the text as it comes, up to the model's own end of it.
fn write(model: &impl Decoder, device: &Device, folder: &Path, request: &Request) -> Result<()> {
    let (tokenizer, end) = (tokenizer(folder)?, config(folder)?["eos_token_id"].take());
    let is_end = |token: u32| end == token || end.as_array().is_some_and(|ends| ends.contains(&token.into()));
    let tokens = encode(&tokenizer, &request.prompt)?;
    let prompt = device.array(&tokens, [1, tokens.len()]);
    let mut text = tokenizer.decode_stream(tokens, Default::default());

    let mut out = std::io::stdout();
    write!(out, "{}", request.prompt)?;
    for next in generate(model, &prompt, request.count, request.sampling) {
        let next = next?;
        if is_end(next[0]) {
            break;
        }
        write!(out, "{}", text.step(&next).map_err(anyhow::Error::from_boxed)?.unwrap_or_default())?;
        out.flush()?;
    }
    Ok(writeln!(out)?)
}
