//! Finding the first `k` keys of each row in a sort's order, without sorting the rest.
//!
//! A workgroup does a short row by *radix select*. It finds the rank of the `k`th key a byte at a time, by histograms, and then
//! keeps those before it, and the earliest of its equals.
//!
//! A long row is read only once. It is cut into *chunks*, and the first key of each in that order is its *leader*. Only the chunks
//! of the first `k` leaders can hold any of the first `k` keys, so the same search runs on the leaders, and then on those chunks.

use super::Ranking;
use crate::ops::numbers::Integer;
use crate::ops::scan::scan_threads;
use crate::{Atomic, Buffer, Grid, Number, Result, Slice, kernel, thread, workgroup};

/// Shorter rows share a workgroup in a merge sort.
const SHORTEST_ROW: usize = 512;
const MOST_WANTED: usize = 2048;

/// Whether this is faster than a sort.
pub fn suits(len: usize, k: usize) -> bool {
    len >= SHORTEST_ROW && (1..=MOST_WANTED.min(len / 8)).contains(&k)
}

/// Where the first `k` of each row of `len` keys are in their row, from its start to its end.
pub fn places<B: Integer, W: Integer>(
    keys: &Slice<B>,
    [len, k]: [usize; 2],
    ranking: Ranking<W>,
) -> Result<Buffer<u32>> {
    let device = keys.device();
    let rows = keys.len() / len;
    if len <= (64 * k).max(2048) {
        let mut places = device.allocate(rows * k)?;
        select_in_rows(keys, [len, k], ranking, &mut places).launch(Grid::workgroups(rows))?;
        return Ok(places);
    }
    let chunk_len = (len / k).isqrt().next_power_of_two().clamp(16, 4096);
    let chunks = len.div_ceil(chunk_len);
    let chunk_threads = (chunk_len / 8).clamp(8, 32);
    let mut leaders = device.allocate::<W>(rows * chunks)?;
    select_leaders(keys, [len, chunks], ranking, [chunk_len, chunk_threads], &mut leaders)
        .launch(Grid::workgroups([chunks.div_ceil(256 / chunk_threads), rows]))?;
    let chosen = places::<W, W>(&leaders, [chunks, k], ranking)?;

    let mut candidates = device.allocate::<W>(rows * k * chunk_len)?;
    select_chunks(keys, &chosen, [len, k], ranking.last, &mut candidates).launch([chunk_len, k, rows])?;
    let mut places = places::<W, W>(&candidates, [k * chunk_len, k], ranking)?;
    select_places(&chosen, [k, chunk_len], &mut places).launch_each()?;
    Ok(places)
}

#[kernel(workgroup = 256)]
fn select_in_rows<B: Integer, W: Integer>(
    keys: &[B],
    [len, k]: [usize; 2],
    #[constant] ranking: Ranking<W>,
    places: &mut [u32],
) {
    let histogram = workgroup::shared::<[Atomic<u32>; 256]>();
    let scratch = workgroup::shared::<[u32; 512]>();
    let found = workgroup::shared::<[u32; 2]>();
    let (row, thread) = (workgroup::index(), workgroup::thread_index());
    // SAFETY: it is within the row.
    let rank = |at: usize| ranking.rank(unsafe { *keys.get_unchecked(row * len + at) }.cast());
    let mut sum_before = |own: u32| scan_threads(scratch, own, thread, 0, |a: u32, b: u32| a + b).exclusive;

    // The bytes of the last wanted rank so far, and how many keys that start with those are wanted.
    let (mut last, mut wanted) = (W::ZERO, k as u32);
    for byte in (0..size_of::<B>() as u32).rev() {
        for at in (thread..len).step_by(256) {
            let start = rank(at) >> (8 * byte);
            if start >> 8 == last {
                histogram[(start.cast::<u32>() & 255) as usize].fetch_add(1);
            }
        }
        workgroup::barrier();
        let count = histogram[thread].swap(0);
        let before = sum_before(count);
        if before < wanted && wanted - before <= count {
            *found = [thread as u32, wanted - before];
        }
        workgroup::barrier();
        (last, wanted) = (last << 8 | found[0].cast::<W>(), found[1]);
    }

    // Each thread takes one stretch of the row, so that the places stay in order.
    let stretch = len.div_ceil(256);
    let own = || thread * stretch..len.min((thread + 1) * stretch);
    let mut earlier = sum_before(own().filter(|&at| rank(at) < last).count() as u32);
    let mut equal = sum_before(own().filter(|&at| rank(at) == last).count() as u32);
    for at in own() {
        let to = (earlier + equal.min(wanted)) as usize;
        let own_rank = rank(at);
        if (own_rank < last || own_rank == last && equal < wanted) && to < k {
            places[row * k + to] = at as u32;
        }
        earlier += u32::from(own_rank < last);
        equal += u32::from(own_rank == last);
    }
}

/// So many `chunk_threads` share each chunk.
#[kernel(workgroup = 256)]
fn select_leaders<B: Integer, W: Integer>(
    keys: &[B],
    [len, chunks]: [usize; 2],
    #[constant] ranking: Ranking<W>,
    #[constant] [chunk_len, chunk_threads]: [usize; 2],
    leaders: &mut [W],
) {
    let shared = workgroup::shared::<[W; 256]>();
    let ([group, row], thread) = (workgroup::position(), workgroup::thread_index());
    let chunk = (256 * group + thread) / chunk_threads;
    let first_of = |a: W, b: W| if ranking.rank(b) < ranking.rank(a) { b } else { a };
    let mut leader = ranking.last;
    #[unroll(8)]
    for step in 0..chunk_len / chunk_threads {
        // The row's last key, which is in its last chunk, stands for any beyond it.
        let at = (chunk * chunk_len + step * chunk_threads + thread % chunk_threads).min(len - 1);
        // SAFETY: it is within the row.
        leader = first_of(leader, unsafe { *keys.get_unchecked(row * len + at) }.cast());
    }
    shared[thread] = leader;
    workgroup::barrier();
    if thread % chunk_threads == 0 && chunk < chunks {
        leaders[row * chunks + chunk] =
            (1..chunk_threads).map(|other| shared[(thread + other) % 256]).fold(leader, first_of);
    }
}

/// The grid runs along a chunk, then over a row's `chosen` ones, and then over the rows. A row's last chunk is filled up with `last`.
#[kernel]
fn select_chunks<B: Integer, W: Integer>(
    keys: &[B],
    chosen: &[u32],
    [len, k]: [usize; 2],
    last: W,
    candidates: &mut [W],
) {
    let ([along, number, row], [chunk_len, _, _]) = (thread::position(), thread::extent());
    let at = chosen[row * k + number] as usize * chunk_len + along;
    candidates[thread::index()] = if at < len { keys[row * len + at].cast() } else { last };
}

/// From places among the candidates to those in the row.
#[kernel]
fn select_places(chosen: &[u32], [k, chunk_len]: [usize; 2], places: &mut [u32]) {
    let (i, place) = (thread::index(), places[thread::index()] as usize);
    places[i] = (chosen[i / k * k + place / chunk_len] as usize * chunk_len + place % chunk_len) as u32;
}
