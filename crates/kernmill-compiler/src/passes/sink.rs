//! Moves each operation that only one side of a branch needs into that side.
//!
//! ```text
//! v0 = Mul(x, 64)                if(c)
//! if(c)                            v0 = Mul(x, 64)
//!   store m0(v0, y)                store m0(v0, y)
//! ```
//!
//! A pipeline has every thread compute where its next tiles lie, though with TMA only one needs to know. The driver
//! leaves that work where it is.

use rustc_hash::FxHashMap;

use crate::ir::*;

pub fn sink(kernel: &mut Kernel) {
    let use_counts = kernel.use_counts();
    let mut body = std::mem::take(&mut kernel.body);
    sink_within(kernel, &use_counts, &mut body);
    kernel.body = body;
}

fn sink_within(kernel: &Kernel, use_counts: &[u32], body: &mut Body) {
    let mut earlier = std::mem::take(body);
    while let Some(mut stmt) = earlier.pop() {
        let is_branch = matches!(stmt, Stmt::If(..));
        for inner in stmt.bodies_mut() {
            if is_branch {
                let taken = take_needed_only_by(kernel, use_counts, &mut earlier, inner);
                inner.splice(..0, taken);
            }
            sink_within(kernel, use_counts, inner);
        }
        body.push(stmt);
    }
    body.reverse();
}

fn take_needed_only_by(kernel: &Kernel, use_counts: &[u32], earlier: &mut Body, side: &Body) -> Body {
    let count_uses = |counts: &mut FxHashMap<Value, u32>, stmt: &Stmt| {
        kernel.uses(stmt).into_iter().for_each(|value| *counts.entry(value).or_default() += 1);
    };
    let mut uses_in_side = FxHashMap::default();
    walk(side, &mut |stmt| count_uses(&mut uses_in_side, stmt));
    let mut taken = vec![];
    for index in (0..earlier.len()).rev() {
        if let Stmt::Let(value) = earlier[index]
            && uses_in_side.get(&value) == Some(&use_counts[value.index()])
        {
            count_uses(&mut uses_in_side, &earlier[index]);
            taken.push(earlier.remove(index));
        }
    }
    taken.reverse();
    taken
}
