//! A merge sort of whole rows in shared memory.
//!
//! A thread keeps its keys in registers, and works out only where they belong. Each level merges pairs of
//! sorted runs. A key's new place in its pair is its place in its own run, plus how many keys of the other
//! run go before it, which a binary search finds.

use super::{Ranking, SortPass};
use crate::ops::numbers::Integer;
use crate::{Device, Element, Grid, Result, kernel, workgroup};

const MOST_ITEMS: usize = 16;

pub fn longest_row<W>(device: &Device) -> usize {
    1 << (device.limits().shared_bytes() / size_of::<W>()).min(256 * MOST_ITEMS).ilog2()
}

/// A workgroup sorts `tile_len` keys, which are whole rows of `len`, and each thread has `items` of them.
/// Places within the tile are `u32`s, since no range analysis could follow a `usize` through a merge to
/// narrow it.
#[kernel(workgroup = 256)]
#[allow(clippy::needless_range_loop)]
fn sort_merge<B: Integer, W: Integer, V: Element>(
    keys: &[B],
    values: &[V],
    sorted: &mut [B],
    moved: &mut [V],
    [len, tile_len, levels]: [u32; 3],
    #[constant] ranking: Ranking<W>,
    #[constant] (items, has_values): (usize, bool),
) {
    let ranks = workgroup::shared_slice::<W>(256 * items);
    let first = workgroup::index() * tile_len as usize;
    let count = (tile_len as usize).min(keys.len() - first) as u32;
    let index = |item: usize| (256 * item + workgroup::thread_index()) as u32;
    let row_start = |item: usize| index(item) / len.max(1) * len;
    let bits: [W; MOST_ITEMS] = std::array::from_fn(|item| {
        // SAFETY: the workgroup has `count` keys, and at least one.
        unsafe { *keys.get_unchecked(first + index(item).min(count - 1) as usize) }.cast()
    });
    let mut places: [u32; MOST_ITEMS] = std::array::from_fn(|item| index(item) - row_start(item));
    for level in 0..levels {
        #[unroll]
        for item in 0..items {
            if index(item) < count {
                let at = row_start(item) + places[item];
                // SAFETY: a place is within its row, and the rows are within the tile.
                unsafe { *ranks.get_unchecked_mut(at as usize) = ranking.rank(bits[item]) };
            }
        }
        workgroup::barrier();
        let run = 1u32 << level;
        let mut preceding = [0u32; MOST_ITEMS];
        for halving in 0..level + 1 {
            #[unroll]
            for item in 0..items {
                let other_run = ((places[item] >> level) ^ 1) << level;
                let tried = preceding[item] + (run >> halving);
                let exists = index(item) < count && tried <= run && other_run + tried <= len;
                let at = if exists { row_start(item) + other_run + tried - 1 } else { 0 };
                // SAFETY: as above.
                let rank = unsafe { *ranks.get_unchecked(at as usize) };
                let own_rank = ranking.rank(bits[item]);
                // Among equal keys, those of the first run go first, which makes the sort stable.
                let is_in_second_run = places[item] & run != 0;
                if exists & ((rank < own_rank) | is_in_second_run & (rank == own_rank)) {
                    preceding[item] = tried;
                }
            }
        }
        #[unroll]
        for item in 0..items {
            places[item] = places[item] - (places[item] & run) + preceding[item];
        }
        workgroup::barrier();
    }
    #[unroll]
    for item in 0..items {
        if index(item) < count {
            let to = first + (row_start(item) + places[item]) as usize;
            sorted[to] = bits[item].cast();
            if has_values {
                moved[to] = values[first + index(item) as usize];
            }
        }
    }
}

pub fn launch<B: Integer, W: Integer, V: Element>(pass: SortPass<B, W, V>) -> Result<()> {
    let SortPass { keys, values, sorted, moved, len, ranking } = pass;
    let items = len.div_ceil(256).next_power_of_two().max(4);
    let tile_len = 256 * items / len * len;
    let levels = len.next_power_of_two().ilog2();
    let has_values = !moved.is_empty();
    sort_merge(
        keys,
        values,
        sorted,
        moved,
        [len as u32, tile_len as u32, levels],
        ranking,
        (items, has_values),
    )
    .launch(Grid::workgroups(keys.len().div_ceil(tile_len)))
}
