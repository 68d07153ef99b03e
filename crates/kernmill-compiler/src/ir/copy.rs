//! Copies a statement from the old kernel to the new, for a [`Pass`] that does not change it.
//!
//! This is the bulk of every pass's code. It calls back into the pass through a trait object, so that it is compiled
//! once and not once for each pass.

use super::*;

/// The methods of [`Pass`] that copying depends on and that a pass may override.
pub trait Overrides {
    fn new_value(&mut self, r: &mut Rewriter, old: Value) -> Value;
    fn write_stmts(&mut self, r: &mut Rewriter, stmts: &[Stmt]);
}

impl<P: Pass> Overrides for P {
    fn new_value(&mut self, r: &mut Rewriter, old: Value) -> Value {
        self.value(r, old)
    }

    fn write_stmts(&mut self, r: &mut Rewriter, stmts: &[Stmt]) {
        self.stmts(r, stmts);
    }
}

/// One type that stands for every pass.
struct AnyPass<'a>(&'a mut dyn Overrides);

impl Pass for AnyPass<'_> {
    fn value(&mut self, r: &mut Rewriter, old: Value) -> Value {
        self.0.new_value(r, old)
    }

    fn stmts(&mut self, r: &mut Rewriter, stmts: &[Stmt]) {
        self.0.write_stmts(r, stmts);
    }
}

impl AnyPass<'_> {
    fn body(&mut self, r: &mut Rewriter, old: &[Stmt]) -> Body {
        self.nested(r, |pass, r| pass.stmts(r, old))
    }
}

pub fn statement(pass: &mut dyn Overrides, r: &mut Rewriter, stmt: &Stmt) {
    let mut pass = AnyPass(pass);
    let new = match stmt {
        Stmt::Let(value) => {
            let Def { ty, op, .. } = r.old[*value];
            let op = op.map(|operand| pass.value(r, operand));
            let new = r.b.op(ty, op);
            return r.define(*value, new);
        }
        Stmt::Get(value, var) => Stmt::Get(r.result(*value), r.vars[var.index()]),
        Stmt::Set(var, value) => Stmt::Set(r.vars[var.index()], pass.value(r, *value)),
        Stmt::Load(values, access) => {
            let access = pass.access(r, access);
            Stmt::Load(values.iter().map(|&value| r.result(value)).collect(), access)
        }
        Stmt::Store(access, values) => Stmt::Store(pass.access(r, access), pass.values(r, values)),
        Stmt::Atomic(previous, op, access, operand) => {
            let mut op = *op;
            if let AtomicOp::CompareSwap(expected) = &mut op {
                *expected = pass.value(r, *expected);
            }
            let access = pass.access(r, access);
            let operand = pass.value(r, *operand);
            Stmt::Atomic(r.result(*previous), op, access, operand)
        }
        Stmt::If(condition, then, otherwise) => {
            Stmt::If(pass.value(r, *condition), pass.body(r, then), pass.body(r, otherwise))
        }
        Stmt::Block(label, body) => Stmt::Block(r.label(*label), pass.body(r, body)),
        Stmt::Loop { .. } | Stmt::For(_) => {
            return pass.copy_loop(r, stmt, |pass, r, _, body| pass.stmts(r, body));
        }
        Stmt::Break(label) => Stmt::Break(r.labels[label.index()]),
        Stmt::Define(old) => {
            let mark = r.b.begin();
            let parameters = old.parameters.iter().map(|&parameter| r.result(parameter)).collect();
            pass.stmts(r, &old.body);
            Stmt::Define(Box::new(Function { parameters, body: r.b.end(mark), ..**old }))
        }
        Stmt::Call(old) => Stmt::Call(Box::new(Call {
            function: old.function,
            arguments: pass.values(r, &old.arguments),
            results: old.results.iter().map(|&result| r.result(result)).collect(),
        })),
        Stmt::Return(results) => Stmt::Return(pass.values(r, results)),
        Stmt::Barrier(position) => Stmt::Barrier(position),
        Stmt::LoadUniform(value, access) => {
            let access = pass.access(r, access);
            Stmt::LoadUniform(r.result(*value), access)
        }
        Stmt::Shuffle(result, value, lane) => {
            let value = pass.value(r, *value);
            let lane = pass.value(r, *lane);
            Stmt::Shuffle(r.result(*result), value, lane)
        }
        Stmt::Ballot(results, vote) => {
            let vote = pass.value(r, *vote);
            Stmt::Ballot(results.map(|result| r.result(result)), vote)
        }
        Stmt::Together(position) => Stmt::Together(position),
        Stmt::Inline(old) => Stmt::Inline(Box::new(Inline {
            text: old.text.clone(),
            inputs: pass.values(r, &old.inputs),
            seeds: pass.values(r, &old.seeds),
            access: old.access.map(|access| pass.access(r, &access)),
            outputs: old.outputs.iter().map(|&output| r.result(output)).collect(),
            ..**old
        })),
        Stmt::Check(ok, report, words) => Stmt::Check(pass.value(r, *ok), *report, pass.values(r, words)),
        Stmt::Faulted(value) => Stmt::Faulted(r.result(*value)),
        Stmt::Print(report, words) => Stmt::Print(*report, pass.values(r, words)),
        Stmt::Reserve(memory, len, size) => Stmt::Reserve(*memory, pass.value(r, *len), *size),
    };
    r.b.push(new);
}
