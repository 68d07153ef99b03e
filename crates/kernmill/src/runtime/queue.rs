//! The order of a device's work, and the state that follows it. One lock guards all of it, and nothing
//! compiles under that.

use std::sync::{Arc, Weak};

use super::cache::Cache;
use super::ledger::{Ledger, LogEntry, Spoilage};
use super::pool::{Block, Pool, SharedBlock};
use super::profile::Launches;
use super::tables::TableCache;
use super::watch::Watch;
use crate::backend::{Backend, Span};
use crate::{Error, ErrorKind, Result};

pub struct Queue {
    pub cache: Cache,
    pub ledger: Ledger,
    pub pool: Pool,
    pub tables: TableCache,
    pub backend: Box<dyn Backend>,
    pub launches: Launches,
    /// What every call returns from now on.
    pub lost: Option<Error>,
    pub watches: Vec<Weak<Watch>>,
    /// Bytes that must read as zeros. They are cleared before the queue does anything else, unless that is a
    /// launch which overwrites them all.
    pub owed_zeros: Option<Span>,
}

figures! {
    /// What a device has done, and the memory that it holds for buffers.
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub struct Statistics {
        /// The bytes of live buffers, as rounded up by the pool.
        bytes_in_use: usize,
        /// The most that `bytes_in_use` has been.
        peak_bytes: usize,
        /// The bytes of dropped buffers that are kept for reuse.
        bytes_pooled: usize,
        /// How often the pool had to ask the driver for memory.
        allocations: u64,
        /// How many kernels, and variants of them, have been compiled.
        compilations: u64,
        /// How many kernels have been launched.
        launches: u64,
    }
}

impl Queue {
    pub fn new(backend: Box<dyn Backend>) -> Self {
        Self {
            cache: Cache::default(),
            ledger: Ledger::default(),
            pool: Pool::default(),
            tables: TableCache::default(),
            backend,
            launches: Launches::default(),
            lost: None,
            watches: vec![],
            owed_zeros: None,
        }
    }

    pub fn statistics(&self, compilations: u64) -> Statistics {
        Statistics {
            bytes_in_use: self.pool.in_use,
            peak_bytes: self.pool.peak,
            bytes_pooled: self.pool.pooled,
            allocations: self.pool.allocations,
            compilations,
            launches: self.launches.count,
        }
    }

    /// A device that cannot clear its own memory is of no more use.
    pub fn pay_zeros(&mut self) {
        if let Some(Err(error)) = self.owed_zeros.take().map(|span| self.backend.clear(span)) {
            self.lost = Some(Error::new(ErrorKind::DeviceLost, error.to_string()));
        }
    }

    /// A new watch, which is told when the device is lost.
    pub fn watch(&mut self) -> Arc<Watch> {
        let watch = Arc::default();
        self.watches.retain(|watch| watch.strong_count() > 0);
        self.watches.push(Arc::downgrade(&watch));
        watch
    }

    pub fn note_loss(&mut self, error: &Error) {
        self.lost = (error.kind() == ErrorKind::DeviceLost).then(|| error.clone());
    }

    pub fn reset_statistics(&mut self) {
        self.pool.peak = 0;
        self.pool.allocations = 0;
        self.launches.count = 0;
    }

    /// An `exported` block is not handed out again, since another library may go on using it.
    pub fn give_back(&mut self, block: Block, exported: bool) {
        if exported {
            self.pool.forget(block);
            self.backend.disown(block.allocation, true);
        } else {
            self.pool.give_back(&mut *self.backend, block);
        }
    }

    pub fn let_go(&mut self, shared: Arc<SharedBlock>) {
        if let Some(SharedBlock { block, exported }) = Arc::into_inner(shared) {
            self.give_back(block, exported.into_inner());
        }
    }

    /// Notes that `to` was written from `from`, or from the host, and whether all of it was.
    pub fn note_copy(&mut self, from: Option<&Spoilage>, to: &Spoilage, replaces: bool) -> Result<()> {
        if !self.ledger.is_tracking() {
            return Ok(());
        }
        self.ledger.note(&mut *self.backend, [LogEntry::copy(from, to, replaces)], None)
    }

    /// Shows what is left to show: printed lines, and faults that nobody asked for.
    pub fn wind_up(&mut self) -> Result<()> {
        if self.lost.is_none() && self.ledger.is_waiting() && !cfg!(target_family = "wasm") {
            let last = self.ledger.close(&mut *self.backend, None)?;
            self.backend.flush()?;
            while let Some(download) = self.ledger.settle(last)? {
                download.wait();
            }
        }
        self.ledger.log_unseen();
        Ok(())
    }
}

impl Drop for Queue {
    fn drop(&mut self) {
        _ = self.wind_up();
        self.release();
        self.ledger.allocations().for_each(|allocation| self.backend.free(allocation));
    }
}
