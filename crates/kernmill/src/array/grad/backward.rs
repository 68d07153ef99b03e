//! The backward pass: a walk over a tape from its end, which takes each node's cotangent to those of its
//! inputs.
//!
//! It computes nothing, but builds ordinary nodes. So the backward pass fuses, and goes on any outer tape.

use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::fetch::{self, Gathered};
use super::parts::{self, Part, Term};
use super::views;
use crate::array::graph::node::{Node, NodeOp};
use crate::array::graph::rule::{Cotangent, Marks, Wanted};
use crate::array::graph::tape::{Tape, TapeEntry};
use crate::array::rules::cotangent::has_halves;
use crate::array::rules::pullback;
use crate::support::caller::{self, Operation};
use crate::{Error, Result};

impl TapeEntry {
    /// The cotangent of one input by the rule of the node's operation, unless all of it is left out.
    fn cotangent(&self, seed: &Cotangent, wanted: Wanted) -> Result<Option<Term>> {
        let Self { node, inputs, .. } = self;
        Ok(Some(Term::Whole(match &node.op {
            NodeOp::Map(function, line) => {
                return Ok(
                    pullback::cotangent(function, *line, inputs, node.ty, seed, wanted)?.map(Term::Whole)
                );
            }
            NodeOp::View(view) => return Ok(Some(views::of_viewed(view, &inputs[0], seed, wanted))),
            NodeOp::Assemble(places) => views::of_piece(places, inputs, seed, wanted),
            NodeOp::Fetch => {
                return Gathered::new(None, &inputs[1], seed, wanted).into_term(&inputs[0]).map(Some);
            }
            NodeOp::Primitive(name, line) => {
                return Err(Error::invalid(format!(
                    "there is no gradient through `{name}` at {line}: take its `stop_gradient()`"
                )));
            }
            _ => return Err(Error::invalid("an operation has no rule for its gradient")),
        })))
    }
}

impl Tape {
    /// The gradient of each parameter, from the `seeds` of the first so many `results`.
    pub fn walk(
        self: Arc<Self>,
        results: &[&Arc<Node>],
        seeds: &[Arc<Node>],
        parameters: &[&Arc<Node>],
    ) -> Result<Vec<Arc<Node>>> {
        let own = Arc::downgrade(&self);
        let mut entries = self.take_entries();
        // This closes the tape, so that the nodes made below do not go on it.
        drop(self);
        let mut cotangents = Cotangents::default();
        for (result, seed) in results.iter().zip(seeds).filter(|(result, _)| result.tapes.has(&own)) {
            cotangents.add(result, Term::Whole(Cotangent::unmarked(seed.clone())))?;
        }
        let sources = with_views(parameters, &entries);
        while let Some(entry) = entries.pop() {
            let operation = entry.node.operation.map(|own| Operation { is_gradient: true, ..own });
            let _operation = caller::switch_to(operation);
            let Some(seed) = cotangents.take(&entry.node)?.filter(|_| entry.node.len > 0) else { continue };
            let rule = entry.rule.as_ref().map(|rule| rule.at(&entry.node, &seed));
            for (number, input) in entry.inputs.iter().enumerate() {
                if !input.tapes.has(&own) || input.len == 0 {
                    continue;
                }
                let marks = if sources.contains(&Arc::as_ptr(input)) { Marks::None } else { Marks::Followed };
                let wanted = Wanted { number, marks };
                let cotangent = match &rule {
                    Some(rule) => rule.cotangent(input, wanted)?,
                    None => entry.cotangent(&seed, wanted)?,
                };
                cotangent.map_or(Ok(()), |cotangent| cotangents.add(input, cotangent))?;
            }
        }
        let gradient = |node: &&Arc<Node>| {
            Ok(cotangents.take(node)?.map_or_else(|| node.zeros(&node.shape), |sum| sum.into_plain(node.ty)))
        };
        parameters.iter().map(gradient).collect()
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
struct Cotangents(FxHashMap<*const Node, Terms>);

#[derive(Default)]
struct Terms {
    /// The sum of the whole ones.
    whole: Option<Cotangent>,
    /// Whether any of those was wider than the node.
    had_wide_term: bool,
    parts: Vec<Part>,
    gathered: Vec<Gathered>,
}

impl Cotangents {
    fn take(&mut self, node: &Arc<Node>) -> Result<Option<Cotangent>> {
        let Terms { whole, had_wide_term, mut parts, gathered } =
            self.0.remove(&Arc::as_ptr(node)).unwrap_or_default();
        // A finished sum of 16-bit terms is rounded once, which halves the traffic along a residual path. No sum of such
        // terms rounds to zero, so the marks hold.
        let whole = whole
            .map(|sum| if had_wide_term { sum } else { Cotangent { node: sum.narrowed(node.ty), ..sum } });
        let whole = whole.map(|whole| parts::added_in_place(whole, &mut parts));
        let terms = whole
            .into_iter()
            .chain(parts::assembled(node, parts))
            .chain(fetch::scattered_together(node, gathered)?);
        Ok(terms.reduce(|sum, term| sum.plus(&term)))
    }

    fn add(&mut self, node: &Arc<Node>, term: Term) -> Result<()> {
        let Terms { whole, had_wide_term, parts, gathered } = self.0.entry(Arc::as_ptr(node)).or_default();
        match term {
            Term::Whole(term) => {
                term.node.check()?;
                *had_wide_term |= !has_halves(term.node.ty);
                let sum = whole.as_ref().map_or_else(|| term.clone(), |earlier| earlier.plus(&term));
                whole.insert(sum).node.check()
            }
            Term::Gathered(term) => gathered.push_mut(term).seed.node.check(),
            Term::Part(part) => parts.push_mut(part).cotangent.node.check(),
        }
    }
}
