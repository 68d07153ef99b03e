//! Which configuration a device uses for each problem of an operation that has several.
//!
//! Those that were tuned last in the disk cache.

use rustc_hash::FxHashMap;

use crate::Device;
use crate::support::lock;

/// The operation encodes both of these as it likes.
pub type ProblemKey = [u64; 6];
pub type ConfigurationKey = [u64; 6];

type Configurations = FxHashMap<ProblemKey, ConfigurationKey>;

/// The choices are forgotten at this many, and made again.
const MOST_CHOICES: usize = 1024;

#[derive(Default)]
pub struct Tuning {
    /// `None` until the disk has been read.
    tuned: Option<Configurations>,
    chosen: Configurations,
}

impl Device {
    /// The configuration that was chosen before, or else what `choose` gives, which is told of any tuned one.
    pub(crate) fn configuration(
        &self,
        problem: ProblemKey,
        choose: impl FnOnce(Option<ConfigurationKey>) -> Option<ConfigurationKey>,
    ) -> Option<ConfigurationKey> {
        let tuned = {
            let tuning = &mut *lock(&self.context().tuning);
            if let Some(configuration) = tuning.chosen.get(&problem) {
                return Some(*configuration);
            }
            tuning.tuned.get_or_insert_with(|| stored::load(self)).get(&problem).copied()
        };
        let configuration = choose(tuned)?;
        let chosen = &mut lock(&self.context().tuning).chosen;
        if chosen.len() >= MOST_CHOICES {
            chosen.clear();
        }
        chosen.insert(problem, configuration);
        Some(configuration)
    }

    #[cfg(not(target_family = "wasm"))]
    pub(crate) fn keep_tuned(&self, problem: ProblemKey, configuration: ConfigurationKey) {
        let tuning = &mut *lock(&self.context().tuning);
        let tuned = tuning.tuned.get_or_insert_default();
        // Another process may have tuned since.
        tuned.extend(stored::load(self));
        tuned.insert(problem, configuration);
        tuning.chosen.clear();
        stored::save(self, tuned);
    }
}

/// One entry for each kind of device, with a part for each problem and its configuration.
#[cfg(not(target_family = "wasm"))]
mod stored {
    use super::*;
    use crate::support::disk::{DiskCache, DiskKey};

    fn key(device: &Device) -> DiskKey {
        DiskKey::of(("tuning", device.description()))
    }

    pub fn load(device: &Device) -> Configurations {
        let parts = DiskCache::from_environment().and_then(|cache| cache.get(key(device)));
        let decode = |part: Vec<u8>| bytemuck::try_pod_read_unaligned::<[ConfigurationKey; 2]>(&part).ok();
        parts.into_iter().flatten().filter_map(decode).map(Into::into).collect()
    }

    pub fn save(device: &Device, tuned: &Configurations) {
        let encode = |(&problem, &configuration)| bytemuck::bytes_of(&[problem, configuration]).to_vec();
        let parts: Vec<_> = tuned.iter().map(encode).collect();
        DiskCache::from_environment().inspect(|cache| cache.put(key(device), &parts));
    }
}

#[cfg(target_family = "wasm")]
mod stored {
    pub fn load(_: &crate::Device) -> super::Configurations {
        Default::default()
    }
}
