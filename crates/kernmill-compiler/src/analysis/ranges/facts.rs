//! What the enclosing branches and loops say of a kernel's values.

use super::Interval;
use crate::ir::*;

pub struct Facts {
    /// For each value: the interval that it is known to be in.
    bounds: Vec<Option<Interval>>,
    /// The bounds that have been replaced, oldest first.
    replaced: Vec<ReplacedBound>,
    orderings: Vec<AtMost>,
}

struct ReplacedBound {
    value: Value,
    bound: Option<Interval>,
}

/// `lesser <= greater`.
#[derive(PartialEq)]
struct AtMost {
    lesser: Value,
    greater: Value,
}

/// How many facts there were at some point.
pub struct FactCount {
    replaced: usize,
    orderings: usize,
}

impl Facts {
    pub fn new(kernel: &Kernel) -> Self {
        Self { bounds: vec![None; kernel.values.len()], replaced: vec![], orderings: vec![] }
    }

    pub fn bound(&self, value: Value) -> Option<Interval> {
        self.bounds[value.index()]
    }

    pub fn is_at_most(&self, lesser: Value, greater: Value) -> bool {
        self.orderings.contains(&AtMost { lesser, greater })
    }

    /// Learns that `value` is in `interval`. If it is an integer that was only extended, so is its source.
    pub fn learn_bound(&mut self, kernel: &Kernel, value: Value, interval: Interval) {
        let bound = self.bound(value);
        self.replaced.push(ReplacedBound { value, bound });
        self.bounds[value.index()] = Some(bound.map_or(interval, |bound| bound.meet(interval)));
        if let Def { ty, op: Op::Unary(UnOp::Convert, source), .. } = kernel[value]
            && kernel[source].ty.is_integer()
            && Interval::of(kernel[source].ty).fits(ty)
        {
            self.learn_bound(kernel, source, interval);
        }
    }

    pub fn learn_at_most(&mut self, lesser: Value, greater: Value) {
        self.orderings.push(AtMost { lesser, greater });
    }

    pub fn count(&self) -> FactCount {
        FactCount { replaced: self.replaced.len(), orderings: self.orderings.len() }
    }

    /// Forgets all that has been learnt since `count` was taken.
    pub fn forget_since(&mut self, count: FactCount) {
        self.orderings.truncate(count.orderings);
        for ReplacedBound { value, bound } in self.replaced.drain(count.replaced..).rev() {
            self.bounds[value.index()] = bound;
        }
    }
}
