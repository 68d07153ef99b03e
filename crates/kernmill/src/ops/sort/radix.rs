//! One byte of a radix sort, in which no workgroup waits for another.
//!
//! One kernel counts the digits in each span of a row, a scan turns the counts into places, and a second kernel
//! moves the keys there. That sorts a tile in shared memory first, so that it writes runs and not single keys.

use super::{Ranking, Trip};
use crate::ops::Scan;
use crate::ops::numbers::Integer;
use crate::ops::scan::{scan_threads, unchanged};
use crate::{Atomic, Element, Feature, Grid, Result, device, kernel, subgroup, workgroup};

/// The most keys of a tile that one thread has.
const MOST_ITEMS: usize = 32;
/// A span has about so many bytes of keys, which keeps the counts to a thirty-second of them.
const SPAN: usize = 32 << 10;
/// The bytes of shared memory beside the tile.
const TABLES: usize = 12 << 10;

#[derive(Clone, Copy, Element)]
#[repr(u8)]
enum Cargo {
    None,
    /// Values pass through shared memory with their keys.
    Values,
    /// They are too large for that, and their indices do.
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
    [len, turns]: [usize; 2],
    shift: u32,
    #[constant] ranking: Ranking<W>,
    #[constant] items: usize,
) {
    let pooled = workgroup::shared::<[Atomic<u32>; 256]>();
    let ([span, row], [spans, _], t) = (workgroup::position(), workgroup::count(), workgroup::thread_index());
    for turn in 0..turns {
        let at = |item: usize| ((span * turns + turn) * items + item) * 256 + t;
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
                pooled[digit(bits.cast(), ranking, shift)].fetch_add(1);
            }
        }
    }
    workgroup::barrier();
    counts[(256 * row + t) * spans + span] = pooled[t].load();
}

/// Takes the next place of `digit` for each thread of a team of 32, in the order of the threads. The team is one
/// subgroup, in that order too, since the compiler numbers threads by their lanes.
#[device]
fn seat_by_ballot(next: &[Atomic<u32>; 256], digit: usize) -> u32 {
    let (lane, mut peers) = (workgroup::thread_index() as u32 % 32, u32::MAX);
    #[unroll]
    for bit in 0..8 {
        let is_set = digit & (1 << bit) != 0;
        peers &= subgroup::ballot(is_set)[0] ^ if is_set { 0 } else { u32::MAX };
    }
    let (earlier, last) = ((peers & ((1 << lane) - 1)).count_ones(), (31 - peers.leading_zeros()) & 31);
    let first = if lane == last { next[digit].fetch_add(earlier + 1) } else { 0 };
    subgroup::shuffle(first, last as usize) + earlier
}

/// The same, without subgroups. The team has a mask of its threads for each value of each half of a digit.
#[device]
fn seat_by_masks(next: &[Atomic<u32>; 256], masks: &[Atomic<u32>; 32], digit: usize) -> u32 {
    let (own, low, high) =
        (1 << (workgroup::thread_index() % 32), &masks[digit % 16], &masks[16 + digit / 16]);
    low.fetch_xor(own);
    high.fetch_xor(own);
    workgroup::barrier();
    let (peers, first) = (low.load() & high.load(), next[digit].load());
    workgroup::barrier();
    low.fetch_xor(own);
    high.fetch_xor(own);
    let earlier = (peers & (own - 1)).count_ones();
    if earlier == 0 {
        next[digit].store(first + peers.count_ones());
    }
    first + earlier
}

