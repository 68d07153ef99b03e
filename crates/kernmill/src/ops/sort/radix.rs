//! One pass of a least-significant-digit radix sort, on one byte. No workgroup waits for another.
//!
//! A row is cut into *spans*, one for each workgroup, and a span into tiles. One kernel makes a histogram of
//! each span's digits. An exclusive scan of those gives the offset at which each span's keys of each digit
//! go. A second kernel scatters the keys there. It first ranks each tile and sorts it in shared memory, so
//! that it writes runs and not single keys.

use super::tile::{Counters, MOST_ITEMS, digit, most_items, place_of};
use super::{Ranking, SortPass};
use crate::ops::Scan;
use crate::ops::numbers::Integer;
use crate::ops::scan::unchanged;
use crate::{Atomic, Element, Feature, Grid, Result, kernel, workgroup};

/// A span has about so many bytes of keys, so that its histogram is a thirty-second of its size.
const SPAN_BYTES: usize = 32 << 10;

/// What passes through shared memory with each key.
#[derive(Clone, Copy, Element)]
#[repr(u8)]
enum Payload {
    None,
    SortValues,
    /// Only the values' indices, for values whose size does not suit.
    Indices,
}

/// The counts lie by row, then by digit, then by span.
#[kernel(workgroup = 256)]
fn sort_count<B: Integer, W: Integer>(
    keys: &[B],
    counts: &mut [u32],
    [len, tiles_in_span]: [usize; 2],
    shift: u32,
    #[constant] ranking: Ranking<W>,
    #[constant] items: usize,
) {
    let histogram = workgroup::shared::<[Atomic<u32>; 256]>();
    let [span, row] = workgroup::position();
    let [spans, _] = workgroup::count();
    let thread = workgroup::thread_index();
    for tile in 0..tiles_in_span {
        let at = |item: usize| ((span * tiles_in_span + tile) * items + item) * 256 + thread;
        let own: [B; MOST_ITEMS] = std::array::from_fn(|item| {
            if item < items {
                // SAFETY: it is within the row.
                unsafe { *keys.get_unchecked(row * len + at(item).min(len - 1)) }
            } else {
                B::ZERO
            }
        });
        #[unroll]
        for (item, bits) in own.into_iter().enumerate().take(items) {
            if at(item) < len {
                histogram[digit(bits.cast(), ranking, shift)].fetch_add(1);
            }
        }
    }
    workgroup::barrier();
    counts[(256 * row + thread) * spans + span] = histogram[thread].load();
}

