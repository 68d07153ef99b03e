//! Makes many calls of a large function into one, for a target that inlines every call.
//!
//! Mesa and Direct3D's compiler do, so a WGSL function saves them nothing. The statements around the calls become a
//! coroutine: at each call it notes its place and leaves, a loop makes the call, and it skips back to that place.
//!
//! ```text
//! a = f(x)        loop {
//! b = f(a)            block suspend {
//!                         if place == 0 { argument = x; place = 1; break suspend }
//!                         if place == 1 { a = result; place = 0 }
//!                         if place == 0 { argument = a; place = 2; break suspend }
//!                         if place == 2 { b = result; place = 0 }
//!                         break out of the loop
//!                     }
//!                     result = f(argument)
//!                 }
//! ```
//!
//! Threads that call from different branches then also run the function together.

use std::ops::Range;

use rustc_hash::FxHashMap;

use crate::analysis::uniformity::Uniformity;
use crate::ir::*;

/// Calls are merged if that saves this many statements.
const LEAST_SAVING: usize = 1000;

pub fn merge(kernel: Kernel) -> Kernel {
    merge_to_save(kernel, LEAST_SAVING)
}

pub fn merge_to_save(kernel: Kernel, least_saving: usize) -> Kernel {
    let mut sizes = FxHashMap::<FunctionId, usize>::default();
    for function in kernel.functions() {
        let callees: usize = count_calls(&function.body).keys().map(|callee| sizes[callee]).sum();
        sizes.insert(function.id, size(&function.body).saturating_add(callees));
    }
    if sizes.is_empty() {
        return kernel;
    }
    let merged = Merge { least_saving, sizes, spilled: FxHashMap::default() }.run(&kernel);
    // WGSL may no longer see that a value is the same in every thread, and a barrier may depend on that.
    if Uniformity::of(&merged).check().is_ok() { super::tidy(merged) } else { kernel }
}

struct Merge {
    least_saving: usize,
    /// The statements of each function, with one copy of each that it calls.
    sizes: FxHashMap<FunctionId, usize>,
    /// The variable in which each value of a coroutine outlives its iteration.
    spilled: FxHashMap<Value, Var>,
}

struct Coroutine {
    /// Zero while it runs, and otherwise the number of the call that it is going back to.
    place: Var,
    suspend: Label,
    /// Which of `callees` it has asked for.
    wanted: Var,
    callees: Vec<Callee>,
    /// How many calls have been given numbers.
    calls: u32,
}

struct Callee {
    id: FunctionId,
    arguments: Vec<Var>,
    results: Vec<Var>,
}

impl Coroutine {
    fn calls_in(&self, body: &[Stmt]) -> u32 {
        let calls = count_calls(body);
        self.callees.iter().filter_map(|callee| calls.get(&callee.id)).sum::<usize>() as u32
    }

    /// The numbers that the calls in `body` are about to get.
    fn places_in(&self, body: &[Stmt]) -> Range<u32> {
        self.calls + 1..self.calls + 1 + self.calls_in(body)
    }

    fn is_at(&self, b: &mut Builder, places: Range<u32>) -> Value {
        let place = b.get(self.place);
        let offset = b.with(BinOp::Sub, place, places.start.into());
        b.with(BinOp::Lt, offset, places.len() as u64)
    }

    fn is_running(&self, b: &mut Builder) -> Value {
        self.is_at(b, 0..1)
    }
}

/// Whether it must stay outside any coroutine.
fn is_a_fence(stmt: &Stmt) -> bool {
    let fences = |stmt: &Stmt| {
        stmt.is_collective() || matches!(stmt, Stmt::Inline(_) | Stmt::Define(_) | Stmt::Return(_))
    };
    contains(std::slice::from_ref(stmt), &fences)
}

impl Pass for Merge {
    fn value(&mut self, r: &mut Rewriter, old: Value) -> Value {
        match (r.values[old.index()], self.spilled.get(&old)) {
            (Some(new), _) if r.b.in_scope(new) => new,
            (_, Some(&var)) => r.b.get(var),
            _ => self.global(r, r.old[old]),
        }
    }

    fn inline(&mut self, r: &mut Rewriter, body: &[Stmt]) {
        for run in body.split_inclusive(is_a_fence) {
            let (run, fence) = run.split_at(run.len() - usize::from(run.last().is_some_and(is_a_fence)));
            let callees = self.worth_merging(run);
            let has_calls = |stmt: &Stmt| {
                count_calls(std::slice::from_ref(stmt)).keys().any(|callee| callees.contains(callee))
            };
            let first = run.iter().position(has_calls).unwrap_or(run.len());
            let end = run.iter().rposition(has_calls).map_or(first, |last| last + 1);
            self.copy_all(r, &run[..first]);
            match &run[first..end] {
                [] => {}
                // The coroutine goes further in, where it has less to skip.
                [only] if only.bodies().filter(|inner| inner.iter().any(has_calls)).count() == 1 => {
                    self.copy(r, only)
                }
                calls => self.coroutine(r, calls, &callees),
            }
            self.copy_all(r, &run[end..]);
            self.copy_all(r, fence);
        }
    }
}

impl Merge {
    fn worth_merging(&self, run: &[Stmt]) -> Vec<FunctionId> {
        let calls = count_calls(run).into_iter();
        calls
            .filter(|(id, count)| (count - 1).saturating_mul(self.sizes[id]) >= self.least_saving)
            .map(|(id, _)| id)
            .collect()
    }

    fn copy_all(&mut self, r: &mut Rewriter, body: &[Stmt]) {
        body.iter().for_each(|stmt| self.rewrite(r, stmt));
    }

