//! What the programs in `bin` share: finding a model's files, and reading its tokeniser and its settings.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail};
use hf_hub::HFClientSync;
use hf_hub::progress::{DownloadEvent, ProgressEvent, ProgressHandler};
use indicatif::{ProgressBar, ProgressStyle};
use tokenizers::{EncodeOptions, Override, Tokenizer};

/// What a model of text needs.
pub const TEXT_FILES: [&str; 3] = ["config.json", "tokenizer.json", "model.safetensors"];

/// `model` itself if it is a folder. Otherwise it is a name on Hugging Face's hub, and this gives the folder that has its `files`,
/// after downloading any that are new.
pub fn folder_of(model: &str, files: &[&str]) -> Result<PathBuf> {
    if Path::new(model).is_dir() {
        return Ok(model.into());
    }
    let (owner, name) = hf_hub::split_id(model);
    let repository = HFClientSync::new()?.model(owner, name);
    let style = ProgressStyle::with_template("{msg} {wide_bar} {bytes} of {total_bytes}")?;
    let mut folder = PathBuf::new();
    for &file in files {
        let bar = ProgressBar::no_length().with_style(style.clone()).with_message(file.to_string());
        let fetched = repository.download_file().filename(file).progress(DownloadBar(bar.clone())).send();
        bar.finish_and_clear();
        folder = fetched.with_context(|| {
            format!("`{model}` is no folder, and its `{file}` cannot be fetched from the hub")
        })?;
        folder.pop();
    }
    Ok(folder)
}

struct DownloadBar(ProgressBar);

impl ProgressHandler for DownloadBar {
    fn on_progress(&self, event: &ProgressEvent) {
        let ProgressEvent::Download(event) = event else { return };
        match event {
            DownloadEvent::Start { total_bytes, .. } => self.0.set_length(*total_bytes),
            DownloadEvent::Progress { files } => {
                files.iter().for_each(|file| self.0.set_position(file.bytes_completed))
            }
            DownloadEvent::AggregateProgress { bytes_completed, .. } => self.0.set_position(*bytes_completed),
            DownloadEvent::Complete => {}
        }
    }
}

/// The `config.json` of a model's folder.
pub fn config(folder: &Path) -> Result<serde_json::Value> {
    let path = folder.join("config.json");
    let bytes = std::fs::read(&path).with_context(|| path.display().to_string())?;
    serde_json::from_slice(&bytes).with_context(|| path.display().to_string())
}

/// The `tokenizer.json` of a model's folder.
pub fn tokenizer(folder: &Path) -> Result<Tokenizer> {
    let path = folder.join("tokenizer.json");
    tokenizers::from_file(&path).map_err(|error| anyhow!("{}: {error}", path.display()))
}

/// All the tokens of `text`, whatever padding or truncation the tokeniser's file asks for.
pub fn encode(tokenizer: &Tokenizer, text: &str) -> Result<Vec<u32>> {
    let mut whole = EncodeOptions::default();
    (whole.padding, whole.truncation) = (Override::Off, Override::Off);
    let encodings = tokenizer.encode(text, &whole).wait().map_err(anyhow::Error::from_boxed)?;
    Ok(encodings[0].ids().to_vec())
}

/// The arguments that are left after the options. There must be at least one.
pub fn operands(arguments: pico_args::Arguments, usage: &str) -> Result<Vec<String>> {
    let rest = Vec::from_iter(arguments.finish().iter().map(|word| word.to_string_lossy().into_owned()));
    if rest.is_empty() || rest.iter().any(|word| word.starts_with("--")) {
        bail!("usage: {usage}");
    }
    Ok(rest)
}

#[cfg(doctest)]
#[doc = include_str!("../../../docs/models.md")]
mod manual {}
