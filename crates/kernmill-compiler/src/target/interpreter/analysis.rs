//! What the planner must know of a kernel's values: which vary within a batch, and how long each lives.

use crate::ir::*;

/// What may differ between the threads of a batch that are running at the time.
pub struct Variation {
    pub values: Vec<bool>,
    pub vars: Vec<bool>,
    /// Some threads leave this statement while others stay.
    labels: Vec<bool>,
    grew: bool,
}

impl Variation {
    pub fn of(kernel: &Kernel, varies: impl Fn(Builtin) -> bool) -> Self {
        let values = kernel
            .values
            .iter()
            .map(|def| matches!(def.op, Op::Builtin(builtin) if varies(builtin)))
            .collect();
        let mut found = Self {
            values,
            vars: vec![false; kernel.vars.len()],
            labels: vec![false; kernel.labels as usize],
            grew: true,
        };
        while std::mem::take(&mut found.grew) {
            found.body(kernel, &kernel.body, false);
        }
        found
    }

    fn body(&mut self, kernel: &Kernel, body: &[Stmt], apart: bool) {
        for stmt in body {
            let input = kernel.uses(stmt).iter().any(|value| self.values[value.index()]);
            let own = match stmt {
                Stmt::Get(_, var) => self.vars[var.index()],
                Stmt::Load(_, access) => kernel[access.memory].space == Space::Private,
                Stmt::Atomic(..) | Stmt::Shuffle(..) | Stmt::Ballot(..) => true,
                _ => false,
            };
            stmt.results().iter().for_each(|value| self.values[value.index()] |= input || own);
            match stmt {
                Stmt::Set(var, _) if input || apart => {
                    self.grew |= !std::mem::replace(&mut self.vars[var.index()], true)
                }
                Stmt::Break(label) if apart => {
                    self.grew |= !std::mem::replace(&mut self.labels[label.index()], true)
                }
                _ => {}
            }
            let inside = apart || input || stmt.label().is_some_and(|label| self.labels[label.index()]);
            stmt.bodies().for_each(|inner| self.body(kernel, inner, inside));
        }
    }
}

/// Time is counted in statements, in order, with one more at the end of each.
pub struct Lifetimes {
    /// When each value is last needed.
    pub ends: Vec<usize>,
    /// When each variable is set.
    sets: Vec<Vec<usize>>,
    /// When each memory is stored to.
    stores: Vec<Vec<usize>>,
    starts: Vec<usize>,
    now: usize,
    /// The enclosing loops: when each began, and the older values that it uses.
    loops: Vec<(usize, Vec<Value>)>,
}

impl Lifetimes {
    pub fn of(kernel: &Kernel) -> Self {
        let times = vec![0; kernel.values.len()];
        let mut found = Self {
            ends: times.clone(),
            sets: vec![vec![]; kernel.vars.len()],
            stores: vec![vec![]; kernel.memories.len()],
            starts: times,
            now: 0,
            loops: vec![],
        };
        found.body(kernel, &kernel.body);
        found
    }

    /// Whether `var` keeps the `value` that was read from it for as long as that is needed.
    pub fn outlasts(&self, var: Var, value: Value) -> bool {
        let (start, end) = (self.starts[value.index()], self.ends[value.index()]);
        !self.sets[var.index()].iter().any(|&time| start < time && time < end)
    }

    /// Whether `memory` keeps the `value` that was loaded from it for as long as that is needed.
    pub fn stays_in(&self, memory: MemoryId, value: Value) -> bool {
        let (start, end) = (self.starts[value.index()], self.ends[value.index()]);
        !self.stores[memory.index()].iter().any(|&time| start < time && time <= end)
    }

    /// Whether only the next statement uses `value`.
    pub fn is_brief(&self, value: Value) -> bool {
        self.ends[value.index()] == self.starts[value.index()] + 2
    }

    fn body(&mut self, kernel: &Kernel, body: &[Stmt]) {
        for stmt in body {
            self.now += 1;
            if stmt.is_loop() {
                self.loops.push((self.now + 1, vec![]));
            }
            stmt.results().iter().for_each(|value| self.starts[value.index()] = self.now);
            for &value in kernel.uses(stmt).iter().chain(stmt.results()) {
                self.ends[value.index()] = self.now;
                let start = self.starts[value.index()];
                if let Some((_, used)) = self.loops.iter_mut().find(|(began, _)| start < *began) {
                    used.push(value);
                }
            }
            match stmt {
                Stmt::Set(var, _) => self.sets[var.index()].push(self.now),
                Stmt::Store(access, _) => self.stores[access.memory.index()].push(self.now),
                _ => {}
            }
            stmt.bodies().for_each(|inner| self.body(kernel, inner));
            self.now += 1;
            if let Some((_, used)) = stmt.is_loop().then(|| self.loops.pop()).flatten() {
                used.iter().for_each(|value| self.ends[value.index()] = self.now);
            }
        }
    }
}
