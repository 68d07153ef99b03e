//! Rules that take the place of a node's own, as a matrix product's or a custom operation's do.

use std::cell::OnceCell;
use std::sync::Arc;

use kernmill_compiler::lang::device_fn::Erased;

use super::cotangent::{Cotangent, Marks};
use crate::array::node::{Inputs, Node};
use crate::{Array, Result};

/// The input whose cotangent a rule is asked for.
#[derive(Clone, Copy)]
pub struct Wanted {
    pub number: usize,
    /// The marks for a cotangent that leaves some of the input out. A parameter needs none, since no derivative
    /// follows it.
    pub marks: Marks,
}

/// Takes a node and its cotangent to that of one input, or to `None` if all of that is left out.
type Direct = dyn Fn(&Arc<Node>, &Cotangent, Wanted) -> Result<Option<Cotangent>> + Send + Sync;
/// Takes a node and its gradient to the gradient of each input.
type Plain = dyn Fn(&Arc<Node>, &Arc<Node>) -> Inputs + Send + Sync;

#[derive(Clone)]
pub enum Rule {
    /// It works on cotangents, and so keeps their marks and their width.
    Direct(Arc<Direct>),
    /// It is the library's, and works on plain arrays.
    Plain(Arc<Plain>),
    /// So does this, which is a user's. It runs once, and only on the true gradient.
    Backward(Arc<Plain>),
}

/// A rule at one node. What it works out for all inputs together is kept from one to the next.
pub struct Applied<'a> {
    rule: &'a Rule,
    node: &'a Arc<Node>,
    seed: &'a Cotangent,
    gradients: OnceCell<Inputs>,
    reached: OnceCell<Inputs>,
}

impl Rule {
    pub fn at<'a>(&'a self, node: &'a Arc<Node>, seed: &'a Cotangent) -> Applied<'a> {
        Applied { rule: self, node, seed, gradients: OnceCell::new(), reached: OnceCell::new() }
    }
}

impl Applied<'_> {
    pub fn cotangent(&self, wanted: Wanted) -> Result<Option<Cotangent>> {
        let Self { node, seed, .. } = *self;
        let rule = match self.rule {
            Rule::Direct(rule) => return rule(node, seed, wanted),
            Rule::Plain(rule) | Rule::Backward(rule) => rule,
        };
        let gradients = self.gradients.get_or_init(|| rule(node, &seed.clone().into_plain(node.ty)));
        gradients[wanted.number].check()?;
        let cotangent = Cotangent::unmarked(gradients[wanted.number].clone());
        if seed.marks != Marks::Followed || wanted.marks == Marks::None {
            return Ok(Some(cotangent));
        }
        let kept = if node.len == 1 || matches!(self.rule, Rule::Backward(_)) {
            seed.kept().any()
        } else {
            // A rule is linear in the gradient. Given NaN for what is kept, it gives zero only where none of that
            // reaches.
            let reached = self.reached.get_or_init(|| rule(node, &self.nan_where_kept()));
            reached[wanted.number].check()?;
            reached[wanted.number].detached().tested(Erased::is_nonzero())
        };
        Ok(Some(cotangent.only_where(&kept, Marks::Followed)))
    }

    fn nan_where_kept(&self) -> Arc<Node> {
        let floats: Array<f32> = self.seed.kept().select(f32::NAN, 0.0);
        floats.node.converted(self.node.ty)
    }
}
