//! Writes a run of statements as a coroutine, which suspends at each call and resumes after it.

use std::ops::Range;

use super::Merge;
use crate::ir::*;

struct Coroutine {
    /// Zero while it runs, and otherwise the number of the call at which it is to resume.
    place: Var,
    /// The block around it, which it leaves to suspend.
    suspend: Label,
    /// Which of `callees` it has asked for.
    wanted: Var,
    callees: Vec<MergedFunction>,
    /// How many calls have been given numbers.
    calls: u32,
}

/// A function whose calls are being merged, and the variables through which its one remaining call is made.
struct MergedFunction {
    id: FunctionId,
    arguments: Vec<Var>,
    results: Vec<Var>,
}

impl Coroutine {
    fn calls_in(&self, body: &[Stmt]) -> u32 {
        let calls = count_calls(body);
        self.callees.iter().filter_map(|callee| calls.get(callee.id)).sum::<usize>() as u32
    }

    /// The numbers that the calls in `body` are about to get.
    fn places_in(&self, body: &[Stmt]) -> Range<u32> {
        self.calls + 1..self.calls + 1 + self.calls_in(body)
    }

    fn is_at(&self, b: &mut IrBuilder, places: Range<u32>) -> Value {
        let place = b.get(self.place);
        let offset = b.with(BinOp::Sub, place, places.start.into());
        b.with(BinOp::Lt, offset, places.len() as u64)
    }

    fn is_running(&self, b: &mut IrBuilder) -> Value {
        self.is_at(b, 0..1)
    }

    /// Calls the function that the coroutine has asked for.
    fn make_call(&self, b: &mut IrBuilder) {
        for (number, callee) in self.callees.iter().enumerate() {
            let wanted = b.get(self.wanted);
            let is_only = self.callees.len() == 1;
            let is_wanted = if is_only { b.bool(true) } else { b.with(BinOp::Eq, wanted, number as u64) };
            b.when(is_wanted, |b| callee.call(b));
        }
    }
}

impl MergedFunction {
    fn new(r: &mut Rewriter, function: &Function) -> Self {
        let mut vars = |values: &[Value]| values.iter().map(|&value| r.b.var(r.old[value].ty)).collect();
        Self {
            id: function.id,
            arguments: vars(&function.parameters),
            results: vars(function.split_at_return().1),
        }
    }

    fn call(&self, b: &mut IrBuilder) {
        let arguments = self.arguments.iter().map(|&var| b.get(var)).collect();
        let results = Vec::from_iter(self.results.iter().map(|var| b.result(b.kernel.vars[var.index()])));
        b.push(Stmt::Call(Box::new(Call { function: self.id, arguments, results: results.clone() })));
        self.results.iter().zip(results).for_each(|(&var, result)| b.set(var, result));
    }
}

impl Merge {
    /// Writes `body` as a coroutine, within the loop that makes its calls of `callees`.
    pub(super) fn coroutine(&mut self, r: &mut Rewriter, body: &[Stmt], callees: &[FunctionId]) {
        let functions = r.old.functions().into_iter().filter(|function| callees.contains(&function.id));
        let callees = functions.map(|function| MergedFunction::new(r, function)).collect();
        let place = r.b.var(Ty::U32);
        let mut coroutine =
            Coroutine { place, wanted: r.b.var(Ty::U32), suspend: r.b.label(), callees, calls: 0 };
        let zero = r.b.u32(0);
        r.b.set(place, zero);

        let done = r.b.label();
        let iteration = self.nested(r, |pass, r| {
            let resumed = pass.nested(r, |pass, r| {
                pass.resumable(r, &mut coroutine, body);
                r.b.push(Stmt::Break(done));
            });
            r.b.push(Stmt::Block(coroutine.suspend, resumed));
            coroutine.make_call(r.b);
        });
        r.b.push(Stmt::Loop { label: done, body: iteration, unroll: Unroll::BySize });
    }

    /// Writes `body` so that it does nothing until the coroutine has come back to its place.
    fn resumable(&mut self, r: &mut Rewriter, coroutine: &mut Coroutine, mut body: &[Stmt]) {
        while !body.is_empty() {
            let without_calls =
                body.iter().take_while(|stmt| coroutine.calls_in(std::slice::from_ref(stmt)) == 0).count();
            if without_calls == 0 {
                self.resumable_stmt(r, coroutine, &body[0]);
            } else {
                self.when_running(r, coroutine, &mut |pass, r| {
                    for stmt in &body[..without_calls] {
                        pass.rewrite(r, stmt);
                        if !stmt.is_compound() {
                            stmt.results().iter().for_each(|&value| pass.spill(r, value));
                        }
                    }
                });
            }
            body = &body[without_calls.max(1)..];
        }
    }

