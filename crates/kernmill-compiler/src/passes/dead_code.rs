//! Removes what cannot affect memory, a fault or a printed line.
//!
//! ```text
//! v0 = load m0(Index)
//! set x0(v0)                     nothing reads x0, so this goes, and then the load
//! store m0(Index, 1)             store m0(Index, 1)
//! ```
//!
//! It marks what is live, from the last statement to the first and until nothing more is found, and sweeps the rest
//! away.

use std::mem::replace;

use crate::ir::*;

pub fn remove(kernel: &mut Kernel) {
    let mut body = std::mem::take(&mut kernel.body);
    let mut live = Live {
        kernel,
        values: vec![false; kernel.values.len()],
        vars: vec![false; kernel.vars.len()],
        memories: kernel.memories.iter().map(|memory| memory.space != Space::Private).collect(),
        called: vec![],
        grew: true,
    };
    while std::mem::take(&mut live.grew) {
        live.mark(&body);
    }
    live.sweep(&mut body);

    // Later passes keep a table of all variables at each branch, so close the gaps.
    let kept: Vec<_> = (0..kernel.vars.len()).filter(|&var| live.vars[var]).collect();
    renumber(&mut body, &kept);
    kernel.vars = kept.iter().map(|&var| kernel.vars[var]).collect();
    kernel.var_names = kept.iter().map(|&var| kernel.var_names[var]).collect();
    kernel.body = body;
}

/// What is known to be live so far. Of the memories, only a local array can be dead.
struct Live<'a> {
    kernel: &'a Kernel,
    values: Vec<bool>,
    vars: Vec<bool>,
    memories: Vec<bool>,
    called: Vec<FunctionId>,
    /// A variable or a memory has become live, so statements that have been passed over may now be needed.
    grew: bool,
}

impl Live<'_> {
    /// Whether it is needed for its own sake, and not for what it contains.
    fn is_needed(&self, stmt: &Stmt) -> bool {
        match stmt {
            Stmt::Set(var, _) => self.vars[var.index()],
            Stmt::Store(access, _) => self.memories[access.memory.index()],
            Stmt::If(..) | Stmt::Block(..) | Stmt::For(_) => false,
            Stmt::Let(_)
            | Stmt::Get(..)
            | Stmt::Load(..)
            | Stmt::Shuffle(..)
            | Stmt::Ballot(..)
            | Stmt::Faulted(_) => stmt.results().iter().any(|value| self.values[value.index()]),
            // A loop that never ends must stay so.
            Stmt::Loop { .. } | Stmt::Break(_) | Stmt::Define(_) | Stmt::Call(_) | Stmt::Return(_) => true,
            Stmt::Atomic(..) | Stmt::Inline(_) | Stmt::Check(..) | Stmt::Print(..) | Stmt::Reserve(..) => {
                true
            }
            Stmt::Barrier(_) | Stmt::LoadUniform(..) | Stmt::Together(_) => true,
        }
    }

    fn is_uncalled(&self, stmt: &Stmt) -> bool {
        matches!(stmt, Stmt::Define(function) if !self.called.contains(&function.id))
    }

    /// Says whether any statement of `body` is live.
    fn mark(&mut self, body: &[Stmt]) -> bool {
        let mut any_is_live = false;
        for stmt in body.iter().rev() {
            if self.is_uncalled(stmt) {
                continue;
            }
            let mut is_live = self.is_needed(stmt);
            stmt.bodies().for_each(|inner| is_live |= self.mark(inner));
            if is_live {
                self.mark_inputs(stmt);
            }
            any_is_live |= is_live;
        }
        any_is_live
    }

    fn mark_inputs(&mut self, stmt: &Stmt) {
        self.kernel.uses(stmt).iter().for_each(|value| self.values[value.index()] = true);
        // Values and functions are defined before their uses, but a variable may be set after it is read.
        match stmt {
            Stmt::Get(_, var) => self.grew |= !replace(&mut self.vars[var.index()], true),
            Stmt::Load(_, access) => self.grew |= !replace(&mut self.memories[access.memory.index()], true),
            Stmt::Call(call) if !self.called.contains(&call.function) => self.called.push(call.function),
            _ => {}
        }
    }

    fn sweep(&self, body: &mut Body) {
        body.retain(|stmt| !self.is_uncalled(stmt));
        body.retain_mut(|stmt| {
            stmt.bodies_mut().for_each(|inner| self.sweep(inner));
            self.is_needed(stmt) || stmt.bodies().any(|inner| !inner.is_empty())
        });
    }
}

/// Gives each variable its index in `kept`, which is sorted.
fn renumber(body: &mut Body, kept: &[usize]) {
    for stmt in body {
        if let Stmt::Get(_, var) | Stmt::Set(var, _) = stmt {
            var.0 = kept.partition_point(|&other| other < var.index()) as u32;
        }
        stmt.bodies_mut().for_each(|inner| renumber(inner, kept));
    }
}
