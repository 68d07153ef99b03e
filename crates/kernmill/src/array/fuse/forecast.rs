//! The launches that an evaluation has yet to make, for a [rehearsal](crate::runtime::recording::rehearsal).
//!
//! It changes no node. Where a kernel would load an array that has no value yet, it loads a stand-in.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::epilogue::{as_epilogue, is_deferred};
use super::group::{FusedStep, Group, StepKind};
use super::schedule::{Task, TaskKind};
use crate::Result;
use crate::array::graph::node::Node;
use crate::array::graph::primitive::PrimitiveCall;

/// By the address of the node that each stands for.
#[derive(Default)]
struct StandIns(FxHashMap<*const Node, Arc<Node>>);

pub fn launches<'a>(tasks: impl Iterator<Item = &'a Task>) {
    let mut stand_ins = StandIns::default();
    for Task { node, kind } in tasks.filter(|task| task.is_due()) {
        _ = stand_ins.rehearse(node, kind);
        stand_ins.add(node);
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
        let mut group = Group { is_rehearsal: true, ..group.clone() };
        for FusedStep { node, kind, .. } in &mut group.steps {
            if let StepKind::Load(_) | StepKind::Fetch(_) = kind {
                *node = self.get(node);
            }
        }
        group
    }

    fn inputs_of(&self, call: &PrimitiveCall) -> Vec<Arc<Node>> {
        call.inputs.iter().map(|input| self.get(input)).collect()
    }

    fn rehearse_primitive(&self, output: &Node) -> Result<()> {
        output.primitive().map_or(Ok(()), |call| call.rehearse(&self.inputs_of(&call)))
    }

    /// As [`perform`](super::perform) and [`compute_deferred`](super::epilogue::compute_deferred).
    fn rehearse(&mut self, node: &Arc<Node>, kind: &TaskKind) -> Result<()> {
        let groups = match kind {
            TaskKind::Alias(_) => return Ok(()),
            TaskKind::Primitive { .. } => return self.rehearse_primitive(node),
            TaskKind::Kernels(groups) => groups,
        };
        let steps = groups.iter().flat_map(|group| &group.steps);
        let loaded = steps.map(|step| self.get(&step.node));
        let mut deferred = Vec::from_iter(loaded.filter(|node| is_deferred(node)));
        // Only the first may take the rest of the kernel as its epilogue, so the others are stored before it.
        while let Some(output) = deferred.pop() {
            if deferred.is_empty()
                && let [only] = &groups[..]
                && let Some(epilogue) = as_epilogue(&self.in_group(only), node, &output)
                && let Some(call) = output.primitive()
                && call.rehearse_with(epilogue, &self.inputs_of(&call))?
            {
                return Ok(());
            }
            self.rehearse_primitive(&output)?;
            self.add(&output);
        }
        let groups = Vec::from_iter(groups.iter().map(|group| self.in_group(group)));
        super::run_kernels(&groups, node).map(drop)
    }
}
