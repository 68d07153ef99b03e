//! What reverse mode must know of each loop.

use super::activity::Transfer;
use super::carrying::{self, Carrying};
use super::plan::Analysis;
use super::slice::{PrimalSlice, is_barrier};
use super::structure::{OuterExits, split_exit};
use super::usefulness::Usefulness;
use crate::analysis::liveness::{Liveness, Storage};
use crate::ir::*;

/// Each is replayed once, so a loop that selects more is reversed as any other is.
const MOST_SELECTED: usize = 16;

/// What a loop does with variables.
pub struct LoopVars {
    /// Those that it reads before setting them.
    live_at_head: Vec<Var>,
    assigned: Vec<Var>,
    /// Those that it sets and that are used after it.
    pub outgoing: Vec<Var>,
    /// Those that it sets, that outlive an iteration, and that have derivatives.
    pub active: Vec<Var>,
    carrying: Carrying,
}

impl LoopVars {
    /// `liveness` is that of the kernel before its breaks were removed, which is the more exact.
    pub fn of(
        kernel: &Kernel,
        usefulness: &Usefulness,
        liveness: &Liveness,
        outer_exits: &OuterExits,
        stmt: &Stmt,
    ) -> Self {
        let label = stmt.label().expect("a loop has a label");
        let (body, _) = split_exit(stmt);
        let is_live_at = |exit: Label, var: Var| liveness.at_exit[exit].contains(Storage::Var(var));
        let is_live_after = |&var: &Var| {
            is_live_at(label, var)
                || outer_exits[label].iter().any(|&(exit, flag)| flag == var || is_live_at(exit, var))
        };
        let mut live_at_head = vars_of(body);
        live_at_head.retain(|&var| liveness.at_head[label].contains(Storage::Var(var)));
        let assigned = assigned(&Vec::from_iter(stmt.bodies()));
        let outgoing = Vec::from_iter(assigned.iter().copied().filter(is_live_after));
        let mut active = assigned.clone();
        active.retain(|var| {
            usefulness.var_has_derivative(*var) && (live_at_head.contains(var) || outgoing.contains(var))
        });

        let has_other_effects = |inner: &Stmt| {
            let writes = Transfer::of(kernel, inner)
                .is_some_and(|(transfer, _)| !matches!(transfer, Transfer::Read(_)));
            inner.is_collective() || writes && usefulness.is_differentiated(kernel, inner)
        };
        let carrying = match carrying::classify(kernel, usefulness, body, &active) {
            Carrying::Selections if active.len() > MOST_SELECTED || contains(body, &has_other_effects) => {
                Carrying::Otherwise
            }
            other => other,
        };
        Self { live_at_head, assigned, outgoing, active, carrying }
    }

    /// Whether the loop keeps what it loads from `memory` for the iterations that it selects, and so never loads that again.
    pub fn keeps_loads(&self, kernel: &Kernel, stmt: &Stmt, memory: MemoryId) -> bool {
        let loads_repeatedly = |inner: &Stmt| {
            inner.is_loop() && inner.contains(&|load| load.touches(memory) && matches!(load, Stmt::Load(..)))
        };
        self.carrying == Carrying::Selections
            && kernel[memory].space == Space::Private
            && !contains(split_exit(stmt).0, &loads_repeatedly)
    }
}

pub struct LoopPlan {
    pub vars: LoopVars,
    pub carrying: Carrying,
    /// What one iteration's derivative runs again.
    pub slice: PrimalSlice,
    /// The slice's variables that come from before the loop.
    pub incoming: Vec<Var>,
    /// Those of them that it changes.
    pub carried: Vec<Var>,
    /// The variables that it sets, and whose earlier values no iteration uses.
    pub fresh: Vec<Var>,
    /// The slice's loads that it [keeps](LoopVars::keeps_loads).
    pub kept_loads: Vec<Value>,
    /// The memories that it writes and that are used outside it.
    pub filled: Vec<MemoryId>,
    pub reads_tape: bool,
    pub has_barrier: bool,
}

impl LoopPlan {
    pub fn of(analysis: &Analysis, vars: LoopVars, stmt: &Stmt) -> Self {
        let kernel = &analysis.kernel;
        let (body, exit) = split_exit(stmt);
        let mut filled = vec![];
        let mut kept_loads = vec![];
        walk(body, &mut |inner| match inner {
            Stmt::Store(access, _)
                if !filled.contains(&access.memory) && !is_confined_to(kernel, access.memory, body) =>
            {
                filled.push(access.memory);
            }
            Stmt::Load(values, access)
                if analysis.is_repeatable(inner) && vars.keeps_loads(kernel, stmt, access.memory) =>
            {
                kept_loads.push(values[0]);
            }
            _ => {}
        });
        let slice = PrimalSlice::of(analysis, body, exit.as_slice(), &kept_loads);
        kept_loads.retain(|&value| slice.has(value));
        let incoming = Vec::from_iter(vars.live_at_head.iter().copied().filter(|&var| slice.has_var(var)));
        Self {
            carrying: match vars.carrying {
                Carrying::Sums if !memory_is_order_free(analysis, body, &filled) => Carrying::Otherwise,
                other => other,
            },
            carried: incoming.iter().copied().filter(|var| vars.assigned.contains(var)).collect(),
            fresh: vars.assigned.iter().copied().filter(|var| !vars.live_at_head.contains(var)).collect(),
            reads_tape: contains(body, &|inner| {
                inner.results().iter().any(|&result| analysis.is_taped(result))
            }),
            has_barrier: contains(body, &is_barrier),
            vars,
            slice,
            incoming,
            kept_loads,
            filled,
        }
    }
}

/// Whether the contents of `memory` matter only within `body`.
fn is_confined_to(kernel: &Kernel, memory: MemoryId, body: &[Stmt]) -> bool {
    let accesses = |body: &[Stmt]| {
        let mut count = 0;
        walk(body, &mut |stmt| count += usize::from(stmt.touches(memory)));
        count
    };
    !matches!(kernel[memory].space, Space::Buffer { .. }) && accesses(body) == accesses(&kernel.body)
}

/// Whether no derivative passes through memory from one iteration to another, or is overwritten there by a later one.
fn memory_is_order_free(analysis: &Analysis, body: &[Stmt], filled: &[MemoryId]) -> bool {
    let kernel = &analysis.kernel;
    let transfer =
        |stmt| Transfer::of(kernel, stmt).filter(|_| analysis.usefulness.is_differentiated(kernel, stmt));
    let mut transfers = vec![];
    walk(body, &mut |stmt| {
        transfers.extend(transfer(stmt).map(|(transfer, access)| (transfer, access.memory)))
    });
    transfers.iter().all(|&(transfer, memory)| match transfer {
        Transfer::Read(_) => true,
        Transfer::Write(_) => analysis.repeatable[memory.index()] && !filled.contains(&memory),
        Transfer::Add(_) => {
            transfers.iter().all(|&(other, own)| own != memory || matches!(other, Transfer::Add(_)))
        }
    })
}
