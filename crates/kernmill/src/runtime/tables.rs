//! Buffers that a device keeps for the library's operations, such as a transform's roots.
//!
//! It keeps only their memory, since a buffer would keep the device itself alive.

use std::collections::VecDeque;
use std::sync::Arc;

use super::buffer::Origin;
use super::pool::SharedBlock;
use super::queue::Queue;
use super::recording::unrecorded;
use crate::{Buffer, Device, Element, Result};

/// Beyond either, the least recently used go. The latest few stay whatever their size.
const MOST_TABLES: usize = 256;
const MOST_BYTES: usize = 256 << 20;
const ALWAYS_KEPT: usize = 8;

#[derive(PartialEq)]
struct TableKey {
    name: &'static str,
    element_bytes: usize,
    parameters: Vec<usize>,
}

struct CachedTable {
    key: TableKey,
    memory: Arc<SharedBlock>,
    len: usize,
}

/// The latest is first.
#[derive(Default)]
pub struct TableCache(VecDeque<CachedTable>);

impl Queue {
    /// Drops the tables, and gives all idle memory back to the driver.
    pub fn release(&mut self) {
        self.keep_tables(0);
        self.pool.release(&mut *self.backend);
    }

    fn keep_tables(&mut self, count: usize) {
        for table in self.tables.0.split_off(count.min(self.tables.0.len())) {
            self.let_go(table.memory);
        }
    }

    fn add_table(&mut self, table: CachedTable) {
        self.tables.0.push_front(table);
        let mut bytes = 0;
        let fitting = self.tables.0.iter().take(MOST_TABLES).take_while(|table| {
            bytes += table.len * table.key.element_bytes;
            bytes <= MOST_BYTES
        });
        self.keep_tables(fitting.count().max(ALWAYS_KEPT));
    }
}

impl Device {
    /// The new buffer that `make` gave, now or before, for this name, size of element and `parameters`. It
    /// must not be written.
    pub(crate) fn table<T: Element>(
        &self,
        name: &'static str,
        parameters: &[usize],
        make: impl FnOnce() -> Result<Buffer<T>>,
    ) -> Result<Buffer<T>> {
        let key = TableKey { name, element_bytes: size_of::<T>(), parameters: parameters.to_vec() };
        let known = {
            let tables = &mut self.queue().tables.0;
            tables.iter().position(|table| table.key == key).and_then(|at| tables.remove(at))
        };
        let table = match known {
            Some(known) => known,
            None => {
                let mut made = unrecorded(make)?;
                let Some(memory) = made.share() else { return Ok(made) };
                CachedTable { key, memory, len: made.len() }
            }
        };
        let origin = Origin::Shared(Some(table.memory.clone()));
        let buffer = Buffer::over(self, table.memory.block.allocation, 0, table.len, origin);
        self.queue().add_table(table);
        Ok(buffer)
    }
}
