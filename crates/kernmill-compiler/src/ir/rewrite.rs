//! The frame of a pass: it writes a kernel again through a [`Builder`], changing what it likes.

use super::*;

pub struct Rewriter<'a> {
    pub old: &'a Kernel,
    pub b: &'a mut Builder,
    /// What each old value has become.
    pub values: Vec<Option<Value>>,
    pub vars: Vec<Var>,
    pub memories: Vec<MemoryId>,
    pub labels: Vec<Label>,
}

pub trait Pass: Sized {
    /// A constant, argument or built-in. It is asked for at each use.
    fn global(&mut self, r: &mut Rewriter, def: Def) -> Value {
        r.b.op(def.ty, def.op)
    }

    fn stmt(&mut self, r: &mut Rewriter, stmt: &Stmt) {
        self.copy(r, stmt);
    }

    fn kernel(&mut self, r: &mut Rewriter) {
        self.inline(r, &r.old.body);
    }

    fn run(&mut self, old: &Kernel) -> Kernel {
        let header = Kernel {
            values: vec![],
            body: vec![],
            vars: old.vars.clone(),
            var_names: old.var_names.clone(),
            memories: old.memories.clone(),
            reports: old.reports.clone(),
            ..*old
        };
        let mut b = Builder::new(header);
        self.kernel(&mut Rewriter::new(old, &mut b));
        let new = b.finish();
        debug_assert_eq!(verify(&new), Ok(()), "after {}:\n{new}", std::any::type_name::<Self>());
        new
    }