    fn resumable_stmt(&mut self, r: &mut Rewriter, coroutine: &mut Coroutine, stmt: &Stmt) {
        match stmt {
            Stmt::Call(call) => self.suspend(r, coroutine, call),
            Stmt::If(condition, then, otherwise) => {
                let is_running = coroutine.is_running(r.b);
                let holds = self.value(r, *condition);
                let is_inside = coroutine.is_at(r.b, coroutine.places_in(then));
                let condition = r.b.select(is_running, holds, is_inside);
                let [then, otherwise] = [then, otherwise].map(|side| self.resumable_body(r, coroutine, side));
                r.b.push(Stmt::If(condition, then, otherwise));
            }
            Stmt::Block(label, body) => {
                let label = r.label(*label);
                let body = self.resumable_body(r, coroutine, body);
                r.b.push(Stmt::Block(label, body));
            }
            Stmt::Loop { label, body, .. } => self.resumable_loop(r, coroutine, *label, body, &mut |_, _| {}),
            Stmt::For(range) => self.resumable_for(r, coroutine, range),
            _ => unreachable!("no other statement holds a call"),
        }
    }

    /// The index must survive a suspension, so the loop counts in a variable.
    fn resumable_for(&mut self, r: &mut Rewriter, coroutine: &mut Coroutine, range: &For) {
        let next = r.b.var(r.old[range.index].ty);
        self.when_running(r, coroutine, &mut |pass, r| {
            let start = pass.value(r, range.start);
            r.b.set(next, start);
        });
        self.resumable_loop(r, coroutine, range.label, &range.body, &mut |pass, r| {
            let index = r.b.get(next);
            let end = pass.value(r, range.end);
            let goes_on = r.b.lt(index, end);
            r.b.push(Stmt::If(goes_on, vec![], vec![Stmt::Break(r.labels[range.label.index()])]));
            let incremented = r.b.with(BinOp::Add, index, 1);
            r.b.set(next, incremented);
            r.define(range.index, index);
            pass.spill(r, range.index);
        });
    }

    fn resumable_body(&mut self, r: &mut Rewriter, coroutine: &mut Coroutine, body: &[Stmt]) -> Body {
        self.nested(r, |pass, r| pass.resumable(r, coroutine, body))
    }

    /// Each iteration begins with `head`.
    fn resumable_loop(
        &mut self,
        r: &mut Rewriter,
        coroutine: &mut Coroutine,
        label: Label,
        body: &[Stmt],
        head: &mut dyn FnMut(&mut Self, &mut Rewriter),
    ) {
        let is_running = coroutine.is_running(r.b);
        let is_inside = coroutine.is_at(r.b, coroutine.places_in(body));
        let enters = r.b.or(is_running, is_inside);
        let mark = r.b.begin();
        let label = r.label(label);
        self.when_running(r, coroutine, head);
        self.resumable(r, coroutine, body);
        let body = r.b.end(mark);
        r.b.push(Stmt::If(enters, vec![Stmt::Loop { label, body, unroll: Unroll::BySize }], vec![]));
    }

    /// In place of a call: suspends if the coroutine is running, and takes the results if it is resuming here.
    fn suspend(&mut self, r: &mut Rewriter, coroutine: &mut Coroutine, call: &Call) {
        coroutine.calls += 1;
        let Coroutine { place, wanted, suspend, calls: own_place, .. } = *coroutine;
        let mut callees = coroutine.callees.iter().enumerate();
        let (number, callee) =
            callees.find(|(_, callee)| callee.id == call.function).expect("it is being merged");
        self.when_running(r, coroutine, &mut |pass, r| {
            for (&var, &argument) in callee.arguments.iter().zip(&call.arguments) {
                let argument = pass.value(r, argument);
                r.b.set(var, argument);
            }
            for (var, number) in [(place, own_place), (wanted, number as u32)] {
                let number = r.b.u32(number);
                r.b.set(var, number);
            }
            r.b.push(Stmt::Break(suspend));
        });
        let is_back = coroutine.is_at(r.b, own_place..own_place + 1);
        let mark = r.b.begin();
        for (&var, &result) in callee.results.iter().zip(&call.results) {
            let value = r.b.get(var);
            r.define(result, value);
            self.spill(r, result);
        }
        let zero = r.b.u32(0);
        r.b.set(place, zero);
        let body = r.b.end(mark);
        r.b.push(Stmt::If(is_back, body, vec![]));
    }

    fn when_running(
        &mut self,
        r: &mut Rewriter,
        coroutine: &Coroutine,
        write: &mut dyn FnMut(&mut Self, &mut Rewriter),
    ) {
        let is_running = coroutine.is_running(r.b);
        let body = self.nested(r, write);
        r.b.push(Stmt::If(is_running, body, vec![]));
    }

    /// Keeps a value for use after a suspension. Most values are never read back, and then their variables are removed.
    fn spill(&mut self, r: &mut Rewriter, old: Value) {
        let var = r.b.var(r.old[old].ty);
        let new = self.value(r, old);
        r.b.set(var, new);
        self.spilled.insert(old, var);
    }
}
