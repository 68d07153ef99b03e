//! The frame of a pass, which writes a kernel again through an [`IrBuilder`] and changes what it likes on the way.
//!
//! ```text
//! /// Removes every `println!`.
//! struct Silence;
//!
//! impl Pass for Silence {
//!     fn stmt(&mut self, r: &mut Rewriter, stmt: &Stmt) {
//!         if !matches!(stmt, Stmt::Print(..)) {
//!             self.copy(r, stmt);
//!         }
//!     }
//! }
//!
//! let new = Silence.run(&old);
//! ```
//!
//! The two kernels number their values and labels apart. A pass reads *old* ones from `r.old`, turns them into *new*
//! ones with [`Pass::value`], and gives only new ones to the builder `r.b`.

use super::*;

/// The kernel that a pass reads, the one that it writes, and what each part of the first has become.
pub struct Rewriter<'a> {
    pub old: &'a Kernel,
    pub b: &'a mut IrBuilder,
    /// `None` for a global value, and for one that has not been reached yet.
    pub values: Vec<Option<Value>>,
    pub vars: Vec<Var>,
    pub memories: Vec<MemoryId>,
    pub labels: Vec<Label>,
}

impl<'a> Rewriter<'a> {
    /// For a builder whose kernel has the variables and memories of `old`.
    pub fn new(old: &'a Kernel, b: &'a mut IrBuilder) -> Self {
        Self {
            old,
            b,
            values: vec![None; old.values.len()],
            vars: old.var_ids().collect(),
            memories: old.memory_ids().collect(),
            labels: vec![Label(0); old.labels as usize],
        }
    }

    /// For writing statements back into the builder that they were taken from, whose kernel `old` is a copy of. A value from outside them
    /// stays what it is.
    pub fn in_place(old: &'a Kernel, b: &'a mut IrBuilder) -> Self {
        let known = b.kernel.values.len();
        let outer = |value: Value| (value.index() < known && !old[value].op.is_global()).then_some(value);
        Self { values: old.value_ids().map(outer).collect(), ..Self::new(old, b) }
    }

    /// Says that `old` has become `new`.
    pub fn define(&mut self, old: Value, new: Value) {
        self.values[old.index()] = Some(new);
    }

    /// A new value in place of `old`, for a statement that is about to be pushed.
    pub fn result(&mut self, old: Value) -> Value {
        let new = self.b.result(self.old[old].ty);
        self.define(old, new);
        new
    }

    /// A new label in place of `old`, for a statement whose body is about to be written.
    pub fn label(&mut self, old: Label) -> Label {
        self.labels[old.index()] = self.b.label();
        self.labels[old.index()]
    }

    /// Gives the names of an old statement's results to the values that took their place.
    fn copy_names(&mut self, stmt: &Stmt) {
        for result in stmt.results() {
            if let (Some(name), Some(new)) = (self.old[*result].name, self.values[result.index()]) {
                self.b.name(new, name);
            }
        }
    }
}

/// A pass overrides some of the first five methods, whose defaults copy the kernel. The rest are its tools.
pub trait Pass: Sized {
    /// Writes the whole kernel.
    fn kernel(&mut self, r: &mut Rewriter) {
        self.stmts(r, &r.old.body);
    }

    /// Writes a list of statements into the current body. It drops those that can no longer be reached.
    fn stmts(&mut self, r: &mut Rewriter, stmts: &[Stmt]) {
        for stmt in stmts {
            if r.b.has_left() {
                break;
            }
            self.rewrite(r, stmt);
        }
    }

    /// Writes what takes the place of one statement, and [defines](Rewriter::define) its results.
    fn stmt(&mut self, r: &mut Rewriter, stmt: &Stmt) {
        self.copy(r, stmt);
    }

    /// The new value for an old one that a statement reads.
    fn value(&mut self, r: &mut Rewriter, old: Value) -> Value {
        let new = r.values[old.index()].unwrap_or_else(|| self.global(r, r.old[old]));
        if r.b.ty(new) == Ty::Bool { r.b.settled(new) } else { new }
    }

    /// The new value for a constant, an argument or a built-in. It is asked for at each use.
    fn global(&mut self, r: &mut Rewriter, def: Def) -> Value {
        r.b.op(def.ty, def.op)
    }

    /// Applies the pass to a kernel.
    fn run(&mut self, old: &Kernel) -> Kernel {
        rebuild(old, std::any::type_name::<Self>(), &mut |r| self.kernel(r))
    }

    /// Writes `stmt` again with new operands. Its nested bodies go through the pass.
    fn copy(&mut self, r: &mut Rewriter, stmt: &Stmt) {
        copy::statement(self, r, stmt);
    }

    /// Calls [`Self::stmt`], and gives the statement's source position and names to what that writes.
    fn rewrite(&mut self, r: &mut Rewriter, stmt: &Stmt) {
        if let Some(result) = stmt.results().first() {
            r.b.position = r.old[*result].position;
        }
        self.stmt(r, stmt);
        r.copy_names(stmt);
    }

    fn values<C: FromIterator<Value>>(&mut self, r: &mut Rewriter, old: &[Value]) -> C {
        old.iter().map(|&value| self.value(r, value)).collect()
    }

    fn access(&mut self, r: &mut Rewriter, old: &Access) -> Access {
        Access {
            memory: r.memories[old.memory.index()],
            at: self.value(r, old.at),
            guard: self.value(r, old.guard),
            ..*old
        }
    }

    /// Gives what `write` writes, as a nested body.
    fn nested(&mut self, r: &mut Rewriter, write: impl FnOnce(&mut Self, &mut Rewriter)) -> Body {
        let mark = r.b.begin();
        write(self, r);
        r.b.end(mark)
    }

    /// Writes a loop again. `write` is given the new label and the old body, and writes the new body.
    fn copy_loop(
        &mut self,
        r: &mut Rewriter,
        stmt: &Stmt,
        write: impl FnOnce(&mut Self, &mut Rewriter, Label, &Body),
    ) {
        let new = match stmt {
            Stmt::Loop { label, body, unroll } => {
                let label = r.label(*label);
                Stmt::Loop {
                    label,
                    body: self.nested(r, |pass, r| write(pass, r, label, body)),
                    unroll: *unroll,
                }
            }
            Stmt::For(old) => {
                let start = self.value(r, old.start);
                let end = self.value(r, old.end);
                let mark = r.b.begin();
                let label = r.label(old.label);
                let index = r.result(old.index);
                write(self, r, label, &old.body);
                Stmt::For(Box::new(For { label, index, start, end, body: r.b.end(mark), unroll: old.unroll }))
            }
            _ => unreachable!("the statement is no loop"),
        };
        r.b.push(new);
    }
}

/// A kernel with the variables, memories and reports of `old`, and the body that `write` writes.
fn rebuild(old: &Kernel, pass_name: &str, write: &mut dyn FnMut(&mut Rewriter)) -> Kernel {
    let mut b = IrBuilder::new(Kernel {
        values: vec![],
        body: vec![],
        vars: old.vars.clone(),
        var_names: old.var_names.clone(),
        memories: old.memories.clone(),
        reports: old.reports.clone(),
        ..*old
    });
    write(&mut Rewriter::new(old, &mut b));
    let new = b.finish();
    debug_assert_eq!(verify(&new), Ok(()), "after {pass_name}:\n{new}");
    new
}
