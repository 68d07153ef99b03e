//! A device's compiled kernels, of which the least recently used are dropped.
//!
//! The [`Cache`] is only an index. It shares the queue's lock, so that a launch which finds its code takes
//! one lock in all. Whatever is slow happens outside that lock, in the [`CachedKernel`] that the index hands
//! out.
//!
//! Dropping an entry never pulls code from under a launch. A recording has its own handle to the code, CUDA
//! unloads a module only when the stream has finished with it, and wgpu keeps a pipeline for the commands
//! that use it.

mod kernel;
mod request;
#[cfg(all(test, feature = "cpu"))]
mod tests;
mod validate;

use std::cmp::Reverse;
use std::sync::Arc;

use kernel::CachedKernel;
pub use kernel::{Compiled, refused};
use kernmill_compiler::arguments::LaunchArguments;
use kernmill_compiler::lower::LaunchShape;
use kernmill_compiler::sorting::sort_by_key;
use request::LaunchKey;
pub use request::{CodeRequest, Dispatch};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::backend::info::Info;

/// How many variants a device keeps. A kernel that has none counts as one.
const CAPACITY: usize = 2048;
const MOST_REMEMBERED_LAUNCHES: usize = 1024;

pub struct Cache {
    /// By the arguments' identity, with an entry for each shape.
    entries: FxHashMap<Vec<usize>, Vec<CacheEntry>>,
    /// The sum of the entries' weights.
    weight: usize,
    capacity: usize,
    /// It ticks at each use, so no two entries were last used at one time.
    clock: u64,
}

struct CacheEntry {
    shape: LaunchShape,
    kernel: Arc<CachedKernel>,
    /// The variants that served earlier launches, so that a launch like one of those needs no proofs.
    chosen: FxHashMap<LaunchKey, Arc<Compiled>>,
    /// How much of the capacity it takes.
    weight: usize,
    last_used: u64,
}

impl Default for Cache {
    fn default() -> Self {
        Self { entries: FxHashMap::default(), weight: 0, capacity: CAPACITY, clock: 0 }
    }
}

impl Cache {
    /// The code that served a launch just like this one. It fills in the arguments' header.
    ///
    /// A bad launch finds nothing, and gets its error from [`CodeRequest::compile`].
    #[inline]
    pub fn find(
        &mut self,
        request: &CodeRequest,
        arguments: &mut LaunchArguments,
        info: &Info,
    ) -> Option<Dispatch<&Arc<Compiled>>> {
        let entry = self.entry(&arguments.identity, request.shape)?;
        let prepared = entry.kernel.prepared()?;
        let placement = request.place(prepared, &mut arguments.words, info).ok()??;
        let compiled = entry.chosen.get(&LaunchKey::new(prepared, placement.layout, &arguments.words))?;
        request.dispatch(compiled, placement, &mut arguments.words).ok()
    }

    #[inline]
    fn entry(&mut self, identity: &[usize], shape: LaunchShape) -> Option<&mut CacheEntry> {
        let entry = self.entries.get_mut(identity)?.iter_mut().find(|entry| entry.shape == shape)?;
        self.clock += 1;
        entry.last_used = self.clock;
        Some(entry)
    }

    /// The kernel, which is new and empty if no thread has asked for it yet.
    fn kernel(&mut self, identity: &[usize], shape: LaunchShape) -> Arc<CachedKernel> {
        if let Some(entry) = self.entry(identity, shape) {
            return entry.kernel.clone();
        }
        let kernel = Arc::<CachedKernel>::default();
        self.clock += 1;
        self.weight += 1;
        let entry = CacheEntry {
            shape,
            kernel: kernel.clone(),
            chosen: FxHashMap::default(),
            weight: 1,
            last_used: self.clock,
        };
        self.entries.entry(identity.to_vec()).or_insert_with(|| Vec::with_capacity(1)).push(entry);
        kernel
    }

    /// Has later launches with this key find `compiled`.
    fn remember(&mut self, identity: &[usize], shape: LaunchShape, key: LaunchKey, compiled: Arc<Compiled>) {
        let Some(entry) = self.entry(identity, shape) else { return };
        if entry.chosen.len() >= MOST_REMEMBERED_LAUNCHES {
            entry.chosen.clear();
        }
        entry.chosen.insert(key, compiled);
        let weight = entry.kernel.variant_count();
        let old_weight = std::mem::replace(&mut entry.weight, weight);
        self.weight = self.weight + weight - old_weight;
    }

    /// If the cache is full, takes out the oldest quarter, so that it seldom has to be sorted.
    ///
    /// The caller drops those entries once it has let go of the lock, since unloading code may wait for the
    /// device.
    fn evict(&mut self) -> Vec<CacheEntry> {
        if self.weight < self.capacity {
            return vec![];
        }
        let mut newest_first = Vec::from_iter(self.entries.values().flatten());
        sort_by_key(&mut newest_first, |entry| Reverse(entry.last_used));
        let mut kept = FxHashSet::default();
        self.weight = 0;
        for entry in newest_first {
            let is_being_compiled = Arc::strong_count(&entry.kernel) > 1;
            if is_being_compiled || self.weight + entry.weight <= self.capacity * 3 / 4 {
                self.weight += entry.weight;
                kept.insert(entry.last_used);
            }
        }
        let mut evicted = vec![];
        self.entries.retain(|_, shapes| {
            evicted.extend(shapes.extract_if(.., |entry| !kept.contains(&entry.last_used)));
            !shapes.is_empty()
        });
        evicted
    }
}
