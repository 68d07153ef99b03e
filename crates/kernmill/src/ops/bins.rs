//! Binary search and histograms.
//!
//! A histogram counts by atomics. Where the row is long and the bins are few, each workgroup keeps a private
//! histogram in shared memory, and adds that to the global one at its end.

use super::numbers::{Integer, Unordered};
use super::validation::countable;
use crate::support::caller::attempt;
use crate::{Atomic, Element, Error, Grid, Number, Result, Slice, device, kernel, thread, workgroup};

/// So many bins fit in any device's shared memory.
const MOST_SHARED_BINS: usize = 4096;
/// The elements that one workgroup counts in shared memory.
const TILE_LEN: usize = 256 * 64;

/// Which end of a run of equal elements a search gives.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Side {
    /// The first of them.
    Left,
    /// The place after the last.
    Right,
}

/// For each of `values`, the index in `sorted` at which inserting it would keep that in ascending order, with
/// NaN last.
#[track_caller]
pub fn searchsorted<T: Number>(
    sorted: &Slice<T>,
    values: &Slice<T>,
    side: Side,
    out: &mut Slice<u32>,
) -> Result<()> {
    attempt("searchsorted", || {
        out.validate("out", values.device(), values.checked_len()?)?;
        search(sorted, values, 1, side, out)
    })
}

/// Searches for each of the `rows` of `values` in its own row of `sorted`.
pub fn search<T: Number>(
    sorted: &Slice<T>,
    values: &Slice<T>,
    rows: usize,
    side: Side,
    out: &mut Slice<u32>,
) -> Result<()> {
    let lens = [countable(sorted.len() / rows)?, values.len() / rows];
    search_rows(sorted, values, lens, side == Side::Right, out).launch_each()
}

/// `a < b`, in an order that has NaN last.
#[device]
fn precedes<T: Number>(a: T, b: T) -> bool {
    !a.is_unordered() && (b.is_unordered() || a < b)
}

#[kernel]
fn search_rows<T: Number>(
    sorted: &[T],
    values: &[T],
    [len, values_in_row]: [usize; 2],
    #[constant] right: bool,
    out: &mut [u32],
) {
    let i = thread::index();
    let value = values[i];
    let row = &sorted[i / values_in_row * len..][..len];
    out[i] =
        row.partition_point(|&own| if right { !precedes(value, own) } else { precedes(own, value) }) as u32;
}

/// Sets each `counts[k]` to how many elements of `x` are `k`. One that has no bin is a fault.
#[track_caller]
pub fn bincount<T: Integer>(x: &Slice<T>, counts: &mut Slice<u32>) -> Result<()> {
    attempt("bincount", || count(x, None, 1, counts))
}

/// Sets each `counts[k]` to how many elements of `x` are at least `edges[k]` and below the next edge. The
/// last bin takes its upper edge too, and NaN and all that is outside is left out. Edges that fall are a
/// fault.
#[track_caller]
pub fn histogram<T: Number>(x: &Slice<T>, edges: &Slice<T>, counts: &mut Slice<u32>) -> Result<()> {
    attempt("histogram", || {
        let bins = edges.checked_len()?.checked_sub(1).ok_or_else(|| Error::invalid("it needs an edge"))?;
        counts.validate("counts", edges.device(), bins)?;
        count(x, Some(edges), 1, counts)
    })
}

/// Counts each of the `rows` of `x` into its own row of `counts`. Without `edges`, each element is its own
/// bin.
pub fn count<T: Number>(
    x: &Slice<T>,
    edges: Option<&Slice<T>>,
    rows: usize,
    counts: &mut Slice<u32>,
) -> Result<()> {
    let len = countable(x.checked_len()? / rows)?;
    let bins = countable(counts.checked_len()? / rows)?;
    counts.validate("counts", x.device(), counts.len())?;
    counts.fill(0)?;
    if let Some(edges) = edges {
        histogram_edges(edges, counts).launch(bins)?;
    }
    let range = BinRange { last: (bins as f64 - 1.0).cast(), bins: bins as u32 };
    let has_edges = edges.is_some();
    let edges = edges.unwrap_or(x);
    if bins <= MOST_SHARED_BINS && len >= TILE_LEN {
        count_pooled(x, edges, has_edges, range, [len, bins], counts)
            .launch(Grid::workgroups([len.div_ceil(TILE_LEN), rows]))
    } else {
        count_each(x, edges, has_edges, range, [len, bins], counts).launch(x.len())
    }
}

/// Checks that the edges rise. It takes `_counts` so that its fault spoils them.
#[kernel]
fn histogram_edges<T: Number>(edges: &[T], _counts: &mut [u32]) {
    let low = edges[thread::index()];
    let high = edges[thread::index() + 1];
    assert!(
        !high.is_unordered() && !precedes(high, low),
        "histogram: the edges must rise, but {high} follows {low}"
    );
}

#[derive(Clone, Copy, Element)]
#[repr(C)]
struct BinRange<T: Element> {
    /// The last bin's number, or the nearest that `T` has.
    last: T,
    bins: u32,
}

#[device]
fn bin<T: Number>(
    value: T,
    edges: &[T],
    has_edges: bool,
    BinRange { last, bins }: BinRange<T>,
) -> Option<usize> {
    if has_edges {
        let after = edges[..bins as usize].partition_point(|&edge| !precedes(value, edge));
        if after > 0 && !precedes(edges[bins as usize], value) { Some(after - 1) } else { None }
    } else if bins > 0 && T::ZERO <= value && value <= last {
        Some(value.cast::<u32>() as usize)
    } else {
        panic!("bincount: there are {bins} bins, and none for {value}")
    }
}

#[kernel]
fn count_each<T: Number>(
    x: &[T],
    edges: &[T],
    #[constant] has_edges: bool,
    range: BinRange<T>,
    [len, bins]: [usize; 2],
    counts: &[Atomic<u32>],
) {
    if let Some(bin) = bin(x[thread::index()], edges, has_edges, range) {
        counts[thread::index() / len * bins + bin].fetch_add(1);
    }
}

#[kernel(workgroup = 256)]
fn count_pooled<T: Number>(
    x: &[T],
    edges: &[T],
    #[constant] has_edges: bool,
    range: BinRange<T>,
    [len, bins]: [usize; 2],
    counts: &[Atomic<u32>],
) {
    let shared_counts = workgroup::shared::<[Atomic<u32>; MOST_SHARED_BINS]>();
    let [tile, row] = workgroup::position();
    let thread = workgroup::thread_index();
    for at in (tile * TILE_LEN + thread..len.min((tile + 1) * TILE_LEN)).step_by(256) {
        if let Some(bin) = bin(x[row * len + at], edges, has_edges, range) {
            shared_counts[bin].fetch_add(1);
        }
    }
    workgroup::barrier();
    for bin in (thread..bins).step_by(256) {
        let count = shared_counts[bin].load();
        if count > 0 {
            counts[row * bins + bin].fetch_add(count);
        }
    }
}
