//! Makes many calls of a large function into one, for a target that inlines every call.
//!
//! Mesa and Direct3D's compiler do, so a WGSL function saves them nothing. The statements around the calls become a
//! coroutine: at each call it notes its place and suspends, a loop around it makes the call, and it resumes by skipping
//! forward to that place.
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

mod coroutine;

use crate::analysis::uniformity::Uniformity;
use crate::ir::*;

/// Calls are merged if that saves this many statements.
const LEAST_SAVING: usize = 1000;

pub fn merge(kernel: Kernel) -> Kernel {
    merge_to_save(kernel, LEAST_SAVING)
}

pub fn merge_to_save(kernel: Kernel, least_saving: usize) -> Kernel {
    let mut sizes = IdMap::<FunctionId, usize>::default();
    for function in kernel.functions() {
        let callees: usize = count_calls(&function.body).keys().map(|callee| sizes[callee]).sum();
        sizes.insert(function.id, size(&function.body).saturating_add(callees));
    }
    if sizes.is_empty() {
        return kernel;
    }
    let merged = Merge { least_saving, sizes, spilled: IdMap::default() }.run(&kernel);
    // WGSL may no longer see that a value is the same in every thread, and a barrier may depend on that.
    if Uniformity::of(&merged).check().is_ok() { super::tidy(merged) } else { kernel }
}

struct Merge {
    least_saving: usize,
    /// The statements of each function, with one copy of each that it calls.
    sizes: IdMap<FunctionId, usize>,
    /// The variable that keeps each value of a coroutine while that is suspended.
    spilled: IdMap<Value, Var>,
}

/// Whether it must stay outside any coroutine.
fn must_stay_outside(stmt: &Stmt) -> bool {
    stmt.contains(&|stmt| {
        stmt.is_collective() || matches!(stmt, Stmt::Inline(_) | Stmt::Define(_) | Stmt::Return(_))
    })
}

impl Pass for Merge {
    fn value(&mut self, r: &mut Rewriter, old: Value) -> Value {
        match (r.values[old.index()], self.spilled.get(old)) {
            (Some(new), _) if r.b.in_scope(new) => new,
            (_, Some(&var)) => r.b.get(var),
            _ => self.global(r, r.old[old]),
        }
    }

    fn stmts(&mut self, r: &mut Rewriter, stmts: &[Stmt]) {
        for piece in stmts.split_inclusive(must_stay_outside) {
            let (run, end) =
                piece.split_at(piece.len() - usize::from(piece.last().is_some_and(must_stay_outside)));
            self.merge_within(r, run);
            self.copy_all(r, end);
        }
    }
}

impl Merge {
    /// Makes a coroutine of the part of `run` from its first merged call to its last.
    fn merge_within(&mut self, r: &mut Rewriter, run: &[Stmt]) {
        let callees = self.worth_merging(run);
        let has_calls = |stmt: &Stmt| {
            stmt.contains(&|stmt| matches!(stmt, Stmt::Call(call) if callees.contains(&call.function)))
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
    }

    fn worth_merging(&self, run: &[Stmt]) -> Vec<FunctionId> {
        let calls = count_calls(run);
        let saving = |id| (calls[id] - 1).saturating_mul(self.sizes[id]);
        calls.keys().filter(|&id| saving(id) >= self.least_saving).collect()
    }

    fn copy_all(&mut self, r: &mut Rewriter, body: &[Stmt]) {
        body.iter().for_each(|stmt| self.rewrite(r, stmt));
    }
}
