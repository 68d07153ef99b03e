//! Range analysis, which proves checks and shows which 64-bit integers fit in 32 bits.
//!
//! ```text
//! v0: U32 = Rem(Index, 8 U32)         0..=7
//! v1: Bool = Lt(v0, 8 U32)
//! check first(v1)                     proved for every launch
//! v2: Bool = Lt(Index, word20 U32)
//! check second(v2)                    proved for a launch that has no more threads than `word20`
//! ```
//!
//! It runs once when a kernel is compiled, and again on the host for each new shape of launch, with the real lengths,
//! scalars and grid. It learns from branches and loops, but never from a check, since a thread may go on after a fault.

mod estimate;
mod every_thread;
mod facts;
mod floats;
mod interval;
mod prover;
mod relevance;

use std::borrow::Cow;

pub use interval::Interval;
use prover::Prover;
pub use relevance::Relevance;
use rustc_hash::FxHashMap;

use super::widths::Widths;
use crate::ir::*;

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Proofs {
    /// For the condition of each check, guard and branch, in the kernel's order: its value, if that is certain.
    pub settled: Vec<Option<bool>>,
    /// The most bytes that each [`Stmt::Reserve`] may ask for.
    pub reserved: Vec<(MemoryId, u64)>,
    pub widths: Widths,
}

/// `words` are one launch's arguments. Without them, the proofs hold for every launch.
pub fn prove(kernel: &Kernel, relevance: &Relevance, words: Option<&[u32]>) -> Proofs {
    Prover::new(kernel, relevance, words).run()
}

/// Replaces each settled condition by its constant.
pub fn apply(kernel: &mut Kernel, settled: &[Option<bool>]) {
    let constants = [false, true].map(|truth| {
        let op = Op::Const(truth.into());
        kernel.values.push(Def { ty: Ty::Bool, op, position: kernel.position, name: None });
        Value(kernel.values.len() as u32 - 1)
    });
    let mut replacements = settled.iter().map(|truth| truth.map(|truth| constants[usize::from(truth)]));
    replace_conditions(&mut kernel.body, &mut kernel.values, &mut replacements, &FxHashMap::default());
}

/// A proved check also holds for the operations after it, so `proved` maps those conditions to their constants.
fn replace_conditions(
    body: &mut Body,
    values: &mut [Def],
    replacements: &mut dyn Iterator<Item = Option<Value>>,
    proved: &FxHashMap<Value, Value>,
) {
    let mut proved = Cow::Borrowed(proved);
    for stmt in body {
        match stmt {
            Stmt::Let(value) => {
                let op = &mut values[value.index()].op;
                *op = op.map(|operand| proved.get(&operand).copied().unwrap_or(operand));
            }
            Stmt::Check(condition, ..) => {
                if let Some(constant) = replacements.next().flatten() {
                    proved.to_mut().insert(*condition, constant);
                    *condition = constant;
                }
            }
            Stmt::If(condition, ..)
            | Stmt::Load(_, Access { guard: condition, .. })
            | Stmt::Store(Access { guard: condition, .. }, _)
            | Stmt::Atomic(_, _, Access { guard: condition, .. }, _) => {
                *condition = replacements.next().flatten().unwrap_or(*condition);
            }
            _ => {}
        }
        stmt.bodies_mut().for_each(|inner| replace_conditions(inner, values, replacements, &proved));
    }
}

/// The condition for which a statement has an entry in [`Proofs::settled`]. [`replace_conditions`] must agree.
fn condition(stmt: &Stmt) -> Option<Value> {
    match stmt {
        Stmt::Check(condition, ..) | Stmt::If(condition, ..) => Some(*condition),
        Stmt::Load(_, access) | Stmt::Store(access, _) | Stmt::Atomic(_, _, access, _) => Some(access.guard),
        _ => None,
    }
}
