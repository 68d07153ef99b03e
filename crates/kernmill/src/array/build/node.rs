//! Making a node, which records it on its inputs' tapes and keeps the graph from growing without end.

use std::cell::Cell;
use std::sync::Arc;

use kernmill_lang::abi::types::Type;
use kernmill_lang::device_fn::Erased;

use crate::Device;
use crate::array::fuse;
use crate::array::graph::node::{Inputs, Node, NodeOp, Pending};
use crate::array::graph::rule::Rule;
use crate::array::graph::strided::{Dims, Strided, StridedView};
use crate::array::graph::tape::{Tape, Tapes};

/// A node with a longer line of unevaluated ancestors is evaluated when it is made.
const DEEPEST: u32 = 128;
/// The same while a gradient or a trace is being made. Those hold their nodes anyway, and one schedule of all their work
/// fuses it better and frees its memory sooner.
const DEEPEST_WHOLE: u32 = 1 << 13;

thread_local! {
    static DEPTH_LIMIT: Cell<u32> = const { Cell::new(DEEPEST) };
}

/// Runs `build`, in which far deeper nodes stay unevaluated.
pub fn as_one_graph<R>(build: impl FnOnce() -> R) -> R {
    struct Restore(u32);

    impl Drop for Restore {
        fn drop(&mut self) {
            DEPTH_LIMIT.set(self.0);
        }
    }
    let _restore = Restore(DEPTH_LIMIT.replace(DEEPEST_WHOLE));
    build()
}

/// Evaluates nodes from [`as_one_graph`] together, if the next operation on one would otherwise evaluate that alone.
pub fn evaluate_if_any_is_deep(nodes: &[&Arc<Node>]) {
    let is_deep = |node: &&Arc<Node>| node.value.get().is_none() && node.depth() >= DEPTH_LIMIT.get();
    if nodes.iter().any(is_deep) {
        // An error comes again from the read of whichever has no value.
        _ = fuse::evaluate(&Vec::from_iter(nodes.iter().copied().filter(|node| node.is_worth_storing())));
    }
}

impl Node {
    /// The shape has been checked, and no input has failed.
    pub fn new(device: &Device, shape: Dims, ty: &'static Type, op: NodeOp, pending: Pending) -> Arc<Self> {
        Self::taped(device, shape, ty, op, pending).evaluated_if_deep()
    }

    /// As [`new`](Self::new), and never evaluated.
    pub(super) fn taped(
        device: &Device,
        shape: Dims,
        ty: &'static Type,
        op: NodeOp,
        pending: Pending,
    ) -> Arc<Self> {
        let tapes = Tapes::of(pending.inputs());
        if tapes.is_empty() || !ty.has_floats() {
            return Self::unevaluated(device, shape, ty, op, pending, Tapes::default());
        }
        let node = Self::unevaluated(device, shape, ty, op, pending.clone(), tapes);
        node.tapes.note(&node, pending.inputs(), None);
        node
    }

    /// Without this, a loop that never reads would keep all of its iterations' nodes.
    pub(super) fn evaluated_if_deep(self: Arc<Self>) -> Arc<Self> {
        let limit = DEPTH_LIMIT.get();
        let is_deep = self.depth() > limit && (self.is_worth_storing() || self.depth() > 8 * limit);
        if is_deep && let Err(error) = fuse::evaluate(&[&self]) {
            self.settle(Err(error));
        }
        self
    }

    /// One of its type and device.
    pub fn like(
        &self,
        shape: &[usize],
        op: NodeOp,
        inputs: impl IntoIterator<Item = Arc<Self>>,
    ) -> Arc<Self> {
        Self::new(&self.device, shape.into(), self.ty, op, Pending::of(inputs))
    }

    pub fn zeros(&self, shape: &[usize]) -> Arc<Self> {
        self.like(shape, NodeOp::Map(Erased::zero(*self.ty), None), [])
    }

    /// A new node with the same elements, which says that it is on `tapes`. Recording it there is left to the
    /// caller.
    fn alias(self: &Arc<Self>, tapes: Tapes) -> Arc<Self> {
        let view = NodeOp::View(StridedView::new(&self.shape, &Strided::dense(&self.shape)));
        let pending = Pending::of([self.clone()]);
        Self::unevaluated(&self.device, self.shape.clone(), self.ty, view, pending, tapes).evaluated_if_deep()
    }

    /// The same elements, for work that must not be scheduled before that of `others`. It is on no tape.
    pub fn after(self: &Arc<Self>, others: &[&Arc<Self>]) -> Arc<Self> {
        let view = NodeOp::View(StridedView::new(&self.shape, &Strided::dense(&self.shape)));
        let pending = Pending::of([self].into_iter().chain(others.iter().copied()).cloned());
        Self::unevaluated(&self.device, self.shape.clone(), self.ty, view, pending, Tapes::default())
    }

    /// The same elements on no tape.
    pub fn detached(self: &Arc<Self>) -> Arc<Self> {
        if self.tapes.is_empty() { self.clone() } else { self.alias(Tapes::default()) }
    }

    /// The same elements, as a parameter of `tape`.
    pub fn watched(self: &Arc<Self>, tape: &Arc<Tape>) -> Arc<Self> {
        let watched = self.alias(Tapes::of([self]).with(tape));
        Tapes::of([self]).note(&watched, std::slice::from_ref(self), None);
        watched
    }

    /// The same elements, as a function of `inputs` alone. The rule is made only if a gradient is being
    /// taken.
    pub fn with_rule(self: Arc<Self>, inputs: &[&Arc<Self>], rule: impl FnOnce() -> Rule) -> Arc<Self> {
        let tapes = Tapes::of(inputs.iter().copied());
        if tapes.is_empty() || self.error().is_some() || !self.ty.has_floats() {
            return self.detached();
        }
        let node = self.alias(tapes);
        node.tapes.note(&node, &Inputs::from_iter(inputs.iter().copied().cloned()), Some(rule()));
        node
    }
}
