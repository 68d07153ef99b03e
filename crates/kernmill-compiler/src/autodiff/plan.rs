//! All that is found out about a body before its derivative is written.

use super::activity::{Activity, BufferActivity, Dependence, Transfer};
use super::loops::{LoopPlan, LoopVars};
use super::slice::{PrimalSlice, is_barrier};
use super::usefulness::Usefulness;
use super::{refusals, replay, structure};
use crate::Result;
use crate::analysis::liveness::Liveness;
use crate::ir::*;

/// What is differentiated with respect to what. Every buffer that may be written is an output too.
#[derive(Default)]
pub struct Ends<'a> {
    pub inputs: &'a [Value],
    pub buffers: &'a [BufferActivity],
    pub outputs: &'a [Value],
}

pub struct Analysis {
    /// It has no functions, and no breaks but its loops' exits.
    pub kernel: Kernel,
    pub(super) usefulness: Usefulness,
    /// For each memory: whether its loads can be [run again](replay).
    pub(super) repeatable: Vec<bool>,
    taped: IdMap<Value, ()>,
}

impl Analysis {
    /// Whether running it again does no harm, and gives the same results.
    pub(super) fn is_repeatable(&self, stmt: &Stmt) -> bool {
        !matches!(stmt, Stmt::Atomic(..) | Stmt::Inline(_))
            && stmt.access().is_none_or(|access| self.repeatable[access.memory.index()])
    }

    /// Whether a derivative needs `value`, and must take it from the tape.
    pub fn is_taped(&self, value: Value) -> bool {
        self.taped.contains(value)
    }

    /// Whether it, or something nested in it, has a counterpart in reverse mode.
    pub(super) fn is_reversed(&self, stmt: &Stmt) -> bool {
        stmt.contains(&|inner| is_barrier(inner) || self.usefulness.is_differentiated(&self.kernel, inner))
    }
}

pub struct Plan {
    pub analysis: Analysis,
    pub(super) slice: PrimalSlice,
    pub(super) loops: IdMap<Label, LoopPlan>,
}

impl Plan {
    /// For a kernel that has no functions.
    pub fn new(mut kernel: Kernel, ends: &Ends) -> Result<Self> {
        let liveness = Liveness::of(&kernel);
        let outer_exits = structure::remove_breaks(&mut kernel);
        let activity = Activity::of(&kernel, &kernel.body, ends.inputs, ends.buffers);
        let usefulness = Usefulness::of(&kernel, activity, ends.outputs);
        refusals::validate(&kernel, &usefulness)?;

        let mut analysis = Analysis { kernel, usefulness, repeatable: vec![], taped: IdMap::default() };
        let mut loop_vars = IdMap::default();
        walk(&analysis.kernel.body, &mut |stmt| {
            if let Some(label) = stmt.label().filter(|_| analysis.is_reversed(stmt)) {
                loop_vars.insert(
                    label,
                    LoopVars::of(&analysis.kernel, &analysis.usefulness, &liveness, &outer_exits, stmt),
                );
            }
        });
        analysis.repeatable = replay::repeatable_memories(&analysis.kernel, &|stmt, memory| {
            stmt.label()
                .and_then(|label| loop_vars.get(label))
                .is_some_and(|vars| !vars.keeps_loads(&analysis.kernel, stmt, memory))
        });
        let slice = PrimalSlice::of(&analysis, &analysis.kernel.body, ends.outputs, &[]);
        let mut taped = vec![];
        walk(&analysis.kernel.body, &mut |stmt| {
            taped.extend(
                stmt.results().iter().filter(|&&result| slice.has(result) && !analysis.is_repeatable(stmt)),
            );
        });
        analysis.taped = taped.into_iter().map(|value| (value, ())).collect();

        let mut loops = IdMap::default();
        walk(&analysis.kernel.body, &mut |stmt| {
            if let Some(label) = stmt.label()
                && let Some(vars) = loop_vars.remove(label)
            {
                loops.insert(label, LoopPlan::of(&analysis, vars, stmt));
            }
        });
        Ok(Self { analysis, slice, loops })
    }

    pub fn has_tape(&self) -> bool {
        !self.analysis.taped.is_empty()
    }

    /// Whether the derivative loads from `memory`.
    pub fn reads_again(&self, memory: MemoryId) -> bool {
        self.slice.has_memory(memory)
    }

    /// How `memory` depends on the inputs once the kernel has run.
    pub fn dependence_after(&self, memory: MemoryId) -> Dependence {
        self.analysis.usefulness.activity.of_memory(memory)
    }

    pub fn has_active_halves(&self, memory: MemoryId) -> bool {
        self.analysis.usefulness.activity.has_active_halves(memory)
    }

    /// The types of the derivatives that pass through `memory`. With none, it needs no shadow.
    pub fn shadow_types(&self, memory: MemoryId) -> Vec<Ty> {
        let Analysis { kernel, usefulness, .. } = &self.analysis;
        let mut types = vec![];
        walk(&kernel.body, &mut |stmt| {
            if let Some((transfer, _)) = Transfer::of(kernel, stmt).filter(|_| stmt.touches(memory))
                && let ty = super::derivative_ty(kernel[transfer.value()].ty)
                && usefulness.is_differentiated(kernel, stmt)
                && !types.contains(&ty)
            {
                types.push(ty);
            }
        });
        types
    }
}
