//! The launches that an evaluation has yet to make, for a [rehearsal](crate::runtime::rehearsal).
//!
//! It changes no node. Where a kernel would load an array that has no value yet, it loads a stand-in. A
//! custom operation is left out, since its closure may do anything.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::epilogue::{as_epilogue, is_deferred};
use super::group::{FusedStep, Group, StepKind};
use super::schedule::{Task, TaskKind};
use crate::Result;
use crate::array::graph::node::{Node, Op};
use crate::array::graph::product::FusedEpilogue;

/// By the address of the node that each stands for.
#[derive(Default)]
struct StandIns(FxHashMap<*const Node, Arc<Node>>);

pub fn launches<'a>(tasks: impl Iterator<Item = &'a Task>) {
    let mut stand_ins = StandIns::default();
    for Task { node, kind } in tasks {
        if node.value.get().is_none() && !matches!(kind, TaskKind::Product { is_deferred: true }) {
            _ = stand_ins.rehearse(node, kind);
            stand_ins.add(node);
        }
    }
}

impl StandIns {
    fn add(&mut self, node: &Arc<Node>) {
        let bytes = node.device.allocate_bytes(node.ty, node.len);
        self.0.insert(Arc::as_ptr(node), Node::given(&node.device, node.shape.clone(), node.ty, bytes));
    }

    fn get(&self, node: &Arc<Node>) -> Arc<Node> {
        self.0.get(&Arc::as_ptr(node)).unwrap_or(node).clone()
    }

    fn in_group(&self, group: &Group) -> Group {
        let mut group = group.clone();
        for FusedStep { node, kind, .. } in &mut group.steps {
            if let StepKind::Load(_) | StepKind::Fetch(_) = kind {
                *node = self.get(node);
            }
        }
        group
    }

    /// As [`perform`](super::perform) and [`compute_products`](super::epilogue::compute_products).
    fn rehearse(&mut self, node: &Arc<Node>, kind: &TaskKind) -> Result<()> {
        let groups = match kind {
            TaskKind::Alias(_) | TaskKind::Custom(..) => return Ok(()),
            TaskKind::Product { .. } => return self.multiply(node, FusedEpilogue::default()),
            TaskKind::Kernels(groups) => groups,
        };
        let steps = groups.iter().flat_map(|group| &group.steps);
        let loaded = steps.map(|step| self.get(&step.node));
        let mut products = Vec::from_iter(loaded.filter(|node| is_deferred(node)));
        // Only the first may take the rest of the kernel as its epilogue, so the others are stored before it.
        while let Some(product) = products.pop() {
            if let ([], [only]) = (&products[..], &groups[..])
                && let Some(epilogue) = as_epilogue(&self.in_group(only), node, &product)
                && self.multiply_if_it_takes(&product, epilogue)
            {
                return Ok(());
            }
            self.multiply(&product, FusedEpilogue::default())?;
            self.add(&product);
        }
        let groups = Vec::from_iter(groups.iter().map(|group| self.in_group(group)));
        super::run_kernels(&groups, node).map(drop)
    }

    fn multiply_if_it_takes(&self, node: &Node, epilogue: FusedEpilogue) -> bool {
        matches!(&node.op, Op::Product(product) if product.clone().can_take(&epilogue))
            && self.multiply(node, epilogue).is_ok()
    }

    fn multiply(&self, node: &Node, epilogue: FusedEpilogue) -> Result<()> {
        let (Op::Product(product), Some(pending)) = (&node.op, node.pending()) else { return Ok(()) };
        let inputs = Vec::from_iter(pending.inputs.iter().map(|input| self.get(input)));
        // A product remembers the configuration of its first launch, which must not be this one.
        product.clone().launch(&inputs, epilogue, node.device.allocate_bytes(node.ty, node.len)?)
    }
}
