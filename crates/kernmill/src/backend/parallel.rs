//! Work spread over all cores, by a caller that holds a device's lock.
//!
//! rayon's own joins would not do: while it waits, a caller that is itself in a rayon pool takes up
//! other tasks, and one of those may want the same lock. Here the caller only ever runs its own work.

use std::mem::MaybeUninit;

#[cfg(target_family = "wasm")]
pub fn threads() -> usize {
    1
}

#[cfg(target_family = "wasm")]
pub fn for_each(count: usize, _threads: usize, work: &(dyn Fn(usize) + Sync)) {
    (0..count).for_each(work);
}

#[cfg(not(target_family = "wasm"))]
pub use pool::{for_each, threads};

#[cfg(not(target_family = "wasm"))]
mod pool {
    use std::panic::{AssertUnwindSafe, catch_unwind};
    use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
    use std::sync::{Arc, LazyLock};
    use std::thread::{self, Thread};

    static POOL: LazyLock<Option<rayon::ThreadPool>> = LazyLock::new(|| {
        rayon::ThreadPoolBuilder::new().thread_name(|k| format!("kernmill-{k}")).build().ok()
    });

    /// It follows `RAYON_NUM_THREADS`.
    pub fn threads() -> usize {
        POOL.as_ref().map_or(1, rayon::ThreadPool::current_num_threads)
    }

    struct SharedLoop {
        work: *const (dyn Fn(usize) + Sync),
        count: usize,
        claimed: AtomicUsize,
        finished: AtomicUsize,
        panicked: AtomicBool,
        caller: Thread,
    }

    // SAFETY: `work` is `Sync`, and is called only while the caller keeps it alive.
    unsafe impl Send for SharedLoop {}
    // SAFETY: as above.
    unsafe impl Sync for SharedLoop {}

    impl SharedLoop {
        fn help(&self) {
            while let item = self.claimed.fetch_add(1, Ordering::Relaxed)
                && item < self.count
            {
                // SAFETY: the caller does not return until every claimed item has finished.
                if catch_unwind(AssertUnwindSafe(|| unsafe { (*self.work)(item) })).is_err() {
                    self.panicked.store(true, Ordering::Relaxed);
                }
                if self.finished.fetch_add(1, Ordering::Release) + 1 == self.count {
                    self.caller.unpark();
                }
            }
        }
    }

    /// Calls `work` with each of `0..count`, claimed in order, on at most `threads` threads.
    pub fn for_each(count: usize, threads: usize, work: &(dyn Fn(usize) + Sync)) {
        let helpers = threads.min(count).saturating_sub(1);
        let Some(pool) = (helpers > 0).then(|| POOL.as_ref()).flatten() else {
            return (0..count).for_each(work);
        };
        // SAFETY: this only erases the lifetime, which `SharedLoop::help` respects.
        let work =
            unsafe { std::mem::transmute::<&(dyn Fn(usize) + Sync), *const (dyn Fn(usize) + Sync)>(work) };
        let job = Arc::new(SharedLoop {
            work,
            count,
            claimed: AtomicUsize::new(0),
            finished: AtomicUsize::new(0),
            panicked: AtomicBool::new(false),
            caller: thread::current(),
        });
        for job in std::iter::repeat_n(job.clone(), helpers) {
            pool.spawn(move || job.help());
        }
        job.help();
        while job.finished.load(Ordering::Acquire) < count {
            thread::park();
        }
        assert!(!job.panicked.load(Ordering::Relaxed), "a worker thread panicked");
    }
}

/// Calls `work` with each of `items`, on at most `threads` threads.
pub fn for_each_of<T: Send>(items: impl Iterator<Item = T>, threads: usize, work: impl Fn(T) + Sync) {
    let items = Vec::from_iter(items.map(|item| std::sync::Mutex::new(Some(item))));
    for_each(items.len(), threads, &|k| crate::support::lock(&items[k]).take().into_iter().for_each(&work));
}

/// One core cannot copy as fast as a GPU's bus.
pub fn copy(from: &[u8], to: &mut [MaybeUninit<u8>]) {
    const PIECE: usize = 256 << 10;
    const THREADS: usize = 8;
    if from.len() < 4 * PIECE {
        to.write_copy_of_slice(from);
        return;
    }
    let pieces = from.chunks(PIECE).zip(to.chunks_mut(PIECE));
    for_each_of(pieces, threads().min(THREADS), |(from, to)| _ = to.write_copy_of_slice(from));
}
