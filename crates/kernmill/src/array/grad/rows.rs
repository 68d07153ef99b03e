//! The gradient of taking whole rows, as an embedding does. Unlike a scatter-add, it is the same in every run.
//!
//! The indices are sorted, so that those of one row lie together, and a thread adds up each element of each row. A row
//! that is taken very often would make a long chain, so the sum of each *block* of sorted indices is found first.

use crate::ops::{Order, Side};
use crate::{Array, Number, View, ViewMut, kernel, thread};

const BLOCK: usize = 128;

/// Only a block that lies within one row's indices is ever read.
#[kernel]
fn add_blocks<W: Number>(terms: View<W, 3>, rows: &[u32], order: &[u32], zero: W, mut sums: ViewMut<W, 3>) {
    let [column, block, outer] = thread::position();
    let first = BLOCK * block;
    let mut sum = zero;
    if rows[first] == rows[first + BLOCK - 1] {
        for &place in &order[first..first + BLOCK] {
            sum += terms[[outer, place as usize, column]];
        }
    }
    sums[[outer, block, column]] = sum;
}

/// `starts` has where each row's indices begin among the sorted ones, and then their count.
#[kernel]
fn add_rows<W: Number>(
    terms: View<W, 3>,
    blocks: View<W, 3>,
    starts: &[u32],
    order: &[u32],
    zero: W,
    mut sums: ViewMut<W, 3>,
) {
    let [column, row, outer] = thread::position();
    let (mut k, end) = (starts[row] as usize, starts[row + 1] as usize);
    let mut sum = zero;
    while k < end {
        if k.is_multiple_of(BLOCK) && k + BLOCK <= end {
            sum += blocks[[outer, k / BLOCK, column]];
            k += BLOCK;
        } else {
            sum += terms[[outer, order[k] as usize, column]];
            k += 1;
        }
    }
    sums[[outer, row, column]] = sum;
}

/// For each of so many rows, the sum of the `terms` whose place along the middle axis has that number in `rows`.
pub fn added<W: Number>(terms: &Array<W>, rows: &Array<u32>, count: usize, zero: W) -> Array<W> {
    let [outer, taken, inner] = [0, 1, 2].map(|axis| terms.node.shape.get(axis).copied().unwrap_or(0));
    let (sorted, order) = rows.sort_with_indices(0, Order::Ascending);
    let starts = sorted.searchsorted(&Array::places(rows.device(), &[count + 1]), Side::Left);
    let [of_terms, of_blocks, of_sums] = [taken, taken / BLOCK, count].map(|len| [outer, len, inner]);
    let inputs = (&terms.stop_gradient(), &sorted, &order, &starts);
    let sums = Array::filled("take", inputs, &of_sums, move |(terms, sorted, order, starts), sums| {
        let mut blocks = sums.device().allocate(of_blocks.iter().product())?;
        add_blocks(terms.view(of_terms), sorted, order, zero, blocks.view_mut(of_blocks)).launch_each()?;
        add_rows(terms.view(of_terms), blocks.view(of_blocks), starts, order, zero, sums.view_mut(of_sums))
            .launch_each()
    });
    let rows = rows.clone();
    sums.with_gradient(terms, move |_, _, seed| seed.take(&rows, 1))
}
