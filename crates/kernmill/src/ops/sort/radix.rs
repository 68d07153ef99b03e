//! One pass of a least-significant-digit radix sort, on one byte. No workgroup waits for another.
//!
//! A row is cut into *spans*, one for each workgroup, and a span into tiles. One kernel makes a histogram of
//! each span's digits. An exclusive scan of those gives the offset at which each span's keys of each digit
//! go. A second kernel scatters the keys there. It first ranks each tile and sorts it in shared memory, so
//! that it writes runs and not single keys.

use super::{Ranking, SortPass};
use crate::ops::Scan;
use crate::ops::numbers::Integer;
use crate::ops::scan::{scan_threads, unchanged};
use crate::{Atomic, Element, Feature, Grid, Result, device, kernel, subgroup, workgroup};

/// The most keys of a tile that one thread has.
const MOST_ITEMS: usize = 32;
/// A span has about so many bytes of keys, so that its histogram is a thirty-second of its size.
const SPAN_BYTES: usize = 32 << 10;
/// The bytes of shared memory beside the tile.
const TABLE_BYTES: usize = 12 << 10;

/// What passes through shared memory with each key.
#[derive(Clone, Copy, Element)]
#[repr(u8)]
enum Payload {
    None,
    SortValues,
    /// Only the values' indices, for values whose size does not suit.
    Indices,
}

#[device]
fn digit<W: Integer>(bits: W, ranking: Ranking<W>, shift: u32) -> usize {
    ((ranking.rank(bits) >> shift).cast::<u32>() & 255) as usize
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

/// Gives each lane of a warp the next free place for its `digit`, in the order of the lanes. Ballots find a
/// lane's *peers*, which have the same digit, and the last of them reserves places for all. The compiler
/// numbers threads by their lanes, so a warp here is one subgroup of 32.
#[device]
fn rank_by_ballot(next: &[Atomic<u32>; 256], digit: usize) -> u32 {
    let lane = workgroup::thread_index() as u32 % 32;
    let mut peers = u32::MAX;
    #[unroll]
    for bit in 0..8 {
        let is_set = digit & (1 << bit) != 0;
        peers &= subgroup::ballot(is_set)[0] ^ if is_set { 0 } else { u32::MAX };
    }
    let earlier = (peers & ((1 << lane) - 1)).count_ones();
    let last = (31 - peers.leading_zeros()) & 31;
    let first = if lane == last { next[digit].fetch_add(earlier + 1) } else { 0 };
    subgroup::shuffle(first, last as usize) + earlier
}

/// The same, without subgroups. For each value of each nibble, the warp has a mask of the lanes whose digit
/// has it.
#[device]
fn rank_by_masks(next: &[Atomic<u32>; 256], masks: &[Atomic<u32>; 32], digit: usize) -> u32 {
    let own = 1 << (workgroup::thread_index() % 32);
    let low = &masks[digit % 16];
    let high = &masks[16 + digit / 16];
    low.fetch_xor(own);
    high.fetch_xor(own);
    workgroup::barrier();
    let peers = low.load() & high.load();
    let first = next[digit].load();
    workgroup::barrier();
    low.fetch_xor(own);
    high.fetch_xor(own);
    let earlier = (peers & (own - 1)).count_ones();
    if earlier == 0 {
        next[digit].store(first + peers.count_ones());
    }
    first + earlier
}

/// Each of the eight warps ranks one stretch of a tile, and thread `d` keeps the counts and offsets of the
/// digit `d`. The end of the last tile is filled with keys that sort last. A full tile has code of its own,
/// without a branch for each key.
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
    // For each warp and digit: first a count, and then the next free place in the tile.
    let next = workgroup::shared::<[[Atomic<u32>; 256]; 8]>();
    let masks = workgroup::shared::<[[Atomic<u32>; 32]; 8]>();
    let scan_scratch = workgroup::shared::<[u32; 512]>();
    // For each digit: from a key's place in the sorted tile to its place in the row.
    let displacements = workgroup::shared::<[u32; 256]>();
    let tile = workgroup::shared_slice::<W>(256 * items);
    let tile_values = workgroup::shared_slice::<V>(256 * items);
    let tile_indices = workgroup::shared_slice::<u32>(256 * items);
    let [span, row] = workgroup::position();
    let [spans, _] = workgroup::count();
    let thread = workgroup::thread_index();
    let warp = thread / 32;
    let mut offset = offsets[(256 * row + thread) * spans + span];
    for iteration in 0..tiles_in_span.min(len.div_ceil(256 * items) - span * tiles_in_span) {
        let start = (span * tiles_in_span + iteration) * 256 * items;
        let first = row * len + start;
        let count = len - start;
        let at = |item: usize| 32 * (warp * items + item) + thread % 32;

        // Load the tile, and count each warp's digits.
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
        #[unroll]
        for item in 0..items {
            next[warp][digit(own[item], ranking, shift)].fetch_add(1);
        }
        workgroup::barrier();

        // Scan the counts, by digit and then by warp.
        let counts: [u32; 8] = std::array::from_fn(|warp| next[warp][thread].load());
        let total: u32 = counts.iter().sum();
        let mut place = scan_threads(scan_scratch, total, thread, 0, |a: u32, b: u32| a + b).exclusive;
        (displacements[thread], offset) = (offset.wrapping_sub(place), offset + total);
        #[unroll]
        for warp in 0..8 {
            next[warp][thread].store(place);
            place += counts[warp];
        }
        workgroup::barrier();

        // Rank each key, and put it in its place in the tile.
        let mut put = |item: usize, place: u32| {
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
        if has_subgroups && subgroup::size() == 32 {
            #[unroll]
            for item in 0..items {
                put(item, rank_by_ballot(&next[warp], digit(own[item], ranking, shift)));
            }
        } else {
            #[unroll]
            for item in 0..items {
                put(item, rank_by_masks(&next[warp], &masks[warp], digit(own[item], ranking, shift)));
            }
        }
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
        #[unroll]
        for warp in 0..8 {
            next[warp][thread].store(0);
        }
        workgroup::barrier();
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
    let tile_bytes = device.limits().shared_bytes().min(48 << 10) - TABLE_BYTES;
    let items = (tile_bytes / (256 * (size_of::<W>() + payload_bytes))).min(MOST_ITEMS);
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
