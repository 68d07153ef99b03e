//! The form of a gradient rule, which an operation may record on a tape in place of its nodes' own.
//!
//! `grad` applies rules, and `rules::cotangent` explains what they work on.

use std::sync::Arc;

use super::node::{Inputs, Node};
use super::strided::StridedView;
use crate::Result;

/// What a -0 means in a cotangent.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Marks {
    /// It is a zero like any other.
    None,
    /// It marks an element that `relu` left out. That is seldom a whole row, so no kernel is spent on
    /// following the marks through an operation that mixes elements, such as a matrix product.
    Scattered,
    /// It marks an element that is left out, and every operation follows that.
    Followed,
}

/// The gradient of the loss with respect to one node.
#[derive(Clone)]
pub struct Cotangent {
    /// It has its node's type, or that with its 16-bit floats widened.
    pub node: Arc<Node>,
    pub marks: Marks,
}

impl Cotangent {
    pub fn unmarked(node: Arc<Node>) -> Self {
        Self { node, marks: Marks::None }
    }

    /// After a step that only moves or copies elements.
    pub fn moved(&self, step: impl FnOnce(&Arc<Node>) -> Arc<Node>) -> Self {
        Self { node: step(&self.node), marks: self.marks }
    }
}

/// The input whose cotangent a rule is asked for.
#[derive(Clone, Copy)]
pub struct Wanted {
    pub number: usize,
    /// The marks for a cotangent that leaves some of the input out. A parameter needs none, since no
    /// derivative follows it.
    pub marks: Marks,
}

/// Takes a node and its cotangent to that of one input, or to `None` if all of that is left out.
type Direct = dyn Fn(&Arc<Node>, &Cotangent, Wanted) -> Result<Option<Cotangent>> + Send + Sync;
/// Takes a node and its gradient to the gradient of each input.
pub type Plain = dyn Fn(&Arc<Node>, &Arc<Node>) -> Inputs + Send + Sync;

#[derive(Clone)]
pub enum Rule {
    /// It works on cotangents, and so keeps their marks and their width.
    Direct(Arc<Direct>),
    /// It is the library's, and works on plain arrays.
    Plain(Arc<Plain>),
    /// It is a user's, and works on plain arrays too. It runs once, and only on the true gradient.
    Backward(Arc<Plain>),
    /// The node is a copy of this view of its input.
    View(StridedView),
    /// The node is these `rows` of its input, by their `u32` positions along `axis`.
    Rows { axis: usize, rows: Arc<Node> },
}
