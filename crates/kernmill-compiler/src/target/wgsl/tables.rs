//! Constant tables that are too large to be locals.
//!
//! Each thread has a copy of a local table. naga allows one 2,047 entries, and WebKit allows a function 8,192 bytes of
//! variables. So all but the small ones are packed into one buffer, which is group 1, and are read by `table_word`.

use super::{Dialect, WgslWriter};
use crate::ir::*;
use crate::target::put;

/// The bytes of the largest table that stays a local, where a driver may turn it into selects.
const LARGEST_LOCAL: u64 = 256;
/// The bytes of all the tables that do.
pub const ALL_LOCAL: u64 = 1024;

#[derive(Default)]
pub struct Tables {
    /// The buffer's contents, in whole vectors of four.
    pub words: Vec<u32>,
    /// If set, the kernel's own buffers left no storage binding, and each run of so many words is a uniform.
    pub uniform_words: Option<usize>,
    /// Each table in the buffer, with its first word.
    pub starts: Vec<(MemoryId, usize)>,
}

impl Tables {
    pub(super) fn of(kernel: &Kernel, dialect: Dialect) -> Self {
        let mut tables = Self::default();
        let mut local_bytes = 0;
        let mut storage_bindings = 0;
        for id in kernel.accessed() {
            let Memory { space, bytes, .. } = &kernel[id];
            match space {
                Space::Table(_) if *bytes <= LARGEST_LOCAL.min(ALL_LOCAL - local_bytes) => {
                    local_bytes += bytes
                }
                Space::Table(entries) => {
                    tables.starts.push((id, tables.words.len()));
                    let parts = bytes / 4 / entries.len() as u64;
                    let words =
                        entries.iter().flat_map(|bits| (0..parts).map(move |k| (bits >> (32 * k)) as u32));
                    tables.words.extend(words);
                }
                Space::Buffer { .. } | Space::Page => storage_bindings += 1,
                Space::Shared | Space::Private => {}
            }
        }
        tables.words.resize(tables.words.len().next_multiple_of(4), 0);
        tables.uniform_words =
            (storage_bindings >= dialect.storage_bindings).then_some(dialect.uniform_bytes / 4);
        tables
    }

    /// The words of each binding.
    pub fn bindings(&self) -> impl Iterator<Item = &[u32]> {
        self.words.chunks(self.uniform_words.unwrap_or(usize::MAX))
    }

    pub(super) fn start(&self, table: MemoryId) -> Option<usize> {
        self.starts.iter().find(|(id, _)| *id == table).map(|&(_, start)| start)
    }
}

impl WgslWriter<'_> {
    pub(super) fn declare_tables(&mut self) {
        let Some(&(first, _)) = self.tables.starts.first() else { return };
        self.listing.locate(self.kernel[first].position);
        put!(self, "// The kernel's large constant tables, which are not part of this text.");
        let Some(run) = self.tables.uniform_words else {
            put!(self, "@group(1) @binding(0) var<storage, read> tables: array<u32>;");
            return put!(self, "fn table_word(at: u32) -> u32 {{ return tables[at]; }}");
        };
        let vectors = Vec::from_iter(self.tables.bindings().map(|words| words.len() / 4));
        for (k, len) in vectors.iter().enumerate() {
            put!(self, "@group(1) @binding({k}) var<uniform> tables{k}: array<vec4<u32>, {len}>;");
        }
        put!(self, "fn table_word(at: u32) -> u32 {{");
        for k in 0..vectors.len() {
            let start = k * run;
            let end = (k + 1) * run;
            put!(self, "  if (at < {end}u) {{ return tables{k}[(at - {start}u) / 4u][at % 4u]; }}");
        }
        put!(self, "  return 0u;\n}}");
    }
}
