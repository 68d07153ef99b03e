//! The launches that an evaluation has yet to make, for a [rehearsal](crate::runtime::rehearsal).
//!
//! It changes no node. Where a kernel would load an array that has no value yet, it loads a stand-in. A
//! custom operation is left out, since its closure may do anything.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::follow::{self, Following};
use super::group::{Group, Step};
use super::schedule::{Task, Work};
use crate::Result;
use crate::array::node::{Node, Op};

/// By the address of the node that each stands for.
#[derive(Default)]
struct StandIns(FxHashMap<*const Node, Arc<Node>>);

pub fn launches<'a>(tasks: impl Iterator<Item = &'a Task>) {
    let mut stand_ins = StandIns::default();
    for Task { node, work } in tasks {
        if node.value.get().is_none() && !matches!(work, Work::Product { is_left: true }) {
            _ = stand_ins.rehearse(node, work);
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
        for (_, node, step) in &mut group.steps {
            if let Step::Load(_) | Step::Fetch(_) = step {
                *node = self.get(node);
            }
        }
        group
    }

    /// As [`perform`](super::perform) and [`follow::products`].
    fn rehearse(&mut self, node: &Arc<Node>, work: &Work) -> Result<()> {
        let groups = match work {
            Work::Alias(_) | Work::Custom(..) => return Ok(()),
            Work::Product { .. } => return self.multiply(node, Following::default()),
            Work::Kernels(groups) => groups,
        };
        let steps = groups.iter().flat_map(|group| &group.steps);
        let loaded = steps.map(|(_, node, _)| self.get(node));
        let mut products = Vec::from_iter(loaded.filter(|node| follow::is_left(node)));
        // Only the first may take the rest of the kernel as its epilogue, so the others are stored before it.
        while let Some(product) = products.pop() {
            if let ([], [only]) = (&products[..], &groups[..])
                && let Some(following) = follow::following(&self.in_group(only), node, &product)
                && self.multiply_if_it_takes(&product, following)
            {
                return Ok(());
            }
            self.multiply(&product, Following::default())?;
            self.add(&product);
        }
        let groups = Vec::from_iter(groups.iter().map(|group| self.in_group(group)));
        super::run_kernels(&groups, node).map(drop)
    }

    fn multiply_if_it_takes(&self, node: &Node, following: Following) -> bool {
        matches!(&node.op, Op::Product(product) if product.clone().can_take(&following))
            && self.multiply(node, following).is_ok()
    }

    fn multiply(&self, node: &Node, following: Following) -> Result<()> {
        let (Op::Product(product), Some(pending)) = (&node.op, node.pending()) else { return Ok(()) };
        let inputs = Vec::from_iter(pending.inputs.iter().map(|input| self.get(input)));
        // A product remembers the plan of its first launch, which must not be this one.
        product.clone().launch(&inputs, following, node.device.allocate_bytes(node.ty, node.len)?)
    }
}
