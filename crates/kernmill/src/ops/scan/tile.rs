//! The scan of one tile, by one workgroup.
//!
//! 1. Neighbouring threads load neighbouring vec4s, so that the loads are coalesced, and reduce each vec4.
//! 2. Those totals change hands through shared memory, so that each thread has a run of consecutive ones to
//!    reduce.
//! 3. The workgroup scans the threads' totals, and finds its *carry*: the total of the tiles before it in its
//!    row.
//! 4. Each vec4's prefix goes back to the thread that loaded it, which scans its four elements and stores
//!    them.

use super::look_back::{Board, look_back};
use crate::{Atomic, Element, device, kernel, workgroup};

/// No thread holds more vec4s.
const MOST_VEC4S: usize = 8;

/// Where a tile's carry comes from.
#[derive(Clone, Copy, PartialEq, Element)]
#[repr(u8)]
pub enum Carry {
    /// A row is at most one tile.
    None,
    /// It is not known yet. The tile only writes its own total to `carries`.
    Wanted,
    /// It is in `carries`.
    Given,
    /// The tile waits for earlier ones, by [`look_back`].
    LookBack,
    /// The same, but it waits only so long.
    LookBackOrFallBack,
}

/// What is compiled in about a scan.
#[derive(Clone, Copy, Element)]
#[repr(C)]
pub struct ScanMode {
    pub carry: Carry,
    /// The last step to each result is also taken by the checked operator, for its faults.
    pub checked: bool,
    pub exclusive: bool,
    pub in_place: bool,
    /// A tile has several rows.
    pub segmented: bool,
    /// Each tile starts on a multiple of four.
    pub vec4: bool,
}

/// What [`scan_threads`] gives each thread.
pub struct WorkgroupScan<T> {
    /// The previous thread's inclusive result, or the identity in the first thread.
    pub exclusive: T,
    /// The last thread's inclusive result.
    pub total: T,
}

/// Combines each thread's `own` with those of the `reach` threads before it, by a radix-4 Hillis-Steele scan.
/// The threads are a power of two, and `shared` has two places for each, since it is double-buffered.
#[device]
pub fn scan_threads<T: Element>(
    shared: &mut [T],
    mut own: T,
    reach: usize,
    identity: T,
    operator: impl Fn(T, T) -> T,
) -> WorkgroupScan<T> {
    let [threads] = workgroup::size();
    let thread = workgroup::thread_index();
    let levels = threads.trailing_zeros().div_ceil(2) as usize;
    #[unroll]
    for level in 0..levels {
        let half = level % 2 * threads;
        let distance = 1 << (2 * level);
        shared[half + thread] = own;
        workgroup::barrier();
        #[unroll]
        for k in 1..4 {
            let earlier = shared[half + thread.max(k * distance) - k * distance];
            if k * distance <= reach {
                own = operator(earlier, own);
            }
        }
    }
    let half = levels % 2 * threads;
    shared[half + thread] = own;
    workgroup::barrier();
    let previous = shared[half + thread.max(1) - 1];
    let total = shared[half + threads - 1];
    workgroup::barrier();
    WorkgroupScan { exclusive: if thread == 0 { identity } else { previous }, total }
}

/// The total of a whole tile, combined in the order of steps 1 to 3, in few registers.
#[device]
fn total_of_tile<T: Element>(
    shared: &mut [T],
    element: impl Fn(usize) -> T,
    vec4s: usize,
    identity: T,
    operator: impl Fn(T, T) -> T,
) -> T {
    let thread = workgroup::thread_index();
    let of_vec4 = |i: usize| {
        let first = 4 * (vec4s * thread + i);
        (1..4).fold(element(first), |total, j| operator(total, element(first + j)))
    };
    let mut running = of_vec4(0);
    #[unroll(never)]
    for i in 1..vec4s {
        running = operator(running, of_vec4(i));
    }
    scan_threads(shared, running, thread, identity, &operator).total
}

