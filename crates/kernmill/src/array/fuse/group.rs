//! What one kernel computes, apart from how its threads share the work.

use std::sync::Arc;

use smallvec::SmallVec;

use crate::array::node::{Node, Reduce};
use crate::array::strided::{Dims, Strided, View};

/// Takes a position in a group's space to a node's flat index. Views that do not compose with what comes
/// before them are kept as stages, each of which costs divisions.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Access {
    pub first: Strided,
    pub stages: Vec<View>,
}

impl From<Strided> for Access {
    fn from(first: Strided) -> Self {
        Self { first, stages: vec![] }
    }
}

impl Access {
    pub fn push(&mut self, space: &[usize], view: &View) {
        let (last, shape) = match self.stages.last_mut() {
            Some(View { shape, map }) => (map, &shape[..]),
            None => (&mut self.first, space),
        };
        match last.then(shape, view) {
            Some(both) => *last = both,
            None => self.stages.push(view.clone()),
        }
    }

    /// At most how many words of arguments it takes.
    pub fn words(&self) -> usize {
        2 + 2 * self.first.strides.len()
            + self.stages.iter().map(|view| 2 + 4 * view.shape.len()).sum::<usize>()
    }
}

pub type Slots = SmallVec<[u16; 3]>;

/// One node at one access. Its operands are the slots of other steps.
#[derive(Clone)]
pub enum Step {
    Load(Access),
    Generate(Access, Slots),
    Map(Slots),
    /// Its node is the source.
    Fetch(u16),
    Reduce(u16),
}

#[derive(Clone, Default)]
pub struct Group {
    /// The lengths of the axes over which it runs.
    pub space: Dims,
    /// Those of them that each of its reductions runs along.
    pub inner: Dims,
    /// Where slot 0 is written.
    pub store: Strided,
    /// Which part of a split reduction a position is in, and how many elements a part has.
    pub parts: Option<(Strided, usize)>,
    /// Each step with its slot and node. A step comes before its operands.
    pub steps: SmallVec<[(u16, Arc<Node>, Step); 4]>,
    /// For each slot, which node the scheduler wants there, and which of that node's uses it is.
    pub slots: SmallVec<[(usize, usize); 4]>,
    pub reductions: usize,
    /// At most how many buffers, and how many words of arguments, it takes so far.
    pub buffers: usize,
    pub words: usize,
}

impl Group {
    /// Makes `reduce`, as seen through `access`, one of its reductions if it can. It gives the access to
    /// the reduction's input.
    pub fn admit(&mut self, reduce: &Reduce, access: &Access) -> Option<Access> {
        let (lens, strides) = &reduce.reduced;
        let mut input = access.first.then(&self.space, &reduce.kept).filter(|_| access.stages.is_empty())?;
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
        self.inner.iter().zip(&strides.strides).for_each(|(&axis, &stride)| input.strides[axis] = stride);
        self.reductions += 1;
        Some(input.into())
    }
}
