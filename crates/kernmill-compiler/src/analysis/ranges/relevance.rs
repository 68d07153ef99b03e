//! What a kernel's proofs can depend on. Launches that agree on that share their proofs.

use super::condition;
use crate::analysis::flow::{Flow, Node};
use crate::analysis::widths;
use crate::ir::*;

pub struct Relevance {
    pub(super) flow: Flow,
    /// For each [`Node`]: whether its range can decide a condition or a width.
    nodes: Vec<bool>,
    /// The argument words among those. The grid always counts.
    pub words: Vec<usize>,
}

impl Relevance {
    pub fn of(kernel: &Kernel) -> Self {
        let flow = Flow::of(kernel);
        let mut asked = vec![];
        walk(&kernel.body, &mut |stmt| match stmt {
            Stmt::For(_) | Stmt::Reserve(..) => asked.extend(kernel.uses(stmt)),
            Stmt::Let(value) if widths::reads_high_halves(kernel, *value) => asked.extend(kernel.uses(stmt)),
            _ => asked.extend(condition(stmt)),
        });
        let mut open: Vec<_> = asked.into_iter().map(Node::from).collect();
        let mut nodes = vec![false; flow.node_count()];
        let mut words = vec![];
        while let Some(node) = open.pop() {
            if std::mem::replace(&mut nodes[node.0], true) {
                continue;
            }
            match kernel.values.get(node.0) {
                Some(def) if def.ty.is_float() => {}
                Some(&Def { op: Op::Param(word), ty, .. }) => {
                    words.extend(word as usize..(word + ty.bits().div_ceil(32)) as usize)
                }
                // Their results may be any, so a generator's seed does not count.
                Some(
                    Def { op: Op::Math(..), .. }
                    | Def { op: Op::Binary(BinOp::MulHigh, ..), ty: Ty::U32, .. },
                ) => {}
                _ => open.extend(flow.sources(kernel, node)),
            }
        }
        Self { flow, nodes, words }
    }

    pub(super) fn has(&self, node: impl Into<Node>) -> bool {
        self.nodes[node.into().0]
    }
}
