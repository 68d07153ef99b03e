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

/// Each thread has `items` keys.
#[kernel(workgroup = 256)]
#[allow(clippy::needless_range_loop)]
fn sort_merge<B: Integer, W: Integer, V: Element>(
    keys: &[B],
    values: &[V],
    sorted: &mut [B],
    moved: &mut [V],
    [len, share, levels]: [usize; 3],
    #[constant] ranking: Ranking<W>,
    #[constant] (items, has_values): (usize, bool),
) {
    let (ranks, first) = (workgroup::shared_slice::<W>(256 * items), workgroup::index() * share);
    let (count, own) = (share.min(keys.len() - first), |item: usize| 256 * item + workgroup::thread_index());
    let start = |item: usize| own(item) / len.max(1) * len;
    let bits: [W; MOST_ITEMS] = std::array::from_fn(|item| {
        // SAFETY: the workgroup has `count` keys, and at least one.
        unsafe { *keys.get_unchecked(first + own(item).min(count - 1)) }.cast()
    });
    let mut places: [usize; MOST_ITEMS] = std::array::from_fn(|item| own(item) - start(item));
    for level in 0..levels {
        #[unroll]
        for item in 0..items {
            if own(item) < count {
                // SAFETY: a place is within its row, and the rows are within the tile.
                unsafe { *ranks.get_unchecked_mut(start(item) + places[item]) = ranking.rank(bits[item]) };
            }
        }
        workgroup::barrier();
        let (run, mut found) = (1 << level, [0; MOST_ITEMS]);
        for halving in 0..level + 1 {
            #[unroll]
            for item in 0..items {
                let (other, tried) = (((places[item] >> level) ^ 1) << level, found[item] + (run >> halving));
                let exists = own(item) < count && tried <= run && other + tried <= len;
                // SAFETY: as above.
                let rank =
                    unsafe { *ranks.get_unchecked(if exists { start(item) + other + tried - 1 } else { 0 }) };
                let (mine, is_later) = (ranking.rank(bits[item]), places[item] & run != 0);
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
            let to = first + start(item) + places[item];
            sorted[to] = bits[item].cast();
            if has_values {
                moved[to] = values[first + own(item)];
            }
        }
    }
}

pub fn launch<B: Integer, W: Integer, V: Element>(trip: Trip<B, W, V>) -> Result<()> {
    let Trip { keys, values, sorted, moved, len, ranking } = trip;
    let items = len.div_ceil(256).next_power_of_two().max(4);
    let (share, levels, form) =
        (256 * items / len * len, len.next_power_of_two().ilog2(), (items, !moved.is_empty()));
    sort_merge(keys, values, sorted, moved, [len, share, levels as usize], ranking, form)
        .launch(Grid::workgroups(keys.len().div_ceil(share)))
}
