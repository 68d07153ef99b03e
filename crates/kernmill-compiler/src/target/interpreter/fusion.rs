//! Pairs of float operations that run as one loop, which saves a trip through the cache. Each still rounds by itself,
//! so the results are those of the host.
//!
//! ```text
//! v0 = Mul(a, b)
//! v1 = load m0(i)                v1 = load m0(i)
//! v2 = Sub(v1, v0)               v2 = v1 - a * b, in one routine
//! ```

use crate::ir::{BinOp, Body, Kernel, Op, Stmt, Value};

/// How many statements back to look for the first of a pair.
const LOOKBEHIND: usize = 8;

#[derive(Clone, Copy)]
pub enum FirstOperation {
    Add,
    Sub,
    Mul,
}

/// What is then done with the first operation's result `r` and a third operand `c`.
#[derive(Clone, Copy)]
pub enum SecondOperation {
    /// `r + c`
    Plus,
    /// `r * c`
    Times,
    /// `r - c`
    Minus,
    /// `c - r`
    TakenFrom,
    /// `r < c`
    Below,
    /// `c < r`
    Above,
}

#[derive(Clone, Copy)]
pub struct FusedPair {
    pub first: FirstOperation,
    pub second: SecondOperation,
    /// The first operation's two, and then the other of the second's.
    pub operands: [Value; 3],
}

impl FusedPair {
    /// `None` unless `inner` is an operand of `outer`, and the two are operations that can be fused.
    fn of(kernel: &Kernel, inner: Value, outer: Value) -> Option<Self> {
        let Op::Binary(first, a, b) = kernel[inner].op else { return None };
        let Op::Binary(second, left, right) = kernel[outer].op else { return None };
        if !kernel[inner].ty.is_float() || (inner != left && inner != right) {
            return None;
        }
        let first = match first {
            BinOp::Add => FirstOperation::Add,
            BinOp::Sub => FirstOperation::Sub,
            BinOp::Mul => FirstOperation::Mul,
            _ => return None,
        };
        let second = match second {
            BinOp::Add => SecondOperation::Plus,
            BinOp::Mul => SecondOperation::Times,
            BinOp::Sub if inner == left => SecondOperation::Minus,
            BinOp::Sub => SecondOperation::TakenFrom,
            BinOp::Lt if inner == left => SecondOperation::Below,
            BinOp::Lt => SecondOperation::Above,
            _ => return None,
        };
        Some(Self { first, second, operands: [a, b, if inner == left { right } else { left }] })
    }
}

pub struct FusedPairs {
    /// For each value: whether it is the first of a pair, and so is never put in a register.
    is_inner: Vec<bool>,
}

impl FusedPairs {
    /// It also moves the first of each pair to just before the second, so that its operands live until then.
    pub fn find(kernel: &mut Kernel) -> Self {
        let use_counts = kernel.use_counts();
        let mut pairs = Self { is_inner: vec![false; kernel.values.len()] };
        let mut body = std::mem::take(&mut kernel.body);
        pairs.search(kernel, &mut body, &use_counts);
        kernel.body = body;
        pairs
    }

    pub fn is_inner(&self, value: Value) -> bool {
        self.is_inner[value.index()]
    }

    /// The pair that gives `value`, if it is the second of one.
    pub fn ending_in(&self, kernel: &Kernel, value: Value) -> Option<FusedPair> {
        let inner = kernel[value].op.operands().into_iter().find(|&operand| self.is_inner(operand))?;
        FusedPair::of(kernel, inner, value)
    }

    fn search(&mut self, kernel: &Kernel, body: &mut Body, use_counts: &[u32]) {
        for k in 0..body.len() {
            body[k].bodies_mut().for_each(|nested| self.search(kernel, nested, use_counts));
            let Stmt::Let(outer) = body[k] else { continue };
            let can_be_inner = |stmt: &Stmt| {
                matches!(*stmt, Stmt::Let(inner) if use_counts[inner.index()] == 1
                    && FusedPair::of(kernel, inner, outer).is_some()
                    && self.ending_in(kernel, inner).is_none())
            };
            if let Some(at) = (k.saturating_sub(LOOKBEHIND)..k).rev().find(|&at| can_be_inner(&body[at])) {
                self.is_inner[body[at].results()[0].index()] = true;
                body[at..k].rotate_left(1);
            }
        }
    }
}
