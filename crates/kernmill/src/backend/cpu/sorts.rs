//! Sorting, with rows or the parts of a long row spread over the cores.

use super::{heap, radix};
use crate::backend::{Sorting, parallel};
use crate::support::memory;
use crate::{Number, Result};

/// A core takes at least so many keys at a time.
const SHARE: usize = 1 << 14;

/// A row is sorted by radix if it has this many keys for each of their bytes, and otherwise by std.
const RADIX_KEYS_PER_BYTE: usize = 128;

/// Sorts each row stably, by ranks of so many `bytes`.
fn by_rows<T: Copy + Send + Sync>(
    threads: usize,
    items: &mut [T],
    len: usize,
    bytes: usize,
    rank: impl Fn(&T) -> u64 + Sync,
) -> Result<()> {
    let share = SHARE.next_multiple_of(len);
    if len < RADIX_KEYS_PER_BYTE * bytes {
        parallel::for_each_of(items.chunks_mut(share), threads, |rows| {
            rows.chunks_mut(len).for_each(|row| row.sort_by_key(&rank))
        });
        return Ok(());
    }
    // Either each thread takes a run of rows, or all of them share each row.
    let rows = items.len() / len;
    let sharers = if rows < threads { threads.min(len.div_ceil(SHARE)) } else { 1 };
    let share = if sharers > 1 { items.len() } else { share.max(rows.div_ceil(threads) * len) };
    let spare_len = items.len().div_ceil(share) * len;
    heap::ensure_room(spare_len.saturating_mul(size_of::<T>()))?;
    let mut spares = memory::with_capacity(spare_len)?;
    spares.extend_from_slice(&items[..spare_len]);
    parallel::for_each_of(items.chunks_mut(share).zip(spares.chunks_mut(len)), threads, |(rows, spare)| {
        rows.chunks_mut(len).for_each(|row| radix::sort(sharers, row, spare, bytes, &rank));
    });
    Ok(())
}

/// `indices` may be empty.
pub fn sort<B: Number>(
    threads: usize,
    sorting: &Sorting,
    keys: &[B],
    sorted: &mut [B],
    indices: &mut [u32],
) -> Result<()> {
    let len = sorting.len;
    let rank = |bits: &B| sorting.ranking.rank(bits.cast());
    if indices.is_empty() {
        sorted.copy_from_slice(keys);
        return by_rows(threads, sorted, len, size_of::<B>(), rank);
    }
    heap::ensure_room(keys.len().saturating_mul(size_of::<(B, u32)>()))?;
    let mut pairs = memory::with_capacity(keys.len())?;
    keys.chunks(len).for_each(|row| pairs.extend(row.iter().enumerate().map(|(k, &key)| (key, k as u32))));
    by_rows(threads, &mut pairs, len, size_of::<B>(), |(bits, _)| rank(bits))?;
    for ((key, index), pair) in sorted.iter_mut().zip(indices).zip(pairs) {
        (*key, *index) = pair;
    }
    Ok(())
}
