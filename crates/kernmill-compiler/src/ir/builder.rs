//! Writes statements in order, folding constants and sharing common subexpressions as it goes.
//!
//! ```text
//! let sum = b.with(BinOp::Add, x, 0);         // x itself
//! let first = b.with(BinOp::Mul, sum, 3);     // v0: U32 = Mul(x, 3 U32)
//! let second = b.with(BinOp::Mul, x, 3);      // v0 again, and no statement
//! ```
//!
//! All the bodies that are being written share one list. A nested body is what lies between an [`IrBuilder::begin`] and
//! its [`IrBuilder::end`], which takes it out of the list for the caller to wrap in a statement.

use rustc_hash::FxHashMap;

use super::*;

pub struct IrBuilder {
    /// Its tables grow as statements are written, but its body stays empty until [`Self::finish`].
    pub kernel: Kernel,
    /// Given to each new value and access.
    pub position: &'static Position,
    scope: OpenBodies,
    /// For each value: whether the next statement may use it.
    in_scope: Vec<bool>,
}

/// The bodies that a builder is in the middle of, and what it knows within them.
#[derive(Default)]
pub struct OpenBodies {
    /// The statements of all those bodies, outermost first.
    stmts: Body,
    /// The latest value that was computed by each operation.
    computed: FxHashMap<(Ty, Op), Value>,
    /// The conditions that the enclosing branches have settled.
    facts: IdMap<Value, bool>,
    /// What to forget when a body ends.
    learnt: Vec<Learnt>,
}

enum Learnt {
    Value(Value),
    Fact(Value),
}

/// Where a body began.
#[derive(Clone, Copy)]
pub struct Mark {
    stmts: usize,
    learnt: usize,
}

impl IrBuilder {
    /// Starts a new body for `kernel`, with no values.
    pub fn new(mut kernel: Kernel) -> Self {
        kernel.values = vec![];
        kernel.body = vec![];
        kernel.labels = 0;
        Self { position: kernel.position, kernel, scope: OpenBodies::default(), in_scope: vec![] }
    }

    pub fn finish(mut self) -> Kernel {
        self.kernel.body = self.scope.stmts;
        self.kernel
    }

    /// Starts a nested body.
    pub fn begin(&self) -> Mark {
        Mark { stmts: self.scope.stmts.len(), learnt: self.scope.learnt.len() }
    }

    /// What has been written since `mark`.
    pub fn since(&self, mark: Mark) -> &[Stmt] {
        &self.scope.stmts[mark.stmts..]
    }

    /// Takes out what was written since `mark`, whose values go out of scope.
    pub fn end(&mut self, mark: Mark) -> Body {
        for learnt in self.scope.learnt.drain(mark.learnt..) {
            match learnt {
                Learnt::Value(value) => self.in_scope[value.index()] = false,
                Learnt::Fact(value) => _ = self.scope.facts.remove(value),
            }
        }
        self.scope.stmts.split_off(mark.stmts)
    }

    /// Starts a body that will stand somewhere else, such as a function's. It shares no value or fact with what has
    /// been written so far.
    pub fn leave_scope(&mut self) -> OpenBodies {
        std::mem::take(&mut self.scope)
    }

    /// Takes out the body that [`Self::leave_scope`] started, and goes on from where the builder was.
    pub fn reenter_scope(&mut self, scope: OpenBodies) -> Body {
        std::mem::replace(&mut self.scope, scope).stmts
    }

    /// Names a value after a local of Rust's. A value keeps the first name that it is given.
    pub fn name(&mut self, value: Value, name: &'static str) {
        let def = &mut self.kernel.values[value.index()];
        if !def.op.is_global() {
            def.name.get_or_insert(name);
        }
    }

    /// Gives what `write` writes, as a nested body.
    pub fn body(&mut self, write: impl FnOnce(&mut Self)) -> Body {
        let mark = self.begin();
        write(self);
        self.end(mark)
    }

