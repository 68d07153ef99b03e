//! Applying a rule that an operation has recorded on the tape, as a matrix product or a custom operation
//! does.

use std::cell::OnceCell;
use std::sync::Arc;

use kernmill_lang::device_fn::Erased;

use super::fetch::Gathered;
use super::parts::Term;
use super::views;
use crate::array::graph::node::{Inputs, Node};
use crate::array::graph::rule::{Cotangent, Marks, Plain, Rule, Wanted};
use crate::{Array, Result};

/// A rule at one node. What it works out for all inputs together is kept from one to the next.
pub struct AppliedRule<'a> {
    rule: &'a Rule,
    node: &'a Arc<Node>,
    seed: &'a Cotangent,
    gradients: OnceCell<Inputs>,
    reached: OnceCell<Inputs>,
}

impl Rule {
    pub fn at<'a>(&'a self, node: &'a Arc<Node>, seed: &'a Cotangent) -> AppliedRule<'a> {
        AppliedRule { rule: self, node, seed, gradients: OnceCell::new(), reached: OnceCell::new() }
    }
}

impl AppliedRule<'_> {
    pub fn cotangent(&self, input: &Node, wanted: Wanted) -> Result<Option<Term>> {
        let Self { node, seed, .. } = *self;
        Ok(match self.rule {
            Rule::Direct(rule) => rule(node, seed, wanted)?.map(Term::Whole),
            Rule::Plain(rule) | Rule::Backward(rule) => {
                Some(Term::Whole(self.by_plain_arrays(&**rule, wanted)?))
            }
            Rule::View(view) => Some(views::of_viewed(view, input, seed, wanted)),
            Rule::Rows { axis, rows } => {
                Some(Gathered::new(Some(*axis), rows, seed, wanted).into_term(input)?)
            }
        })
    }

    fn by_plain_arrays(&self, rule: &Plain, wanted: Wanted) -> Result<Cotangent> {
        let Self { node, seed, .. } = *self;
        let gradients = self.gradients.get_or_init(|| rule(node, &seed.clone().into_plain(node.ty)));
        gradients[wanted.number].check()?;
        let cotangent = Cotangent::unmarked(gradients[wanted.number].clone());
        if seed.marks != Marks::Followed || wanted.marks == Marks::None {
            return Ok(cotangent);
        }
        let kept = if node.len == 1 || matches!(self.rule, Rule::Backward(_)) {
            seed.kept().any()
        } else {
            // A plain rule knows nothing of marks, but is linear in the gradient. So it is run again, with
            // NaN for each element that is kept and zero for the others. It gives zero only where nothing
            // kept reaches.
            let reached = self.reached.get_or_init(|| rule(node, &self.nan_where_kept()));
            reached[wanted.number].check()?;
            reached[wanted.number].detached().tested(Erased::is_nonzero())
        };
        Ok(cotangent.only_where(&kept, Marks::Followed))
    }

    fn nan_where_kept(&self) -> Arc<Node> {
        let floats: Array<f32> = self.seed.kept().select(f32::NAN, 0.0);
        floats.node.converted(self.node.ty)
    }
}
