//! Totals that are kept but not read, such as a loss for each step of training.
//!
//! Until it is evaluated, such a number keeps alive all that it is made from. So one that several evaluations have passed by is
//! evaluated when newer ones are made.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::sync::{Arc, Weak};

use crate::array::fuse;
use crate::array::graph::node::Node;
use crate::runtime::recording::Recorder;

/// So many of a thread's latest totals are left alone.
const NEWEST: usize = 2;
/// A total is overdue after so many evaluations.
const PATIENCE: u64 = 2;
/// A program that never evaluates is not followed beyond so many.
const MOST_FOLLOWED: usize = 1 << 12;

struct Total {
    node: Weak<Node>,
    /// The count of [evaluations](fuse::evaluations) when it was made.
    made_at: u64,
}

thread_local! {
    static TOTALS: RefCell<VecDeque<Total>> = RefCell::default();
}

/// Follows a new `total`, and evaluates those that are overdue.
pub fn follow(total: &Arc<Node>) {
    // A recording must not take in other work.
    if !Recorder::can_start() {
        return;
    }
    let now = fuse::evaluations();
    let overdue = TOTALS.with_borrow_mut(|totals| {
        totals.push_back(Total { node: Arc::downgrade(total), made_at: now });
        totals.drain(..totals.len().saturating_sub(MOST_FOLLOWED));
        let count = totals
            .partition_point(|total| total.made_at + PATIENCE <= now)
            .min(totals.len().saturating_sub(NEWEST));
        Vec::from_iter(totals.drain(..count).filter_map(|total| total.node.upgrade()))
    });
    for node in overdue.iter().filter(|node| !node.is_tracked()) {
        // An error comes again from a read.
        _ = fuse::evaluate(&[node]);
    }
}