/// Each team has one stretch of a tile, and each thread keeps the books of one digit. The end of the last tile is
/// filled with keys that come last. A full tile has code of its own, without a branch for each key.
#[kernel(workgroup = 256)]
#[allow(clippy::needless_range_loop)]
fn sort_scatter<B: Integer, W: Integer, V: Element>(
    keys: &[B],
    values: &[V],
    places: &[u32],
    sorted: &mut [B],
    moved: &mut [V],
    [len, turns]: [usize; 2],
    shift: u32,
    #[constant] ranking: Ranking<W>,
    #[constant] (items, cargo, has_subgroups): (usize, Cargo, bool),
) {
    let (next, masks) =
        (workgroup::shared::<[[Atomic<u32>; 256]; 8]>(), workgroup::shared::<[[Atomic<u32>; 32]; 8]>());
    let (pooled, shifts) = (workgroup::shared::<[u32; 512]>(), workgroup::shared::<[u32; 256]>());
    let (tile, tile_values) =
        (workgroup::shared_slice::<W>(256 * items), workgroup::shared_slice::<V>(256 * items));
    let tile_indices = workgroup::shared_slice::<u32>(256 * items);
    let ([span, row], [spans, _], t) = (workgroup::position(), workgroup::count(), workgroup::thread_index());
    let (team, mut place) = (t / 32, places[(256 * row + t) * spans + span]);
    for turn in 0..turns.min(len.div_ceil(256 * items) - span * turns) {
        let start = (span * turns + turn) * 256 * items;
        let (first, count, at) =
            (row * len + start, len - start, |item: usize| 32 * (team * items + item) + t % 32);
        let load = |is_full: bool| {
            let (mut own, mut carried) = ([ranking.last; MOST_ITEMS], [tile_values[0]; MOST_ITEMS]);
            #[unroll]
            for item in 0..items {
                if is_full || at(item) < count {
                    // SAFETY: it is within the row.
                    unsafe {
                        own[item] = keys.get_unchecked(first + at(item)).cast();
                        if matches!(cargo, Cargo::Values) {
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
            next[team][digit(own[item], ranking, shift)].fetch_add(1);
        }
        workgroup::barrier();

        let counts: [u32; 8] = std::array::from_fn(|team| next[team][t].load());
        let total: u32 = counts.iter().sum();
        let (mut seat, _) = scan_threads(pooled, total, t, 0, |a: u32, b: u32| a + b);
        (shifts[t], place) = (place.wrapping_sub(seat), place + total);
        #[unroll]
        for team in 0..8 {
            next[team][t].store(seat);
            seat += counts[team];
        }
        workgroup::barrier();

        let mut stash = |item: usize, seat: u32| {
            // SAFETY: each key has a seat of its own in the tile.
            unsafe {
                *tile.get_unchecked_mut(seat as usize) = own[item];
                match cargo {
                    Cargo::None => {}
                    Cargo::Values => *tile_values.get_unchecked_mut(seat as usize) = carried[item],
                    Cargo::Indices => *tile_indices.get_unchecked_mut(seat as usize) = at(item) as u32,
                }
            }
        };
        if has_subgroups && subgroup::size() == 32 {
            #[unroll]
            for item in 0..items {
                stash(item, seat_by_ballot(&next[team], digit(own[item], ranking, shift)));
            }
        } else {
            #[unroll]
            for item in 0..items {
                stash(item, seat_by_masks(&next[team], &masks[team], digit(own[item], ranking, shift)));
            }
        }
        workgroup::barrier();

        let mut store = |is_full: bool| {
            #[unroll]
            for item in 0..items {
                let seat = 256 * item + t;
                // Another thread's recording may have changed the keys since they were counted.
                let place = shifts[digit(tile[seat], ranking, shift)].wrapping_add(seat as u32) as usize;
                let to = row * len + place.min(len - 1);
                if is_full || seat < count {
                    // SAFETY: it is within the row.
                    unsafe {
                        *sorted.get_unchecked_mut(to) = tile[seat].cast();
                        match cargo {
                            Cargo::None => {}
                            Cargo::Values => *moved.get_unchecked_mut(to) = tile_values[seat],
                            Cargo::Indices => {
                                *moved.get_unchecked_mut(to) = values[first + tile_indices[seat] as usize]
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
        for team in 0..8 {
            next[team][t].store(0);
        }
        workgroup::barrier();
    }
}

pub fn launch<B: Integer, W: Integer, V: Element>(trip: Trip<B, W, V>, byte: usize) -> Result<()> {
    let Trip { keys, values, sorted, moved, len, ranking } = trip;
    let (cargo, bytes) = match size_of::<V>() {
        _ if moved.is_empty() => (Cargo::None, 0),
        bytes @ (4 | 8) => (Cargo::Values, bytes),
        _ => (Cargo::Indices, 4),
    };
    let (device, bytes, shift) = (keys.device(), size_of::<W>() + bytes, 8 * byte as u32);
    let items = ((device.limits().shared_bytes().min(48 << 10) - TABLES) / (256 * bytes)).min(MOST_ITEMS);
    let turns = (SPAN / size_of::<B>()).div_ceil(256 * items);
    let (spans, rows) = (len.div_ceil(256 * items * turns), keys.len() / len);
    let (mut places, grid) = (device.allocate(256 * spans * rows)?, Grid::workgroups([spans, rows]));
    sort_count(keys, &mut places, [len, turns], shift, ranking, items).launch(grid)?;
    Scan::sum().unchecked().exclusive().row_len(256 * spans).run::<u32>((None, unchanged()), &mut places)?;
    let form = (items, cargo, device.supports(Feature::Subgroups));
    sort_scatter(keys, values, &places, sorted, moved, [len, turns], shift, ranking, form).launch(grid)
}
