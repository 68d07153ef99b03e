//! How a loop carries derivatives from one iteration to the next. Two common ways need no checkpoints.
//!
//! ```text
//! while node != END                      for sphere in spheres
//!   total += weight[node] * x[node]        if distance(sphere) < nearest
//!   node = next[node]                        nearest = distance(sphere)
//! ```
//!
//! The first *only sums*. The adjoint of `total` is the same in every iteration, so their order is free. The second *only selects*: `nearest` is
//! either kept or replaced, so just one iteration has any part in it.

use rustc_hash::FxHashMap;

use super::activity::converted_half;
use super::structure::split_exit;
use super::usefulness::Usefulness;
use crate::ir::*;

#[derive(Clone, Copy, PartialEq)]
pub enum Carrying {
    Sums,
    Selections,
    Otherwise,
}

/// For the variables with derivatives that a loop's `body` sets, and that outlive an iteration.
pub fn classify(kernel: &Kernel, usefulness: &Usefulness, body: &[Stmt], carried: &[Var]) -> Carrying {
    let vars = carried.iter().map(|&var| (var, Share::Same(var))).collect();
    let mut flow = Flow { kernel, usefulness, values: IdMap::default(), vars, has_leaked: false };
    flow.body(body);
    let all_end_as = |shares: &dyn Fn(Var) -> [Share; 2]| {
        !flow.has_leaked
            && carried
                .iter()
                .all(|&var| flow.vars[&var] == Share::Same(var) || shares(var).contains(&flow.vars[&var]))
    };
    if all_end_as(&|var| [Share::Sum(var); 2]) {
        Carrying::Sums
    } else if all_end_as(&|var| [Share::SameOrNothing(var), Share::Nothing]) {
        Carrying::Selections
    } else {
        Carrying::Otherwise
    }
}

/// The operand whose derivative `op` only passes on, if it has one.
pub fn passed_through(kernel: &Kernel, op: Op) -> Option<Value> {
    if let Op::Unary(UnOp::FastMath | UnOp::Convert, x) = op { Some(x) } else { converted_half(kernel, op) }
}

/// How a value's derivative depends on what the carried variables held at the start of the iteration.
#[derive(Clone, Copy, PartialEq)]
enum Share {
    Nothing,
    /// It is that variable's.
    Same(Var),
    /// One of those two, by the branches that were taken.
    SameOrNothing(Var),
    /// It is that variable's, plus terms that depend on none.
    Sum(Var),
    Other,
}

impl Share {
    fn plus(self, other: Self) -> Self {
        match (self, other) {
            (Self::Nothing, Self::Nothing) => Self::Nothing,
            (Self::Nothing, Self::Same(var) | Self::Sum(var))
            | (Self::Same(var) | Self::Sum(var), Self::Nothing) => Self::Sum(var),
            _ => Self::Other,
        }
    }

    fn or(self, other: Self) -> Self {
        let in_this_order = |first, second| match (first, second) {
            _ if first == second => Some(first),
            (Self::Same(own), Self::Sum(var) | Self::SameOrNothing(var)) if own == var => Some(second),
            (Self::Nothing, Self::Same(var) | Self::SameOrNothing(var)) => Some(Self::SameOrNothing(var)),
            _ => None,
        };
        in_this_order(self, other).or(in_this_order(other, self)).unwrap_or(Self::Other)
    }

    /// After any operation but a sum or a choice.
    fn changed(self) -> Self {
        if self == Self::Nothing { self } else { Self::Other }
    }
}

struct Flow<'a> {
    kernel: &'a Kernel,
    usefulness: &'a Usefulness,
    values: IdMap<Value, Share>,
    /// A variable has no entry until it is set.
    vars: FxHashMap<Var, Share>,
    /// A carried derivative has reached memory or another thread.
    has_leaked: bool,
}

impl Flow<'_> {
    fn of(&self, value: Value) -> Share {
        self.values.get(value).copied().unwrap_or(Share::Nothing)
    }

    fn body(&mut self, body: &[Stmt]) {
        let kernel = self.kernel;
        for stmt in body {
            match *stmt {
                Stmt::If(_, ref then, ref otherwise) => {
                    let before = self.vars.clone();
                    self.body(then);
                    let after_then = std::mem::replace(&mut self.vars, before);
                    self.body(otherwise);
                    self.join(&after_then);
                }
                Stmt::Loop { .. } | Stmt::For(_) => loop {
                    let before = self.vars.clone();
                    self.body(split_exit(stmt).0);
                    self.join(&before);
                    if self.vars == before {
                        break;
                    }
                },
                _ if !self.usefulness.is_differentiated(kernel, stmt) => {}
                Stmt::Get(value, var) => {
                    self.values.insert(value, self.vars.get(&var).copied().unwrap_or(Share::Nothing))
                }
                Stmt::Set(var, value) => _ = self.vars.insert(var, self.of(value)),
                Stmt::Let(value) => self.values.insert(value, self.of_operation(kernel[value].op)),
                _ => {
                    self.has_leaked |= kernel.uses(stmt).iter().any(|&value| self.of(value) != Share::Nothing)
                }
            }
        }
    }

    fn join(&mut self, other: &FxHashMap<Var, Share>) {
        for (&var, &share) in other {
            self.vars.entry(var).and_modify(|own| *own = own.or(share)).or_insert(share);
        }
    }

    fn of_operation(&self, op: Op) -> Share {
        match op {
            _ if let Some(source) = passed_through(self.kernel, op) => self.of(source),
            Op::Binary(BinOp::Add, x, y) => self.of(x).plus(self.of(y)),
            Op::Binary(BinOp::Sub, x, y) => self.of(x).plus(self.of(y).changed()),
            Op::Fma(x, y, z) => self.of(z).plus(self.of(x).changed()).plus(self.of(y).changed()),
            Op::Select(_, x, y) => self.of(x).or(self.of(y)),
            _ => op
                .operands()
                .iter()
                .fold(Share::Nothing, |all, &operand| all.plus(self.of(operand).changed())),
        }
    }
}
