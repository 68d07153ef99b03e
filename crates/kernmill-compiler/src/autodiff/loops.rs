//! What reverse mode must know of each loop.
//!
//! A loop that *only sums* carries derivatives from one iteration to the next in nothing but accumulators:
//!
//! ```text
//! while node != END
//!   total += weight[node] * x[node]
//!   node = next[node]
//! ```
//!
//! The adjoint of `total` is then the same in every iteration, so their order is free. They run in the primal's own order, and
//! nothing has to be remembered.

use rustc_hash::FxHashMap;

use super::activity::{Transfer, converted_half};
use super::plan::Analysis;
use super::slice::{PrimalSlice, is_barrier};
use super::structure::{OuterFlags, split_exit};
use crate::analysis::liveness::{Liveness, Storage};
use crate::ir::*;

pub struct LoopPlan {
    /// What one iteration's derivative runs again.
    pub slice: PrimalSlice,
    /// The slice's variables that come from before the loop.
    pub incoming: Vec<Var>,
    /// Those of them that it changes.
    pub carried: Vec<Var>,
    /// The variables that it sets, and whose earlier values no iteration uses.
    pub fresh: Vec<Var>,
    /// The variables that it sets and that are used after it.
    pub outgoing: Vec<Var>,
    /// The memories that it writes and that are used outside it.
    pub filled: Vec<MemoryId>,
    pub reads_tape: bool,
    pub has_barrier: bool,
    pub only_sums: bool,
}

impl LoopPlan {
    /// `liveness` is that of the kernel before its breaks were removed, which is the more exact.
    pub fn of(analysis: &Analysis, liveness: &Liveness, outer_flags: &OuterFlags, stmt: &Stmt) -> Self {
        let label = stmt.label().expect("a loop has a label");
        let (body, exit) = split_exit(stmt);
        let slice = PrimalSlice::of(analysis, body, exit.as_slice());
        let is_live_at_head = |var: &Var| liveness.at_head[label].contains(Storage::Var(*var));
        let is_live_after = |var: &Var| liveness.at_exit[label].contains(Storage::Var(*var));
        let assigned = assigned(&Vec::from_iter(stmt.bodies()));
        let among_assigned =
            |test: &dyn Fn(&Var) -> bool| Vec::from_iter(assigned.iter().copied().filter(test));

        let mut filled = vec![];
        walk(body, &mut |inner| {
            if let Stmt::Store(access, _) = inner
                && !filled.contains(&access.memory)
                && !is_confined_to(&analysis.kernel, access.memory, body)
            {
                filled.push(access.memory);
            }
        });
        let accumulators = among_assigned(&|var| {
            analysis.usefulness.var_has_derivative(*var) && (is_live_at_head(var) || is_live_after(var))
        });
        Self {
            incoming: vars_of(body)
                .into_iter()
                .filter(|var| slice.has_var(*var) && is_live_at_head(var))
                .collect(),
            carried: among_assigned(&|var| slice.has_var(*var) && is_live_at_head(var)),
            fresh: among_assigned(&|var| !is_live_at_head(var)),
            outgoing: among_assigned(&|var| is_live_after(var) || outer_flags[label].contains(var)),
            reads_tape: contains(body, &|inner| {
                inner.results().iter().any(|&result| analysis.is_taped(result))
            }),
            has_barrier: contains(body, &is_barrier),
            only_sums: memory_is_order_free(analysis, body, &filled)
                && only_accumulates(analysis, body, &accumulators),
            filled,
            slice,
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

fn only_accumulates(analysis: &Analysis, body: &[Stmt], accumulators: &[Var]) -> bool {
    let mut flow = Flow {
        analysis,
        values: IdMap::default(),
        vars: accumulators.iter().map(|&var| (var, Share::Whole(var))).collect(),
        has_leaked: false,
    };
    flow.body(body);
    !flow.has_leaked && accumulators.iter().all(|var| flow.vars[var] == Share::Whole(*var))
}

/// How a value depends on what the accumulators held at the start of the iteration.
#[derive(Clone, Copy, PartialEq)]
enum Share {
    Nothing,
    /// It is that accumulator, plus terms that depend on none.
    Whole(Var),
    Other,
}

impl Share {
    fn plus(self, other: Self) -> Self {
        match (self, other) {
            (Self::Nothing, share) | (share, Self::Nothing) => share,
            _ => Self::Other,
        }
    }

    fn or(self, other: Self) -> Self {
        if self == other { self } else { Self::Other }
    }

    /// After any operation but a sum.
    fn changed(self) -> Self {
        self.or(Self::Nothing)
    }
}

struct Flow<'a> {
    analysis: &'a Analysis,
    values: IdMap<Value, Share>,
    /// A variable has no entry until it is set.
    vars: FxHashMap<Var, Share>,
    /// An accumulator has reached memory or another thread.
    has_leaked: bool,
}

impl Flow<'_> {
    fn of(&self, value: Value) -> Share {
        self.values.get(value).copied().unwrap_or(Share::Nothing)
    }

    fn body(&mut self, body: &[Stmt]) {
        let kernel = &self.analysis.kernel;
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
                _ if !self.analysis.usefulness.is_differentiated(kernel, stmt) => {}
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
            _ if let Some(source) = converted_half(&self.analysis.kernel, op) => self.of(source),
            Op::Unary(UnOp::FastMath | UnOp::Convert, x) => self.of(x),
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
