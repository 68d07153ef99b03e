//! What an operation states its gradient with.
//!
//! A rule takes the `cotangent` of a node to those of its inputs. That of an elementwise function is its
//! `pullback`. The methods here record a rule on the tape, for `grad` to apply, `backward` records a user's, and `launches` that of
//! a user's kernels.

pub mod backward;
pub mod cotangent;
mod joint;
pub mod launches;
pub mod pullback;
pub mod update;

use std::sync::Arc;

use super::graph::node::{Inputs, Node};
use super::graph::rule::{Cotangent, Rule, Wanted};
use crate::{Array, Element, Result};

impl<T: Element> Array<T> {
    /// The same elements, as a constant to every gradient.
    pub fn stop_gradient(&self) -> Self {
        Self::of(self.node.detached())
    }

    /// Gives it a gradient with respect to `input` alone. `rule` takes the input, this array and this array's
    /// gradient, and gives the input's gradient.
    pub(crate) fn with_gradient<U: Element>(
        self,
        input: &Array<U>,
        rule: impl Fn(&Array<U>, &Self, &Self) -> Array<U> + Send + Sync + 'static,
    ) -> Self {
        let own = input.clone();
        self.with_gradients([&input.node], move |output, seed| [rule(&own, output, seed).node])
    }

    /// As `with_gradient`, for several inputs, which `rule` has captured if it needs them.
    pub(super) fn with_gradients<const N: usize>(
        self,
        inputs: [&Arc<Node>; N],
        rule: impl Fn(&Self, &Self) -> [Arc<Node>; N] + Send + Sync + 'static,
    ) -> Self {
        let rule = move |output: &Arc<Node>, seed: &Arc<Node>| {
            Inputs::from_iter(rule(&Self::of(output.clone()), &Self::of(seed.clone())))
        };
        Self::of(self.node.with_rule(&inputs, || Rule::Plain(Arc::new(rule))))
    }

    /// As `with_gradients`, for a `rule` that takes this array and its cotangent, and gives the cotangent of
    /// one input. Unlike a rule on plain arrays, it can mark what it leaves out, and need not round to 16
    /// bits.
    pub(crate) fn with_cotangents(
        self,
        inputs: &[&Arc<Node>],
        rule: impl Fn(&Self, &Cotangent, Wanted) -> Result<Option<Cotangent>> + Send + Sync + 'static,
    ) -> Self {
        let rule =
            move |output: &Arc<Node>, seed: &Cotangent, wanted| rule(&Self::of(output.clone()), seed, wanted);
        Self::of(self.node.with_rule(inputs, || Rule::Direct(Arc::new(rule))))
    }
}
