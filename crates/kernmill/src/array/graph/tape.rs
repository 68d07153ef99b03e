//! The tape of reverse-mode differentiation: a record of the nodes that were made from a function's
//! parameters.
//!
//! A node that has floats, and an input on a tape, goes on that tape. So a gradient that is taken within
//! another's function goes on the outer tape, as any other arrays do.

use std::cell::Cell;
use std::sync::{Arc, Mutex, Weak};

use rustc_hash::FxHashSet;
use smallvec::SmallVec;

use super::node::{Inputs, Node, NodeOp};
use super::rule::Rule;
use crate::support::lock;

pub struct TapeEntry {
    pub node: Arc<Node>,
    /// They are kept here, since an evaluated node forgets them.
    pub inputs: Inputs,
    /// Without one, the node's kind of operation has its own.
    pub rule: Option<Rule>,
}

/// Each entry comes after those of its inputs.
#[derive(Default)]
pub struct Tape(Mutex<Vec<TapeEntry>>);

/// The tapes that a node is on. A tape is *open* until its backward pass, which drops it.
#[derive(Default)]
pub struct Tapes(SmallVec<[Weak<Tape>; 1]>);

thread_local! {
    static IS_LAUNCHING: Cell<bool> = const { Cell::new(false) };
}

impl Tapes {
    /// The open tapes that any of `nodes` is on.
    pub fn of<'a>(nodes: impl IntoIterator<Item = &'a Arc<Node>>) -> Self {
        let mut all = Self::default();
        for tape in nodes.into_iter().flat_map(|node| &node.tapes.0) {
            if tape.strong_count() > 0 && !all.has(tape) {
                all.0.push(tape.clone());
            }
        }
        all
    }

    pub fn with(mut self, tape: &Arc<Tape>) -> Self {
        self.0.push(Arc::downgrade(tape));
        self
    }

    pub fn has(&self, tape: &Weak<Tape>) -> bool {
        self.0.iter().any(|own| own.ptr_eq(tape))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Records `node` on each of them.
    pub fn note(&self, node: &Arc<Node>, inputs: &[Arc<Node>], rule: Option<Rule>) {
        for tape in self.0.iter().filter_map(Weak::upgrade) {
            lock(&tape.0).push(TapeEntry { node: node.clone(), inputs: inputs.into(), rule: rule.clone() });
        }
    }
}

/// Runs a custom operation's launches. That may be after the backward pass, so while they run, reading an
/// array that was ever on a tape is an error.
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

    /// Refuses a read that a gradient would miss: what is made of the elements outside the graph is on no
    /// tape.
    pub fn validate_reading(&self) -> Result<(), &'static str> {
        if self.is_tracked() {
            Err("a gradient is being taken through it, and would miss what is made of its elements: \
                 read its `stop_gradient()`, or launch kernels on it through `Array::custom`")
        } else if !self.tapes.is_empty() && IS_LAUNCHING.get() {
            Err("a gradient was taken through it, which sees only a custom operation's inputs: \
                 make it one of those, or capture its `stop_gradient()`")
        } else {
            Ok(())
        }
    }
}

impl Node {
    /// Whether every way by which a gradient could go from it to a parameter leads through one of `inputs`.
    pub fn is_tracked_only_through(self: &Arc<Self>, inputs: &[&Arc<Self>]) -> bool {
        self.tapes.0.iter().filter_map(Weak::upgrade).all(|tape| {
            let mut inputs = FxHashSet::from_iter(inputs.iter().map(|input| Arc::as_ptr(input)));
            let own = Arc::downgrade(&tape);
            let mut unexplained =
                FxHashSet::from_iter(Some(Arc::as_ptr(self)).filter(|node| !inputs.contains(node)));
            for entry in lock(&tape.0).iter().rev() {
                if unexplained.is_empty() {
                    break;
                }
                // Operations look through a permutation, so its source stands for the input too.
                if let (NodeOp::View(_), [source]) = (&entry.node.op, &entry.inputs[..])
                    && source.len == entry.node.len
                    && inputs.contains(&Arc::as_ptr(&entry.node))
                {
                    unexplained.remove(&Arc::as_ptr(source));
                    inputs.insert(Arc::as_ptr(source));
                }
                if unexplained.remove(&Arc::as_ptr(&entry.node)) {
                    let tracked = entry.inputs.iter().filter(|input| input.tapes.has(&own)).map(Arc::as_ptr);
                    unexplained.extend(tracked.filter(|input| !inputs.contains(input)));
                }
            }
            unexplained.is_empty()
        })
    }
}

impl Tape {
    pub fn take_entries(&self) -> Vec<TapeEntry> {
        std::mem::take(&mut *lock(&self.0))
    }
}
