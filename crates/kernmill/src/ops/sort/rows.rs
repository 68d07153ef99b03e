//! A radix sort of whole rows in shared memory, with a workgroup for each row.

use super::tile::{Counters, MOST_ITEMS, digit, most_items, place_of};
use super::{Ranking, SortPass};
use crate::ops::numbers::Integer;
use crate::{Device, Element, Feature, Grid, Result, kernel, workgroup};

/// Each byte of a key costs a scan of all the counters, which only a long row repays.
pub fn suits<B, W>(device: &Device, len: usize, has_values: bool) -> bool {
    let bytes = size_of::<W>() + if has_values { size_of::<u32>() } else { 0 };
    len > 128 * size_of::<B>().max(2) && items(len) <= most_items(device, bytes)
}

/// Beyond four it is even, so that fewer kernels are compiled.
fn items(len: usize) -> usize {
    len.div_ceil(256).next_multiple_of(if len > 1024 { 2 } else { 1 })
}

/// The end of the tile is filled with keys that sort last.
#[kernel(workgroup = 256)]
#[allow(clippy::needless_range_loop)]
fn sort_rows<B: Integer, W: Integer, V: Element>(
    keys: &[B],
    values: &[V],
    sorted: &mut [B],
    moved: &mut [V],
    len: usize,
    #[constant] ranking: Ranking<W>,
    #[constant] (items, has_values, has_subgroups): (usize, bool, bool),
) {
    let counters = Counters::new();
    let scan_scratch = workgroup::shared::<[u32; 512]>();
    let tile = workgroup::shared_slice::<W>(256 * items);
    let tile_origins = workgroup::shared_slice::<u32>(256 * items);
    let first = workgroup::index() * len;
    let mut own = [ranking.last; MOST_ITEMS];
    // Where in the row each of those was at first.
    let mut origins = [0u32; MOST_ITEMS];
    #[unroll]
    for item in 0..items {
        let at = place_of(item, items);
        let key: W = keys[first + at.min(len - 1)].cast();
        (own[item], origins[item]) = (if at < len { key } else { ranking.last }, at as u32);
    }
    #[unroll(never)]
    for byte in 0..const { size_of::<B>() as u32 } {
        let put = |item: usize, place: u32| {
            // SAFETY: each key has a place of its own in the tile.
            unsafe {
                *tile.get_unchecked_mut(place as usize) = own[item];
                if has_values {
                    *tile_origins.get_unchecked_mut(place as usize) = origins[item];
                }
            }
        };
        counters.rank(scan_scratch, (items, has_subgroups), |item| digit(own[item], ranking, 8 * byte), put);
        workgroup::barrier();
        #[unroll]
        for item in 0..items {
            own[item] = tile[place_of(item, items)];
            if has_values {
                origins[item] = tile_origins[place_of(item, items)];
            }
        }
        counters.clear();
    }
    #[unroll]
    for item in 0..items {
        let at = place_of(item, items);
        if at < len {
            sorted[first + at] = own[item].cast();
            if has_values {
                moved[first + at] = values[first + (origins[item] as usize).min(len - 1)];
            }
        }
    }
}

pub fn launch<B: Integer, W: Integer, V: Element>(pass: SortPass<B, W, V>) -> Result<()> {
    let SortPass { keys, values, sorted, moved, len, ranking } = pass;
    let constants = (items(len), !moved.is_empty(), keys.device().supports(Feature::Subgroups));
    sort_rows(keys, values, sorted, moved, len, ranking, constants).launch(Grid::workgroups(keys.len() / len))
}
