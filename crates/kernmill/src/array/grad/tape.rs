//! What has been made from a function's parameters, and the walk back through that.
//!
//! A node that has floats, and an input on a tape, goes on that tape. So a gradient that is taken within another's
//! function goes on the outer tape, as any other arrays do.

use std::cell::Cell;
use std::sync::{Arc, Mutex, Weak};

use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

use super::cotangent::{Cotangent, Marks};
use super::rule::{Rule, Wanted};
use super::{pullback, views};
use crate::array::indexing;
use crate::array::node::{Inputs, Node, Op};
use crate::backend::lock;
use crate::{Error, Result};

/// It keeps the inputs, which an evaluated node forgets.
struct Step {
    node: Arc<Node>,
    inputs: Inputs,
    /// Without one, the node's operation has its own.
    rule: Option<Rule>,
}

/// Each step comes after those of its inputs.
#[derive(Default)]
pub struct Tape(Mutex<Vec<Step>>);

/// Those that a node went on. One is open until it is walked.
#[derive(Default)]
pub struct Tapes(SmallVec<[Weak<Tape>; 1]>);

thread_local! {
    static IS_LAUNCHING: Cell<bool> = const { Cell::new(false) };
}

impl Tapes {
    /// The open ones.
    pub fn of<'a>(nodes: impl IntoIterator<Item = &'a Arc<Node>>) -> Self {
        let mut all = Self::default();
        for tape in nodes.into_iter().flat_map(|node| &node.tapes.0) {
            if tape.strong_count() > 0 && !all.has(tape) {
                all.0.push(tape.clone());
            }
        }
        all
    }

    fn has(&self, tape: &Weak<Tape>) -> bool {
        self.0.iter().any(|own| own.ptr_eq(tape))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn note(&self, node: &Arc<Node>, inputs: &Inputs, rule: Option<Rule>) {
        for tape in self.0.iter().filter_map(Weak::upgrade) {
            lock(&tape.0).push(Step { node: node.clone(), inputs: inputs.clone(), rule: rule.clone() });
        }
    }
}

/// Runs a custom operation's launches, which may be after the tapes that it is on have been walked.
pub fn launching<T>(launches: impl FnOnce() -> T) -> T {
    struct Restore(bool);

    impl Drop for Restore {
        fn drop(&mut self) {
            IS_LAUNCHING.set(self.0);
        }
    }
    let _restore = Restore(IS_LAUNCHING.replace(true));
    launches()
}

impl Node {
    /// Whether a gradient will be taken through it.
    pub fn is_tracked(&self) -> bool {
        self.tapes.0.iter().any(|tape| tape.strong_count() > 0)
    }

    /// Why a gradient would miss whatever is made of its elements, if it would.
    pub fn admit_reading(&self) -> Result<(), &'static str> {
        if self.is_tracked() {
            Err("a gradient is being taken through it, and would miss what is made of its elements: \
                 read its `stop_gradient()`, or launch kernels on it through `Array::custom_with_backward`")
        } else if !self.tapes.is_empty() && IS_LAUNCHING.get() {
            Err("a gradient was taken through it, which sees only a custom operation's inputs: \
                 make it one of those, or capture its `stop_gradient()`")
        } else {
            Ok(())
        }
    }

    /// The same elements on no tape.
    pub fn detached(self: &Arc<Self>) -> Arc<Self> {
        if self.tapes.is_empty() { self.clone() } else { self.alias(Tapes::default()) }
    }

    /// The same elements, as a function of `inputs` alone. The rule is made only if a gradient is being taken.
    pub fn with_rule(self: Arc<Self>, inputs: &[&Arc<Self>], rule: impl FnOnce() -> Rule) -> Arc<Self> {
        let tapes = Tapes::of(inputs.iter().copied());
        if tapes.is_empty() || self.error().is_some() || !self.ty.has_floats() {
            return self.detached();
        }
        let node = self.alias(tapes);
        node.tapes.note(&node, &inputs.iter().copied().cloned().collect(), Some(rule()));
        node
    }
}

impl Step {
    /// The cotangent of one input by the rule of the node's operation, unless all of it is left out.
    fn cotangent(&self, seed: &Cotangent, wanted: Wanted) -> Result<Option<Cotangent>> {
        let Self { node, inputs, .. } = self;
        Ok(Some(match &node.op {
            Op::Map(function, line) => {
                return pullback::cotangent(function, *line, inputs, node.ty, seed, wanted);
            }
            Op::View(view) => views::of_viewed(view, &inputs[0], seed, wanted),
            Op::Assemble(places) => views::of_piece(places, inputs, seed, wanted),
            Op::Fetch => indexing::of_fetched(&inputs[0], &inputs[1], seed, wanted),
            Op::Custom(name, line) => {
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
    /// The same elements, as a parameter.
    pub fn watch(self: &Arc<Self>, node: &Arc<Node>) -> Arc<Node> {
        let (outer, mut all) = (Tapes::of([node]), Tapes::of([node]));
        all.0.push(Arc::downgrade(self));
        let watched = node.alias(all);
        outer.note(&watched, &Inputs::from_iter([node.clone()]), None);
        watched
    }

    /// The gradient of each parameter, from some results and their gradients.
    pub fn walk<'a>(
        self: Arc<Self>,
        seeds: impl Iterator<Item = (&'a Arc<Node>, &'a Arc<Node>)>,
        parameters: &[&Arc<Node>],
    ) -> Result<Vec<Arc<Node>>> {
        let (own, mut steps) = (Arc::downgrade(&self), std::mem::take(&mut *lock(&self.0)));
        drop(self);
        let mut sums = Sums::default();
        for (result, seed) in seeds.filter(|(result, _)| result.tapes.has(&own)) {
            sums.add(result, Cotangent::unmarked(seed.clone()))?;
        }
        let sources = with_views(parameters, &steps);
        while let Some(step) = steps.pop() {
            let Some(seed) = sums.take(&step.node).filter(|_| step.node.len > 0) else { continue };
            let rule = step.rule.as_ref().map(|rule| rule.at(&step.node, &seed));
            for (number, input) in step.inputs.iter().enumerate() {
                if !input.tapes.has(&own) || input.len == 0 {
                    continue;
                }
                let marks = if sources.contains(&Arc::as_ptr(input)) { Marks::None } else { Marks::Followed };
                let wanted = Wanted { number, marks };
                let cotangent = match &rule {
                    Some(rule) => rule.cotangent(wanted)?,
                    None => step.cotangent(&seed, wanted)?,
                };
                cotangent.map_or(Ok(()), |cotangent| sums.add(input, cotangent))?;
            }
        }
        let gradient = |node: &&Arc<Node>| match sums.take(node) {
            Some(sum) => sum.into_plain(node.ty),
            None => node.zeros(&node.shape),
        };
        Ok(parameters.iter().map(gradient).collect())
    }
}

/// The parameters, and the views of them.
fn with_views(parameters: &[&Arc<Node>], steps: &[Step]) -> FxHashSet<*const Node> {
    let mut found = FxHashSet::from_iter(parameters.iter().map(|node| Arc::as_ptr(node)));
    for Step { node, inputs, rule } in steps {
        if rule.is_none() && matches!(node.op, Op::View(_)) && found.contains(&Arc::as_ptr(&inputs[0])) {
            found.insert(Arc::as_ptr(node));
        }
    }
    found
}

/// The cotangents so far, of nodes that are still on the tape or are parameters.
#[derive(Default)]
struct Sums(FxHashMap<*const Node, Cotangent>);

impl Sums {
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
