//! Removes what cannot affect memory, a fault or a printed line.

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

struct Live<'a> {
    kernel: &'a Kernel,
    values: Vec<bool>,
    vars: Vec<bool>,
    memories: Vec<bool>,
    called: Vec<FunctionId>,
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
            _ => true,
        }
    }

    fn is_uncalled(&self, stmt: &Stmt) -> bool {
        matches!(stmt, Stmt::Define(function) if !self.called.contains(&function.id))
    }

    fn mark(&mut self, body: &[Stmt]) -> bool {
        let mut any = false;
        for stmt in body.iter().rev() {
            if self.is_uncalled(stmt)
                || !stmt.bodies().fold(self.is_needed(stmt), |needed, inner| self.mark(inner) | needed)
            {
                continue;
            }
            any = true;
            self.kernel.uses(stmt).iter().for_each(|value| self.values[value.index()] = true);
            // Values are defined before their uses, but a variable may be set after it is read.
            let read = match stmt {
                Stmt::Get(_, var) => &mut self.vars[var.index()],
                Stmt::Load(_, access) => &mut self.memories[access.memory.index()],
                Stmt::Call(call) if !self.called.contains(&call.function) => {
                    self.called.push(call.function);
                    continue;
                }
                _ => continue,
            };
            self.grew |= !std::mem::replace(read, true);
        }
        any
    }

    fn sweep(&self, body: &mut Body) {
        body.retain(|stmt| !self.is_uncalled(stmt));
        body.retain_mut(|stmt| {
            stmt.bodies_mut().for_each(|inner| self.sweep(inner));
            self.is_needed(stmt) || stmt.bodies().any(|inner| !inner.is_empty())
        });
    }
}

fn renumber(body: &mut Body, kept: &[usize]) {
    for stmt in body {
        if let Stmt::Get(_, var) | Stmt::Set(var, _) = stmt {
            var.0 = kept.partition_point(|&other| other < var.index()) as u32;
        }
        stmt.bodies_mut().for_each(|inner| renumber(inner, kept));
    }
}
