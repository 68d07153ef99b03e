//! How long each value is needed, so that its register can be used again, or need not be filled at all.

use crate::ir::*;

/// Time follows the kernel's text. It ticks once at the start of each statement, and once at its end.
pub struct Lifetimes {
    /// When each value is last needed.
    pub ends: Vec<usize>,
    /// When each variable is set.
    sets: Vec<Vec<usize>>,
    /// When each value is defined.
    starts: Vec<usize>,
    now: usize,
    /// The enclosing loops, outermost first.
    loops: Vec<OpenLoop>,
}

struct OpenLoop {
    began: usize,
    /// The older values that it uses. They must last until it ends, for the sake of its next iteration.
    used: Vec<Value>,
}

impl Lifetimes {
    pub fn of(kernel: &Kernel) -> Self {
        let times = vec![0; kernel.values.len()];
        let mut found = Self {
            ends: times.clone(),
            sets: vec![vec![]; kernel.vars.len()],
            starts: times,
            now: 0,
            loops: vec![],
        };
        found.body(kernel, &kernel.body);
        found
    }

    /// Whether `var` keeps the `value` that was read from it for as long as that is needed.
    pub fn outlasts(&self, var: Var, value: Value) -> bool {
        let start = self.starts[value.index()];
        let end = self.ends[value.index()];
        !self.sets[var.index()].iter().any(|&time| start < time && time < end)
    }

    fn body(&mut self, kernel: &Kernel, body: &[Stmt]) {
        for stmt in body {
            self.now += 1;
            if stmt.is_loop() {
                self.loops.push(OpenLoop { began: self.now + 1, used: vec![] });
            }
            stmt.results().iter().for_each(|value| self.starts[value.index()] = self.now);
            for &value in kernel.uses(stmt).iter().chain(stmt.results()) {
                self.ends[value.index()] = self.now;
                let start = self.starts[value.index()];
                if let Some(outermost) = self.loops.iter_mut().find(|open| start < open.began) {
                    outermost.used.push(value);
                }
            }
            if let Stmt::Set(var, _) = stmt {
                self.sets[var.index()].push(self.now);
            }
            stmt.bodies().for_each(|inner| self.body(kernel, inner));
            self.now += 1;
            if let Some(OpenLoop { used, .. }) = self.loops.pop_if(|_| stmt.is_loop()) {
                used.iter().for_each(|value| self.ends[value.index()] = self.now);
            }
        }
    }
}
