//! Writes statements in order, folding constants and sharing common expressions as it goes.

use rustc_hash::FxHashMap;

use super::*;

pub struct Builder {
    pub kernel: Kernel,
    /// Given to each new value and access.
    pub position: &'static Position,
    /// The statements of all open bodies, outermost first.
    stmts: Body,
    shared: FxHashMap<(Ty, Op), Value>,
    /// Conditions whose value the enclosing branches have settled.
    facts: FxHashMap<Value, bool>,
    in_scope: Vec<bool>,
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

/// All that a builder knew of the bodies that it was in.
pub struct Scope {
    stmts: Body,
    shared: FxHashMap<(Ty, Op), Value>,
    facts: FxHashMap<Value, bool>,
    learnt: Vec<Learnt>,
}

impl Builder {
    /// Starts a new body for `kernel`, with no values.
    pub fn new(mut kernel: Kernel) -> Self {
        (kernel.values, kernel.body, kernel.labels) = (vec![], vec![], 0);
        let (shared, facts) = Default::default();
        Self {
            position: kernel.position,
            kernel,
            stmts: vec![],
            shared,
            facts,
            in_scope: vec![],
            learnt: vec![],
        }
    }

    pub fn finish(mut self) -> Kernel {
        self.kernel.body = self.stmts;
        self.kernel
    }

    pub fn begin(&self) -> Mark {
        Mark { stmts: self.stmts.len(), learnt: self.learnt.len() }
    }

    pub fn since(&self, mark: Mark) -> &[Stmt] {
        &self.stmts[mark.stmts..]
    }

    /// Takes out what was written since `mark`, whose values go out of scope.
    pub fn end(&mut self, mark: Mark) -> Body {
        for learnt in self.learnt.drain(mark.learnt..) {
            match learnt {
                Learnt::Value(value) => self.in_scope[value.index()] = false,
                Learnt::Fact(value) => drop(self.facts.remove(&value)),
            }
        }
        self.stmts.split_off(mark.stmts)
    }

    /// Starts a body that will stand somewhere else, and so may rest on nothing that has been written.
    pub fn leave_scope(&mut self) -> Scope {
        use std::mem::take;
        Scope {
            stmts: take(&mut self.stmts),
            shared: take(&mut self.shared),
            facts: take(&mut self.facts),
            learnt: take(&mut self.learnt),
        }
    }

    /// Takes out that body, and goes on from where the builder was.
    pub fn reenter_scope(&mut self, Scope { stmts, shared, facts, learnt }: Scope) -> Body {
        (self.shared, self.facts, self.learnt) = (shared, facts, learnt);
        std::mem::replace(&mut self.stmts, stmts)
    }

    /// A value keeps the first name that it is given.
    pub fn name(&mut self, value: Value, name: &'static str) {
        let def = &mut self.kernel.values[value.index()];
        if !def.op.is_global() {
            def.name.get_or_insert(name);
        }
    }

    pub fn body(&mut self, write: impl FnOnce(&mut Self)) -> Body {
        let mark = self.begin();
        write(self);
        self.end(mark)
    }

    pub fn push(&mut self, stmt: Stmt) {
        self.stmts.push(stmt);
    }

    /// Whether the last statement lets no thread past it.
    pub fn has_left(&self) -> bool {
        leaves(&self.stmts)
    }

    pub fn when(&mut self, condition: Value, write: impl FnOnce(&mut Self)) {
        let then = self.body(write);
        self.push(Stmt::If(condition, then, vec![]));
    }

    /// A loop over `start..end`.
    pub fn repeat(&mut self, start: Value, end: Value, write: impl FnOnce(&mut Self, Value)) {
        let (mark, label) = (self.begin(), self.label());
        let index = self.result(self.ty(start));
        write(self, index);
        let body = self.end(mark);
        self.push(Stmt::For(Box::new(For { label, index, start, end, body, unroll: false })));
    }

