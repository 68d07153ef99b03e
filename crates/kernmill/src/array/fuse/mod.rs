//! From a graph to few kernels.
//!
//! `schedule` decides which nodes are stored, and gathers the rest into a [`Group`] for each. `plan` lays a
//! group on a device's threads, and `generate` writes its IR, which happens only if no earlier plan was the
//! same.

mod generate;
mod group;
mod plan;
mod schedule;

use std::sync::Arc;

pub use plan::tune;
use schedule::{Task, Work};

use super::node::Node;
use crate::Result;

/// Enqueues all that `roots` need. Each temporary goes back to the pool after its last use.
pub fn evaluate(roots: &[&Arc<Node>]) -> Result<()> {
    if roots.iter().any(|root| root.value.get().is_none()) {
        for Task { node, work } in schedule::tasks(roots) {
            if node.value.get().is_none() {
                let bytes = perform(&node, work)?;
                node.settle(Ok(bytes));
            }
        }
    }
    roots.iter().try_for_each(|root| root.bytes().map(drop))
}

fn perform(node: &Node, work: Work) -> Result<crate::Buffer<u8>> {
    let allocate = || node.device.allocate_bytes(node.ty, node.len);
    match work {
        Work::Alias(input) => Ok(input.bytes()?.alias()),
        Work::Kernels(groups) => {
            let output = allocate()?;
            groups.into_iter().try_for_each(|group| plan::launch(&group, node, &output)).map(|()| output)
        }
        Work::Custom(custom, inputs) => {
            let mut output = allocate()?;
            output.clear().and_then(|()| custom(&inputs, output.alias())).map(|()| output)
        }
    }
}
