//! One forward walk that carries variables' values to their reads, settles and threads branches, turns small ones into
//! selects and unrolls loops. The builder folds and shares what that exposes.
//!
//! ```text
//! for k in 0..2
//!   v0 = load m0(Index)          v0 = load m0(Index)
//!   set x0(Add(get x0, v0))      v1 = Add(v0, v0)
//! if(c)
//!   set x0(7)                    v2 = Select(c, 7, v1)
//! store m1(Index, get x0)        store m1(Index, v2)
//! ```
//!
//! The `Set`s stay for [`dead_code`](super::dead_code) to remove, once nothing reads their variables.

mod branches;
mod loops;
mod threading;

use rustc_hash::FxHashMap;

use crate::ir::*;

/// What becomes of a branch whose sides are cheap enough to compute both.
#[derive(Clone, Copy, PartialEq)]
pub enum SmallBranches {
    BecomeSelects,
    Stay,
}

pub fn simplify(kernel: &Kernel, small_branches: SmallBranches) -> Kernel {
    Simplify {
        small_branches,
        known: vec![],
        stays_zero: stays_zero(kernel),
        exits: vec![],
        loads: FxHashMap::default(),
        checked: IdMap::default(),
        clobbered: vec![],
        is_speculating: false,
        work: 0,
    }
    .run(kernel)
}

/// For each variable: whether it is never set to anything but the zero that it starts with.
fn stays_zero(kernel: &Kernel) -> Vec<bool> {
    let mut stays_zero = vec![true; kernel.vars.len()];
    walk(&kernel.body, &mut |stmt| {
        if let Stmt::Set(var, value) = stmt {
            stays_zero[var.index()] &= kernel.constant(*value) == Some(0);
        }
    });
    stays_zero
}

/// Each variable's value, where it is known.
type Known = Vec<Option<Value>>;

struct Simplify {
    small_branches: SmallBranches,
    known: Known,
    stays_zero: Vec<bool>,
    /// One for each enclosing statement that has been broken out of so far.
    exits: Vec<KnownAtExit>,
    /// Earlier loads from read-only memory.
    loads: FxHashMap<LoadKey, Value>,
    /// The conditions that have been checked, each with a token: a value that leaves scope when the check does.
    checked: IdMap<Value, Value>,
    /// The variables that some function assigns to, and so that any call may change.
    clobbered: Vec<Var>,
    /// This is within a branch that is becoming a select, where a `Set` only changes `known`.
    is_speculating: bool,
    /// How many statements have been visited, which is what limits unrolling.
    work: usize,
}

/// What is known at every break to a label.
#[derive(Clone)]
struct KnownAtExit {
    label: Label,
    known: Known,
}

/// All that the result of a load from read-only memory depends on.
#[derive(PartialEq, Eq, Hash)]
struct LoadKey {
    memory: MemoryId,
    size: u8,
    at: Value,
    guard: Value,
    ty: Ty,
}

impl Pass for Simplify {
    fn kernel(&mut self, r: &mut Rewriter) {
        self.known = r.old.vars.iter().map(|&ty| Some(r.b.constant(ty, 0))).collect();
        self.stmts(r, &r.old.body);
    }

    fn stmts(&mut self, r: &mut Rewriter, mut stmts: &[Stmt]) {
        while !stmts.is_empty() && !r.b.has_left() {
            let written = self.thread(r, stmts).unwrap_or_else(|| {
                self.rewrite(r, &stmts[0]);
                1
            });
            stmts = &stmts[written..];
        }
    }

    fn stmt(&mut self, r: &mut Rewriter, stmt: &Stmt) {
        self.work += 1;
        match stmt {
            Stmt::Get(value, var) => {
                let current = self.get(r, *var);
                r.define(*value, current);
            }
            Stmt::Set(var, value) => {
                let value = self.value(r, *value);
                self.set(r, *var, value);
            }
            Stmt::Load(values, access) if values.len() == 1 => {
                let loaded = self.load(r, r.old[values[0]].ty, access);
                r.define(values[0], loaded);
            }
            Stmt::Store(access, _) if self.truth(r, access.guard) == Some(false) => {}
            Stmt::Check(ok, ..) => self.check(r, stmt, *ok),
            Stmt::If(condition, then, otherwise) => self.branch(r, *condition, then, otherwise),
            Stmt::Block(label, body) => {
                let mark = r.b.begin();
                let label = r.label(*label);
                self.stmts(r, body);
                self.close_block(r, mark, label);
            }
            Stmt::Loop { .. } | Stmt::For(_) => self.unroll_or_keep(r, stmt),
            Stmt::Break(label) => {
                self.note_exit(r.labels[label.index()]);
                self.copy(r, stmt);
            }
            Stmt::Define(function) => {
                let nothing = vec![None; self.known.len()];
                let outside = std::mem::replace(&mut self.known, nothing);
                self.copy(r, stmt);
                self.known = outside;
                self.clobbered.extend(assigned(&[&function.body]));
            }
            Stmt::Call(_) => {
                self.forget_clobbered();
                self.copy(r, stmt);
            }
            _ => self.copy(r, stmt),
        }
    }
}

