//! Which of a recording's blocks a new buffer can have.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::runtime::pool::SharedBlock;

/// Nothing tells when a block's last buffer is dropped, so those in use must be looked through. That is done once so many bytes have
/// been asked for, for each of them. The time then stays linear, and no more than that is wasted.
const BYTES_PER_LOOK: usize = 1 << 10;

/// Blocks are known by their numbers, and by the turns at which they were last handed out.
#[derive(Default)]
pub struct Reuse {
    turns: usize,
    /// Each has its turn and its number.
    in_use: Vec<(usize, usize)>,
    /// The numbers, by size and then by turn.
    free: BTreeMap<(usize, usize), usize>,
    bytes_since_look: usize,
}

impl Reuse {
    /// The smallest free block that suits, and of those the one that has waited longest.
    pub fn take(&mut self, blocks: &[Arc<SharedBlock>], bytes: usize) -> Option<usize> {
        self.bytes_since_look = self.bytes_since_look.saturating_add(bytes.max(BYTES_PER_LOOK));
        if self.bytes_since_look >= self.in_use.len() * BYTES_PER_LOOK {
            self.bytes_since_look = 0;
            let freed = self.in_use.extract_if(.., |(_, number)| Arc::strong_count(&blocks[*number]) == 1);
            self.free.extend(freed.map(|(turn, number)| ((blocks[number].block.bytes, turn), number)));
        }
        let (&key, _) = self.free.range((bytes, 0)..(bytes.max(256).saturating_mul(2), usize::MAX)).next()?;
        self.free.remove(&key)
    }

    pub fn hand_out(&mut self, number: usize) {
        self.turns += 1;
        self.in_use.push((self.turns, number));
    }
}
