//! What a kernel's proofs can depend on. Launches that agree on that share their proofs.
//!
//! In `y[i] += a * x[i]` the lengths of `x` and `y` are relevant, since checks compare with them. The scalar `a` is
//! not, so a launch with a new `a` needs no new analysis.

use super::{condition, floats};
use crate::analysis::flow::{FlowGraph, FlowNode};
use crate::analysis::widths;
use crate::ir::*;

pub struct Relevance {
    pub(super) flow: FlowGraph,
    /// For each [`FlowNode`]: whether its range can decide a condition or a width.
    is_relevant: Vec<bool>,
    /// The words of the relevant arguments. The grid is always relevant, whether or not it is listed.
    pub words: Vec<usize>,
}

impl Relevance {
    pub fn of(kernel: &Kernel) -> Self {
        let flow = FlowGraph::of(kernel);
        let mut is_relevant = vec![false; FlowNode::count(kernel)];
        let mut words = vec![];
        let mut pending = Vec::from_iter(deciding_values(kernel).into_iter().map(FlowNode::from));
        while let Some(node) = pending.pop() {
            if std::mem::replace(&mut is_relevant[node.index()], true) {
                continue;
            }
            match node.value(kernel).map(|value| kernel[value]) {
                Some(def) if has_any_value(kernel, def) => {}
                Some(Def { op: Op::Param(first), ty, .. }) => {
                    words.extend(first as usize..(first + ty.bits().div_ceil(32)) as usize);
                }
                _ => pending.extend(flow.sources(kernel, node)),
            }
        }
        Self { flow, is_relevant, words }
    }

    pub(super) fn has(&self, node: impl Into<FlowNode>) -> bool {
        self.is_relevant[node.into().index()]
    }
}

/// The values whose ranges the proofs ask about directly.
fn deciding_values(kernel: &Kernel) -> Vec<Value> {
    let mut values = vec![];
    walk(&kernel.body, &mut |stmt| match stmt {
        Stmt::For(_) | Stmt::Reserve(..) => values.extend(kernel.uses(stmt)),
        Stmt::Let(value) if widths::reads_high_halves(kernel, *value) => values.extend(kernel.uses(stmt)),
        _ => values.extend(condition(stmt)),
    });
    values
}

/// Whether the prover learns nothing of a value from its operands. The random generator is built on `MulHigh`, so this
/// keeps a seed from being relevant.
fn has_any_value(kernel: &Kernel, Def { ty, op, .. }: Def) -> bool {
    let has_floats = ty.is_float() || op.operands().iter().any(|&operand| kernel[operand].ty.is_float());
    (has_floats && !floats::carries_bounds(op))
        || matches!((op, ty), (Op::Math(..), _) | (Op::Binary(BinOp::MulHigh, ..), Ty::U32))
}
