//! One workgroup's part of a scan.

use super::chain::look_back;
use crate::{Atomic, Element, device, kernel, workgroup};

/// No thread has more fours.
const MOST_ROUNDS: usize = 8;

/// What a tile does about those before it in its row.
#[derive(Clone, Copy, PartialEq, Element)]
#[repr(u8)]
pub enum Carry {
    None,
    /// It only writes its total to `carries`.
    Wanted,
    /// Their total is in `carries`.
    Given,
    Chained,
}

#[derive(Clone, Copy, Element)]
#[repr(C)]
pub struct Form {
    pub carry: Carry,
    /// The last step to each result is also taken by `checked`, for its faults.
    pub checked: bool,
    pub exclusive: bool,
    pub in_place: bool,
    /// A tile has several rows.
    pub segmented: bool,
    /// Each tile starts on a multiple of four.
    pub wide: bool,
}

/// Combines each thread's `own` with those of the `reach` threads before it. It gives what the thread before
/// got, and what the last one did. The threads are a power of two, and `shared` has two places for each.
#[device]
pub fn scan_threads<T: Element>(
    shared: &mut [T],
    mut own: T,
    reach: usize,
    identity: T,
    operator: impl Fn(T, T) -> T,
) -> (T, T) {
    let ([threads], t) = (workgroup::size(), workgroup::thread_index());
    let levels = threads.trailing_zeros().div_ceil(2) as usize;
    #[unroll]
    for level in 0..levels {
        let (half, distance) = (level % 2 * threads, 1 << (2 * level));
        shared[half + t] = own;
        workgroup::barrier();
        #[unroll]
        for k in 1..4 {
            let earlier = shared[half + t.max(k * distance) - k * distance];
            if k * distance <= reach {
                own = operator(earlier, own);
            }
        }
    }
    let half = levels % 2 * threads;
    shared[half + t] = own;
    workgroup::barrier();
    let (before, last) = (shared[half + t.max(1) - 1], shared[half + threads - 1]);
    workgroup::barrier();
    (if t == 0 { identity } else { before }, last)
}

/// In each round neighbouring threads take neighbouring fours. The fours' totals then change hands, so that a
/// thread has `rounds` of them that follow one another.
///
/// `stride` is the elements from one line of the grid to the next.
#[kernel]
#[allow(clippy::needless_range_loop)]
pub fn scan_tiles<X: Element, T: Element>(
    x: &[X],
    widen: impl Fn(X) -> T,
    out: &mut [T],
    carries: &mut [T],
    slots: &[Atomic<u64>],
    operator: impl Fn(T, T) -> T,
    checked: impl Fn(T, T) -> T,
    identity: T,
    [total, len, stride]: [usize; 3],
    #[constant] form: Form,
    #[constant] [rounds, words]: [usize; 2],
) {
    let ([threads], [tile, line], t) = (workgroup::size(), workgroup::position(), workgroup::thread_index());
    let (shared, size) = (workgroup::shared_slice::<T>(threads * rounds.max(2)), 4 * rounds * threads);
    let start = line * stride + tile * size;
    let count = (stride - tile * size).min(total - start).min(size);
    let (first, is_whole) = (if form.wide { start / 4 * 4 } else { start }, form.wide && count % 4 == 0);
    // Adds `later`, which stands for the `span` elements up to `last`, unless a row starts among those.
    let restarts = |last: usize, span: usize| form.segmented && last % len.max(1) < span;
    let extend = |earlier: T, later: T, last: usize, span: usize| {
        operator(if restarts(last, span) { identity } else { earlier }, later)
    };

    // SAFETY: the tile's `count` elements are within both, and `x` is empty only if it is not read.
    let load = |at: usize| unsafe {
        if form.in_place { *out.get_unchecked(first + at) } else { widen(*x.get_unchecked(first + at)) }
    };
    let mut fours = [[identity; 4]; MOST_ROUNDS];
    if is_whole {
        #[unroll]
        for round in 0..rounds {
            let four = round * threads + t;
            let loaded: [T; 4] = std::array::from_fn(|j| load(4 * four.min(count / 4 - 1) + j));
            fours[round] = if 4 * four < count { loaded } else { [identity; 4] };
        }
    } else {
        #[unroll]
        for k in 0..4 * rounds {
            let at = 4 * (k / 4 * threads + t) + k % 4;
            let loaded = load(at.min(count - 1));
            fours[k / 4][k % 4] = if at < count { loaded } else { identity };
        }
    }
    #[unroll]
    for round in 0..rounds {
        let (four, mut sum) = (round * threads + t, fours[round][0]);
        #[unroll]
        for j in 1..4 {
            sum = extend(sum, fours[round][j], 4 * four + j, 1);
        }
        shared[four] = sum;
    }
    workgroup::barrier();

    let sums: [T; MOST_ROUNDS] =
        std::array::from_fn(|k| if k < rounds { shared[rounds * t + k] } else { identity });
    let mut own = sums[0];
    #[unroll]
    for k in 1..rounds {
        own = extend(own, sums[k], 4 * (rounds * t + k) + 3, 4);
    }
    workgroup::barrier();
    let reach = if form.segmented { (4 * rounds * (t + 1) - 1) % len.max(1) / (4 * rounds) } else { t };
    let (before, whole) = scan_threads(shared, own, reach, identity, &operator);
    let carry = match form.carry {
        Carry::None => identity,
        Carry::Given => carries[workgroup::index()],
        Carry::Chained => look_back(slots, words, shared, whole, identity, &operator),
        Carry::Wanted => {
            if t == 0 {
                carries[workgroup::index()] = whole;
            }
            return;
        }
    };
    own = before;
    #[unroll]
    for k in 0..rounds {
        // The carry is the largest, so it is rounded into each four only once.
        shared[rounds * t + k] = operator(carry, own);
        own = extend(own, sums[k], 4 * (rounds * t + k) + 3, 4);
    }
    workgroup::barrier();

    #[unroll]
    for round in 0..rounds {
        let (four, mut results) = (round * threads + t, [identity; 4]);
        let mut sum = shared[four];
        #[unroll]
        for j in 0..4 {
            let earlier = if restarts(4 * four + j, 1) { identity } else { sum };
            sum = operator(earlier, fours[round][j]);
            // An exclusive scan has no use for a row's last total, which need not fit.
            if form.checked && !(form.exclusive && (tile * size + 4 * four + j + 1) % len.max(1) == 0) {
                checked(earlier, fours[round][j]);
            }
            results[j] = if form.exclusive { earlier } else { sum };
        }
        if 4 * four + 4 <= count {
            #[unroll]
            for j in 0..4 {
                // SAFETY: as above.
                unsafe { *out.get_unchecked_mut(first + 4 * four + j) = results[j] };
            }
        } else if 4 * four < count {
            #[unroll]
            for j in 0..3 {
                if 4 * four + j < count {
                    // SAFETY: as above.
                    unsafe { *out.get_unchecked_mut(first + 4 * four + j) = results[j] };
                }
            }
        }
    }
}