    pub fn push(&mut self, stmt: Stmt) {
        self.scope.stmts.push(stmt);
    }

    /// Whether the last statement always breaks, so that nothing written after it would run.
    pub fn has_left(&self) -> bool {
        leaves(&self.scope.stmts)
    }

    /// An `If` with no `else`.
    pub fn when(&mut self, condition: Value, write: impl FnOnce(&mut Self)) {
        let then = self.body(write);
        self.push(Stmt::If(condition, then, vec![]));
    }

    /// A loop over `start..end`.
    pub fn repeat(&mut self, start: Value, end: Value, write: impl FnOnce(&mut Self, Value)) {
        let mark = self.begin();
        let label = self.label();
        let index = self.result(self.ty(start));
        write(self, index);
        let body = self.end(mark);
        self.push(Stmt::For(Box::new(For { label, index, start, end, body, unroll: Unroll::BySize })));
    }

    /// Takes `condition` as settled until the current body ends.
    pub fn assume(&mut self, condition: Value, truth: bool) {
        if self.kernel.constant(condition).is_some() || self.scope.facts.contains(condition) {
            return;
        }
        self.scope.facts.insert(condition, truth);
        self.scope.learnt.push(Learnt::Fact(condition));
        match (self.kernel[condition].op, truth) {
            (Op::Unary(UnOp::Not, inner), _) => self.assume(inner, !truth),
            (Op::Binary(BinOp::And, a, b), true) | (Op::Binary(BinOp::Or, a, b), false) => {
                self.assume(a, truth);
                self.assume(b, truth);
            }
            _ => {}
        }
    }

    /// `value`, or the constant that it is known to be here.
    pub fn settled(&mut self, value: Value) -> Value {
        self.scope.facts.get(value).copied().map_or(value, |truth| self.bool(truth))
    }

    pub fn in_scope(&self, value: Value) -> bool {
        self.in_scope[value.index()]
    }

    pub fn ty(&self, value: Value) -> Ty {
        self.kernel[value].ty
    }

    pub fn label(&mut self) -> Label {
        self.kernel.labels += 1;
        Label(self.kernel.labels - 1)
    }

    pub fn var(&mut self, ty: Ty) -> Var {
        self.kernel.vars.push(ty);
        self.kernel.var_names.push(None);
        Var(self.kernel.vars.len() as u32 - 1)
    }

    /// A new memory. If it is shared, it starts as zeros.
    pub fn memory(&mut self, space: Space, bytes: u64) -> MemoryId {
        self.kernel.memories.push(Memory {
            space,
            bytes,
            zeroed: true,
            is_summed_by_one_core: false,
            align: 16,
            position: self.position,
        });
        MemoryId(self.kernel.memories.len() as u32 - 1)
    }

    fn define(&mut self, ty: Ty, op: Op) -> Value {
        let value = Value(self.kernel.values.len() as u32);
        self.kernel.values.push(Def { ty, op, position: self.position, name: None });
        self.in_scope.push(true);
        if !op.is_global() {
            self.scope.learnt.push(Learnt::Value(value));
        }
        value
    }

    /// A value for a statement that is about to be pushed.
    pub fn result(&mut self, ty: Ty) -> Value {
        self.define(ty, Op::Result)
    }

    /// The value of an operation. It writes a `Let` only if that cannot be folded, and has not been computed already.
    pub fn op(&mut self, ty: Ty, op: Op) -> Value {
        let op = self.canonical(op);
        let value = match (self.fold(ty, op), self.scope.computed.get(&(ty, op))) {
            (Some(value), _) => value,
            (None, Some(&value)) if self.in_scope(value) => value,
            _ => {
                let value = self.define(ty, op);
                self.scope.computed.insert((ty, op), value);
                if !op.is_global() {
                    self.push(Stmt::Let(value));
                }
                value
            }
        };
        if ty == Ty::Bool { self.settled(value) } else { value }
    }
}