    fn coroutine(&mut self, r: &mut Rewriter, body: &[Stmt], callees: &[FunctionId]) {
        let functions = r.old.functions().into_iter().filter(|function| callees.contains(&function.id));
        let callees = Vec::from_iter(functions.map(|function| {
            let mut vars = |values: &[Value]| values.iter().map(|&value| r.b.var(r.old[value].ty)).collect();
            Callee {
                id: function.id,
                arguments: vars(&function.parameters),
                results: vars(function.split_at_return().1),
            }
        }));
        let (place, wanted) = (r.b.var(Ty::U32), r.b.var(Ty::U32));
        let mut coroutine = Coroutine { place, wanted, suspend: r.b.label(), callees, calls: 0 };
        let zero = r.b.u32(0);
        r.b.set(place, zero);

        let (iteration, done) = (r.b.begin(), r.b.label());
        let resumed = r.b.begin();
        self.resumable(r, &mut coroutine, body);
        r.b.push(Stmt::Break(done));
        let resumed = r.b.end(resumed);
        r.b.push(Stmt::Block(coroutine.suspend, resumed));
        for (number, callee) in coroutine.callees.iter().enumerate() {
            let wanted = r.b.get(wanted);
            let is_wanted = if coroutine.callees.len() == 1 {
                r.b.bool(true)
            } else {
                r.b.with(BinOp::Eq, wanted, number as u64)
            };
            r.b.when(is_wanted, |b| {
                let arguments = callee.arguments.iter().map(|&var| b.get(var)).collect();
                let results =
                    Vec::from_iter(callee.results.iter().map(|var| b.result(b.kernel.vars[var.index()])));
                b.push(Stmt::Call(Box::new(Call {
                    function: callee.id,
                    arguments,
                    results: results.clone(),
                })));
                callee.results.iter().zip(results).for_each(|(&var, result)| b.set(var, result));
            });
        }
        let iteration = r.b.end(iteration);
        r.b.push(Stmt::Loop(done, iteration, false));
    }

    /// Writes `body` so that it does nothing until the coroutine has come back to its place.
    fn resumable(&mut self, r: &mut Rewriter, coroutine: &mut Coroutine, mut body: &[Stmt]) {
        while !body.is_empty() {
            let plain =
                body.iter().take_while(|stmt| coroutine.calls_in(std::slice::from_ref(stmt)) == 0).count();
            if plain == 0 {
                self.resumable_stmt(r, coroutine, &body[0]);
            } else {
                self.when_running(r, coroutine, &mut |pass, r| {
                    for stmt in &body[..plain] {
                        pass.rewrite(r, stmt);
                        if stmt.bodies().next().is_none() {
                            stmt.results().iter().for_each(|&value| pass.spill(r, value));
                        }
                    }
                });
            }
            body = &body[plain.max(1)..];
        }
    }

    fn resumable_stmt(&mut self, r: &mut Rewriter, coroutine: &mut Coroutine, stmt: &Stmt) {
        match stmt {
            Stmt::Call(call) => self.suspend(r, coroutine, call),
            Stmt::If(condition, then, otherwise) => {
                let (is_running, holds) = (coroutine.is_running(r.b), self.value(r, *condition));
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
            Stmt::Loop(label, body, _) => self.resumable_loop(r, coroutine, *label, body, &mut |_, _| {}),
            Stmt::For(range) => {
                let next = r.b.var(r.old[range.index].ty);
                self.when_running(r, coroutine, &mut |pass, r| {
                    let start = pass.value(r, range.start);
                    r.b.set(next, start);
                });
                self.resumable_loop(r, coroutine, range.label, &range.body, &mut |pass, r| {
                    let (index, end) = (r.b.get(next), pass.value(r, range.end));
                    let goes_on = r.b.lt(index, end);
                    r.b.push(Stmt::If(goes_on, vec![], vec![Stmt::Break(r.labels[range.label.index()])]));
                    let following = r.b.with(BinOp::Add, index, 1);
                    r.b.set(next, following);
                    r.define(range.index, index);
                    pass.spill(r, range.index);
                });
            }
            _ => unreachable!("{stmt:?} holds no call"),
        }
    }

    fn resumable_body(&mut self, r: &mut Rewriter, coroutine: &mut Coroutine, body: &[Stmt]) -> Body {
        let mark = r.b.begin();
        self.resumable(r, coroutine, body);
        r.b.end(mark)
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
        let (is_running, is_inside) =
            (coroutine.is_running(r.b), coroutine.is_at(r.b, coroutine.places_in(body)));
        let enters = r.b.or(is_running, is_inside);
        let (mark, label) = (r.b.begin(), r.label(label));
        self.when_running(r, coroutine, head);
        self.resumable(r, coroutine, body);
        let body = r.b.end(mark);
        r.b.push(Stmt::If(enters, vec![Stmt::Loop(label, body, false)], vec![]));
    }

    fn suspend(&mut self, r: &mut Rewriter, coroutine: &mut Coroutine, call: &Call) {
        coroutine.calls += 1;
        let Coroutine { place, wanted, suspend, calls: own_place, .. } = *coroutine;
        let mut callees = coroutine.callees.iter().enumerate();
        let (number, callee) = callees.find(|(_, own)| own.id == call.function).expect("it is being merged");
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
        let mark = r.b.begin();
        write(self, r);
        let body = r.b.end(mark);
        r.b.push(Stmt::If(is_running, body, vec![]));
    }

    /// Most values are never read back, and then their variables are removed.
    fn spill(&mut self, r: &mut Rewriter, old: Value) {
        let (var, new) = (r.b.var(r.old[old].ty), self.value(r, old));
        r.b.set(var, new);
        self.spilled.insert(old, var);
    }
}
