//! Embeds sentences with MiniLM, and prints how like the first each is. With `--vectors`, it prints the embeddings as JSON.

use anyhow::Result;
use kernmill::prelude::*;
use kernmill_models::{TEXT_FILES, encode, folder_of, operands, tokenizer};
use kernmill_nn::models::Bert;

const USAGE: &str = "embed [--model NAME_OR_FOLDER] [--vectors] SENTENCE..";

fn main() -> Result<()> {
    let mut arguments = pico_args::Arguments::from_env();
    let model: String =
        arguments.opt_value_from_str("--model")?.unwrap_or("sentence-transformers/all-MiniLM-L6-v2".into());
    let prints_vectors = arguments.contains("--vectors");
    let sentences = operands(arguments, USAGE)?;

    let (device, folder) = (Device::best()?, folder_of(&model, &TEXT_FILES)?);
    let (model, tokenizer) = (Bert::<f32>::load(&device, &folder)?, tokenizer(&folder)?);
    let mut rows =
        sentences.iter().map(|sentence| encode(&tokenizer, sentence)).collect::<Result<Vec<_>>>()?;
    let lengths = Vec::from_iter(rows.iter().map(|row| row.len() as u32));
    let longest = rows.iter().map(Vec::len).max().unwrap_or(0);
    rows.iter_mut().for_each(|row| row.resize(longest, 0));
    let vectors = model
        .embed(&device.array(&rows.concat(), [rows.len(), longest]), &device.array(&lengths, [rows.len()]));

    if prints_vectors {
        println!("{}", serde_json::json!(Vec::from_iter(vectors.to_vec()?.chunks(model.config().width))));
    } else {
        for (cosine, sentence) in vectors.matmul(&vectors.slice(0)).to_vec()?.into_iter().zip(&sentences) {
            println!("{cosine:6.3}  {sentence}");
        }
    }
    Ok(())
}
