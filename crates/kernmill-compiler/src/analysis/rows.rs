//! Finds the loops in which each thread reads along a row of its own, as in a sparse or a dense matrix times a vector.
//!
//! ```text
//! for k in starts[i]..starts[i + 1]: load m0(k)      a row
//! for k in 0..n: load m0(i * n + k)                  a row
//! for k in 0..n: load m0(i + k)                      no row, since neighbouring threads read neighbouring scalars
//! ```
//!
//! A GPU needs a request for each thread to serve such a load, and a CPU a gather. This is only a guide to what is quicker, so a wrong
//! answer does no harm.

use super::induction::Induction;
use crate::ir::*;

/// Neighbouring threads share the cache lines of shorter rows.
const SHORTEST_ROW: u64 = 16;

/// The index that runs along a row, in a loop that only loads and computes. It grows by one in each iteration.
pub fn row_index(kernel: &Kernel, range: &For, induction: &Induction) -> Option<Value> {
    if !range
        .body
        .iter()
        .all(|stmt| matches!(stmt, Stmt::Let(_) | Stmt::Get(..) | Stmt::Set(..) | Stmt::Load(..)))
    {
        return None;
    }
    let mut loaded = IdMap::default();
    walk(&kernel.body, &mut |stmt| {
        if let Stmt::Load(values, _) = stmt {
            loaded.insert(values[0], ());
        }
    });
    let is_row = |access: &&Access| {
        let Some(mut base) = base_terms(kernel, range, induction, access.at) else { return false };
        add_terms(kernel, range.start, &mut base);
        base.retain(|&term| !kernel.is_fixed(term));
        let is_far_apart = |&term: &Value| match kernel[term].op {
            Op::Binary(BinOp::Mul, _, factor) => {
                kernel.constant(factor).is_none_or(|len| len >= SHORTEST_ROW)
            }
            _ => loaded.contains(term),
        };
        matches!(kernel[access.memory].space, Space::Buffer { writable: false, .. })
            && access.size <= 4
            && kernel.guard(access).is_none()
            && !base.is_empty()
            && base.iter().all(is_far_apart)
    };
    range.body.iter().filter_map(Stmt::access).find(is_row).map(|access| access.at)
}

/// What is added to the loop's index to make `at`, if that is all that is done to it.
fn base_terms(kernel: &Kernel, range: &For, induction: &Induction, at: Value) -> Option<Vec<Value>> {
    let mut terms = vec![];
    add_terms(kernel, at, &mut terms);
    terms.swap_remove(terms.iter().position(|&term| term == range.index)?);
    (induction.is_affine(at) && terms.iter().all(|&term| induction.is_invariant(term))).then_some(terms)
}

fn add_terms(kernel: &Kernel, sum: Value, terms: &mut Vec<Value>) {
    /// A sum that is longer than this is taken as one term.
    const MOST_TERMS: usize = 8;
    let mut pending = vec![sum];
    while let Some(value) = pending.pop() {
        match kernel[value].op {
            Op::Binary(BinOp::Add, a, b) if terms.len() + pending.len() < MOST_TERMS => {
                pending.extend([a, b])
            }
            Op::Unary(UnOp::Convert | UnOp::Bitcast, a) if kernel[a].ty.is_integer() => pending.push(a),
            // This is how a slice is made empty once its bounds have failed.
            Op::Select(_, a, zero) if kernel.constant(zero) == Some(0) => pending.push(a),
            _ => terms.push(value),
        }
    }
}
