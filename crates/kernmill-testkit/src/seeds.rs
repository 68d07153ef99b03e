//! Which random cases a run takes.

use std::hash::{BuildHasher, RandomState};
use std::ops::Range;
use std::sync::OnceLock;

use crate::say;

/// The seeds of this run. The two environment variables may give their number and the first of them.
///
/// An ordinary run takes the `usual` ones, so that it passes or fails by the code alone. A longer run is there to find
/// something new, so unless it names a seed it starts from a fresh one, and prints how to repeat it.
pub fn seeds(usual: Range<u64>, count_variable: &str, seed_variable: &str) -> Range<u64> {
    let usual_count = usual.end - usual.start;
    let count = setting(count_variable).unwrap_or(usual_count);
    let first = match setting(seed_variable) {
        Some(seed) => seed,
        None if count > usual_count => fresh(&format!("{count_variable}={count} {seed_variable}")),
        None => usual.start,
    };
    first..first.checked_add(count).unwrap_or_else(|| panic!("{seed_variable} is too large"))
}

/// A process has only one, so that one setting repeats all of its tests.
fn fresh(setting: &str) -> u64 {
    static SEED: OnceLock<u64> = OnceLock::new();
    *SEED.get_or_init(|| {
        let seed = RandomState::new().hash_one(()) >> 24;
        say(format_args!("these seeds are fresh; to repeat them, set {setting}={seed}"));
        seed
    })
}

fn setting(variable: &str) -> Option<u64> {
    let text = std::env::var(variable).ok()?;
    Some(text.parse().unwrap_or_else(|_| panic!("{variable} must be a whole number, and is `{text}`")))
}
