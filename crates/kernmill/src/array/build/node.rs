//! Making a node, which records it on its inputs' tapes and keeps the graph from growing without end.

use std::cell::Cell;
use std::mem::{Discriminant, discriminant};
use std::sync::Arc;

use kernmill_lang::abi::types::Type;
use kernmill_lang::device_fn::Erased;

use crate::Device;
use crate::array::fuse;
use crate::array::graph::node::{Inputs, Node, NodeOp, Pending};
use crate::array::graph::rule::Rule;
use crate::array::graph::strided::{Dims, Strided, StridedView};
use crate::array::graph::tape::{Tape, Tapes};
use crate::support::caller::Line;

/// A node with a longer line of unevaluated ancestors is evaluated when it is made.
const DEEPEST: u32 = 128;
/// How many of a thread's latest such nodes it remembers.
const CUTS: usize = 4;

/// Where a node was made, which in a loop is the same in every iteration.
#[derive(Clone, Copy, PartialEq)]
struct Origin {
    line: Line,
    kind: Discriminant<NodeOp>,
    len: usize,
}

thread_local! {
    static IS_ONE_GRAPH: Cell<bool> = const { Cell::new(false) };
    static RECENT_CUTS: Cell<[Option<Origin>; CUTS]> = const { Cell::new([None; CUTS]) };
}

/// Runs `build`, in which nodes stay unevaluated however deep they are. A gradient or a trace holds its nodes anyway, and one
/// schedule of all their work fuses it better and frees its memory sooner.
pub fn as_one_graph<R>(build: impl FnOnce() -> R) -> R {
    struct Restore(bool);

    impl Drop for Restore {
        fn drop(&mut self) {
            IS_ONE_GRAPH.set(self.0);
        }
    }
    let _restore = Restore(IS_ONE_GRAPH.replace(true));
    build()
}

/// Evaluates nodes from [`as_one_graph`] together, if the next operation on one would otherwise evaluate that alone.
pub fn evaluate_if_any_is_deep(nodes: &[&Arc<Node>]) {
    let is_deep = |node: &&Arc<Node>| node.value.get().is_none() && node.depth() >= DEEPEST;
    if !IS_ONE_GRAPH.get() && nodes.iter().any(is_deep) {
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
        if !IS_ONE_GRAPH.get()
            && self.should_cut()
            && let Err(error) = fuse::evaluate(&[&self])
        {
            self.settle(Err(error));
        }
        self
    }

    /// A loop is cut where it was cut before, if that comes in time. Its stretches are then alike, and share their kernels.
    fn should_cut(&self) -> bool {
        if self.depth() <= DEEPEST / 2 || !self.is_worth_storing() {
            return self.depth() > 8 * DEEPEST;
        }
        let kind = discriminant(&self.op);
        let origin = self.operation.map(|operation| Origin { line: operation.line, kind, len: self.len });
        let mut recent = RECENT_CUTS.get();
        if origin.is_some() && recent.contains(&origin) {
            return true;
        } else if self.depth() > DEEPEST {
            recent.rotate_right(1);
            recent[0] = origin;
            RECENT_CUTS.set(recent);
        }
        self.depth() > DEEPEST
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