/// The grid's x counts the tiles of a row. Its y counts rows, or runs of rows that share a tile, which start
/// `y_stride` elements apart. Each thread holds `vec4s` of the tile, and a `T` has `words`.
#[kernel]
#[allow(clippy::needless_range_loop)]
pub fn scan_tiles<X: Element, T: Element>(
    x: &[X],
    widen: impl Fn(X) -> T,
    out: &mut [T],
    carries: &mut [T],
    slots: &[Atomic<u64>],
    operator: impl Fn(T, T) -> T,
    checked_operator: impl Fn(T, T) -> T,
    identity: T,
    [len, row_len, y_stride]: [usize; 3],
    #[constant] mode: ScanMode,
    #[constant] [vec4s, words]: [usize; 2],
) {
    let [threads] = workgroup::size();
    let [tile, y] = workgroup::position();
    let thread = workgroup::thread_index();
    let shared = workgroup::shared_slice::<T>(threads * vec4s.max(2));
    let has_given_up = workgroup::shared::<Atomic<u32>>();
    let tile_len = 4 * vec4s * threads;
    let start = y * y_stride + tile * tile_len;
    let count = (y_stride - tile * tile_len).min(len - start).min(tile_len);
    // The rounding changes nothing, but shows the compiler the alignment.
    let first = if mode.vec4 { start / 4 * 4 } else { start };
    let is_whole_vec4s = mode.vec4 && count % 4 == 0;
    // Whether a row starts among the `span` elements that end at `last`.
    let restarts = |last: usize, span: usize| mode.segmented && last % row_len.max(1) < span;
    // `later` is the total of such a span. If a row starts in it, `earlier` belongs to another row.
    let extend = |earlier: T, later: T, last: usize, span: usize| {
        operator(if restarts(last, span) { identity } else { earlier }, later)
    };

    // Step 1.
    // SAFETY: the tile's `count` elements are within both, and `x` is empty only if it is not read.
    let load = |at: usize| unsafe {
        if mode.in_place { *out.get_unchecked(first + at) } else { widen(*x.get_unchecked(first + at)) }
    };
    let mut elements = [[identity; 4]; MOST_VEC4S];
    if is_whole_vec4s {
        #[unroll]
        for i in 0..vec4s {
            let vec4 = i * threads + thread;
            let loaded: [T; 4] = std::array::from_fn(|j| load(4 * vec4.min(count / 4 - 1) + j));
            elements[i] = if 4 * vec4 < count { loaded } else { [identity; 4] };
        }
    } else {
        #[unroll]
        for element in 0..4 * vec4s {
            let i = element / 4;
            let j = element % 4;
            let at = 4 * (i * threads + thread) + j;
            let loaded = load(at.min(count - 1));
            elements[i][j] = if at < count { loaded } else { identity };
        }
    }
    #[unroll]
    for i in 0..vec4s {
        let vec4 = i * threads + thread;
        let mut total = elements[i][0];
        #[unroll]
        for j in 1..4 {
            total = extend(total, elements[i][j], 4 * vec4 + j, 1);
        }
        shared[vec4] = total;
    }
    workgroup::barrier();

    // Step 2.
    let run = |i: usize| vec4s * thread + i;
    let totals: [T; MOST_VEC4S] = std::array::from_fn(|i| if i < vec4s { shared[run(i)] } else { identity });
    let mut running = totals[0];
    #[unroll]
    for i in 1..vec4s {
        running = extend(running, totals[i], 4 * run(i) + 3, 4);
    }
    workgroup::barrier();

    // Step 3. A thread reaches back only as far as the start of the row in which its run ends.
    let run_len = 4 * vec4s;
    let reach = if mode.segmented { (run_len * (thread + 1) - 1) % row_len.max(1) / run_len } else { thread };
    let scanned = scan_threads(shared, running, reach, identity, &operator);
    let carry = match mode.carry {
        Carry::None => identity,
        Carry::Given => carries[workgroup::index()],
        Carry::LookBack | Carry::LookBackOrFallBack => {
            let may_give_up = matches!(mode.carry, Carry::LookBackOrFallBack);
            let board = Board { slots, words, may_give_up, has_given_up };
            let total_of = |shared: &mut [T], earlier: usize| {
                let start = y * y_stride + earlier * tile_len;
                // SAFETY: an earlier tile of the row is whole, and a scan that may fall back is not in place.
                let element = |at: usize| widen(unsafe { *x.get_unchecked(start + at) });
                total_of_tile(shared, element, vec4s, identity, &operator)
            };
            look_back(board, shared, scanned.total, identity, &operator, total_of)
        }
        Carry::Wanted => {
            if thread == 0 {
                carries[workgroup::index()] = scanned.total;
            }
            return;
        }
    };

    // Step 4.
    running = scanned.exclusive;
    #[unroll]
    for i in 0..vec4s {
        // The carry is the largest term, so it is added last, and rounds each prefix only once.
        shared[run(i)] = operator(carry, running);
        running = extend(running, totals[i], 4 * run(i) + 3, 4);
    }
    workgroup::barrier();
    #[unroll]
    for i in 0..vec4s {
        let vec4 = i * threads + thread;
        let mut results = [identity; 4];
        let mut inclusive = shared[vec4];
        #[unroll]
        for j in 0..4 {
            let exclusive = if restarts(4 * vec4 + j, 1) { identity } else { inclusive };
            inclusive = operator(exclusive, elements[i][j]);
            // An exclusive scan has no use for a row's last total, which need not fit.
            let next_column = || (tile * tile_len + 4 * vec4 + j + 1) % row_len.max(1);
            if mode.checked && !(mode.exclusive && next_column() == 0) {
                checked_operator(exclusive, elements[i][j]);
            }
            results[j] = if mode.exclusive { exclusive } else { inclusive };
        }
        if 4 * vec4 + 4 <= count {
            #[unroll]
            for j in 0..4 {
                // SAFETY: as above.
                unsafe { *out.get_unchecked_mut(first + 4 * vec4 + j) = results[j] };
            }
        } else if 4 * vec4 < count {
            #[unroll]
            for j in 0..3 {
                if 4 * vec4 + j < count {
                    // SAFETY: as above.
                    unsafe { *out.get_unchecked_mut(first + 4 * vec4 + j) = results[j] };
                }
            }
        }
    }
}
