//! A merge sort of whole rows in shared memory.
//!
//! A thread keeps its keys, and works out only where they belong. When two sorted runs are merged, a key's new
//! place is its old one plus how many keys of the other run go before it.

use super::{Ranking, Trip};
use crate::ops::numbers::Integer;
use crate::{Device, Element, Grid, Result, kernel, workgroup};

const MOST_ITEMS: usize = 16;

pub fn longest<W>(device: &Device) -> usize {
    1 << (device.limits().shared_bytes() / size_of::<W>()).min(256 * MOST_ITEMS).ilog2()
}

/// Each thread has `items` keys. Places within the tile are `u32`s, since no range analysis can follow them through a merge.
#[kernel(workgroup = 256)]
#[allow(clippy::needless_range_loop)]
fn sort_merge<B: Integer, W: Integer, V: Element>(
    keys: &[B],
    values: &[V],
    sorted: &mut [B],
    moved: &mut [V],
    [len, share, levels]: [u32; 3],
    #[constant] ranking: Ranking<W>,
    #[constant] (items, has_values): (usize, bool),
) {
    let ranks = workgroup::shared_slice::<W>(256 * items);
    let first = workgroup::index() * share as usize;
    let count = (share as usize).min(keys.len() - first) as u32;
    let own = |item: usize| (256 * item + workgroup::thread_index()) as u32;
    let start = |item: usize| own(item) / len.max(1) * len;
    let bits: [W; MOST_ITEMS] = std::array::from_fn(|item| {
        // SAFETY: the workgroup has `count` keys, and at least one.
        unsafe { *keys.get_unchecked(first + own(item).min(count - 1) as usize) }.cast()
    });
    let mut places: [u32; MOST_ITEMS] = std::array::from_fn(|item| own(item) - start(item));
    for level in 0..levels {
        #[unroll]
        for item in 0..items {
            if own(item) < count {
                let at = start(item) + places[item];
                // SAFETY: a place is within its row, and the rows are within the tile.
                unsafe { *ranks.get_unchecked_mut(at as usize) = ranking.rank(bits[item]) };
            }
        }
        workgroup::barrier();
        let run = 1u32 << level;
        let mut found = [0u32; MOST_ITEMS];
        for halving in 0..level + 1 {
            #[unroll]
            for item in 0..items {
                let other = ((places[item] >> level) ^ 1) << level;
                let tried = found[item] + (run >> halving);
                let exists = own(item) < count && tried <= run && other + tried <= len;
                let at = if exists { start(item) + other + tried - 1 } else { 0 };
                // SAFETY: as above.
                let rank = unsafe { *ranks.get_unchecked(at as usize) };
                let mine = ranking.rank(bits[item]);
                let is_later = places[item] & run != 0;
                if exists & ((rank < mine) | is_later & (rank == mine)) {
                    found[item] = tried;
                }
            }
        }
        #[unroll]
        for item in 0..items {
            places[item] = places[item] - (places[item] & run) + found[item];
        }
        workgroup::barrier();
    }
    #[unroll]
    for item in 0..items {
        if own(item) < count {
            let to = first + (start(item) + places[item]) as usize;
            sorted[to] = bits[item].cast();
            if has_values {
                moved[to] = values[first + own(item) as usize];
            }
        }
    }
}

pub fn launch<B: Integer, W: Integer, V: Element>(trip: Trip<B, W, V>) -> Result<()> {
    let Trip { keys, values, sorted, moved, len, ranking } = trip;
    let items = len.div_ceil(256).next_power_of_two().max(4);
    let (share, levels, form) =
        (256 * items / len * len, len.next_power_of_two().ilog2(), (items, !moved.is_empty()));
    sort_merge(keys, values, sorted, moved, [len as u32, share as u32, levels], ranking, form)
        .launch(Grid::workgroups(keys.len().div_ceil(share)))
}