/// Thread `d` keeps the offset of the digit `d`. The end of the last tile is filled with keys that sort last. A full tile has
/// code of its own, without a branch for each key.
#[kernel(workgroup = 256)]
#[allow(clippy::needless_range_loop)]
fn sort_scatter<B: Integer, W: Integer, V: Element>(
    keys: &[B],
    values: &[V],
    offsets: &[u32],
    sorted: &mut [B],
    moved: &mut [V],
    [len, tiles_in_span]: [usize; 2],
    shift: u32,
    #[constant] ranking: Ranking<W>,
    #[constant] (items, payload, has_subgroups): (usize, Payload, bool),
) {
    let counters = Counters::new();
    let scan_scratch = workgroup::shared::<[u32; 512]>();
    // For each digit: from a key's place in the sorted tile to its place in the row.
    let displacements = workgroup::shared::<[u32; 256]>();
    let tile = workgroup::shared_slice::<W>(256 * items);
    let tile_values = workgroup::shared_slice::<V>(256 * items);
    let tile_indices = workgroup::shared_slice::<u32>(256 * items);
    let [span, row] = workgroup::position();
    let [spans, _] = workgroup::count();
    let thread = workgroup::thread_index();
    let mut offset = offsets[(256 * row + thread) * spans + span];
    for iteration in 0..tiles_in_span.min(len.div_ceil(256 * items) - span * tiles_in_span) {
        let start = (span * tiles_in_span + iteration) * 256 * items;
        let first = row * len + start;
        let count = len - start;
        let at = |item: usize| place_of(item, items);

        // Load the tile.
        let load = |is_full: bool| {
            // Any value serves to fill the array.
            let placeholder = tile_values[0];
            let mut own = [ranking.last; MOST_ITEMS];
            let mut carried = [placeholder; MOST_ITEMS];
            #[unroll]
            for item in 0..items {
                if is_full || at(item) < count {
                    // SAFETY: it is within the row.
                    unsafe {
                        own[item] = keys.get_unchecked(first + at(item)).cast();
                        if matches!(payload, Payload::SortValues) {
                            carried[item] = *values.get_unchecked(first + at(item));
                        }
                    }
                }
            }
            (own, carried)
        };
        let (own, carried) = if count >= 256 * items { load(true) } else { load(false) };

        // Rank each key, and put it in its place in the tile.
        let put = |item: usize, place: u32| {
            // SAFETY: each key has a place of its own in the tile.
            unsafe {
                *tile.get_unchecked_mut(place as usize) = own[item];
                match payload {
                    Payload::None => {}
                    Payload::SortValues => *tile_values.get_unchecked_mut(place as usize) = carried[item],
                    Payload::Indices => *tile_indices.get_unchecked_mut(place as usize) = at(item) as u32,
                }
            }
        };
        let digit_of = |item: usize| digit(own[item], ranking, shift);
        let run = counters.rank(scan_scratch, (items, has_subgroups), digit_of, put);
        (displacements[thread], offset) = (offset.wrapping_sub(run.start), offset + run.len);
        workgroup::barrier();

        // Scatter the sorted tile.
        let mut store = |is_full: bool| {
            #[unroll]
            for item in 0..items {
                let place = 256 * item + thread;
                // The place is clamped, since another thread's recording may have changed the keys after they
                // were counted.
                let in_row =
                    displacements[digit(tile[place], ranking, shift)].wrapping_add(place as u32) as usize;
                let to = row * len + in_row.min(len - 1);
                if is_full || place < count {
                    // SAFETY: it is within the row.
                    unsafe {
                        *sorted.get_unchecked_mut(to) = tile[place].cast();
                        match payload {
                            Payload::None => {}
                            Payload::SortValues => *moved.get_unchecked_mut(to) = tile_values[place],
                            Payload::Indices => {
                                *moved.get_unchecked_mut(to) = values[first + tile_indices[place] as usize]
                            }
                        }
                    }
                }
            }
        };
        if count >= 256 * items {
            store(true)
        } else {
            store(false)
        }
        counters.clear();
    }
}

pub fn launch<B: Integer, W: Integer, V: Element>(pass: SortPass<B, W, V>, byte: usize) -> Result<()> {
    let SortPass { keys, values, sorted, moved, len, ranking } = pass;
    let device = keys.device();
    let (payload, payload_bytes) = match size_of::<V>() {
        _ if moved.is_empty() => (Payload::None, 0),
        bytes @ (4 | 8) => (Payload::SortValues, bytes),
        _ => (Payload::Indices, 4),
    };
    let items = most_items(device, size_of::<W>() + payload_bytes);
    let tiles_in_span = (SPAN_BYTES / size_of::<B>()).div_ceil(256 * items);
    let spans = len.div_ceil(256 * items * tiles_in_span);
    let rows = keys.len() / len;
    let grid = Grid::workgroups([spans, rows]);
    let shift = 8 * byte as u32;

    let mut offsets = device.allocate(256 * spans * rows)?;
    sort_count(keys, &mut offsets, [len, tiles_in_span], shift, ranking, items).launch(grid)?;
    Scan::sum().unchecked().exclusive().row_len(256 * spans).run::<u32>(None, unchanged(), &mut offsets)?;
    let constants = (items, payload, device.supports(Feature::Subgroups));
    sort_scatter(keys, values, &offsets, sorted, moved, [len, tiles_in_span], shift, ranking, constants)
        .launch(grid)
}
