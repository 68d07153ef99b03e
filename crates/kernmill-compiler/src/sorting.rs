//! Stable sorts for short lists, which all share one copy of the algorithm.
//!
//! std's sorts are instantiated again for each element type and comparison, which would lengthen every user's build.

use std::cmp::Ordering;

use smallvec::SmallVec;

pub fn sort<T: Ord>(items: &mut [T]) {
    sort_by(items, T::cmp);
}

/// Leaves one of each item, in order.
pub fn sort_and_dedup<T: Ord>(items: &mut Vec<T>) {
    sort(items);
    items.dedup();
}

pub fn sort_by_key<T, K: Ord>(items: &mut [T], key: impl Fn(&T) -> K) {
    sort_by(items, |a, b| key(a).cmp(&key(b)));
}

pub fn sort_by<T>(items: &mut [T], compare: impl Fn(&T, &T) -> Ordering) {
    for (place, &other) in swaps(items.len(), &|a, b| compare(&items[a], &items[b])).iter().enumerate() {
        items.swap(place, other);
    }
}

/// What to swap each place with, from the first place on.
fn swaps(len: usize, compare: &dyn Fn(usize, usize) -> Ordering) -> SmallVec<[usize; 24]> {
    let mut sources = SmallVec::<[usize; 24]>::from_iter(0..len);
    sources.sort_by(|&a, &b| compare(a, b));
    for place in 0..len {
        // An item that began at an earlier place has been swapped out of it.
        while sources[place] < place {
            sources[place] = sources[sources[place]];
        }
    }
    sources
}