impl Simplify {
    /// The value of an old condition, if it is known here.
    fn truth(&mut self, r: &mut Rewriter, condition: Value) -> Option<bool> {
        let condition = self.value(r, condition);
        r.b.kernel.constant(condition).map(|bits| bits == 1)
    }

    fn get(&mut self, r: &mut Rewriter, var: Var) -> Value {
        if self.stays_zero[var.index()] {
            return r.b.constant(r.old.vars[var.index()], 0);
        }
        let known = &mut self.known[var.index()];
        *known.insert(known.filter(|&value| r.b.in_scope(value)).unwrap_or_else(|| r.b.get(var)))
    }

    fn set(&mut self, r: &mut Rewriter, var: Var, value: Value) {
        let is_change = self.known[var.index()].replace(value) != Some(value);
        if is_change && !self.is_speculating {
            r.b.set(var, value);
        }
    }

    fn forget_clobbered(&mut self) {
        self.clobbered.iter().for_each(|var| self.known[var.index()] = None);
    }

    fn load(&mut self, r: &mut Rewriter, ty: Ty, old: &Access) -> Value {
        let access @ Access { memory, size, at, guard, .. } = self.access(r, old);
        if r.b.kernel.constant(guard) == Some(0) {
            return r.b.constant(ty, 0);
        }
        if let (Space::Table(table), Some(at)) = (&r.old[old.memory].space, r.b.kernel.constant(at)) {
            let entry = r.b.constant(ty, table.get(at as usize).copied().unwrap_or(0));
            return r.b.select_or(guard, entry, 0);
        }
        if !r.old[old.memory].is_read_only() {
            return r.b.load(ty, access);
        }
        let key = LoadKey { memory, size, at, guard, ty };
        let earlier = self.loads.get(&key).copied().filter(|&value| r.b.in_scope(value));
        let value = earlier.unwrap_or_else(|| r.b.load(ty, access));
        self.loads.insert(key, value);
        value
    }

    /// A second check of one condition can never be a thread's first fault, so it is dropped.
    fn check(&mut self, r: &mut Rewriter, stmt: &Stmt, ok: Value) {
        let ok = self.value(r, ok);
        let is_repeated = self.checked.get(ok).is_some_and(|&token| r.b.in_scope(token));
        if r.b.kernel.constant(ok) != Some(1) && !is_repeated {
            self.checked.insert(ok, r.b.result(Ty::Bool));
            self.copy(r, stmt);
        }
    }

    fn note_exit(&mut self, label: Label) {
        match self.exits.iter_mut().find(|exit| exit.label == label) {
            Some(exit) => keep_agreed(&mut exit.known, &self.known),
            None => self.exits.push(KnownAtExit { label, known: self.known.clone() }),
        }
    }

    /// What is known at the breaks to `label`, if there were any.
    fn take_exit(&mut self, label: Label) -> Option<Known> {
        let index = self.exits.iter().position(|exit| exit.label == label)?;
        Some(self.exits.swap_remove(index).known)
    }

    /// Wraps what was written since `mark` in a block, if anything breaks out of it.
    fn close_block(&mut self, r: &mut Rewriter, mark: Mark, label: Label) {
        let Some(mut known) = self.take_exit(label) else { return };
        if !r.b.has_left() {
            keep_agreed(&mut known, &self.known);
        }
        self.known = known;
        let body = r.b.end(mark);
        r.b.push(Stmt::Block(label, body));
    }
}

/// Where two paths meet, a variable stays known only if both give it the same value.
fn keep_agreed(known: &mut Known, other: &Known) {
    known.iter_mut().zip(other).filter(|(a, b)| *a != *b).for_each(|(value, _)| *value = None);
}