    fn value(&mut self, r: &mut Rewriter, old: Value) -> Value {
        let new = r.values[old.index()].unwrap_or_else(|| self.global(r, r.old[old]));
        if r.b.ty(new) == Ty::Bool { r.b.settled(new) } else { new }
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

    /// Writes `body` into the current body.
    fn inline(&mut self, r: &mut Rewriter, body: &[Stmt]) {
        for stmt in body {
            if r.b.has_left() {
                break;
            }
            self.rewrite(r, stmt);
        }
    }

    /// Hands `stmt` to the pass, and gives its line and its names to what takes its place.
    fn rewrite(&mut self, r: &mut Rewriter, stmt: &Stmt) {
        if let Some(result) = stmt.results().first() {
            r.b.position = r.old[*result].position;
        }
        self.stmt(r, stmt);
        for result in stmt.results() {
            if let (Some(name), Some(new)) = (r.old[*result].name, r.values[result.index()]) {
                r.b.name(new, name);
            }
        }
    }

    fn nested(&mut self, r: &mut Rewriter, body: &[Stmt]) -> Body {
        let mark = r.b.begin();
        self.inline(r, body);
        r.b.end(mark)
    }

    /// Writes a loop again, with `write` for its body.
    fn copy_loop(
        &mut self,
        r: &mut Rewriter,
        stmt: &Stmt,
        write: impl FnOnce(&mut Self, &mut Rewriter, Label, &Body),
    ) {
        let new = match stmt {
            Stmt::Loop(label, body, unroll) => {
                let (mark, label) = (r.b.begin(), r.label(*label));
                write(self, r, label, body);
                Stmt::Loop(label, r.b.end(mark), *unroll)
            }
            Stmt::For(old) => {
                let (start, end) = (self.value(r, old.start), self.value(r, old.end));
                let (mark, label, index) = (r.b.begin(), r.label(old.label), r.result(old.index));
                write(self, r, label, &old.body);
                Stmt::For(Box::new(For { label, index, start, end, body: r.b.end(mark), unroll: old.unroll }))
            }
            _ => return self.copy(r, stmt),
        };
        r.b.push(new);
    }

    fn copy(&mut self, r: &mut Rewriter, stmt: &Stmt) {
        let new = match stmt {
            Stmt::Let(value) => {
                let Def { ty, op, .. } = r.old[*value];
                let op = op.map(|operand| self.value(r, operand));
                let new = r.b.op(ty, op);
                return r.define(*value, new);
            }
            Stmt::Get(value, var) => Stmt::Get(r.result(*value), r.vars[var.index()]),
            Stmt::Set(var, value) => Stmt::Set(r.vars[var.index()], self.value(r, *value)),
            Stmt::Load(values, access) => {
                let access = self.access(r, access);
                Stmt::Load(values.iter().map(|&value| r.result(value)).collect(), access)
            }
            Stmt::Store(access, values) => Stmt::Store(self.access(r, access), self.values(r, values)),
            Stmt::Atomic(previous, op, access, operand) => {
                let op = if let AtomicOp::CompareSwap(old) = op {
                    AtomicOp::CompareSwap(self.value(r, *old))
                } else {
                    *op
                };
                let (access, operand) = (self.access(r, access), self.value(r, *operand));
                Stmt::Atomic(r.result(*previous), op, access, operand)
            }
            Stmt::If(condition, then, otherwise) => {
                Stmt::If(self.value(r, *condition), self.nested(r, then), self.nested(r, otherwise))
            }
            Stmt::Block(label, body) => Stmt::Block(r.label(*label), self.nested(r, body)),
            Stmt::Loop(..) | Stmt::For(_) => {
                return self.copy_loop(r, stmt, |pass, r, _, body| pass.inline(r, body));
            }
            Stmt::Break(label) => Stmt::Break(r.labels[label.index()]),
            Stmt::Define(old) => {
                let mark = r.b.begin();
                let parameters = old.parameters.iter().map(|&parameter| r.result(parameter)).collect();
                self.inline(r, &old.body);
                Stmt::Define(Box::new(Function { parameters, body: r.b.end(mark), ..**old }))
            }
            Stmt::Call(old) => Stmt::Call(Box::new(Call {
                function: old.function,
                arguments: self.values(r, &old.arguments),
                results: old.results.iter().map(|&result| r.result(result)).collect(),
            })),
            Stmt::Return(results) => Stmt::Return(self.values(r, results)),
            Stmt::Barrier(position) => Stmt::Barrier(position),
            Stmt::LoadUniform(value, access) => {
                let access = self.access(r, access);
                Stmt::LoadUniform(r.result(*value), access)
            }
            Stmt::Shuffle(result, value, lane) => {
                let (value, lane) = (self.value(r, *value), self.value(r, *lane));
                Stmt::Shuffle(r.result(*result), value, lane)
            }
            Stmt::Ballot(results, vote) => {
                let vote = self.value(r, *vote);
                Stmt::Ballot(results.map(|result| r.result(result)), vote)
            }
            Stmt::Together(position) => Stmt::Together(position),
            Stmt::Inline(old) => Stmt::Inline(Box::new(Inline {
                text: old.text.clone(),
                inputs: self.values(r, &old.inputs),
                seeds: self.values(r, &old.seeds),
                access: old.access.map(|access| self.access(r, &access)),
                outputs: old.outputs.iter().map(|&output| r.result(output)).collect(),
                ..**old
            })),
            Stmt::Check(ok, report, words) => Stmt::Check(self.value(r, *ok), *report, self.values(r, words)),
            Stmt::Faulted(value) => Stmt::Faulted(r.result(*value)),
            Stmt::Print(report, words) => Stmt::Print(*report, self.values(r, words)),
            Stmt::Reserve(memory, len, size) => Stmt::Reserve(*memory, self.value(r, *len), *size),
        };
        r.b.push(new);
    }
}

impl<'a> Rewriter<'a> {
    /// For a builder whose kernel has the variables and memories of `old`.
    pub fn new(old: &'a Kernel, b: &'a mut Builder) -> Self {
        Self {
            old,
            b,
            values: vec![None; old.values.len()],
            vars: (0..old.vars.len() as u32).map(Var).collect(),
            memories: (0..old.memories.len() as u32).map(MemoryId).collect(),
            labels: vec![Label(0); old.labels as usize],
        }
    }

    pub fn define(&mut self, old: Value, new: Value) {
        self.values[old.index()] = Some(new);
    }

    pub fn result(&mut self, old: Value) -> Value {
        let new = self.b.result(self.old[old].ty);
        self.define(old, new);
        new
    }

    pub fn label(&mut self, old: Label) -> Label {
        self.labels[old.index()] = self.b.label();
        self.labels[old.index()]
    }
}
