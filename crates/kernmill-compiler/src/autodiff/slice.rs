//! The slice of the primal that a derivative runs again: what its partial derivatives, indices and branches are made from.
//!
//! ```text
//! v0 = load m0(k)                in the slice, since it is the derivative of v2 along v1
//! v1 = load m1(k)                and the other way round
//! v2 = Mul(v0, v1)               not in it: a sum's derivative needs neither term
//! set x0(Add(get x0, v2))
//! ```

use std::mem::replace;

use rustc_hash::FxHashSet;

use super::activity::converted_half;
use super::plan::Analysis;
use super::structure::split_exit;
use super::tape::Tape;
use crate::ir::*;

pub struct PrimalSlice {
    values: Vec<bool>,
    vars: Vec<bool>,
    memories: Vec<bool>,
    /// The branches, loops and checks in it, by their addresses.
    kept: FxHashSet<usize>,
    given: Vec<Value>,
    /// A variable or a memory has joined it, so statements that were passed over may now be needed.
    grew: bool,
}

fn address(stmt: &Stmt) -> usize {
    std::ptr::from_ref(stmt).addr()
}

pub fn is_barrier(stmt: &Stmt) -> bool {
    matches!(stmt, Stmt::Barrier(_) | Stmt::LoadUniform(..))
}

impl PrimalSlice {
    /// For the derivative of `body`, which must also give the `roots`. The `given` values need not be computed.
    pub fn of(analysis: &Analysis, body: &[Stmt], roots: &[Value], given: &[Value]) -> Self {
        let kernel = &analysis.kernel;
        let mut slice = Self {
            values: vec![false; kernel.values.len()],
            vars: vec![false; kernel.vars.len()],
            memories: vec![false; kernel.memories.len()],
            kept: FxHashSet::default(),
            given: given.to_vec(),
            grew: true,
        };
        slice.add(roots);
        while std::mem::take(&mut slice.grew) {
            slice.mark(analysis, body);
        }
        slice.mark_checks(kernel, body);
        slice
    }

    pub fn has(&self, value: Value) -> bool {
        self.values[value.index()]
    }

    pub fn has_var(&self, var: Var) -> bool {
        self.vars[var.index()]
    }

    pub fn has_memory(&self, memory: MemoryId) -> bool {
        self.memories[memory.index()]
    }

    pub fn has_stmt(&self, stmt: &Stmt) -> bool {
        match stmt {
            Stmt::Set(var, _) => self.has_var(*var),
            Stmt::Store(access, _) => self.has_memory(access.memory),
            Stmt::Barrier(_) | Stmt::Reserve(..) | Stmt::Break(_) => true,
            Stmt::If(..) | Stmt::Loop { .. } | Stmt::For(_) | Stmt::Check(..) => {
                self.kept.contains(&address(stmt))
            }
            _ => stmt.results().iter().any(|&result| self.has(result)),
        }
    }

    /// Writes `stmt` again as far as it is in the slice. A result that is not becomes zero, which nothing live uses.
    pub fn write(
        &self,
        pass: &mut impl Pass,
        r: &mut Rewriter,
        analysis: &Analysis,
        tape: Option<&Tape>,
        stmt: &Stmt,
    ) {
        let is_repeated = self.has_stmt(stmt) && analysis.is_repeatable(stmt);
        match stmt {
            Stmt::Check(ok, report, words) if is_repeated => {
                let ok = pass.value(r, *ok);
                let words =
                    words.iter().map(|&word| if self.has(word) { pass.value(r, word) } else { r.b.u32(0) });
                let words = words.collect();
                return r.b.push(Stmt::Check(ok, *report, words));
            }
            _ if is_repeated => return pass.copy(r, stmt),
            Stmt::LoadUniform(_, access) => r.b.push(Stmt::Barrier(access.position)),
            _ => {}
        }
        for &result in stmt.results() {
            let ty = r.old[result].ty;
            let new = match tape.filter(|_| analysis.is_taped(result)) {
                Some(tape) if matches!(stmt, Stmt::LoadUniform(..)) => {
                    // Each thread reads its own tape, but a barrier may depend on the value.
                    let own = tape.read(r.b, ty);
                    r.b.broadcast(&[own])[0]
                }
                Some(tape) => tape.read(r.b, ty),
                None => r.b.constant(ty, 0),
            };
            r.define(result, new);
        }
    }

    fn add(&mut self, values: &[Value]) {
        values.iter().for_each(|value| self.values[value.index()] = true);
    }

