//! What has been made from a function's parameters, and the walk back through that.
//!
//! A node that has floats, and an input on a tape, goes on that tape. So a gradient that is taken within another's
//! function goes on the outer tape, as any other arrays do.

use std::cell::Cell;
use std::sync::{Arc, Mutex, Weak};

use kernmill_compiler::lang::device_fn::Erased;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::pullback;
use crate::array::node::{Inputs, Node, Op};
use crate::array::{assemble, indexing, shape};
use crate::backend::lock;
use crate::{Error, Result};

/// Takes a node and its gradient to the gradient of each input.
pub type Rule = Arc<dyn Fn(&Arc<Node>, &Arc<Node>) -> Inputs + Send + Sync>;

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

    /// The same elements, as a function of `inputs` alone, with this rule.
    pub fn with_rule(
        self: Arc<Self>,
        inputs: &[&Arc<Self>],
        rule: impl Fn(&Arc<Self>, &Arc<Self>) -> Inputs + Send + Sync + 'static,
    ) -> Arc<Self> {
        let tapes = Tapes::of(inputs.iter().copied());
        if tapes.is_empty() || self.error().is_some() || !self.ty.has_floats() {
            return self.detached();
        }
        let node = self.alias(tapes);
        node.tapes.note(&node, &inputs.iter().copied().cloned().collect(), Some(Arc::new(rule)));
        node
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
            sums.add(result, seed.clone())?;
        }
        while let Some(Step { node, inputs, rule }) = steps.pop() {
            let Some(seed) = sums.take(&node).filter(|_| node.len > 0) else { continue };
            let given = rule.map(|rule| rule(&node, &seed));
            for (k, input) in
                inputs.iter().enumerate().filter(|(_, input)| input.tapes.has(&own) && input.len > 0)
            {
                let slope = match (&given, &node.op) {
                    (Some(given), _) => given[k].clone(),
                    (_, Op::Map(function, line)) => {
                        match pullback::slope(function, *line, &inputs, k, &seed)? {
                            Some(slope) => slope,
                            None => continue,
                        }
                    }
                    (_, Op::View(view)) => shape::slope(view, input, &seed),
                    (_, Op::Assemble(places)) => assemble::slope(places, &inputs, k, &seed),
                    (_, Op::Fetch) => indexing::slope(input, &inputs[1], &seed),
                    (_, Op::Custom(name, line)) => {
                        return Err(Error::invalid(format!(
                            "the custom operation `{name}` at {line} has no backward function: \
                             make it by `Array::custom_with_backward`, or take its `stop_gradient()`"
                        )));
                    }
                    _ => return Err(Error::invalid("an operation has no rule for its gradient")),
                };
                sums.add(input, slope)?;
            }
        }
        Ok(parameters.iter().map(|node| sums.take(node).unwrap_or_else(|| node.zeros(&node.shape))).collect())
    }
}

/// The gradients so far, of nodes that are still on the tape or are parameters.
#[derive(Default)]
struct Sums(FxHashMap<*const Node, Arc<Node>>);

impl Sums {
    fn take(&mut self, node: &Arc<Node>) -> Option<Arc<Node>> {
        self.0.remove(&Arc::as_ptr(node))
    }

    fn add(&mut self, node: &Arc<Node>, slope: Arc<Node>) -> Result<()> {
        slope.check()?;
        let sum = match self.take(node) {
            Some(earlier) => node.like(&node.shape, Op::Map(Erased::sum(), None), [earlier, slope]),
            None => slope,
        };
        sum.check().map(|()| drop(self.0.insert(Arc::as_ptr(node), sum)))
    }
}