    /// Takes `condition` as settled until the current body ends.
    pub fn assume(&mut self, condition: Value, truth: bool) {
        if self.kernel.constant(condition).is_some() || self.facts.contains_key(&condition) {
            return;
        }
        self.facts.insert(condition, truth);
        self.learnt.push(Learnt::Fact(condition));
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
        self.facts.get(&value).copied().map_or(value, |truth| self.bool(truth))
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

    pub fn memory(&mut self, space: Space, bytes: u64) -> MemoryId {
        self.kernel.memories.push(Memory { space, bytes, zeroed: true, align: 16, position: self.position });
        MemoryId(self.kernel.memories.len() as u32 - 1)
    }

    fn define(&mut self, ty: Ty, op: Op) -> Value {
        let value = Value(self.kernel.values.len() as u32);
        self.kernel.values.push(Def { ty, op, position: self.position, name: None });
        self.in_scope.push(true);
        if !op.is_global() {
            self.learnt.push(Learnt::Value(value));
        }
        value
    }

    /// A value for a statement that is about to be pushed.
    pub fn result(&mut self, ty: Ty) -> Value {
        self.define(ty, Op::Result)
    }

    pub fn op(&mut self, ty: Ty, op: Op) -> Value {
        let op = self.canonical(op);
        let value = match (self.fold(ty, op), self.shared.get(&(ty, op))) {
            (Some(value), _) => value,
            (None, Some(&value)) if self.in_scope(value) => value,
            _ => {
                let value = self.define(ty, op);
                self.shared.insert((ty, op), value);
                if !op.is_global() {
                    self.push(Stmt::Let(value));
                }
                value
            }
        };
        if ty == Ty::Bool { self.settled(value) } else { value }
    }

    pub fn constant(&mut self, ty: Ty, bits: u64) -> Value {
        self.op(ty, Op::Const(bits & ty.mask()))
    }

    pub fn float(&mut self, ty: Ty, value: f64) -> Value {
        self.constant(ty, if ty == Ty::F32 { (value as f32).to_bits().into() } else { value.to_bits() })
    }

    pub fn bool(&mut self, truth: bool) -> Value {
        self.constant(Ty::Bool, truth.into())
    }

    pub fn u32(&mut self, value: u32) -> Value {
        self.constant(Ty::U32, value.into())
    }

    pub fn index(&mut self, value: usize) -> Value {
        self.constant(self.kernel.index_ty, value as u64)
    }

    /// A constant of Rust's `usize`, which may be wider than an index.
    pub fn usize(&mut self, value: usize) -> Value {
        self.constant(Ty::USIZE, value as u64)
    }

    pub fn param(&mut self, ty: Ty, word: usize) -> Value {
        self.op(ty, Op::Param(word as u32))
    }

    pub fn builtin(&mut self, builtin: Builtin) -> Value {
        let ty = if matches!(builtin, Builtin::Index | Builtin::Position(_)) {
            self.kernel.index_ty
        } else {
            Ty::U32
        };
        self.op(ty, Op::Builtin(builtin))
    }

    pub fn unary(&mut self, op: UnOp, a: Value) -> Value {
        self.op(if op == UnOp::IsNan { Ty::Bool } else { self.ty(a) }, Op::Unary(op, a))
    }

    pub fn not(&mut self, a: Value) -> Value {
        self.unary(UnOp::Not, a)
    }

    pub fn binary(&mut self, op: BinOp, a: Value, b: Value) -> Value {
        let ty = if matches!(op, BinOp::Eq | BinOp::Lt | BinOp::Le) { Ty::Bool } else { self.ty(a) };
        self.op(ty, Op::Binary(op, a, b))
    }

    /// `op` with a constant on the right.
    pub fn with(&mut self, op: BinOp, a: Value, bits: u64) -> Value {
        let ty = if matches!(op, BinOp::Shl | BinOp::Shr) { Ty::U32 } else { self.ty(a) };
        let b = self.constant(ty, bits);
        self.binary(op, a, b)
    }

    pub fn and(&mut self, a: Value, b: Value) -> Value {
        self.binary(BinOp::And, a, b)
    }

    pub fn or(&mut self, a: Value, b: Value) -> Value {
        self.binary(BinOp::Or, a, b)
    }

    pub fn add(&mut self, a: Value, b: Value) -> Value {
        self.binary(BinOp::Add, a, b)
    }

    /// `a * b + c`, for integers.
    pub fn mul_add(&mut self, a: Value, b: Value, c: Value) -> Value {
        let product = self.binary(BinOp::Mul, a, b);
        self.add(product, c)
    }

    pub fn lt(&mut self, a: Value, b: Value) -> Value {
        self.binary(BinOp::Lt, a, b)
    }

    pub fn le(&mut self, a: Value, b: Value) -> Value {
        if self.ty(a).is_float() {
            return self.binary(BinOp::Le, a, b);
        }
        let greater = self.lt(b, a);
        self.not(greater)
    }

    pub fn ne(&mut self, a: Value, b: Value) -> Value {
        let equal = self.binary(BinOp::Eq, a, b);
        self.not(equal)
    }

    pub fn nonzero(&mut self, a: Value) -> Value {
        let zero = self.with(BinOp::Eq, a, 0);
        self.not(zero)
    }

    pub fn select(&mut self, condition: Value, a: Value, b: Value) -> Value {
        self.op(self.ty(a), Op::Select(condition, a, b))
    }

    /// `a` if `condition`, or else the constant.
    pub fn select_or(&mut self, condition: Value, a: Value, bits: u64) -> Value {
        let b = self.constant(self.ty(a), bits);
        self.select(condition, a, b)
    }

    /// As [`UnOp::Convert`], and from `Bool` too.
    pub fn convert(&mut self, ty: Ty, a: Value) -> Value {
        if self.ty(a) == Ty::Bool && ty != Ty::Bool {
            let one = self.constant(ty, 1);
            return self.select_or(a, one, 0);
        }
        self.op(ty, Op::Unary(UnOp::Convert, a))
    }

    pub fn to_index(&mut self, a: Value) -> Value {
        self.convert(self.kernel.index_ty, a)
    }

    pub fn to_usize(&mut self, a: Value) -> Value {
        self.convert(Ty::USIZE, a)
    }

    pub fn bitcast(&mut self, ty: Ty, a: Value) -> Value {
        self.op(ty, Op::Unary(UnOp::Bitcast, a))
    }

    /// A value's bits as `U32`s, the low one first.
    pub fn words(&mut self, a: Value) -> Vec<Value> {
        let ty = self.ty(a);
        if ty.bits() < 64 {
            return vec![if ty == Ty::Bool { self.convert(Ty::U32, a) } else { self.bitcast(Ty::U32, a) }];
        }
        let bits = self.bitcast(Ty::U64, a);
        let high = self.with(BinOp::Shr, bits, 32);
        vec![self.convert(Ty::U32, bits), self.convert(Ty::U32, high)]
    }

    /// An index as the two words that the host reads.
    pub fn index_words(&mut self, a: Value) -> Vec<Value> {
        let mut words = self.words(a);
        if words.len() == 1 {
            let high = if self.ty(a).is_signed() { self.with(BinOp::Shr, a, 31) } else { self.u32(0) };
            words.push(self.bitcast(Ty::U32, high));
        }
        words
    }

    /// The reverse of [`Self::words`].
    pub fn join(&mut self, ty: Ty, words: &[Value]) -> Value {
        let [low, high] = *words else {
            return if ty == Ty::Bool { self.nonzero(words[0]) } else { self.bitcast(ty, words[0]) };
        };
        let (low, high) = (self.convert(Ty::U64, low), self.convert(Ty::U64, high));
        let high = self.with(BinOp::Shl, high, 32);
        let bits = self.or(high, low);
        self.bitcast(ty, bits)
    }

    /// The position along each axis of a flat `index` into a box of this `size`, x fastest.
    pub fn unflatten(&mut self, index: Value, size: [Value; 2]) -> [Value; 3] {
        let (x, rest) = (self.binary(BinOp::Rem, index, size[0]), self.binary(BinOp::Div, index, size[0]));
        [x, self.binary(BinOp::Rem, rest, size[1]), self.binary(BinOp::Div, rest, size[1])]
    }

    /// The thread's position in its workgroup, as `U32`.
    pub fn local_position(&mut self, axis: usize) -> Value {
        let (size, local) = (self.kernel.workgroup, self.builtin(Builtin::Local));
        let (below, above) = (size[..axis].iter().product::<u32>(), size[axis + 1..].iter().product::<u32>());
        let position = self.with(BinOp::Div, local, below.into());
        if above > 1 || size[axis] == 1 {
            self.with(BinOp::Rem, position, size[axis].into())
        } else {
            position
        }
    }

    pub fn get(&mut self, var: Var) -> Value {
        let value = self.result(self.kernel.vars[var.index()]);
        self.push(Stmt::Get(value, var));
        value
    }

    pub fn set(&mut self, var: Var, value: Value) {
        self.push(Stmt::Set(var, value));
    }

    /// An access that needs no guard.
    pub fn access(&mut self, memory: MemoryId, size: u8, at: Value) -> Access {
        Access { memory, size, at: self.to_index(at), guard: self.bool(true), position: self.position }
    }

    pub fn load(&mut self, ty: Ty, access: Access) -> Value {
        let value = self.result(ty);
        self.push(Stmt::Load(Values::from_elem(value, 1), access));
        value
    }

    pub fn store(&mut self, access: Access, value: Value) {
        self.push(Stmt::Store(access, Values::from_elem(value, 1)));
    }

    pub fn atomic(&mut self, op: AtomicOp, access: Access, operand: Value) -> Value {
        let previous = self.result(self.ty(operand));
        self.push(Stmt::Atomic(previous, op, access, operand));
        previous
    }

    /// Replaces the value at `access` by `change` of it, atomically, and returns what it was. A change that
    /// makes no difference, such as adding zero, writes nothing and so does not contend.
    pub fn atomic_update(
        &mut self,
        ty: Ty,
        access: Access,
        change: impl FnOnce(&mut Self, Value) -> Value,
    ) -> Value {
        let (seen, label, zero) = (self.var(ty), self.label(), self.constant(ty, 0));
        let first = self.atomic(AtomicOp::Load, access, zero);
        self.set(seen, first);
        let body = self.body(|b| {
            let expected = b.get(seen);
            let leave_if_expected = |b: &mut Self, value| {
                let [value, expected] = [value, expected].map(|either| b.bitcast(ty.unsigned(), either));
                let same = b.binary(BinOp::Eq, value, expected);
                b.when(same, |b| b.push(Stmt::Break(label)));
            };
            let new = change(b, expected);
            leave_if_expected(b, new);
            let found = b.atomic(AtomicOp::CompareSwap(expected), access, new);
            b.set(seen, found);
            leave_if_expected(b, found);
        });
        self.push(Stmt::Loop(label, body, false));
        self.get(seen)
    }

    /// The first thread's words, in every thread of the workgroup.
    pub fn broadcast(&mut self, words: &[Value]) -> Vec<Value> {
        let memory = self.memory(Space::Shared, 4 * words.len() as u64);
        let cell = |b: &mut Self, k| {
            let at = b.index(k);
            b.access(memory, 4, at)
        };
        let local = self.builtin(Builtin::Local);
        let first = self.with(BinOp::Eq, local, 0);
        self.when(first, |b| {
            for (k, &word) in words.iter().enumerate() {
                let access = cell(b, k);
                b.store(access, word);
            }
        });
        self.push(Stmt::Barrier(self.position));
        let load = |k| {
            let (access, value) = (cell(self, k), self.result(Ty::U32));
            self.push(Stmt::LoadUniform(value, access));
            value
        };
        (0..words.len()).map(load).collect()
    }
}