    /// Walks `body` from its end, and says whether a derivative has any of it to run.
    fn mark(&mut self, analysis: &Analysis, body: &[Stmt]) -> bool {
        let kernel = &analysis.kernel;
        let mut has_any = false;
        for stmt in body.iter().rev() {
            if stmt.is_compound() {
                has_any |= self.mark_compound(analysis, stmt);
                continue;
            }
            // Each entry of the tape is read, or the next would be misplaced.
            stmt.results()
                .iter()
                .for_each(|&result| self.values[result.index()] |= analysis.is_taped(result));
            if analysis.usefulness.is_differentiated(kernel, stmt) {
                self.mark_for_derivative(analysis, stmt);
                has_any = true;
            }
            has_any |= self.has_stmt(stmt) || is_barrier(stmt);
            let is_given = stmt.results().iter().any(|result| self.given.contains(result));
            if self.has_stmt(stmt) && analysis.is_repeatable(stmt) && !is_given {
                self.add(&kernel.uses(stmt));
                match (stmt, stmt.access()) {
                    (Stmt::Get(_, var), _) => self.grew |= !replace(&mut self.vars[var.index()], true),
                    (_, Some(access)) => {
                        self.grew |= !replace(&mut self.memories[access.memory.index()], true)
                    }
                    _ => {}
                }
            }
        }
        has_any
    }

    fn mark_compound(&mut self, analysis: &Analysis, stmt: &Stmt) -> bool {
        let mut has_any = false;
        if stmt.is_loop() {
            let (body, exit) = split_exit(stmt);
            has_any = self.mark(analysis, body);
            if let Some(exit) = exit.filter(|_| has_any) {
                self.grew |= !replace(&mut self.values[exit.index()], true);
                self.kept.extend(stmt.bodies().filter_map(|body| body.last()).map(address));
            }
        } else {
            stmt.bodies().for_each(|body| has_any |= self.mark(analysis, body));
        }
        if has_any {
            self.kept.insert(address(stmt));
            self.add(&analysis.kernel.uses(stmt));
        }
        has_any
    }

    /// Adds what the statement's own rule reads.
    fn mark_for_derivative(&mut self, analysis: &Analysis, stmt: &Stmt) {
        let kernel = &analysis.kernel;
        let value = match (stmt, stmt.access()) {
            (_, Some(access)) => return self.add(&[access.at, access.guard]),
            (&Stmt::Shuffle(_, _, lane), _) => return self.add(&[lane]),
            (&Stmt::Let(value), _) if converted_half(kernel, kernel[value].op).is_none() => value,
            _ => return,
        };
        let is_active = |operand| analysis.usefulness.has_derivative(operand);
        match kernel[value].op {
            Op::Unary(UnOp::Neg | UnOp::Convert | UnOp::FastMath, _)
            | Op::Binary(BinOp::Add | BinOp::Sub, ..) => {}
            Op::Select(condition, ..) => self.add(&[condition]),
            Op::Binary(BinOp::Mul, x, y) | Op::Fma(x, y, _) => {
                self.values[y.index()] |= is_active(x);
                self.values[x.index()] |= is_active(y);
            }
            Op::Binary(BinOp::Div, _, divisor) if !is_active(divisor) => self.add(&[divisor]),
            Op::Math(Math::Linear, _, partial) => self.add(&[partial]),
            _ => self.add(&[value]),
        }
    }

    /// Keeps the checks that cost only arithmetic. After a launch that faulted, they end the loops that would otherwise run for ever.
    fn mark_checks(&mut self, kernel: &Kernel, body: &[Stmt]) -> bool {
        let mut has_any = false;
        for stmt in body {
            let is_kept = match stmt {
                Stmt::Check(ok, ..) => {
                    self.follows_from_slice(kernel, *ok).map(|steps| self.add(&steps)).is_some()
                }
                Stmt::If(condition, then, otherwise)
                    if let Some(steps) = self.follows_from_slice(kernel, *condition) =>
                {
                    let has_checks = self.mark_checks(kernel, then) | self.mark_checks(kernel, otherwise);
                    has_checks.then(|| self.add(&steps)).is_some()
                }
                _ if stmt.is_loop() && self.has_stmt(stmt) => self.mark_checks(kernel, split_exit(stmt).0),
                _ => false,
            };
            self.kept.extend(is_kept.then(|| address(stmt)));
            has_any |= is_kept;
        }
        has_any
    }

    /// The operations that would compute `value` from the slice, if some do.
    fn follows_from_slice(&self, kernel: &Kernel, value: Value) -> Option<Vec<Value>> {
        let mut steps = FxHashSet::default();
        let mut pending = vec![value];
        while let Some(value) = pending.pop() {
            if !self.has(value) && steps.insert(value) {
                let op = Some(kernel[value].op).filter(|&op| op != Op::Result)?;
                pending.extend(op.operands());
            }
        }
        Some(steps.into_iter().collect())
    }
}
