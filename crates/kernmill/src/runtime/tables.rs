//! Buffers that a device keeps for the library's operations, such as a transform's roots.
//!
//! It keeps only their memory, since a buffer would keep the device itself alive.

use std::collections::VecDeque;
use std::sync::Arc;

use super::buffer::Origin;
use super::pool::Lent;
use super::queue::Queue;
use super::recording::recorder;
use crate::{Buffer, Device, Element, Result};

/// Beyond either, the least recently used go. The latest few stay whatever their size.
const MOST_TABLES: usize = 256;
const MOST_BYTES: usize = 256 << 20;
const ALWAYS_KEPT: usize = 8;

/// What it is, the size of its numbers, and all else that it depends on.
pub type Key = (&'static str, usize, Vec<usize>);

/// Each with its bytes, the latest first.
#[derive(Default)]
pub struct Tables(VecDeque<(Key, Arc<Lent>, usize)>);

impl Queue {
    /// Drops the tables, and gives all idle memory back to the driver.
    pub fn release(&mut self) {
        self.keep_tables(0);
        self.pool.release(&mut *self.backend);
    }

    fn keep_tables(&mut self, count: usize) {
        for (_, block, _) in self.tables.0.split_off(count.min(self.tables.0.len())) {
            self.let_go(block);
        }
    }
}

impl Device {
    /// The new buffer that `make` gave for this key, now or before. It must not be written.
    pub(crate) fn table<T: Element>(
        &self,
        key: Key,
        make: impl FnOnce() -> Result<Buffer<T>>,
    ) -> Result<Buffer<T>> {
        let known = {
            let tables = &mut self.queue().tables.0;
            tables.iter().position(|(own, ..)| *own == key).and_then(|at| tables.remove(at))
        };
        let (key, block, bytes) = match known {
            Some(known) => known,
            None => {
                let mut made = recorder::unrecorded(make)?;
                let Some(block) = made.share() else { return Ok(made) };
                (key, block, made.len() * size_of::<T>())
            }
        };
        let table = Buffer::over(
            self,
            block.block.allocation,
            0,
            bytes / size_of::<T>(),
            Origin::Lent(Some(block.clone())),
        );
        let (queue, mut total) = (&mut *self.queue(), 0);
        queue.tables.0.push_front((key, block, bytes));
        let fitting = queue.tables.0.iter().take(MOST_TABLES).take_while(|(.., bytes)| {
            total += bytes;
            total <= MOST_BYTES
        });
        queue.keep_tables(fitting.count().max(ALWAYS_KEPT));
        Ok(table)
    }
}
