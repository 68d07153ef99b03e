//! Removes the fill of a local array that is used as a stack, since no load can see it.
//!
//! ```text
//! store m0(0..64, 0)             store m0(0, 0)
//! set x0(1)                      set x0(1)
//! loop                           loop
//!   if x0 == 0: break              the same
//!   x0 -= 1; load m0(x0)
//!   store m0(x0, a); x0 += 1
//! ```
//!
//! The first element keeps its value, for a stack that starts with it. [`stacks`] has the proof.

use std::ptr;

use crate::analysis::stacks::{self, Fill};
use crate::ir::*;

/// `None` if there is no such array.
pub fn remove(kernel: &Kernel) -> Option<Kernel> {
    let fills = stacks::unseen_fills(kernel);
    (!fills.is_empty()).then(|| DeadFills { fills }.run(kernel))
}

struct DeadFills<'a> {
    fills: Vec<Fill<'a>>,
}

impl Pass for DeadFills<'_> {
    fn stmt(&mut self, r: &mut Rewriter, stmt: &Stmt) {
        let starting_here = self.fills.iter().filter(|fill| ptr::eq(fill.start, stmt));
        for (access, value) in Vec::from_iter(starting_here.map(|fill| (fill.access, fill.first_value))) {
            let value = self.value(r, value);
            let first = r.b.index(0);
            let always = r.b.bool(true);
            r.b.store(Access { at: first, guard: always, ..access }, value);
        }
        let is_of_fill = |fill: &Fill| fill.stores.iter().any(|&store| ptr::eq(store, stmt));
        if !(matches!(stmt, Stmt::Store(..)) && self.fills.iter().any(is_of_fill)) {
            self.copy(r, stmt);
        }
    }
}
