//! Ranks a tile of keys by one byte, stably, in a workgroup of 256.
//!
//! Each of the eight warps has one stretch of the tile, and thread `d` keeps the counts of the digit `d`.

use super::Ranking;
use crate::ops::numbers::Integer;
use crate::ops::scan::scan_threads;
use crate::{Atomic, Device, device, subgroup, workgroup};

/// The most keys of a tile that one thread has.
pub const MOST_ITEMS: usize = 32;
/// The bytes of shared memory beside the tile.
const TABLE_BYTES: usize = 12 << 10;

/// How many keys each thread can have, if each takes `bytes` of shared memory.
pub fn most_items(device: &Device, bytes: usize) -> usize {
    ((device.limits().shared_bytes().min(48 << 10) - TABLE_BYTES) / (256 * bytes)).min(MOST_ITEMS)
}

#[device]
pub fn digit<W: Integer>(bits: W, ranking: Ranking<W>, shift: u32) -> usize {
    ((ranking.rank(bits) >> shift).cast::<u32>() & 255) as usize
}

/// Where in the tile this thread's key `item` is, of the `items` that each has.
#[device]
pub fn place_of(item: usize, items: usize) -> usize {
    let thread = workgroup::thread_index();
    32 * (thread / 32 * items + item) + thread % 32
}

/// The keys of one digit, in the sorted tile.
pub struct DigitRun {
    pub start: u32,
    pub len: u32,
}

/// The shared memory that ranking needs.
#[derive(Clone, Copy)]
pub struct Counters<'a> {
    /// For each warp and digit: first a count, and then the next free place in the tile.
    next: &'a [[Atomic<u32>; 256]; 8],
    masks: &'a [[Atomic<u32>; 32]; 8],
}

#[device]
impl Counters<'_> {
    pub fn new() -> Self {
        let next = workgroup::shared::<[[Atomic<u32>; 256]; 8]>();
        let masks = workgroup::shared::<[[Atomic<u32>; 32]; 8]>();
        Self { next, masks }
    }

    /// Gives `put` each of this thread's items with its place in the sorted tile, and returns the run of this thread's digit.
    #[inline(always)]
    pub fn rank(
        self,
        scan_scratch: &mut [u32; 512],
        (items, has_subgroups): (usize, bool),
        digit_of: impl Fn(usize) -> usize,
        mut put: impl FnMut(usize, u32),
    ) -> DigitRun {
        let Self { next, masks } = self;
        let thread = workgroup::thread_index();
        let warp = thread / 32;
        #[unroll]
        for item in 0..items {
            next[warp][digit_of(item)].fetch_add(1);
        }
        workgroup::barrier();

        // Scan the counts, by digit and then by warp.
        let counts: [u32; 8] = std::array::from_fn(|warp| next[warp][thread].load());
        let len: u32 = counts.iter().sum();
        let start = scan_threads(scan_scratch, len, thread, 0, |a: u32, b: u32| a + b).exclusive;
        let mut place = start;
        #[unroll]
        for (own, count) in next.iter().zip(counts) {
            own[thread].store(place);
            place += count;
        }
        workgroup::barrier();

        if has_subgroups && subgroup::size() == 32 {
            #[unroll]
            for item in 0..items {
                put(item, rank_by_ballot(&next[warp], digit_of(item)));
            }
        } else {
            #[unroll]
            for item in 0..items {
                put(item, rank_by_masks(&next[warp], &masks[warp], digit_of(item)));
            }
        }
        DigitRun { start, len }
    }

    /// Makes them ready for another tile. A barrier must come before it, and it ends with one.
    pub fn clear(self) {
        #[unroll]
        for own in self.next {
            own[workgroup::thread_index()].store(0);
        }
        workgroup::barrier();
    }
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
