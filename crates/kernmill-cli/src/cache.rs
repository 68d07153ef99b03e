//! `kernmill cache`.

use indicatif::BinaryBytes;
use kernmill::DiskCache;

use crate::Result;

#[derive(clap::Subcommand)]
pub enum Action {
    /// Remove every cached kernel and tuned choice, and no other file
    Clear,
}

pub fn run(action: Option<Action>) -> Result<String> {
    let Some(cache) = DiskCache::from_environment() else {
        return Ok("The disk cache is off. Set KERNMILL_CACHE_DIR to a folder to turn it on.".into());
    };
    let explain = |error| format!("{}: {error}", cache.folder().display());
    let folder = cache.folder().display();
    let entries = cache.entries().map_err(explain)?;
    let bytes = cache.bytes().map_err(explain)?;
    let held =
        format!("{entries} {}, {}", if entries == 1 { "entry" } else { "entries" }, BinaryBytes(bytes));
    Ok(match action {
        Some(Action::Clear) => {
            cache.clear().map(|()| format!("{folder}: removed {held}")).map_err(explain)?
        }
        None => format!("{folder}: {held} of at most {}", BinaryBytes(cache.limit())),
    })
}
