//! Which of a recording's blocks a new buffer can have.

use std::collections::VecDeque;
use std::sync::Arc;

use crate::runtime::pool::SharedBlock;

/// Nothing tells when a block's last buffer is dropped, so those in use must be looked through. That is done once so many bytes have
/// been asked for, for each of them. The time then stays linear, and no more than that is wasted.
const BYTES_PER_LOOK: usize = 1 << 10;

/// Blocks are known by their numbers.
#[derive(Default)]
pub struct Reuse {
    /// In the order in which they were handed out.
    in_use: Vec<usize>,
    /// Those of each size, with the smallest size first.
    free: Vec<(usize, VecDeque<usize>)>,
    bytes_since_look: usize,
}

impl Reuse {
    /// The smallest free block that suits, and of those the one that has waited longest.
    pub fn take(&mut self, blocks: &[Arc<SharedBlock>], bytes: usize) -> Option<usize> {
        self.bytes_since_look = self.bytes_since_look.saturating_add(bytes.max(BYTES_PER_LOOK));
        if self.bytes_since_look >= self.in_use.len() * BYTES_PER_LOOK {
            self.bytes_since_look = 0;
            for number in std::mem::take(&mut self.in_use) {
                match Arc::strong_count(&blocks[number]) {
                    1 => self.free_of_size(blocks[number].block.bytes).push_back(number),
                    _ => self.in_use.push(number),
                }
            }
        }
        let first = self.free.partition_point(|&(size, _)| size < bytes);
        let suitable = self.free[first..].iter_mut().take_while(|(size, _)| size / 2 <= bytes.max(256));
        suitable.map(|(_, numbers)| numbers).find_map(VecDeque::pop_front)
    }

    pub fn hand_out(&mut self, number: usize) {
        self.in_use.push(number);
    }

    fn free_of_size(&mut self, size: usize) -> &mut VecDeque<usize> {
        let at = self.free.partition_point(|&(other, _)| other < size);
        if self.free.get(at).is_none_or(|&(other, _)| other != size) {
            self.free.insert(at, (size, VecDeque::new()));
        }
        &mut self.free[at].1
    }
}
