//! The backward pass: a walk over a tape from its end, which takes each node's cotangent to those of its
//! inputs.
//!
//! It computes nothing, but builds ordinary nodes. So the backward pass fuses, and goes on any outer tape.

use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::{fetch, views};
use crate::array::graph::node::{Node, NodeOp};
use crate::array::graph::rule::{Cotangent, Marks, Wanted};
use crate::array::graph::tape::{Tape, TapeEntry};
use crate::array::rules::pullback;
use crate::{Error, Result};

impl TapeEntry {
    /// The cotangent of one input by the rule of the node's operation, unless all of it is left out.
    fn cotangent(&self, seed: &Cotangent, wanted: Wanted) -> Result<Option<Cotangent>> {
        let Self { node, inputs, .. } = self;
        Ok(Some(match &node.op {
            NodeOp::Map(function, line) => {
                return pullback::cotangent(function, *line, inputs, node.ty, seed, wanted);
            }
            NodeOp::View(view) => views::of_viewed(view, &inputs[0], seed, wanted),
            NodeOp::Assemble(places) => views::of_piece(places, inputs, seed, wanted),
            NodeOp::Fetch => fetch::of_source(&inputs[0], &inputs[1], seed, wanted),
            NodeOp::Primitive(name, line) => {
                return Err(Error::invalid(format!(
                    "the custom operation `{name}` at {line} has no backward function: \
                     make it by `Array::custom_with_backward`, or take its `stop_gradient()`"
                )));
            }
            _ => return Err(Error::invalid("an operation has no rule for its gradient")),
        }))
    }
}

impl Tape {
    /// The gradient of each parameter, from pairs of a result and its seed.
    pub fn walk<'a>(
        self: Arc<Self>,
        seeds: impl Iterator<Item = (&'a Arc<Node>, &'a Arc<Node>)>,
        parameters: &[&Arc<Node>],
    ) -> Result<Vec<Arc<Node>>> {
        let own = Arc::downgrade(&self);
        let mut entries = self.take_entries();
        // This closes the tape, so that the nodes made below do not go on it.
        drop(self);
        let mut cotangents = Cotangents::default();
        for (result, seed) in seeds.filter(|(result, _)| result.tapes.has(&own)) {
            cotangents.add(result, Cotangent::unmarked(seed.clone()))?;
        }
        let sources = with_views(parameters, &entries);
        while let Some(entry) = entries.pop() {
            let Some(seed) = cotangents.take(&entry.node).filter(|_| entry.node.len > 0) else { continue };
            let rule = entry.rule.as_ref().map(|rule| rule.at(&entry.node, &seed));
            for (number, input) in entry.inputs.iter().enumerate() {
                if !input.tapes.has(&own) || input.len == 0 {
                    continue;
                }
                let marks = if sources.contains(&Arc::as_ptr(input)) { Marks::None } else { Marks::Followed };
                let wanted = Wanted { number, marks };
                let cotangent = match &rule {
                    Some(rule) => rule.cotangent(wanted)?,
                    None => entry.cotangent(&seed, wanted)?,
                };
                cotangent.map_or(Ok(()), |cotangent| cotangents.add(input, cotangent))?;
            }
        }
        let gradient = |node: &&Arc<Node>| match cotangents.take(node) {
            Some(sum) => sum.into_plain(node.ty),
            None => node.zeros(&node.shape),
        };
        Ok(parameters.iter().map(gradient).collect())
    }
}

/// The parameters, and the views of them.
fn with_views(parameters: &[&Arc<Node>], entries: &[TapeEntry]) -> FxHashSet<*const Node> {
    let mut found = FxHashSet::from_iter(parameters.iter().map(|node| Arc::as_ptr(node)));
    for TapeEntry { node, inputs, rule } in entries {
        if rule.is_none() && matches!(node.op, NodeOp::View(_)) && found.contains(&Arc::as_ptr(&inputs[0])) {
            found.insert(Arc::as_ptr(node));
        }
    }
    found
}

/// The cotangents so far, of nodes that are still on the tape or are parameters.
#[derive(Default)]
struct Cotangents(FxHashMap<*const Node, Cotangent>);

impl Cotangents {
    fn take(&mut self, node: &Arc<Node>) -> Option<Cotangent> {
        self.0.remove(&Arc::as_ptr(node))
    }

    fn add(&mut self, node: &Arc<Node>, term: Cotangent) -> Result<()> {
        term.node.check()?;
        let sum = match self.take(node) {
            Some(earlier) => earlier.plus(&term),
            None => term,
        };
        sum.node.check().map(|()| drop(self.0.insert(Arc::as_ptr(node), sum)))
    }
}
