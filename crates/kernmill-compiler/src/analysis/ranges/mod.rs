//! Finds the ranges of integers, to prove checks and to show which 64-bit values fit in 32.
//!
//! It runs once when a kernel is compiled, and again on the host for each new shape of launch, with
//! the real lengths, scalars and grid. It learns from branches and loops, and never from a check,
//! since a thread goes on after a fault.

mod interval;
mod prover;
mod relevance;

pub use interval::Range;
use prover::Prover;
pub use relevance::Relevance;
use rustc_hash::FxHashMap;

use super::widths::Widths;
use crate::ir::*;

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Proofs {
    /// For each condition of a check, guard or branch, in order: its value, if that is certain.
    pub settled: Vec<Option<bool>>,
    /// The most bytes that each `Reserve` may ask for.
    pub reserved: Vec<(MemoryId, u64)>,
    pub widths: Widths,
}

/// `words` are the launch's arguments, if there is a launch.
pub fn prove(kernel: &Kernel, relevance: &Relevance, words: Option<&[u32]>) -> Proofs {
    let (proofs, estimates) = Prover::new(kernel, relevance, words).run();
    Proofs { widths: Widths::choose(kernel, &relevance.flow, &estimates), ..proofs }
}

/// Replaces each settled condition by its constant. A settled check holds for what follows it too.
pub fn apply(kernel: &mut Kernel, settled: &[Option<bool>]) {
    fn visit(
        body: &mut Body,
        values: &mut [Def],
        outer: &FxHashMap<Value, Value>,
        settled: &mut dyn Iterator<Item = Option<Value>>,
    ) {
        let mut held = std::borrow::Cow::Borrowed(outer);
        for stmt in body {
            match stmt {
                Stmt::Let(value) => {
                    let op = &mut values[value.index()].op;
                    *op = op.map(|operand| held.get(&operand).copied().unwrap_or(operand));
                }
                Stmt::Check(condition, ..) if let Some(truth) = settled.next().flatten() => {
                    held.to_mut().insert(std::mem::replace(condition, truth), truth);
                }
                Stmt::If(condition, ..)
                | Stmt::Load(_, Access { guard: condition, .. })
                | Stmt::Store(Access { guard: condition, .. }, _)
                | Stmt::Atomic(_, _, Access { guard: condition, .. }, _) => {
                    *condition = settled.next().flatten().unwrap_or(*condition);
                }
                _ => {}
            }
            stmt.bodies_mut().for_each(|inner| visit(inner, values, &held, settled));
        }
    }
    let first = kernel.values.len() as u32;
    kernel.values.extend([0, 1].map(|bits| Def {
        ty: Ty::Bool,
        op: Op::Const(bits),
        position: kernel.position,
        name: None,
    }));
    let mut settled = settled.iter().map(|truth| truth.map(|truth| Value(first + u32::from(truth))));
    visit(&mut kernel.body, &mut kernel.values, &FxHashMap::default(), &mut settled);
}

fn condition(stmt: &Stmt) -> Option<Value> {
    match stmt {
        Stmt::Check(condition, ..) | Stmt::If(condition, ..) => Some(*condition),
        Stmt::Load(_, access) | Stmt::Store(access, _) | Stmt::Atomic(_, _, access, _) => Some(access.guard),
        _ => None,
    }
}
