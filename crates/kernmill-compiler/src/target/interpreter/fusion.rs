//! Pairs of float operations that run as one loop, which saves a trip through the cache. Each still
//! rounds by itself, so results are those of the host.

use crate::ir::{BinOp, Body, Kernel, Op, Stmt, Value, walk};

/// Moves each operation that can join its only user to just before it, and marks it.
pub fn pair(kernel: &mut Kernel) -> Vec<bool> {
    let mut uses = vec![0u32; kernel.values.len()];
    walk(&kernel.body, &mut |stmt| kernel.uses(stmt).iter().for_each(|value| uses[value.index()] += 1));
    let (mut body, mut inner) = (std::mem::take(&mut kernel.body), vec![false; uses.len()]);
    within(kernel, &mut body, &uses, &mut inner);
    kernel.body = body;
    inner
}

/// How far back to look for the first of a pair.
const WINDOW: usize = 8;

fn within(kernel: &Kernel, body: &mut Body, uses: &[u32], inner: &mut [bool]) {
    for k in 0..body.len() {
        body[k].bodies_mut().for_each(|nested| within(kernel, nested, uses, inner));
        let Stmt::Let(outer) = body[k] else { continue };
        let Op::Binary(BinOp::Add | BinOp::Sub | BinOp::Mul | BinOp::Lt, a, b) = kernel[outer].op else {
            continue;
        };
        let joins = |value: Value| match kernel[value].op {
            Op::Binary(BinOp::Add | BinOp::Sub | BinOp::Mul, x, y) => {
                kernel[value].ty.is_float()
                    && uses[value.index()] == 1
                    && !inner[x.index()]
                    && !inner[y.index()]
            }
            _ => false,
        };
        let is_first =
            |at: &usize| matches!(body[*at], Stmt::Let(value) if (value == a || value == b) && joins(value));
        if let Some(at) = (k.saturating_sub(WINDOW)..k).rev().find(is_first) {
            inner[body[at].results()[0].index()] = true;
            body[at..k].rotate_left(1);
        }
    }
}
