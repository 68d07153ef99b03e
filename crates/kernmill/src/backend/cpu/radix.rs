//! A stable radix sort of one row, from the lowest byte to the highest.

use crate::backend::parallel;

const DIGITS: usize = 256;

/// For one part of the row: how many of its items have each digit, or else where the next of them goes.
type Bins = [usize; DIGITS];

/// `spare` is as long as `items`, and a rank has so many `bytes`. The row is cut into a part for each of `threads`.
pub fn sort<T: Copy + Send + Sync>(
    threads: usize,
    items: &mut [T],
    spare: &mut [T],
    bytes: usize,
    rank: impl Fn(&T) -> u64 + Sync,
) {
    assert_eq!(items.len(), spare.len());
    if items.is_sorted_by_key(&rank) {
        return;
    }
    let part_len = items.len().div_ceil(threads);
    let mut bins = vec![[0; DIGITS]; items.len().div_ceil(part_len)];
    let (mut from, mut to) = (&mut *items, &mut *spare);
    let mut is_in_spare = false;
    for byte in 0..bytes {
        let digit = |item: &T| usize::from((rank(item) >> (8 * byte)) as u8);
        parallel::for_each_of(from.chunks(part_len).zip(&mut bins), threads, |(part, bins)| {
            bins.fill(0);
            part.iter().for_each(|item| bins[digit(item)] += 1);
        });
        if bins.iter().map(|bins| bins[digit(&from[0])]).sum::<usize>() == from.len() {
            continue;
        }
        counts_to_places(&mut bins);
        let start = to.as_mut_ptr().expose_provenance();
        parallel::for_each_of(from.chunks(part_len).zip(&mut bins), threads, |(part, places)| {
            for item in part {
                let place = &mut places[digit(item)];
                // SAFETY: the same digits were counted above, so each item gets a place of its own within `to`.
                unsafe { std::ptr::with_exposed_provenance_mut::<T>(start).add(*place).write(*item) };
                *place += 1;
            }
        });
        (from, to) = (to, from);
        is_in_spare = !is_in_spare;
    }
    if is_in_spare {
        items.copy_from_slice(spare);
    }
}

/// The items go in the order of their digits, and then of their parts.
fn counts_to_places(parts: &mut [Bins]) {
    let mut place = 0;
    for digit in 0..DIGITS {
        for bins in &mut *parts {
            place += std::mem::replace(&mut bins[digit], place);
        }
    }
}
