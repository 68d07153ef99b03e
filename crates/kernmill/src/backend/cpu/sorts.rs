//! Sorting by std, with rows or the parts of a long row spread over the cores.

use super::heap;
use crate::backend::{Sorting, parallel};
use crate::support::memory;
use crate::{Number, Result};

/// A core takes at least so many keys at a time.
const SHARE: usize = 1 << 14;

/// Sorts each row stably. std's sort finds the sorted parts of a row, and only merges them.
fn by_rows<T: Send>(
    threads: usize,
    items: &mut [T],
    len: usize,
    rank: impl Fn(&T) -> u64 + Sync,
) -> Result<()> {
    // std's sort takes scratch memory of at most the size of what it sorts.
    heap::ensure_room(size_of::<T>() * items.len().min(threads.saturating_mul(len)))?;
    let share = SHARE.next_multiple_of(len);
    let parts = threads / (items.len() / len);
    if parts > 1 && len >= 2 * SHARE {
        let parts = items.chunks_mut(len).flat_map(|row| row.chunks_mut(len.div_ceil(parts)));
        parallel::for_each_of(parts, threads, |part| part.sort_by_key(&rank));
    }
    parallel::for_each_of(items.chunks_mut(share), threads, |rows| {
        rows.chunks_mut(len).for_each(|row| row.sort_by_key(&rank));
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
        return by_rows(threads, sorted, len, rank);
    }
    heap::ensure_room(keys.len().saturating_mul(size_of::<(B, u32)>()))?;
    let mut pairs = memory::with_capacity(keys.len())?;
    pairs.extend(keys.chunks(len).flat_map(|row| row.iter().copied().zip(0u32..)));
    by_rows(threads, &mut pairs, len, |(bits, _)| rank(bits))?;
    for ((key, index), pair) in sorted.iter_mut().zip(indices).zip(pairs) {
        (*key, *index) = pair;
    }
    Ok(())
}
