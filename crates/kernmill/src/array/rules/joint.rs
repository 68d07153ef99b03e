//! A rule for several results at once.
//!
//! A tape has an entry for each node, but such a rule needs all of the results' cotangents together. So each result is recorded as a function
//! of one *hub*, and that as a function of the inputs. The walk passes the results first, which leave their cotangents for the hub's rule to find.

use std::sync::{Arc, Mutex};

use crate::Array;
use crate::array::graph::node::Node;
use crate::array::graph::rule::{Cotangent, Rule};
use crate::support::lock;

/// The cotangents that the results have left.
#[derive(Clone)]
pub struct Seeds(Arc<Mutex<Vec<Option<Cotangent>>>>);

impl Seeds {
    /// A result that is left out has none, and none has one after the first call in a walk.
    pub fn take(&self) -> Vec<Option<Cotangent>> {
        lock(&self.0).iter_mut().map(Option::take).collect()
    }
}

/// The `results`, on the tapes of `inputs`. `of_hub` makes the rule that takes their cotangents to those of the inputs.
pub fn record(
    inputs: &[&Arc<Node>],
    results: &[Arc<Node>],
    of_hub: impl FnOnce(Seeds) -> Rule,
) -> Vec<Arc<Node>> {
    let seeds = Seeds(Arc::new(Mutex::new(vec![None; results.len()])));
    let nothing = Array::constant(&results[0].device, &[], 0.0f32).node;
    let hub = nothing.clone().with_rule(inputs, || of_hub(seeds.clone()));
    let through_hub = |(number, result): (usize, &Arc<Node>)| {
        let (seeds, nothing) = (seeds.clone(), nothing.clone());
        let rule = move |_: &Arc<Node>, seed: &Cotangent, _| {
            lock(&seeds.0)[number] = Some(seed.clone());
            Ok(Some(Cotangent::unmarked(nothing.clone())))
        };
        result.clone().with_rule(&[&hub], || Rule::Direct(Arc::new(rule)))
    };
    results.iter().enumerate().map(through_hub).collect()
}
