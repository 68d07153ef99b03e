//! How a profile names a task's launches: by their operations, their shape and their line.

use super::epilogue::is_deferred;
use super::group::StepKind;
use super::schedule::TaskKind;
use crate::array::graph::node::{Node, NodeOp};
use crate::support::caller::{Operation, is_in_library};

const MOST_NAMES: usize = 8;

/// For a task that stores `root`.
pub fn of_task(root: &Node, kind: &TaskKind) -> Option<String> {
    let TaskKind::Kernels(groups) = kind else { return None };
    let steps = groups.iter().flat_map(|group| group.steps.iter().rev());
    let computed = steps.filter(|step| match step.kind {
        StepKind::Load(_) => is_deferred(&step.node),
        StepKind::Map(ref operands) => !operands.is_empty(),
        StepKind::Fetch(_) => false,
        StepKind::Generate(..) | StepKind::Reduce(_) => true,
    });
    let mut nodes = Vec::from_iter(computed.map(|step| &*step.node));
    if nodes.is_empty() || !matches!(root.op, NodeOp::View(_)) {
        nodes.push(root);
    }
    describe(nodes, root)
}

/// As in `matmul, +, relu -> [8, 256] (src/main.rs:12:5)`, with the line of the last operation.
pub fn describe<'a>(nodes: impl IntoIterator<Item = &'a Node>, root: &Node) -> Option<String> {
    let mut names = vec![];
    let mut last_line = None;
    for Operation { name, line, is_gradient, .. } in nodes.into_iter().filter_map(|node| node.operation) {
        let name = format!("{}{}", name.trim_matches('`'), if is_gradient { " backward" } else { "" });
        if !names.contains(&name) {
            names.push(name);
        }
        last_line = Some(line).filter(|line| !is_in_library(line.file())).or(last_line);
    }
    if names.len() > MOST_NAMES {
        names.splice(MOST_NAMES / 2..names.len() - MOST_NAMES / 2, ["..".into()]);
    }
    let line = last_line.map(|line| format!(" ({line})")).unwrap_or_default();
    (!names.is_empty()).then(|| format!("{} -> {:?}{line}", names.join(", "), root.shape))
}
