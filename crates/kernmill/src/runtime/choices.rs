//! Which way a device does each problem of an operation that has several. Tuned ways last in the disk cache.

use rustc_hash::FxHashMap;

use crate::Device;

/// Both are the operation's own code.
pub type Problem = [u64; 6];
pub type Way = [u64; 6];

/// Untuned ways are forgotten at this many.
const MOST_GUESSES: usize = 1024;

#[derive(Default)]
pub struct Choices {
    /// `None` until the disk has been read.
    tuned: Option<FxHashMap<Problem, Way>>,
    guessed: FxHashMap<Problem, Way>,
}

impl Device {
    /// The way that was taken before, or else what `choose` gives, which is told of any tuned one.
    pub(crate) fn way(
        &self,
        problem: Problem,
        choose: impl FnOnce(Option<Way>) -> Option<Way>,
    ) -> Option<Way> {
        let tuned = {
            let choices = &mut self.queue().choices;
            if let Some(way) = choices.guessed.get(&problem) {
                return Some(*way);
            }
            choices.tuned.get_or_insert_with(|| stored::load(self)).get(&problem).copied()
        };
        let (way, guessed) = (choose(tuned)?, &mut self.queue().choices.guessed);
        if guessed.len() >= MOST_GUESSES {
            guessed.clear();
        }
        guessed.insert(problem, way);
        Some(way)
    }

    #[cfg(not(target_family = "wasm"))]
    pub(crate) fn keep_way(&self, problem: Problem, way: Way) {
        let choices = &mut self.queue().choices;
        let tuned = choices.tuned.get_or_insert_default();
        // Another process may have tuned since.
        tuned.extend(stored::load(self));
        tuned.insert(problem, way);
        choices.guessed.clear();
        stored::save(self, tuned);
    }
}

/// One entry for each kind of device, with a part for each problem and its way.
#[cfg(not(target_family = "wasm"))]
mod stored {
    use super::*;
    use crate::runtime::disk::{DiskCache, Key};

    fn key(device: &Device) -> Key {
        Key::of(("tuning", device.description()))
    }

    pub fn load(device: &Device) -> FxHashMap<Problem, Way> {
        let parts =
            DiskCache::from_environment().and_then(|cache| cache.get(key(device))).unwrap_or_default();
        let pairs = parts.iter().filter_map(|part| bytemuck::try_pod_read_unaligned::<[Way; 2]>(part).ok());
        pairs.map(Into::into).collect()
    }

    pub fn save(device: &Device, tuned: &FxHashMap<Problem, Way>) {
        let parts: Vec<_> =
            tuned.iter().map(|(&problem, &way)| bytemuck::bytes_of(&[problem, way]).to_vec()).collect();
        DiskCache::from_environment().inspect(|cache| cache.put(key(device), &parts));
    }
}

#[cfg(target_family = "wasm")]
mod stored {
    pub fn load<T: Default>(_: &crate::Device) -> T {
        T::default()
    }
}
