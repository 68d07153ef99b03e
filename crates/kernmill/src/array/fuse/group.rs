//! What one kernel computes, apart from how its threads share the work.

use std::sync::Arc;

use smallvec::SmallVec;

use crate::array::graph::node::{Node, NodeOp};
use crate::array::graph::reduce::{Reduce, SplitReduction};
use crate::array::graph::strided::{Dims, Strided, StridedView};

/// Takes a position in a group's space to a node's flat index.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct AccessPath {
    pub first: Strided,
    /// The views that follow and do not compose with what comes before them. Each costs divisions.
    pub views: Vec<StridedView>,
}

impl From<Strided> for AccessPath {
    fn from(first: Strided) -> Self {
        Self { first, views: vec![] }
    }
}

impl AccessPath {
    pub fn push(&mut self, space: &[usize], view: &StridedView) {
        let (last, shape) = match self.views.last_mut() {
            Some(StridedView { shape, map }) => (map, &shape[..]),
            None => (&mut self.first, space),
        };
        match last.then(shape, view) {
            Some(both) => *last = both,
            None => self.views.push(view.clone()),
        }
    }

    /// At most how many words of arguments it takes.
    pub fn words(&self) -> usize {
        2 + 2 * self.first.strides.len()
            + self.views.iter().map(|view| 2 + 4 * view.shape.len()).sum::<usize>()
    }
}

pub type Slots = SmallVec<[u16; 3]>;

/// One node at one access. Its result has a numbered *slot*, by which other steps name it as an operand.
#[derive(Clone)]
pub struct FusedStep {
    pub slot: u16,
    pub node: Arc<Node>,
    pub kind: StepKind,
}

#[derive(Clone)]
pub enum StepKind {
    Load(AccessPath),
    /// With the slot of any random key.
    Generate(AccessPath, Slots),
    Map(Slots),
    /// With the slot of the index. The step's node is the array that it reads.
    Fetch(u16),
    Reduce(u16),
}

/// What the scheduler wants in a slot.
#[derive(Clone, Copy)]
pub struct SlotSource {
    /// The node's number in the schedule.
    pub node: usize,
    /// Which of that node's uses it is.
    pub use_number: usize,
}

/// The steps that are fused into one kernel.
#[derive(Clone, Default)]
pub struct Group {
    /// The lengths of the axes over which it runs.
    pub space: Dims,
    /// The axes that each of its reductions runs along.
    pub inner: Dims,
    /// Where slot 0 is written.
    pub store: Strided,
    /// Set if it computes the partial results of a split reduction.
    pub split: Option<SplitReduction>,
    /// A step comes before its operands.
    pub steps: SmallVec<[FusedStep; 4]>,
    pub slots: SmallVec<[SlotSource; 4]>,
    pub reduction_count: usize,
    /// At most how many buffers, and how many words of arguments, it takes so far.
    pub buffers: usize,
    pub words: usize,
    /// The node that it stores has been computed before, within another kernel.
    pub root_was_fused: bool,
    /// How many elements that node has.
    pub root_len: usize,
    /// It is launched only in a rehearsal, and so must change no node.
    pub is_rehearsal: bool,
}

impl Group {
    /// How many positions its space has. A split reduction's parts divide its rows, and add none to them.
    pub fn positions(&self) -> usize {
        let unsplit = (0..self.space.len()).filter(|&axis| self.split.is_none_or(|split| split.axis != axis));
        unsplit.map(|axis| self.space[axis]).product()
    }

    /// The nodes that it reads from memory.
    pub fn loaded(&self) -> impl Iterator<Item = &Arc<Node>> {
        self.steps
            .iter()
            .filter(|step| matches!(step.kind, StepKind::Load(_) | StepKind::Fetch(_)))
            .map(|step| &step.node)
    }

    /// The reductions that it computes.
    pub fn reductions(&self) -> impl DoubleEndedIterator<Item = (&Node, &Reduce)> {
        self.steps.iter().filter_map(|step| match (&step.kind, &step.node.op) {
            (StepKind::Reduce(_), NodeOp::Reduce(reduce)) => Some((&*step.node, &**reduce)),
            _ => None,
        })
    }

    /// Makes `reduce`, as seen through `access`, one of its reductions, and gives the access to that one's
    /// input.
    ///
    /// The first reduction may add its axes to the space. Otherwise the axes along which its result is
    /// broadcast must be the ones that it reduces, as in a softmax. It gives `None` if they are not.
    pub fn insert_reduction(&mut self, reduce: &Reduce, access: &AccessPath) -> Option<AccessPath> {
        let Reduce { reduced_lens: lens, reduced_map, .. } = reduce;
        let mut input = access.first.then(&self.space, &reduce.kept).filter(|_| access.views.is_empty())?;
        let ignores = |axis: &usize| access.first.stride(*axis) == 0 && self.space[*axis] > 1;
        let ignored: Dims = (0..self.space.len()).filter(ignores).collect();
        if self.inner.is_empty() && ignored.is_empty() {
            self.inner = (self.space.len()..).take(lens.len()).collect();
            self.space.extend_from_slice(lens);
        } else if (self.inner.is_empty() || self.inner == ignored)
            && ignored.iter().map(|&axis| &self.space[axis]).eq(lens)
        {
            self.inner = ignored;
        } else {
            return None;
        }
        input.strides.resize(self.space.len(), 0);
        self.inner.iter().zip(&reduced_map.strides).for_each(|(&axis, &stride)| input.strides[axis] = stride);
        self.reduction_count += 1;
        Some(input.into())
    }
}
